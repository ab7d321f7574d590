"""A variational circuit by torch operations on real numbers alone, which every device and ONNX can run."""

import math

import numpy as np
import torch
from torch import Tensor

from flawlight.circuits.ansatz import Ansatz
from flawlight.circuits.circuit import Gate
from flawlight.circuits.programs import variational_program
from flawlight.circuits.steps import Step
from flawlight.kernels.fusing import AXES, fused
from flawlight.kernels.wiring import source_indices

GROUP = 6
"""Wires of a real circuit whose rotations are joined into one matrix."""

_PAULIS = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])


def expectations_torch(ansatz: Ansatz, inputs: Tensor, angles: Tensor) -> Tensor:
    """Return what `expectations` does. Wire 0 is the top bit."""
    with torch.autocast("cuda" if angles.is_cuda else "cpu", enabled=False):
        return (_real if ansatz.is_chain else _complex)(ansatz, inputs, angles)


def _real(ansatz: Ansatz, inputs: Tensor, angles: Tensor) -> Tensor:
    before, after = (_sources(cnots, ansatz.qubits, angles) for cnots in (ansatz.before, ansatz.after))
    state, *columns = _rotations((inputs + math.pi / 2) / 2)[..., 0].unbind(1)  # H|0> = RY(pi/2)|0>
    for column in columns:
        state = (state[:, :, None] * column[:, None, :]).flatten(1)
    for layer in _rotations(angles / 2).unbind():
        if ansatz.hadamard:
            low, high = state.chunk(2, dim=1)
            state = torch.cat([low + high, low - high], dim=1) / math.sqrt(2)
        state = state[:, before]
        for start in range(0, ansatz.qubits, GROUP):  # each product sends its wires to the bottom bits
            joined, *rest = layer[start : start + GROUP].unbind()
            for matrix in rest:
                joined = (joined[:, None, :, None] * matrix[:, None]).flatten(2).flatten(0, 1)
            state = (state.unflatten(1, (2 << len(rest), -1)).transpose(1, 2) @ joined.T).flatten(1)
        state = state[:, after] if ansatz.after else state
    probabilities, z = state.square(), []
    for _ in range(ansatz.qubits):
        low, high = probabilities.chunk(2, dim=1)
        probabilities = low + high
        z.append((low - high).sum(dim=1))
    return torch.stack(z, dim=1)


def _complex(ansatz: Ansatz, inputs: Tensor, angles: Tensor) -> Tensor:
    """The state has shape (sample, real or imaginary, amplitude)."""
    ones, size = torch.ones_like(inputs.sum(dim=1)), 1 << ansatz.qubits
    values = torch.cat([inputs, ones[:, None] * angles.flatten(), ones[:, None]], dim=1)[:, :, None, None]
    state = ones[:, None, None] * _constant(np.eye(1, 2 * size).reshape(2, size), angles)
    identity, cnots = _constant(np.eye(4), angles), list[Gate]()
    for one in fused(variational_program(ansatz)):
        if isinstance(one, Step):
            cnots.append((one.wires[0], one.wires[1]))
            continue
        if cnots:
            state, cnots = state[..., _sources(tuple(cnots), ansatz.qubits, angles)], []
        matrix = identity
        for name, _, rate, slot in one:
            half = rate / 2 * values[:, -1 if slot is None else slot]
            matrix = (half.cos() * identity + half.sin() * _pauli(name, -1j, angles)) @ matrix
        state = _applied(state, matrix, one[0].wires[0], size)
    state, found = state[..., _sources(tuple(cnots), ansatz.qubits, angles)], []
    for observable in ansatz.observables:
        observed = state
        for wire, letter in enumerate(observable.lower()):
            observed = (
                observed if letter == "i" else _applied(observed, _pauli(letter, 1, angles)[None], wire, size)
            )
        found.append((state * observed).sum(dim=(1, 2)))
    return torch.stack(found, dim=1)


def _applied(state: Tensor, matrix: Tensor, wire: int, size: int) -> Tensor:
    """Apply a (sample, 4, 4) matrix, which is indexed by the part of a number and then by the wire's bit."""
    shape = -1, 2, 2, 1 << wire, size >> wire + 1
    split = state.unflatten(2, (1 << wire, 2, size >> wire + 1)).transpose(2, 3).reshape(-1, 4, size // 2)
    return (matrix @ split).reshape(shape).transpose(2, 3).flatten(2)


def _pauli(name: str, factor: complex, like: Tensor) -> Tensor:
    matrix = factor * np.tensordot(AXES[name], _PAULIS, 1)
    return _constant(np.block([[matrix.real, -matrix.imag], [matrix.imag, matrix.real]]), like)


def _constant(array: np.ndarray, like: Tensor) -> Tensor:
    return torch.tensor(array, dtype=like.dtype, device=like.device)


def _sources(cnots: tuple[Gate, ...], qubits: int, like: Tensor) -> Tensor:
    indices = source_indices(cnots, np.arange(qubits)[::-1], np.arange(1 << qubits))
    return torch.as_tensor(indices, device=like.device)


def _rotations(angles: Tensor) -> Tensor:
    cos, sin = angles.cos(), angles.sin()
    return torch.stack([cos, -sin, sin, cos], dim=-1).unflatten(-1, (2, 2))
