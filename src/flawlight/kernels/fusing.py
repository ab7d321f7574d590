"""Any circuit as a short list of turns of one qubit, for the complex kernel.

The gates on a wire between two CNOTs are fused into one. A CNOT moves no amplitude: it only changes where the
wires are found in an amplitude's index. Wire w then holds the parity of ``index & reads[w]``, and is flipped,
with no other wire, by ``index ^ flips[w]``.
"""

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from operator import xor
from typing import NamedTuple

import numpy as np

from flawlight.circuits.programs import Program
from flawlight.circuits.steps import Step
from flawlight.kernels.simd import LANE_BITS

AXES = {"x": (1, 0, 0), "y": (0, 1, 0), "z": (0, 0, 1), "h": (0.5**0.5, 0, 0.5**0.5)}
AXES |= {"rx": AXES["x"], "ry": AXES["y"], "rz": AXES["z"], "s": AXES["z"], "t": AXES["z"]}
"""Up to a phase that no measurement sees, each gate on one wire is a turn about this axis."""

_FIXED_ANGLES = dict.fromkeys("xyzh", math.pi) | {"s": math.pi / 2, "t": math.pi / 4}


class Plan(NamedTuple):
    """What the complex kernel needs to know of a circuit and its observables."""

    width: int
    """The bits of an amplitude's index, which fill at least one vector."""
    axes: np.ndarray
    """(turn, 3)."""
    slots: np.ndarray
    """Each turn's angle is its rate times this one of the values, or times 1 if the slot is -1."""
    rates: np.ndarray
    gates: np.ndarray
    """(gate, 4): its first turn, the turn after its last, and its wire's flips and reads."""
    paulis: np.ndarray
    """(observable, 3): its flips, its reads, and the number of Ys in it."""


def fused(program: Program) -> Iterator[Step | list[Step]]:
    """Yield the program as CNOTs, and as lists of turns of one wire that have their true angles."""
    waiting: dict[int, list[Step]] = {}
    for step in program.plain().steps:
        h = Step("h", step.wires[1:])
        for one in [h, Step("cx", step.wires), h] if step.name == "cz" else [step]:
            if one.name == "cx":
                yield from filter(None, [waiting.pop(wire, None) for wire in one.wires])
                yield one
                continue
            turns = waiting.setdefault(one.wires[0], [])
            if one.name == "h" and turns and turns[-1].name == "h":  # as between two CZs on one wire
                turns.pop()
            else:
                turns.append(one._replace(angle=_FIXED_ANGLES.get(one.name, one.angle)))
    yield from filter(None, waiting.values())


def plan_of(program: Program, observables: Sequence[str]) -> Plan:
    """Return the plan for a `program` and its `observables`, each with a Pauli letter for every wire."""
    flips = [1 << wire for wire in range(program.wires)]
    reads, gates, turns = flips.copy(), [], list[Step]()
    for one in fused(program):
        if isinstance(one, Step):
            control, target = one.wires
            flips[control] ^= flips[target]
            reads[target] ^= reads[control]
        else:
            (wire,) = one[0].wires
            gates.append((len(turns), len(turns) + len(one), flips[wire], reads[wire]))
            turns += one

    def joined(masks: list[int], observable: str, letters: str) -> int:
        return reduce(xor, (mask for mask, one in zip(masks, observable, strict=True) if one in letters), 0)

    paulis = [(joined(flips, one, "XY"), joined(reads, one, "YZ"), one.count("Y")) for one in observables]
    return Plan(
        max(program.wires, LANE_BITS),
        np.array([AXES[one.name] for one in turns], float).reshape(-1, 3),
        np.array([-1 if one.slot is None else one.slot for one in turns], np.int64),
        np.array([one.angle for one in turns], float),
        np.array(gates, np.int64).reshape(-1, 4),
        np.array(paulis, np.int64).reshape(-1, 3),
    )
