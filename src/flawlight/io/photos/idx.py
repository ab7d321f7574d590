"""The IDX files in which MNIST and its relatives are published."""

import gzip
import math
import re
import struct
from pathlib import Path

import numpy as np

from flawlight.errors import InputError
from flawlight.io.failures import reading

_NAME = re.compile(r"(.*)images([-.]idx)3(-ubyte(\.gz)?)", re.IGNORECASE)


def is_idx(path: Path) -> bool:
    return bool(re.search(r"idx\d?(-ubyte)?(\.gz)?$", path.name.lower())) and path.is_file()


def read_idx(path: Path) -> np.ndarray:
    with reading(path, "the IDX file"):
        content = gzip.decompress(path.read_bytes()) if path.suffix.lower() == ".gz" else path.read_bytes()
        if content[:3] != b"\0\0\x08":
            raise InputError(f"{path}: is not an IDX file of bytes")
        shape = struct.unpack_from(f">{content[3]}I", content, 4)
        values = np.frombuffer(content, np.uint8, offset=4 + 4 * len(shape))
    if values.size != math.prod(shape):
        raise InputError(
            f"{path}: its header promises {math.prod(shape):,} values, but it holds {values.size:,}"
        )
    return values.reshape(shape)


def find_idx(folder: Path, training: bool) -> Path | None:
    """A folder's file of training or of test images."""
    words = ("train",) if training else ("t10k", "test")
    matches = (_NAME.fullmatch(path.name) for path in sorted(folder.iterdir()))
    return next((folder / one[0] for one in matches if one and any(word in one[1] for word in words)), None)


def read_labels(images: Path, count: int) -> np.ndarray:
    """From the file beside the images that is named like them."""
    path = images.with_name(_NAME.sub(r"\1labels\g<2>1\3", images.name))
    if path == images or not path.is_file():
        raise InputError(f"{images}: there is no IDX file of labels beside it")
    labels = read_idx(path)
    if labels.shape != (count,):
        raise InputError(f"{path}: has shape {labels.shape}, but there are {count:,} images")
    return labels
