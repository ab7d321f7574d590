"""Whole circuits as lists of common gates, which the Qiskit, OpenQASM and Quil adapters translate."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from flawlight.circuits.ansatz import Ansatz
from flawlight.circuits.circuit import Circuit, Gate
from flawlight.circuits.loaders import Loader


class Step(NamedTuple):
    name: Literal["x", "h", "cx", "cz", "ry", "rbs"]
    wires: tuple[int, ...]
    angle: float = 0.0
    slot: int | None = None
    """If set, the gate turns by `angle` times this entry of a row of values."""


@dataclass(frozen=True)
class Program:
    wires: int
    steps: tuple[Step, ...]

    @property
    def slots(self) -> int:
        return max((step.slot + 1 for step in self.steps if step.slot is not None), default=0)

    def filled(self, row: np.ndarray) -> "Program":
        steps = (
            s if s.slot is None else Step(s.name, s.wires, s.angle * float(row[s.slot])) for s in self.steps
        )
        return Program(self.wires, tuple(steps))

    def plain(self) -> "Program":
        """With each RBS gate as two CNOTs, two Hadamards and two rotations."""
        steps = []
        for step in self.steps:
            if step.name == "rbs":
                turns = [Step("ry", (wire,), -step.angle, step.slot) for wire in step.wires]
                h, cx = Step("h", step.wires[:1]), Step("cx", step.wires)
                steps += [h, cx, *turns, cx, h]
            else:
                steps.append(step)
        return Program(self.wires, tuple(steps))


def unary_program(circuit: Circuit, loader: Loader, signed: bool) -> Program:
    """A loader and then the layer. The slots are the loader's angles and then the layer's.

    The `signed` form has one more wire, the last. It interferes the output y with the uniform vector,
    so that P(ancilla 0, wire j) - P(ancilla 1, wire j) = y_j / sqrt(wires).
    """
    n, gates = circuit.wires, loader.gates
    body = [Step("rbs", gate, 1, slot) for slot, gate in enumerate(gates + circuit.gates)]
    if not signed:
        return Program(n, (Step("x", (loader.start,)), *body))
    uniform = [
        Step("rbs", gate, float(angle))
        for gate, angle in zip(gates, loader.angles(np.ones(n))[0], strict=True)
    ]
    undo = [step._replace(angle=-step.angle) for step in reversed(uniform)]
    h, cx = Step("h", (n,)), Step("cx", (n, loader.start))
    return Program(n + 1, (h, cx, *body, *undo, Step("x", (n,)), cx, *uniform, h))


def variational_program(ansatz: Ansatz) -> Program:
    """The slots are the input angles, and then the layers' angles by layer and wire."""
    n = ansatz.qubits

    def turns(layer: int) -> list[Step]:
        return [Step("ry", (wire,), 1, layer * n + wire) for wire in range(n)]

    steps = [Step("h", (wire,)) for wire in range(n)] + turns(0)
    for layer in range(1, ansatz.depth + 1):
        steps += [Step("h", (0,))] * ansatz.hadamard + [Step("cx", gate) for gate in ansatz.before]
        steps += turns(layer) + [Step("cx", gate) for gate in ansatz.after]
    return Program(n, tuple(steps))


def fbs_steps(gates: Iterable[Gate]) -> tuple[Step, ...]:
    """Fermionic beam splitters: RBS gates whose sine changes sign with each set wire between their two."""
    steps = []
    for slot, (i, j) in enumerate(gates):
        parity = [Step("cz", (between, i)) for between in range(min(i, j) + 1, max(i, j))]
        steps += [*parity, Step("rbs", (i, j), 1, slot), *parity]
    return tuple(steps)
