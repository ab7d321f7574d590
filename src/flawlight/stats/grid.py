"""The paper's grid of 16x16x16 blocks. The last block along an axis may be a partial one."""

from collections.abc import Callable

import numpy as np
from skimage.measure import block_reduce

BLOCK = 16


def by_block(volume: np.ndarray, reduce: Callable) -> np.ndarray:
    """One value for each block, a slab at a time so that padding never copies the whole volume."""
    return np.concatenate(
        [block_reduce(volume[z : z + BLOCK], BLOCK, reduce) for z in range(0, len(volume), BLOCK)]
    )


def block_counts(mask: np.ndarray) -> np.ndarray:
    return by_block(mask, np.sum)
