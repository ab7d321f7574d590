"""Unite bodies that overlap or touch, so that every face of the result has air on one side."""

from collections import defaultdict
from collections.abc import Sequence

import igl
import numpy as np
from manifold3d import Manifold, Mesh64, OpType

from flawlight.errors import InputError
from flawlight.io.meshes.limits import check_bodies
from flawlight.io.meshes.mesh import Mesh

# The union has faces for each pair of bodies that cross. In a lattice, the box around a beam meets those of
# under 200 others, which makes 100 pairs a body. A few hundred bodies are quick even if all of them cross.
_PAIRS_A_BODY, _FEW_PAIRS = 100, 200_000
_COUNTED = 200  # bodies whose neighbours are counted, which gives the mean to about a tenth
_ROUNDING = 1e-5  # of the mesh's size: ten times what six digits leave, and a hundredth of a scan's voxel
_SLIT = 1e-4  # of the area: only slivers in sharp creases, which are far less, lie so near another face


def united(mesh: Mesh, name: object) -> Mesh:
    """Return the union of a mesh's bodies. Each of its shells must be closed, and face away from material."""
    if (mesh.volumes > 0).sum() < 2:
        return mesh
    check_bodies(name, int((mesh.volumes > 0).sum()))
    whole, rounding = _joined(mesh, name), _ROUNDING * mesh.size
    # Rounding leaves a slit between two slanting faces that touch. Bodies that are a hair larger have none.
    beside = whole.vertices[whole.faces].mean(axis=1) + rounding * whole.normals
    if whole.areas[whole.windings(beside) > 0].sum() <= _SLIT * whole.areas.sum():
        return whole
    outwards = igl.per_vertex_normals(mesh.vertices, mesh.faces, igl.PER_VERTEX_NORMALS_WEIGHTING_TYPE_ANGLE)
    return _joined(Mesh.of(mesh.vertices + rounding * np.nan_to_num(outwards), mesh.faces), name)


def _joined(mesh: Mesh, name: object) -> Mesh:
    order = mesh.shells.argsort(kind="stable")
    shells = [mesh.of_faces(faces) for faces in np.split(order, np.bincount(mesh.shells).cumsum()[:-1])]
    owners = _owners(shells, mesh.volumes)
    members = defaultdict(list)
    for shell, owner in zip(shells, owners.tolist(), strict=True):
        members[owner].append(shell)
    bodies, shared = [], []  # the second are the cavities that no one body holds
    for owner, own in members.items():
        if mesh.volumes[owner] >= 0:
            bodies.append(as_manifold(Mesh.together(own)))
        else:
            shared.append(as_manifold(Mesh.of(own[0].vertices, own[0].faces[:, ::-1])))
    whole = as_mesh(union(bodies, name) - union(shared, name))
    is_solid = np.abs(whole.volumes) > _ROUNDING / 10 * mesh.size * np.bincount(whole.shells, whole.areas) / 2
    return whole.of_faces(is_solid[whole.shells])


def _owners(shells: list[Mesh], volumes: np.ndarray) -> np.ndarray:
    """Return each shell's body. A cavity's is the smallest that holds it, or else the cavity itself."""
    owners, left = np.arange(len(shells)), np.flatnonzero(volumes < 0)
    ends = np.reshape([shells[index].ends for index in left], (-1, 2, 3))
    for body in volumes.argsort()[len(left) :] if len(left) else ():
        low, high = shells[body].ends
        fits = ((ends[:, 0] >= low) & (ends[:, 1] <= high)).all(axis=1) & (-volumes[left] < volumes[body])
        if fits.any():
            places = [shells[index].vertices for index in left[fits]]
            starts = np.cumsum([0, *map(len, places)])[:-1]
            fits[fits] = np.minimum.reduceat(shells[body].windings(np.concatenate(places)), starts) > 0
            owners[left[fits]] = body
            left, ends = left[~fits], ends[~fits]
    return owners


def union(bodies: Sequence[Manifold], name: object) -> Manifold:
    """Return the union of the `bodies` of the drawing called `name`.

    Raises:
        InputError: If so many of them cross each other that the union would be too large.
    """
    low, high = np.reshape([body.bounding_box() for body in bodies], (-1, 2, 3)).swapaxes(0, 1)
    counted = np.random.default_rng(0).permutation(len(bodies))[:_COUNTED]
    neighbours = sum(((low <= high[one]) & (high >= low[one])).all(axis=1).sum() for one in counted)
    if neighbours / max(len(counted), 1) * len(bodies) / 2 > max(_FEW_PAIRS, _PAIRS_A_BODY * len(bodies)):
        raise InputError(
            f"{name}: too many of its {len(bodies):,} bodies or beams cross each other; "
            "export the part as one united solid"
        )
    return Manifold.batch_boolean(list(bodies), OpType.Add)


def as_manifold(mesh: Mesh) -> Manifold:
    """Return a closed `mesh` as a solid that can be united, cut and intersected."""
    return Manifold(Mesh64(mesh.vertices, mesh.faces.astype(np.uint64)))


def as_mesh(solid: Manifold) -> Mesh:
    """Return the surface of a `solid`."""
    surface = solid.to_mesh64()
    return Mesh.of(np.array(surface.vert_properties), np.array(surface.tri_verts))
