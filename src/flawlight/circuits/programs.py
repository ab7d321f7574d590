"""Whole circuits as lists of common gates, which the Qiskit, OpenQASM and Quil adapters translate."""

import itertools
from dataclasses import dataclass

import numpy as np

from flawlight.circuits.ansatz import Ansatz
from flawlight.circuits.circuit import Circuit
from flawlight.circuits.compound import fbs_steps
from flawlight.circuits.gates import ROTATIONS
from flawlight.circuits.loaders import Loader
from flawlight.circuits.steps import Step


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
        return Program(self.wires, _filled(self.steps, row))

    def plain(self) -> "Program":
        """Return the program with only gates on one wire, CNOTs and CZs."""
        return Program(self.wires, tuple(one for step in self.steps for one in step.plain()))


def unary_program(circuit: Circuit, loader: Loader, signed: bool) -> Program:
    """Return a loader and then the layer. The slots are the loader's angles and then the layer's.

    The `signed` form has one more wire, the last. It interferes the output y with the uniform vector,
    so that P(ancilla 0, state j) - P(ancilla 1, state j) = y_j / sqrt(states).
    """
    n, layer = circuit.wires, fbs_steps(circuit.gates, loader.states - 1)
    if loader.weight == 1:  # no wire between a gate's two can be set
        layer = tuple(step for step in layer if step.name == "rbs")
    if not signed:
        return Program(n, (*(Step("x", (wire,)) for wire in loader.first_wires), *loader.steps, *layer))
    uniform = _filled(loader.steps, loader.angles(np.ones(loader.states))[0])
    undo = [step._replace(angle=-step.angle) if step.angle else step for step in reversed(uniform)]
    h, cx = Step("h", (n,)), [Step("cx", (n, wire)) for wire in loader.first_wires]
    return Program(n + 1, (h, *cx, *loader.steps, *layer, *undo, Step("x", (n,)), *cx, *uniform, h))


def variational_program(ansatz: Ansatz) -> Program:
    """Return an ansatz's whole circuit. The slots are the data gates' angles, and then each layer's."""
    loads, angles, steps = itertools.count(), itertools.count(len(ansatz.loads)), []
    for name, *rest in ansatz.every_gate:
        if name == "data":
            steps.append(Step(rest[0], tuple(rest[1:-1]), 1, next(loads)))
        elif name in ROTATIONS:
            steps.append(Step(name, tuple(rest), 1, next(angles)))
        else:
            steps.append(Step(name, tuple(rest)))
    return Program(ansatz.qubits, tuple(steps))


def _filled(steps: tuple[Step, ...], row: np.ndarray) -> tuple[Step, ...]:
    return tuple(s if s.slot is None else Step(s.name, s.wires, s.angle * float(row[s.slot])) for s in steps)
