"""A program as OpenQASM 3 or Quil. Wire k is measured into bit k."""

from collections.abc import Callable, Sequence

from flawlight.circuits.gates import ROTATIONS
from flawlight.circuits.programs import Program
from flawlight.circuits.steps import Step

Names = Sequence[tuple[str, int]]
"""For each open slot, the name of a vector of free parameters and an index into it."""


def vector_sizes(names: Names) -> dict[str, int]:
    """Return the length of each vector that the `names` use."""
    return {vector: 1 + max(at for one, at in names if one == vector) for vector in dict(names)}


def qasm_text(program: Program, measure: bool, names: Names = ()) -> str:
    """Return the program as OpenQASM 3, with or without a measurement of every wire."""
    lines = ["OPENQASM 3.0;", 'include "stdgates.inc";']
    lines += [f"input float[64] {vector}_{at};" for vector, at in dict.fromkeys(names)]
    lines.append(f"qubit[{program.wires}] q;")
    for step in program.plain().steps:
        angle = _angle(step, lambda slot: "{}_{}".format(*names[slot]))
        lines.append(f"{step.name}{angle} {', '.join(f'q[{wire}]' for wire in step.wires)};")
    return "\n".join(lines + [f"bit[{program.wires}] c;", "c = measure q;"] * measure) + "\n"


def quil_text(program: Program, measure: bool, names: Names = ()) -> str:
    """Return the program as Quil, with or without a measurement of every wire."""
    lines = [f"DECLARE ro BIT[{program.wires}]"] * measure
    lines += [f"DECLARE {vector} REAL[{size}]" for vector, size in vector_sizes(names).items()]
    for step in program.plain().steps:
        name = "CNOT" if step.name == "cx" else step.name.upper()
        angle = _angle(step, lambda slot: "{}[{}]".format(*names[slot]))
        lines.append(f"{name}{angle} {' '.join(map(str, step.wires))}")
    return "\n".join(lines + [f"MEASURE {wire} ro[{wire}]" for wire in range(program.wires)] * measure) + "\n"


def _angle(step: Step, named: Callable[[int], str]) -> str:
    if step.name not in ROTATIONS:
        return ""
    if step.slot is None:
        return f"({step.angle!r})"
    return f"({named(step.slot)})" if step.angle == 1 else f"({float(step.angle)!r}*{named(step.slot)})"
