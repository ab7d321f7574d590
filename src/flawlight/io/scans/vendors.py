"""The scanner makers' formats: VGSTUDIO's .vgi, Waygate's .pcr, Fraunhofer's .rek and ZEISS's .txm."""

import struct
from pathlib import Path

import numpy as np
import olefile

from flawlight.errors import InputError
from flawlight.io.headers import beside, named, plain_key, sections
from flawlight.io.scans.lazy import Handle, by_planes, mapped
from flawlight.io.units import millimetres_in
from flawlight.io.volume import Volume, triple

_PCR_TYPES = {1: "u1", 5: "<u2", 10: "<f4"}
_TXM_TYPES = {3: "u1", 5: "<u2", 10: "<f4"}
_VGI_KINDS = {"unsignedinteger": "u", "unsigned": "u", "signedinteger": "i", "integer": "i", "float": "f"}


def read_vgi(path: Path) -> Volume:
    """Open a VGSTUDIO .vgi header at `path`, and the .vol file beside it.

    The section [file1] describes the file on disk. [representation] describes VGSTUDIO's memory, and is
    ignored because it may disagree.

    Raises:
        InputError: If the header does not describe one raw volume, or the voxels do not match it.
    """
    found = sections(path)
    file = named(found, "file1")
    if sum(section.name.startswith("file") for section in found) > 1:
        raise InputError(f"{path}: lists several files or volumes; export the scan as one .vol")
    if plain_key(file.get("FileFormat", "raw")) != "raw":
        raise InputError(
            f"{path}: points to {file.get('FileFormat')} files, not raw voxels; open those directly"
        )
    kind, bits = _VGI_KINDS.get(plain_key(file.text("Datatype"))), int(file.numbers("BitsPerElement", 1)[0])
    if not kind or bits not in ((32, 64) if kind == "f" else (8, 16, 32)):
        raise InputError(f"{path}: {file.text('Datatype')} of {bits} bits is not a type of grey value")
    shape, skip = (
        [int(side) for side in file.numbers("Size", 3)][::-1],
        int(file.numbers("SkipHeader", 1, "0")[0]),
    )
    # A renamed copy keeps its old Name inside, so the file that is named like the header comes first.
    data = mapped(
        beside(path, f"{path.stem}.vol", file.get("Name")), shape, f"<{kind}{bits // 8}", skip, path
    )
    sources = {
        "format": "VGSTUDIO .vgi",
        "shape": "[file1] Size",
        "type": "[file1] Datatype and BitsPerElement",
    }
    for geometry in (one for one in found if one.name == "geometry" and one.get("resolution")):
        if factor := millimetres_in(geometry.get("unit")):
            spacing = triple(factor * step for step in geometry.numbers("resolution", 3)[::-1])
            return Volume(
                data,
                spacing,
                name=str(path),
                sources=sources | {"voxel size": "[geometry] resolution and unit"},
            )
    return Volume(data, name=str(path), sources=sources)


def read_pcr(path: Path) -> Volume:
    """Open a Waygate .pcr header at `path`, and the .vol file beside it.

    Raises:
        InputError: If the header does not describe a volume, or the voxels do not match it.
    """
    volume = named(sections(path), "VolumeData")
    shape = [int(volume.numbers(f"Volume_Size{axis}", 1)[0]) for axis in "ZYX"]
    dtype = _coded_type(path, _PCR_TYPES, int(volume.numbers("Format", 1)[0]))
    data = mapped(beside(path, f"{path.stem}.vol", volume.get("VOL_File")), shape, dtype, 0, path)
    (step,) = volume.numbers("VoxelSizeRec", 1, "0")
    sources = {
        "format": "Waygate .pcr",
        "shape": "Volume_SizeX, Y and Z",
        "type": "Format",
        "voxel size": "VoxelSizeRec, in mm",
    }
    return Volume(data, triple([step] * 3) if step else None, name=str(path), sources=sources)


def read_rek(path: Path) -> Volume:
    """Open the Fraunhofer .rek file at `path`.

    Raises:
        InputError: If its header gives an unknown type, or does not match its size.
    """
    with path.open("rb") as file:
        header = file.read(2048)
    x, y, bits, z = struct.unpack_from("<4H", header)
    pixel, step = struct.unpack_from("<2f", header, 584)
    if bits not in (8, 16, 32):
        raise InputError(f"{path}: its header gives {bits} bits a voxel, so it is not a Fraunhofer volume")
    data = mapped(path, (z, y, x), {8: "u1", 16: "<u2", 32: "<f4"}[bits], 2048, path)
    spacing = triple([step / 1000, pixel / 1000, pixel / 1000]) if pixel > 0 and step > 0 else None
    sources = {
        "format": "Fraunhofer .rek",
        "shape": "the header",
        "type": "the header",
        "voxel size": "the header, in um",
    }
    return Volume(data, spacing, name=str(path), sources=sources)


def read_txm(path: Path) -> Volume:
    """Open the ZEISS .txm file at `path`.

    Raises:
        InputError: If its type is unknown, or a slice is missing or of the wrong size.
    """
    handle = Handle(lambda: olefile.OleFileIO(str(path)))

    def field(name: str, code: str) -> float:
        return struct.unpack_from(code, file.openstream(f"ImageInfo/{name}").read())[0]

    def stream(index: int) -> str:
        return f"ImageData{index // 100 + 1}/Image{index + 1}"

    def read(start: int, stop: int) -> np.ndarray:
        with handle.using() as file:
            content = b"".join(file.openstream(stream(k)).read() for k in range(start, stop))
        if len(content) != (stop - start) * plane:
            raise InputError(f"{path}: the file is truncated; copy or export it again")
        return np.frombuffer(content, dtype)

    with handle.using() as file:
        shape = [int(field(name, "<I")) for name in ("NoOfImages", "ImageHeight", "ImageWidth")]
        dtype = np.dtype(_coded_type(path, _TXM_TYPES, int(field("DataType", "<I"))))
        data, plane = by_planes(path, read, shape, dtype), shape[1] * shape[2] * dtype.itemsize
        for index in range(shape[0]):
            if not file.exists(stream(index)) or file.get_size(stream(index)) != plane:
                raise InputError(
                    f"{path}: slice {index + 1} is missing or not of the stated size; export it again"
                )
        step = field("PixelSize", "<f") / 1000 if file.exists("ImageInfo/PixelSize") else 0
    sources = {
        "format": "ZEISS .txm",
        "shape": "ImageInfo",
        "type": "DataType",
        "voxel size": "PixelSize, in um",
    }
    return Volume(data, triple([step] * 3) if step > 0 else None, name=str(path), sources=sources)


def _coded_type(path: Path, types: dict[int, str], code: int) -> str:
    if code not in types:
        raise InputError(f"{path}: has data type {code}; export it as 8-bit, 16-bit or float")
    return types[code]
