"""A program with its angles filled in, as OpenQASM 3 or Quil. Wire k is measured into bit k."""

from flawlight.circuits.programs import Program

_QUIL = {"x": "X", "h": "H", "cx": "CNOT", "cz": "CZ", "ry": "RY"}


def qasm_text(program: Program, measure: bool) -> str:
    """Return the program as OpenQASM 3, with or without a measurement of every wire."""
    lines = ["OPENQASM 3.0;", 'include "stdgates.inc";', f"qubit[{program.wires}] q;"]
    for name, wires, angle, _ in program.plain().steps:
        lines.append(f"{name}{f'({angle!r})' * (name == 'ry')} {', '.join(f'q[{wire}]' for wire in wires)};")
    return "\n".join(lines + [f"bit[{program.wires}] c;", "c = measure q;"] * measure) + "\n"


def quil_text(program: Program, measure: bool) -> str:
    """Return the program as Quil, with or without a measurement of every wire."""
    lines = [f"DECLARE ro BIT[{program.wires}]"] * measure
    for name, wires, angle, _ in program.plain().steps:
        lines.append(f"{_QUIL[name]}{f'({angle!r})' * (name == 'ry')} {' '.join(map(str, wires))}")
    return "\n".join(lines + [f"MEASURE {wire} ro[{wire}]" for wire in range(program.wires)] * measure) + "\n"
