"""A variational circuit's Z expectations as a differentiable function of its inputs and angles."""

import itertools
import math

import numpy as np
import psutil
import torch
from torch import Tensor

from flawlight.circuits.ansatz import Ansatz, Operation, decoded_ansatz
from flawlight.errors import InputError
from flawlight.kernels import variational
from flawlight.kernels.gatewise import FIXED_GATES, RATES, pair_bits
from flawlight.kernels.wiring import source_indices
from flawlight.nn.operators import Arrays, register_kernel

_GROUP = 6  # wires whose rotations the torch path joins into one matrix
_CPU = torch.device("cpu")
_SURELY_FREE = 1 << 28  # bytes; asking the system takes longer than a small circuit does
_GATEWISE_COPIES = 6  # of the batch's states, while a circuit with the user's own gates is differentiated


def z_expectations(ansatz: Ansatz, inputs: Tensor, angles: Tensor) -> Tensor:
    """Return <Z> on every wire: by the compiled kernel on a CPU, and otherwise by plain torch.

    Args:
        ansatz: The circuit.
        inputs: The angles that load the input, with shape (sample, wire).
        angles: The circuit's own, with shape (layer, rotation) and the inputs' type.

    Raises:
        InputError: If the states would not fit in memory.
    """
    return _expect(ansatz.code, inputs, angles)


def z_expectations_torch(ansatz: Ansatz, inputs: Tensor, angles: Tensor) -> Tensor:
    """Return the same by torch operations alone. Wire 0 is the top bit."""
    runs = [(name, tuple(run)) for name, run in itertools.groupby(ansatz.gates, key=lambda gate: gate[0])]
    bits, every_wire = np.arange(ansatz.qubits)[::-1], tuple(("ry", wire) for wire in range(ansatz.qubits))
    sources = {
        run: torch.as_tensor(
            source_indices(tuple(gate[1:] for gate in run), bits, np.arange(1 << ansatz.qubits)),
            device=angles.device,
        )
        for name, run in runs
        if name == "cx"
    }
    state = inputs.new_ones(len(inputs), 1)
    for column in _rotations((inputs + math.pi / 2) / 2)[..., 0].unbind(1):
        state = (state[:, :, None] * column[:, None, :]).flatten(1)
    for layer in angles:
        unused = layer
        for name, run in runs:
            if name == "cx":
                state = state[:, sources[run]]
            elif name in FIXED_GATES:
                for gate in run:
                    state = _apply_gate(state, gate, angles.new_tensor(FIXED_GATES[name]), ansatz.qubits)
            else:
                matrices, unused = _rotations(RATES[name] * unused[: len(run)]), unused[len(run) :]
                if run == every_wire:
                    state = _rotate_every_wire(state, matrices)
                else:
                    for gate, matrix in zip(run, matrices, strict=True):
                        state = _apply_gate(state, gate, matrix, ansatz.qubits)
    probabilities, z = state.square(), []
    for _ in range(ansatz.qubits):
        low, high = probabilities.chunk(2, dim=1)
        probabilities = low + high
        z.append((low - high).sum(dim=1))
    return torch.stack(z, dim=1)


def _rotations(angles: Tensor) -> Tensor:
    cos, sin = angles.cos(), angles.sin()
    return torch.stack([cos, -sin, sin, cos], dim=-1).unflatten(-1, (2, 2))


def _rotate_every_wire(state: Tensor, matrices: Tensor) -> Tensor:
    for first, *rest in matrices.split(_GROUP):  # each product sends its wires to the bottom bits
        for matrix in rest:
            first = torch.kron(first, matrix)
        state = (state.unflatten(1, (len(first), -1)).mT @ first.T).flatten(1)
    return state


def _apply_gate(state: Tensor, gate: Operation, matrix: Tensor, qubits: int) -> Tensor:
    first, second = pair_bits(gate[0], gate[1:], qubits)
    rest = np.flatnonzero(np.arange(1 << qubits) & (first | second) == 0)
    pairs = torch.as_tensor(np.stack([rest | first, rest | second]), device=state.device)
    return state.T.index_put((pairs,), (matrix @ state[:, pairs]).movedim(0, -1)).T


def check_memory(ansatz: Ansatz, state_bytes: int, states: int, device: torch.device) -> None:
    """Raise InputError if this many states, of `state_bytes` for each of 2^qubits entries, would not fit."""
    needed = states * state_bytes << ansatz.qubits
    if needed < _SURELY_FREE or device.type not in ("cpu", "cuda"):
        return
    room = torch.cuda.mem_get_info(device)[1] if device.type == "cuda" else psutil.virtual_memory().available
    if needed > room:
        raise InputError(
            f"{ansatz.qubits} qubits need {needed / 1e9:,.1f} GB for this batch, and {room / 1e9:.1f} GB "
            "are free: use fewer qubits or a smaller batch"
        )


def _forward(code: str, inputs: np.ndarray, angles: np.ndarray, keep: bool) -> Arrays:
    ansatz, threads = decoded_ansatz(code), min(torch.get_num_threads(), len(inputs))
    states = len(inputs) + 4 * threads if keep else 2 * threads
    check_memory(ansatz, angles.itemsize, _GATEWISE_COPIES * len(inputs) if ansatz.own else states, _CPU)
    return variational.expectations(ansatz, inputs, angles, threads, keep)


def _adjoint(code: str, states: np.ndarray, angles: np.ndarray, grad: np.ndarray) -> Arrays:
    return variational.gradients(decoded_ansatz(code), states, angles, grad, torch.get_num_threads())


def _twin(code: str, inputs: Tensor, angles: Tensor) -> Tensor:
    """Autograd keeps a state for each pass of each layer."""
    ansatz = decoded_ansatz(code)
    passes = len(ansatz.own) or math.ceil(ansatz.qubits / _GROUP) + 2
    learning = torch.is_grad_enabled() and (inputs.requires_grad or angles.requires_grad)
    states = len(inputs) * (3 + learning * passes * ansatz.depth)
    check_memory(ansatz, angles.element_size(), states, angles.device)
    return z_expectations_torch(ansatz, inputs, angles)


def _state_size(code: str, wires: int) -> int:
    return 2 << int(variational.wire_bits(decoded_ansatz(code)).max())


_expect = register_kernel("z_expectations", _forward, _adjoint, _twin, _state_size)
