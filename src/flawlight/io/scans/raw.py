"""Voxels with no header, described by the user or by the file's name."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from flawlight.errors import InputError
from flawlight.io.scans.lazy import mapped
from flawlight.io.volume import Volume

_SHAPE = re.compile(r"(\d+)\s*[x×]\s*(\d+)\s*[x×]\s*(\d+)", re.IGNORECASE)
_TYPE = re.compile(r"(?<![a-z])(u?int(?:8|16|32)|float(?:32|64))(?!\d)")
_ORDER = re.compile(r"(?<![a-z])(le|be|little|big)(?:[-_ ]?endian)?(?![a-z])")


@dataclass(frozen=True)
class RawLayout:
    """What the user said about a raw file. What is left out is looked for in the file's name."""

    shape: Sequence[int] | str | None = None
    """(z, y, x), or text: 256x256x128 has x first, as file names do, and 128,256,256 is z,y,x."""
    dtype: Any = None
    byte_order: str | None = None
    offset: int = 0


def read_raw(path: Path, layout: RawLayout) -> Volume:
    """Open a file of voxels that has no header.

    Args:
        path: The file. A name such as part_256x256x128_uint16_le.raw describes it.
        layout: What the user said about it, which overrides the name.

    Raises:
        InputError: If its shape, type or byte order is unknown, or they do not match its size.
    """
    name = path.name.lower()
    named_shape, named_type = _SHAPE.search(name), _TYPE.search(name)
    shape = layout.shape or (named_shape and named_shape[0])
    stated = named_type and named_type[0] if layout.dtype is None else layout.dtype
    if not shape or stated is None:
        raise InputError(
            f"{path}: has no header, and no header file of the same name lies beside it; open its header "
            "instead, or give --shape XxYxZ, --dtype and --byte-order, or name the file like "
            "part_256x256x128_uint16_le.raw"
        )
    try:
        dtype = np.dtype(stated.lower() if isinstance(stated, str) else stated)
    except TypeError as error:
        raise InputError(f"{path}: {stated!r} is not a type; give one such as uint16 or float32") from error
    in_type = stated[:1] if isinstance(stated, str) else dtype.byteorder
    order = (
        _ORDER.fullmatch(layout.byte_order.lower().strip())
        if layout.byte_order
        else _ORDER.search(name, named_type.end() if named_type else 0)
    )
    if order or in_type not in "<>":
        if dtype.itemsize > 1 and not order:
            raise InputError(
                f"{path}: its byte order is not known; give --byte-order little (most scanners) or big"
            )
        dtype = dtype.newbyteorder(">" if order and order[1][0] == "b" else "<")
    sources = {
        "format": "raw voxels",
        "shape": "given" if layout.shape else "the file's name, x first",
        "type": "the file's name" if layout.dtype is None else "given",
    }
    if layout.offset < 0:
        raise InputError(f"{path}: the offset cannot be negative")
    return Volume(mapped(path, _sides(shape), dtype, layout.offset, path), name=str(path), sources=sources)


def _sides(shape: Sequence[int] | str) -> list[int]:
    if not isinstance(shape, str):
        return list(shape)
    if match := _SHAPE.fullmatch(shape.strip()):
        return [int(side) for side in match.groups()[::-1]]
    if re.fullmatch(r"\s*\d+\s*,\s*\d+\s*,\s*\d+\s*", shape):
        return [int(side) for side in shape.split(",")]
    raise InputError(f"cannot read the shape {shape!r}: write XxYxZ, such as 256x256x128, or Z,Y,X")
