"""Send vectors through a circuit's Givens rotations, and get the gradients by the adjoint method.

The vectors are regrouped into strips of 32, with shape (strip, wire, 32), so that a gate mixes two pairs of
SIMD registers. Each thread takes whole strips.
"""

from typing import Any

import numpy as np

from flawlight.kernels.blocks import blocks
from flawlight.kernels.simd import LANES, aligned, fused, inlined, kernel, load, splat, store, total
from flawlight.kernels.threads import in_threads

_STRIP = 2 * LANES
_RUN = 256  # steps that every strip takes before the next ones: about one block
_WORK_FOR_A_THREAD = 1 << 22  # gates times vectors; less is done before a thread has started


def rotated(code: str, vectors: np.ndarray, angles: np.ndarray, threads: int = 1) -> np.ndarray:
    """Return `vectors` (vector, wire) after the gates of the circuit with this `Circuit.code`."""
    vectors, result = np.ascontiguousarray(vectors), np.empty(vectors.shape, vectors.dtype)
    shares = [(vectors[rows], result[rows]) for rows in _shares(len(vectors), len(angles), threads)]
    in_threads(_forward, shares, *_gates(code, vectors, angles))
    return result


def gradients(
    code: str, outputs: np.ndarray, angles: np.ndarray, grad: np.ndarray, threads: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Return the gradients for the vectors and for the angles, from what `rotated` gave and its gradient."""
    outputs, grad = np.ascontiguousarray(outputs), np.ascontiguousarray(grad)
    for_vectors = np.empty(outputs.shape, outputs.dtype)
    shares = [
        (outputs[rows], grad[rows], for_vectors[rows], np.empty(len(angles), angles.dtype))
        for rows in _shares(len(outputs), len(angles), threads)
    ]
    in_threads(_adjoint, shares, *_gates(code, outputs, angles))
    for_angles, *others = (share[-1] for share in shares)
    for other in others:
        for_angles += other
    return for_vectors, for_angles


def _gates(code: str, vectors: np.ndarray, angles: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the cosines, the sines and the steps. The compiled loops check no index, so this does."""
    plan = blocks(code)
    if vectors.shape[1] < plan.wires or angles.shape != plan.steps.shape[:1]:
        raise ValueError(
            f"the circuit has {plan.wires} wires and {len(plan.steps)} angles, "
            f"not {vectors.shape[1]} and shape {angles.shape}"
        )
    return np.cos(angles), np.sin(angles), plan.steps


def _shares(vectors: int, gates: int, threads: int) -> list[slice]:
    strips = -(-vectors // _STRIP)
    threads = min(threads, strips, vectors * gates // _WORK_FOR_A_THREAD)
    if threads <= 1:
        return [slice(None)]
    return [
        slice(k * strips // threads * _STRIP, (k + 1) * strips // threads * _STRIP) for k in range(threads)
    ]


@kernel
def _to_strips(vectors: np.ndarray, slot: int) -> np.ndarray:
    count, wires = vectors.shape
    strips = -(-count // _STRIP)
    state = aligned(strips * wires * _STRIP, slot, vectors).reshape(strips, wires, _STRIP)
    if count % _STRIP:
        state[-1] = 0
    for strip in range(strips):
        source, target = vectors[strip * _STRIP : (strip + 1) * _STRIP], state[strip]
        for low in range(0, wires, LANES):
            for row in range(len(source)):
                for wire in range(np.uint64(low), np.uint64(min(low + LANES, wires))):
                    target[wire, row] = source[row, wire]
    return state


@kernel
def _from_strips(state: np.ndarray, vectors: np.ndarray) -> None:
    wires = vectors.shape[1]
    for strip in range(len(state)):
        source, target = state[strip], vectors[strip * _STRIP : (strip + 1) * _STRIP]
        for low in range(0, wires, LANES):
            for row in range(len(target)):
                for wire in range(np.uint64(low), np.uint64(min(low + LANES, wires))):
                    target[row, wire] = source[wire, row]


@inlined
def _read(state: np.ndarray, wire: int) -> Any:
    return load(state, 2 * wire), load(state, 2 * wire + 1)


@inlined
def _write(state: np.ndarray, wire: int, values: Any) -> None:
    store(state, 2 * wire, values[0])
    store(state, 2 * wire + 1, values[1])


@inlined
def _turn(state: np.ndarray, a: Any, b: Any, cos: float, sin: float) -> Any:
    """Return both wires after the gate. `a` comes from the gate before, so it is used last."""
    c, s, minus_s = splat(state, cos), splat(state, sin), splat(state, -sin)
    first = fused(c, a[0], s * b[0]), fused(c, a[1], s * b[1])
    return first, (fused(minus_s, a[0], c * b[0]), fused(minus_s, a[1], c * b[1]))


@kernel
def _forward(
    vectors: np.ndarray, result: np.ndarray, cos: np.ndarray, sin: np.ndarray, steps: np.ndarray
) -> None:
    """A gate's second wire is held in registers, since the next gate usually starts from it."""
    strips = _to_strips(vectors, 0)
    for first in range(0, len(steps), _RUN):
        run = steps[first : first + _RUN]
        for state in strips:
            held = run[0, 1]
            a = _read(state, held)
            for step in range(len(run)):
                gate, i, j = run[step, 0], run[step, 1], run[step, 2]
                if i != held:
                    _write(state, held, a)
                    a = _read(state, i)
                done, a = _turn(state, a, _read(state, j), cos[gate], sin[gate])
                _write(state, i, done)
                held = j
            _write(state, held, a)
    _from_strips(strips, result)


@kernel
def _adjoint(
    outputs: np.ndarray,
    grad: np.ndarray,
    for_vectors: np.ndarray,
    for_angles: np.ndarray,
    cos: np.ndarray,
    sin: np.ndarray,
    steps: np.ndarray,
) -> None:
    """Undoing the gates recovers every earlier state, so none is stored. A gate on (j, i) undoes (i, j)."""
    strips, backs = _to_strips(outputs, 0), _to_strips(grad, 1)
    slopes = aligned(
        _RUN * LANES, 2, cos
    )  # summed over the lanes only once all the strips have added to them
    slopes[:] = 0
    for last in range(len(steps), 0, -_RUN):
        run = steps[max(last - _RUN, 0) : last]
        for strip in range(len(strips)):
            state, back, held = strips[strip], backs[strip], run[-1, 2]
            b, v = _read(state, held), _read(back, held)
            for count in range(len(run)):
                step = np.uint64(len(run) - 1 - count)
                gate, i, j = run[step, 0], run[step, 1], run[step, 2]
                if j != held:
                    _write(state, held, b)
                    _write(back, held, v)
                    b, v = _read(state, j), _read(back, j)
                a, u = _read(state, i), _read(back, i)
                c, s = cos[gate], sin[gate]
                # The derivative of (a, b) by the angle is (b, -a).
                store(
                    slopes, step, load(slopes, step) + u[0] * b[0] - v[0] * a[0] + u[1] * b[1] - v[1] * a[1]
                )
                done, b = _turn(state, b, a, c, s)
                _write(state, j, done)
                done, v = _turn(state, v, u, c, s)
                _write(back, j, done)
                held = i
            _write(state, held, b)
            _write(back, held, v)
        for row in range(len(run)):
            for_angles[run[row, 0]] = total(load(slopes, row))
            store(slopes, row, splat(slopes, 0))
    _from_strips(backs, for_vectors)
