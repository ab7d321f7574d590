"""The geometry of one defect, from the share of each voxel that it fills."""

import itertools
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.spatial import SphericalVoronoi

from flawlight.arrays.kernels.geometry import crossings, enclosing_sphere
from flawlight.arrays.morphology import eroded

KINDS = ("pore", "lack of fusion", "crack", "inclusion")

SHAPELESS = 27
"""A defect of fewer voxels has no shape worth reporting."""

TRACE = 8
"""A void of fewer voxels, the least that a scan is taken to show, has no shape and is listed as a pore."""

DIRECTIONS = np.array([step for step in itertools.product((-1, 0, 1), repeat=3) if any(step)])

_CORNERS = DIRECTIONS[np.abs(DIRECTIONS).all(axis=1)]


@dataclass(frozen=True)
class Shape:
    """Lengths are in the spacing's unit, and positions are counted from the first voxel's centre."""

    points: np.ndarray
    """The voxels that reach farthest along each of the 26 `DIRECTIONS`, and then all on its boundary."""
    centre: np.ndarray
    sphere_centre: np.ndarray
    diameter: float
    extents: np.ndarray
    shadows: np.ndarray
    """Its area seen along z, y and x."""
    axes: np.ndarray
    """Of the ellipsoid with the same second moments, longest first."""
    direction: np.ndarray
    """Of the longest axis."""
    normal: np.ndarray
    """The direction of the shortest."""
    sphericity: float
    thickness: float
    """Twice its volume over its surface area, which is exact for a thin plate."""


def shape_of(occupancy: np.ndarray, spacing: np.ndarray) -> Shape:
    """Measure the outline of the fullest voxels that hold the defect's volume, down to a third full."""
    filled = np.sort(occupancy[occupancy > 0])[::-1]
    level = min(filled[int(np.clip(round(filled.sum()), 1, len(filled))) - 1], 0.5)
    mask = occupancy >= max(level, filled[0] / 3)
    voxels, weights = np.argwhere(mask), occupancy[mask].astype(float)
    centre = weights @ voxels / weights.sum() * spacing
    offsets = voxels * spacing - centre
    variances, vectors = np.linalg.eigh(
        (offsets.T * weights) @ offsets / weights.sum() + np.diag(spacing**2 / 12)
    )
    on_edge = ~eroded(np.pad(mask, 1))[1:-1, 1:-1, 1:-1][mask]
    edge = voxels[on_edge]
    # A full voxel reaches to its corners, and a half-full one to its centre.
    reach = np.clip(weights[on_edge] / min(np.median(weights), 0.9) - 0.5, 0, 0.5)[:, None]
    outward = _CORNERS[None] if len(edge) < 200 else np.sign(offsets[on_edge] + 1e-9)[:, None]
    corners = ((edge[:, None] + reach[:, None] * outward) * spacing).reshape(-1, 3)
    sphere_centre, radius = enclosing_sphere(corners)
    area = surface_area(mask, spacing)
    return Shape(
        points=np.concatenate([edge[(edge * spacing @ DIRECTIONS.T).argmax(axis=0)], edge]),
        centre=centre,
        sphere_centre=sphere_centre,
        diameter=2 * radius,
        extents=np.ptp(corners, axis=0),
        shadows=np.array([np.count_nonzero(mask.any(axis=axis)) for axis in range(3)])
        * spacing.prod()
        / spacing,
        axes=2 * np.sqrt(5 * variances[::-1]),
        direction=vectors[:, -1],
        normal=vectors[:, 0],
        sphericity=min(np.cbrt(36 * np.pi * (len(voxels) * spacing.prod()) ** 2) / area, 1),
        thickness=2 * float(occupancy.sum()) * spacing.prod() / area,
    )


def surface_area(mask: np.ndarray, spacing: np.ndarray) -> float:
    """Return four times the mean shadow in 13 directions, which is the area by Crofton's formula."""
    return float(crossings(mask, DIRECTIONS[:13]) @ _crofton_weights(tuple(spacing)))


@lru_cache(maxsize=16)
def _crofton_weights(spacing: tuple[float, ...]) -> np.ndarray:
    steps = DIRECTIONS * np.array(spacing)
    lengths = np.linalg.norm(steps, axis=1)
    shares = SphericalVoronoi(steps / lengths[:, None], threshold=1e-9).calculate_areas() / (2 * np.pi)
    return (4 * shares * np.prod(spacing) / lengths)[:13]


def kind_of_void(shape: Shape, voxels: float, build_axis: int) -> str:
    """Return whether a void is a pore, a crack or lack of fusion, going by its shape."""
    long, _, short = shape.axes
    is_round = long < 5 * short if voxels < SHAPELESS else long < 1.8 * short and shape.sphericity > 0.75
    if is_round or voxels < TRACE:
        return "pore"
    return "crack" if crack_likeness(shape, build_axis) > 1 else "lack of fusion"


def crack_likeness(shape: Shape, build_axis: int) -> float:
    """Return how thin a sheet a void is, scaled so that a crack is above 1.

    Lack of fusion lies between layers, so a flat void that does must be thinner to count as a crack.
    """
    long, middle, short = shape.axes
    slenderness = 9 if abs(shape.normal[build_axis]) > 0.95 else 5.5
    return float(min(np.sqrt(long * middle) / (slenderness * shape.thickness), middle / (2 * short)))
