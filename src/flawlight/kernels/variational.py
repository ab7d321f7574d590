"""Run the state-vector kernels on NumPy arrays, with the batch split over threads."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from flawlight.circuits.ansatz import Ansatz
from flawlight.circuits.programs import variational_program
from flawlight.kernels import complex_state, statevector
from flawlight.kernels.fusing import Plan, plan_of
from flawlight.kernels.simd import LANE_BITS, LANES
from flawlight.kernels.threads import in_threads
from flawlight.kernels.wiring import wiring

_WORK_FOR_A_THREAD = 1 << 23  # rotated real amplitudes; less is done before a thread has started
_COMPLEX_COST = 4  # multiplications, for each one of the real kernel


def expectations(
    ansatz: Ansatz, inputs: np.ndarray, angles: np.ndarray, threads: int = 1, keep_states: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Return the expectations and the states, for `inputs` (sample, gate) and `angles` (layer, rotation).

    The states have a row for each sample, with no columns unless they are kept for `gradients`.
    """
    check_shapes(ansatz, inputs.shape, angles.shape)
    states = np.empty((len(inputs), state_size(ansatz) if keep_states else 0), angles.dtype)
    found = np.empty((len(inputs), len(ansatz.observables)), angles.dtype)
    shares, angles = _shares(ansatz, threads, inputs, states, found), np.ascontiguousarray(angles)
    if ansatz.is_chain:
        in_threads(statevector.forward, shares, angles, *wiring(ansatz))
    else:
        in_threads(complex_state.forward, shares, angles.ravel(), plan_for(ansatz))
    return found, states


def gradients(
    ansatz: Ansatz,
    inputs: np.ndarray,
    angles: np.ndarray,
    states: np.ndarray,
    grad: np.ndarray,
    threads: int = 1,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the gradients for the inputs and for the angles, from the states that `expectations` kept."""
    angles = np.ascontiguousarray(angles)
    if ansatz.is_chain:
        for_inputs = np.empty(inputs.shape, angles.dtype)
        for_angles = np.empty((len(inputs), *angles.shape), angles.dtype)
        shares = _shares(ansatz, threads, states, grad, for_inputs, for_angles)
        in_threads(statevector.adjoint, shares, angles, *wiring(ansatz))
    else:
        slopes = np.zeros((len(inputs), inputs.shape[1] + angles.size), angles.dtype)
        shares = _shares(ansatz, threads, inputs, states, grad, slopes)
        in_threads(complex_state.adjoint, shares, angles.ravel(), plan_for(ansatz))
        for_inputs, for_angles = slopes[:, : inputs.shape[1]].copy(), slopes[:, inputs.shape[1] :]
    return for_inputs, for_angles.sum(axis=0).reshape(angles.shape)


def probabilities(plan: Plan, rows: np.ndarray) -> np.ndarray:
    """Return the probability of each amplitude's index, for `rows` of values for a `plan`'s slots."""
    states, unused = np.empty((len(rows), 2 << plan.width)), np.empty((len(rows), 0))
    complex_state.forward(rows, states, unused, np.empty(0), plan._replace(paulis=plan.paulis[:0]))
    return np.square(states, out=states).reshape(len(rows), -1, 2, LANES).sum(axis=2).reshape(len(rows), -1)


def check_shapes(ansatz: Ansatz, inputs: Sequence[int], angles: Sequence[int]) -> None:
    """Raise ValueError unless inputs and angles of these shapes suit the circuit. No kernel checks that."""
    if (inputs[1], tuple(angles)) != (len(ansatz.loads), ansatz.shape):
        raise ValueError(
            f"the circuit takes {len(ansatz.loads)} inputs and angles of shape {ansatz.shape}, "
            f"not {inputs[1]} and {tuple(angles)}"
        )


def state_size(ansatz: Ansatz) -> int:
    """Return how many real numbers one state takes."""
    return 2 << max(ansatz.qubits - ansatz.is_chain, LANE_BITS)


@lru_cache(maxsize=64)
def plan_for(ansatz: Ansatz) -> Plan:
    """Return the plan of a circuit's fused gates and its observables."""
    return plan_of(variational_program(ansatz), ansatz.observables)


def _shares(ansatz: Ansatz, threads: int, *by_sample: np.ndarray) -> Sequence[tuple[np.ndarray, ...]]:
    turns = ansatz.depth * ansatz.qubits if ansatz.is_chain else _COMPLEX_COST * len(plan_for(ansatz).gates)
    samples, by_sample = len(by_sample[0]), tuple(map(np.ascontiguousarray, by_sample))
    threads = min(threads, samples, (samples * turns << ansatz.qubits) // _WORK_FOR_A_THREAD)
    if threads <= 1:
        return [by_sample]
    return list(zip(*(np.array_split(array, threads) for array in by_sample), strict=True))
