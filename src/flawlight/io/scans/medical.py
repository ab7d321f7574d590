"""NRRD, MetaImage and NIfTI: one header and one run of voxels, which may be compressed."""

import bz2
import gzip
import re
from pathlib import Path
from typing import Any

import numpy as np

from flawlight.errors import InputError
from flawlight.io.headers import LONGEST_HEADER, beside, decoded, sections
from flawlight.io.scans.lazy import mapped
from flawlight.io.scans.streams import Inflating, from_offset, streamed
from flawlight.io.units import millimetres_in
from flawlight.io.volume import Volume, check_shape, triple

_MET_TYPES = {"CHAR": "i1", "UCHAR": "u1", "SHORT": "i2", "USHORT": "u2", "INT": "i4", "UINT": "u4"}
_MET_TYPES |= {"LONG": "i4", "ULONG": "u4", "LONG_LONG": "i8", "FLOAT": "f4", "DOUBLE": "f8"}


def read_nrrd(path: Path) -> Volume:
    from nrrd import reader

    with path.open("rb") as file:
        content = re.split(rb"(?<=\n)\r?\n", start := file.read(LONGEST_HEADER), maxsplit=1)
    magic, *lines = decoded(content[0]).splitlines()
    fields = [
        line.split(":", 1) for line in lines if ":" in line and ":=" not in line and line.strip()[0] != "#"
    ]
    given = {" ".join(key.lower().split()): value.strip() for key, value in fields}
    header = reader.read_header(
        [magic.strip().upper(), *(f"{key}: {value.lower()}" for key, value in given.items())]
    )
    shape, dtype = header["sizes"][::-1].tolist(), reader._determine_datatype(header)
    check_shape(path, shape)
    detached = given.get("data file") or given.get("datafile")
    source = _data_file(path, detached) if detached else path
    offset = 0 if detached else len(start) - len(content[-1])
    if lines_to_skip := header.get("line skip", header.get("lineskip", 0)):
        with source.open("rb") as file:
            file.seek(offset)
            offset += sum(len(file.readline(LONGEST_HEADER)) for _ in range(min(lines_to_skip, 10_000)))
    skip, encoding = header.get("byte skip", header.get("byteskip", 0)), header["encoding"]
    if encoding == "raw":
        data = mapped(source, shape, dtype, offset + skip if skip >= 0 else -1, path)
    elif encoding in ("gz", "gzip", "bz2", "bzip2") and source.is_file():
        data = streamed(
            path,
            from_offset(source, offset, gzip.open if encoding[0] == "g" else bz2.open),
            shape,
            dtype,
            max(skip, 0),
        )
    else:
        raise InputError(
            f"{path}: its {encoding} voxels cannot be read; save them as raw or gzip, beside the header"
        )
    axes = header.get("space directions", np.diag(header.get("spacings", [np.nan] * 3)))
    units = header.get("space units") or header.get("units")
    return _placed(
        path, data, "NRRD", np.array(axes, float), header.get("space origin", np.zeros(3)), units and units[0]
    )


def read_metaimage(path: Path) -> Volume:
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
    axes = np.reshape(header.numbers("TransformMatrix", 9, "1 0 0 0 1 0 0 0 1"), (3, 3)) * np.c_[steps]
    origin = header.numbers("Offset", 3, header.get("Origin") or header.get("Position", "0 0 0"))
    return _placed(path, data, "MetaImage", axes, np.array(origin), None)


def read_nifti(path: Path) -> Volume:
    import nibabel

    image: Any = nibabel.load(path)
    stored, shape = image.dataobj, image.shape[:3][::-1] if set(image.shape[3:]) <= {1} else image.shape
    check_shape(path, shape)
    if path.suffix.lower() == ".gz":
        data = streamed(path, from_offset(path, 0, gzip.open), shape, stored.dtype, stored.offset)
    else:
        data = mapped(path, shape, stored.dtype, stored.offset, path)
    if (stored.slope, stored.inter) != (1, 0):
        data = (
            streamed(path, from_offset(path, 0, lambda file: file), shape, stored.dtype, stored.offset)
            if isinstance(data, np.memmap)
            else data
        )
        data = data.astype("f4") * np.float32(stored.slope) + np.float32(stored.inter)
    unit, placed = image.header.get_xyzt_units()[0], image.header["sform_code"] or image.header["qform_code"]
    affine = image.affine[:3] if placed else np.c_[np.diag(image.header.get_zooms()[:3]), np.zeros(3)]
    affine = (
        affine * np.c_[[-1, -1, 1]] if affine[0, 0] < 0 and affine[1, 1] < 0 else affine
    )  # as ITK writes it
    return _placed(path, data, "NIfTI", affine[:, :3].T, affine[:, 3], None if unit == "unknown" else unit)


def _placed(
    path: Path, data: Any, kind: str, axes: np.ndarray, origin: np.ndarray, unit: str | None
) -> Volume:
    """`axes` has a row for the step along x, y and z. With no unit, ITK and 3D Slicer mean millimetres."""
    sources = {"format": kind, "shape": "the header", "type": "the header"}
    steps, factor = np.linalg.norm(axes, axis=1), millimetres_in(unit or "mm")
    if not factor or not (steps > 0).all() or (not unit and (steps == 1).all()):  # a bare 1 is a placeholder
        return Volume(data, name=str(path), sources=sources)
    if not np.allclose(axes @ axes.T / np.outer(steps, steps), np.eye(3), atol=1e-3):
        raise InputError(f"{path}: its axes are not at right angles; resample it onto a regular grid")
    sources["voxel size"] = f"the header, in {unit or 'mm by convention'}"
    upright = np.allclose(axes / steps, np.eye(3), atol=1e-6)
    sources["origin"] = "the header" if upright else "not used, because the header turns or mirrors the axes"
    return Volume(
        data, triple(factor * steps[::-1]), None, str(path), triple(upright * factor * origin[::-1]), sources
    )


def _data_file(header: Path, name: str) -> Path:
    if name.upper().startswith("LIST") or "%" in name:
        raise InputError(f"{header}: lists a file for each slice; save the voxels as one file")
    return header.parent / name if (header.parent / name).is_file() else beside(header, name)
