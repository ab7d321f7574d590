"""Part a void at its necks, so that pores which touch can be judged one by one."""

import numpy as np
from numba import njit

from flawlight.arrays.filters import smoothed
from flawlight.arrays.morphology import squared_distances

_NECK = 0.85  # of the narrower side's width: two equal balls have such a neck when a radius apart
_STEPS = 0.6  # voxels of smoothing, without which the grid's steps would make necks
_DEEPEST = 32  # voxels: the search for the boundary stops here, so no wider neck is seen


def lobes_of(mask: np.ndarray) -> np.ndarray:
    """Return a number for each voxel of a mask, which is the same for all between the same necks."""
    padded = np.pad(mask, 1)
    squares = squared_distances(~padded, min(min(padded.shape) // 2 + 1, _DEEPEST))
    depths = smoothed(np.sqrt(squares, dtype=np.float32), _STEPS).ravel()
    inside = np.flatnonzero(padded)
    _, rows, columns = padded.shape
    neighbours = (np.argwhere(np.ones((3, 3, 3))) - 1) @ [rows * columns, columns, 1]
    owners = _flood(depths, inside[np.argsort(-depths[inside], kind="stable")], neighbours)
    return np.unique(owners[inside], return_inverse=True)[1]


@njit(nogil=True, cache=True)
def _flood(depths: np.ndarray, order: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """Return the deepest voxel of each voxel's lobe, or -1 outside.

    Voxels are taken deepest first, and each joins its deepest neighbour's lobe. Two lobes that meet become
    one unless they meet at a neck.
    """
    owners = np.full(len(depths), -1, np.int32)
    for voxel in order:
        deepest = voxel
        for other in voxel + neighbours:
            if owners[other] >= 0 and (deepest == voxel or depths[other] > depths[deepest]):
                deepest = other
        owners[voxel] = deepest if deepest == voxel else _root(owners, deepest)
        for other in voxel + neighbours:
            if owners[other] >= 0:
                wide, narrow = _root(owners, voxel), _root(owners, other)
                if depths[narrow] > depths[wide]:
                    wide, narrow = narrow, wide
                if depths[voxel] > _NECK * depths[narrow]:
                    owners[narrow] = wide
    for voxel in order:
        owners[voxel] = _root(owners, voxel)
    return owners


@njit(nogil=True, cache=True)
def _root(owners: np.ndarray, voxel: int) -> int:
    while owners[voxel] != voxel:
        owners[voxel] = owners[owners[voxel]]
        voxel = owners[voxel]
    return voxel
