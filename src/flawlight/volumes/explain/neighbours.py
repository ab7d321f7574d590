"""How near the defects are to each other."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from flawlight.arrays.kernels.geometry import enclosing_sphere
from flawlight.arrays.kernels.nearest import Trees, box_trees, pair_gaps


@dataclass(frozen=True)
class Boundaries:
    """Each defect's boundary voxels and enclosing sphere."""

    points: np.ndarray
    starts: np.ndarray
    """Defect k has the points from starts[k] to before starts[k + 1]."""
    centres: np.ndarray
    radii: np.ndarray
    spacing: np.ndarray

    def __len__(self) -> int:
        return len(self.radii)

    def __getitem__(self, index: int) -> np.ndarray:
        return self.points[self.starts[index] : self.starts[index + 1]]

    @cached_property
    def _bounds(self) -> np.ndarray:
        """The radius that holds each one's sphere and all of its voxels, which can jut out of that."""
        owners, bounds = np.arange(len(self)).repeat(np.diff(self.starts)), self.radii.astype(float)
        apart = np.linalg.norm(self.points * self.spacing - self.centres[owners], axis=1)
        np.maximum.at(bounds, owners, apart + np.linalg.norm(self.spacing) / 2)
        return bounds

    @cached_property
    def trees(self) -> Trees:
        """The boxes around each one's voxels, by which the nearest is found."""
        return box_trees(self.points.astype(np.int32, copy=False), self.starts)

    def chosen(self, indices: np.ndarray) -> "Boundaries":
        """Return the boundaries that have these `indices`, in that order."""
        counts = np.diff(self.starts)[indices]
        starts = np.r_[0, counts.cumsum()]
        rows = np.arange(starts[-1]) + (self.starts[indices] - starts[:-1]).repeat(counts)
        return Boundaries(self.points[rows], starts, self.centres[indices], self.radii[indices], self.spacing)

    def ligaments(self, pairs: np.ndarray, most: np.ndarray | float = np.inf) -> np.ndarray:
        """Return the least distance between the boundaries of each pair, or its `most` if that is less."""
        return pair_gaps(self.trees, self.trees, pairs, self.spacing, 1, np.full(len(pairs), most))

    def pairs_within(self, reach: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        """Return the pairs (a, b) that may be within a's reach of each other, and the ligament of each.

        A ligament that is over a voxel beyond that reach is given as only so much.
        """
        found, classes = [np.zeros((0, 2), int)], np.log2(self.radii + self.spacing.min()).astype(int)
        for size in np.unique(classes):  # by size, or one huge defect would widen every search
            members = np.flatnonzero(classes == size)
            radius = reach + self._bounds + self._bounds[members].max() + self.spacing.max()
            near = KDTree(self.centres[members]).query_ball_point(self.centres, radius)
            others = members[np.fromiter(chain.from_iterable(near), int)]
            found.append(np.c_[np.arange(len(self)).repeat(list(map(len, near))), others])
        pairs = np.concatenate(found)
        pairs = pairs[pairs[:, 0] != pairs[:, 1]]
        return pairs, self.ligaments(pairs, np.full(len(self), reach)[pairs[:, 0]] + self.spacing.max())

    def nearest(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each one's ligament, and the gap between its sphere and the nearest. NaN if it is alone."""
        ligaments, gaps = np.full((2, len(self)), np.nan)
        if len(self) > 1:
            close = KDTree(self.centres).query(self.centres, 2)[1]
            other = np.where(close[:, 1] == np.arange(len(self)), close[:, 0], close[:, 1])
            pairs, found = self.pairs_within(self.ligaments(np.c_[np.arange(len(self)), other]))
            apart = np.linalg.norm(np.subtract(*self.centres[pairs.T]), axis=1) - self.radii[pairs].sum(
                axis=1
            )
            np.fmin.at(ligaments, pairs[:, 0], found)
            np.fmin.at(gaps, pairs[:, 0], apart)
        return ligaments, gaps

    def groups(self, reach: np.ndarray | float) -> np.ndarray:
        """Return a number for each, shared by those whose ligament is within the reach of both."""
        reach = np.broadcast_to(reach, len(self))
        pairs, ligaments = self.pairs_within(reach)
        joined = pairs[ligaments <= reach[pairs].min(axis=1)]
        return connected_components(
            coo_array((np.ones(len(joined)), joined.T), shape=(len(self),) * 2), directed=False
        )[1]

    def joint_diameter(self, indices: np.ndarray) -> float:
        """Return the diameter of the sphere around several, going by their own spheres and boundaries."""
        pieces = []
        for index in indices:
            offsets = self[index] * self.spacing - self.centres[index]
            farthest = np.linalg.norm(offsets, axis=1).max()
            stretch = self.radii[index] / farthest if farthest > self.radii[index] / 2 else 0
            pieces.append(
                self.centres[index]
                + (offsets * stretch if stretch else self.radii[index] * np.r_[np.eye(3), -np.eye(3)])
            )
        return 2 * enclosing_sphere(np.concatenate(pieces))[1]
