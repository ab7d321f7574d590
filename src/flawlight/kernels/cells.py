"""The steps of the volume network that would otherwise be many passes over a whole tile."""

import numpy as np

from flawlight.kernels.simd import LANES, fused, inlined, kernel, load, splat, store

_ROOT_HALF = int(np.sqrt(np.float32(0.5)).view(np.int32))  # as the bits of a float
_MANTISSA = 23  # bits


@kernel
def compress(residual: np.ndarray, floor: np.ndarray, channels: np.ndarray) -> None:
    """Fill three `channels` with a `residual`, how far it lies outside [`floor`, 0], and that floor.

    All are flat, and of float32. Each value x becomes 2 arcsinh(x / 4), and counts as 1000 at most.
    """
    grey, outside, lowest = channels[0], channels[1], channels[2]
    for at in range(len(grey)):
        grey[at] = _compressed(residual[at])
    for at in range(len(grey)):
        outside[at] = _compressed(residual[at] - min(max(residual[at], floor[at]), np.float32(0)))
    for at in range(len(grey)):
        lowest[at] = _compressed(floor[at])


@inlined
def _compressed(value: np.float32) -> np.float32:
    """The logarithm is written out, as a power of 2 and a series, since a call would not vectorise."""
    one, size = np.float32(1), min(abs(value), np.float32(1000)) * np.float32(1 / 4)
    bits = np.float32(size + np.sqrt(size * size + one)).view(np.int32)
    power = np.int32(np.int32(bits - _ROOT_HALF) >> _MANTISSA)
    rest = np.int32(bits - (power << _MANTISSA)).view(np.float32)
    t = (rest - one) / (rest + one)
    series = one + t * t * (np.float32(1 / 3) + t * t * (np.float32(1 / 5) + t * t * np.float32(1 / 7)))
    return np.copysign(np.float32(4) * t * series + np.float32(power) * np.float32(np.log(4)), value)


@kernel
def add_halved(volumes: np.ndarray, filters: np.ndarray, bias: np.ndarray, result: np.ndarray) -> None:
    """Add to `result` the ReLU of a 2x2x2 convolution at stride 2.

    The `volumes` have shape (batch, z, y, x, inputs), with any strides. The `filters` have shape (2, 2, 2,
    inputs, outputs). The outputs are a multiple of 16.
    """
    inputs, (count, depth, height, width, outputs) = volumes.shape[-1], result.shape
    groups, sums = outputs // LANES, np.empty(width * outputs, np.float32)
    for item in range(count):
        for z in range(depth):
            for y in range(height):
                for tap in range(4 * inputs):
                    row, channel = divmod(tap, inputs)
                    source = volumes[item, 2 * z + row // 2, 2 * y + row % 2, :, channel]
                    for group in range(groups):
                        even = load(filters, (2 * row * inputs + channel) * groups + group)
                        odd = load(filters, ((2 * row + 1) * inputs + channel) * groups + group)
                        for x in range(width):
                            total = load(sums, x * groups + group) if tap else load(bias, group)
                            total = fused(splat(bias, source[np.uint64(2 * x)]), even, total)
                            total = fused(splat(bias, source[np.uint64(2 * x + 1)]), odd, total)
                            store(sums, x * groups + group, total)
                target = result[item, z, y].ravel()
                for at in range(len(sums)):
                    target[at] += np.float32(0) if sums[at] < 0 else sums[at]
