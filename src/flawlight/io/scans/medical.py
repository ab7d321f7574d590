"""NRRD, MetaImage and NIfTI: one header and one run of voxels, which may be compressed."""

import bz2
import gzip
import re
from pathlib import Path
from typing import Any

import numpy as np

from flawlight.errors import InputError
from flawlight.io.confinement import allowed
from flawlight.io.failures import expecting
from flawlight.io.headers import LONGEST_HEADER, beside, decoded, sections
from flawlight.io.placement import Placement
from flawlight.io.scans.lazy import mapped
from flawlight.io.scans.placing import placed
from flawlight.io.scans.streams import Inflating, from_offset, streamed
from flawlight.io.units import millimetres_in
from flawlight.io.volume import Volume, check_shape

_MET_TYPES = {"CHAR": "i1", "UCHAR": "u1", "SHORT": "i2", "USHORT": "u2", "INT": "i4", "UINT": "u4"}
_MET_TYPES |= {"LONG": "i4", "ULONG": "u4", "LONG_LONG": "i8", "FLOAT": "f4", "DOUBLE": "f8"}
_NRRD_TYPES = {
    name: code
    for code, names in {
        "i1": "int8, signed char",
        "u1": "uint8, uchar, unsigned char",
        "i2": "int16, short, signed short",
        "u2": "uint16, ushort, unsigned short",
        "i4": "int32, int, signed",
        "u4": "uint32, uint, unsigned",
        "i8": "int64, longlong, long long, signed long long",
        "u8": "uint64, ulonglong, unsigned long long",
        "f4": "float",
        "f8": "double",
    }.items()
    for name in names.split(", ")
}
_UNPACKERS: dict[str, Any] = {"gz": gzip.open, "gzip": gzip.open, "bz2": bz2.open, "bzip2": bz2.open}
_RAS, _LAS = np.array([-1, -1, 1]), np.array([1, -1, 1])
"""What turns x, y and z in those spaces into the left, posterior and superior of ITK and DICOM."""
_NRRD_SPACES = {"right-anterior-superior": _RAS, "ras": _RAS, "left-anterior-superior": _LAS, "las": _LAS}


def read_nrrd(path: Path) -> Volume:
    """Open the NRRD file at `path`, whose voxels may be in a second file.

    Raises:
        InputError: If the header is damaged, or the voxels are missing or not raw, gzip or bzip2.
    """
    import nrrd

    with path.open("rb") as file:
        content = re.split(rb"(?<=\n)\r?\n", start := file.read(LONGEST_HEADER), maxsplit=1)
    with expecting(path, "its header"):
        magic, *lines = decoded(content[0]).splitlines()
        fields = [
            line.split(":", 1)
            for line in lines
            if ":" in line and ":=" not in line and line.strip()[0] != "#"
        ]
        given = {" ".join(key.lower().split()): value.strip() for key, value in fields}
        header = nrrd.read_header(
            [magic.strip().upper(), *(f"{key}: {value.lower()}" for key, value in given.items())]
        )
        shape, encoding = header["sizes"][::-1].tolist(), header["encoding"]
        check_shape(path, shape)
        dtype = np.dtype(_NRRD_TYPES[header["type"].removesuffix("_t").removesuffix(" int")])
        if dtype.itemsize > 1 and encoding in ("raw", *_UNPACKERS):
            dtype = np.dtype({"little": "<", "big": ">"}[header["endian"]] + dtype.str[1:])
        placement = _nrrd_placement(header)
    detached = given.get("data file") or given.get("datafile")
    source = _data_file(path, detached) if detached else path
    offset = 0 if detached else len(start) - len(content[-1])
    if lines_to_skip := header.get("line skip", header.get("lineskip", 0)):
        with source.open("rb") as file:
            file.seek(offset)
            offset += sum(len(file.readline(LONGEST_HEADER)) for _ in range(min(lines_to_skip, 10_000)))
    skip = header.get("byte skip", header.get("byteskip", 0))
    if encoding == "raw":
        data = mapped(source, shape, dtype, offset + skip if skip >= 0 else -1, path)
    elif encoding in _UNPACKERS and source.is_file():
        data = streamed(path, from_offset(source, offset, _UNPACKERS[encoding]), shape, dtype, max(skip, 0))
    else:
        raise InputError(
            f"{path}: its {encoding} voxels cannot be read; save them as raw or gzip, beside the header"
        )
    return _volume(path, data, "NRRD", placement)


def _nrrd_placement(header: dict[str, Any]) -> Placement:
    if "space directions" not in header:
        steps = np.reshape(header.get("spacings", np.ones(3)), 3)
        is_cell = [one != "node" for one in header.get("centerings", header.get("centers", "???"))]
        origin = np.nan_to_num(header.get("axis mins", np.nan) + np.multiply(is_cell, steps) / 2)
        units = header.get("units") if "spacings" in header else None
        return Placement.from_xyz(np.diag(steps), origin, units)
    signs = _NRRD_SPACES.get(header.get("space", ""), 1)
    steps = np.reshape(header["space directions"], (3, 3)) * signs
    origin = np.reshape(header.get("space origin", np.zeros(3)), 3) * signs
    return Placement.from_xyz(steps, origin, header.get("space units") or header.get("units"))


def read_metaimage(path: Path) -> Volume:
    """Open the MetaImage file (.mha or .mhd) at `path`.

    Raises:
        InputError: If the header is damaged, or the voxels are missing or not grey values.
    """
    with path.open("rb") as file:
        start = file.read(LONGEST_HEADER)
    end = re.search(rb"(?im)^\s*ElementDataFile\s*=.*\n?", start)
    header = sections(path, start[: end.end()] if end else start)[0]
    kind = _MET_TYPES.get(header.text("ElementType").upper().removeprefix("MET_"))
    if not kind or header.get("ElementNumberOfChannels", "1") != "1":
        raise InputError(f"{path}: does not hold one grey value for each voxel; export it as grey values")
    big = "true" in (header.get("BinaryDataByteOrderMSB") + header.get("ElementByteOrderMSB")).lower()
    shape, dtype = [int(side) for side in header.numbers("DimSize", 3)][::-1], f"{'>' if big else '<'}{kind}"
    local = header.text("ElementDataFile").upper() == "LOCAL"
    source = path if local else _data_file(path, header.text("ElementDataFile"))
    offset = int(header.numbers("HeaderSize", 1, "0")[0]) or (end.end() if end and local else 0)
    if header.get("CompressedData").lower() == "true" and source.is_file():
        data = streamed(path, from_offset(source, offset, Inflating), shape, dtype)
    else:
        data = mapped(source, shape, dtype, offset, path)
    steps = header.numbers("ElementSpacing", 3, header.get("ElementSize", "1 1 1"))
    turn = header.get("Rotation") or header.get("Orientation", "1 0 0 0 1 0 0 0 1")
    axes = np.reshape(header.numbers("TransformMatrix", 9, turn), (3, 3)) * np.c_[steps]
    origin = header.numbers("Offset", 3, header.get("Origin") or header.get("Position", "0 0 0"))
    is_sized = header.get("ElementSpacing") or header.get("ElementSize")
    unit = header.get("DistanceUnits").strip("?") if is_sized else ""
    return _volume(path, data, "MetaImage", Placement.from_xyz(axes, origin, [unit] * 3 if unit else None))


def read_nifti(path: Path) -> Volume:
    """Open the NIfTI file at `path`, or either of a pair of .hdr and .img files, with its values scaled.

    Raises:
        InputError: If it does not hold one three-dimensional volume of the stated size.
    """
    import nibabel

    image: Any = nibabel.load(path)
    if "qform_code" not in image.header:
        raise InputError(
            f"{path}: is in Analyze format, which does not say whether the scan is mirrored; save it as NIfTI"
        )
    source = Path(image.file_map["image"].filename)
    stored, shape = image.dataobj, image.shape[:3][::-1] if set(image.shape[3:]) <= {1} else image.shape
    check_shape(path, shape)
    is_packed, is_scaled = source.suffix.lower() == ".gz", (stored.slope, stored.inter) != (1, 0)
    if is_packed or is_scaled:
        opened = from_offset(source, 0, gzip.open if is_packed else lambda file: file)
        data = streamed(path, opened, shape, stored.dtype, stored.offset)
    else:
        data = mapped(source, shape, stored.dtype, stored.offset, path)
    if is_scaled:
        data = data.astype("f4") * np.float32(stored.slope) + np.float32(stored.inter)
    return _volume(path, data, "NIfTI", _nifti_placement(image.header))


def _nifti_placement(header: Any) -> Placement:
    """Follow ITK: the scanner's sform comes first, then the qform, and the numbers become millimetres."""
    if header["qform_code"] and header["sform_code"] != 1:
        affine = header.get_qform()[:3] * np.c_[_RAS]
    elif header["sform_code"]:
        affine = header.get_sform()[:3] * np.c_[_RAS]
    else:
        affine = np.c_[np.diag(header.get_zooms()[:3]), np.zeros(3)]
    affine = affine * (millimetres_in(header.get_xyzt_units()[0]) or 1)
    return Placement.from_xyz(affine[:, :3].T, affine[:, 3])


def _volume(path: Path, data: Any, kind: str, header: Placement) -> Volume:
    sources = {"format": kind, "shape": "the header", "type": "the header"}
    units = " and ".join(dict.fromkeys(header.units or ["mm by convention"]))
    return placed(Volume(data, name=str(path), sources=sources), header, f"the header, in {units}")


def _data_file(header: Path, name: str) -> Path:
    if name.upper().startswith("LIST") or "%" in name:
        raise InputError(f"{header}: lists a file for each slice; save the voxels as one file")
    return allowed(header.parent / name if (header.parent / name).is_file() else beside(header, name))
