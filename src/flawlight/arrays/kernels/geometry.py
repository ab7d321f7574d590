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
def crossings(mask: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Return how often the lines along each of `directions` enter the mask."""
    counts = np.zeros(len(directions))
    for z, y, x in np.argwhere(mask):
        for k in range(len(directions)):
            a, b, c = z + directions[k, 0], y + directions[k, 1], x + directions[k, 2]
            inside = 0 <= a < mask.shape[0] and 0 <= b < mask.shape[1] and 0 <= c < mask.shape[2]
            counts[k] += not (inside and mask[a, b, c])
    return counts
