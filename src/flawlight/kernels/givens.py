"""A circuit's matrix from its Givens rotations, and the gradient by the adjoint method.

The state has shape (wires, columns): one column for each wire on the layer's narrow side, so a gate
mixes two contiguous rows. Walking `backwards` with negated sines builds the matrix's transpose.
"""

import numpy as np
from numba import njit, uint64

_SIMD = {"reassoc", "contract", "nsz"}  # fast maths that still lets NaN through
_LANES = 32  # column ranges are widened to whole vector loops, since a scalar remainder costs more


@njit(nogil=True, cache=True)
def plan(pairs: np.ndarray, start: np.ndarray, wires: int, backwards: bool) -> np.ndarray:
    """One row for each step: gate, its two wires, and the range of columns that can be non-zero there."""
    count, columns = len(pairs), len(start)
    low, high = np.full(wires, columns), np.zeros(wires, np.int64)
    for column in range(columns):
        low[start[column]] = column // _LANES * _LANES
        high[start[column]] = min((column // _LANES + 1) * _LANES, columns)
    steps = np.empty((count, 5), np.uint32)
    for step in range(count):
        gate = count - 1 - step if backwards else step
        i, j = pairs[gate]
        low[i] = low[j] = min(low[i], low[j])
        high[i] = high[j] = max(high[i], high[j])
        steps[step, 0], steps[step, 1], steps[step, 2] = gate, i, j
        steps[step, 3], steps[step, 4] = low[i], max(low[i], high[i])
    return steps


@njit(nogil=True, cache=True, fastmath=_SIMD)
def rotate(cos: np.ndarray, sin: np.ndarray, steps: np.ndarray, start: np.ndarray, wires: int) -> np.ndarray:
    """Send the basis vectors of the `start` wires through the steps."""
    columns = uint64(len(start))
    state = np.zeros((wires, len(start)), cos.dtype)
    for column in range(len(start)):
        state[start[column], column] = 1
    flat = state.reshape(-1)
    for step in range(len(steps)):
        c, s, low = cos[steps[step, 0]], sin[steps[step, 0]], uint64(steps[step, 3])
        i, j = steps[step, 1] * columns + low, steps[step, 2] * columns + low
        for k in range(steps[step, 4] - low):
            a, b = flat[i + k], flat[j + k]
            flat[i + k] = c * a + s * b
            flat[j + k] = c * b - s * a
    return state


@njit(nogil=True, cache=True, fastmath=_SIMD)
def rotate_adjoint(
    state: np.ndarray, grad: np.ndarray, cos: np.ndarray, sin: np.ndarray, steps: np.ndarray
) -> np.ndarray:
    """The gradient for each angle. Undoing the gates recovers every earlier state, so none is stored."""
    columns = uint64(state.shape[1])
    flat, back = state.flatten(), grad.flatten()
    result = np.empty_like(cos)
    for step in range(len(steps) - 1, -1, -1):
        c, s, low = cos[steps[step, 0]], sin[steps[step, 0]], uint64(steps[step, 3])
        i, j = steps[step, 1] * columns + low, steps[step, 2] * columns + low
        total = c - c
        for k in range(steps[step, 4] - low):
            a, b, u, v = flat[i + k], flat[j + k], back[i + k], back[j + k]
            total += u * b - v * a  # d(a, b)/dt = (b, -a)
            flat[i + k] = c * a - s * b
            flat[j + k] = c * b + s * a
            back[i + k] = c * u - s * v
            back[j + k] = c * v + s * u
        result[steps[step, 0]] = total
    return result
