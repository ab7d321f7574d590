"""Run the state-vector kernel on NumPy arrays, with the batch split over threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from flawlight.circuits.ansatz import Ansatz
from flawlight.kernels import statevector
from flawlight.kernels.rotations import LANE_SIGNS
from flawlight.kernels.wiring import wiring

_WORK_FOR_A_THREAD = 1 << 23  # rotated amplitudes; less is done before a thread has started
_LEAST_COSINE = 1e-9  # keeps products of tangents within float32


def expectations(
    ansatz: Ansatz, inputs: np.ndarray, angles: np.ndarray, threads: int = 1, keep_states: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """<Z> for `inputs` (sample, wire) and `angles` (layer, wire), and the final states if asked for."""
    wires = wiring(ansatz)
    starts = _turns(ansatz, inputs.astype(float) + np.pi / 2, len(inputs), angles.dtype)  # H|0> = RY(pi/2)|0>
    states = np.empty((len(inputs), 1 << wires.width if keep_states else 0), angles.dtype)
    z = np.empty((len(inputs), wires.width), angles.dtype)
    _run(statevector.forward, ansatz, angles, threads, starts, states, z)
    return z[:, wires.bits], states


def gradients(
    ansatz: Ansatz, states: np.ndarray, angles: np.ndarray, grad_z: np.ndarray, threads: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """The gradients for the inputs and for the angles, from the states that `expectations` kept."""
    wires = wiring(ansatz)
    by_bit = np.zeros((len(states), wires.width), angles.dtype)
    by_bit[:, wires.bits] = grad_z
    grads = np.empty((len(states), ansatz.depth + 1, wires.width), angles.dtype)
    _run(statevector.adjoint, ansatz, angles, threads, states, by_bit, grads)
    return grads[:, -1, wires.bits], grads[:, :-1].sum(axis=0)[:, wires.bits]


def _turns(ansatz: Ansatz, angles: np.ndarray, rows: int, dtype: np.dtype) -> np.ndarray:
    wires = wiring(ansatz)
    half = np.zeros((rows, wires.width))
    half[: len(angles), wires.bits] = angles / 2
    cos = np.cos(half)
    if dtype == np.float32:
        cos = np.copysign(np.maximum(np.abs(cos), _LEAST_COSINE), cos)
    turns = np.empty((*half.shape, 2), dtype)
    turns[..., 0], turns[..., 1] = cos, np.sin(half) / cos
    return turns


def _run(
    kernel: Callable[..., None], ansatz: Ansatz, angles: np.ndarray, threads: int, *by_sample: np.ndarray
) -> None:
    wires, samples = wiring(ansatz), len(by_sample[0])
    turns = _turns(ansatz, angles, ansatz.depth + 1, angles.dtype)
    shared = turns, wires.sources, wires.lanes, LANE_SIGNS.astype(angles.dtype), ansatz.hadamard
    threads = min(threads, samples, (samples * angles.size << wires.width) // _WORK_FOR_A_THREAD)
    if threads <= 1:
        kernel(*by_sample, *shared)
        return
    first, *others = zip(*(np.array_split(array, threads) for array in by_sample), strict=True)
    with ThreadPoolExecutor(threads - 1) as pool:  # made afresh, so that it survives a fork
        running = [pool.submit(kernel, *share, *shared) for share in others]
        kernel(*first, *shared)
        for job in running:
            job.result()
