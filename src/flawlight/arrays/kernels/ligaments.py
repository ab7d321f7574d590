"""The least distance between two sets of voxels, by a tree of boxes around each.

A set's voxels are taken in the order given, which is quickest if that is the order of the array. Each set's
tree is a heap: the root is node 1, the children of node k are 2k and 2k + 1, and the later half are leaves.
"""

import numpy as np
from numba import njit

_LEAF = 8  # voxels
_FAR = 1 << 24  # beyond any scan: an empty box reaches from here back to minus this

_kernel = njit(nogil=True, cache=True)


@_kernel
def box_trees(points: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the least and the greatest corner of every node, and the row at which each set's tree starts.

    Args:
        points: The voxels of all the sets, one set after another.
        starts: The row of `points` at which each set starts, and the end of the last.
    """
    firsts = np.zeros(len(starts), np.int64)
    for one in range(len(starts) - 1):
        leaves = 1
        while leaves * _LEAF < starts[one + 1] - starts[one]:
            leaves *= 2
        firsts[one + 1] = firsts[one] + 2 * leaves
    boxes = np.empty((firsts[-1], 2, 3), np.int32)
    boxes[:, 0], boxes[:, 1] = _FAR, -_FAR
    for one in range(len(starts) - 1):
        tree = boxes[firsts[one] : firsts[one + 1]]
        for k, point in enumerate(points[starts[one] : starts[one + 1]]):
            _widen(tree[len(tree) // 2 + k // _LEAF], point, point)
        for node in range(len(tree) - 1, 1, -1):
            _widen(tree[node // 2], tree[node, 0], tree[node, 1])
    return boxes, firsts


@_kernel
def _widen(box: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
    for axis in range(3):
        box[0, axis], box[1, axis] = min(box[0, axis], low[axis]), max(box[1, axis], high[axis])


@_kernel
def pair_gaps(
    points: np.ndarray,
    starts: np.ndarray,
    boxes: np.ndarray,
    firsts: np.ndarray,
    pairs: np.ndarray,
    spacing: np.ndarray,
) -> np.ndarray:
    """Return the least distance between the two sets of each pair, whose voxels count as solid boxes.

    Args:
        points: As for `box_trees`.
        starts: As for `box_trees`.
        boxes: From `box_trees`.
        firsts: From `box_trees`.
        pairs: The indices of two sets in each row.
        spacing: The voxel size.
    """
    gaps = np.empty(len(pairs))
    for k, (a, b) in enumerate(pairs):
        leaves, others = (firsts[a + 1] - firsts[a]) // 2, (firsts[b + 1] - firsts[b]) // 2
        least, waiting = np.inf, [(0.0, 1, 1)]
        while waiting:
            apart, i, j = waiting.pop()
            if apart >= least:
                continue
            if i >= leaves and j >= others:
                start, other = starts[a] + (i - leaves) * _LEAF, starts[b] + (j - others) * _LEAF
                for p in range(start, min(start + _LEAF, starts[a + 1])):
                    for q in range(other, min(other + _LEAF, starts[b + 1])):
                        least = min(least, _between_voxels(points, p, q, spacing))
                continue
            splits_first = j >= others or (i < leaves and i * others < j * leaves)  # whichever holds more
            m, n, s, t = (2 * i, j, 2 * i + 1, j) if splits_first else (i, 2 * j, i, 2 * j + 1)
            one = _between_boxes(boxes, firsts[a] + m, firsts[b] + n, spacing), m, n
            two = _between_boxes(boxes, firsts[a] + s, firsts[b] + t, spacing), s, t
            waiting.append(one if one[0] > two[0] else two)  # the nearer is tried first
            waiting.append(two if one[0] > two[0] else one)
        gaps[k] = np.sqrt(least)
    return gaps


@_kernel
def _between_voxels(points: np.ndarray, p: int, q: int, spacing: np.ndarray) -> float:
    square = 0.0
    for axis in range(3):
        square += (max(abs(points[p, axis] - points[q, axis]) - 1, 0) * spacing[axis]) ** 2
    return square


@_kernel
def _between_boxes(boxes: np.ndarray, p: int, q: int, spacing: np.ndarray) -> float:
    square = 0.0
    for axis in range(3):
        steps = max(boxes[p, 0, axis] - boxes[q, 1, axis], boxes[q, 0, axis] - boxes[p, 1, axis], 1) - 1
        square += (steps * spacing[axis]) ** 2
    return square
