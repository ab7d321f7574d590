"""Voids that the surface model finds whatever their size, and those that belong to the design."""

from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel, ConfigDict
from scipy import ndimage as ndi
from scipy.optimize import linear_sum_assignment

from flawlight.volumes.grid import NEIGHBOURS, Box, corner, dilated, grown, sides
from flawlight.volumes.survey import Survey

_SMALLEST = 12  # voxels: the network alone judges anything smaller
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
            in_view = (sides(grown(tight, 1, regions.shape)[0]) == sides(tight) + 2).all()
            cavities.append(Cavity(box, mask, bool(in_view and scan.part[box][near].all())))
    return cavities


def cavity_mask(cavities: list[Cavity], shape: tuple[int, ...]) -> np.ndarray:
    mask = np.zeros(shape, bool)
    for cavity in cavities:
        mask[cavity.box] |= cavity.mask
    return mask


def fill_shells(scan: Survey, mean: np.ndarray, spread: np.ndarray, outline: float) -> None:
    """Fill in the large, dim voids of which a detector sees only the rim, such as those full of powder."""
    shells, _ = ndi.label(mean > outline, NEIGHBOURS)
    for index, tight in enumerate(ndi.find_objects(shells), 1):
        if np.median(sides(tight)) < 16:
            continue
        box, inside = grown(tight, 4, shells.shape)
        shell, grey = shells[box] == index, scan.grey[box]
        rooms, _ = ndi.label(~dilated(shell))
        beyond = np.ones(shell.shape, bool)
        beyond[grown(inside, 1, shell.shape)[0]] = False
        hollow = (rooms > 0) & ~np.isin(rooms, np.unique(rooms[beyond]))
        around = (rooms > 0) & ~hollow & scan.part[box]
        if hollow.any() and around.any():
            inner, rim, outer = (np.median(grey[where]) for where in (hollow, shell, around))
            if abs(inner - rim) < abs(inner - outer):
                filled = dilated(hollow, 2) & scan.part[box]
                mean[box][filled], spread[box][filled] = np.median(mean[box][shell]), 0


def pair_up(these: list[Outline], those: list[Outline], voxel: float) -> list[int]:
    """Which of `these` have a like one among `those`. Each of `those` is used at most once."""
    if not these or not those:
        return []
    cost = np.array([[one.difference(other, voxel) for other in those] for one in these])
    rows, columns = linear_sum_assignment(np.where(cost <= _TOLERANCE, cost, len(these)))
    return [int(row) for row, column in zip(rows, columns, strict=True) if cost[row, column] <= _TOLERANCE]
