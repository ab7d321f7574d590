"""A circuit's matrix as a differentiable function of its angles."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from flawlight.circuits import Circuit
from flawlight.kernels.givens import plan, rotate, rotate_adjoint

_PLANS: WeakKeyDictionary[Circuit, np.ndarray] = WeakKeyDictionary()


def circuit_matrix(circuit: Circuit, angles: Tensor) -> Tensor:
    """The (outputs, inputs) matrix: by the compiled kernel on a CPU, else by plain torch."""
    if angles.shape != (len(circuit.gates),):
        raise ValueError(f"the circuit has {len(circuit.gates)} angles, not shape {tuple(angles.shape)}")
    if angles.is_cpu and angles.dtype in (torch.float32, torch.float64):
        return _Compiled.apply(angles, circuit)
    return circuit_matrix_torch(circuit, angles)


def circuit_matrix_torch(circuit: Circuit, angles: Tensor) -> Tensor:
    """The same matrix from torch operations alone, one step for each moment of the circuit."""
    start = torch.as_tensor(circuit.narrow_side, device=angles.device)
    state = (torch.arange(circuit.wires, device=angles.device)[:, None] == start).to(angles.dtype)
    pairs = torch.as_tensor(circuit.pairs, dtype=torch.long, device=angles.device)
    cos, sin = angles.cos()[:, None], (-angles if circuit.narrows else angles).sin()[:, None]
    for moment in reversed(circuit.moments) if circuit.narrows else circuit.moments:
        gates = torch.as_tensor(moment, device=angles.device)
        (i, j), c, s = pairs[gates].T, cos[gates], sin[gates]
        a, b = state[i], state[j]
        state = state.index_copy(0, torch.cat([i, j]), torch.cat([c * a + s * b, c * b - s * a]))
    return state.T if circuit.narrows else state


class _Compiled(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, angles: Tensor, circuit: Circuit) -> Tensor:
        if circuit not in _PLANS:
            _PLANS[circuit] = plan(circuit.pairs, circuit.narrow_side, circuit.wires, circuit.narrows)
        steps, turn = _PLANS[circuit], angles.detach().numpy()
        cos, sin = np.cos(turn), np.sin(-turn if circuit.narrows else turn)
        state = rotate(cos, sin, steps, circuit.narrow_side, circuit.wires)
        matrix = torch.from_numpy(state.T if circuit.narrows else state)
        ctx.save_for_backward(angles, matrix)  # so that torch notices if either is changed in place
        ctx.circuit, ctx.walk = circuit, (state, cos, sin, steps)
        return matrix

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        circuit, (angles, _) = ctx.circuit, ctx.saved_tensors
        if (
            torch.is_grad_enabled() and circuit.gates
        ):  # create_graph=True: the kernel has no second derivative
            matrix = circuit_matrix_torch(circuit, angles)
            return torch.autograd.grad(matrix, angles, grad, create_graph=True)[0], None
        state, *walk = ctx.walk
        incoming = grad.detach().numpy()
        result = rotate_adjoint(
            state, np.ascontiguousarray(incoming.T if circuit.narrows else incoming), *walk
        )
        return torch.from_numpy(-result if circuit.narrows else result), None
