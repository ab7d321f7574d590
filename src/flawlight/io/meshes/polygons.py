"""Cut the polygons of a drawing into triangles."""

import manifold3d
import numpy as np
from numpy.typing import ArrayLike

from flawlight.errors import InputError
from flawlight.io.meshes.limits import check_faces
from flawlight.io.meshes.mesh import Mesh, unit


def triangulated(name: object, places: ArrayLike, counts: ArrayLike, corners: ArrayLike) -> Mesh:
    """Return polygons as a mesh. The triangles of a concave polygon stay within its outline.

    Args:
        name: The drawing, for a message.
        places: The three coordinates of each vertex.
        counts: How many corners each polygon has.
        corners: The index of each corner's vertex, polygon after polygon.

    Raises:
        InputError: If a polygon has under three corners, or names a vertex that does not exist.
    """
    vertices = np.asarray(places, float).reshape(-1, 3)
    sides, indices = np.asarray(counts, np.int64), np.asarray(corners, np.int64)
    if (sides < 3).any():
        raise InputError(
            f"{name}: face {(sides < 3).argmax() + 1} has under three corners; it may be damaged"
        )
    if ((indices < 0) | (indices >= len(vertices))).any():
        raise InputError(f"{name}: a face names a vertex that the file lacks; it may be truncated or damaged")
    if not np.isfinite(vertices).all():
        raise InputError(f"{name}: has a vertex that is not a finite number; it may be damaged")
    check_faces(name, int((sides - 2).sum()))
    if (sides == 3).all():
        return Mesh.of(vertices, indices.reshape(-1, 3))
    starts, firsts = sides.cumsum() - sides, (sides - 2).cumsum() - (sides - 2)
    owners = np.arange(len(sides)).repeat(sides - 2)
    seconds = starts[owners] + 1 + np.arange(len(owners)) - firsts[owners]
    faces = indices[np.c_[starts[owners], seconds, seconds + 1]]
    # A fan about the first corner covers its polygon exactly, unless one of its triangles is turned over.
    areas = Mesh.of(vertices, faces).vector_areas
    normals = unit(np.add.reduceat(areas, firsts))
    for index in np.unique(owners[(areas * normals[owners]).sum(axis=1) < 0]):
        outline = indices[starts[index] :][: sides[index]]
        flat = vertices[outline] @ axes_along(normals[index])[:, :2]
        faces[firsts[index] :][: len(outline) - 2] = outline[manifold3d.triangulate([flat])]
    return Mesh.of(vertices, faces)


def axes_along(direction: np.ndarray) -> np.ndarray:
    """Return a rotation whose third column is the unit vector `direction`."""
    first = unit(np.cross(np.eye(3)[np.abs(direction).argmin()], direction))
    return np.c_[first, np.cross(direction, first), direction]
