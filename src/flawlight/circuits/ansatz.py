"""Variational circuits: the second paper's four, and any list of gates."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal, get_args

from flawlight.circuits.circuit import Gate

AnsatzName = Literal["dressed", "real-amplitude", "bellman", "ladder"]

Operation = tuple[Any, ...]
"""A gate's name and then its wires, such as ``("cx", 0, 1)``."""

GATE_WIRES = {"x": 1, "h": 1, "ry": 1, "cx": 2, "cz": 2, "rbs": 2}
"""The supported gates, and how many wires each takes. All are real, which halves the state's memory."""

ROTATIONS = ("ry", "rbs")
"""The gates that take an angle."""


@dataclass(frozen=True)
class Ansatz:
    """H and RY(input) on every wire, `depth` equal layers, and then <Z> on every wire.

    A named layer is: H on wire 0 if `hadamard`, the CNOTs `before`, RY on every wire, the CNOTs `after`.
    A CNOT is (control, target). `Ansatz.of` also takes a list of gates.

    Args:
        name: One of the paper's four, or "own" for the gates in `own`.
        qubits: The number of wires.
        depth: How many times the layer is repeated, each time with new angles.
        own: The gates of one layer, if the name is "own".

    Raises:
        ValueError: If the name or a gate is unknown, or a gate's wires do not exist.

    Examples:
        >>> Ansatz("dressed", qubits=5, depth=1).before
        ((0, 1), (2, 3), (1, 2), (3, 4))
        >>> Ansatz.of([("ry", 0), ("cz", 0, 1), ("rbs", 0, 1)], qubits=2, depth=3).shape
        (3, 2)
    """

    name: AnsatzName | Literal["own"]
    qubits: int
    depth: int
    own: tuple[Operation, ...] = ()

    def __post_init__(self) -> None:
        if self.name not in (("own",) if self.own else get_args(AnsatzName)):
            raise ValueError(
                f"unknown ansatz {self.name!r}: choose from {', '.join(get_args(AnsatzName))}, "
                "or give a list of one or more gates"
            )
        if self.qubits < 1 or self.depth < 0:
            raise ValueError(
                f"qubits must be 1 or more and depth 0 or more, not {self.qubits} and {self.depth}"
            )
        object.__setattr__(self, "own", tuple(_checked(gate, self.qubits) for gate in self.own))
        _ = self.code  # torch.compile can read a cached property, but cannot compute one

    @staticmethod
    def of(ansatz: AnsatzName | Sequence[Operation], qubits: int, depth: int) -> "Ansatz":
        """Return the ansatz with this name, or with these gates in each layer."""
        if isinstance(ansatz, str):
            return Ansatz(ansatz, qubits, depth)
        return Ansatz("own", qubits, depth, tuple(ansatz))

    @cached_property
    def code(self) -> str:
        """The ansatz as text, which a torch operator can take and an exported program can store."""
        return json.dumps([self.name, int(self.qubits), int(self.depth), self.own])

    @cached_property
    def gates(self) -> tuple[Operation, ...]:
        """The gates of one layer, in time order."""
        return self.own or (
            *[("h", 0)] * self.hadamard,
            *(("cx", *pair) for pair in self.before),
            *(("ry", wire) for wire in range(self.qubits)),
            *(("cx", *pair) for pair in self.after),
        )

    @cached_property
    def shape(self) -> tuple[int, int]:
        """The shape of the angles: the layers, and the rotations in each."""
        return self.depth, sum(name in ROTATIONS for name, *_ in self.gates)

    @property
    def hadamard(self) -> bool:
        """Whether a named layer starts with H on wire 0."""
        return self.name == "bellman"

    @property
    def before(self) -> tuple[Gate, ...]:
        """The CNOTs before a named layer's rotations."""
        chain = tuple((wire, wire + 1) for wire in range(self.qubits - 1))
        if self.name == "dressed":
            return chain[::2] + chain[1::2]
        if self.name == "real-amplitude":  # equal to a CNOT from every wire to every earlier one
            return tuple((control, target) for target, control in reversed(chain))
        return chain

    @property
    def after(self) -> tuple[Gate, ...]:
        """The CNOTs after a named layer's rotations."""
        return self.before[::-1] if self.name == "bellman" else ()


@lru_cache(maxsize=64)
def decoded_ansatz(code: str) -> Ansatz:
    """Return the ansatz that a `code` stands for."""
    return Ansatz(*json.loads(code))


def _checked(gate: Any, qubits: int) -> Operation:
    if not isinstance(gate, tuple | list) or not gate or str(gate[0]).lower() not in GATE_WIRES:
        raise ValueError(
            f"{gate!r} is not a supported gate: give one of {', '.join(GATE_WIRES)} and then its wires, "
            "such as ('cx', 0, 1)"
        )
    name, wires = gate[0].lower(), gate[1:]
    if len(wires) != GATE_WIRES[name] or len(set(wires) & set(range(qubits))) != len(wires):
        wanted = "one wire" if GATE_WIRES[name] == 1 else "two different wires"
        raise ValueError(f"the gate {gate!r} needs {wanted} from 0 to {qubits - 1}, and nothing else")
    return name, *map(int, wires)
