"""The IDX files in which MNIST and its relatives are published."""

import gzip
import math
import re
import struct
from pathlib import Path

import numpy as np

from flawlight.errors import InputError
from flawlight.io.failures import reading

_MOST_VALUES = 1 << 30  # the file is read whole, and this allows over a million images of 28 x 28
_NAME = re.compile(r"(.*)images([-.]idx)3(-ubyte(\.gz)?)", re.IGNORECASE)


def is_idx(path: Path) -> bool:
    """Return whether a path is a file that is named as IDX."""
    return bool(re.search(r"idx\d?(-ubyte)?(\.gz)?$", path.name.lower())) and path.is_file()


def read_idx(path: Path) -> np.ndarray:
    """Return the bytes in an IDX file, which may be gzipped, in the shape that its header gives.

    Raises:
        InputError: If it holds other numbers, is too large, or does not match its header.
    """
    packed = path.suffix.lower() == ".gz"
    with reading(path, "the IDX file"), gzip.open(path) if packed else path.open("rb") as file:
        start = file.read(4)
        if len(start) < 4 or start[:3] != b"\0\0\x08":
            raise InputError(f"{path}: is not an IDX file of bytes")
        shape = struct.unpack(f">{start[3]}I", file.read(4 * start[3]))
        if (size := math.prod(shape)) > _MOST_VALUES:
            raise InputError(
                f"{path}: its header promises {size:,} values, and the limit is {_MOST_VALUES:,}"
            )
        values, more = np.frombuffer(file.read(size), np.uint8), file.read(1)
    if more or values.size != size:
        held = "more" if more else f"{values.size:,}"
        raise InputError(f"{path}: its header promises {size:,} values, but it holds {held}")
    return values.reshape(shape)


def find_idx(folder: Path, training: bool) -> Path | None:
    """Return a folder's IDX file of training images, or else of test images, if it has one."""
    words = ("train",) if training else ("t10k", "test")
    matches = (_NAME.fullmatch(path.name) for path in sorted(folder.iterdir()))
    return next((folder / one[0] for one in matches if one and any(word in one[1] for word in words)), None)


def read_labels(images: Path, count: int) -> np.ndarray:
    """Return the labels of an IDX file of `count` images, from the file beside it that is named like it.

    Raises:
        InputError: If there is no such file, or it holds another number of labels.
    """
    path = images.with_name(_NAME.sub(r"\1labels\g<2>1\3", images.name))
    if path == images or not path.is_file():
        raise InputError(f"{images}: there is no IDX file of labels beside it")
    labels = read_idx(path)
    if labels.shape != (count,):
        raise InputError(f"{path}: has shape {labels.shape}, but there are {count:,} images")
    return labels
