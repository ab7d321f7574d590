"""Variational circuits: the second paper's four, and any list of gates."""

import itertools
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal, get_args

from flawlight.circuits.circuit import Gate
from flawlight.circuits.gates import ROTATIONS, Observable, Operation, checked_gate, checked_observable

AnsatzName = Literal["dressed", "real-amplitude", "bellman", "ladder"]
Encoding = Literal["paper", "rx", "ry", "rz"] | Sequence[Operation] | None


@dataclass(frozen=True)
class Ansatz:
    """An encoding of the input, `depth` equal layers, and the observables that are measured.

    `Ansatz.of` makes one from the forms that `VariationalCircuit` takes.

    Args:
        name: One of the paper's four, or "own" for the gates in `own`.
        qubits: The number of wires.
        depth: How many times the layer is repeated, each time with new angles.
        own: The gates of one layer, if the name is "own".
        encoding: The gates before the first layer, or "paper" for H and RY(pi/2 tanh x) on every wire.
        observables: A Pauli letter for every wire in each. With none, Z is measured on each wire.

    Raises:
        ValueError: If the name, a gate or an observable is unknown, or its wires do not exist.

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
    encoding: Literal["paper"] | tuple[Operation, ...] = "paper"
    observables: tuple[str, ...] = ()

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
        paulis = tuple(checked_observable(one, self.qubits) for one in self.observables)
        object.__setattr__(self, "own", tuple(checked_gate(gate, self.qubits) for gate in self.own))
        object.__setattr__(self, "encoding", _checked_encoding(self.encoding, self.qubits))
        object.__setattr__(self, "observables", paulis or _z_on_each(self.qubits))
        _ = self.code, self.loads, self.features  # torch.compile reads a cached property, but computes none

    @staticmethod
    def of(
        ansatz: AnsatzName | Sequence[Operation],
        qubits: int,
        depth: int,
        encoding: Encoding = "paper",
        observables: Sequence[Observable] | None = None,
    ) -> "Ansatz":
        """Return the ansatz with this name, or with these gates in each layer."""
        if isinstance(observables, str) or (observables is not None and not len(observables)):
            raise ValueError(
                f"observables must be a list of one or more, such as ['Z0'], not {observables!r}"
            )
        rest: tuple[Any, Any] = encoding, observables or ()
        if isinstance(ansatz, str):
            return Ansatz(ansatz, qubits, depth, (), *rest)
        return Ansatz("own", qubits, depth, tuple(ansatz), *rest)

    @cached_property
    def code(self) -> str:
        """The ansatz as text, which a torch operator can take and an exported program can store."""
        sizes = int(self.qubits), int(self.depth)
        return json.dumps([self.name, *sizes, self.own, self.encoding, self.observables])

    @cached_property
    def gates(self) -> tuple[Operation, ...]:
        """The gates of one layer, in time order."""
        chain = [("cx", wire, wire + 1) for wire in range(self.qubits - 1)]
        turns = [("ry", wire) for wire in range(self.qubits)]
        named: dict[str, Sequence[Operation]] = {
            "own": self.own,
            "dressed": [*chain[::2], *chain[1::2], *turns],
            # This equals a CNOT from every wire to every earlier one.
            "real-amplitude": [*(("cx", high, low) for _, low, high in chain[::-1]), *turns],
            "bellman": [("h", 0), *chain, *turns, *chain[::-1]],
            "ladder": [*chain, *turns],
        }
        return tuple(named[self.name])

    @cached_property
    def every_gate(self) -> tuple[Operation, ...]:
        """The gates of the encoding and of all the layers, in time order."""
        wires = range(self.qubits)
        paper = *(("h", wire) for wire in wires), *(("data", "ry", wire, wire) for wire in wires)
        return (paper if self.encoding == "paper" else self.encoding) + self.gates * self.depth

    @cached_property
    def loads(self) -> tuple[int, ...]:
        """The feature that each data gate takes, in time order. The first `squashed` take pi/2 tanh of it."""
        return tuple(gate[-1] for gate in self.every_gate if gate[0] == "data")

    @property
    def squashed(self) -> int:
        """The number of data gates in the paper's encoding, if that is used."""
        return self.qubits if self.encoding == "paper" else 0

    @cached_property
    def features(self) -> int:
        """The length of an input."""
        return max(self.loads, default=-1) + 1

    @cached_property
    def shape(self) -> tuple[int, int]:
        """The shape of the angles: the layers, and the rotations in each."""
        return self.depth, sum(name in ROTATIONS for name, *_ in self.gates)

    @cached_property
    def is_chain(self) -> bool:
        """Whether it has the form of the paper's four, for which there is a faster, real kernel.

        A layer is then: H on wire 0 if `hadamard`, the CNOTs `before`, RY on every wire, the CNOTs `after`.
        The CNOTs all point one way, which is away from wire 0 if that has an H.
        """
        form = (
            *[("h", 0)] * self.hadamard,
            *(("cx", *pair) for pair in self.before),
            *(("ry", wire) for wire in range(self.qubits)),
            *(("cx", *pair) for pair in self.after),
        )
        ways = {control < target for control, target in self.before + self.after + ((0, 1),) * self.hadamard}
        frame = self.encoding == "paper" and self.observables == _z_on_each(self.qubits)
        return frame and self.gates == form and len(ways) < 2

    @property
    def hadamard(self) -> bool:
        """Whether a layer starts with H on wire 0."""
        return self.gates[0] == ("h", 0)

    @property
    def before(self) -> tuple[Gate, ...]:
        """The CNOTs, as (control, target), with which a layer starts, after any such H."""
        return _leading_cnots(self.gates[self.hadamard :])

    @property
    def after(self) -> tuple[Gate, ...]:
        """The CNOTs with which a layer ends."""
        return _leading_cnots(self.gates[::-1])[::-1]


@lru_cache(maxsize=64)
def decoded_ansatz(code: str) -> Ansatz:
    """Return the ansatz that a `code` stands for."""
    return Ansatz(*json.loads(code))


def _leading_cnots(gates: Sequence[Operation]) -> tuple[Gate, ...]:
    return tuple(gate[1:] for gate in itertools.takewhile(lambda gate: gate[0] == "cx", gates))


def _z_on_each(qubits: int) -> tuple[str, ...]:
    return tuple("I" * wire + "Z" + "I" * (qubits - 1 - wire) for wire in range(qubits))


def _checked_encoding(encoding: Encoding, qubits: int) -> str | tuple[Operation, ...]:
    if isinstance(encoding, str):
        if encoding.lower() not in ("paper", *ROTATIONS[:3]):
            raise ValueError(
                f"unknown encoding {encoding!r}: choose paper, rx, ry, rz, None or a list of gates"
            )
        if encoding.lower() == "paper":
            return "paper"
        encoding = [("data", encoding, wire, wire) for wire in range(qubits)]
    gates = tuple(checked_gate(gate, qubits) for gate in encoding or ())
    for gate in gates:
        if gate[0] in ROTATIONS:
            raise ValueError(
                f"an encoding learns no angles: move {gate!r} to the ansatz, or make it a data gate"
            )
    return gates
