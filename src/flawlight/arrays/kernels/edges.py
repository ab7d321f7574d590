"""The grey values at a volume's edges, gathered in one pass."""

import numpy as np
from numba import njit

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
