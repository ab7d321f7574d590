"""The thick regions of a second, denser material in a part."""

from functools import partial

from flawlight.arrays.boxes import Box, grown
from flawlight.arrays.filters import interpolated, smoothed
from flawlight.arrays.morphology import eroded, near, scan_faces
from flawlight.tiles.regions import Marked, Painter, find_regions, store_mask
from flawlight.tiles.work import Shared
from flawlight.volumes.scan.gaps import Gap, gaps_of
from flawlight.volumes.scan.scan import FIELD_STEP, Inserts, Scan

_SMALLEST = 500  # voxels: the detector finds a smaller inclusion by itself
_BLUR = 3  # voxels on each side of the interface


def find_inserts(scan: Scan, background: Shared) -> tuple[Inserts, Painter, tuple[Gap, ...]]:
    """Find the denser material, whose grey value is `background`.

    Returns:
        All of it; the enclosed regions, which are inclusions unless they are designed; and a gap for each of
        the others.
    """
    light = find_regions(scan.work, "light", partial(_light, scan, background), scan.shape, diagonal=False)
    is_outer = ((light.low == 0) | (light.high == scan.shape)).any(axis=1)  # the rest are pores in an insert
    dense = find_regions(scan.work, "inserts", partial(_dense, scan, light.painted(is_outer)), scan.shape)
    thick, exposed = dense.sizes >= _SMALLEST, dense.marked > 0
    mask = dense.painted(thick)
    interface = store_mask(scan.work, "interface", partial(_interface, scan, mask), scan.shape)
    gaps = gaps_of("second material", dense, thick & exposed)
    return Inserts(mask, interface, background), dense.painted(thick & ~exposed), gaps


def _light(scan: Scan, dense: Shared, box: Box) -> Marked:
    assert scan.background
    outer, inner = grown(box, 3, scan.shape)
    halfway = sum(interpolated(field.array, FIELD_STEP, box) for field in (dense, scan.background)) / 2
    return smoothed(scan.voxels[outer], 0.7, 3)[inner] < halfway


def _dense(scan: Scan, light: Painter, box: Box) -> Marked:
    outer, inner = grown(box, _BLUR, scan.shape)
    return scan.part[box] & ~light[box], ~eroded(scan.part[outer], _BLUR)[inner] | scan_faces(
        box, scan.shape, 1
    )


def _interface(scan: Scan, mask: Painter, box: Box) -> Marked:
    outer, inner = grown(box, _BLUR, scan.shape)
    dense = mask[outer]
    return (near(dense, _BLUR) & near(~dense, _BLUR))[inner] & scan.part[box]
