"""Circuits that put a real vector into the amplitudes of the states with one wire set."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from flawlight.circuits.circuit import Gate

LoaderKind = Literal["parallel", "diagonal", "semi-diagonal"]


@dataclass(frozen=True)
class Loader:
    """An X on wire `start`, and then one RBS gate (owner, receiver) for each other wire.

    >>> Loader("parallel", 4).gates
    ((0, 2), (0, 1), (2, 3))
    """

    kind: LoaderKind
    wires: int

    def __post_init__(self) -> None:
        if self.kind not in get_args(LoaderKind):
            raise ValueError(f"unknown loader {self.kind!r}: choose from {', '.join(get_args(LoaderKind))}")

    @property
    def start(self) -> int:
        """The wire that is set first."""
        return (self.wires - 1) // 2 if self.kind == "semi-diagonal" else 0

    @property
    def gates(self) -> tuple[Gate, ...]:
        """The RBS gates in time order."""
        if self.kind == "parallel":
            spans, gates = [(0, self.wires)], []
            for low, high in spans:  # breadth first: the list grows as it is walked
                if (middle := (low + high + 1) // 2) < high:
                    gates.append((low, middle))
                    spans += [(low, middle), (middle, high)]
            return tuple(gates)
        upward = [(wire - self.start, 1, (wire, wire + 1)) for wire in range(self.start, self.wires - 1)]
        downward = [(self.start - wire + 1, 0, (wire, wire - 1)) for wire in range(1, self.start + 1)]
        return tuple(gate for *_, gate in sorted(upward + downward))

    def angles(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the gates' angles for `vectors` (..., wires), and the lengths that restore the vectors.

        One wire has no gate to give it a sign, so there the length carries it.
        """
        rest, gates = np.array(vectors, float), self.gates
        if rest.shape[-1] != self.wires:
            raise ValueError(f"the loader takes {self.wires} entries, not {rest.shape[-1]}")
        if not (np.isfinite(rest).all() and rest.any(axis=-1).all()):
            raise ValueError("a vector that is zero or not finite has no state to load")
        angles = np.empty((*rest.shape[:-1], len(gates)))
        for index, (owner, receiver) in reversed(list(enumerate(gates))):
            angles[..., index] = np.arctan2(-rest[..., receiver], rest[..., owner])
            rest[..., owner] = np.hypot(rest[..., owner], rest[..., receiver])
        return angles, rest[..., self.start]
