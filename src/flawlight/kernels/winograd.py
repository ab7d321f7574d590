"""A 3x3x3 convolution with a quarter of the multiplications, and the gradient for its filters.

This is Winograd's F(4x4, 3x3) across z and y (Lavin and Gray, 2016). A bundle of 6x6 rows along x is mixed
into 36 others, each of those is convolved along x with a filter of its own, and the results are mixed into
4x4 rows of the output. Volumes are contiguous, with shape (batch, z, y, x, channel), and are cropped or
padded with zeros to suit the output's size. The outputs' channels are a multiple of 16, and the inputs' of 4.
"""

from typing import Any

import numpy as np

from flawlight.kernels.simd import LANES, aligned, fused, inlined, kernel, load, splat, store

_G = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
FILTER_MIX = np.kron(_G, _G).astype(np.float32)
"""Takes a filter's 9 rows along x to the 36 that the kernels use."""

_EVERYWHERE = 7  # the row (1, 1) of a bundle, which every row of the output takes in with a factor of 1


@kernel
def convolve(
    volumes: np.ndarray, filters: np.ndarray, bias: np.ndarray, result: np.ndarray, least: float
) -> None:
    """Fill `result` with the convolution plus the `bias`, or with `least` where that is more.

    The `filters` have shape (36, 3 * inputs, outputs).
    """
    inputs, (count, depth, height, width, outputs) = volumes.shape[-1], result.shape
    given, made = _bundle(width + 2, inputs, 0, bias), _bundle(width, outputs, 1, bias)
    groups = outputs // LANES
    for item in range(count):
        for z in range(0, depth, 4):
            for y in range(0, height, 4):
                _mixed_inputs(volumes[item], z, y, (width + 2 - volumes.shape[3]) // 2, given)
                for row in range(36):
                    source, weights, target = given[row], filters[row], made[row]
                    for x in range(0, width, 4):
                        for group in range(groups):
                            start = load(bias, group) if row == _EVERYWHERE else splat(bias, 0)
                            sums = _sums(
                                start, source, x * inputs, inputs, 1, weights, group, groups, 3 * inputs
                            )
                            _write(target, x * groups + group, groups, sums)
                _mixed_outputs(made, z, y, least, result[item])


@kernel
def add_filter_gradient(volumes: np.ndarray, grad: np.ndarray, total: np.ndarray) -> None:
    """Add to `total` the gradient for the filters of `convolve`, from the `grad` for its result."""
    inputs, (count, depth, height, width, outputs) = volumes.shape[-1], grad.shape
    given, back = _bundle(width + 2, inputs, 0, total[0, 0]), _bundle(width, outputs, 1, total[0, 0])
    groups = outputs // LANES
    for item in range(count):
        for z in range(0, depth, 4):
            for y in range(0, height, 4):
                _mixed_inputs(volumes[item], z, y, (width + 2 - volumes.shape[3]) // 2, given)
                _mixed_gradients(grad[item], z, y, back)
                for row in range(36):
                    source, slopes, target = given[row], back[row], total[row]
                    for tap in range(0, 3 * inputs, 4):
                        for group in range(groups):
                            sums = _sums(
                                splat(total, 0), source, tap, 1, inputs, slopes, group, groups, width
                            )
                            for k in range(4):
                                at = (tap + k) * groups + group
                                store(target, at, load(target, at) + sums[k])


@inlined
def _bundle(width: int, channels: int, slot: int, like: np.ndarray) -> np.ndarray:
    """Return 36 rows, with room for the last four places along x to run over the end."""
    length = ((width + 3) * channels // LANES + 1 | 1) * LANES  # odd, so that rows do not share cache sets
    rows = aligned(36 * length, slot, like)
    for at in range(len(rows)):
        rows[at] = 0
    return rows.reshape(36, length)


@inlined
def _sums(
    start: Any, left: np.ndarray, at: int, apart: int, step: int, right: Any, row: int, rows: int, count: int
) -> Any:
    """Return `start` plus each of four sums of `count` products, of a number in `left` and a `right` vector.

    The numbers of the first sum begin `at` there and go on by `step`, and the other sums' lie `apart` from
    those. The vectors begin at the `row` and go on by `rows`.
    """
    a = b = c = d = start
    for _ in range(count):
        vector = load(right, row)
        a = fused(splat(left, left[np.uint64(at)]), vector, a)
        b = fused(splat(left, left[np.uint64(at + apart)]), vector, b)
        c = fused(splat(left, left[np.uint64(at + 2 * apart)]), vector, c)
        d = fused(splat(left, left[np.uint64(at + 3 * apart)]), vector, d)
        at, row = at + step, row + rows
    return a, b, c, d


@kernel
def _fetch(volume: np.ndarray, z: int, y: int, padding: int, row: np.ndarray) -> None:
    """Copy one row along x, with zeros for whatever lies outside the volume. A negative `padding` crops."""
    shift = padding * volume.shape[3]
    first = last = np.uint64(max(shift, 0))
    if 0 <= z < volume.shape[0] and 0 <= y < volume.shape[1]:
        source = volume[z, y].ravel()[max(-shift, 0) :]
        last = np.uint64(min(max(shift, 0) + len(source), len(row)))
        for at in range(first, last):
            row[at] = source[at - first]
    for at in range(first):
        row[at] = 0
    for at in range(last, np.uint64(len(row))):
        row[at] = 0


@kernel
def _mixed_inputs(volume: np.ndarray, z: int, y: int, padding: int, rows: np.ndarray) -> None:
    """Fill the `rows` with the bundle that the output at `z` and `y` needs, mixed along y and then z."""
    for line in range(12):
        for k in range(6 * (line < 6)):
            _fetch(volume, z + line - padding, y + k - padding, padding, rows[6 * line + k])
        length, two, four = rows.shape[1] // LANES, splat(rows, 2), splat(rows, 4)
        first, gap = (6 * line * length, length) if line < 6 else ((line - 6) * length, 6 * length)
        for at in range(first, first + length):  # the transpose of the paper's matrix B
            a, b, c, d, e, f = _read(rows, at, gap)
            p, q, r, s = e - four * c, d - four * b, e - c, d - b
            _write(
                rows, at, gap, (four * (a - c) + r, p + q, p - q, r + two * s, r - two * s, f - d - four * s)
            )


@kernel
def _mixed_outputs(rows: np.ndarray, z: int, y: int, least: float, volume: np.ndarray) -> None:
    """Mix the `rows` along z and then y, and put the 4x4 that result in the volume."""
    for line in range(6 + min(4, volume.shape[0] - z)):
        length, two, four = rows.shape[1] // LANES, splat(rows, 2), splat(rows, 4)
        first, gap = (line * length, 6 * length) if line < 6 else (6 * (line - 6) * length, length)
        for at in range(first, first + length):  # the transpose of the paper's matrix A
            a, b, c, d, e, f = _read(rows, at, gap)
            p, q, r, s = b + c, b - c, d + e, two * (d - e)
            _write(rows, at, gap, (a + p + r, q + s, p + four * r, q + four * s + f))
        for k in range(min(4, volume.shape[1] - y) * (line >= 6)):
            source, target = rows[6 * (line - 6) + k], volume[z + line - 6, y + k].ravel()
            for at in range(len(target)):
                target[at] = least if source[at] < least else source[at]


@kernel
def _mixed_gradients(grad: np.ndarray, z: int, y: int, rows: np.ndarray) -> None:
    """Fill the `rows` with their gradient, from that for the 4x4 rows of the output at `z` and `y`."""
    for line in range(10):
        for k in range(4 * (line < 4)):
            _fetch(grad, z + line, y + k, 0, rows[6 * line + k])
        length, two, four = rows.shape[1] // LANES, splat(rows, 2), splat(rows, 4)
        first, gap = (6 * line * length, length) if line < 4 else ((line - 4) * length, 6 * length)
        for at in range(first, first + length):  # the paper's matrix A
            a, b, c, d, _, _ = _read(rows, at, gap)
            p, q, r, s = a + c, b + d, a + four * c, two * (b + four * d)
            _write(rows, at, gap, (a, p + q, p - q, r + s, r - s, d))


@inlined
def _read(rows: np.ndarray, at: int, gap: int) -> Any:
    first = load(rows, at), load(rows, at + gap), load(rows, at + 2 * gap)
    return (*first, load(rows, at + 3 * gap), load(rows, at + 4 * gap), load(rows, at + 5 * gap))


@inlined
def _write(rows: np.ndarray, at: int, gap: int, vectors: Any) -> None:
    for k in range(len(vectors)):
        store(rows, at + k * gap, vectors[k])
