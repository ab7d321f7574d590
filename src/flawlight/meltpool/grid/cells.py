"""The cells that a layer's samples fall in."""

import numpy as np

from flawlight.arrays.morphology import dilated, eroded
from flawlight.errors import InputError
from flawlight.meltpool.read.images import LONGEST_SIDE

GAP = 2
"""Cells on each side of a track that still count as melted, so that hatch gaps are not a surface."""


def melted(measured: np.ndarray) -> np.ndarray:
    """Return a layer's melted area: the cells that were `measured`, and the hatch gaps between them."""
    closed = eroded(dilated(np.pad(measured, GAP + 1)[None], GAP), GAP)
    return closed[0, GAP + 1 : -GAP - 1, GAP + 1 : -GAP - 1]


def grid_over(ends: np.ndarray, size: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Lay out a grid that holds a layer's samples.

    Args:
        ends: The least and the greatest (y, x) of the samples, in millimetres.
        size: A cell's (y, x) size.
        name: The layer's name, for a message.

    Returns:
        The first cell's (y, x), counted from the machine's origin, and an empty mask of the grid's shape.

    Raises:
        InputError: If the samples span too many cells, or lie absurdly far from the origin.
    """
    low, high = cells = np.floor(ends * (1 / size) + 0.5001)
    if (high - low).max() >= LONGEST_SIDE:
        raise InputError(
            f"{name}: its samples span {np.ptp(ends, axis=0).max():g} mm, which is over "
            f"{LONGEST_SIDE} cells; check --unit, or use a larger --voxel-size"
        )
    if abs(cells).max() >= np.iinfo(np.int32).max:
        raise InputError(f"{name}: its samples lie {abs(ends).max():g} mm from the origin; check --unit")
    return low.astype(int), np.zeros((high - low).astype(int) + 2, bool)


def reframed(ratio: np.ndarray, corner: np.ndarray, low: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """Return cells on a larger grid, with NaN in the new ones.

    Args:
        ratio: The cells' values.
        corner: The (y, x) of the first of them.
        low: The (y, x) of the larger grid's first cell.
        shape: The larger grid's shape.
    """
    result, (y, x) = np.full(shape, np.nan, np.float32), corner - low
    result[y : y + ratio.shape[0], x : x + ratio.shape[1]] = ratio
    return result
