"""Voxels that stay on disk until they are asked for. Dask is slow to import, so it waits until then too."""

import math
import mmap
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from flawlight.arrays.boxes import Box
from flawlight.errors import InputError
from flawlight.io.failures import reading
from flawlight.io.outputs import writing
from flawlight.io.volume import check_shape, slab_depth

_MAPPED = 1 << 26  # bytes


class Handle:
    """Something that is opened when it is first used, and then serves one thread at a time.

    Another process that is sent a handle opens its own.

    Args:
        opener: Opens it, and returns what was opened.
    """

    def __init__(self, opener: Callable[[], Any]) -> None:
        self.opener, self.lock = opener, threading.Lock()
        self.opened: Any = None

    @contextmanager
    def using(self, is_stale: Callable[[Any], bool] = lambda _: False) -> Iterator[Any]:
        """Lend what was opened to one thread. It is opened again first if `is_stale` is true of it."""
        with self.lock:
            if self.opened is None or is_stale(self.opened):
                self.close()
                self.opened = self.opener()
            yield self.opened

    def close(self) -> None:
        """Close what was opened, if anything was. The next use opens it again."""
        if hasattr(self.opened, "close"):
            self.opened.close()
        self.opened = None

    __del__ = close

    def __reduce__(self) -> tuple:
        return Handle, (self.opener,)


def spooled(name: object, pieces: Iterable[np.ndarray], shape: Sequence[int]) -> np.ndarray:
    """Return voxels that can only be read in order as an array, held in a temporary file.

    Args:
        name: The scan's name, for a message.
        pieces: The voxels, in order.
        shape: The shape that they should fill.

    Raises:
        InputError: If they fall short of it, or the temporary file cannot be written.
    """
    with tempfile.TemporaryFile() as file:
        count = 0
        for piece in pieces:
            count += piece.size
            with writing(Path(tempfile.gettempdir())):
                file.write(np.ascontiguousarray(piece).data)
                file.flush()
        if count < math.prod(shape):
            raise InputError(f"{name}: holds fewer slices than its header says; export it again")
        return np.asarray(np.memmap(file, piece.dtype, "r", shape=tuple(shape)))


def by_planes(
    name: object,
    read: Callable[[int, int], np.ndarray],
    shape: Sequence[int],
    dtype: Any,
    depth: int | None = None,
) -> Any:
    """Return a Dask array whose slices are read only when they are needed.

    Args:
        name: The scan's name, for a message.
        read: Takes `start` and `stop`, and returns the slices from the first up to the second.
        shape: The array's (z, y, x) shape.
        dtype: Its type.
        depth: How many slices to read at a time. By default that follows their size.

    Raises:
        InputError: If the shape is not that of a scan.
    """
    import dask
    import dask.array as da

    check_shape(name, shape)

    def slab(start: int, stop: int) -> np.ndarray:
        with reading(name, "its voxels"):
            return np.asarray(read(start, stop), dtype).reshape(stop - start, *shape[1:])

    depth = depth or slab_depth(shape)
    spans = [(start, min(start + depth, shape[0])) for start in range(0, shape[0], depth)]
    task = dask.delayed(slab, pure=False)
    return da.concatenate([da.from_delayed(task(a, b), (b - a, *shape[1:]), dtype) for a, b in spans])


@dataclass(frozen=True)
class Unopened:
    """Stands for a lazy array whose voxels are seldom wanted, and makes it when they first are."""

    shape: tuple[int, ...]
    dtype: np.dtype
    opener: Callable[[], Any]

    @cached_property
    def array(self) -> Any:
        """The array itself."""
        return self.opener()

    def __getitem__(self, key: Any) -> Any:
        return self.array[key]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.array, dtype)


def mapped(path: Path, shape: Sequence[int], dtype: Any, offset: int, claimant: object) -> np.memmap:
    """Return a memory map of the uncompressed voxels that fill a file.

    Args:
        path: The file of voxels.
        shape: Their (z, y, x) shape.
        dtype: Their type and byte order.
        offset: The bytes before them. If it is negative, they are the last bytes of the file.
        claimant: The file that gave the shape, for a message.

    Raises:
        InputError: If the file is missing, or its size does not match.
    """
    check_shape(claimant, shape)
    if not path.is_file():
        raise InputError(f"{claimant}: is only a header, and its voxels, {path.name}, are not beside it")
    size, needed = path.stat().st_size, math.prod(shape) * np.dtype(dtype).itemsize
    offset = max(size - needed, 0) if offset < 0 else offset
    if size != offset + needed:
        raise InputError(
            f"{path}: has {size:,} bytes, but {' x '.join(map(str, shape[::-1]))} "
            f"voxels of {np.dtype(dtype).name} "
            f"after {offset:,} bytes of header need {offset + needed:,}; "
            + ("it may be truncated, so copy it again, or " if size < offset + needed else "")
            + "check the stated shape and type"
        )
    return np.memmap(path, dtype, "r", offset, tuple(shape))


@dataclass(frozen=True)
class RawFile:
    """Reads boxes of an uncompressed file. Unlike a lasting memory map, it leaves no page in the process."""

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype
    offset: int = 0

    @staticmethod
    def behind(data: Any) -> "RawFile | None":
        """Return the file that `data` maps whole and in order, or None if it maps no file so."""
        whole = isinstance(data, np.memmap) and isinstance(data.base, mmap.mmap) and data.flags.c_contiguous
        if not (whole and data.filename and data.mode != "c"):
            return None
        return RawFile(Path(data.filename), data.shape, data.dtype, data.offset)

    def __getitem__(self, box: Box) -> np.ndarray:
        planes, rows, columns = (range(side)[span] for side, span in zip(self.shape, box, strict=True))
        result = np.empty((len(planes), len(rows), len(columns)), self.dtype.newbyteorder("="))
        plane = self.shape[1] * self.shape[2] * self.dtype.itemsize
        count = max(_MAPPED // plane // planes.step, 1)
        with reading(self.path, "its voxels"):
            for first in range(0, len(planes), count):
                some = planes[first : first + count]
                shape = (some[-1] - some[0] + 1, *self.shape[1:])
                view = np.memmap(self.path, self.dtype, "r", self.offset + some[0] * plane, shape)
                result[first : first + count] = view[:: planes.step, box[1], box[2]]
        return result
