"""Voids that the surface model finds whatever their size, and those that belong to the design."""

from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel, ConfigDict
from scipy import ndimage as ndi
from scipy.optimize import linear_sum_assignment

from flawlight.volumes.grid import (
    NEIGHBOURS,
    Box,
    cell_all,
    cell_mean,
    cells_to_voxels,
    corner,
    dilated,
    eroded,
    grown,
    sides,
)
from flawlight.volumes.survey import Survey

_SMALLEST = 12  # voxels: the network alone judges anything smaller
_SMALLEST_FILLED = 60  # cells of flat interior
_SMALLEST_DESIGNED = 200  # voxels: below this, chance pores in the references would excuse real ones
_TOLERANCE = 0.12


class Outline(BaseModel):
    """A cavity's size and shape, whatever its position and rotation. Lengths are voxel-size units."""

    model_config = ConfigDict(frozen=True)

    size: float
    """The cube root of the volume."""
    spreads: tuple[float, float, float]
    """Standard deviations along the principal axes, least first."""
    reach: float
    """The distance from the centre within which 99 % of it lies."""

    def difference(self, other: "Outline", voxel: float) -> float:
        """The worst relative mismatch. The size counts double: a cavity that has grown is a defect."""
        a, b = (np.array([one.size, *one.spreads, one.reach]) + voxel for one in (self, other))
        return float((np.abs(np.log(a / b)) * [2, 1, 1, 1, 1]).max())


@dataclass(frozen=True)
class Cavity:
    box: Box
    mask: np.ndarray
    enclosed: bool
    """Wholly inside the part and the scan."""

    def outline(self, spacing: np.ndarray) -> Outline:
        points = np.argwhere(self.mask) * spacing
        points = points - points.mean(axis=0)
        spreads = np.sqrt(np.linalg.eigvalsh(points.T @ points / len(points)).clip(0))
        return Outline(
            size=np.cbrt(len(points) * spacing.prod()),
            spreads=tuple(spreads),
            reach=np.quantile(np.linalg.norm(points, axis=1), 0.99),
        )

    def describe(self, spacing: np.ndarray) -> dict[str, float]:
        z, y, x = (np.argwhere(self.mask).mean(axis=0) + corner(self.box)) * spacing
        diameter = np.cbrt(6 * self.mask.sum() * spacing.prod() / np.pi)
        return {"x": float(x), "y": float(y), "z": float(z), "equivalent_diameter": float(diameter)}

    @property
    def could_be_designed(self) -> bool:
        return self.enclosed and int(self.mask.sum()) >= _SMALLEST_DESIGNED


def find_cavities(scan: Survey) -> list[Cavity]:
    return _empty_cavities(scan) + _filled_cavities(scan)


def _cavity(scan: Survey, box: Box, mask: np.ndarray) -> Cavity:
    """`box` has a margin around the mask, except where the scan ends."""
    in_view = mask[1:-1, 1:-1, 1:-1].sum() == mask.sum()
    return Cavity(box, mask, bool(in_view and scan.part[box][dilated(mask)].all()))


def _filled_cavities(scan: Survey) -> list[Cavity]:
    """Large regions that a sharp edge sets apart and that are dimmer than the material, as powder is."""
    contrast = scan.contrast or 30 * scan.noise
    smooth = ndi.gaussian_filter(cell_mean(scan.grey), 1.0)
    steepness = np.sqrt(sum(np.square(slope) for slope in np.gradient(smooth)))
    flat = cell_all(scan.part) & (steepness < max(0.025 * contrast, 0.12 * scan.noise))
    regions, _ = ndi.label(flat)
    sizes, cavities = np.bincount(regions[flat]), []
    for index, tight in enumerate(ndi.find_objects(regions), 1):
        if sizes[index] < _SMALLEST_FILLED or (sides(tight) > np.array(flat.shape) - 3).any():
            continue
        cells, _ = grown(tight, 6, flat.shape)
        core = regions[cells] == index
        beyond = dilated(core, 6) & flat[cells] & ~core
        if beyond.sum() < (dilated(core) & ~core).sum():
            continue
        inner, outer = np.median(smooth[cells][core & ~eroded(core, 2)]), np.median(smooth[cells][beyond])
        if outer - inner < max(0.1 * contrast, 2 * scan.noise):
            continue
        box = tuple(slice(2 * span.start, 2 * span.stop) for span in cells)
        dim = ndi.gaussian_filter(scan.grey[box].astype(np.float32), 1.0) < (inner + outer) / 2
        seed = cells_to_voxels(core, dim.shape)
        mask = dilated(seed, 10, within=dim | seed)
        # Shading between bright rims runs on, or out to the air. A void is walled in on every side.
        wall = dilated(mask) & ~mask
        walled = scan.part[box][wall].all() and dim[wall].mean() < 0.02
        if walled and scan.voids[box][mask].mean() < 0.5:  # else it is an empty one
            cavities.append(_cavity(scan, tuple(map(slice, corner(box), corner(box) + mask.shape)), mask))
    return cavities


def _empty_cavities(scan: Survey) -> list[Cavity]:
    """The dark regions of the part that have walls of real material, not of haze or streaks."""
    regions, _ = ndi.label(scan.voids, NEIGHBOURS)
    cavities = []
    for index, tight in enumerate(ndi.find_objects(regions), 1):
        if np.median(sides(tight)) <= 2:  # a speck, or the dark line at the centre of a ring artefact
            continue
        box, _ = grown(tight, 3, regions.shape)
        mask = regions[box] == index
        if mask.sum() < _SMALLEST:
            continue
        near = dilated(mask)
        wall = dilated(near, 2) & ~near & scan.part[box] & ~scan.voids[box]
        residual = scan.residual(box)
        inside = np.median(residual[mask])
        if wall.any() and inside < -2 and np.quantile(residual[wall], 0.4) > 0.4 * inside:
            cavities.append(_cavity(scan, box, mask))
    return cavities


def cavity_mask(cavities: list[Cavity], shape: tuple[int, ...]) -> np.ndarray:
    mask = np.zeros(shape, bool)
    for cavity in cavities:
        mask[cavity.box] |= cavity.mask
    return mask


def pair_up(these: list[Outline], those: list[Outline], voxel: float) -> list[int]:
    """Which of `these` have a like one among `those`. Each of `those` is used at most once."""
    if not these or not those:
        return []
    cost = np.array([[one.difference(other, voxel) for other in those] for one in these])
    rows, columns = linear_sum_assignment(np.where(cost <= _TOLERANCE, cost, len(these)))
    return [int(row) for row, column in zip(rows, columns, strict=True) if cost[row, column] <= _TOLERANCE]
