"""From a prepared scan to all that is expected of it."""

from dataclasses import replace

from flawlight.arrays.boxes import Box, whole
from flawlight.io import Volume
from flawlight.io.volume import check_fits
from flawlight.tiles.work import temporary_work
from flawlight.volumes.expected.band import Band, LeastShare
from flawlight.volumes.expected.blur import with_blur
from flawlight.volumes.expected.comparison import Comparison, compare
from flawlight.volumes.expected.excess import with_texture
from flawlight.volumes.expected.roughness import find_roughness
from flawlight.volumes.nominal.design import Design
from flawlight.volumes.scan.prepare import prepare
from flawlight.volumes.scan.scan import Scan, ScanView


def expect(
    scan: Scan, design: Design | None = None, roi: Box | None = None, compared: bool = False
) -> tuple[Scan, Comparison | None]:
    """Return the scan with what is `expected` of it, and how its shape differs from that.

    Args:
        scan: The whole scan, from `prepare` and `as_designed`.
        design: Its nominal shape. Without one that it matches, the part's own surface serves.
        roi: The box of the scan that is wanted.
        compared: Whether to compare the part with its nominal shape.
    """
    scan = with_blur(scan)
    band, comparison, work = Band(scan), None, scan.work.titled("Predicting the sound part")
    if design and design.matches:
        seams = scan.volume.placement.index(design.seams).round().astype(int)
        band = Band(scan, design.voxelised(scan), find_roughness(scan, design), seams)
        work = work.about(design.fingerprint, seams.tolist())
    if design and design.matches and compared:
        comparison, store = compare(band, design, roi or whole(scan.shape))
    else:
        store = work.by_tile("band", band.tile, scan.shape)
    scan = replace(scan, expected=with_texture(scan, LeastShare(scan, store)))
    return scan.cropped(roi) if roi else scan, comparison


def load(volume: Volume) -> ScanView:
    """Return the whole of a scan that fits in memory."""
    check_fits(volume.name, volume.shape)
    return expect(prepare(volume, temporary_work()))[0][whole(volume.shape)]
