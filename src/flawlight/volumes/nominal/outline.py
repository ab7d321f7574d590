"""A feature of a part, known by its size and shape alone."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel, ConfigDict
from scipy.optimize import linear_sum_assignment

from flawlight.tiles.visiting import Visit

_TOLERANCE = 0.12  # the relative mismatch between two scans of one feature


class Outline(BaseModel):
    """A feature's size and shape, whatever its position and rotation. Lengths are voxel-size units."""

    model_config = ConfigDict(frozen=True)

    size: float
    """The cube root of the volume."""
    spreads: tuple[float, float, float]
    """Standard deviations along the principal axes, least first."""
    reach: float
    """The distance from the centre within which 99 % of it lies."""
    bump: float = 0.0
    """How much further than a sharp corner any piece of a cavity sticks out of it."""

    @staticmethod
    def of(region: Visit, spacing: np.ndarray, bump: float = 0.0) -> "Outline":
        points = np.argwhere(region.mask) * region.step * spacing if region.mask.any() else np.zeros((1, 3))
        points = points - points.mean(axis=0)
        return Outline(
            size=np.cbrt(len(points) * spacing.prod()) * region.step,
            spreads=tuple(np.sqrt(np.linalg.eigvalsh(points.T @ points / len(points)).clip(0))),
            reach=np.quantile(np.linalg.norm(points, axis=1), 0.99),
            bump=bump,
        )

    @staticmethod
    def from_row(row: np.ndarray) -> "Outline":
        return Outline(size=row[0], spreads=tuple(row[1:4]), reach=row[4], bump=row[5])

    def row(self) -> list[float]:
        return [self.size, *self.spreads, self.reach, self.bump]

    def difference(self, other: "Outline", voxel: float) -> float:
        """Return the worst relative mismatch. The size counts double: a grown cavity is a defect."""
        a, b = (np.array([one.size, *one.spreads, one.reach]) + voxel for one in (self, other))
        return float((np.abs(np.log(a / b)) * [2, 1, 1, 1, 1]).max())


def pair_up(these: Sequence[Outline], those: Sequence[Outline], voxel: float) -> dict[int, int]:
    """Map each of `these` that has a like one among `those` to it. Each of `those` is used at most once."""
    if not these or not those:
        return {}
    cost = np.array([[one.difference(other, voxel) for other in those] for one in these])
    rows, columns = linear_sum_assignment(np.where(cost <= _TOLERANCE, cost, len(these)))
    return {int(a): int(b) for a, b in zip(rows, columns, strict=True) if cost[a, b] <= _TOLERANCE}
