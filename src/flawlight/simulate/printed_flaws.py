"""The defects of printed parts, as smooth shapes that owe nothing to the voxel grid.

A shape says which of some (n, 3) points lie inside it. Points are (z, y, x) in voxels from its centre,
and no shape reaches further from that centre than `radius`.
"""

from collections.abc import Callable

import numpy as np
from scipy.spatial.transform import Rotation

Shape = Callable[[np.ndarray, float], np.ndarray]
"""Takes the points and a margin. With a margin, it may hold more, but holds every point that near."""

_CRACK_OPENING = (0.4, 1.8)  # voxels at the widest: from barely visible to plain
_GAP_HEIGHT = (0.8, 2.5)  # voxels: about one layer of powder


def draw_shape(kind: str, radius: float, normal: np.ndarray, rng: np.random.Generator) -> Shape:
    """Return the shape of one defect.

    Args:
        kind: "crack", "lack of fusion", "inclusion" or "pore". Any other gives a ball.
        radius: How far it may reach from its centre, in voxels.
        normal: The surface's normal. A crack runs along it, so that it cuts into the surface there.
        rng: Decides the rest.
    """
    if kind == "crack":
        across = np.cross(normal, rng.standard_normal(3))
        return _sheet(radius, across, rng.uniform(*_CRACK_OPENING), rng)
    if kind == "lack of fusion":
        return _sheet(radius, rng.normal((1, 0, 0), 0.08), rng.uniform(*_GAP_HEIGHT), rng, ragged=0.6)
    if kind == "inclusion":
        facets = Rotation.random(12, rng).apply((1, 0, 0)).T
        depths = radius * rng.uniform(0.55, 0.9, 12)
        return lambda points, margin: (
            (points @ facets < depths + margin).all(1) & _ball(points, radius + margin)
        )
    if kind == "pore" and rng.random() < 0.3:  # two bubbles that have run together
        offset = Rotation.random(None, rng).apply((0.35 * radius, 0, 0))
        each = 0.65 * radius
        return lambda points, margin: (
            _ball(points - offset, each + margin) | _ball(points + offset, each + margin)
        )
    return lambda points, margin: _ball(points, radius + margin)


def _ball(points: np.ndarray, radius: float) -> np.ndarray:
    return np.linalg.norm(points, axis=-1) < radius


def _sheet(
    radius: float, across: np.ndarray, opening: float, rng: np.random.Generator, ragged: float = 0.15
) -> Shape:
    """Return a kinked gap that narrows towards its rim, where bays cut in by `ragged` of the radius."""
    frame = np.linalg.qr(np.column_stack([across, rng.standard_normal((3, 2))]))[0]
    period = rng.uniform(7, 14)
    lobes = rng.uniform(0, 2 * np.pi, 2)

    def inside(points: np.ndarray, margin: float) -> np.ndarray:
        height, u, v = (points @ frame).T
        zigzag = 0.35 * (np.abs(u % period - period / 2) - period / 4)
        angle = np.arctan2(v, u)
        bays = (2 + np.sin(2 * angle + lobes[0]) + np.sin(5 * angle + lobes[1])) / 4
        rim = radius + margin if margin else radius * (1 - ragged * bays)
        out = np.linalg.norm(points, axis=-1) / rim
        return (out < 1) & (np.abs(height - zigzag) < opening / 2 * (1 - 0.6 * out**2) + margin)

    return inside
