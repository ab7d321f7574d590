"""The second paper's variational circuits."""

from dataclasses import dataclass
from typing import Literal, get_args

from flawlight.circuits.circuit import Gate

AnsatzName = Literal["dressed", "real-amplitude", "bellman", "ladder"]


@dataclass(frozen=True)
class Ansatz:
    """H and RY(input) on every wire, `depth` equal layers, and then <Z> on every wire.

    A layer is: H on wire 0 if `hadamard`, the CNOTs `before`, RY on every wire, the CNOTs `after`.
    A CNOT is (control, target).

    >>> Ansatz("dressed", qubits=5, depth=1).before
    ((0, 1), (2, 3), (1, 2), (3, 4))
    """

    name: AnsatzName
    qubits: int
    depth: int

    def __post_init__(self) -> None:
        if self.name not in get_args(AnsatzName):
            raise ValueError(f"unknown ansatz {self.name!r}: choose from {', '.join(get_args(AnsatzName))}")
        if self.qubits < 1 or self.depth < 0:
            raise ValueError(
                f"qubits must be 1 or more and depth 0 or more, not {self.qubits} and {self.depth}"
            )

    @property
    def hadamard(self) -> bool:
        return self.name == "bellman"

    @property
    def before(self) -> tuple[Gate, ...]:
        chain = tuple((wire, wire + 1) for wire in range(self.qubits - 1))
        if self.name == "dressed":
            return chain[::2] + chain[1::2]
        if self.name == "real-amplitude":  # equal to a CNOT from every wire to every earlier one
            return tuple((control, target) for target, control in reversed(chain))
        return chain

    @property
    def after(self) -> tuple[Gate, ...]:
        return self.before[::-1] if self.name == "bellman" else ()
