"""Where a result's scan lay, and how it is given back to the result."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from flawlight.arrays.boxes import Box
from flawlight.errors import InputError
from flawlight.io import Volume, open_volume
from flawlight.io.scans.lazy import RawFile
from flawlight.progress import Progress
from flawlight.tiles.staging import stage_scan
from flawlight.volumes.scan.extent import Extent
from flawlight.volumes.scan.prepare import Inverted
from flawlight.volumes.scan.scan import Scan

GivenScan = Volume | str | os.PathLike[str]


class Whereabouts(BaseModel):
    """How the scan was opened. Only a request for the scan follows these paths."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    paths: tuple[str, ...] = ()
    """Its absolute path, and its path from the result's folder. A scan that was an array has none."""
    dataset: str | None = None
    raw: tuple[str, int] | None = None
    """The type and the offset of a file with no header."""
    is_inverted: bool = False

    @staticmethod
    def of(scan: Scan, folder: Path) -> "Whereabouts":
        """Describe an uncropped scan, for a result in `folder`."""
        volume, paths = scan.volume, []
        if form := volume.sources.get("format", ""):
            paths.append(str(Path(volume.name).resolve()))
            with suppress(ValueError):  # on Windows, it may be on another drive
                paths.append(Path(os.path.relpath(paths[0], folder.resolve())).as_posix())
        file = RawFile.behind(volume.data) if form == "raw voxels" else None
        return Whereabouts(
            paths=tuple(paths),
            dataset=form.partition("HDF5, data set ")[2] or None,
            raw=(file.dtype.str, file.offset) if file else None,
            is_inverted=isinstance(scan.voxels, Inverted),
        )

    def opened(self, given: GivenScan | None, folder: Path, like: Volume) -> Volume:
        """Return the scan, placed as it was when it was inspected.

        Raises:
            InputError: If it is not found, or has another shape.
        """
        if given is None:
            nearest_first = (folder / path for path in reversed(self.paths))
            given = next(filter(os.path.exists, nearest_first), None)
        if given is None:
            raise InputError(f"{folder}: its scan, {like.name}, is not where it was; say where it is now")
        if not isinstance(given, Volume):
            layout: dict[str, Any] = {}
            if self.raw:
                layout = {"shape": like.shape, "dtype": self.raw[0], "offset": self.raw[1]}
            given = open_volume(given, like.spacing, dataset=self.dataset, **layout)
        if given.shape != like.shape:
            raise InputError(
                f"{given.name}: has shape {given.shape}, but the scan that was inspected has {like.shape}"
            )
        return replace(like, data=given.data, valid=given.valid, name=given.name, sources=given.sources)

    def attached(self, scan: Scan, volume: Volume, progress: Progress) -> Scan:
        """Return a loaded scan with its real grey values.

        Raises:
            InputError: If the volume's checksum is not that of the scan that was inspected.
        """
        entire = scan.uncropped
        staged = stage_scan(replace(entire.work, progress=progress), volume)[0]
        if staged.checksum != entire.checksum:
            raise InputError(f"{volume.name}: is not the scan that was inspected (its checksum differs)")
        voxels = Inverted(staged.voxels) if self.is_inverted else staged.voxels
        whole = replace(entire, voxels=voxels, volume=replace(volume, name=entire.volume.name))
        return with_extents(whole, entire.extent, scan.roi if scan.source else None, scan.extent)


def with_extents(entire: Scan, extent: Extent, roi: Box | None = None, own: Extent | None = None) -> Scan:
    """Return a scan or a box of it, with extents that are known already and so are not counted again."""
    scan = entire.cropped(roi) if roi else entire
    vars(scan)["extent"], vars(entire)["extent"] = own, extent
    return scan
