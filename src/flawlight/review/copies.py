"""Temporary copies of a scan, from which a slice along any axis is one short read.

A scan is stored slice by slice along z, so a slice along x takes a few bytes from every page of its file, and
a compressed scan must be decoded whole for it. One pass therefore unpacks the scan if it is compressed, and
writes it again with x as its slowest axis. Only the operating system holds those files in memory.
"""

import math
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from flawlight.arrays.boxes import Box, sides
from flawlight.errors import InputError
from flawlight.io.failures import reading
from flawlight.io.outputs import writing
from flawlight.io.scans.lazy import RawFile
from flawlight.io.volume import Volume, slab_depth, slabs
from flawlight.progress import Progress
from flawlight.tiles.work import Scratch

_ROWS = 32  # that are turned at a time, which is few enough to stay in the processor's cache
_SPARE = 1 << 30  # bytes of disk that are left to other programs


def _stamp(file: Path) -> tuple[int, ...] | None:
    with suppress(OSError):
        return (own := file.stat()).st_size, own.st_mtime_ns, own.st_ctime_ns
    return None


class ScanCopies:
    """Gives boxes of a scan that are one voxel thick, even while the copies are still being made.

    Raises:
        InputError: If the scan is compressed, and the temporary folder has no room to unpack it.
    """

    def __init__(self, volume: Volume) -> None:
        self.volume, self.scratch, self.done = volume, Scratch(), 0
        self.original = RawFile.behind(volume.data)
        self._stamp = self.original and _stamp(self.original.path)
        depth, rows, columns = volume.shape
        unpacked = self.original or self._empty("by-z.raw", (depth, rows, columns))
        if not unpacked:
            raise InputError(
                f"{self.scratch.path.parent}: has no room to unpack {volume.name}; make room, or set TMPDIR"
            )
        self.by_z = unpacked
        self.by_x = self._empty("by-x.raw", (columns, depth, rows))
        """None if there is no room for it, which makes slices along x slow."""

    @property
    def unpacked(self) -> Volume:
        """The scan, with its voxels in a plain file. It is whole once `make` has returned."""
        file = self.by_z
        return replace(self.volume, data=np.memmap(file.path, file.dtype, "r", file.offset, file.shape))

    @property
    def is_lost(self) -> bool:
        """Whether a file that is still needed has gone, or has been written again."""
        if self.original:
            return _stamp(self.original.path) != self._stamp
        return (
            self.done < self.volume.shape[0]
            and bool(self.volume.sources)
            and not Path(self.volume.name).exists()
        )

    def make(self, progress: Progress) -> None:
        """Read through the scan once, and fill the copies."""
        with writing(self.scratch.path):
            for slab in self._slabs():
                if not self.original:
                    with self.by_z.path.open("r+b") as file:
                        file.seek(self.done * slab[0].nbytes)
                        file.write(slab.data)
                if self.by_x:
                    self._write_turned(self.by_x, slab)
                self.done += len(slab)
                progress("Preparing the slices", self.done, self.volume.shape[0])

    def __getitem__(self, box: Box) -> np.ndarray:
        """Return a box. Along z it ends early if the copy that it needs has not come that far."""
        depth, _, columns = sides(box)
        is_turned = columns == 1 and depth > 1 and self.by_x
        if self.original and not is_turned:
            return self.original[box]
        if depth == 1 and box[0].start >= self.done:
            with reading(self.volume.name, "its voxels"):
                return np.asarray(self.volume.data[box])
        copied = slice(box[0].start, min(box[0].stop, self.done), box[0].step)
        if is_turned and self.by_x:
            return self.by_x[box[2], copied, box[1]].transpose(1, 2, 0)
        return self.by_z[copied, *box[1:]]

    def _empty(self, name: str, shape: tuple[int, ...]) -> RawFile | None:
        """Return a new file for the scan's voxels, if there is room for it and for those before it."""
        dtype, folder = self.volume.data.dtype.newbyteorder("="), self.scratch.path
        size = math.prod(shape) * dtype.itemsize
        if size * (1 + len(list(folder.iterdir()))) + min(size, _SPARE) > shutil.disk_usage(folder).free:
            return None
        with writing(folder), (folder / name).open("wb") as file:
            file.truncate(size)
        return RawFile(folder / name, shape, dtype)

    def _slabs(self) -> Iterator[np.ndarray]:
        depth, data = -(-slab_depth(self.volume.shape) // 2), self.original or self.volume.data
        for _, slab in slabs(data, self.volume.name):
            yield from np.split(slab, range(depth, len(slab), depth))

    def _write_turned(self, copy: RawFile, slab: np.ndarray) -> None:
        turned = np.empty((slab.shape[2], *slab.shape[:2]), slab.dtype)
        for index, plane in enumerate(slab):
            for row in range(0, len(plane), _ROWS):
                turned[:, index, row : row + _ROWS] = plane[row : row + _ROWS].T
        with copy.path.open("r+b") as file:
            for column, piece in enumerate(turned):
                file.seek((column * copy.shape[1] + self.done) * piece[0].nbytes)
                file.write(piece.data)
