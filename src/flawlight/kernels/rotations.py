"""Passes of RY gates over a real state vector, and their adjoints.

The state is rows of 16 amplitudes: the four low bits of an index choose the lane, and the rest the row.
A rotation is (a, b) -> (a - t b, b + t a) with t = tan(angle / 2), which is one fused multiply-add for
each amplitude. The cosines that this leaves out are multiplied back once in each pass.

`turn[bit]` is the (cos, tan) of half the angle. An adjoint undoes its pass on both the state and the
state's gradient `back`, and writes twice each angle's derivative into `grad[bit]`.
"""

from typing import Any

import numpy as np

from flawlight.kernels.simd import LANE_BITS, LANES, flip, inlined, kernel, load, pick, splat, store, total

LANE_SIGNS = 2 * (np.arange(LANES) >> np.arange(LANE_BITS)[:, None] & 1) - 1
"""(bit, lane): -1 where the lane's bit is clear, else 1."""


@inlined
def _load_eight(state: np.ndarray, row: int, step: int) -> Any:
    a, b, c, d = row, row + step, row + 2 * step, row + 3 * step
    far = 4 * step
    near = load(state, a), load(state, b), load(state, c), load(state, d)
    return (*near, load(state, a + far), load(state, b + far), load(state, c + far), load(state, d + far))


@inlined
def _turn_eight(
    state: np.ndarray, row: int, step: int, rows: Any, t: Any, u: Any, v: Any, scale: Any
) -> None:
    a, b, c, d, e, f, g, h = rows
    a, b, c, d, e, f, g, h = (
        a - t * b,
        b + t * a,
        c - t * d,
        d + t * c,
        e - t * f,
        f + t * e,
        g - t * h,
        h + t * g,
    )
    a, b, c, d, e, f, g, h = (
        a - u * c,
        b - u * d,
        c + u * a,
        d + u * b,
        e - u * g,
        f - u * h,
        g + u * e,
        h + u * f,
    )
    for k, (low, high) in enumerate(((a, e), (b, f), (c, g), (d, h))):
        low, high = scale * low, scale * high
        store(state, row + k * step, low - v * high)
        store(state, row + (k + 4) * step, high + v * low)


@inlined
def _three_turns(state: np.ndarray, turn: np.ndarray, bit: int, sign: int) -> Any:
    t, u, v = sign * turn[bit, 1], sign * turn[bit + 1, 1], sign * turn[bit + 2, 1]
    scale = turn[bit, 0] * turn[bit + 1, 0] * turn[bit + 2, 0]
    return splat(state, t), splat(state, u), splat(state, v), splat(state, scale)


@kernel
def rotate_rows(state: np.ndarray, turn: np.ndarray) -> None:
    """Rotate every bit above the lanes, three in each pass while there are three left."""
    rows, bit = len(state) // LANES, LANE_BITS
    while bit + 3 <= len(turn):
        step = 1 << (bit - LANE_BITS)
        t, u, v, scale = _three_turns(state, turn, bit, 1)
        for start in range(0, rows, 8 * step):
            for row in range(start, start + step):
                _turn_eight(state, row, step, _load_eight(state, row, step), t, u, v, scale)
        bit += 3
    for single in range(bit, len(turn)):
        step = 1 << (single - LANE_BITS)
        c, s = splat(state, turn[single, 0]), splat(state, turn[single, 0] * turn[single, 1])
        for start in range(0, rows, 2 * step):
            for row in range(start, start + step):
                a, b = load(state, row), load(state, row + step)
                store(state, row, c * a - s * b)
                store(state, row + step, c * b + s * a)


@kernel
def rotate_rows_adjoint(state: np.ndarray, back: np.ndarray, turn: np.ndarray, grad: np.ndarray) -> None:
    """Undo `rotate_rows` in the `state` and its gradient `back`, and put the derivatives in `grad`.

    The RY gates of a layer commute, so each derivative can be taken at any point within it.
    """
    rows, bit, zero = len(state) // LANES, LANE_BITS, splat(state, 0)
    while bit + 3 <= len(turn):
        step = 1 << (bit - LANE_BITS)
        t, u, v, scale = _three_turns(state, turn, bit, -1)
        first = second = third = zero
        for start in range(0, rows, 8 * step):
            for row in range(start, start + step):
                x, y = _load_eight(state, row, step), _load_eight(back, row, step)
                first += (
                    y[1] * x[0]
                    - y[0] * x[1]
                    + y[3] * x[2]
                    - y[2] * x[3]
                    + y[5] * x[4]
                    - y[4] * x[5]
                    + y[7] * x[6]
                    - y[6] * x[7]
                )
                second += (
                    y[2] * x[0]
                    - y[0] * x[2]
                    + y[3] * x[1]
                    - y[1] * x[3]
                    + y[6] * x[4]
                    - y[4] * x[6]
                    + y[7] * x[5]
                    - y[5] * x[7]
                )
                third += (
                    y[4] * x[0]
                    - y[0] * x[4]
                    + y[5] * x[1]
                    - y[1] * x[5]
                    + y[6] * x[2]
                    - y[2] * x[6]
                    + y[7] * x[3]
                    - y[3] * x[7]
                )
                _turn_eight(state, row, step, x, t, u, v, scale)
                _turn_eight(back, row, step, y, t, u, v, scale)
        grad[bit], grad[bit + 1], grad[bit + 2] = total(first), total(second), total(third)
        bit += 3
    for single in range(bit, len(turn)):
        step, first = 1 << (single - LANE_BITS), zero
        c, s = splat(state, turn[single, 0]), splat(state, turn[single, 0] * turn[single, 1])
        for start in range(0, rows, 2 * step):
            for row in range(start, start + step):
                a, b, p, q = (
                    load(state, row),
                    load(state, row + step),
                    load(back, row),
                    load(back, row + step),
                )
                first += q * a - p * b
                store(state, row, c * a + s * b)
                store(state, row + step, c * b - s * a)
                store(back, row, c * p + s * q)
                store(back, row + step, c * q - s * p)
        grad[single] = total(first)


@inlined
def _lane_turns(signs: np.ndarray, turn: np.ndarray, sign: int) -> Any:
    return (
        load(signs, 0) * splat(signs, sign * turn[0, 1]),
        load(signs, 1) * splat(signs, sign * turn[1, 1]),
        load(signs, 2) * splat(signs, sign * turn[2, 1]),
        load(signs, 3) * splat(signs, sign * turn[3, 1]),
        splat(signs, turn[0, 0] * turn[1, 0] * turn[2, 0] * turn[3, 0]),
    )


@inlined
def _turn_lanes(a: Any, b: Any, turns: Any) -> Any:
    """Two rows go side by side, since each step of one must wait for the step before."""
    t, u, v, w, scale = turns
    a, b = a + t * flip(a, 0), b + t * flip(b, 0)
    a, b = a + u * flip(a, 1), b + u * flip(b, 1)
    a, b = a * scale, b * scale  # midway, since four large tangents would overflow
    a, b = a + v * flip(a, 2), b + v * flip(b, 2)
    return a + w * flip(a, 3), b + w * flip(b, 3)


@inlined
def _moved(state: np.ndarray, lanes: np.ndarray, source: int) -> Any:
    return pick(load(state, source >> LANE_BITS), load(lanes, source & (LANES - 1)))


@kernel
def move_and_rotate_lanes(
    state: np.ndarray,
    out: np.ndarray,
    sources: np.ndarray,
    lanes: np.ndarray,
    signs: np.ndarray,
    turn: np.ndarray,
) -> None:
    """Apply a block of CNOTs and the rotations of the four low bits, in one pass from `state` to `out`."""
    turns = _lane_turns(signs, turn, 1)
    for pair in range(len(sources) // 2):
        row = 2 * pair
        a, b = _turn_lanes(_moved(state, lanes, sources[row]), _moved(state, lanes, sources[row + 1]), turns)
        store(out, row, a)
        store(out, row + 1, b)


@kernel
def move_and_rotate_lanes_adjoint(
    pair: tuple[np.ndarray, np.ndarray],
    out: tuple[np.ndarray, np.ndarray],
    sources: np.ndarray,
    lanes: np.ndarray,
    signs: np.ndarray,
    turn: np.ndarray,
    grad: np.ndarray,
) -> None:
    """Undo `move_and_rotate_lanes`, and put the derivatives of its rotations in `grad`.

    `pair` and `out` each hold a state and its gradient. `lanes` is the inverse of the forward pass's.
    """
    turns = _lane_turns(signs, turn, -1)
    state, back, state_out, back_out = pair[0], pair[1], out[0], out[1]
    a = b = c = d = splat(state, 0)
    for row in range(len(sources)):
        x, y = load(state, row), load(back, row)
        a, b, c, d = a + y * flip(x, 0), b + y * flip(x, 1), c + y * flip(x, 2), d + y * flip(x, 3)
        x, y = _turn_lanes(x, y, turns)
        target, order = sources[row] >> LANE_BITS, load(lanes, sources[row] & (LANES - 1))
        store(state_out, target, pick(x, order))
        store(back_out, target, pick(y, order))
    for bit, sums in enumerate((a, b, c, d)):
        grad[bit] = total(sums * load(signs, bit))
