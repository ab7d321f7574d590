"""Cavities that belong to a part's design, known by their size and shape."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from pydantic import BaseModel, ConfigDict
from scipy.optimize import linear_sum_assignment

from flawlight.arrays.boxes import corner
from flawlight.arrays.morphology import dilated
from flawlight.tiles.regions import Regions, join_regions
from flawlight.tiles.visiting import Visit, visit
from flawlight.tiles.work import Work
from flawlight.volumes.scan.scan import Scan

_SMALLEST = 200  # voxels: below this, chance pores in the references would excuse real ones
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
class Enclosed:
    """The cavities that could be designed: large ones, inside the part and wholly inside the scan."""

    regions: Regions
    rows: np.ndarray
    outlines: list[Outline]
    centres: np.ndarray
    """In voxels."""


def enclosed_cavities(work: Work, scan: Scan, spacing: np.ndarray) -> Enclosed:
    assert scan.cavities
    regions = join_regions(work, scan.cavities.store)
    rows = np.flatnonzero(
        (regions.sizes >= _SMALLEST) & ((regions.low > 0) & (regions.high < scan.shape)).all(axis=1)
    )
    found = visit(work, "outlines", regions, rows, 3, scan, partial(_outline, spacing), 8)
    rows, found = rows[found[:, 0] > 0], found[found[:, 0] > 0]
    sizes = np.cbrt(regions.sizes[rows] * spacing.prod())
    outlines = [
        Outline(size=size, spreads=tuple(row[1:4]), reach=row[4])
        for size, row in zip(sizes, found, strict=True)
    ]
    return Enclosed(regions, rows, outlines, found[:, 5:])


def _outline(spacing: np.ndarray, cavity: Visit) -> list[float]:
    if not cavity.mask.any():
        return [0] * 8
    places = np.argwhere(cavity.mask) * cavity.step + corner(cavity.box)
    points = (places - places.mean(axis=0)) * spacing
    spreads = np.sqrt(np.linalg.eigvalsh(points.T @ points / len(points)).clip(0))
    reach = np.quantile(np.linalg.norm(points, axis=1), 0.99)
    walled = cavity.surroundings.part[dilated(cavity.mask) & ~cavity.mask].mean() > 0.7  # it may have a drain
    return [walled, *spreads, reach, *places.mean(axis=0)]


def pair_up(these: list[Outline], those: list[Outline], voxel: float) -> list[int]:
    """Which of `these` have a like one among `those`. Each of `those` is used at most once."""
    if not these or not those:
        return []
    cost = np.array([[one.difference(other, voxel) for other in those] for one in these])
    rows, columns = linear_sum_assignment(np.where(cost <= _TOLERANCE, cost, len(these)))
    return [int(row) for row, column in zip(rows, columns, strict=True) if cost[row, column] <= _TOLERANCE]
