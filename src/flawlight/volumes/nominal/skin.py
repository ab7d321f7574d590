"""The part's real surface as one mesh, with its deviation and its wall thickness."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from flawlight.arrays.surfaces import surface_net
from flawlight.io.meshes.mesh import Mesh, unit
from flawlight.tiles.store import Arrays
from flawlight.volumes.nominal.clusters import clustered, joined_mesh
from flawlight.volumes.nominal.design import Design
from flawlight.volumes.nominal.search import dot

MOST_POINTS = 300_000
"""A larger surface is kept with its points merged, so that memory does not grow with the scan."""

_HEAD = 0.5  # voxels that take a ray clear of the faces at its own vertex
_ASIDE = np.array([0.0013, 0.0017, 0.0019])  # voxels: a ray exactly along the grid would slip between faces
_SQUARE = 0.8  # the least cosine between a wall's two faces, and between each and its nominal face


@dataclass(frozen=True, eq=False)
class Skin:
    """The mesh is in the table's coordinates, and every other array has a value for each of its vertices."""

    mesh: Mesh
    deviation: np.ndarray
    """From the nominal shape at its full size. It is positive where there is too much material."""
    greatest: np.ndarray
    """The deviation of greatest size among the points that were merged into the vertex."""
    thickness: np.ndarray
    """Of the wall behind it, or NaN if no face lies opposite."""
    parts: np.ndarray

    @staticmethod
    def of(tiles: Iterable[Arrays], design: Design, voxel: float, is_mirrored: bool) -> "Skin":
        """Join the pieces of the real surface, and measure its deviation and thickness.

        Args:
            tiles: What `Deviations` gave for each tile.
            design: The nominal shape, and where it lies.
            voxel: The voxel size.
            is_mirrored: Whether the scan's grid is mirrored, which has turned the faces over.
        """
        nothing = clustered(
            surface_net(np.zeros((2, 2, 2))), np.zeros(3, int), 1, np.zeros(0, bool), np.zeros((0, 11))
        )
        mesh, values, ranges = joined_mesh([nothing, *tiles])  # a box inside the part has no surface
        mesh = Mesh.of(mesh.vertices, mesh.faces[:, ::-1]) if is_mirrored else mesh
        normals, meant, parts = unit(values[:, :3]), unit(values[:, 3:6]), values[:, 6].round().astype(int)
        deviations = np.c_[values[:, 7], ranges]
        for number, alignment in enumerate(design.alignments, 1):
            is_own = parts.clip(1) == number
            is_far = is_own & ~np.isfinite(deviations).all(axis=1)
            places, meant[is_far] = design.nearest(mesh.vertices[is_far], number)
            offsets = mesh.vertices[is_far] - places
            deviations[is_far] = np.copysign(np.linalg.norm(offsets, axis=1), dot(offsets, meant[is_far]))[
                :, None
            ]
            arms = mesh.vertices[is_own] - alignment.middle
            deviations[is_own] += (1 - 1 / alignment.scale) * dot(arms, meant[is_own])[:, None]
        mean, low, high = deviations.T.astype(np.float32)
        thickness = _thickness(mesh, normals, meant, voxel)
        return Skin(mesh, mean, np.where(high > -low, high, low), thickness, parts.clip(1))

    @cached_property
    def tree(self) -> KDTree:
        """A tree of the surface's vertices, for finding the nearest."""
        return KDTree(self.mesh.vertices, balanced_tree=False)


def _thickness(mesh: Mesh, normals: np.ndarray, meant: np.ndarray, voxel: float) -> np.ndarray:
    """Return the length of a ray from each vertex through the material, square to the nominal face.

    A ray that starts on the flank of a bump, or that cuts across an edge, is no wall. One that ends on the
    flank of a notch in the opposite face is.
    """
    thickness, alike = np.full(len(normals), np.nan, np.float32), dot(normals, meant)
    outwards = np.where(np.abs(alike)[:, None] > _SQUARE, np.sign(alike)[:, None] * meant, 0)
    if len(mesh.faces) and len(starts := np.flatnonzero(outwards.any(axis=1))):
        in_voxels = Mesh.of(mesh.vertices / voxel, mesh.faces)  # libigl overlooks faces that are tiny numbers
        heads = in_voxels.vertices[starts] - _HEAD * outwards[starts] + _ASIDE
        faces, lengths = in_voxels.first_hits(heads, -outwards[starts])
        ends = np.stack([outwards[mesh.faces[faces]], meant[mesh.faces[faces]]])
        opposed = dot(ends, outwards[starts, None]).max(axis=2).min(axis=0) < -_SQUARE
        thickness[starts] = np.where((faces >= 0) & opposed, (lengths + _HEAD) * voxel, np.nan)
    return thickness
