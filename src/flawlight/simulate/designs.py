"""Random designs of the kind that are printed, as signed distances in voxels: negative inside.

A design is a base with a winding channel and a bore. On it stand thin walls, a lattice under a roof, a
threaded tube and an arch, in any order. The layout grows with the volume, but walls, struts and threads
keep their size in voxels, because that is what makes them hard to inspect. The build direction is +z.
"""

from dataclasses import dataclass

import numpy as np

from flawlight.simulate.parts import box

_WALL_THICKNESS = (2.5, 6.0)  # voxels: from what the blur barely resolves to a wall with a core
_WALL_PITCH = 9.5  # voxels, at least; it leaves air between two of the thickest walls
_STRUT_RADIUS = (1.5, 2.2)  # voxels: as thin as the walls
_CHANNEL_RADIUS = (3.5, 5.5)  # voxels: narrow enough for powder to plug it
_THREAD_PITCH = (5, 8)  # voxels: the teeth are resolved, and the gaps look like cracks
_LATTICE_CELL = 12.5  # voxels, at least; it leaves air between the thickest struts
# The (z, y, x) directions of the struts at a node: body-centred, with uprights, and face-centred.
_LATTICES = ([(1, 1, 1)], [(1, 1, 1), (1, 0, 0)], [(1, 1, 0), (1, 0, 1)])


@dataclass(frozen=True)
class Design:
    """The signed distance to the whole part, and to each feature in which defects are placed."""

    solid: np.ndarray
    walls: np.ndarray
    """Without their outer 3 voxels, so that a point on this surface and the part's is on a broad face."""
    struts: np.ndarray
    channel: np.ndarray
    pins: np.ndarray
    pin_density: float
    """Against the metal's. It is 1 in the half of all designs that have only one material."""


def draw_design(design: int, points: np.ndarray, size: int) -> Design:
    """Return a design's signed distances at some points.

    Args:
        design: The number that picks the design.
        points: Their (3, ...) coordinates, in voxels from the part's centre.
        size: The side of the cube that the part is to fit.
    """
    rng = np.random.default_rng(design)
    z, y, x = points
    deck = rng.uniform(-0.14, -0.06) * size
    half = 0.15 * size  # of the square that each feature stands on
    shrink = min(size / 96, 1)  # in a smaller part, full-sized holes would break through the skin
    corner = rng.uniform(0.11, 0.16) * size
    plan = np.hypot(*(np.maximum(np.abs(axis) - 0.355 * size + corner, 0) for axis in (y, x))) - corner
    base = np.maximum(plan, _between(z, -0.4 * size, deck))
    radius = rng.uniform(*_CHANNEL_RADIUS) * shrink
    bend = 0.12 * size * np.sin(x / size * rng.uniform(4, 7) + rng.uniform(0, 2 * np.pi))
    channel = np.hypot(z + 0.25 * size, y - bend) - radius
    bore = np.hypot(z + 0.25 * size, x - rng.uniform(-0.2, 0.2) * size) - 0.6 * radius
    plots = []
    for turn in rng.permutation(4):
        across, along = ((y, x), (x, -y), (-y, -x), (-x, y))[turn]
        height = rng.uniform(0.28, 0.4) * size - deck
        plots.append((z - deck, across - 0.17 * size, along - 0.17 * size, half, height, rng))
    walls, trimmed_walls = _walls(*plots[0])
    struts, roof = _lattice(*plots[1])
    tube = _threaded_tube(*plots[2])
    arch, pins = _arch(*plots[3])
    solid = np.maximum(base, -np.minimum(channel, bore))
    for feature in (walls, struts, roof, tube, arch):
        solid = np.minimum(solid, feature)
    # From steel in titanium to steel in aluminium, roughly.
    pin_density = rng.uniform(1.8, 3.5) if rng.random() < 0.5 else 1.0
    return Design(solid, trimmed_walls, struts, np.maximum(channel, base), pins, pin_density)


def _between(axis: np.ndarray, low: float, high: float) -> np.ndarray:
    return np.maximum(low - axis, axis - high)


def _standing(z: np.ndarray, height: float) -> np.ndarray:
    """Return the distance to a feature's span of heights. It starts inside the base, to leave no seam."""
    return _between(z, -3, height)


def _walls(
    z: np.ndarray, y: np.ndarray, x: np.ndarray, half: float, height: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distances to a row of bowed walls of different thicknesses, with and without their edges."""
    count = int(2 * half / _WALL_PITCH)
    bowed = x - rng.uniform(-2, 2) * np.sin(np.pi * z / height)
    middles = ((2 * np.arange(count) + 1 - count) * half / count).tolist()
    sheets = np.min(
        [np.abs(bowed - middle) - rng.uniform(*_WALL_THICKNESS) / 2 for middle in middles], axis=0
    )
    outline = np.maximum(np.abs(y) - 0.9 * half, _standing(z, height))
    return np.maximum(sheets, outline), np.maximum(sheets, outline + 3)


def _lattice(
    z: np.ndarray, y: np.ndarray, x: np.ndarray, half: float, height: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distances to a lattice of round struts, and to the flat roof that it carries."""
    reach = half - 1.5  # to the outer nodes, which leaves room for their struts
    cell = 2 * reach / int(2 * reach / _LATTICE_CELL)
    from_node = np.abs((np.array([z, y + reach, x + reach]) + cell / 2) % cell - cell / 2)
    directions = np.array(_LATTICES[rng.integers(len(_LATTICES))], np.float32)
    along = np.tensordot(directions / np.linalg.norm(directions, axis=1, keepdims=True), from_node, 1)
    from_axis = np.sqrt(np.maximum((from_node**2).sum(axis=0) - along.max(axis=0) ** 2, 0))
    plan = box((y, x), (half, half))
    struts = np.maximum(from_axis - rng.uniform(*_STRUT_RADIUS), np.maximum(plan, _standing(z, height - 2)))
    return struts, np.maximum(plan, _between(z, height - rng.uniform(4, 6), height))


def _threaded_tube(
    z: np.ndarray, y: np.ndarray, x: np.ndarray, half: float, height: float, rng: np.random.Generator
) -> np.ndarray:
    """Return the distance to a tube with a 60-degree thread, on its inside or on its outside."""
    pitch = min(rng.uniform(*_THREAD_PITCH), 0.55 * half)  # a deeper thread would cut through a small tube
    phase = (z / pitch + np.arctan2(y, x) / (2 * np.pi)) % 1
    tooth = np.minimum(0.87 * pitch * np.abs(2 * phase - 1), 0.55 * pitch)  # cut flat, as standard ones are
    radius = np.hypot(y, x)
    hole = rng.uniform(0.2, 0.3) * half
    # On a flank of that slope, the distance to the surface is half the radial distance.
    if rng.random() < 0.6:
        ring = np.maximum(radius - 0.92 * half, (hole + tooth - radius) / 2)
    else:
        ring = np.maximum((radius + tooth - 0.95 * half) / 2, hole - radius)
    return np.maximum(ring, _standing(z, height))


def _arch(
    z: np.ndarray, y: np.ndarray, x: np.ndarray, half: float, height: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distances to a block with an arch and a sloping overhang, and to a pin in each leg."""
    block = np.maximum(box((y, x), (0.9 * half, 0.9 * half)), _standing(z, height))
    opening = np.hypot(np.maximum(z - rng.uniform(0.2, 0.5) * height, 0), x) - rng.uniform(0.2, 0.35) * half
    undercut = np.maximum(0.2 * half - y, (z - 0.55 * height - y) * 0.5**0.5)  # its ceiling is at 45 degrees
    pins = np.hypot(y + 0.4 * half, np.abs(x) - 0.6 * half) - 0.22 * half
    solid = np.maximum(block, -np.minimum(opening, undercut))
    return solid, np.maximum(pins, _between(z, 0.1 * height, height + 3))
