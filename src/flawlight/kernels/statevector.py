"""The Z expectations of a circuit like the paper's four, and their gradients by the adjoint method.

Every gate is real, so the state is too. Each sample is taken through the whole circuit before the next,
which keeps its state in cache. Arrays are indexed by bit, as `wiring` lays the wires out:

    start     (bit, 2)   cos and tan of half the angle that prepares the bit from |0>
    turns     (layer + 1, bit, 2)   the same for each layer, and last for a layer that does nothing
"""

import math

import numpy as np

from flawlight.kernels.rotations import (
    LANE_SIGNS,
    move_and_rotate_lanes,
    move_and_rotate_lanes_adjoint,
    rotate_rows,
    rotate_rows_adjoint,
)
from flawlight.kernels.simd import LANE_BITS, LANES, aligned, kernel, load, splat, store, total

_LEAST_COSINE = 1e-9  # keeps products of tangents within float32


@kernel
def _turns(angles: np.ndarray, offset: float, width: int, bits: np.ndarray) -> np.ndarray:
    """The cos and tan of half of each angle plus `offset`. Other bits, and one further row, do nothing."""
    turns = np.zeros((len(angles) + 1, width, 2), angles.dtype)
    turns[:, :, 0] = 1
    least = _LEAST_COSINE if turns.itemsize == 4 else 0.0
    for row in range(len(angles)):
        for wire in range(len(bits)):
            half = (angles[row, wire] + offset) / 2
            cos = math.cos(half)
            cos = math.copysign(least, cos) if abs(cos) < least else cos
            turns[row, bits[wire], 0], turns[row, bits[wire], 1] = cos, math.sin(half) / cos
    return turns


@kernel
def _prepare(state: np.ndarray, start: np.ndarray) -> None:
    state[0] = 1
    for bit in range(len(start)):
        size, cos, sin = 1 << bit, start[bit, 0], start[bit, 0] * start[bit, 1]
        low, high = state[:size], state[size : 2 * size]
        for index in range(size):
            high[index] = low[index] * sin
            low[index] *= cos


@kernel
def _hadamard(state: np.ndarray) -> None:
    """On the top bit."""
    half, scale = len(state) // LANES // 2, splat(state, np.sqrt(0.5))
    for row in range(half):
        a, b = load(state, row), load(state, row + half)
        store(state, row, scale * (a + b))
        store(state, row + half, scale * (a - b))


@kernel
def _expect(state: np.ndarray, spare: np.ndarray, signs: np.ndarray, z: np.ndarray) -> None:
    """Sums the probabilities over one bit after another, which keeps rounding errors small."""
    for row in range(len(state) // LANES):
        store(spare, row, load(state, row) * load(state, row))
    for bit in range(len(z) - 1, LANE_BITS - 1, -1):
        half, z[bit] = 1 << (bit - LANE_BITS), 0
        for start in range(0, half, 256):
            difference = splat(state, 0)
            for row in range(start, min(start + 256, half)):
                a, b = load(spare, row), load(spare, row + half)
                difference += a - b
                store(spare, row, a + b)
            z[bit] += total(difference)
    for bit in range(LANE_BITS):
        z[bit] = -total(load(spare, 0) * load(signs, bit))


@kernel
def _expect_adjoint(state: np.ndarray, back: np.ndarray, signs: np.ndarray, grad_z: np.ndarray) -> None:
    """Half the gradient of the state, since the rotations' adjoints give twice the derivative."""
    weights = splat(state, grad_z[LANE_BITS:].sum())
    for bit in range(LANE_BITS):
        weights -= splat(state, grad_z[bit]) * load(signs, bit)
    store(back, 0, weights)
    for bit in range(LANE_BITS, len(grad_z)):
        half, change = 1 << (bit - LANE_BITS), splat(state, 2 * grad_z[bit])
        for row in range(half):
            store(back, row + half, load(back, row) - change)
    for row in range(len(state) // LANES):
        store(back, row, load(back, row) * load(state, row))


@kernel
def forward(
    inputs: np.ndarray,
    states: np.ndarray,
    z: np.ndarray,
    angles: np.ndarray,
    width: int,
    bits: np.ndarray,
    sources: np.ndarray,
    lanes: np.ndarray,
    hadamard: bool,
) -> None:
    """Fill `z` (sample, wire), and `states` (sample, amplitude) unless that has no columns."""
    starts = _turns(inputs, np.pi / 2, width, bits)  # H|0> = RY(pi/2)|0>
    turns, signs = _turns(angles, 0.0, width, bits), LANE_SIGNS.astype(z.dtype)
    state, spare, by_bit = aligned(1 << width, 0, z), aligned(1 << width, 1, z), np.empty(width, z.dtype)
    for sample in range(len(inputs)):
        _prepare(state, starts[sample])
        for turn in turns[:-1]:
            if hadamard:
                _hadamard(state)
            move_and_rotate_lanes(state, spare, sources[0], lanes[0, 0], signs, turn)
            rotate_rows(spare, turn)
            if len(sources) > 1:
                move_and_rotate_lanes(spare, state, sources[1], lanes[1, 0], signs, turns[-1])
            else:
                state, spare = spare, state
        kept = states[sample]
        for row in range(len(kept) // LANES):
            store(kept, row, load(state, row))
        _expect(state, spare, signs, by_bit)
        for wire in range(len(bits)):
            z[sample, wire] = by_bit[bits[wire]]


@kernel
def adjoint(
    states: np.ndarray,
    grad_z: np.ndarray,
    for_inputs: np.ndarray,
    for_angles: np.ndarray,
    angles: np.ndarray,
    width: int,
    bits: np.ndarray,
    sources: np.ndarray,
    lanes: np.ndarray,
    hadamard: bool,
) -> None:
    """Fill `for_inputs` (sample, wire) and `for_angles` (sample, layer, wire).

    Undoing the gates recovers every earlier state, so memory does not grow with depth.
    """
    size, turns, signs = 1 << width, _turns(angles, 0.0, width, bits), LANE_SIGNS.astype(angles.dtype)
    pair = aligned(size, 0, angles), aligned(size, 1, angles)
    spare = aligned(size, 2, angles), aligned(size, 3, angles)
    by_bit, grad = np.zeros(width, angles.dtype), np.empty((len(turns), width), angles.dtype)
    for sample in range(len(states)):
        kept = states[sample]
        for row in range(size // LANES):
            store(pair[0], row, load(kept, row))
        for wire in range(len(bits)):
            by_bit[bits[wire]] = grad_z[sample, wire]
        _expect_adjoint(pair[0], pair[1], signs, by_bit)
        for layer in range(len(turns) - 2, -2, -1):
            if layer >= 0 and len(sources) > 1:
                move_and_rotate_lanes_adjoint(
                    pair, spare, sources[1], lanes[1, 1], signs, turns[-1], grad[-1]
                )
                pair, spare = spare, pair
            turn = turns[layer]  # the preparation needs only its derivatives, so the idle layer serves
            rotate_rows_adjoint(pair[0], pair[1], turn, grad[layer])
            move_and_rotate_lanes_adjoint(pair, spare, sources[0], lanes[0, 1], signs, turn, grad[layer])
            pair, spare = spare, pair
            if hadamard:
                _hadamard(pair[0])
                _hadamard(pair[1])
        for wire in range(len(bits)):
            for_inputs[sample, wire] = grad[-1, bits[wire]]
            for layer in range(len(angles)):
                for_angles[sample, layer, wire] = grad[layer, bits[wire]]
