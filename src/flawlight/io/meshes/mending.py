"""Make a solid of a mesh as it was saved: turn its faces outwards, and close its holes."""

import igl
import numpy as np

from flawlight.errors import InputError
from flawlight.io.meshes.mesh import Mesh, joined, unit

_FLAT = 0.002  # of the mesh's size: a hole whose rim strays further from a plane could be closed in many ways
_MOST_PATCHED = 0.2  # of the area: one face of a cube is a sixth, and the lid of a bowl is a third
_PROBES = 8  # faces of a shell at which it is tried for lying inside another


def as_solid(mesh: Mesh, name: object) -> Mesh:
    """Return a closed mesh whose faces look away from the material.

    Raises:
        InputError: If a hole leaves the shape unclear, or the mesh encloses nothing.
    """
    is_consistent = True
    if len(_loose_edges(mesh)):
        faces = _consistent(mesh)
        is_consistent = np.array_equal(faces, mesh.faces)
        mesh = _closed(Mesh.of(mesh.vertices, faces), name)
    if np.abs(mesh.volumes).sum() < 1e-9 * mesh.size**3:
        raise InputError(f"{name}: is a sheet that encloses nothing; export the part as a solid")
    return mesh if is_consistent and (mesh.volumes > 0).all() else _outwards(mesh, is_consistent)


def _loose_edges(mesh: Mesh) -> np.ndarray:
    """Return the edges that no face runs back along, in the direction that their own face runs."""
    starts, ends, count = mesh.faces.ravel(), mesh.faces[:, [1, 2, 0]].ravel(), len(mesh.vertices)
    keys, which = np.unique(np.minimum(starts, ends) * count + np.maximum(starts, ends), return_inverse=True)
    surplus = np.bincount(which, np.sign(ends - starts)).astype(int)
    edges = np.c_[keys // count, keys % count]
    return np.where(surplus[:, None] > 0, edges, edges[:, ::-1]).repeat(np.abs(surplus), axis=0)


def _consistent(mesh: Mesh) -> np.ndarray:
    """Return the faces with neighbours turned alike, the way that most of their patch was saved."""
    turned, patches = igl.bfs_orient(mesh.faces)
    is_turned = (turned != mesh.faces).any(axis=1)
    is_reversed = np.bincount(patches, np.where(is_turned, mesh.areas, -mesh.areas)) > 0
    return np.where((is_turned != is_reversed[patches])[:, None], mesh.faces[:, ::-1], mesh.faces)


def _closed(mesh: Mesh, name: object) -> Mesh:
    """Close each hole with a fan of triangles about its middle."""
    if not len(edges := _loose_edges(mesh)):
        return mesh
    holes = np.unique(joined(edges, len(mesh.vertices))[edges[:, 0]], return_inverse=True)[1]
    rims = mesh.vertices[edges[:, 0]]
    middles = _sums(holes, rims) / np.bincount(holes)[:, None]
    fans = np.c_[edges[:, ::-1], len(mesh.vertices) + holes]
    closed = Mesh.of(np.r_[mesh.vertices, middles], np.r_[mesh.faces, fans])
    lids = _sums(holes, closed.vector_areas[len(mesh.faces) :])
    areas = np.linalg.norm(lids, axis=1)
    # A seam between two patches that do not quite meet has a long, crooked rim and next to no area.
    strays = np.minimum(
        np.abs(((rims - middles[holes]) * unit(lids)[holes]).sum(axis=1)), np.sqrt(areas[holes])
    )
    if strays.max() > _FLAT * mesh.size or areas.sum() > _MOST_PATCHED * closed.areas.sum():
        z, y, x = middles[areas.argmax()]
        raise InputError(
            f"{name}: has a hole around x {x:.4g}, y {y:.4g}, z {z:.4g} that leaves its shape unclear; "
            "export the part again as a closed solid, or repair the mesh"
        )
    return closed


def _sums(groups: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.transpose([np.bincount(groups, along) for along in vectors.T])


def _outwards(mesh: Mesh, is_consistent: bool) -> Mesh:
    """Turn the outer shells outwards. An inner one is a cavity, unless a consistent file has it as a body."""
    saved = np.where(mesh.volumes < 0, -1, 1)
    bodies = _with_signs(mesh, saved)
    order, counts = mesh.shells.argsort(kind="stable"), np.bincount(mesh.shells)
    picks = (counts.cumsum() - counts)[:, None] + counts[:, None] * np.arange(_PROBES) // _PROBES
    faces = order[picks].ravel()
    beside = mesh.vertices[mesh.faces[faces]].mean(axis=1) + 1e-4 * mesh.size * bodies.normals[faces]
    depths = bodies.windings(beside).reshape(-1, _PROBES).min(axis=1)
    inner = saved * saved[np.abs(mesh.volumes).argmax()] if is_consistent else (-1) ** depths
    return _with_signs(bodies, np.where(depths > 0, inner, 1))


def _with_signs(mesh: Mesh, signs: np.ndarray) -> Mesh:
    """Return the mesh with each shell reversed whose sign is negative."""
    return Mesh.of(mesh.vertices, np.where(signs[mesh.shells, None] < 0, mesh.faces[:, ::-1], mesh.faces))
