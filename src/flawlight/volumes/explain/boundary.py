"""Where a round defect's boundary lies between the voxels' centres, and whether a defect is round at all."""

import numpy as np

from flawlight.volumes.explain.occupancy import blurred

_SMOOTHING = 1.0  # voxels: the least that takes the grid's steps and the noise out of a ball's boundary
_RIPPLE, _MOST_RIPPLE = 0.7, 0.35  # noise makes this share of a ball's excess, up to this many voxels
_CRUMB_BLUR, _CRUMB_LEVEL = 0.7, 0.3  # a line of full voxels passes this, and a sheet of half-full ones

# The first of each pair is the most that noise and rings give a ball. From the second on, a defect has tips.
_ELONGATIONS = (1.1, 1.7)
_PROMINENCES = (0.8, 1.2)
_UNEVENNESSES = (0.11, 0.16)


def without_crumbs(occupancy: np.ndarray) -> np.ndarray:
    """Return a defect's voxels, less the crumbs and the holes that deconvolution makes of noise."""
    return blurred(occupancy, _CRUMB_BLUR) > _CRUMB_LEVEL


def smooth_boundary(occupancy: np.ndarray, voxels: float) -> np.ndarray:
    """Return points, in voxels, on the smooth surface that holds a volume of `voxels` of a defect.

    A plain blur would shrink whatever is curved, so what a second blur takes away is added back.
    """
    once = blurred(np.pad(occupancy, 1), _SMOOTHING)
    field = 2 * once - blurred(once, _SMOOTHING)
    ranked = -np.sort(-field[field > 0])
    level = np.interp(voxels, np.arange(len(ranked)) + 0.5, ranked)
    level = min(level, 0.99 * ranked[0])
    inside, points = field > level, []
    for axis, step in enumerate(np.eye(3, dtype=int)):
        before = np.argwhere(np.diff(inside, axis=axis))
        here, there = field[tuple(before.T)], field[tuple((before + step).T)]
        points.append(before + np.outer((level - here) / (there - here), step))
    return np.concatenate(points) - 1


def without_ripple(diameter: float, volume: float, voxel: float) -> float:
    """Return the `diameter` of the sphere around a smooth boundary, less what noise adds to it.

    The sphere rests on the crests of the noise, so it exceeds the ball of the same `volume` even for a ball.
    """
    excess = diameter - float(np.cbrt(6 * volume / np.pi))
    return diameter - min(_RIPPLE * excess, _MOST_RIPPLE * voxel)


def heights_over_ellipsoid(offsets: np.ndarray, axes: np.ndarray, volume: float) -> np.ndarray:
    """Return how far points lie outside an ellipsoid that has this `volume` and the proportions of `axes`.

    The `offsets` are from its centre, along its axes.
    """
    radii = axes * np.cbrt(3 * volume / (4 * np.pi * axes.prod()))
    shares = np.maximum(np.linalg.norm(offsets / radii, axis=1), 1e-9)
    return np.linalg.norm(offsets, axis=1) * (1 - 1 / shares)


def pointedness(elongation: float, prominence: float, unevenness: float = 0.0) -> float:
    """Return 0 for a ball, rising to 1 for a defect that has tips which `smooth_boundary` would cut off.

    Args:
        elongation: Its longest axis over its shortest.
        prominence: How far any voxel stands out from its ellipsoid, in voxels, as a short crack would.
        unevenness: The spread of its smooth boundary about that ellipsoid, which blurred corners leave.
    """
    ramps = ((elongation, _ELONGATIONS), (prominence, _PROMINENCES), (unevenness, _UNEVENNESSES))
    return float(max(np.interp(value, ends, (0, 1)) for value, ends in ramps))
