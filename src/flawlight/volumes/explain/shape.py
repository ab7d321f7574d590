"""The geometry of one defect, from the share of each voxel that it fills."""

import itertools
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import ndimage as ndi
from scipy.spatial import SphericalVoronoi

from flawlight.arrays.boxes import bounds
from flawlight.arrays.kernels.geometry import crossings, enclosing_sphere
from flawlight.arrays.morphology import eroded

SHAPELESS = 27
"""A defect of fewer voxels has no shape worth reporting."""

DIRECTIONS = np.array([step for step in itertools.product((-1, 0, 1), repeat=3) if any(step)])

_CORNERS = DIRECTIONS[np.abs(DIRECTIONS).all(axis=1)]
_SQUARE_ON = 0.999  # the cosine from which a direction is taken for an axis of the array


@dataclass(frozen=True)
class Form:
    """The proportions of a defect. Lengths are in the spacing's unit."""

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
    mask: np.ndarray
    points: np.ndarray
    """The voxels that reach farthest along each of the 26 `DIRECTIONS`, and then all on its boundary."""
    sphere_centre: np.ndarray
    diameter: float
    extents: np.ndarray
    is_ellipsoid: bool = False
    """Whether its form gives it exactly."""

    def shadow(self, direction: np.ndarray, spacing: np.ndarray) -> float:
        """Return its area, seen along a unit vector."""
        if self.is_ellipsoid:
            return float(
                np.pi
                / 4
                * self.form.axes.prod()
                * np.linalg.norm(self.form.directions @ direction / self.form.axes)
            )
        if abs(direction[axis := int(np.abs(direction).argmax())]) > _SQUARE_ON:
            return float(np.count_nonzero(self.mask.any(axis=axis)) * spacing.prod() / spacing[axis])
        mask, step = np.pad(self.mask[bounds(self.mask)], 1).astype(np.float32), spacing.min()
        side = int(np.linalg.norm(mask.shape * spacing) / step)
        turn = np.linalg.svd(direction[None])[2].T * step / spacing[:, None]
        offset = (np.array(mask.shape) - 1) / 2 - turn @ np.full(3, (side - 1) / 2)
        turned = ndi.affine_transform(mask, turn, offset, (side,) * 3, order=1)
        return float(max(np.count_nonzero(turned.max(axis=0) > 0.5), 1) * step**2)


def shape_of(occupancy: np.ndarray, spacing: np.ndarray, diameter: float | None = None) -> Shape:
    """Measure a defect from the share of each voxel that it fills. A full voxel counts to its corners.

    One whose `diameter` is known from a fit is even about its centre.
    """
    filled = np.sort(occupancy[occupancy > 0])[::-1]
    level = min(filled[int(np.clip(round(filled.sum()), 1, len(filled))) - 1], 0.5)
    mask = occupancy >= max(level if filled[0] > 0.75 else 0, filled[0] / 3)
    form, weights = form_of(occupancy, mask, spacing), occupancy[mask].astype(float)
    on_edge = ~eroded(np.pad(mask, 1))[1:-1, 1:-1, 1:-1][mask]
    edge = np.argwhere(mask)[on_edge]
    reach = np.clip(weights[on_edge] / min(np.median(weights), 0.9) - 0.5, 0, 0.5)[:, None]
    outward = _CORNERS[None] if len(edge) < 200 else np.sign(edge * spacing - form.centre + 1e-9)[:, None]
    tips = ((edge[:, None] + reach[:, None] * outward) * spacing).reshape(-1, 3)
    centre, radius = (form.centre, diameter / 2) if diameter else enclosing_sphere(tips)
    points = np.concatenate([edge[(edge * spacing @ DIRECTIONS.T).argmax(axis=0)], edge])
    return Shape(form, mask, points, centre, 2 * radius, np.ptp(tips, axis=0))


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


def surface_area(mask: np.ndarray, spacing: np.ndarray) -> float:
    """Return four times the mean shadow in 13 directions, which is the area by Crofton's formula."""
    return float(crossings(mask, DIRECTIONS[:13]) @ _crofton_weights(tuple(spacing)))


@lru_cache(maxsize=16)
def _crofton_weights(spacing: tuple[float, ...]) -> np.ndarray:
    steps = DIRECTIONS * np.array(spacing)
    lengths = np.linalg.norm(steps, axis=1)
    shares = SphericalVoronoi(steps / lengths[:, None], threshold=1e-9).calculate_areas() / (2 * np.pi)
    return (4 * shares * np.prod(spacing) / lengths)[:13]
