"""Run the state-vector kernel on NumPy arrays, with the batch split over threads."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from flawlight.circuits.ansatz import Ansatz
from flawlight.kernels import statevector
from flawlight.kernels.rotations import LANE_SIGNS, kernel
from flawlight.kernels.wiring import Wiring, wiring

_WORK_FOR_A_THREAD = 1 << 23  # rotated amplitudes; less is done before a thread has started
_LEAST_COSINE = 1e-9  # keeps products of tangents within float32


def expectations(
    ansatz: Ansatz, inputs: np.ndarray, angles: np.ndarray, threads: int = 1, keep_states: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """<Z> for `inputs` (sample, wire) and `angles` (layer, wire), and the final states if asked for."""
    wires = wiring(ansatz)
    starts = np.empty((len(inputs), wires.width, 2), angles.dtype)
    _fill_turns(starts, np.ascontiguousarray(inputs), np.pi / 2, wires.bits)  # H|0> = RY(pi/2)|0>
    states = np.empty((len(inputs), 1 << wires.width if keep_states else 0), angles.dtype)
    z = np.empty((len(inputs), wires.width), angles.dtype)
    _run(statevector.forward, ansatz, wires, angles, threads, starts, states, z)
    return z.take(wires.bits, axis=1), states


def gradients(
    ansatz: Ansatz, states: np.ndarray, angles: np.ndarray, grad_z: np.ndarray, threads: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """The gradients for the inputs and for the angles, from the states that `expectations` kept."""
    wires = wiring(ansatz)
    by_bit = np.zeros((len(states), wires.width), angles.dtype)
    by_bit[:, wires.bits] = grad_z
    grads = np.empty((len(states), ansatz.depth + 1, wires.width), angles.dtype)
    _run(statevector.adjoint, ansatz, wires, angles, threads, states, by_bit, grads)
    return grads[:, -1].take(wires.bits, axis=1), grads.sum(axis=0)[:-1].take(wires.bits, axis=1)


@kernel
def _fill_turns(turns: np.ndarray, angles: np.ndarray, offset: float, bits: np.ndarray) -> None:
    """The cos and tan of half of each angle plus `offset`. Other bits, and further rows, do nothing."""
    least = _LEAST_COSINE if turns.itemsize == 4 else 0.0
    for row in range(len(turns)):
        turns[row, :, 0], turns[row, :, 1] = 1, 0
        for wire in range(len(bits) if row < len(angles) else 0):
            half = (angles[row, wire] + offset) / 2
            cos = math.cos(half)
            cos = math.copysign(least, cos) if abs(cos) < least else cos
            turns[row, bits[wire], 0], turns[row, bits[wire], 1] = cos, math.sin(half) / cos


def _run(
    run: Callable[..., None],
    ansatz: Ansatz,
    wires: Wiring,
    angles: np.ndarray,
    threads: int,
    *by_sample: np.ndarray,
) -> None:
    samples, turns = len(by_sample[0]), np.empty((ansatz.depth + 1, wires.width, 2), angles.dtype)
    _fill_turns(turns, np.ascontiguousarray(angles), 0.0, wires.bits)
    shared = turns, wires.sources, wires.lanes, LANE_SIGNS.astype(angles.dtype), ansatz.hadamard
    threads = min(threads, samples, (samples * angles.size << wires.width) // _WORK_FOR_A_THREAD)
    if threads <= 1:
        run(*by_sample, *shared)
        return
    first, *others = zip(*(np.array_split(array, threads) for array in by_sample), strict=True)
    with ThreadPoolExecutor(threads - 1) as pool:  # made afresh, so that it survives a fork
        running = [pool.submit(run, *share, *shared) for share in others]
        run(*first, *shared)
        for job in running:
            job.result()
