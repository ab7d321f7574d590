"""Volumes for Fiji, VGSTUDIO and 3D Slicer, written one slice at a time."""

import gzip
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tifffile

from flawlight.io.volume import Volume


def export_tiff(path: Path, slices: Iterator[np.ndarray], dtype: np.dtype, like: Volume) -> None:
    """An ImageJ stack, which has no 32-bit integers."""
    z, y, x = like.spacing or (1, 1, 1)
    dtype = dtype if dtype == np.uint16 else np.dtype(np.float32)
    metadata = {"axes": "ZYX"} | ({"spacing": z, "unit": "mm"} if like.spacing else {})
    pages = (one.astype(dtype) for one in slices)
    settings = {"imagej": True, "resolution": (1 / x, 1 / y), "metadata": metadata, "compression": "zlib"}
    tifffile.imwrite(path, pages, shape=like.shape, dtype=dtype, **settings)


def export_nrrd(path: Path, slices: Iterator[np.ndarray], dtype: np.dtype, like: Volume) -> None:
    z, y, x = map(float, like.spacing or (1, 1, 1))
    lines = [
        "NRRD0004",
        f"type: {'float' if dtype.kind == 'f' else dtype.name}",
        "dimension: 3",
        "space: left-posterior-superior",
        f"sizes: {' '.join(map(str, like.shape[::-1]))}",
        f"space directions: ({x},0,0) (0,{y},0) (0,0,{z})",
        f"space origin: ({','.join(map(str, like.origin[::-1]))})",
        *(['space units: "mm" "mm" "mm"'] if like.spacing else []),
        "endian: little",
        "encoding: gzip",
    ]
    with path.open("wb") as file:
        file.write(("\n".join(lines) + "\n\n").encode())
        with gzip.GzipFile("", "wb", 1, file, mtime=0) as stream:
            for one in slices:
                stream.write(one.astype(dtype.newbyteorder("<")).tobytes())


EXPORTS = {"tiff": (".tif", export_tiff), "nrrd": (".nrrd", export_nrrd)}
