"""Run the Triton kernels of a variational circuit on a GPU's tensors. Triton is imported on first use."""

import warnings
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from flawlight.circuits.ansatz import Ansatz
from flawlight.kernels import variational
from flawlight.kernels.passes import passes_of

# The gates in a pass, for real and complex states. With more, a cell and its gradient outgrow the registers.
_REAL_GATES, _COMPLEX_GATES = 5, 4
_BLOCK = 128  # threads, which is what Triton starts for a block, so that each has a cell to itself
_OBSERVABLES_AT_ONCE = 32  # whose shares then take no more memory than the states do


class _Tables(NamedTuple):
    """A circuit's `Plan` and `Passes` on a GPU."""

    turns: tuple[Tensor, ...]
    """The passes' gates, and the turns' slots, rates and axes."""
    bases: Tensor
    paulis: Tensor
    is_real: bool

    @property
    def size(self) -> int:
        """The gates in a pass."""
        return self.turns[0].shape[1]

    @property
    def cells(self) -> int:
        """The cells in a state."""
        return 1 << self.bases.shape[1] - self.size

    def launch(self, kernel: Any, samples: int, *arguments: Tensor | int) -> None:
        """Run a kernel that has a thread for each cell of each sample."""
        blocks = -(-self.cells * samples // _BLOCK)
        kernel[blocks,](*arguments, self.bases.shape[1], samples, self.is_real, self.size, _BLOCK)


@cache
def can_run() -> bool:
    """Return whether Triton works here, and gives the CPU's results for a real and a complex circuit."""
    from torch.utils._triton import has_triton

    if not has_triton():
        return False
    try:
        for gates in ("dressed", [("rx", 0), ("cx", 0, 5), ("rz", 5), ("crx", 5, 2)]):
            _compare_with_cpu(Ansatz.of(gates, 6, 2, "paper", None), "cuda")
    except Exception as error:
        warnings.warn(f"circuits run without the GPU's kernel, which failed here: {error}", stacklevel=2)
        return False
    return True


def _compare_with_cpu(ansatz: Ansatz, device: str) -> None:
    rng, shapes = (
        np.random.default_rng(0),
        ((3, len(ansatz.loads)), ansatz.shape, (3, len(ansatz.observables))),
    )
    inputs, angles, grad = arrays = [rng.standard_normal(shape, np.float32) for shape in shapes]
    found, states = variational.expectations(ansatz, inputs, angles, keep_states=True)
    wanted = found, *variational.gradients(ansatz, inputs, angles, states, grad)
    there = [torch.from_numpy(one).to(device) for one in arrays]
    own, kept = expectations(ansatz, there[0], there[1])
    for one, other in zip((own, *gradients(ansatz, there[0], there[1], kept, there[2])), wanted, strict=True):
        np.testing.assert_allclose(one.cpu().numpy(), other, atol=1e-4)


def expectations(ansatz: Ansatz, inputs: Tensor, angles: Tensor) -> tuple[Tensor, Tensor]:
    """Return the expectations and the states, each with a row for each sample. The states are transposed."""
    from flawlight.kernels import gpu_state

    variational.check_shapes(ansatz, inputs.shape, angles.shape)
    tables, samples, found = _tables(ansatz, angles.device), len(inputs), []
    states = angles.new_zeros(variational.state_size(ansatz), samples)
    states[0] = 1
    with torch.cuda.device_of(angles):
        fused = _fused(tables, _values(inputs, angles))
        for at in range(len(tables.bases)):
            tables.launch(gpu_state.apply, samples, states, fused, tables.bases, at)
        for paulis in tables.paulis.split(_OBSERVABLES_AT_ONCE):
            shares = angles.new_empty(tables.cells, len(paulis), samples)
            tables.launch(gpu_state.expect, samples, shares, states, paulis, len(paulis))
            found.append(shares.sum(dim=0))
    return torch.cat(found).T.clone(memory_format=torch.contiguous_format), states.T


def gradients(
    ansatz: Ansatz, inputs: Tensor, angles: Tensor, states: Tensor, grad: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the gradients for the inputs and for the angles, from the states that `expectations` gave."""
    from flawlight.kernels import gpu_state

    tables, samples, values = _tables(ansatz, angles.device), len(inputs), _values(inputs, angles)
    states = states.T.clone(memory_format=torch.contiguous_format)  # a second backward pass may need them
    backs, slopes = torch.empty_like(states), torch.zeros_like(values, dtype=torch.float64)
    torques = angles.new_empty(len(tables.bases), tables.size, 1 if tables.is_real else 3, samples)
    shares = angles.new_empty(tables.cells, *torques.shape[1:])
    with torch.cuda.device_of(angles):
        fused, paulis = _fused(tables, values), tables.paulis
        tables.launch(gpu_state.observe, samples, backs, grad.T.contiguous(), states, paulis, len(paulis))
        for at in reversed(range(len(tables.bases))):
            tables.launch(gpu_state.undo, samples, shares, states, backs, fused, tables.bases, at)
            torch.sum(shares, dim=0, out=torques[at])
        gpu_state.unfuse[_for_each_gate(tables, samples)](
            slopes, torques, values, *tables.turns, samples, tables.is_real, _BLOCK
        )
    for_inputs, for_angles = slopes.split([inputs.shape[1], angles.numel()])
    return (
        inputs.new_empty(inputs.shape).copy_(for_inputs.T),
        for_angles.sum(dim=1).view(angles.shape).to(angles.dtype),
    )


def _values(inputs: Tensor, angles: Tensor) -> Tensor:
    """Return the value of each slot for each sample."""
    return torch.cat([inputs.T, angles.reshape(-1, 1).expand(-1, len(inputs))]).contiguous()


def _fused(tables: _Tables, values: Tensor) -> Tensor:
    from flawlight.kernels import gpu_state

    samples = values.shape[1]
    fused = values.new_empty(len(tables.bases) * tables.size, 4, samples)
    gpu_state.fuse[_for_each_gate(tables, samples)](fused, values, *tables.turns, samples, _BLOCK)
    return fused


def _for_each_gate(tables: _Tables, samples: int) -> tuple[int]:
    """Return the blocks that give a thread to each gate of each sample."""
    return (len(tables.bases) * tables.size * -(-samples // _BLOCK),)


@lru_cache(maxsize=64)
def _tables(ansatz: Ansatz, device: torch.device) -> _Tables:
    plan, is_real = variational.plan_for(ansatz), ansatz.is_chain
    width = (variational.state_size(ansatz) // (1 if is_real else 2)).bit_length() - 1
    passes = passes_of(plan, width, _REAL_GATES if is_real else _COMPLEX_GATES)
    arrays = passes.gates, plan.slots, plan.rates, plan.axes, passes.bases, plan.paulis.astype("int32")
    *turns, bases, paulis = (torch.tensor(one, device=device) for one in arrays)
    return _Tables(tuple(turns), bases, paulis, is_real)
