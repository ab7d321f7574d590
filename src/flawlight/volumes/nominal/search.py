"""Find the poses in which a scanned surface roughly lies on a shape, from any start.

A pair of surface points with their normals has four measures that no motion changes. Each pair of the scan
is matched with the shape's pair that has the nearest measures, which proposes a pose. A few proposals in a
thousand are right, even if the scan shows only some of the part, or shows a fixture too.
"""

import numpy as np
from scipy import ndimage as ndi
from scipy.spatial import KDTree

from flawlight.io.meshes.mesh import Mesh, unit
from flawlight.volumes.nominal.poses import distinct, fitting_step, moved, pose_of
from flawlight.volumes.nominal.surface import Points

_SAMPLES = 150_000
_CELLS = 1_000_000  # in the grid that finds the nearest sample
_SHAPE_PAIRS, _SCAN_PAIRS = 100_000, 12_000
_SIFTS = ((24, 1500), (120, 200))  # points that each pose is tried on, and the poses that go on
_FITTED = 300  # points that the poses are fitted on
_LOOSE = 0.06  # of the scanned surface's radius: about the error of a right proposal
_NEARLY = 0.8  # of the best score: such a pose is right, or is a near symmetry of the right one
_PRODUCTS = 1200
_RIVALS = 24  # as many as a cube has


class Target:
    """A shape's surface, made ready for millions of rough lookups of the nearest point."""

    def __init__(self, mesh: Mesh) -> None:
        self.mesh, self.points = mesh, Points(*mesh.samples(_SAMPLES))
        lengths = np.ptp(mesh.ends, axis=0) + 0.04 * mesh.size
        self.cell, self._low = float(np.cbrt(lengths.prod() / _CELLS)), mesh.ends[0] - 0.02 * mesh.size
        held = np.full(np.ceil(lengths / self.cell).astype(int), -1, np.int32)
        held[tuple(((self.points.places - self._low) / self.cell).astype(int).T)] = np.arange(
            len(self.points)
        )
        nearest = ndi.distance_transform_edt(held < 0, return_distances=False, return_indices=True)
        self._nearest = held[tuple(nearest)]

    def matches(self, points: Points, tolerance: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the shape's normal near each point, its height above the shape, and its fit from 0 to 1."""
        cells = np.moveaxis(((points.places - self._low) / self.cell).astype(np.int32), -1, 0)
        near = self.points[self._nearest.ravel()[np.ravel_multi_index(cells, self._nearest.shape, "clip")]]
        offsets = points.places - near.places
        gaps = dot(offsets, near.normals)
        squares = np.maximum(gaps**2, dot(offsets, offsets) - 3 * self.cell**2)
        return (
            near.normals,
            gaps,
            dot(points.normals, near.normals).clip(0) / (1 + squares / tolerance**2) ** 2,
        )

    def scores(self, poses: np.ndarray, points: Points, tolerance: float) -> np.ndarray:
        """Return how well the `points` match the shape within `tolerance`, in each of the `poses`."""
        return self.matches(moved(poses, points), tolerance)[2].mean(axis=-1)

    def refined(self, poses: np.ndarray, points: Points, tolerances: np.ndarray) -> np.ndarray:
        """Return the poses after a round of fitting at each tolerance."""
        for tolerance in tolerances:
            placed = moved(poses, points)
            poses = fitting_step(placed.places, *self.matches(placed, tolerance))[0] @ poses
        return poses


def dot(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    """Return the dot products of two arrays of vectors, along their last axis."""
    return np.einsum("...a,...a", these, those)


def rough_poses(target: Target, scanned: Points, voxel: float, start: np.ndarray | None = None) -> np.ndarray:
    """Return the poses that best carry a scanned surface onto a shape, best first, each to about a voxel.

    Args:
        target: The shape.
        scanned: Points of the scan's surface, in random order.
        voxel: The scan's voxel size, which is about how far those points stray.
        start: A pose to try as well. It is among the results if it leads to one that fits.
    """
    rng, some, marks = np.random.default_rng(0), scanned[:_FITTED], scanned.places[:16]
    radius = float(np.sqrt(scanned.places.var(axis=0).sum()))
    tight = max(1.5 * voxel, target.cell)
    loose, poses = max(_LOOSE * radius, tight), _proposals(target.points, scanned, radius, rng)
    for count, kept in _SIFTS:
        poses = poses[np.argsort(-target.scores(poses, scanned[:count], 2 * loose))[:kept]]
    given = np.zeros((0, 4, 4)) if start is None else start[None]
    poses = target.refined(np.r_[given, poses], some[: _FITTED // 2], np.geomspace(3 * loose, tight, 8))
    given = poses[: len(given)]

    def best(poses: np.ndarray, most: int) -> np.ndarray:
        scores = target.scores(poses, scanned[: 4 * _FITTED], tight)
        poses = poses[np.argsort(-scores)[: np.count_nonzero(scores >= _NEARLY * scores.max())]]
        return target.refined(poses[distinct(poses, marks, 2 * tight, most)], some, np.full(4, tight))

    poses = best(poses, 2 * _RIVALS)
    if len(poses) > 1:
        others = _symmetries(target, poses, scanned, tight, rng)
        poses = best(np.r_[poses, target.refined(others, some, np.full(3, tight))], _RIVALS)
    return np.r_[poses, target.refined(given, some, np.full(4, tight))]


def _proposals(shape: Points, scanned: Points, radius: float, rng: np.random.Generator) -> np.ndarray:
    ours, ours_measures = _pairs(scanned, _SCAN_PAIRS, radius, rng)
    theirs, their_measures = _pairs(shape, _SHAPE_PAIRS, radius, rng)
    if not (len(ours) and len(theirs)):
        return np.eye(4)[None]
    tree = KDTree(their_measures, balanced_tree=False)
    return theirs[tree.query(ours_measures, eps=1)[1]] @ np.linalg.inv(ours)


def _pairs(points: Points, count: int, radius: float, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Return a frame and the measures for each of some pairs of points.

    Pairs with parallel normals are left out. They could lie anywhere on two planes, so they place nothing.
    """
    first, second = (points[rng.integers(len(points), size=4 * count)] for _ in range(2))
    lengths = np.linalg.norm(lines := second.places - first.places, axis=1) / radius
    is_telling = (lengths > 0.4) & (lengths < 3) & (np.abs(dot(first.normals, second.normals)) < 0.95)
    chosen = np.flatnonzero(is_telling)[:count]
    first, second, along = first[chosen], second[chosen], unit(lines[chosen])
    across = unit(np.cross(along, first.normals + second.normals))
    frames = np.stack([along, across, np.cross(along, across)], axis=-1)
    normals = (np.einsum("na,nab->nb", one.normals, frames) for one in (first, second))
    middles = (first.places + second.places) / 2
    return pose_of(frames, np.zeros(3), middles), np.c_[4 * lengths[chosen], *normals]


def _symmetries(
    target: Target, poses: np.ndarray, scanned: Points, tolerance: float, rng: np.random.Generator
) -> np.ndarray:
    """Return more poses of a nearly symmetric shape, among which the right one is hard to hit by chance.

    The motion from one good pose to another is a near symmetry, and so is any product of those. They are
    ranked mostly on the points that the best pose fits worst, which are on what breaks the symmetry.
    """
    steps = poses @ np.linalg.inv(poses[0])
    first, second, third = rng.integers(len(poses), size=(3, _PRODUCTS))
    products = steps[first] @ steps[second] @ poses[third]
    worst = target.matches(moved(poses[0], scanned), tolerance)[2].argsort()[: len(scanned) // 50 + 1]
    telling = scanned[np.r_[rng.choice(worst, _FITTED // 3), : _FITTED // 3]]
    products = products[np.argsort(-target.scores(products, telling, 2 * tolerance))]
    return products[distinct(products[: _PRODUCTS // 4], scanned.places[:16], 2 * tolerance, 2 * _RIVALS)]
