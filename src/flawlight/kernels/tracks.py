"""Passes over one layer's melt-pool samples, in the order in which they were taken."""

import numpy as np
from numba import njit

_kernel = njit(nogil=True, cache=True, error_model="numpy")

FIRST, LAST = 8, 3
"""Samples at the start and at the end of a track that each have a class of their own."""

CLASSES = 2 * (FIRST + 1) * (LAST + 1)
"""For each laser: hatch or contour, by place from the start, by place from the end."""


@_kernel
def span(x: np.ndarray, y: np.ndarray, on: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the least and the greatest (y, x) with the laser `on`, and the indices of the other samples."""
    bottom, left, top, right = np.inf, np.inf, -np.inf, -np.inf
    off, count = np.empty(len(x), np.int32), 0
    for k in range(len(x)):
        if on[k]:
            bottom, left, top, right = min(bottom, y[k]), min(left, x[k]), max(top, y[k]), max(right, x[k])
        else:
            off[count] = k
            count += 1
    return np.array([[bottom, left], [top, right]]), off[:count]


@_kernel
def dark_runs(
    x: np.ndarray, y: np.ndarray, off: np.ndarray, step: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Describe the runs of samples that have no light.

    Args:
        x: Each sample's x, in time order.
        y: Each sample's y.
        off: The indices of the dark samples.
        step: The usual distance between samples along a track.

    Returns:
        Which dark samples move on at about that step. Then, for each unbroken run of them: its length, how
        many of its samples move so, and whether it goes straight from a lit track into a lit track.
    """
    paced, through = np.zeros(len(off), np.bool_), np.zeros(len(off), np.bool_)
    lengths, counts = np.zeros(len(off), np.int32), np.zeros(len(off), np.int32)
    run, last, square = 0, len(x) - 1, step * step
    for j in range(len(off)):
        k = off[j]
        before, after = max(k - 1, 0), min(k + 1, last)
        ax, ay, bx, by = x[k] - x[before], y[k] - y[before], x[after] - x[k], y[after] - y[k]
        paced[j] = (max(ax * ax + ay * ay, bx * bx + by * by) < 2.25 * square) & (
            (ax + bx) ** 2 + (ay + by) ** 2 > square
        )
        lengths[run] += 1
        counts[run] += paced[j]
        if j + 1 == len(off) or off[j + 1] != k + 1:
            if counts[run] == lengths[run] and lengths[run] + 1 < k < last - 2:
                a, b = k - lengths[run] - 2, k + 3  # the third lit sample on each side
                through[run] = 0.9 < np.hypot(x[b] - x[a], y[b] - y[a]) / (step * (b - a)) < 1.1
            run += 1
    return paced, lengths[:run], counts[:run], through[:run]


@_kernel
def cell_indices(
    x: np.ndarray, y: np.ndarray, on: np.ndarray, corner: np.ndarray, size: np.ndarray, seen: np.ndarray
) -> np.ndarray:
    """Return each sample's cell in the flattened grid, or -1 if the laser was off.

    Args:
        x: Each sample's x.
        y: Each sample's y.
        on: Whether the laser was on.
        corner: The (y, x) of the grid's first cell.
        size: A cell's (y, x) size.
        seen: A mask of the grid, in which the cells that have a sample are marked.
    """
    cells, flat, scale_y, scale_x = np.full(len(x), -1, np.int32), seen.reshape(-1), 1 / size[0], 1 / size[1]
    for k in range(len(x)):
        if on[k]:
            cells[k] = int(y[k] * scale_y + 0.5001 - corner[0]) * seen.shape[1] + int(
                x[k] * scale_x + 0.5001 - corner[1]
            )
            flat[cells[k]] = True
    return cells


@_kernel
def classify(
    x: np.ndarray, y: np.ndarray, cells: np.ndarray, edge: np.ndarray, step: float, hatch: float
) -> np.ndarray:
    """Return each sample's class: whether its track is a contour, and how near the track's ends it is.

    A track ends at a jump, at a turn back, or with the laser off. A long one that keeps to the edge is a
    contour, unless it runs straight along or across the hatch.

    Args:
        x: Each sample's x, in time order.
        y: Each sample's y.
        cells: Each sample's cell, from `cell_indices`.
        edge: Which cells are at the edge of the melted area.
        step: The usual distance between samples along a track.
        hatch: The angle of the hatch, in radians.
    """
    classes, start, on_edge = np.zeros(len(x), np.int16), 0, 0
    for k in range(len(x)):
        on_edge += cells[k] >= 0 and edge[cells[k]]
        ends = k + 1 == len(x) or cells[k] < 0 or cells[k + 1] < 0
        if not ends:
            dx, dy = x[k + 1] - x[k], y[k + 1] - y[k]
            ends = dx * dx + dy * dy > 4 * step * step
            if not ends and k > start + 1:
                ends = (x[k + 1] - x[k - 1]) * (x[k - 1] - x[max(k - 3, start)]) + (y[k + 1] - y[k - 1]) * (
                    y[k - 1] - y[max(k - 3, start)]
                ) < -step * step
        if ends:
            contour = k - start > 3 * FIRST and on_edge > 0.95 * (k + 1 - start)
            if contour:
                chord = np.hypot(x[k] - x[start], y[k] - y[start])
                askew = abs(np.sin(2 * (np.arctan2(y[k] - y[start], x[k] - x[start]) - hatch)))
                contour = chord < 0.95 * step * (k - start) or askew > 0.05
            for j in range(start, k + 1):
                classes[j] = (contour * (FIRST + 1) + min(j - start, FIRST)) * (LAST + 1) + min(k - j, LAST)
            start, on_edge = k + 1, 0
    return classes


@_kernel
def class_sums(signal: np.ndarray, cells: np.ndarray, classes: np.ndarray, count: int) -> np.ndarray:
    """Return the number of lit samples and their summed `signal`, for each of `count` `classes`."""
    sums, start, total = np.zeros((count, 2)), 0, 0.0
    for k in range(len(signal)):  # a run of one class is summed in a register, which is far quicker
        total += signal[k]
        if k + 1 == len(signal) or classes[k + 1] != classes[k] or (cells[k] | cells[k + 1]) < 0:
            if cells[k] >= 0:
                sums[classes[k], 0] += k + 1 - start
                sums[classes[k], 1] += total
            start, total = k + 1, 0.0
    return sums


@_kernel
def cell_means(
    signal: np.ndarray, cells: np.ndarray, classes: np.ndarray, gains: np.ndarray, size: int
) -> np.ndarray:
    """Return each cell's mean of the `signal` times its class's gain, or NaN where it has no sample.

    One complex number holds a cell's sum and count, and the first takes the samples with the laser off.
    """
    sums, means = np.zeros(size + 1, np.complex64), np.empty(size, np.float32)
    for k in range(len(signal)):
        sums[np.uint32(cells[k] + 1)] += np.complex64(complex(signal[k] * gains[np.uint16(classes[k])], 1))
    for k in range(size):
        means[k] = sums[k + 1].real / sums[k + 1].imag
    return means


@_kernel
def untilted(
    x: np.ndarray, y: np.ndarray, signal: np.ndarray, lasers: np.ndarray, planes: np.ndarray
) -> np.ndarray:
    """Return the `signal` over its laser's plane. Each of the `planes` is (constant, x slope, y slope)."""
    result = np.empty_like(signal)
    for k in range(len(x)):
        laser = lasers[0] if len(lasers) == 1 else lasers[k]
        result[k] = signal[k] / max(
            planes[laser, 0] + planes[laser, 1] * x[k] + planes[laser, 2] * y[k], np.float32(0.2)
        )
    return result
