"""An orthogonal circuit's action on vectors, and its matrix, as differentiable functions of its angles."""

from collections.abc import Callable
from functools import lru_cache

# torch.export replaces math.pow while it traces, and Numba fails if that is when it first registers it.
import numba.core.typing.mathdecl
import numba.cpython.mathimpl  # noqa: F401
import numpy as np
import torch
from torch import Tensor

from flawlight.circuits.circuit import Circuit, moments
from flawlight.kernels import givens
from flawlight.kernels.blocks import BLOCK_WIRES, UNDO, blocks
from flawlight.nn.operators import Arrays, register_kernel

# Costs for one vector, forward and backward, in the time of one multiply-add of the kernel.
_GATE_COST = 14  # 4 forward, and 10 to undo the gate twice and take its derivative
_WIRE_COST = 150  # measured: regrouping vectors into strips and back
_MATRIX_COST = 1_000_000  # measured, once for all the vectors: the further torch calls that a matrix takes
_ENTRY_COST = 6  # three matrix products, at the half of the kernel's rate that was measured


def circuit_matrix(circuit: Circuit, angles: Tensor) -> Tensor:
    """Return the (outputs, inputs) matrix: by the compiled kernel on a CPU, and otherwise by plain torch.

    Raises:
        ValueError: If there is not one angle for each gate.
    """
    return _matrix(circuit, angles, _rotate)


def circuit_matrix_torch(circuit: Circuit, angles: Tensor) -> Tensor:
    """Return the same matrix by torch operations alone."""
    return _matrix(circuit, angles, _rotate_torch)


def apply_circuit(circuit: Circuit, angles: Tensor, x: Tensor) -> Tensor:
    """Return the outputs for `x` (..., inputs), by sending each vector through the gates."""
    vectors = x if x.dim() == 2 else x.reshape(-1, x.shape[-1])
    if len(circuit.inputs) < circuit.wires:
        empty = vectors.new_zeros(vectors.shape[0], circuit.wires)
        vectors = empty.index_copy(1, torch.tensor(circuit.inputs, device=x.device), vectors)
    y = _rotate(circuit.code, vectors, angles)
    if circuit.narrows:
        y = y.index_select(1, torch.tensor(circuit.outputs, device=x.device))
    return y if x.dim() == 2 else y.reshape(*x.shape[:-1], len(circuit.outputs))


def gates_are_faster(circuit: Circuit, vectors: int) -> bool:
    """Return whether `apply_circuit` takes less time for this many vectors than multiplying by the matrix."""
    inputs, outputs = len(circuit.inputs), len(circuit.outputs)
    through_gates = _GATE_COST * circuit.gate_count + _WIRE_COST * circuit.wires
    by_matrix = through_gates * min(inputs, outputs) + _ENTRY_COST * inputs * outputs * vectors + _MATRIX_COST
    return through_gates * vectors <= by_matrix


def _matrix(circuit: Circuit, angles: Tensor, rotate: Callable[[str, Tensor, Tensor], Tensor]) -> Tensor:
    """Send the narrow side's basis vectors through the gates: backwards, if that side is the output."""
    if angles.shape != (circuit.gate_count,):
        raise ValueError(f"the circuit has {circuit.gate_count} angles, not shape {tuple(angles.shape)}")
    narrow_side = circuit.outputs if circuit.narrows else circuit.inputs
    basis = torch.eye(len(narrow_side), circuit.wires, dtype=angles.dtype, device=angles.device)
    if narrow_side[-1] >= len(narrow_side):  # the wires are not simply the first ones
        basis.zero_().scatter_(1, torch.tensor(narrow_side, device=angles.device)[:, None], 1)
    if circuit.narrows:
        return rotate(UNDO + circuit.code, basis, angles)
    return rotate(circuit.code, basis, angles).T


def _rotate_torch(code: str, vectors: Tensor, angles: Tensor) -> Tensor:
    """Build a small dense matrix for every block at once, and then apply each round by one matrix product."""
    wires, sizes, turns = _dense_blocks(code, int(vectors.shape[1]))
    count, width = wires.shape
    rows = torch.eye(width, dtype=angles.dtype, device=angles.device).repeat(count, 1)
    cos, sin = angles.cos()[:, None], angles.sin()[:, None]
    for moment in turns:
        gates, i, j = torch.as_tensor(moment, device=angles.device)
        a, b, c, s = rows[i], rows[j], cos[gates], sin[gates]
        rows = rows.index_put((torch.cat([i, j]),), torch.cat([c * a + s * b, c * b - s * a]))
    state = torch.nn.functional.pad(vectors.T, (0, 0, 0, 1))  # a spare wire fills the smaller blocks
    places = torch.as_tensor(wires, device=angles.device)
    with torch.autocast("cuda" if angles.is_cuda else "cpu", enabled=False):
        for place, matrices in zip(
            places.split(sizes), rows.view(count, width, width).split(sizes), strict=True
        ):
            state = state.index_put((place,), matrices @ state[place])
    return state[:-1].T


@lru_cache(maxsize=256)
def _dense_blocks(code: str, spare: int) -> tuple[np.ndarray, list[int], list[np.ndarray]]:
    """Return the wires of each block, the blocks in each round, and the gates of all blocks by moment.

    A moment has shape (3, gates): each gate's index, and its two rows among the blocks' stacked matrices.
    """
    plan, width = blocks(code), min(BLOCK_WIRES, spare)
    names, block = np.unique(plan.rounds.astype(int) * spare + plan.leaders, return_inverse=True)
    used, slot = np.unique(block[:, None] * spare + plan.steps[:, 1:], return_inverse=True)
    owner, wire = np.divmod(used, spare)
    row = owner * width + np.arange(len(used)) - np.searchsorted(owner, owner)
    wires = np.full((len(names), width), spare)
    wires.flat[row] = wire
    steps = np.column_stack([plan.steps[:, 0], row[slot].reshape(-1, 2)])
    sizes = np.bincount(names // spare, minlength=1).tolist()
    return wires, sizes, [steps[moment].T.copy() for moment in moments(steps[:, 1:])]


def _forward(code: str, vectors: np.ndarray, angles: np.ndarray, keep: bool) -> Arrays:
    """The adjoint starts from a copy of the result, which the caller may change in place."""
    result = givens.rotated(code, vectors, angles, torch.get_num_threads())
    return result, result[:, : None if keep else 0].copy()


def _adjoint(
    code: str, vectors: np.ndarray, angles: np.ndarray, states: np.ndarray, grad: np.ndarray
) -> Arrays:
    return givens.gradients(code, states, angles, grad, torch.get_num_threads())


_rotate = register_kernel("rotate", _forward, _adjoint, _rotate_torch, lambda code, wires: (wires, wires))
