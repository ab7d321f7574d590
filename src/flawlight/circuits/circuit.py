"""The description of an orthogonal layer that kernels and devices translate."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

Gate = tuple[int, int]


@dataclass(frozen=True)
class Circuit:
    """RBS gates in time order, with the wires that carry the input and the output.

    Gate (i, j) at angle t acts on the unary amplitudes as
    ``y_i = cos(t) x_i + sin(t) x_j`` and ``y_j = -sin(t) x_i + cos(t) x_j``.
    Wires that are not inputs start at zero, and wires that are not outputs are dropped.
    """

    wires: int
    gates: tuple[Gate, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]

    def __post_init__(self) -> None:
        for name, group in (("inputs", self.inputs), ("outputs", self.outputs)):
            if not group or list(group) != sorted(set(group)) or group[0] < 0 or group[-1] >= self.wires:
                raise ValueError(f"{name} must be wires from 0 to {self.wires - 1} in rising order")
        if self.wires != max(len(self.inputs), len(self.outputs)):
            raise ValueError("an orthogonal circuit uses every wire as an input or every wire as an output")
        pairs = self.pairs
        if ((pairs < 0) | (pairs >= self.wires)).any() or (pairs[:, 0] == pairs[:, 1]).any():
            raise ValueError(f"each gate must join two different wires from 0 to {self.wires - 1}")

    def __hash__(self) -> int:
        """Cheap, because every forward pass looks its circuit up."""
        return hash((self.wires, len(self.gates), len(self.inputs), len(self.outputs)))

    def __deepcopy__(self, memo: dict[int, object]) -> "Circuit":
        return self

    @cached_property
    def pairs(self) -> np.ndarray:
        """The gates as an array of shape (gates, 2)."""
        return np.array(self.gates, dtype=np.int32).reshape(-1, 2)

    @cached_property
    def moments(self) -> tuple[np.ndarray, ...]:
        """Indices of the gates that can run at the same time, earliest first."""
        free = [0] * self.wires
        groups: dict[int, list[int]] = {}
        for index, (i, j) in enumerate(self.gates):
            time = max(free[i], free[j])
            groups.setdefault(time, []).append(index)
            free[i] = free[j] = time + 1
        return tuple(np.array(groups[time]) for time in sorted(groups))

    @property
    def depth(self) -> int:
        return len(self.moments)

    @property
    def narrows(self) -> bool:
        """Whether some wires are dropped."""
        return len(self.outputs) < self.wires

    @cached_property
    def narrow_side(self) -> np.ndarray:
        """The output wires of a narrowing circuit, else the input wires."""
        return np.array(self.outputs if self.narrows else self.inputs, dtype=np.int32)
