"""Tell apart the scans in a scanner's folder: single files, headers with their voxels, and folders."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import tifffile

from flawlight.errors import InputError
from flawlight.io.clutter import is_clutter
from flawlight.io.confinement import allowed
from flawlight.io.failures import reading
from flawlight.io.outputs import files_in
from flawlight.io.scans.masks import visible
from flawlight.io.scans.omezarr import is_zarr
from flawlight.io.scans.opening import BARE, HDF5, HEADERS, PROJECTIONS, READERS, is_dicom
from flawlight.io.scans.slices import JPEG_SUFFIXES, SLICE_SUFFIXES
from flawlight.io.scans.tiff import TIFF_SUFFIXES

DRAWINGS = (".stl", ".obj", ".ply", ".3mf", ".step", ".stp")

_UNFINISHED = (".part", ".partial", ".filepart", ".crdownload", ".tmp")  # a copy that will be renamed
_NOTES = (".txt", ".log", ".xml", ".json", ".toml", ".ini", ".csv", ".pdf", ".html", ".md", ".safetensors")
_PASSED_OVER = {*_UNFINISHED, *_NOTES, *DRAWINGS, *PROJECTIONS, *JPEG_SUFFIXES}
_OF_PAIRS, _VOXELS = (*HEADERS, ".hdr"), (*BARE, ".gz")
_WHOLE = {*READERS, *HDF5, ".npy"}.difference(SLICE_SUFFIXES)
_HEADER = 1 << 16  # bytes, among which a header names its voxels
_FIRST = 3  # files of a folder, among which one shows a series of DICOM


def scans_in(folder: Path, is_left_out: Callable[[Path], bool] = lambda _: False) -> dict[Path, list[Path]]:
    """Return the files of each scan in a `folder`, at any depth, by the path that it is opened by.

    Notes, drawings, previews and results are passed over. A file of an unknown kind is listed, so that
    whoever opens it can say what is wrong. No folder within is looked into if it `is_left_out`.
    """
    scans: dict[Path, list[Path]] = {}
    with suppress(OSError):  # it was moved away meanwhile
        entries = [one for one in visible(folder) if not is_clutter(Path(one.name))]
        files = [one for one in entries if not one.is_dir() and one.suffix.lower() not in _PASSED_OVER]
        scans = {file: [file] for file in files}
        for header in (one for one in files if one.suffix.lower() in _OF_PAIRS):
            own = [one for one in files if one.suffix.lower() in _VOXELS and _belongs(one, header)]
            scans = {path: held for path, held in scans.items() if path not in own}
            scans[header] += own
        for inner in (one for one in entries if one.is_dir() and not is_left_out(one)):
            scans |= _scans_of(inner)
    return scans


def _belongs(voxels: Path, header: Path) -> bool:
    if Path(voxels.name.removesuffix(".gz")).stem.lower() == header.stem.lower():
        return not voxels.name.lower().endswith(".nii.gz")
    with suppress(InputError), allowed(header).open("rb") as file:
        words = file.read(_HEADER).lower().replace(b"\\", b"/").replace(b"\r", b"\n") + b"\n"
        name = voxels.name.lower().encode(errors="surrogateescape")
        return any(start + name + b"\n" in words for start in (b" ", b"=", b"/"))
    return False


def _scans_of(folder: Path) -> dict[Path, list[Path]]:
    """Return a folder as one scan, or else the scans that it holds."""
    if folder.is_symlink():
        with suppress(InputError):
            if not folder.parent.resolve().is_relative_to(allowed(folder).resolve()):  # or it is a loop
                return {folder: sorted(folder / one for one in files_in(folder))}
        return {folder: [folder]}
    if any(folder.glob(".flawlight-*")) or (folder / "batch.jsonl").exists():
        return {}
    files = [one for one in visible(folder) if one.is_file()]
    pictures = [one for one in files if one.suffix.lower() in SLICE_SUFFIXES]
    holds_volumes = any(one.suffix.lower() in _WHOLE or one.name.lower().endswith(".nii.gz") for one in files)
    is_stack = bool(pictures and _is_a_slice(pictures[0])) or any(map(is_dicom, files[:_FIRST]))
    if is_zarr(folder) or (is_stack and not holds_volumes):
        return {folder: sorted(folder / one for one in files_in(folder) if not is_clutter(one))}
    return {path: own for path, own in scans_in(folder).items() if not (holds_volumes and path in pictures)}


def _is_a_slice(picture: Path) -> bool:
    """Return whether a picture is not a whole stack. One that cannot be read yet is taken for a slice."""
    if picture.suffix.lower() not in TIFF_SUFFIXES:
        return True
    with suppress(InputError), reading(picture, "it"), tifffile.TiffFile(allowed(picture)) as tiff:
        return len(tiff.pages) < 2 and (tiff.imagej_metadata or {}).get("images", 1) < 2
    return True
