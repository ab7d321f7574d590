"""A native, differentiable simulator of the `noisy` back end, for variational circuits."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from flawlight.backends import Exact
from flawlight.backends.choosing import require_qiskit
from flawlight.circuits import Ansatz
from flawlight.errors import InputError
from flawlight.nn.binding import bound
from flawlight.nn.expectation import check_memory
from flawlight.nn.running import Binding
from flawlight.nn.variational import VariationalCircuit

if TYPE_CHECKING:
    from flawlight.backends.channels import Channels

_PAULIS = (((1, 0), (0, 1)), ((0, 1), (1, 0)), ((0, -1j), (1j, 0)), ((1, 0), (0, -1)))
_Z = 3  # its place among I, X, Y and Z


class NoiseBinding(Binding):
    """Gives a variational circuit the expectations that it has on the `noisy` back end."""

    def variational(self, ansatz: Ansatz, angles: Tensor, x: Tensor, exact: Tensor) -> Tensor:
        """Return the noisy expectations in place of the exact ones."""
        return noisy_expectations(ansatz, x, angles)


@contextmanager
def simulated_noise(network: nn.Module) -> Iterator[None]:
    """Inside the block, every `VariationalCircuit` has the gate noise of the `noisy` back end.

    Outputs are what that back end gives with endless shots and its readout error corrected. Gradients come by
    backpropagation, so a network can be trained through the noise. Qiskit compiles each circuit once.

    Args:
        network: A module that holds variational circuits, or one such circuit.

    Raises:
        InputError: If there is no variational circuit, Qiskit is not installed, or a circuit is too wide.

    Examples:
        >>> layer, x = VariationalCircuit(4, 8), torch.full((1, 4), 2.0)
        >>> with simulated_noise(layer):
        ...     noisy = layer(x)
        >>> bool((noisy.abs() < layer(x).abs()).all())
        True
    """
    with bound([network], NoiseBinding(Exact()), variational_layers(network)):
        yield


def variational_layers(network: nn.Module) -> list[str]:
    """Return the names of the network's variational circuits, or raise InputError if it has none."""
    names = [name for name, layer in network.named_modules() if isinstance(layer, VariationalCircuit)]
    if not names:
        raise InputError(
            "the model has no VariationalCircuit, and noise is simulated natively only for those"
        )
    return names


def noisy_expectations(ansatz: Ansatz, inputs: Tensor, angles: Tensor) -> Tensor:
    """Return <Z> on every wire under gate noise, for `inputs` (sample, data gate) as angles.

    The samples share all but their first gates. So each Z is carried backwards through the circuit once, and
    then meets every sample's product state. The cost hardly grows with the batch.
    """
    channels, qubits = _channels(ansatz, angles, ansatz.qubits), ansatz.qubits
    starts, blocks = _starts_and_blocks(channels, inputs, angles)
    observables = angles.new_zeros(4**qubits, qubits)
    observables[[_Z << 2 * (qubits - 1 - wire) for wire in channels.measured], range(qubits)] = 1
    observables = _evolved(observables, blocks.flip(0).mT, channels.pairs[::-1], qubits)
    left, right = _product(starts[:, : qubits // 2]), _product(starts[:, qubits // 2 :])
    halfway = (left @ observables.view(left.shape[1], -1)).unflatten(1, (-1, qubits))
    return (right[:, None] @ halfway)[:, 0]


def noisy_density_matrices(ansatz: Ansatz, inputs: Tensor, angles: Tensor) -> Tensor:
    """Return each sample's density matrix just before it is measured. Wire 0 is the top bit."""
    channels, qubits = _channels(ansatz, angles, len(inputs)), ansatz.qubits
    starts, blocks = _starts_and_blocks(channels, inputs, angles)
    state = _evolved(_product(starts).T.contiguous(), blocks, channels.pairs, qubits)
    state = torch.complex(state, torch.zeros_like(state))
    entries = state.new_tensor(_PAULIS).flatten(1).T / 2
    for wire in range(qubits):
        state = entries.expand(4**wire, 4, 4) @ state.view(4**wire, 4, -1)
    rows, columns = range(0, 2 * qubits, 2), range(1, 2 * qubits, 2)
    matrices = state.view(*[2] * 2 * qubits, -1).permute(*rows, *columns, -1)
    return matrices.reshape(1 << qubits, 1 << qubits, -1).movedim(-1, 0)


def _channels(ansatz: Ansatz, angles: Tensor, operators: int) -> "Channels":
    """Each operator has 4^qubits coefficients, and autograd keeps them after every CZ."""
    require_qiskit("simulating the noisy back end")
    from flawlight.backends.channels import noisy_channels

    channels = noisy_channels(ansatz)
    loaded_late = channels.rates[ansatz.qubits :, :, : len(ansatz.loads)].any()
    if loaded_late or ansatz.observables != Ansatz("ladder", ansatz.qubits, 0).observables:
        raise InputError(
            "noise is simulated natively only for a circuit that loads its input before any gate on two "
            'wires, and that measures Z on each wire; run this one with on_backend(network, "noisy")'
        )
    copies = 6 + len(channels.pairs) * (torch.is_grad_enabled() and angles.requires_grad)
    check_memory(ansatz, angles.element_size() << ansatz.qubits, operators * copies, angles.device)
    return channels


def _starts_and_blocks(channels: "Channels", inputs: Tensor, angles: Tensor) -> tuple[Tensor, Tensor]:
    """Return each wire's state (sample, wire, 4) before its first CZ, and each CZ with the runs after it."""
    qubits, loads = len(channels.measured), inputs.shape[1]
    fixed, rates, cz = (angles.new_tensor(one) for one in (channels.fixed, channels.rates, channels.cz))
    turns = rates[..., loads:] @ angles.flatten()
    first = _runs(
        fixed[:qubits], turns[:qubits] + torch.einsum("rks,bs->brk", rates[:qubits, :, :loads], inputs)
    )
    low, high = _runs(fixed, turns)[torch.as_tensor(channels.after)].unbind(1)
    blocks = torch.einsum("gac,gbd->gabcd", low, high).reshape(-1, 16, 16) @ cz
    return first[..., 0] + first[..., _Z], blocks  # |0><0| is (I + Z) / 2


def _runs(fixed: Tensor, turns: Tensor) -> Tensor:
    product = fixed[:, 0].expand(*turns.shape[:-1], 4, 4)
    for index, turn in enumerate(turns[..., None].unbind(-2)):
        i, x, y, z = product.unbind(-2)
        turned = [i, turn.cos() * x - turn.sin() * y, turn.sin() * x + turn.cos() * y, z]
        product = fixed[:, index + 1] @ torch.stack(turned, dim=-2)
    return product


def _product(wires: Tensor) -> Tensor:
    state = wires.new_ones(len(wires), 1)
    for wire in wires.unbind(1):
        state = (state[:, :, None] * wire[:, None]).flatten(1)
    return state


def _evolved(operators: Tensor, blocks: Tensor, pairs: list[tuple[int, int]], qubits: int) -> Tensor:
    """Apply each 16x16 block to its pair of wires. `operators` has shape (coefficient, operator)."""
    state = operators.view(*[4] * qubits, -1)
    for block, (low, high) in zip(blocks, pairs, strict=True):
        side_by_side = state.movedim(high, low + 1).reshape(4**low, 16, -1)
        state = torch.bmm(block.expand(4**low, 16, 16), side_by_side).view(state.shape).movedim(low + 1, high)
    return state.reshape(operators.shape)
