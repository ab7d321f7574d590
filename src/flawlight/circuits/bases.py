"""How a device, which measures only Z, measures products of Paulis."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flawlight.circuits.programs import Program
from flawlight.circuits.steps import Step

_TO_Z = {"X": ("ry", -np.pi / 2), "Y": ("rx", np.pi / 2)}


@dataclass(frozen=True)
class Bases:
    """Observables in groups that agree on every wire, so that one circuit serves each group."""

    letters: tuple[str, ...]
    """For each group, what is measured on every wire."""
    groups: tuple[int, ...]
    """The group of each observable."""

    @staticmethod
    def of(observables: Sequence[str]) -> "Bases":
        """Put each of the `observables` in the first group that it fits.

        >>> Bases.of(["ZI", "XI", "IZ", "XY"])
        Bases(letters=('ZZ', 'XY'), groups=(0, 1, 0, 1))
        """
        letters: list[str] = []
        groups = []
        for observable in observables:
            merged = [[{a, b} - {"I"} for a, b in zip(one, observable, strict=True)] for one in letters]
            group = next((at for at, one in enumerate(merged) if max(map(len, one)) < 2), len(letters))
            if group == len(letters):
                letters.append(observable)
            else:
                letters[group] = "".join(min(wire, default="I") for wire in merged[group])
            groups.append(group)
        return Bases(tuple(letters), tuple(groups))

    @property
    def turns(self) -> list[tuple[int, str]]:
        """Each wire and letter that some group must turn to Z."""
        return sorted({pair for one in self.letters for pair in enumerate(one) if pair[1] in _TO_Z})

    @property
    def rows(self) -> np.ndarray:
        """The angles of those turns, with shape (group, turn). A group that does not need one gives it 0."""
        angles = [
            [_TO_Z[letter][1] * (one[wire] == letter) for wire, letter in self.turns] for one in self.letters
        ]
        return np.array(angles, float)

    def after(self, program: Program) -> Program:
        """Return a `program` with the turns at its end, and a further slot for each."""
        turns = enumerate(self.turns, program.slots)
        steps = (Step(_TO_Z[letter][0], (wire,), 1, slot) for slot, (wire, letter) in turns)
        return Program(program.wires, (*program.steps, *steps))
