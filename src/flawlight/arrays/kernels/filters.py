"""Filters on (z, y, x) arrays. Each inner loop runs along a contiguous row, so that it vectorises."""

import numpy as np
from numba import njit

_kernel = njit(nogil=True, cache=True, fastmath={"contract"})


@_kernel
def _reflected(index: int, side: int) -> int:
    index %= 2 * side
    return index if index < side else 2 * side - 1 - index


@_kernel
def half_gaussian(sigma: float, truncate: float) -> np.ndarray:
    """Return one side of a Gaussian that reaches `truncate` standard deviations, as `smooth` takes it."""
    weights = np.exp(-((np.arange(int(truncate * sigma + 0.5) + 1) / (sigma or 1)) ** 2) / 2)
    weights[0] /= 2
    return (weights / 2 / weights.sum()).astype(np.float32)


@_kernel
def _weigh(out: np.ndarray, line: np.ndarray, weights: np.ndarray, starts: np.ndarray) -> None:
    """Set `out` to the weighted sum of the stretches of a line from each weight's two `starts`.

    Four weights are taken at once, since writing the sum costs more than adding to it.
    """
    for first in range(0, len(weights), 4):
        at, (p, q, r, s) = starts[first:], weights[first : first + 4]
        a, b, c, d = line[at[0, 0] :], line[at[0, 1] :], line[at[1, 0] :], line[at[1, 1] :]
        e, f, g, h = line[at[2, 0] :], line[at[2, 1] :], line[at[3, 0] :], line[at[3, 1] :]
        if first:
            for k in range(len(out)):
                out[k] += p * (a[k] + b[k]) + q * (c[k] + d[k]) + r * (e[k] + f[k]) + s * (g[k] + h[k])
        else:
            for k in range(len(out)):
                out[k] = p * (a[k] + b[k]) + q * (c[k] + d[k]) + r * (e[k] + f[k]) + s * (g[k] + h[k])


@_kernel
def _taps(half: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return weights, filled up with zeros to a multiple of four, and the two offsets that each is for."""
    weights, offsets = np.zeros(-(-len(half) // 4) * 4, np.float32), np.zeros((len(half) + 3, 2), np.int64)
    for k, weight in enumerate(half):
        weights[k], offsets[k, 0], offsets[k, 1] = weight, -k, k
    return weights, offsets


@_kernel
def smooth(values: np.ndarray, by_z: np.ndarray, by_y: np.ndarray, by_x: np.ndarray) -> np.ndarray:
    """Return `values` filtered along each axis, with mirrored faces.

    Each axis has one side of a symmetric kernel, which starts with half of its middle weight.
    """
    (depth, height, width), radius = values.shape, max(len(by_y), len(by_x)) - 1
    result, voxels, wide = np.empty(values.shape, np.float32), values.reshape(-1), width + 2 * radius
    plane, framed = np.empty(height * width, np.float32), np.empty((height + 2 * radius) * wide, np.float32)
    along_y, along_x = np.empty(height * wide, np.float32), np.empty(height * wide - 2 * radius, np.float32)
    (of_z, slices), (of_y, rows), (of_x, columns) = _taps(by_z), _taps(by_y), _taps(by_x)
    flat, planes, rows, columns = result.reshape(-1), slices.copy(), (radius + rows) * wide, radius + columns
    down = np.array([_reflected(y - radius, height) * width for y in range(height + 2 * radius)], np.uint64)
    across = np.array([_reflected(x - radius, width) for x in range(wide)], np.uint64)
    # Each pass runs over a whole plane as one line, since a loop over a short row is mostly overhead.
    for z in range(depth):
        for tap in np.ndindex(slices.shape):
            planes[tap] = _reflected(z + slices[tap], depth) * len(plane)
        _weigh(plane, voxels, of_z, planes)
        for y, start in enumerate(down):
            _copy_row(framed, y * wide + radius, plane, start, width)
            for k in range(radius):
                framed[y * wide + k] = plane[start + across[k]]
                framed[(y + 1) * wide - 1 - k] = plane[start + across[wide - 1 - k]]
        _weigh(along_y, framed, of_y, rows)
        _weigh(along_x, along_y, of_x, columns)
        for y in range(height):
            _copy_row(flat, (z * height + y) * width, along_x, y * wide, width)
    return result


@njit(nogil=True, cache=True, inline="always")
def _copy_row(out: np.ndarray, to: int, values: np.ndarray, start: int, count: int) -> None:
    for k in range(count):  # unsigned indices need no check for a negative one
        out[np.uint64(to + k)] = values[np.uint64(start) + np.uint64(k)]


@_kernel
def spread_along(mask: np.ndarray, out: np.ndarray) -> None:
    """Dilate (outer, along, inner) bytes by one step along the middle axis.

    The whole array is dilated as one line, and then the two ends of each run are put right.
    """
    step, last = mask.shape[2], mask.shape[1] - 1
    old, new = mask.reshape(-1), out.reshape(-1)
    middle, later, target = old[step:], old[2 * step :], new[step:]
    for k in range(len(later)):
        target[k] = old[k] | middle[k] | later[k]
    for outer in range(len(mask)):
        for k in range(step):
            out[outer, 0, k] = mask[outer, 0, k] | mask[outer, min(1, last), k]
            out[outer, last, k] = mask[outer, last, k] | mask[outer, max(last - 1, 0), k]


@_kernel
def halve(values: np.ndarray) -> np.ndarray:
    """Return the mean of each cell of 2x2x2 voxels. At an odd side, the last voxel counts twice."""
    depth, height, width = values.shape
    result = np.empty(((depth + 1) // 2, (height + 1) // 2, (width + 1) // 2), np.float32)
    row = np.empty(2 * result.shape[2], np.float32)
    for z in range(len(result)):
        near, far = values[2 * z], values[min(2 * z + 1, depth - 1)]
        for y in range(result.shape[1]):
            below, out = min(2 * y + 1, height - 1), result[z, y]
            a, b, c, d = near[2 * y], near[below], far[2 * y], far[below]
            for x in range(width):
                row[x] = (np.float32(a[x]) + np.float32(b[x])) + (np.float32(c[x]) + np.float32(d[x]))
            row[-1] = row[width - 1]
            for x in range(len(out)):
                out[x] = (row[2 * x] + row[2 * x + 1]) * np.float32(0.125)
    return result


@_kernel
def gradient_length(values: np.ndarray) -> np.ndarray:
    """Return the length of the gradient, by central differences and by one-sided ones at the faces."""
    depth, height, width = values.shape
    result = np.zeros(values.shape, np.float32)
    for z in range(depth):
        near, far = max(z - 1, 0), min(z + 1, depth - 1)
        for y in range(height):
            above, below = max(y - 1, 0), min(y + 1, height - 1)
            out, row = result[z, y], values[z, y]
            _add_squared_slope(out, values[near, y], values[far, y], far - near)
            _add_squared_slope(out, values[z, above], values[z, below], below - above)
            _add_squared_slope(out[1:-1], row, row[2:], 2)
            if width > 1:
                out[0] += (row[1] - row[0]) ** 2
                out[-1] += (row[-1] - row[-2]) ** 2
            for x in range(width):
                out[x] = np.sqrt(out[x])
    return result


@_kernel
def _add_squared_slope(total: np.ndarray, first: np.ndarray, second: np.ndarray, apart: int) -> None:
    scale = np.float32(1 / max(apart, 1))
    for k in range(len(total)):
        slope = (second[k] - first[k]) * scale
        total[k] += slope * slope


@_kernel
def trilinear(field: np.ndarray, zs: np.ndarray, ys: np.ndarray, xs: np.ndarray) -> np.ndarray:
    """Return `field` interpolated at every combination of `zs`, `ys` and `xs`, which lie within it."""
    depth, height, _ = field.shape
    rows = np.empty((depth, height, len(xs)), np.float32)
    lefts, rights, shares = xs.astype(np.uint32), np.ceil(xs).astype(np.uint32), (xs % 1).astype(np.float32)
    for i, j in np.ndindex(depth, height):
        for k in range(len(xs)):
            left = field[i, j, lefts[k]]
            rows[i, j, k] = left + (field[i, j, rights[k]] - left) * shares[k]
    planes = np.empty((depth, len(ys), len(xs)), np.float32)
    for j, y in enumerate(ys):
        above, below, share = int(y), int(np.ceil(y)), np.float32(y % 1)
        for i in range(depth):
            for k in range(len(xs)):
                planes[i, j, k] = rows[i, above, k] + (rows[i, below, k] - rows[i, above, k]) * share
    result, lines = np.empty((len(zs), len(ys), len(xs)), np.float32), planes.reshape(depth, -1)
    for i, z in enumerate(zs):
        _between(result[i].reshape(-1), lines[int(z)], lines[int(np.ceil(z))], z % 1)
    return result


@_kernel
def _between(out: np.ndarray, low: np.ndarray, high: np.ndarray, share: float) -> None:
    for k in range(len(out)):
        out[k] = low[k] + (high[k] - low[k]) * np.float32(share)


@_kernel
def _lower(least: np.ndarray, others: np.ndarray, cost: np.uint16) -> None:
    for k in range(len(others)):
        least[k] = min(least[k], np.uint16(others[k] + cost))


@_kernel
def nearest_squares(mask: np.ndarray, reach: int) -> np.ndarray:
    """Return each voxel's squared distance to a mask of bytes, capped at the square of `reach`.

    Rows are padded by `reach`, so that a step along x is a shift of the whole plane, as a step along y is.
    """
    (depth, height, width), cap = mask.shape, np.uint16(reach**2)
    result, stride = np.empty(mask.shape, np.uint16), width + reach
    along_z, planes = np.empty(height * width, np.uint16), np.full((3, height * stride), cap, np.uint16)
    for z in range(depth):
        along_z[:] = cap
        for other in range(max(z - reach + 1, 0), min(z + reach, depth)):
            _lower_where(along_z, mask[other].reshape(-1), np.uint16((other - z) ** 2), cap)
        for y in range(height):
            _copy(planes[0, y * stride :], along_z[y * width : (y + 1) * width])
        for source, step in enumerate((stride, 1)):
            old, new = planes[source], planes[source + 1]
            _copy(new, old)
            for k in range(1, min(reach, len(old) // step)):
                _lower(new, old[k * step :], np.uint16(k * k))
                _lower(new[k * step :], old[: -k * step], np.uint16(k * k))
        for y in range(height):
            _copy(result[z, y], planes[2, y * stride : y * stride + width])
    return result


@_kernel
def _lower_where(least: np.ndarray, mask: np.ndarray, cost: np.uint16, cap: np.uint16) -> None:
    for k in range(len(least)):
        least[k] = min(least[k], cost if mask[k] else cap)


@_kernel
def _copy(out: np.ndarray, values: np.ndarray) -> None:
    for k in range(len(values)):  # many times as fast as assigning a slice
        out[k] = values[k]
