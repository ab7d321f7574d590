"""Folders that hold one TIFF or PNG file for each slice."""

import re
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import dask
import dask.array as da
import imagecodecs
import numpy as np
import tifffile

from flawlight.errors import InputError
from flawlight.io.failures import reading
from flawlight.io.tiff import TIFF_SUFFIXES
from flawlight.io.volume import Volume

SLICE_SUFFIXES = (*TIFF_SUFFIXES, ".png")

_NUMBER = re.compile(r"\d+")


def read_slices(folder: Path) -> Volume:
    paths = _in_order(folder)
    first = _read_slice(paths[0])
    slices = [
        da.from_delayed(dask.delayed(_read_like)(path, first.shape, first.dtype), first.shape, first.dtype)
        for path in paths
    ]
    return Volume(da.stack(slices), name=str(folder))


def _in_order(folder: Path) -> list[Path]:
    """The folder's one numbered series, by number. A lone preview beside it is left out."""
    series = defaultdict(list)
    for path in sorted(folder.iterdir()):
        if path.suffix.lower() in SLICE_SUFFIXES and not path.name.startswith("."):
            series[_NUMBER.sub("#", path.name.lower()).replace(".tiff", ".tif")].append(path)
    stacks = [paths for paths in series.values() if len(paths) > 1]
    if not series:
        raise InputError(f"{folder}: holds no TIFF or PNG slices")
    if not stacks:
        raise InputError(f"{folder}: holds no numbered series of slices, such as s1.tif, s2.tif, s3.tif")
    if len(stacks) > 1:
        names = " and ".join(paths[0].name for paths in stacks[:2])
        raise InputError(f"{folder}: holds more than one series ({names}); give each its own folder")
    paths = stacks[0]
    fields = zip(*([int(number) for number in _NUMBER.findall(path.stem)] for path in paths), strict=True)
    counting = [field for field in fields if len(set(field)) > 1]
    if len(counting) != 1:
        raise InputError(f"{folder}: cannot tell which number in {paths[0].name} counts the slices")
    numbered = sorted(zip(counting[0], paths, strict=True))
    for (before, earlier), (after, later) in pairwise(numbered):
        if after == before:
            raise InputError(f"{folder}: {earlier.name} and {later.name} are both slice {after}")
        if after > before + 1:
            gap = (
                f"slice {before + 1} is" if after == before + 2 else f"slices {before + 1} to {after - 1} are"
            )
            raise InputError(f"{folder}: {gap} missing, between {earlier.name} and {later.name}")
    return [path for _, path in numbered]


def _read_slice(path: Path) -> np.ndarray:
    with reading(path, "the slice"):
        if path.suffix.lower() in TIFF_SUFFIXES:
            image = tifffile.imread(path).squeeze()
        else:  # Pillow would cut 16-bit grey saved as RGB down to 8 bits
            image = imagecodecs.png_decode(path.read_bytes())
    if image.ndim == 3 and image.shape[-1] <= 4:  # grey saved as grey and alpha, RGB or RGBA
        if image.shape[-1] > 2 and (image[..., :3] != image[..., :1]).any():
            raise InputError(f"{path}: is a colour image; export the slices as grey values")
        image = image[..., 0]
    if image.ndim != 2:
        raise InputError(f"{path}: has shape {image.shape}, so it is not one slice; name a stack by itself")
    return image


def _read_like(path: Path, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    image = _read_slice(path)
    if (image.shape, image.dtype) != (shape, dtype):
        raise InputError(f"{path}: is {image.shape} {image.dtype}, but the first slice is {shape} {dtype}")
    return image
