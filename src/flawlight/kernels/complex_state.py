"""Any circuit's Pauli expectations, and their gradients by the adjoint method.

The circuit comes as a `Plan`. A state is rows of 16 amplitudes, each as a vector of real parts and then a
vector of imaginary parts. A fused gate is a unit quaternion, as `quaternions` describes.
"""

import math
from typing import Any

import numpy as np

from flawlight.kernels import quaternions
from flawlight.kernels.simd import (
    LANE_BITS,
    LANES,
    aligned,
    inlined,
    kernel,
    load,
    parity,
    pick,
    splat,
    store,
    total,
)

_LANE = np.arange(LANES, dtype=np.int32)
_PARTNERS = (_LANE[:, None] ^ _LANE).ravel()
"""(flips, lane): the lane that each is mixed with."""

_SIGNS = (1 - 2 * ((np.bitwise_count(_LANE[:, None] & _LANE)[:, None] + np.arange(2)[:, None]) & 1)).ravel()
"""(reads, the row's parity, lane): 1 where the wire holds 0, and -1 where it holds 1."""

_ROWS_IN_A_SUM = 256  # a longer sum in single precision would lose digits

_product, _turned = inlined(quaternions.product), inlined(quaternions.turned)
_torque, _torque_before = inlined(quaternions.torque), inlined(quaternions.torque_before)


@inlined
def _signs(signs: np.ndarray, reads: int, row: int) -> Any:
    return load(signs, 2 * (reads & (LANES - 1)) + parity(row & (reads >> LANE_BITS)))


@inlined
def _load_pair(state: np.ndarray, row: int, other: int, lanes: Any) -> Any:
    far_real, far_imaginary = pick(load(state, 2 * other), lanes), pick(load(state, 2 * other + 1), lanes)
    return load(state, 2 * row), load(state, 2 * row + 1), far_real, far_imaginary


@inlined
def _turn_pair(state: np.ndarray, row: int, other: int, lanes: Any, pair: Any, turn: Any) -> None:
    a, ai, b, bi = _turned(pair, turn)
    store(state, 2 * other, pick(b, lanes))
    store(state, 2 * other + 1, pick(bi, lanes))
    store(state, 2 * row, a)
    store(state, 2 * row + 1, ai)


@inlined
def _pairs(state: np.ndarray, flips: int) -> tuple[int, int]:
    """Return how many pairs of rows a gate mixes, and a bit that is clear in the first row of each.

    If it mixes only lanes, each row is paired with itself.
    """
    rows, top = len(state) // (2 * LANES), flips >> LANE_BITS
    while top & (top - 1):
        top &= top - 1
    return (rows // 2, top) if top else (rows, rows)


@kernel
def _apply(state: np.ndarray, flips: int, reads: int, turn: np.ndarray, signs: np.ndarray) -> None:
    w, x, y, z = splat(state, turn[0]), splat(state, turn[1]), splat(state, turn[2]), splat(state, turn[3])
    lanes, (count, clear) = load(_PARTNERS, flips & (LANES - 1)), _pairs(state, flips)
    for index in range(count):
        row = index + (index & -clear)
        other, sign = row ^ (flips >> LANE_BITS), _signs(signs, reads, row)
        _turn_pair(state, row, other, lanes, _load_pair(state, row, other, lanes), (w, x, y * sign, z * sign))


@kernel
def _undo(
    state: np.ndarray, back: np.ndarray, flips: int, reads: int, turn: np.ndarray, signs: np.ndarray
) -> tuple[float, float, float]:
    """Undo a gate on the state and on its gradient. Return the derivatives by further turns about X, Y, Z."""
    w, x, y, z = splat(state, turn[0]), splat(state, -turn[1]), splat(state, -turn[2]), splat(state, -turn[3])
    lanes, (count, clear) = load(_PARTNERS, flips & (LANES - 1)), _pairs(state, flips)
    by_x = by_y = by_z = splat(state, 0)
    for index in range(count):
        row = index + (index & -clear)
        other, sign = row ^ (flips >> LANE_BITS), _signs(signs, reads, row)
        ours, theirs = _load_pair(state, row, other, lanes), _load_pair(back, row, other, lanes)
        about_x, about_y, about_z = _torque(ours, theirs)
        by_x += about_x
        by_y += sign * about_y
        by_z += sign * about_z
        _turn_pair(state, row, other, lanes, ours, (w, x, y * sign, z * sign))
        _turn_pair(back, row, other, lanes, theirs, (w, x, y * sign, z * sign))
    share = 1.0 if flips >> LANE_BITS else 0.5
    return share * total(by_x), share * total(by_y), share * total(by_z)


@inlined
def _pauli_row(state: np.ndarray, row: int, flips: int, reads: int, ys: int, signs: np.ndarray) -> Any:
    """One row of a Pauli product times the state, as real parts, imaginary parts and a sign for both."""
    other, lanes = row ^ (flips >> LANE_BITS), load(_PARTNERS, flips & (LANES - 1))
    real, imaginary = pick(load(state, 2 * other), lanes), pick(load(state, 2 * other + 1), lanes)
    if ys & 1:  # each Y brings a factor of -i. The callers negate for every two.
        real, imaginary = imaginary, splat(state, 0) - real
    return real, imaginary, _signs(signs, reads, row)


@kernel
def _expect(state: np.ndarray, flips: int, reads: int, ys: int, signs: np.ndarray) -> float:
    rows, found = len(state) // (2 * LANES), 0.0
    for start in range(0, rows, _ROWS_IN_A_SUM):
        sums = splat(state, 0)
        for row in range(start, min(start + _ROWS_IN_A_SUM, rows)):
            real, imaginary, sign = _pauli_row(state, row, flips, reads, ys, signs)
            sums += sign * (real * load(state, 2 * row) + imaginary * load(state, 2 * row + 1))
        found += total(sums)
    return -found if ys & 2 else found


@kernel
def _add_observed(
    state: np.ndarray, back: np.ndarray, weight: float, flips: int, reads: int, ys: int, signs: np.ndarray
) -> None:
    scale = splat(state, -weight if ys & 2 else weight)
    for row in range(len(state) // (2 * LANES)):
        real, imaginary, sign = _pauli_row(state, row, flips, reads, ys, signs)
        store(back, 2 * row, load(back, 2 * row) + scale * sign * real)
        store(back, 2 * row + 1, load(back, 2 * row + 1) + scale * sign * imaginary)


@kernel
def _fuse(inputs: np.ndarray, angles: np.ndarray, plan: Any, turns: np.ndarray, fused: np.ndarray) -> None:
    """Fill each turn's and each gate's quaternion for one sample. A turn that holds NaN is not yet known."""
    for gate in range(len(plan.gates)):
        w, x, y, z = 1.0, 0.0, 0.0, 0.0
        for at in range(plan.gates[gate, 0], plan.gates[gate, 1]):
            slot = plan.slots[at]
            if 0 <= slot < len(inputs) or math.isnan(turns[at, 0]):
                value = (
                    1.0 if slot < 0 else inputs[slot] if slot < len(inputs) else angles[slot - len(inputs)]
                )
                turns[at, 0], sin = math.cos(plan.rates[at] * value / 2), math.sin(plan.rates[at] * value / 2)
                for axis in range(3):
                    turns[at, axis + 1] = sin * plan.axes[at, axis]
            w, x, y, z = _product((turns[at, 0], turns[at, 1], turns[at, 2], turns[at, 3]), (w, x, y, z))
        fused[gate, 0], fused[gate, 1], fused[gate, 2], fused[gate, 3] = w, x, y, z


@kernel
def _reaches(gates: np.ndarray) -> np.ndarray:
    """Return how much of the state each gate works on. Beyond the bits flipped so far, it is all zero."""
    reaches, amplitudes = np.empty(len(gates), np.int64), LANES
    for gate in range(len(gates)):
        while amplitudes <= gates[gate, 2]:
            amplitudes *= 2
        reaches[gate] = 2 * amplitudes
    return reaches


@kernel
def forward(inputs: np.ndarray, states: np.ndarray, found: np.ndarray, angles: np.ndarray, plan: Any) -> None:
    """Fill `found` (sample, observable), and `states` unless that has no columns.

    The plan's slots are a sample's `inputs`, and then the `angles`.
    """
    state, signs = aligned(2 << plan.width, 0, found), _SIGNS.astype(found.dtype)
    reaches = _reaches(plan.gates)
    turns, fused = np.full((len(plan.slots), 4), np.nan), np.empty((len(plan.gates), 4))
    for sample in range(len(inputs)):
        _fuse(inputs[sample], angles, plan, turns, fused)
        state[:] = 0
        state[0] = 1
        for gate in range(len(fused)):
            _apply(state[: reaches[gate]], plan.gates[gate, 2], plan.gates[gate, 3], fused[gate], signs)
        kept = states[sample]
        for row in range(len(kept) // LANES):
            store(kept, row, load(state, row))
        for at in range(len(plan.paulis)):
            flips, reads, ys = plan.paulis[at]
            found[sample, at] = _expect(state, flips, reads, ys, signs)


@kernel
def adjoint(
    inputs: np.ndarray,
    states: np.ndarray,
    grad: np.ndarray,
    slopes: np.ndarray,
    angles: np.ndarray,
    plan: Any,
) -> None:
    """Add each sample's derivatives to `slopes` (sample, slot), given the `grad` of its expectations."""
    state, back = aligned(2 << plan.width, 0, grad), aligned(2 << plan.width, 1, grad)
    turns, fused = np.full((len(plan.slots), 4), np.nan), np.empty((len(plan.gates), 4))
    signs, reaches = _SIGNS.astype(grad.dtype), _reaches(plan.gates)
    for sample in range(len(inputs)):
        _fuse(inputs[sample], angles, plan, turns, fused)
        kept = states[sample]
        for row in range(len(kept) // LANES):
            store(state, row, load(kept, row))
        back[:] = 0
        for at in range(len(plan.paulis)):
            flips, reads, ys = plan.paulis[at]
            _add_observed(state, back, grad[sample, at], flips, reads, ys, signs)
        for gate in range(len(fused) - 1, -1, -1):
            flips, reads = plan.gates[gate, 2], plan.gates[gate, 3]
            x, y, z = _undo(state[: reaches[gate]], back, flips, reads, fused[gate], signs)
            for at in range(plan.gates[gate, 1] - 1, plan.gates[gate, 0] - 1, -1):
                if plan.slots[at] >= 0:
                    along = x * plan.axes[at, 0] + y * plan.axes[at, 1] + z * plan.axes[at, 2]
                    slopes[sample, plan.slots[at]] += plan.rates[at] * along
                x, y, z = _torque_before((x, y, z), (turns[at, 0], turns[at, 1], turns[at, 2], turns[at, 3]))
