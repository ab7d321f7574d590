"""How much of each voxel a shape fills, and the size and mask that follow from that."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage as ndi
from scipy.spatial import ConvexHull

from flawlight.simulate.printed_flaws import Shape

_SAMPLES = 5  # along each side of a voxel; the volume of a ball 3 voxels wide comes within 2 %
_OFFSETS = (np.indices((_SAMPLES,) * 3).reshape(3, -1).T + 0.5) / _SAMPLES - 0.5
_SPHERE_STEPS = 300  # brings the enclosing sphere's diameter within about 0.5 %


@dataclass(frozen=True)
class Filling:
    """The (n, 3) voxels that a defect touches, the share of each that it fills, and its sample points."""

    voxels: np.ndarray
    shares: np.ndarray
    points: np.ndarray

    def diameter(self) -> float:
        """Return the diameter of the smallest enclosing sphere, by stepping towards the farthest point."""
        hull = self.points[ConvexHull(self.points, qhull_options="QJ").vertices]
        centre = hull.mean(axis=0)
        for step in range(2, _SPHERE_STEPS):
            centre += (hull[((hull - centre) ** 2).sum(axis=1).argmax()] - centre) / step
        return 2 * float(np.linalg.norm(hull - centre, axis=1).max())

    def mask(self) -> np.ndarray:
        """Return the voxels at least half as full as the fullest, lowering that level until they join up."""
        for level in (0.5, 0.4, 0.3, 0.2, 0.1):
            voxels = self.voxels[self.shares >= level * self.shares.max()]
            if _pieces(voxels).max() == 1:
                return voxels
        return self.voxels

    def reaches_air(self, distance: np.ndarray) -> bool:
        """Return whether the defect comes within one sample of where the signed distance is positive."""
        return bool(ndi.map_coordinates(distance, self.points.T, order=1).max() > -1 / _SAMPLES)


def fill(shape: Shape, centre: np.ndarray, radius: float, host: np.ndarray) -> Filling:
    """Return how much of each voxel is filled by the largest piece of a shape that lies in its host.

    Args:
        shape: The defect's shape.
        centre: Its (z, y, x) centre in voxels.
        radius: How far it reaches from that centre at most.
        host: A signed distance that is negative where the defect may lie.
    """
    low = np.maximum(centre - radius - 1, 0).astype(int)
    high = np.minimum(centre + radius + 2, host.shape).astype(int)
    voxels = np.indices(high - low).reshape(3, -1).T + low
    voxels = voxels[shape(voxels - centre, 1.0) & (host[tuple(voxels.T)] < 0.5)]
    points = (voxels[:, None] + _OFFSETS).reshape(-1, 3)
    inside = shape(points - centre, 0.0)
    inside[inside] = ndi.map_coordinates(host, points[inside].T, order=1) < 0
    inside = inside.reshape(-1, len(_OFFSETS))
    kept = inside.sum(axis=1) > 0
    if kept.any():
        pieces = _pieces(voxels[kept])
        kept[kept] = pieces == np.bincount(pieces).argmax()
    return Filling(voxels[kept], inside[kept].mean(axis=1), points[(inside & kept[:, None]).ravel()])


def _pieces(voxels: np.ndarray) -> np.ndarray:
    """Return the number of the 26-connected piece that each voxel belongs to, counting from 1."""
    where = tuple((voxels - voxels.min(axis=0)).T)
    grid = np.zeros(np.ptp(voxels, axis=0) + 1, bool)
    grid[where] = True
    return ndi.label(grid, np.ones((3, 3, 3)))[0][where]
