"""PLY, in binary and as text."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from flawlight.errors import InputError
from flawlight.io.failures import expecting
from flawlight.io.headers import LONGEST_HEADER
from flawlight.io.meshes.limits import check_faces
from flawlight.io.meshes.mesh import Mesh
from flawlight.io.meshes.polygons import triangulated
from flawlight.io.meshes.text import rows, unread

_TYPES = {
    "char": "i1",
    "uchar": "u1",
    "short": "i2",
    "ushort": "u2",
    "int": "i4",
    "uint": "u4",
    "float": "f4",
}
_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_SURFACES = ("tristrips", "range_grid")  # other ways to store a surface, which are not read


class _Property(NamedTuple):
    name: str
    type: np.dtype
    count_type: np.dtype | None
    """That of a list's length, or None if the property is one number."""


class _Element(NamedTuple):
    name: str
    length: int
    properties: list[_Property]


def read_ply(path: Path) -> tuple[Mesh, None]:
    """Return the faces in the file at `path`, which states no unit."""
    content = path.read_bytes()
    end = re.search(rb"(?im)^end_header[ \t]*\r?\n", content[:LONGEST_HEADER])
    is_binary = end and re.search(rb"(?i)format\s+binary", content[: end.end()])
    lines = rows(content[: end.end()] if end and is_binary else content)
    elements, order = [], "="
    for number, words in lines:
        try:
            match words:
                case ["end_header"]:
                    break
                case ["format", form, _]:
                    order = _ORDERS[form]
                case ["element", name, length] if length.isdecimal() and name not in _SURFACES:
                    elements.append(_Element(name, int(length), []))
                case ["property", "list", count, kind, name]:
                    elements[-1].properties.append(_Property(name, _type(kind, order), _type(count, order)))
                case ["property", kind, name]:
                    elements[-1].properties.append(_Property(name, _type(kind, order), None))
                case [first, *_] if first not in ("ply", "comment", "obj_info"):
                    raise ValueError
        except (LookupError, TypeError, ValueError):
            raise unread(path, number, words) from None
    check_faces(path, sum(one.length for one in elements if one.name == "face"))
    with expecting(path, "its vertices and faces"):
        if end and is_binary:
            body = content[end.end() :]
        else:  # text is read as if it had been saved in binary, with every number a double
            body = np.fromiter((float(word) for _, words in lines for word in words), float).tobytes()
        tables, offset = {}, 0
        for element in elements:
            tables[element.name], offset = _table(element, body, offset)
        if body[offset:].strip(b"\0\r\n \x1a") or (not is_binary and offset < len(body)):
            raise InputError(f"{path}: holds more than its header counts; export it again")
        if not any(one.name == "face" and one.length for one in elements):
            return triangulated(path, [], [], []), None
        places = np.transpose([tables["vertex"][axis][1] for axis in "xyz"])
        counts, corners = tables["face"].get("vertex_index") or tables["face"]["vertex_indices"]
    return triangulated(path, places, counts, corners), None


def _type(name: str, order: str) -> np.dtype:
    stated = np.dtype(_TYPES.get(name, name))
    return np.dtype(float if order == "=" else order + stated.str[1:])


def _table(element: _Element, body: bytes, offset: int) -> tuple[dict[str, list[np.ndarray]], int]:
    """Return each property's counts and values, and the offset at which the element ends.

    Rows are read in runs whose lists have the same lengths, so that a mesh of triangles takes few steps.
    """
    runs: dict[str, list[tuple[np.ndarray, np.ndarray]]] = {one.name: [] for one in element.properties}
    left, tried = element.length if runs else 0, 1
    while left:
        layout = _layout(element, body, offset)
        run = np.frombuffer(
            body, layout, max(min(tried, left, (len(body) - offset) // layout.itemsize), 1), offset
        )
        for counts in (run[f"{one.name} count"] for one in element.properties if one.count_type):
            run = run[: (counts[: len(run)] != counts[0]).argmax() or None]
        for name, pieces in runs.items():
            pieces.append((np.full(len(run), run[name].shape[1]), run[name].ravel()))
        left, offset, tried = left - len(run), offset + run.nbytes, 8 * len(run)
    return {
        name: list(map(np.concatenate, zip(*pieces, strict=True))) for name, pieces in runs.items()
    }, offset


def _layout(element: _Element, body: bytes, offset: int) -> np.dtype:
    """Return the layout of the row that starts at `offset`."""
    fields: list[tuple] = []
    for name, kind, count_type in element.properties:
        count = 1
        if count_type:
            count = int(np.frombuffer(body, count_type, 1, offset)[0])
            fields.append((f"{name} count", count_type))
            offset += count_type.itemsize
        fields.append((name, kind, (count,)))
        offset += count * kind.itemsize
    if offset > len(body):
        raise EOFError(f"it ends before the last {element.name}")
    return np.dtype(fields)


def write_ply(path: Path, mesh: Mesh, colours: np.ndarray, **values: np.ndarray) -> None:
    """Write a mesh in binary, with RGBA `colours` and named `values` at its vertices.

    Each inspection with a nominal shape writes one, and importing trimesh takes as long as the whole report.
    """
    columns = [("float", *one) for one in zip("xyz", mesh.vertices.T[::-1], strict=True)]
    columns += [("uchar", *one) for one in zip(("red", "green", "blue", "alpha"), colours.T, strict=True)]
    columns += [("float", *one) for one in values.items()]
    vertices = np.rec.fromarrays([one.astype("<" + _TYPES[kind]) for kind, _, one in columns])
    faces = np.empty(len(mesh.faces), [("count", "u1"), ("corners", "<i4", 3)])
    faces["count"], faces["corners"] = 3, mesh.faces[:, ::-1]
    header = (
        f"ply\nformat binary_little_endian 1.0\nelement vertex {len(vertices)}\n"
        + "".join(f"property {kind} {name}\n" for kind, name, _ in columns)
        + f"element face {len(faces)}\nproperty list uchar int vertex_indices\nend_header\n"
    )
    path.write_bytes(header.encode() + vertices.tobytes() + faces.tobytes())
