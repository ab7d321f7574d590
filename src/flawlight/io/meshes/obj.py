"""Wavefront OBJ."""

from array import array
from pathlib import Path

from flawlight.io.meshes.mesh import Mesh
from flawlight.io.meshes.polygons import triangulated
from flawlight.io.meshes.text import rows, unread

_SHAPELESS = {
    *("vt", "vn", "vp", "vc", "p", "l", "g", "o", "s", "mg", "usemtl", "mtllib", "usemap", "maplib"),
    *("bevel", "c_interp", "d_interp", "lod", "shadow_obj", "trace_obj"),
}
"""The statements that add no surface. Any other that is not read, such as a free-form surface, is refused."""


def read_obj(path: Path) -> tuple[Mesh, None]:
    """Return the faces in the file at `path`, which states no unit."""
    places, counts, corners = array("d"), array("q"), array("q")
    for number, words in rows(path.read_bytes()):
        try:
            match words:
                case ["v", x, y, z, *_]:
                    places.extend((float(x), float(y), float(z)))
                case ["f", _, _, _, *_]:
                    # An index counts from 1, or back from the last vertex so far if it is negative.
                    indices = [int(word.partition("/")[0]) for word in words[1:]]
                    corners.extend(one - 1 if one >= 0 else len(places) // 3 + one for one in indices)
                    counts.append(len(indices))
                case [first, *_] if first not in _SHAPELESS:
                    raise ValueError
        except (ValueError, OverflowError):
            raise unread(path, number, words) from None
    return triangulated(path, places, counts, corners), None
