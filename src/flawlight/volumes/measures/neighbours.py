"""How near the defects are to each other."""

from dataclasses import dataclass
from itertools import chain

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from flawlight.arrays.kernels.geometry import enclosing_sphere, pair_gaps


@dataclass(frozen=True)
class Bodies:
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

    def chosen(self, indices: np.ndarray) -> "Bodies":
        counts = np.diff(self.starts)[indices]
        starts = np.r_[0, counts.cumsum()]
        rows = np.arange(starts[-1]) + (self.starts[indices] - starts[:-1]).repeat(counts)
        return Bodies(self.points[rows], starts, self.centres[indices], self.radii[indices], self.spacing)

    def pairs_within(self, reach: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        """Pairs (a, b) that may be within a's reach of each other, and the ligament of each."""
        found, classes = [np.zeros((0, 2), int)], np.log2(self.radii + self.spacing.min()).astype(int)
        for members in (
            np.flatnonzero(classes == size) for size in np.unique(classes)
        ):  # or one huge defect widens every search
            radius = reach + self.radii + self.radii[members].max() + self.spacing.max()
            near = KDTree(self.centres[members]).query_ball_point(self.centres, radius)
            others = members[np.fromiter(chain.from_iterable(near), int)]
            found.append(np.c_[np.arange(len(self)).repeat(list(map(len, near))), others])
        pairs = np.concatenate(found)
        pairs = pairs[pairs[:, 0] != pairs[:, 1]]
        return pairs, pair_gaps(self.points, self.starts, pairs, self.spacing)

    def nearest(self) -> tuple[np.ndarray, np.ndarray]:
        """Each one's ligament, and the gap between its sphere and the nearest other.

        NaN for a lone defect.
        """
        ligaments, gaps = np.full((2, len(self)), np.nan)
        if len(self) > 1:
            close = KDTree(self.centres).query(self.centres, 2)[1]
            other = np.where(close[:, 1] == np.arange(len(self)), close[:, 0], close[:, 1])
            pairs, found = self.pairs_within(
                pair_gaps(self.points, self.starts, np.c_[np.arange(len(self)), other], self.spacing)
            )
            apart = np.linalg.norm(np.subtract(*self.centres[pairs.T]), axis=1) - self.radii[pairs].sum(
                axis=1
            )
            np.fmin.at(ligaments, pairs[:, 0], found)
            np.fmin.at(gaps, pairs[:, 0], apart)
        return ligaments, gaps

    def groups(self, reach: np.ndarray | float) -> np.ndarray:
        """A number for each, shared by those whose ligament is within the reach of both."""
        reach = np.broadcast_to(reach, len(self))
        pairs, ligaments = self.pairs_within(reach)
        joined = pairs[ligaments <= reach[pairs].min(axis=1)]
        return connected_components(
            coo_array((np.ones(len(joined)), joined.T), shape=(len(self),) * 2), directed=False
        )[1]

    def joint_diameter(self, indices: np.ndarray) -> float:
        """Of the sphere around several, as far as their own spheres and boundary voxels both allow."""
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
