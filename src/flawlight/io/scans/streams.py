"""Voxels in a compressed stream, which can only be read from its start."""

import io
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from flawlight.errors import InputError
from flawlight.io.scans.lazy import Handle, by_planes


def streamed(
    name: object, opened: Callable[[], IO[bytes]], shape: Sequence[int], dtype: Any, offset: int = 0
) -> Any:
    """Return a Dask array of the voxels in a stream. Reading it in order decompresses them once.

    Args:
        name: The scan's name, for a message.
        opened: Opens the decompressed stream at its start.
        shape: The (z, y, x) shape of the voxels.
        dtype: Their type and byte order.
        offset: The decompressed bytes before them.
    """
    plane, handle = shape[1] * shape[2] * np.dtype(dtype).itemsize, Handle(opened)

    def read(start: int, stop: int) -> np.ndarray:
        with handle.using(is_stale=lambda stream: stream.tell() > offset + start * plane) as stream:
            stream.seek(offset + start * plane)
            content = stream.read((stop - start) * plane)
            if len(content) < (stop - start) * plane or (stop == shape[0] and stream.read(1)):
                raise InputError(
                    f"{name}: its compressed voxels do not match the size in its header; export it again"
                )
        return np.frombuffer(content, dtype)

    return by_planes(name, read, shape, dtype)


def from_offset(path: Path, offset: int, wrap: Callable[[Any], Any]) -> Callable[[], IO[bytes]]:
    """Return a function that opens `path` at the byte `offset`, and passes the file to `wrap`."""

    def opened() -> IO[bytes]:
        file = path.open("rb")
        file.seek(offset)
        return wrap(file)

    return opened


class Inflating(io.RawIOBase):
    """A zlib stream that reads and seeks forwards. The standard library has these for gzip only."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.inflater, self.position = file, zlib.decompressobj(zlib.MAX_WBITS | 32), 0

    def read(self, size: int = -1) -> bytes:
        """Return the next `size` decompressed bytes, or fewer at the end of the stream."""
        content = bytearray()
        while len(content) < size and not self.inflater.eof:
            packed = self.inflater.unconsumed_tail or self.file.read(1 << 20)
            piece = self.inflater.decompress(packed, size - len(content))
            if not (packed or piece):
                break
            content += piece
        self.position += len(content)
        return bytes(content)

    def seek(self, position: int, whence: int = 0) -> int:
        """Skip forwards to `position`, and return the position that was reached."""
        while self.position < position and self.read(min(position - self.position, 1 << 24)):
            pass
        return self.position

    def tell(self) -> int:
        """Return how many decompressed bytes have been read or skipped."""
        return self.position
