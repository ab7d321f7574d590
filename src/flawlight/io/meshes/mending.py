"""Make a solid of a mesh as it was saved: close its holes, turn its faces outwards and unite its bodies."""

import math

import igl
import numpy as np
import polars as pl

from flawlight.errors import InputError
from flawlight.io.meshes.mesh import Mesh, joined, unit
from flawlight.io.meshes.union import united

_DIGITS = 6  # of the mesh's size, to which corners must agree to be one: STL holds only 7
_FLAT = 0.002  # of the mesh's size: a hole whose rim strays further from a plane could be closed in many ways
_MOST_PATCHED = 0.2  # of the area: one face of a cube is a sixth, and the lid of a bowl is a third
_PROBES = 32  # faces of a shell at which it is tried for lying inside another


def as_solid(mesh: Mesh, name: object) -> Mesh:
    """Return a closed mesh whose faces look away from the material, and none of which is buried in it.

    Args:
        mesh: The triangles as they were saved.
        name: Their file, for a message.

    Raises:
        InputError: If a hole leaves the shape unclear, or the mesh encloses nothing.
    """
    if not (len(mesh.faces) and np.isfinite(mesh.vertices).all()):
        raise InputError(f"{name}: holds no surface; it may be damaged, or be only points, lines or supports")
    if not len((mesh := _welded(mesh)).faces):
        raise InputError(f"{name}: holds no surface, because none of its triangles has an area")
    is_consistent = True
    if len(_loose_edges(mesh)):
        faces = _consistent(mesh)
        is_consistent = np.array_equal(faces, mesh.faces)
        mesh = _closed(Mesh.of(mesh.vertices, faces), name)
    mesh = _apart(mesh)
    if np.abs(mesh.volumes).sum() < 1e-9 * mesh.size**3:
        raise InputError(f"{name}: is a sheet that encloses nothing; export the part as a solid")
    is_outwards = is_consistent and (mesh.volumes > 0).all()
    return united(mesh if is_outwards else _outwards(mesh, is_consistent), name)


def is_closed(mesh: Mesh) -> bool:
    """Return whether a `mesh`, as it was saved, has faces and no hole."""
    return bool(len(mesh.faces)) and not len(_loose_edges(_welded(mesh)))


def _welded(mesh: Mesh) -> Mesh:
    """Make one vertex of the corners that lie together, and drop the faces which that collapses."""
    is_used = np.bincount(mesh.faces.ravel(), minlength=len(mesh.vertices)) > 0
    corners = mesh.vertices[is_used]
    digits = _DIGITS - round(math.log10(np.ptp(corners) or 1))
    rounded = pl.DataFrame((corners * 10**digits).round().astype(np.int64), list("zyx"), orient="row")
    # For each corner, the first that lies with it. Hashing them is several times as quick as sorting them.
    firsts = rounded.with_row_index().select(pl.first("index").over(*"zyx")).to_series().to_numpy()
    is_first = firsts == np.arange(len(firsts))
    faces = (is_first.cumsum() - 1)[firsts][(is_used.cumsum() - 1)[mesh.faces]]
    return Mesh.of(corners[is_first], faces[(faces != faces[:, [1, 2, 0]]).all(axis=1)])


def _apart(mesh: Mesh) -> Mesh:
    """Give each body of a closed mesh its own vertices, so that bodies which touch are separate shells.

    Files list one body after another. Where several meet at an edge, the nth face that runs along it is
    therefore in the same body as the nth that runs back.
    """
    starts, ends, count = mesh.faces.ravel(), mesh.faces[:, [1, 2, 0]].ravel(), len(mesh.vertices)
    edges = np.minimum(starts, ends) * count + np.maximum(starts, ends)
    along, back = np.flatnonzero(starts < ends), np.flatnonzero(starts > ends)
    pairs = np.transpose([way[edges[way].argsort(kind="stable")] // 3 for way in (along, back)])
    bodies = joined(pairs, len(mesh.faces)).astype(np.int64)
    used, faces = np.unique(mesh.faces * len(bodies) + bodies[:, None], return_inverse=True)
    return Mesh.of(mesh.vertices[used // len(bodies)], faces.reshape(-1, 3))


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
    """Turn the outer shells outwards, and the cavities inwards.

    In a consistent file, an inner shell is a cavity if it faces the other way than the shell around it.
    Otherwise every second shell is one, going inwards.
    """
    saved = np.where(mesh.volumes < 0, -1, 1)
    bodies = _with_signs(mesh, saved)
    if len(saved) == 1:
        return bodies
    order, counts = mesh.shells.argsort(kind="stable"), np.bincount(mesh.shells)
    picks = (counts.cumsum() - counts)[:, None] + counts[:, None] * np.arange(_PROBES) // _PROBES
    faces = order[picks].ravel()
    beside = mesh.vertices[mesh.faces[faces]].mean(axis=1) + 1e-4 * mesh.size * bodies.normals[faces]
    depths = bodies.windings(beside).reshape(-1, _PROBES).min(axis=1)
    inner = (-1) ** depths
    if is_consistent and (depths <= 0).any():
        around = mesh.of_faces((depths <= 0)[mesh.shells]).windings(beside).reshape(-1, _PROBES).sum(axis=1)
        inner = np.where(around < 0, -saved, saved)
    return _with_signs(bodies, np.where(depths > 0, inner, 1))


def _with_signs(mesh: Mesh, signs: np.ndarray) -> Mesh:
    """Return the mesh with each shell reversed whose sign is negative."""
    return Mesh.of(mesh.vertices, np.where(signs[mesh.shells, None] < 0, mesh.faces[:, ::-1], mesh.faces))
