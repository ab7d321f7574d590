"""One gate of a whole circuit, and the larger gates in terms of CNOTs and gates on one wire."""

from collections.abc import Sequence
from typing import NamedTuple


class Step(NamedTuple):
    """One gate of a program."""

    name: str
    wires: tuple[int, ...]
    angle: float = 0.0
    slot: int | None = None
    """If set, the gate turns by `angle` times this entry of a row of values."""

    def plain(self) -> list["Step"]:
        """Return the same operation as gates on one wire, CNOTs and CZs."""
        first, last = self.wires[:1], self.wires[-1:]
        cx = Step("cx", self.wires)
        match self.name:
            case "rbs":
                turns = [Step("ry", (wire,), -self.angle, self.slot) for wire in self.wires]
                return [Step("h", first), cx, *turns, cx, Step("h", first)]
            case "cry" | "crz":
                return controlled(self._replace(name=self.name[1:], wires=last), first)
            case "crx":
                return [Step("h", last), *self._replace(name="crz").plain(), Step("h", last)]
            case "rzz":
                return [cx, self._replace(name="rz", wires=last), cx]
            case "swap":
                return [cx, Step("cx", self.wires[::-1]), cx]
        return [self]


def controlled(turn: Step, controls: Sequence[int]) -> list[Step]:
    """Return an RY or RZ `turn` that acts only where all the `controls` are set.

    The CNOTs go through the subsets of the controls in Gray's order, and the turn is shared out among them.
    """
    count, steps = 1 << len(controls), []
    for index in range(count):
        steps.append(turn._replace(angle=(-1) ** index * turn.angle / count))
        changed = min(((index + 1) & -(index + 1)).bit_length(), len(controls)) - 1
        steps += [Step("cx", (controls[changed], *turn.wires))] if controls else []
    return steps
