"""The grey values at a volume's edges, gathered in one pass."""

from typing import Any

import numpy as np
from numba import njit

_FARTHEST = 4.0  # voxels
_FULL = 0.99  # a fuller voxel differs from 1 by rounding, and holds no surface
_ASKEW = 2**0.5 - 1  # the tangent of 22.5 degrees, which is halfway from an axis to a diagonal

_FLAT = 1e-6  # a smaller squared slope would end as a denormal number, which is very slow to work with


@njit(nogil=True, cache=True, fastmath=True)
def edge_sums(values: np.ndarray) -> np.ndarray:
    """Return each 2x2x2 cell's mean of the slope's fourth power, and its mean of that times the value.

    The slope is by central differences, so the volume's outermost voxels have none.
    """
    depth, rows, width = values.shape
    sums = np.zeros((2, (depth + 1) // 2, (rows + 1) // 2, (width + 1) // 2), np.float32)
    weights = np.zeros(width, np.float32)
    for z in range(1, depth - 1):
        for y in range(1, rows - 1):
            line, above, below = values[z, y], values[z + 1, y], values[z - 1, y]
            before, behind = values[z, y - 1], values[z, y + 1]
            for x in range(1, width - 1):
                square = (above[x] - below[x]) ** 2 + (behind[x] - before[x]) ** 2
                square = np.float32(0.25) * (square + (line[x + 1] - line[x - 1]) ** 2)
                weights[x] = np.float32(0.125) * square * square if square > _FLAT else np.float32(0)
            plain, weighted = sums[0, z // 2, y // 2], sums[1, z // 2, y // 2]
            for x in range(width // 2):
                plain[x] += weights[2 * x] + weights[2 * x + 1]
                weighted[x] += weights[2 * x] * line[2 * x] + weights[2 * x + 1] * line[2 * x + 1]
    return sums


@njit(nogil=True, cache=True)
def receded(shares: np.ndarray, reaches: np.ndarray, around: np.ndarray) -> np.ndarray:
    """Return a shape's share of each voxel, once its surface has moved in by some fraction of a voxel.

    `reaches` has that distance for each way that a surface can face, in the order of `facing_of`. Where two
    faces make a groove its root moves further, by the sharpness that the share of material `around` it shows.
    """
    result = shares.copy()
    depth, height, width = shares.shape
    for z in range(depth):
        for y in range(height):
            row, below, above = shares[z, y], shares[max(z - 1, 0), y], shares[min(z + 1, depth - 1), y]
            behind, ahead = shares[z, max(y - 1, 0)], shares[z, min(y + 1, height - 1)]
            for x in range(width):
                left, right = row[max(x - 1, 0)], row[min(x + 1, width - 1)]
                if row[x] < _FULL and row[x] + below[x] + above[x] + behind[x] + ahead[x] + left + right > 0:
                    facing = facing_of(below[x] - above[x], behind[x] - ahead[x], left - right)
                    sine = np.sin(np.pi * max(around[z, y, x], 0.5))  # of half the groove's angle
                    _carve(result, z, y, x, row[x] - min(reaches[facing] / max(sine, 0.01), _FARTHEST))
    return result


@njit(nogil=True, cache=True)
def _carve(shares: np.ndarray, z: int, y: int, x: int, start: float) -> None:
    """Lower the shares around a voxel to a cone, which rises by 1 for each voxel from its `start`."""
    far = int(1 - start)
    for a in range(max(z - far, 0), min(z + far + 1, shares.shape[0])):
        for b in range(max(y - far, 0), min(y + far + 1, shares.shape[1])):
            for c in range(max(x - far, 0), min(x + far + 1, shares.shape[2])):
                share = start + np.sqrt(np.float32((a - z) ** 2 + (b - y) ** 2 + (c - x) ** 2))
                shares[a, b, c] = min(shares[a, b, c], max(share, 0.0))


@njit(nogil=True, cache=True)
def facing_of(z: Any, y: Any, x: Any) -> Any:
    """Return which of a cube's 27 voxels, in raster order, each direction points to from its middle."""
    least = _ASKEW * np.maximum(np.maximum(np.abs(z), np.abs(y)), np.abs(x))
    ahead = 9 * (z > least) + 3 * (y > least) + 1 * (x > least)
    return 13 + ahead - 9 * (z < -least) - 3 * (y < -least) - 1 * (x < -least)
