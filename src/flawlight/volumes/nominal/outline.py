"""A feature of a part, known by its size and shape alone."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from pydantic import BaseModel, ConfigDict
from scipy.linalg import orthogonal_procrustes
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from flawlight.arrays.morphology import eroded
from flawlight.tiles.regions import Regions
from flawlight.tiles.visiting import sampled
from flawlight.tiles.work import Work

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
    wall: tuple[tuple[float, float, float], ...] = ()
    """Points spread over a cavity's wall, counted from its centre."""

    @staticmethod
    def of(points: np.ndarray, voxel: float) -> "Outline":
        """Return the outline of the voxels at some places, each of which has this volume."""
        points = points - points.mean(axis=0)
        spreads = np.sqrt(np.linalg.eigvalsh(points.T @ points / len(points)).clip(0))
        reach = np.quantile(np.linalg.norm(points, axis=1), 0.99)
        return Outline(size=np.cbrt(len(points) * voxel), spreads=tuple(spreads), reach=reach)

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


def outlines_of(
    work: Work, regions: Regions, rows: np.ndarray, spacing: np.ndarray, count: int
) -> list[Outline]:
    """Return the size, the form and some points of the wall of each of some regions.

    Args:
        work: Where to do it.
        regions: All the regions.
        rows: Those that are wanted.
        spacing: The voxel size.
        count: The most points to keep of each wall.
    """
    return work.map(partial(_outline, regions, spacing, count), rows.tolist())


def _outline(regions: Regions, spacing: np.ndarray, count: int, row: int) -> Outline:
    box = sampled(regions.box(row))
    mask, steps = np.pad(regions.labels[box] == row + 1, 1), spacing * (box[0].step or 1)
    points = np.argwhere(mask) * steps if mask.any() else np.zeros((1, 3))
    outline = Outline.of(points, steps.prod())
    if not count:
        return outline
    wall = np.random.default_rng(0).permutation(np.argwhere(mask & ~eroded(mask)))[:count] * steps
    wall = tuple(map(tuple, (wall - points.mean(axis=0)).round(4).tolist()))
    return outline.model_copy(update={"wall": wall})


def laid_over(wall: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return a stored wall, moved to where it best fits other points, whether turned or mirrored.

    This is the iterative closest point method, from many starting turns. The worst fifth is left out of each
    fit, so that a pore on the wall does not pull it.
    """
    tree, some = KDTree(wall), points[:: len(points) // 200 + 1]

    def refined(turn: np.ndarray, shift: np.ndarray, rounds: int) -> tuple[float, np.ndarray, np.ndarray]:
        for _ in range(rounds):
            apart, nearest = tree.query((some - shift) @ turn)
            close = apart <= np.quantile(apart, 0.8)
            here, there = some[close], wall[nearest[close]]
            turn = orthogonal_procrustes(here - here.mean(axis=0), there - there.mean(axis=0))[0]
            shift = here.mean(axis=0) - turn @ there.mean(axis=0)
        return float(apart.mean()), turn, shift

    mine, theirs = (np.linalg.eigh(np.cov(one.T))[1] for one in (points, wall))
    turns = np.concatenate([Rotation.create_group(name).as_matrix() for name in "OI"])
    starts = [refined(mine @ turn @ theirs.T, points.mean(axis=0), 3) for turn in (*turns, *-turns)]
    best = sorted(starts, key=lambda fit: fit[0])[:4]
    _, turn, shift = min((refined(*fit[1:], 25) for fit in best), key=lambda fit: fit[0])
    return wall @ turn.T + shift
