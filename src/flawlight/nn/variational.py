"""The second paper's quantum layer, which also takes any other circuit."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from flawlight.circuits.ansatz import Ansatz, AnsatzName, Encoding
from flawlight.circuits.gates import Observable, Operation
from flawlight.errors import InputError
from flawlight.nn.base import CircuitLayer
from flawlight.nn.expectation import expectations

MOST_QUBITS = 30


class VariationalCircuit(CircuitLayer):
    """Maps (..., features) to the expectations of a circuit's observables, by default Z on each wire.

    The encoding loads the input, and the ansatz's layer then follows `depth` times. `angles` has a row for
    each layer, with one angle for each rotation in it that is not a data gate.

    Args:
        qubits: The number of wires.
        depth: The number of layers.
        ansatz: "dressed", "real-amplitude", "bellman" or "ladder", or the gates of one layer, such as
            ``[("ry", 0), ("cx", 0, 1)]``. The fixed gates are x, y, z, h, s, t, cx, cz and swap, and the
            rotations are rx, ry, rz, crx, cry, crz, rzz and rbs. A data gate such as
            ``("data", "rx", 0, 2)`` turns wire 0 by feature 2 of the input, as it is.
        encoding: "paper" is H and then RY(pi/2 tanh x) on each wire, and "rx", "ry" or "rz" turns each wire
            by its feature. It can also be a list of fixed gates and data gates, or None.
        observables: Products of Paulis, such as ``["Z0", "X0 Y2"]`` or ``["ZII", "XIY"]``.
        device: Where the angles are made.
        dtype: Their type.

    Raises:
        ValueError: If the ansatz, a gate or an observable is unknown, or there are more than 30 qubits.

    Examples:
        >>> layer = VariationalCircuit(qubits=8, depth=8, ansatz="dressed")
        >>> layer.angles.shape, layer(torch.ones(5, 8)).shape
        (torch.Size([8, 8]), torch.Size([5, 8]))
        >>> gates = [("data", "rx", 0, 0), ("rz", 0), ("crx", 0, 1)]
        >>> layer = VariationalCircuit(2, 3, gates, encoding=None, observables=["Z0", "X0 Y1", "YY"])
        >>> layer.angles.shape, layer(torch.ones(5, 1)).shape
        (torch.Size([3, 2]), torch.Size([5, 3]))
    """

    circuit: Ansatz

    def __init__(
        self,
        qubits: int,
        depth: int,
        ansatz: AnsatzName | Sequence[Operation] = "dressed",
        *,
        encoding: Encoding = "paper",
        observables: Sequence[Observable] | None = None,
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
        self.circuit = Ansatz.of(ansatz, qubits, depth, encoding, observables)
        self.qubits, self.depth, self.ansatz = qubits, depth, ansatz
        self.in_features, self.out_features = self.circuit.features, len(self.circuit.observables)
        self.angles = nn.Parameter(torch.empty(self.circuit.shape, device=device, dtype=dtype))
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self, generator: torch.Generator | None = None) -> None:
        """Draw small angles from `generator`, or from torch's global one."""
        if not self.angles.is_meta:
            self.angles.copy_(0.01 * torch.randn(self.angles.shape, generator=generator, device="cpu"))

    def forward(self, x: Tensor) -> Tensor:
        """Map (..., in_features) to (..., out_features) expectations, from -1 to 1."""
        angles: Tensor = self.angles
        if x.dtype != angles.dtype:
            dtype = torch.promote_types(x.dtype, angles.dtype)
            x, angles = x.to(dtype), angles.to(dtype)
        inputs = self.loaded(x)
        z = expectations(self.circuit, inputs, angles)
        z = self.binding.variational(self.circuit, angles, inputs, z) if self.binding else z
        return z if x.dim() == 2 else z.reshape(*x.shape[:-1], self.out_features)

    def loaded(self, x: Tensor) -> Tensor:
        """Return the angle of each data gate in time order, with a row for each input in `x`.

        Raises:
            ValueError: If the inputs have the wrong number of features.
        """
        if x.shape[-1:] != (self.in_features,):
            raise ValueError(f"the circuit takes {self.in_features} features, not shape {tuple(x.shape)}")
        x, squashed = x if x.dim() == 2 else x[None].flatten(0, -2), self.circuit.squashed
        if len(self.circuit.loads) == squashed:
            return math.pi / 2 * x.tanh()
        further = x[:, list(self.circuit.loads[squashed:])]
        return torch.cat([math.pi / 2 * x[:, :squashed].tanh(), further], dim=1) if squashed else further

    def extra_repr(self) -> str:
        """Return the layer's settings, for printing."""
        ansatz = f"[{len(self.circuit.own)} gates]" if self.circuit.own else repr(self.ansatz)
        sides = f", {self.in_features} to {self.out_features} features" * (not self.circuit.is_chain)
        return f"qubits={self.qubits}, depth={self.depth}, ansatz={ansatz}{sides}"
