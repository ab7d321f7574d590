"""Run the state-vector kernels on NumPy arrays, with the batch split over threads."""

from collections.abc import Sequence

import numpy as np

from flawlight.circuits.ansatz import Ansatz
from flawlight.kernels import gatewise, statevector
from flawlight.kernels.threads import in_threads
from flawlight.kernels.wiring import wiring

_WORK_FOR_A_THREAD = 1 << 23  # rotated amplitudes; less is done before a thread has started


def expectations(
    ansatz: Ansatz, inputs: np.ndarray, angles: np.ndarray, threads: int = 1, keep_states: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Return <Z> for `inputs` (sample, wire) and `angles` (layer, rotation), and the final states.

    The states have shape (sample, amplitude), with no columns unless they are kept. `wire_bits` says which
    bit of an amplitude's index each wire is.
    """
    if (inputs.shape[1], angles.shape) != (ansatz.qubits, ansatz.shape):  # the compiled loops check no index
        raise ValueError(
            f"the circuit takes {ansatz.qubits} inputs and angles of shape {ansatz.shape}, "
            f"not {inputs.shape[1]} and {angles.shape}"
        )
    threads = _useful_threads(ansatz, len(inputs), threads)
    if ansatz.own:
        z, states = gatewise.expectations(ansatz, inputs, angles, threads)
        return z, states if keep_states else states[:, :0].copy()
    wires = wiring(ansatz)
    states = np.empty((len(inputs), 1 << wires.width if keep_states else 0), angles.dtype)
    z = np.empty(inputs.shape, angles.dtype)
    shares = _shares(threads, np.ascontiguousarray(inputs), states, z)
    in_threads(statevector.forward, shares, np.ascontiguousarray(angles), *wires)
    return z, states


def gradients(
    ansatz: Ansatz, states: np.ndarray, angles: np.ndarray, grad_z: np.ndarray, threads: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Return the gradients for the inputs and for the angles, from the states that `expectations` kept."""
    threads = _useful_threads(ansatz, len(states), threads)
    if ansatz.own:
        return gatewise.gradients(ansatz, states, angles, grad_z, threads)
    for_inputs = np.empty(grad_z.shape, angles.dtype)
    for_angles = np.empty((len(states), *angles.shape), angles.dtype)
    shares = _shares(
        threads, np.ascontiguousarray(states), np.ascontiguousarray(grad_z), for_inputs, for_angles
    )
    in_threads(statevector.adjoint, shares, np.ascontiguousarray(angles), *wiring(ansatz))
    return for_inputs, for_angles.sum(axis=0)


def wire_bits(ansatz: Ansatz) -> np.ndarray:
    """Return the bit of each wire in the index of a kept state. Any lower bits are idle."""
    return np.arange(ansatz.qubits)[::-1] if ansatz.own else wiring(ansatz).bits


def _useful_threads(ansatz: Ansatz, samples: int, threads: int) -> int:
    work = samples * ansatz.depth * ansatz.qubits << ansatz.qubits
    return max(min(threads, samples, work // _WORK_FOR_A_THREAD), 1)


def _shares(threads: int, *by_sample: np.ndarray) -> Sequence[tuple[np.ndarray, ...]]:
    if threads == 1:
        return [by_sample]
    return list(zip(*(np.array_split(array, threads) for array in by_sample), strict=True))
