"""Volumes for Fiji, VGSTUDIO and 3D Slicer, written one slice at a time so that they lie on their scan."""

import gzip
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tifffile

from flawlight.arrays.boxes import Box, corner, sides
from flawlight.io.volume import Volume


def export_tiff(path: Path, slices: Iterator[np.ndarray], dtype: np.dtype, scan: Volume, box: Box) -> None:
    """Write the slices of a box of the scan as an ImageJ stack, which has no 32-bit integers.

    A TIFF has no origin, so the stack has the whole scan's shape and is 0 outside the box.

    Args:
        path: The file to write.
        slices: The box's slices, in order.
        dtype: Their type. Any but uint16 is written as float32.
        scan: The whole scan, which gives the shape and the voxel size.
        box: The part of the scan that the slices cover.
    """
    z, y, x = scan.spacing or (1, 1, 1)
    dtype = dtype if dtype == np.uint16 else np.dtype(np.float32)
    metadata = {"axes": "ZYX"} | ({"spacing": z, "unit": "mm"} if scan.spacing else {})

    def pages() -> Iterator[np.ndarray]:
        for index in range(scan.shape[0]):
            page = np.zeros(scan.shape[1:], dtype)
            if box[0].start <= index < box[0].stop:
                page[box[1:]] = next(slices)
            yield page

    settings = {"imagej": True, "resolution": (1 / x, 1 / y), "metadata": metadata, "compression": "zlib"}
    tifffile.imwrite(path, pages(), shape=scan.shape, dtype=dtype, **settings)


def export_nrrd(path: Path, slices: Iterator[np.ndarray], dtype: np.dtype, scan: Volume, box: Box) -> None:
    """Write the slices of a box of the scan, placed in the numbers and units of the scan's own header.

    Args:
        path: The file to write.
        slices: The box's slices, in order.
        dtype: Their type.
        scan: The whole scan, which gives the placement.
        box: The part of the scan that the slices cover.
    """
    where = (scan.header or scan.placement).shifted(corner(box))
    units = where.units or (("mm",) * 3 if scan.spacing and np.allclose(where.spacing, scan.spacing) else ())
    lines = [
        "NRRD0004",
        f"type: {'float' if dtype.kind == 'f' else dtype.name}",
        "dimension: 3",
        "space: left-posterior-superior",
        f"sizes: {' '.join(map(str, sides(box)[::-1]))}",
        f"space directions: {' '.join(map(_vector, where.steps[::-1]))}",
        f"space origin: {_vector(where.origin)}",
        *(["space units: " + " ".join(map(_quoted, units[::-1]))] if units else []),
        "endian: little",
        "encoding: gzip",
    ]
    with path.open("wb") as file:
        file.write(("\n".join(lines) + "\n\n").encode())
        with gzip.GzipFile("", "wb", 1, file, mtime=0) as stream:
            for one in slices:
                stream.write(one.astype(dtype.newbyteorder("<")).tobytes())


def _vector(values: np.ndarray) -> str:
    return f"({','.join(f'{value + 0.0:.12g}' for value in values[::-1])})"


def _quoted(unit: str) -> str:
    """Return a unit in the ASCII letters that a NRRD header allows."""
    letters = unit.replace("µ", "u").replace("μ", "u")
    return '"' + ("".join(one for one in letters if one.isascii() and one.isalpha()) or "unknown") + '"'


EXPORTS = {"tiff": (".tif", export_tiff), "nrrd": (".nrrd", export_nrrd)}
