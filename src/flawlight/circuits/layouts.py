"""The pyramid, butterfly, brick and X arrangements of RBS gates."""

from functools import lru_cache
from typing import Literal, get_args

import numpy as np

from flawlight.circuits.circuit import Circuit, Gate

Layout = Literal["pyramid", "butterfly", "brick", "x"]
LayerKind = Literal["plain"] | Layout

# A gate with its reach: about how many wires must be fed through it.
_Placed = tuple[Gate, int]


def orthogonal_circuit(inputs: int, outputs: int, layout: Layout | Circuit) -> Circuit:
    """Return the circuit of an orthogonal layer.

    In a named layout every gate affects the output, and a widening layer has the narrowing one's gates,
    last to first.

    Args:
        inputs: The number of input features.
        outputs: The number of output features.
        layout: A layout's name, or a circuit of your own, which is returned as it is.

    Raises:
        ValueError: If the layout is unknown or cannot have this shape.

    Examples:
        >>> orthogonal_circuit(4, 4, "butterfly").gates
        ((0, 2), (1, 3), (0, 1), (2, 3))
    """
    if not isinstance(layout, Circuit):
        return _build(inputs, outputs, layout)[0]
    if (len(layout.inputs), len(layout.outputs)) != (inputs, outputs):
        raise ValueError(f"the layer has {inputs} inputs and {outputs} outputs, but its layout is {layout}")
    return layout


def random_angles(
    inputs: int, outputs: int, layout: Layout | Circuit, rng: np.random.Generator
) -> np.ndarray:
    """Return starting angles at which every input matters.

    Uniform angles would halve the signal's power at each gate of a chain, leaving distant wires
    without gradient. Here a gate of reach m has density |sin t|^(m-1), which for the pyramid makes
    the rows uniformly random directions. A circuit of your own gets uniform angles.

    Args:
        inputs: The number of input features.
        outputs: The number of output features.
        layout: A layout's name, or a circuit.
        rng: Where the angles are drawn from.
    """
    reach = np.ones(len(layout.gates)) if isinstance(layout, Circuit) else _build(inputs, outputs, layout)[1]
    passed = np.sqrt(rng.chisquare(reach)) * rng.choice([-1, 1], len(reach))
    return np.arctan2(passed, rng.standard_normal(len(reach)))


@lru_cache(maxsize=64)
def _build(inputs: int, outputs: int, layout: Layout) -> tuple[Circuit, np.ndarray]:
    if layout not in get_args(Layout):
        raise ValueError(
            f"unknown layout {layout!r}: choose from {', '.join(get_args(Layout))}, or give a Circuit"
        )
    if min(inputs, outputs) < 1:
        raise ValueError(f"a layer needs at least one input and one output, not {inputs} and {outputs}")
    n, d = max(inputs, outputs), min(inputs, outputs)
    placed, kept = {"pyramid": _pyramid, "butterfly": _butterfly, "brick": _brick, "x": _x}[layout](n, d)
    placed = _light_cone(placed, kept)
    every = tuple(range(n))
    if outputs > inputs:
        placed.reverse()
    gates = tuple(gate for gate, _ in placed)
    circuit = Circuit(n, gates, kept, every) if outputs > inputs else Circuit(n, gates, every, kept)
    return circuit, np.array([reach for _, reach in placed], dtype=float)


def _light_cone(placed: list[_Placed], kept: tuple[int, ...]) -> list[_Placed]:
    """Drop the gates that cannot reach a kept wire: their angles would never learn."""
    live = set(kept)
    cone = []
    for gate, reach in reversed(placed):
        if not live.isdisjoint(gate):
            live.update(gate)
            cone.append((gate, reach))
    return cone[::-1]


def _pyramid(n: int, d: int) -> tuple[list[_Placed], tuple[int, ...]]:
    timed = sorted((i + 2 * k, i) for k in range(d) for i in range(n - 1 - k))
    return [((i, i + 1), i + 1) for _, i in timed], tuple(range(n - d, n))


def _butterfly(n: int, d: int) -> tuple[list[_Placed], tuple[int, ...]]:
    # Leaving out the gates beyond wire n - 1 stays orthogonal; padding and cropping would not.
    strides = [1 << bit for bit in reversed(range((n - 1).bit_length()))]
    placed = [((i, i + s), 1) for s in strides for i in range(n - s) if not i & s]
    # Only the first 2^floor(log2 n) wires hear every input. Spacing the kept ones keeps most gates live.
    span = max(1 << (n.bit_length() - 1), d)
    return placed, tuple(k * span // d for k in range(d))


def _brick(n: int, d: int) -> tuple[list[_Placed], tuple[int, ...]]:
    placed = [
        ((i, i + 1), 2 * min(i, n - 2 - i, t, n - 1 - t) + 1)
        for t in range(n)
        for i in range(t % 2, n - 1, 2)
    ]
    return placed, tuple(range(n - d, n))


def _x(n: int, d: int) -> tuple[list[_Placed], tuple[int, ...]]:
    if n % 2:
        raise ValueError(f"the x layout needs an even number of wires, not {n}: one gate would be redundant")
    placed = [((i, i + 1), t + 1) for t in range(n - 1) for i in sorted({t, n - 2 - t})]
    return placed, tuple(range(n - d, n))
