"""A triangle mesh, and what can be asked of its surface."""

import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import igl
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components


@dataclass(frozen=True, eq=False)
class Mesh:
    """Triangles whose corners are (z, y, x), and run anticlockwise from outside if taken in that order."""

    vertices: np.ndarray
    faces: np.ndarray

    @staticmethod
    def of(vertices: np.ndarray, faces: np.ndarray) -> "Mesh":
        """Return a mesh with the types of array that libigl takes."""
        return Mesh(np.ascontiguousarray(vertices, float), np.ascontiguousarray(faces, np.int64))

    @staticmethod
    def together(meshes: Sequence["Mesh"]) -> "Mesh":
        """Return one mesh with the vertices and the faces of all the `meshes`, in order."""
        starts = np.cumsum([0, *(len(one.vertices) for one in meshes)])
        faces = [one.faces + start for one, start in zip(meshes, starts, strict=False)]
        none = np.zeros((0, 3), int)
        return Mesh.of(
            np.concatenate([none, *(one.vertices for one in meshes)]), np.concatenate([none, *faces])
        )

    def of_faces(self, chosen: np.ndarray | slice) -> "Mesh":
        """Return the `chosen` faces, with only the vertices that they use."""
        used, faces = np.unique(self.faces[chosen], return_inverse=True)
        return Mesh.of(self.vertices[used], faces.reshape(-1, 3))

    @cached_property
    def vector_areas(self) -> np.ndarray:
        """Each face's outward normal, times its area."""
        first, second, third = (self.vertices[corner] for corner in self.faces.T)
        return np.cross(second - first, third - first) / 2

    @cached_property
    def areas(self) -> np.ndarray:
        """The area of each face."""
        return np.linalg.norm(self.vector_areas, axis=1)

    @cached_property
    def normals(self) -> np.ndarray:
        """The unit normal of each face."""
        return unit(self.vector_areas)

    @cached_property
    def ends(self) -> np.ndarray:
        """The low and the high corner of the box around it."""
        return np.array([self.vertices.min(axis=0), self.vertices.max(axis=0)])

    @property
    def size(self) -> float:
        """The diagonal of the box around it."""
        return float(np.linalg.norm(np.ptp(self.ends, axis=0)))

    @cached_property
    def shells(self) -> np.ndarray:
        """For each face, the number of the connected surface that it is in."""
        edges = self.faces[:, [0, 1, 1, 2]].reshape(-1, 2)
        return np.unique(joined(edges, len(self.vertices))[self.faces[:, 0]], return_inverse=True)[1]

    @cached_property
    def volumes(self) -> np.ndarray:
        """What each shell encloses. It is negative for a shell that faces inwards, as a cavity's does."""
        heights = self.vertices[self.faces[:, 0]] - self.ends.mean(axis=0)
        return np.bincount(self.shells, (heights * self.vector_areas).sum(axis=1) / 3)

    def nearest(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the nearest place on the surface to each point, and the normal there."""
        places, faces = self.nearest_faces(points)
        return places, self.normals[faces]

    def nearest_faces(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the nearest place on the surface to each point, and the number of the face that it is on."""
        _, faces, places = self._tree[0].squared_distance(
            self.vertices, self.faces, np.ascontiguousarray(points)
        )
        return places, faces

    def first_hits(self, starts: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the face that each ray meets first, or -1, and how far along the ray it lies."""
        rays = np.ascontiguousarray(starts, float), np.ascontiguousarray(directions, float)
        return self._tree[0].intersect_ray_first(self.vertices, self.faces, *rays)[:2]

    def windings(self, points: np.ndarray) -> np.ndarray:
        """Return how many bodies each point lies in."""
        return igl.fast_winding_number(self.vertices, self.faces, np.ascontiguousarray(points)).round()

    def scattered(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return `count` points spread at random over all the faces, and their normals."""
        rng = np.random.default_rng(0)
        faces = rng.choice(len(self.faces), count, p=self.areas / self.areas.sum())
        points = np.einsum("nc,nca->na", rng.dirichlet([1] * 3, count), self.vertices[self.faces[faces]])
        return points, self.normals[faces]

    def samples(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return up to `count` points spread at random over the surface, and their normals.

        Where bodies overlap or touch, the faces that lie inside another body get none.
        """
        points, normals = self.scattered(count)
        if (self.volumes > 0).sum() == 1 and igl.is_edge_manifold(self.faces)[0]:
            return points, normals
        is_exposed = self.windings(points + 1e-4 * self.size * normals) == 0
        return points[is_exposed], normals[is_exposed]

    @cached_property
    def _tree(self) -> list[Any]:
        tree = igl.AABB()
        tree.init(self.vertices, self.faces)
        held = [tree]
        weakref.finalize(self, held.clear)  # also at exit, when libigl complains of any tree that is left
        return held


def unit(vectors: np.ndarray) -> np.ndarray:
    """Return each vector at a length of 1, or 0 if it has none."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-30)


def joined(edges: np.ndarray, count: int) -> np.ndarray:
    """Return for each of `count` vertices a number, which it shares with those that edges join it to."""
    graph = coo_array((np.ones(len(edges), bool), edges.T), shape=(count, count))
    return connected_components(graph, directed=False)[1]
