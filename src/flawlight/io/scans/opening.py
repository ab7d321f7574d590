"""Choose the reader for a path."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from flawlight.errors import InputError
from flawlight.io.confinement import allowed
from flawlight.io.failures import reading
from flawlight.io.headers import beside
from flawlight.io.scans import medical, vendors
from flawlight.io.scans.dicom.signature import starts_as_dicom
from flawlight.io.scans.hdf5 import read_hdf5
from flawlight.io.scans.masks import as_mask, visible
from flawlight.io.scans.omezarr import is_zarr, read_ome_zarr
from flawlight.io.scans.raw import RawLayout, read_raw
from flawlight.io.scans.slices import JPEG_SUFFIXES, SLICE_SUFFIXES, read_slices
from flawlight.io.scans.tiff import TIFF_SUFFIXES, read_tiff
from flawlight.io.units import parse_voxel_size
from flawlight.io.volume import Spacing, Volume, triple

HEADERS: dict[str, Callable[[Path], Volume]] = {
    ".vgi": vendors.read_vgi,
    ".pcr": vendors.read_pcr,
    ".mhd": medical.read_metaimage,
    ".nhdr": medical.read_nrrd,
}
READERS = HEADERS | dict.fromkeys(TIFF_SUFFIXES, read_tiff)
READERS |= {".rek": vendors.read_rek, ".txm": vendors.read_txm, ".mha": medical.read_metaimage}
READERS |= {".nrrd": medical.read_nrrd}
READERS |= dict.fromkeys((".nii", ".nii.gz", ".hdr", ".hdr.gz", ".img.gz"), medical.read_nifti)
HDF5 = (".h5", ".hdf5", ".hdf", ".he5", ".nxs", ".nx", ".nx5")
BARE = (".vol", ".raw", ".zraw", ".bin", ".dat", ".img")
PROJECTIONS = {".xtekct": "the .vgi", ".txrm": "the .txm", ".pca": "the .pcr"}


def open_volume(
    path: str | os.PathLike[str],
    voxel_size: str | float | Spacing | None = None,
    *,
    dataset: str | None = None,
    shape: Sequence[int] | str | None = None,
    dtype: Any = None,
    byte_order: str | None = None,
    offset: int = 0,
) -> Volume:
    """Open a scan in any of the supported formats. Its voxels are read only when they are needed.

    Args:
        path: A file, or a folder of slices, of DICOM files or in Zarr format.
        voxel_size: Overrides the file's own. It is text such as `"20um"`, or millimetres as one number or as
            (z, y, x).
        dataset: Which volume to read from an HDF5 or Zarr file that holds several.
        shape: The shape of a raw file, as (z, y, x) or as text with x first, such as `"256x256x128"`.
        dtype: The type of a raw file's values, such as `"uint16"`.
        byte_order: The byte order of a raw file: `"little"` or `"big"`.
        offset: The bytes to skip at the start of a raw file.

    Returns:
        The scan, with the voxel size, origin and direction that its file gives.

    Raises:
        InputError: If the file is missing, damaged, in an unknown format, or does not say how to read it.

    Examples:
        >>> from tempfile import TemporaryDirectory
        >>> with TemporaryDirectory() as folder:
        ...     np.save(f"{folder}/part.npy", np.zeros((4, 5, 6), np.uint16))
        ...     open_volume(f"{folder}/part.npy", voxel_size="20um").spacing
        (0.02, 0.02, 0.02)
    """
    spacing = parse_voxel_size(voxel_size) if isinstance(voxel_size, str) else voxel_size
    with reading(path, "the scan"):
        volume = _open(Path(path), dataset, RawLayout(shape, dtype, byte_order, offset), spacing is not None)
    if spacing is None:
        return volume
    steps = (spacing,) * 3 if isinstance(spacing, int | float) else spacing
    origin = volume.origin if volume.spacing else triple(np.multiply(volume.origin, steps[:3]))
    return replace(volume, spacing=steps, origin=origin, sources={**volume.sources, "voxel size": "given"})


def _open(path: Path, dataset: str | None, layout: RawLayout, is_sized: bool = False) -> Volume:
    suffix = "".join(path.suffixes[-2:]).lower() if path.suffix.lower() == ".gz" else path.suffix.lower()
    if not allowed(path).exists():
        raise InputError(f"{path}: no such file or folder")
    if path.is_dir():
        return read_ome_zarr(path, dataset) if is_zarr(path) else _open_folder(path, is_sized)
    if path.stat().st_size == 0:
        raise InputError(f"{path}: the file is empty")
    if suffix in PROJECTIONS:
        raise _projections(path, path)
    if suffix in READERS:
        return READERS[suffix](path)
    if suffix in HDF5:
        return read_hdf5(path, dataset)
    if suffix == ".npy":
        sources = {"format": "NumPy", "shape": "the header", "type": "the header"}
        return Volume(np.lib.format.open_memmap(path, mode="r"), name=str(path), sources=sources)
    if layout != RawLayout():
        return read_raw(path, layout)
    if is_dicom(path):
        return _read_dicom(path, [path], is_sized)
    if suffix in BARE:
        kinds = (*HEADERS, ".hdr") if suffix == ".img" else HEADERS
        header = beside(path, *(path.stem + one for one in kinds))
        return (
            replace(_open(header, None, layout), name=str(path))
            if header.exists()
            else read_raw(path, layout)
        )
    if suffix in SLICE_SUFFIXES:
        raise InputError(f"{path}: is a single 2D image; give the folder that holds all the slices")
    raise InputError(f"{path}: unknown format; `flawlight info --help` lists those that can be read")


def _open_folder(folder: Path, is_sized: bool) -> Volume:
    entries = visible(folder)
    suffixes = {path.suffix.lower(): path for path in entries}
    slices = [path for path in entries if path.suffix.lower() in SLICE_SUFFIXES]
    # Projections are named like their scan's settings file. Reconstructed slices are not.
    for settings in (suffixes[one] for one in PROJECTIONS if one in suffixes):
        if any(path.stem.rstrip("0123456789_ ") == settings.stem.rstrip("0123456789_ ") for path in slices):
            raise _projections(folder, settings)
    if sum(path.suffix.lower() not in JPEG_SUFFIXES for path in slices) < 2:  # those may be previews
        if dicoms := [path for path in entries if is_dicom(path)]:
            return _read_dicom(folder, dicoms, is_sized)
        scan = next((path for suffix, path in suffixes.items() if suffix in READERS), None)
        if scan:
            raise InputError(
                f"{folder}: holds no series of slices; name the scan's file, such as {scan.name}"
            )
    return read_slices(folder)


def is_dicom(path: Path) -> bool:
    """Return whether there is a DICOM file at a `path`."""
    if not path.is_file() or path.name.upper() == "DICOMDIR":
        return False
    return path.suffix.lower() in (".dcm", ".dcn") or starts_as_dicom(path)


def _read_dicom(name: Path, paths: list[Path], is_sized: bool) -> Volume:
    from flawlight.io.scans.dicom.series import read_dicom  # pydicom is slow to import

    return read_dicom(name, paths, is_sized)


def _projections(path: Path, settings: Path) -> InputError:
    instead = PROJECTIONS[settings.suffix.lower()]
    return InputError(
        f"{path}: holds or describes projections, not a volume; open {instead} that the reconstruction wrote"
    )


def open_mask(mask: Any, scan: Volume) -> Volume:
    """Return a mask on the scan's own grid, from a path, an array or a volume.

    Raises:
        InputError: If the mask cannot be read, or does not lie on the scan.
    """
    return as_mask(as_volume(mask), scan)


def as_volume(scan: Any) -> Volume:
    """Return a volume from a path, an array or a volume.

    Raises:
        InputError: If the file cannot be read, or the array is not a scan.
    """
    if isinstance(scan, str | os.PathLike):
        return open_volume(scan)
    return scan if isinstance(scan, Volume) else Volume(scan)
