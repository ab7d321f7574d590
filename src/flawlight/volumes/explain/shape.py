"""The geometry of one defect, from the share of each voxel that it fills."""

import itertools
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.spatial import SphericalVoronoi

from flawlight.arrays.kernels.geometry import crossings, enclosing_sphere
from flawlight.arrays.morphology import eroded
from flawlight.volumes.explain.boundary import (
    heights_over_ellipsoid,
    pointedness,
    smooth_boundary,
    without_crumbs,
    without_ripple,
)

SHAPELESS = 27
"""A defect of fewer voxels has no shape worth reporting."""

DIRECTIONS = np.array([step for step in itertools.product((-1, 0, 1), repeat=3) if any(step)])

_CORNERS = DIRECTIONS[np.abs(DIRECTIONS).all(axis=1)]
_EXACT = (
    12**-0.5
)  # voxels: averaging over a voxel blurs this much, so a sharper scan is a mask of whole voxels


@dataclass(frozen=True)
class Form:
    """The proportions of a defect, or of one lobe of it. Lengths are in the spacing's unit."""

    centre: np.ndarray
    """Counted from the first voxel's centre."""
    axes: np.ndarray
    """Of the ellipsoid with the same second moments, longest first."""
    directions: np.ndarray
    """A row for each of those axes."""
    sphericity: float
    thickness: float
    """Twice its volume over its surface area, which is exact for a thin plate."""

    @property
    def normal(self) -> np.ndarray:
        """The direction of its shortest axis, which is the normal of a flat defect."""
        return self.directions[2]


@dataclass(frozen=True)
class Shape:
    """Lengths are in the spacing's unit, and positions are counted from the first voxel's centre."""

    form: Form
    solid: np.ndarray
    """Its voxels, with the noise smoothed out of their outline."""
    points: np.ndarray
    """The voxels that reach farthest along each of the 26 `DIRECTIONS`, and then all on its boundary."""
    pointedness: float
    """0 if it was measured on a smooth boundary, as a ball is, and 1 if to the corners of its voxels."""
    sphere_centre: np.ndarray
    diameter: float
    extents: np.ndarray
    shadows: np.ndarray
    """Its area seen along z, y and x."""


def shape_of(occupancy: np.ndarray, spacing: np.ndarray, blur: float = 0.0) -> Shape:
    """Measure a defect from the share of each voxel that it fills, in a scan with this `blur` in voxels.

    The corners of a round defect's voxels stick out of it, so it is measured on a smooth boundary. A pointed
    defect does reach into such corners, and so does an exact mask, which has no blur.
    """
    filled = np.sort(occupancy[occupancy > 0])[::-1]
    level = min(filled[int(np.clip(round(filled.sum()), 1, len(filled))) - 1], 0.5)
    mask = occupancy >= max(level, filled[0] / 3)
    form, weights = form_of(occupancy, mask, spacing), occupancy[mask].astype(float)
    on_edge = ~eroded(np.pad(mask, 1))[1:-1, 1:-1, 1:-1][mask]
    edge = np.argwhere(mask)[on_edge]
    offsets = edge * spacing - form.centre
    # A full voxel reaches to its corners, and a half-full one to its centre.
    reach = np.clip(weights[on_edge] / min(np.median(weights), 0.9) - 0.5, 0, 0.5)[:, None]
    outward = _CORNERS[None] if len(edge) < 200 else np.sign(offsets + 1e-9)[:, None]
    span = _span(((edge[:, None] + reach[:, None] * outward) * spacing).reshape(-1, 3))
    solid, pointed = without_crumbs(occupancy), 1.0
    if blur >= _EXACT:
        voxels = float(filled.sum() / filled[len(weights) // 4])  # as if its fullest quarter were full
        pointed, smooth = _rounded(occupancy, voxels, form, offsets[solid[mask][on_edge]], spacing)
        span = span if smooth is None else pointed * span + (1 - pointed) * smooth
    return Shape(
        form=form,
        solid=solid,
        points=np.concatenate([edge[(edge * spacing @ DIRECTIONS.T).argmax(axis=0)], edge]),
        pointedness=pointed,
        diameter=span[0],
        sphere_centre=span[1:4],
        extents=span[4:],
        shadows=np.array([np.count_nonzero(mask.any(axis=axis)) for axis in range(3)])
        * spacing.prod()
        / spacing,
    )


def form_of(occupancy: np.ndarray, mask: np.ndarray, spacing: np.ndarray) -> Form:
    """Return the proportions of the voxels in `mask`, each weighted by its `occupancy`."""
    voxels, weights = np.argwhere(mask), occupancy[mask].astype(float)
    centre = weights @ voxels / weights.sum() * spacing
    offsets = voxels * spacing - centre
    variances, vectors = np.linalg.eigh(
        (offsets.T * weights) @ offsets / weights.sum() + np.diag(spacing**2 / 12)
    )
    area = surface_area(mask, spacing)
    return Form(
        centre=centre,
        axes=2 * np.sqrt(5 * variances[::-1]),
        directions=vectors.T[::-1],
        sphericity=min(np.cbrt(36 * np.pi * (len(voxels) * spacing.prod()) ** 2) / area, 1),
        thickness=2 * float(occupancy.sum()) * spacing.prod() / area,
    )


def _rounded(
    occupancy: np.ndarray, voxels: float, form: Form, offsets: np.ndarray, spacing: np.ndarray
) -> tuple[float, np.ndarray | None]:
    """Return a defect's pointedness, and the `_span` of its smooth boundary unless it is plainly pointed.

    The `offsets` are of its outermost voxels from its centre.
    """
    volume, elongation = voxels * spacing.prod(), form.axes[0] / form.axes[2]

    def heights(offsets: np.ndarray) -> np.ndarray:
        return heights_over_ellipsoid(offsets @ form.directions.T, form.axes, volume) / spacing.max()

    if pointedness(elongation, prominence := heights(offsets).max(initial=0)) == 1:
        return 1.0, None
    boundary = smooth_boundary(occupancy, voxels) * spacing
    span = _span(boundary)
    span[0] = without_ripple(span[0], volume, spacing.min())
    unevenness = heights(boundary - form.centre).std() if voxels >= SHAPELESS else 0
    return pointedness(elongation, prominence, unevenness), span


def _span(points: np.ndarray) -> np.ndarray:
    """Return the diameter and the centre of the sphere around some points, and then their extents."""
    centre, radius = enclosing_sphere(points)
    return np.concatenate([[2 * radius], centre, np.ptp(points, axis=0)])


def surface_area(mask: np.ndarray, spacing: np.ndarray) -> float:
    """Return four times the mean shadow in 13 directions, which is the area by Crofton's formula."""
    return float(crossings(mask, DIRECTIONS[:13]) @ _crofton_weights(tuple(spacing)))


@lru_cache(maxsize=16)
def _crofton_weights(spacing: tuple[float, ...]) -> np.ndarray:
    steps = DIRECTIONS * np.array(spacing)
    lengths = np.linalg.norm(steps, axis=1)
    shares = SphericalVoronoi(steps / lengths[:, None], threshold=1e-9).calculate_areas() / (2 * np.pi)
    return (4 * shares * np.prod(spacing) / lengths)[:13]
