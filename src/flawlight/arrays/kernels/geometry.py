"""Small geometric problems that are solved once for every defect."""

import numpy as np
from numba import njit

_kernel = njit(nogil=True, cache=True)


@_kernel
def enclosing_sphere(points: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the smallest sphere around the points, to a part in ten thousand.

    The method is Frank-Wolfe with away steps: the centre is a weighted mean of the points, and weight moves
    to the farthest.
    """
    weights, squares = np.zeros(len(points)), np.empty(len(points))
    weights[0], centre = 1, points[0].copy()
    for _ in range(5000):
        far, near, spread = 0, 0, 0.0
        for k in range(len(points)):
            squares[k] = (
                (points[k, 0] - centre[0]) ** 2
                + (points[k, 1] - centre[1]) ** 2
                + (points[k, 2] - centre[2]) ** 2
            )
            spread += weights[k] * squares[k]
            far = k if squares[k] > squares[far] else far
            near = k if weights[k] > 0 and (weights[near] <= 0 or squares[k] < squares[near]) else near
        if squares[far] <= spread * 1.0002:
            break
        if squares[far] - spread > spread - squares[near]:
            target, step = far, (1 - spread / squares[far]) / 2
        else:
            most = weights[near] / (1 - weights[near])
            target, step = near, -min((spread / max(squares[near], 1e-300) - 1) / 2, most)
        weights *= 1 - step
        weights[target] = max(weights[target] + step - 1e-15, 0)
        centre += step * (points[target] - centre)
    return centre, np.sqrt(squares[far])


@_kernel
def _least_gap(first: np.ndarray, second: np.ndarray, spacing: np.ndarray) -> float:
    """Between two sets of voxels, given by their indices, as solid boxes."""
    least = np.inf
    for i in range(len(first)):
        for j in range(len(second)):
            square = 0.0
            for axis in range(3):
                square += (max(abs(first[i, axis] - second[j, axis]) - 1, 0) * spacing[axis]) ** 2
            least = min(least, square)
    return np.sqrt(least)


@_kernel
def pair_gaps(points: np.ndarray, starts: np.ndarray, pairs: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Return the least distance between the two boundaries of each pair.

    Args:
        points: The voxels of all the boundaries, one boundary after another.
        starts: The row of `points` at which each boundary starts, and the end of the last.
        pairs: The indices of two boundaries in each row.
        spacing: The voxel size.
    """
    gaps = np.empty(len(pairs))
    for k, (a, b) in enumerate(pairs):
        gaps[k] = _least_gap(points[starts[a] : starts[a + 1]], points[starts[b] : starts[b + 1]], spacing)
    return gaps


@_kernel
def crossings(mask: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Return how often the lines along each of `directions` enter the mask."""
    counts = np.zeros(len(directions))
    for z, y, x in np.argwhere(mask):
        for k in range(len(directions)):
            a, b, c = z + directions[k, 0], y + directions[k, 1], x + directions[k, 2]
            inside = 0 <= a < mask.shape[0] and 0 <= b < mask.shape[1] and 0 <= c < mask.shape[2]
            counts[k] += not (inside and mask[a, b, c])
    return counts
