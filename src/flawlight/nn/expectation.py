"""A variational circuit's Z expectations as a differentiable function of its inputs and angles."""

import math
from typing import Any

import numpy as np
import psutil
import torch
from torch import Tensor

from flawlight.circuits import Ansatz
from flawlight.circuits.circuit import Gate
from flawlight.errors import InputError
from flawlight.kernels import variational
from flawlight.kernels.wiring import source_indices

_GROUP = 6  # wires whose rotations the torch path joins into one matrix


def z_expectations(ansatz: Ansatz, inputs: Tensor, angles: Tensor) -> Tensor:
    """For `inputs` (sample, wire) and `angles` (layer, wire): by the kernel on a CPU, else by plain torch."""
    learning = torch.is_grad_enabled() and (inputs.requires_grad or angles.requires_grad)
    if not (angles.is_cpu and angles.dtype in (torch.float32, torch.float64)):
        passes = math.ceil(ansatz.qubits / _GROUP) + 2
        _check_memory(ansatz, angles, len(inputs) * (3 + learning * passes * ansatz.depth))
        return z_expectations_torch(ansatz, inputs, angles)
    threads = min(torch.get_num_threads(), len(inputs))
    _check_memory(ansatz, angles, len(inputs) + 4 * threads if learning else 2 * threads)
    return _Compiled.apply(inputs, angles, ansatz, learning)


def z_expectations_torch(ansatz: Ansatz, inputs: Tensor, angles: Tensor) -> Tensor:
    """The same from torch operations alone. Wire 0 is the top bit."""
    samples, qubits, size = len(inputs), ansatz.qubits, 1 << ansatz.qubits

    def permutation(cnots: tuple[Gate, ...]) -> Tensor:
        indices = source_indices(cnots, np.arange(qubits)[::-1], np.arange(size))
        return torch.as_tensor(indices, device=angles.device)

    before, after = permutation(ansatz.before), permutation(ansatz.after)
    state = inputs.new_ones(samples, 1)
    for column in _rotations(inputs + math.pi / 2)[..., 0].unbind(1):
        state = (state[:, :, None] * column[:, None, :]).flatten(1)
    for layer in _rotations(angles):
        if ansatz.hadamard:
            low, high = state.chunk(2, dim=1)
            state = torch.cat([low + high, low - high], dim=1) * math.sqrt(0.5)
        state = state[:, before]
        for first, *rest in layer.split(_GROUP):  # each product sends its wires to the bottom bits
            for rotation in rest:
                first = torch.kron(first, rotation)
            state = (state.unflatten(1, (len(first), -1)).mT @ first.T).flatten(1)
        state = state[:, after] if ansatz.after else state
    probabilities, z = state.square(), []
    for _ in range(qubits):
        low, high = probabilities.chunk(2, dim=1)
        probabilities = low + high
        z.append((low - high).sum(dim=1))
    return torch.stack(z, dim=1)


def _rotations(angles: Tensor) -> Tensor:
    cos, sin = (angles / 2).cos(), (angles / 2).sin()
    return torch.stack([cos, -sin, sin, cos], dim=-1).unflatten(-1, (2, 2))


def _check_memory(ansatz: Ansatz, angles: Tensor, states: int) -> None:
    needed = states * angles.element_size() << ansatz.qubits
    if needed < 1 << 28 or not (angles.is_cpu or angles.is_cuda):
        return
    room = torch.cuda.mem_get_info(angles.device)[1] if angles.is_cuda else psutil.virtual_memory().available
    if needed > room:
        raise InputError(
            f"{ansatz.qubits} qubits need {needed / 1e9:,.1f} GB for this batch, and {room / 1e9:.1f} GB "
            "are free: use fewer qubits or a smaller batch"
        )


class _Compiled(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, angles: Tensor, ansatz: Ansatz, learning: bool) -> Tensor:
        z, states = variational.expectations(
            ansatz, inputs.detach().numpy(), angles.detach().numpy(), torch.get_num_threads(), learning
        )
        ctx.save_for_backward(inputs, angles, torch.from_numpy(states))
        ctx.ansatz = ansatz
        return torch.from_numpy(np.ascontiguousarray(z))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        inputs, angles, states = ctx.saved_tensors
        if torch.is_grad_enabled():  # create_graph=True: the kernel has no second derivative
            _, pull_back = torch.func.vjp(
                lambda *both: z_expectations_torch(ctx.ansatz, *both), inputs, angles
            )[:2]
            return *pull_back(grad), None, None
        for_inputs, for_angles = variational.gradients(
            ctx.ansatz, states.numpy(), angles.detach().numpy(), grad.numpy(), torch.get_num_threads()
        )
        return torch.from_numpy(for_inputs), torch.from_numpy(for_angles), None, None
