"""Circuits that put a real vector into the amplitudes of the states with a given number of wires set."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args

import numpy as np

from flawlight.circuits.circuit import Gate
from flawlight.circuits.compound import state_codes
from flawlight.circuits.steps import Step, controlled

LoaderKind = Literal["parallel", "diagonal", "semi-diagonal"]


@dataclass(frozen=True)
class Loader:
    """X gates that give the state `start`, and then one rotation (owner, receiver) for each other state.

    With a `weight` of 1, state k has wire k set, the rotations are RBS gates, and `kind` arranges them. With
    a greater weight, each state is filled from the one that has its lowest movable wire one lower.

    >>> Loader("parallel", 4).gates
    ((0, 2), (0, 1), (2, 3))
    >>> Loader("parallel", 4, weight=2).gates
    ((0, 1), (1, 2), (1, 3), (2, 4), (4, 5))
    """

    kind: LoaderKind
    wires: int
    weight: int = 1

    def __post_init__(self) -> None:
        if self.kind not in get_args(LoaderKind):
            raise ValueError(f"unknown loader {self.kind!r}: choose from {', '.join(get_args(LoaderKind))}")

    @property
    def states(self) -> int:
        """The length of the vector."""
        return math.comb(self.wires, self.weight)

    @property
    def start(self) -> int:
        """The state that is set first."""
        return (self.wires - 1) // 2 if self.kind == "semi-diagonal" and self.weight == 1 else 0

    @property
    def first_wires(self) -> range:
        """The wires that are set in that state."""
        return range(self.start, self.start + self.weight)

    @cached_property
    def gates(self) -> tuple[Gate, ...]:
        """The two states of each rotation, in time order."""
        if self.weight > 1:
            index = {code: at for at, code in enumerate(state_codes(self.wires, self.weight).tolist())}
            movable = {code: code & ~(code << 1 | 1) for code in itertools.islice(index, 1, None)}
            return tuple((index[code - (one & -one) // 2], index[code]) for code, one in movable.items())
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

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        """The rotations as gates on wires, with a slot each.

        An RBS gate is controlled by as few of the two states' other wires as keep it off the filled states.
        """
        if self.weight == 1:
            return tuple(Step("rbs", gate, 1, slot) for slot, gate in enumerate(self.gates))
        codes, steps = state_codes(self.wires, self.weight), []
        for slot, (owner, receiver) in enumerate(self.gates):
            source, target = int(codes[owner]), int(codes[receiver])
            i, j = (source & ~target).bit_length() - 1, (target & ~source).bit_length() - 1
            others = np.delete(codes[:receiver], owner)
            others, needed = others[(others >> i ^ others >> j) & 1 == 1], source & target
            for wire in range(self.wires):
                fewer = needed & ~(1 << wire)
                needed = needed if (others & fewer == fewer).any() else fewer
            controls, cx = [wire for wire in range(self.wires) if needed >> wire & 1], Step("cx", (i, j))
            if controls:
                steps += [cx, *controlled(Step("ry", (i,), 2, slot), [j, *controls]), cx]
            else:
                steps.append(Step("rbs", (i, j), 1, slot))
        return tuple(steps)

    def angles(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the gates' angles for `vectors` (..., states), and the lengths that restore the vectors.

        One state has no gate to give it a sign, so there the length carries it.
        """
        rest, gates = np.array(vectors, float), self.gates
        if rest.shape[-1] != self.states:
            raise ValueError(f"the loader takes {self.states} entries, not {rest.shape[-1]}")
        if not (np.isfinite(rest).all() and rest.any(axis=-1).all()):
            raise ValueError("a vector that is zero or not finite has no state to load")
        angles = np.empty((*rest.shape[:-1], len(gates)))
        for index, (owner, receiver) in reversed(list(enumerate(gates))):
            angles[..., index] = np.arctan2(-rest[..., receiver], rest[..., owner])
            rest[..., owner] = np.hypot(rest[..., owner], rest[..., receiver])
        return angles, rest[..., self.start]
