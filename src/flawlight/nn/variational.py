"""The second paper's quantum layer."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from flawlight.circuits.ansatz import Ansatz, AnsatzName, Operation
from flawlight.errors import InputError
from flawlight.nn.base import CircuitLayer
from flawlight.nn.expectation import z_expectations

MOST_QUBITS = 30


class VariationalCircuit(CircuitLayer):
    """Maps (..., qubits) features to the Z expectation of each wire.

    A feature x enters as RY(pi/2 tanh x) after an H. The ansatz's layer then follows `depth` times. `angles`
    has a row for each layer, with one angle for each rotation in it.

    Args:
        qubits: The number of wires, and so of input and output features.
        depth: The number of layers.
        ansatz: "dressed", "real-amplitude", "bellman" or "ladder", or the gates of one layer, such as
            ``[("ry", 0), ("cx", 0, 1)]``. The gates are x, h, ry, cx, cz and rbs.
        device: Where the angles are made.
        dtype: Their type.

    Raises:
        ValueError: If the ansatz or one of its gates is unknown, or there are more than 30 qubits.

    Examples:
        >>> layer = VariationalCircuit(qubits=8, depth=8, ansatz="dressed")
        >>> layer.angles.shape, layer(torch.ones(5, 8)).shape
        (torch.Size([8, 8]), torch.Size([5, 8]))
    """

    circuit: Ansatz

    def __init__(
        self,
        qubits: int,
        depth: int,
        ansatz: AnsatzName | Sequence[Operation] = "dressed",
        *,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        if qubits > MOST_QUBITS:
            raise InputError(
                f"a state of {qubits} qubits would not fit in memory: the limit is {MOST_QUBITS}"
            )
        if not ansatz:
            raise ValueError("the ansatz is empty: give a name, or one or more gates such as [('ry', 0)]")
        self.circuit = Ansatz.of(ansatz, qubits, depth)
        self.qubits, self.depth, self.ansatz = qubits, depth, ansatz
        self.angles = nn.Parameter(torch.empty(self.circuit.shape, device=device, dtype=dtype))
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self, generator: torch.Generator | None = None) -> None:
        """Draw small angles from `generator`, or from torch's global one."""
        if not self.angles.is_meta:
            self.angles.copy_(0.01 * torch.randn(self.angles.shape, generator=generator, device="cpu"))

    def forward(self, x: Tensor) -> Tensor:
        """Map (..., qubits) to expectations of the same shape, from -1 to 1."""
        if x.shape[-1:] != (self.qubits,):
            raise ValueError(f"the circuit takes {self.qubits} features, not shape {tuple(x.shape)}")
        if x.dim() != 2:
            return self.forward(x.reshape(-1, self.qubits)).reshape(x.shape)
        angles: Tensor = self.angles
        if x.dtype != angles.dtype:
            dtype = torch.promote_types(x.dtype, angles.dtype)
            x, angles = x.to(dtype), angles.to(dtype)
        inputs = math.pi / 2 * x.tanh()
        z = z_expectations(self.circuit, inputs, angles)
        return self.binding.variational(self.circuit, angles, inputs, z) if self.binding else z

    def extra_repr(self) -> str:
        """Return the layer's settings, for printing."""
        ansatz = f"[{len(self.circuit.own)} gates]" if self.circuit.own else repr(self.ansatz)
        return f"qubits={self.qubits}, depth={self.depth}, ansatz={ansatz}"
