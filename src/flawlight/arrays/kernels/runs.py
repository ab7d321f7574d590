"""Masks as runs along x, and their connected regions.

A run is a row (z, y, start, stop, label). Runs come in raster order, and labels count from 0 in that order.
"""

import numpy as np
from numba import njit

_kernel = njit(nogil=True, cache=True)


@_kernel
def find_runs(mask: np.ndarray) -> np.ndarray:
    """Return the runs along x in a contiguous mask of bytes that are 0 or 1.

    Each is a row of z, y, the first x, the x after the last, and room for a label.
    """
    depth, height, width = mask.shape
    changes = np.empty((depth, height), np.int32)
    for z in range(depth):
        for y in range(height):
            row, later, count = mask[z, y], mask[z, y, 1:], np.int32(0)
            for x in range(width - 1):
                count += row[x] ^ later[x]
            changes[z, y] = count + row[0] + row[-1]
    runs, done = np.zeros((changes.sum() // 2, 5), np.int32), 0
    for z in range(depth):
        for y in range(height):
            row, x = mask[z, y], 0
            for _ in range(changes[z, y] // 2):
                while not row[x]:
                    x += 1
                runs[done, 0], runs[done, 1], runs[done, 2] = z, y, x
                x = width if changes[z, y] == 2 and row[-1] else x
                while x < width and row[x]:
                    x += 1
                runs[done, 3] = x
                done += 1
    return runs


@_kernel
def _root(parents: np.ndarray, run: int) -> int:
    while parents[run] != run:
        parents[run] = parents[parents[run]]
        run = parents[run]
    return run


@_kernel
def label_runs(runs: np.ndarray, diagonal: int) -> int:
    """Fill in the labels and return their number.

    With `diagonal` 1, runs that meet at a corner are joined.
    """
    parents, rows = np.arange(len(runs)), (runs[:, 0].astype(np.int64) << 32) + runs[:, 1]
    for back in np.array([1, 1 << 32, (1 << 32) + 1, (1 << 32) - 1])[: 2 + 2 * diagonal]:
        first = 0
        for run in range(len(runs)):
            row = rows[run] - back
            while rows[first] < row or (rows[first] == row and runs[first, 3] + diagonal <= runs[run, 2]):
                first += 1
            other = first
            while rows[other] == row and runs[other, 2] < runs[run, 3] + diagonal:
                a, b = _root(parents, run), _root(parents, other)
                parents[max(a, b)] = min(a, b)
                other += 1
    count = 0
    for run in range(len(runs)):
        if parents[run] == run:
            runs[run, 4], count = count, count + 1
        else:
            runs[run, 4] = runs[_root(parents, run), 4]
    return count


@_kernel
def describe(runs: np.ndarray, count: int, marks: np.ndarray) -> np.ndarray:
    """Return a row for each label: its box's two corners, its first voxel, its size and its marked voxels.

    Args:
        runs: The labelled runs.
        count: How many labels there are.
        marks: A mask of the voxels to count in the last column, or an empty array.
    """
    table = np.zeros((count, 11), np.int32)
    for z, y, start, stop, label in runs:
        row = table[label]
        if not row[9]:
            row[0], row[1], row[2], row[6], row[7], row[8] = z, y, start, z, y, start
        row[1], row[2] = min(row[1], y), min(row[2], start)
        row[3], row[4], row[5] = z + 1, max(row[4], y + 1), max(row[5], stop)
        row[9] += stop - start
        if marks.size:
            row[10] += marks[z, y, start:stop].sum()
    return table


@_kernel
def paint(runs: np.ndarray, values: np.ndarray, out: np.ndarray, corner: np.ndarray, step: int) -> None:
    """Write each label's value into `out`, which samples the volume from `corner` on at every `step`."""
    for run in range(np.searchsorted(runs[:, 0], corner[0]), len(runs)):
        z, y, value = runs[run, 0] - corner[0], runs[run, 1] - corner[1], values[runs[run, 4]]
        if z >= step * out.shape[0]:
            break
        if value and 0 <= y < step * out.shape[1] and (step == 1 or z % step == y % step == 0):
            start, stop = max(runs[run, 2] - corner[2], 0), max(runs[run, 3] - corner[2], 0)
            out[z // step, y // step, -(-start // step) : -(-stop // step)] = value


@_kernel
def touching(near: np.ndarray, far: np.ndarray, diagonal: int) -> np.ndarray:
    """Return the pairs of labels that touch across two adjacent planes. A pair may come more than once.

    Args:
        near: The labels in one plane.
        far: Those in the next.
        diagonal: 1 if voxels that meet at an edge or a corner touch, and 0 if not.
    """
    pairs = [(near[0, 0], near[0, 0])]
    for i in range(near.shape[0]):
        for j in range(near.shape[1]):
            for k in range(max(i - diagonal, 0), min(i + diagonal + 1, near.shape[0]) if near[i, j] else 0):
                for m in range(max(j - diagonal, 0), min(j + diagonal + 1, near.shape[1])):
                    if far[k, m] and pairs[-1] != (near[i, j], far[k, m]):
                        pairs.append((near[i, j], far[k, m]))
    return np.array(pairs)
