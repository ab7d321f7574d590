"""STL, in binary and as text."""

import codecs
from array import array
from pathlib import Path

import numpy as np

from flawlight.errors import InputError
from flawlight.io.meshes.limits import check_faces
from flawlight.io.meshes.mending import is_closed
from flawlight.io.meshes.mesh import Mesh
from flawlight.io.meshes.polygons import triangulated
from flawlight.io.meshes.text import rows, unread

_HEADER = 84  # bytes. A binary file's ends in its count of faces, whose highest byte is zero.
_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attributes", "<u2")])


def read_stl(path: Path) -> tuple[Mesh, None]:
    """Return the triangles in the file at `path`, which states no unit."""
    with path.open("rb") as file:
        header = file.read(_HEADER)
    count, size = int.from_bytes(header[-4:], "little"), path.stat().st_size
    is_text = b"\0" not in header or header.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if is_text and size != _HEADER + count * _FACET.itemsize:
        return _from_text(path), None
    if size < _HEADER + count * _FACET.itemsize:
        raise InputError(f"{path}: ends before its {count:,} triangles do; it may be truncated or damaged")
    check_faces(path, count)
    with path.open("rb") as file:
        corners = np.fromfile(file, _FACET, count, offset=_HEADER)["corners"]
        rest = file.read().strip(b"\0\xff")
    # Programs pad a file, or sign it with a line of text. Anything else could be more triangles.
    if (len(rest) >= _FACET.itemsize and b"\0" in rest) or b"endfacet" in rest.lower():
        raise InputError(f"{path}: holds more than the {count:,} triangles that it counts; export it again")
    return triangulated(path, corners, np.full(count, 3), np.arange(3 * count)), None


def _from_text(path: Path) -> Mesh:
    places, counts, corners, is_ended = array("d"), array("q"), 0, True
    for number, words in rows(path.read_bytes()):
        try:
            match words:
                case ["vertex", x, y, z]:
                    places.extend((float(x), float(y), float(z)))
                    corners += 1
                case ["endloop"] | ["end", "loop"]:
                    counts.append(corners)
                    corners = 0
                case _ if "vertex" in words and ("endloop" in words or "loop" in words):
                    raise ValueError  # a whole facet on one line, which would be skipped with its normal
                case ["facet" | "outer" | "endfacet" | "color", *_] | ["end", "facet"] if not corners:
                    is_ended = False
                case [first, *_] if first.startswith(("solid", "end")) and not corners:
                    is_ended = first.startswith("end")
                case _:
                    raise ValueError
        except ValueError:
            raise unread(path, number, words) from None
    mesh = triangulated(path, places, counts, np.arange(len(places) // 3 - corners))
    if corners or not (is_ended or is_closed(mesh)):
        raise InputError(f"{path}: ends in the middle of a solid; it may be truncated or damaged")
    return mesh
