"""Note where a result's scan lies, and give its grey values back to the result once that is loaded."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from flawlight.arrays.boxes import Box
from flawlight.errors import InputError
from flawlight.io import Volume
from flawlight.io.scans.inverted import Inverted
from flawlight.io.scans.lazy import RawFile
from flawlight.progress import Progress
from flawlight.results.whereabouts import Whereabouts
from flawlight.tiles.staging import stage_scan
from flawlight.volumes.scan.extent import Extent
from flawlight.volumes.scan.scan import Scan


def paths_to(scan: Path, folder: Path) -> tuple[str, ...]:
    """Return the absolute path of a `scan`, and its path from a result's `folder`."""
    paths = [str(scan.resolve())]
    with suppress(ValueError):  # on Windows, it may be on another drive
        paths.append(Path(os.path.relpath(paths[0], folder.resolve())).as_posix())
    return tuple(paths)


def whereabouts_of(scan: Scan, folder: Path) -> Whereabouts:
    """Describe an uncropped scan, for a result in `folder`."""
    volume = scan.volume
    form = volume.sources.get("format", "")
    file = RawFile.behind(volume.data) if form == "raw voxels" else None
    return Whereabouts(
        paths=paths_to(Path(volume.name), folder) if form else (),
        dataset=form.partition("HDF5, data set ")[2] or None,
        raw=(file.dtype.str, file.offset) if file else None,
        is_inverted=isinstance(scan.voxels, Inverted),
    )


def attached(scan: Scan, volume: Volume, is_inverted: bool, progress: Progress) -> Scan:
    """Return a loaded scan with its real grey values.

    Raises:
        InputError: If the volume's checksum is not that of the scan that was inspected.
    """
    entire = scan.uncropped
    staged = stage_scan(replace(entire.work, progress=progress), volume)[0]
    if staged.checksum != entire.checksum:
        raise InputError(f"{volume.name}: is not the scan that was inspected (its checksum differs)")
    voxels = Inverted(staged.voxels) if is_inverted else staged.voxels
    whole = replace(entire, voxels=voxels, volume=replace(volume, name=entire.volume.name))
    return with_extents(whole, entire.extent, scan.roi if scan.source else None, scan.extent)


def with_extents(entire: Scan, extent: Extent, roi: Box | None = None, own: Extent | None = None) -> Scan:
    """Return a scan or a box of it, with extents that are known already and so are not counted again."""
    scan = entire.cropped(roi) if roi else entire
    vars(scan)["extent"], vars(entire)["extent"] = own, extent
    return scan
