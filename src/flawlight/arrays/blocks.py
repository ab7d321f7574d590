"""The paper's grid of 16x16x16 blocks. The last block along an axis may be a partial one."""

from collections.abc import Callable

import numpy as np

from flawlight.arrays.boxes import Box, sides

BLOCK = 16


def by_block(volume: np.ndarray, reduce: Callable, side: int = BLOCK) -> np.ndarray:
    """Return one value for each block, by a reduction such as `np.max` that works one axis at a time."""
    for axis in range(3):
        pieces = np.split(volume, range(side, volume.shape[axis], side), axis)
        volume = np.stack([reduce(piece, axis) for piece in pieces], axis)
    return volume


def block_counts(mask: np.ndarray) -> np.ndarray:
    """Count the true voxels in each block."""
    return by_block(mask, np.sum).astype(np.int64)


def whole_blocks(residual: np.ndarray, inner: Box) -> np.ndarray:
    """Return `inner` mirrored out to whole blocks. The mirror includes the halo, so all tilings agree."""
    ends = [span.start + side + -side % BLOCK for span, side in zip(inner, sides(inner), strict=True)]
    mirrored = np.pad(residual, [(0, more) for more in (np.array(ends) - residual.shape).clip(0)], "reflect")
    return mirrored[tuple(slice(span.start, end) for span, end in zip(inner, ends, strict=True))]
