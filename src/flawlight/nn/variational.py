"""The second paper's quantum layer."""

import math

import torch
from torch import Tensor, nn

from flawlight.circuits import Ansatz, AnsatzName
from flawlight.errors import InputError
from flawlight.nn.expectation import z_expectations
from flawlight.nn.running import Binding

MOST_QUBITS = 30


class VariationalCircuit(nn.Module):
    """Maps (..., qubits) features to the Z expectation of each wire.

    A feature x enters as RY(pi/2 tanh x) after an H. `angles` is (depth, qubits).

    >>> layer = VariationalCircuit(qubits=8, depth=8, ansatz="dressed")
    >>> layer.angles.shape, layer(torch.ones(5, 8)).shape
    (torch.Size([8, 8]), torch.Size([5, 8]))
    """

    binding: Binding | None = None

    def __init__(
        self,
        qubits: int,
        depth: int,
        ansatz: AnsatzName = "dressed",
        *,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        if qubits > MOST_QUBITS:
            raise InputError(
                f"a state of {qubits} qubits would not fit in memory: the limit is {MOST_QUBITS}"
            )
        self.circuit = Ansatz(ansatz, qubits, depth)
        self.qubits, self.depth, self.ansatz = qubits, depth, ansatz
        self.angles = nn.Parameter(torch.empty(depth, qubits, device=device, dtype=dtype))
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self, generator: torch.Generator | None = None) -> None:
        """Draw small angles from `generator`, or from torch's global one."""
        if not self.angles.is_meta:
            self.angles.copy_(0.01 * torch.randn(self.angles.shape, generator=generator, device="cpu"))

    def forward(self, x: Tensor) -> Tensor:
        if x.shape[-1:] != (self.qubits,):
            raise ValueError(f"the circuit takes {self.qubits} features, not shape {tuple(x.shape)}")
        dtype = torch.promote_types(x.dtype, self.angles.dtype)
        inputs = math.pi / 2 * x.reshape(-1, self.qubits).to(dtype).tanh()
        z = z_expectations(self.circuit, inputs, self.angles.to(dtype))
        return (
            self.binding.variational(self.circuit, self.angles, inputs, z) if self.binding else z
        ).reshape(x.shape)

    def extra_repr(self) -> str:
        return f"qubits={self.qubits}, depth={self.depth}, ansatz={self.ansatz!r}"
