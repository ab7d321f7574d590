"""The gates and observables that a variational circuit can have, and the checks of a user's lists."""

import re
from collections.abc import Mapping
from numbers import Integral
from typing import Any

Operation = tuple[Any, ...]
"""A gate's name and then its wires, such as ``("cx", 0, 1)``, or ``("data", gate, wire, feature)``."""

Observable = str | Mapping[int, str]
"""A product of Paulis, as ``"XIZ"``, as ``"X0 Z2"`` or as ``{0: "X", 2: "Z"}``."""

ROTATIONS = ("rx", "ry", "rz", "crx", "cry", "crz", "rzz", "rbs")
"""The gates that take an angle."""

GATE_WIRES = dict.fromkeys(("x", "y", "z", "h", "s", "t", *ROTATIONS[:3]), 1) | dict.fromkeys(
    ("cx", "cz", "swap", *ROTATIONS[3:]), 2
)
"""The supported gates, and how many wires each takes. A control comes first."""


def checked_gate(gate: Any, qubits: int) -> Operation:
    """Return a `gate` on so many `qubits` in its standard form, or raise ValueError."""
    name = str(gate[0]).lower() if isinstance(gate, tuple | list) and gate else ""
    if name == "data":
        feature = gate[-1]
        if len(gate) < 4 or str(gate[1]).lower() not in ROTATIONS or not _is_index(feature):
            raise ValueError(
                f"the data gate {gate!r} needs one of {', '.join(ROTATIONS)}, then its wires, and then the "
                "index of a feature, such as ('data', 'rx', 0, 2)"
            )
        return name, *checked_gate(gate[1:-1], qubits), int(feature)
    if name not in GATE_WIRES:
        raise ValueError(
            f"{gate!r} is not a supported gate: give one of {', '.join(GATE_WIRES)} and then its wires, "
            "such as ('cx', 0, 1)"
        )
    wires = gate[1:]
    if len(wires) != GATE_WIRES[name] or len(set(wires) & set(range(qubits))) != len(wires):
        wanted = "one wire" if GATE_WIRES[name] == 1 else "two different wires"
        raise ValueError(f"the gate {gate!r} needs {wanted} from 0 to {qubits - 1}, and nothing else")
    return name, *map(int, wires)


def checked_observable(observable: Observable, qubits: int) -> str:
    """Return an `observable` as a letter for each of the `qubits`, wire 0 first, or raise ValueError.

    >>> checked_observable("X0 Z2", 4)
    'XIZI'
    """
    pairs = observable.items() if isinstance(observable, Mapping) else ()
    text = " ".join(f"{letter}{wire}" for wire, letter in pairs) or str(observable)
    text = re.sub(r"[\s*@]", "", text.upper())
    if re.fullmatch(f"[IXYZ]{{{qubits}}}", text):
        return text
    if re.fullmatch(r"([IXYZ][0-9]+)+", text):
        factors = re.findall(r"(.)([0-9]+)", text)
        letters = {int(wire): letter for letter, wire in factors}
        if len(letters) == len(factors) and max(letters) < qubits:
            return "".join(letters.get(wire, "I") for wire in range(qubits))
    raise ValueError(
        f"{observable!r} is not an observable on {qubits} qubits: give one of I, X, Y and Z for every wire, "
        f"or letters with different wires from 0 to {qubits - 1}, such as 'X0 Z1'"
    )


def _is_index(value: Any) -> bool:
    return isinstance(value, Integral) and int(value) >= 0
