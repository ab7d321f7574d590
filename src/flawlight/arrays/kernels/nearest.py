"""The least distance between two sets of voxels, by a tree of boxes around each.

A set's voxels are taken in the order given, which is quickest if those that follow each other are near. Each
set's tree is a heap, in which node 1 is the root and node k has the children 2k and 2k + 1.
"""

import numpy as np
from numba import njit

_LEAF = 8  # voxels
_FAR = 1 << 24  # beyond any scan: an empty box reaches from here back to minus this

Trees = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""Some sets' voxels, the row at which each set starts, the nodes' corners, and the row of each first node."""

_kernel = njit(nogil=True, cache=True)


@_kernel
def box_trees(points: np.ndarray, starts: np.ndarray) -> Trees:
    """Return a tree for each of some sets of voxels.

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
    for node in range(len(boxes)):
        for axis in range(3):
            boxes[node, 0, axis], boxes[node, 1, axis] = _FAR, -_FAR
    for one in range(len(starts) - 1):
        tree = boxes[firsts[one] : firsts[one + 1]]
        for k, point in enumerate(points[starts[one] : starts[one + 1]]):
            _widen(tree[len(tree) // 2 + k // _LEAF], point, point)
        for node in range(len(tree) - 1, 1, -1):
            _widen(tree[node // 2], tree[node, 0], tree[node, 1])
    return points, starts, boxes, firsts


@_kernel
def _widen(box: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
    for axis in range(3):
        box[0, axis], box[1, axis] = min(box[0, axis], low[axis]), max(box[1, axis], high[axis])


@_kernel
def pair_gaps(
    one: Trees, other: Trees, pairs: np.ndarray, spacing: np.ndarray, width: int, most: np.ndarray
) -> np.ndarray:
    """Return the least distance between the two sets of each pair.

    Args:
        one: The sets that each pair's first is among.
        other: Those of its second.
        pairs: The indices of two sets in each row.
        spacing: The voxel size.
        width: 1 to measure between the voxels' faces, or 0 between their centres.
        most: For each pair, the distance to give if there is none less.
    """
    gaps = np.empty(len(pairs))
    for k, (a, b) in enumerate(pairs):
        gaps[k] = np.sqrt(_least_square(_tree(one, a), _tree(other, b), spacing, width, most[k] ** 2))
    return gaps


@_kernel
def _tree(trees: Trees, index: int) -> tuple[np.ndarray, np.ndarray]:
    points, starts, boxes, firsts = trees
    return points[starts[index] : starts[index + 1]], boxes[firsts[index] : firsts[index + 1]]


@_kernel
def _least_square(one: tuple, other: tuple, spacing: np.ndarray, width: int, least: float) -> float:
    (points, boxes), (more_points, more_boxes) = one, other
    leaves, more_leaves, waiting = len(boxes) // 2, len(more_boxes) // 2, [(0.0, 1, 1)]
    while waiting:
        apart, i, j = waiting.pop()
        if apart >= least:
            continue
        if i >= leaves and j >= more_leaves:
            start, more = (i - leaves) * _LEAF, (j - more_leaves) * _LEAF
            for p in range(start, min(start + _LEAF, len(points))):
                for q in range(more, min(more + _LEAF, len(more_points))):
                    square = 0.0
                    for axis in range(3):
                        steps = max(abs(points[p, axis] - more_points[q, axis]) - width, 0)
                        square += (steps * spacing[axis]) ** 2
                    least = min(least, square)
            continue
        splits_first = j >= more_leaves or (i < leaves and i * more_leaves < j * leaves)  # the fuller one
        m, n, s, t = (2 * i, j, 2 * i + 1, j) if splits_first else (i, 2 * j, i, 2 * j + 1)
        first = _between(boxes, m, more_boxes, n, spacing, width), m, n
        second = _between(boxes, s, more_boxes, t, spacing, width), s, t
        waiting.append(first if first[0] > second[0] else second)  # the nearer is tried first
        waiting.append(second if first[0] > second[0] else first)
    return least


@njit(nogil=True, cache=True, inline="always")
def _between(boxes: np.ndarray, p: int, more: np.ndarray, q: int, spacing: np.ndarray, width: int) -> float:
    square = 0.0
    for axis in range(3):
        steps = max(boxes[p, 0, axis] - more[q, 1, axis], more[q, 0, axis] - boxes[p, 1, axis], width) - width
        square += (steps * spacing[axis]) ** 2
    return square
