"""The description of an orthogonal layer that kernels and devices translate."""

import base64
import zlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

Gate = tuple[int, int]


@dataclass(frozen=True, repr=False)
class Circuit:
    """RBS gates in time order, with the wires that carry the input and the output.

    Gate (i, j) at angle t acts on the unary amplitudes as
    ``y_i = cos(t) x_i + sin(t) x_j`` and ``y_j = -sin(t) x_i + cos(t) x_j``.
    Any circuit can be the `layout` of an orthogonal layer.

    Args:
        wires: The number of wires.
        gates: The pair of wires of each gate. Every gate has an angle of its own.
        inputs: The wires that take the input, in rising order. The others start at zero. By default, all.
        outputs: The wires that give the output, in rising order. The others are dropped. By default, all.

    Raises:
        ValueError: If a wire does not exist, or if both the inputs and the outputs leave wires out.

    Examples:
        >>> Circuit(4, [(0, 1), (2, 3), (1, 2)], outputs=[1, 2])
        Circuit(4 wires, 3 gates, 4 inputs, 2 outputs)
    """

    wires: int
    gates: tuple[Gate, ...]
    inputs: tuple[int, ...] = ()
    outputs: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        for name in ("inputs", "outputs"):
            group = tuple(map(int, getattr(self, name))) or tuple(range(self.wires))
            if not group or list(group) != sorted(set(group)) or group[0] < 0 or group[-1] >= self.wires:
                raise ValueError(f"{name} must be wires from 0 to {self.wires - 1} in rising order")
            object.__setattr__(self, name, group)
        if self.wires != max(len(self.inputs), len(self.outputs)):
            raise ValueError("an orthogonal circuit uses every wire as an input or every wire as an output")
        object.__setattr__(self, "gates", tuple(map(tuple, self.gates)))
        wires = range(self.wires)
        for gate in self.gates:
            if len(gate) != 2 or gate[0] == gate[1] or gate[0] not in wires or gate[1] not in wires:
                raise ValueError(
                    f"each gate must join two different wires from 0 to {self.wires - 1}, and {gate} does not"
                )
        _ = self.code, self.gate_count  # torch.compile can read a cached property, but cannot compute one

    def __hash__(self) -> int:
        return hash(self.code)

    def __deepcopy__(self, memo: dict[int, object]) -> "Circuit":
        return self

    def __repr__(self) -> str:
        sides = f"{len(self.inputs)} inputs, {len(self.outputs)} outputs"
        return f"Circuit({self.wires} wires, {len(self.gates)} gates, {sides})"

    @cached_property
    def gate_count(self) -> int:
        """The number of gates, which is also the number of angles."""
        return len(self.gates)

    @cached_property
    def pairs(self) -> np.ndarray:
        """The gates as an array of shape (gates, 2)."""
        return np.array(self.gates, dtype=np.int32).reshape(-1, 2)

    @cached_property
    def code(self) -> str:
        """The gates as short text, which a torch operator can take and an exported program can store."""
        changes = np.diff(self.pairs, axis=0, prepend=0).astype("<i4")
        return base64.b64encode(zlib.compress(changes.tobytes())).decode()

    @cached_property
    def moments(self) -> tuple[np.ndarray, ...]:
        """Indices of the gates that can run at the same time, earliest first."""
        return moments(self.pairs)

    @property
    def depth(self) -> int:
        """The number of moments."""
        return len(self.moments)

    @property
    def narrows(self) -> bool:
        """Whether some wires are dropped."""
        return len(self.outputs) < self.wires

    @cached_property
    def transposed(self) -> "Circuit":
        """The circuit whose matrix is this one's transpose, when it is given the angles last to first."""
        return Circuit(self.wires, tuple((j, i) for i, j in reversed(self.gates)), self.outputs, self.inputs)


def decoded_pairs(code: str) -> np.ndarray:
    """Return the (gates, 2) array that a circuit's `code` stands for."""
    return np.frombuffer(zlib.decompress(base64.b64decode(code)), "<i4").reshape(-1, 2).cumsum(axis=0)


def moments(pairs: np.ndarray) -> tuple[np.ndarray, ...]:
    """Group the indices of the gates by the earliest time at which each can run."""
    free = [0] * (pairs.max(initial=0) + 1)
    groups: dict[int, list[int]] = {}
    for index, (i, j) in enumerate(pairs.tolist()):
        time = max(free[i], free[j])
        groups.setdefault(time, []).append(index)
        free[i] = free[j] = time + 1
    return tuple(np.array(groups[time]) for time in sorted(groups))
