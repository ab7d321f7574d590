"""Whole circuits as lists of common gates, which the Qiskit, OpenQASM and Quil adapters translate."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from flawlight.circuits.ansatz import ROTATIONS, Ansatz
from flawlight.circuits.circuit import Circuit, Gate
from flawlight.circuits.loaders import Loader


class Step(NamedTuple):
    """One gate of a program."""

    name: Literal["x", "h", "cx", "cz", "ry", "rbs"]
    wires: tuple[int, ...]
    angle: float = 0.0
    slot: int | None = None
    """If set, the gate turns by `angle` times this entry of a row of values."""


@dataclass(frozen=True)
class Program:
    """Gates in time order, on wires that all start at 0. An angle may be left open as a slot."""

    wires: int
    steps: tuple[Step, ...]

    @property
    def slots(self) -> int:
        """How many values a row needs."""
        return max((step.slot + 1 for step in self.steps if step.slot is not None), default=0)

    def filled(self, row: np.ndarray) -> "Program":
        """Return the program with each slot's angle taken from the row."""
        steps = (
            s if s.slot is None else Step(s.name, s.wires, s.angle * float(row[s.slot])) for s in self.steps
        )
        return Program(self.wires, tuple(steps))

    def plain(self) -> "Program":
        """Return the program with each RBS gate as two CNOTs, two Hadamards and two rotations."""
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
    """Return a loader and then the layer. The slots are the loader's angles and then the layer's.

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
    """Return an ansatz's whole circuit. The slots are the input angles, and then each layer's angles."""
    wires, slots = range(ansatz.qubits), itertools.count()
    gates = [*((name, wire) for name in ("h", "ry") for wire in wires), *ansatz.gates * ansatz.depth]
    steps = (
        Step(name, tuple(on), 1, next(slots)) if name in ROTATIONS else Step(name, tuple(on))
        for name, *on in gates
    )
    return Program(ansatz.qubits, tuple(steps))


def fbs_steps(gates: Iterable[Gate]) -> tuple[Step, ...]:
    """Return fermionic beam splitters: RBS gates whose sine is negated by each set wire that they span."""
    steps = []
    for slot, (i, j) in enumerate(gates):
        parity = [Step("cz", (between, i)) for between in range(min(i, j) + 1, max(i, j))]
        steps += [*parity, Step("rbs", (i, j), 1, slot), *parity]
    return tuple(steps)
