"""Choose the reader for a path."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from flawlight.errors import InputError
from flawlight.io.failures import reading
from flawlight.io.omezarr import is_zarr, read_ome_zarr
from flawlight.io.slices import SLICE_SUFFIXES, read_slices
from flawlight.io.tiff import TIFF_SUFFIXES, read_tiff
from flawlight.io.units import parse_voxel_size
from flawlight.io.volume import Spacing, Volume


def open_volume(path: str | os.PathLike[str], voxel_size: str | float | Spacing | None = None) -> Volume:
    """Open a TIFF stack, a folder of TIFF or PNG slices, a .npy file or an OME-Zarr image, lazily.

    `voxel_size` overrides the file's: text such as ``"20um"``, or millimetres as one number or (z, y, x).
    """
    spacing = parse_voxel_size(voxel_size) if isinstance(voxel_size, str) else voxel_size
    with reading(path, "the scan"):
        volume = _open(Path(path))
    if spacing is None:
        return volume
    return replace(volume, spacing=(spacing,) * 3 if isinstance(spacing, int | float) else spacing)


def _open(path: Path) -> Volume:
    suffix = path.suffix.lower()
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path.is_dir():
        return read_ome_zarr(path) if is_zarr(path) else read_slices(path)
    if path.stat().st_size == 0:
        raise InputError(f"{path}: the file is empty")
    if suffix in TIFF_SUFFIXES:
        return read_tiff(path)
    if suffix == ".npy":
        return Volume(np.lib.format.open_memmap(path, mode="r"), name=str(path))
    if suffix in SLICE_SUFFIXES:
        raise InputError(f"{path}: is a single 2D image; give the folder that holds all the slices")
    raise InputError(f"{path}: unknown format; give a TIFF stack, a folder of slices, .npy or OME-Zarr")
