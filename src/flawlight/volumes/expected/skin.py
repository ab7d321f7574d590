"""The part's real surface as one mesh, with its deviation and its wall thickness."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import igl
import numpy as np
from scipy.spatial import KDTree

from flawlight.io.meshes.mesh import Mesh, unit
from flawlight.tiles.store import Arrays
from flawlight.volumes.nominal.clusters import joined_mesh
from flawlight.volumes.nominal.design import Design
from flawlight.volumes.nominal.search import dot
from flawlight.volumes.scan.scan import Scan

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
    thickness: np.ndarray
    """Of the wall behind it, or NaN if no face lies opposite."""
    parts: np.ndarray

    @staticmethod
    def of(tiles: Iterable[Arrays], design: Design, scan: Scan) -> "Skin":
        """Join the pieces of the real surface, and measure its deviation and thickness.

        Args:
            tiles: Each tile's piece, with the normal and the part's number at each point.
            design: The nominal shape, and where it lies.
            scan: The uncropped scan.
        """
        mesh, values = joined_mesh(tiles)
        if np.linalg.det(scan.volume.placement.steps) < 0:  # a mirrored grid has turned the faces over
            mesh = Mesh.of(mesh.vertices, mesh.faces[:, ::-1])
        parts, meant = values[:, 3].round().astype(int).clip(1), np.zeros_like(mesh.vertices)
        deviation = np.zeros(len(parts), np.float32)
        for number, alignment in enumerate(design.alignments, 1):
            own = mesh.vertices[parts == number]
            places, normals = design.nearest(own, number)
            heights = np.copysign(np.linalg.norm(own - places, axis=1), dot(own - places, normals))
            shrinkage = (1 - 1 / alignment.scale) * dot(own - alignment.middle, normals)
            deviation[parts == number], meant[parts == number] = heights + shrinkage, normals
        return Skin(mesh, deviation, _thickness(mesh, unit(values[:, :3]), meant, scan.spacing.max()), parts)

    def on_datums(self, design: Design) -> "Skin":
        """Return the skin with its deviation from where a `design`'s datums put the drawing."""
        deviation = self.deviation.copy()
        for number, frame in enumerate(design.frames(fitted=False), 1):
            if design.alignments[number - 1].on_datums is not None:
                own = frame.index(self.mesh.vertices[self.parts == number])
                places, normals = design.nominal.mesh.nearest(own)
                heights = np.copysign(np.linalg.norm(own - places, axis=1), dot(own - places, normals))
                deviation[self.parts == number] = design.size * heights
        return replace(self, deviation=deviation)

    @cached_property
    def normals(self) -> np.ndarray:
        """The outward normal at each vertex."""
        return igl.per_vertex_normals(self.mesh.vertices, self.mesh.faces)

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
        corners, rays = mesh.faces.take(faces, axis=0).T, outwards.take(starts, axis=0)
        cosines = np.array([dot(one.take(corners, axis=0), rays) for one in (outwards, meant)])
        opposed = cosines.max(axis=1).min(axis=0) < -_SQUARE
        thickness[starts] = np.where((faces >= 0) & opposed, (lengths + _HEAD) * voxel, np.nan)
    return thickness
