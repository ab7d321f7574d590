"""A variational circuit with any gates, one gate at a time. The paper's four have a faster kernel.

Every supported gate is a real 2x2 matrix on pairs of amplitudes. The state has shape (amplitude, sample), so
that the innermost loop runs over samples. Wire 0 is the top bit.
"""

import numpy as np
from numba import njit

from flawlight.circuits.ansatz import Ansatz
from flawlight.circuits.programs import Step, variational_program
from flawlight.kernels.threads import in_threads

_kernel = njit(nogil=True, cache=True, fastmath={"reassoc", "contract", "nsz"})  # NaN still gets through

FIXED_GATES = {
    "x": ((0, 1), (1, 0)),
    "h": ((0.5**0.5, 0.5**0.5), (0.5**0.5, -(0.5**0.5))),
    "cx": ((0, 1), (1, 0)),
    "cz": ((1, 0), (0, -1)),
}
"""Each one's matrix on its pairs of amplitudes."""

RATES = {"ry": 0.5, "rbs": -1.0}
"""A rotation's matrix is ((cos, -sin), (sin, cos)) of its angle times this."""


def pair_bits(name: str, wires: tuple[int, ...], qubits: int) -> tuple[int, int]:
    """Return what a gate's wires hold in the first and in the second amplitude of each pair that it mixes."""
    bits = [1 << (qubits - 1 - wire) for wire in wires]
    if len(bits) == 1:
        return 0, bits[0]
    return bits[0], bits[1] if name == "rbs" else bits[0] | bits[1]


def expectations(
    ansatz: Ansatz, inputs: np.ndarray, angles: np.ndarray, threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return <Z> and the final states (sample, amplitude), for `inputs` (sample, wire) as angles."""
    halves = (inputs.T + np.pi / 2) / 2  # H|0> = RY(pi/2)|0>
    state = np.ones((1, len(inputs)), angles.dtype)
    for wire in np.stack([np.cos(halves), np.sin(halves)], axis=1):
        state = (state[:, None] * wire).reshape(2 * len(state), -1)
    shares = _shares(state, threads)
    in_threads(_forward, [(share,) for share in shares], *_gates(ansatz, angles)[:2])
    state = np.hstack(shares)
    probabilities, z = state**2, np.empty(inputs.shape, angles.dtype)
    for wire in range(ansatz.qubits):
        low, high = np.split(probabilities, 2)
        z[:, wire], probabilities = (low - high).sum(axis=0), low + high
    return z, np.ascontiguousarray(state.T)


def gradients(
    ansatz: Ansatz, states: np.ndarray, angles: np.ndarray, grad_z: np.ndarray, threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the gradients for the inputs and for the angles, from the states that `expectations` gave."""
    weights = np.zeros((1, len(states)), angles.dtype)
    for wire in grad_z.T:
        weights = (weights[:, None] + np.stack([wire, -wire])).reshape(2 * len(weights), -1)
    # The inputs' rotations are put first. They commute, so their derivatives need no undoing.
    bits, matrices, rates = _gates(ansatz, angles, with_inputs=True)
    slopes = np.zeros((len(bits), len(states)), angles.dtype)
    parts = [_shares(array, threads) for array in (states.T.copy(), 2 * weights * states.T, slopes)]
    in_threads(_adjoint, list(zip(*parts, strict=True)), bits, matrices)
    slopes = (np.hstack(parts[2]) * rates[:, None])[rates != 0]
    return slopes[: ansatz.qubits].T.copy(), slopes[ansatz.qubits :].sum(axis=1).reshape(angles.shape)


def _shares(array: np.ndarray, threads: int) -> list[np.ndarray]:
    return [np.ascontiguousarray(share) for share in np.array_split(array, threads, axis=1)]


def _gates(
    ansatz: Ansatz, angles: np.ndarray, with_inputs: bool = False
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each gate's `pair_bits`, its matrix, and its rate, which is 0 if it has no angle."""
    values = np.concatenate([np.zeros(ansatz.qubits), angles.ravel()])
    steps = variational_program(ansatz).filled(values).steps[ansatz.qubits * (1 if with_inputs else 2) :]
    return (
        np.array([pair_bits(step.name, step.wires, ansatz.qubits) for step in steps], np.int64).reshape(
            -1, 2
        ),
        np.array([_matrix(step) for step in steps], angles.dtype).reshape(-1, 4),
        np.array([RATES.get(step.name, 0) for step in steps], angles.dtype),
    )


def _matrix(step: Step) -> tuple[tuple[float, float], ...]:
    if step.name in FIXED_GATES:
        return FIXED_GATES[step.name]
    cos, sin = np.cos(RATES[step.name] * step.angle), np.sin(RATES[step.name] * step.angle)
    return (cos, -sin), (sin, cos)


@_kernel
def _forward(state: np.ndarray, bits: np.ndarray, matrices: np.ndarray) -> None:
    for gate in range(len(bits)):
        first, second = bits[gate, 0], bits[gate, 1]
        p, q, r, s = matrices[gate]
        for rest in range(len(state)):
            if not rest & (first | second):
                i, j = np.uint64(rest | first), np.uint64(rest | second)
                for k in range(np.uint64(state.shape[1])):
                    a, b = state[i, k], state[j, k]
                    state[i, k], state[j, k] = p * a + q * b, r * a + s * b


@_kernel
def _adjoint(
    state: np.ndarray, back: np.ndarray, slopes: np.ndarray, bits: np.ndarray, matrices: np.ndarray
) -> None:
    """Undo each gate on the state and on its gradient, and add up the derivative that a rotation has."""
    for gate in range(len(bits) - 1, -1, -1):
        first, second, slope = bits[gate, 0], bits[gate, 1], slopes[gate]
        p, q, r, s = matrices[gate]
        for rest in range(len(state)):
            if not rest & (first | second):
                i, j = np.uint64(rest | first), np.uint64(rest | second)
                for k in range(np.uint64(state.shape[1])):
                    a, b, u, v = state[i, k], state[j, k], back[i, k], back[j, k]
                    slope[k] += v * a - u * b
                    state[i, k], state[j, k] = p * a + r * b, q * a + s * b
                    back[i, k], back[j, k] = p * u + r * v, q * u + s * v
