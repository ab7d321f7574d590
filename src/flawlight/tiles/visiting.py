"""Look at regions one by one, reading each part of the scan once for all the small ones in it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np

from flawlight.arrays.boxes import Box, between, corner, grown, sides, within
from flawlight.arrays.morphology import dilated
from flawlight.tiles.regions import Painter, Regions
from flawlight.tiles.store import Arrays, load_arrays
from flawlight.tiles.work import Work

_GROUPED = 64  # voxels: a region with a longer side is read by itself
_GRID = 128
_FEW = 4  # regions that are quicker read one by one than in one box
_MOST_VOXELS = 1 << 24  # a larger box is sampled
_NO_POINTS = np.zeros((0, 3), np.int32)


class Croppable(Protocol):
    """Anything that gives a box of itself when it is indexed with one."""

    def __getitem__(self, box: Box) -> Any: ...


@dataclass(frozen=True)
class Visit:
    """One region, with the labels and the surroundings in the box around it."""

    row: int
    box: Box
    """Around the region, with the margin. Its slices have a step if the region is very large."""
    labels: np.ndarray
    surroundings: Any

    @cached_property
    def mask(self) -> np.ndarray:
        """The region's own voxels in the box."""
        return self.labels == self.row + 1

    @property
    def step(self) -> int:
        """The step between the box's voxels, which is above 1 for a very large region."""
        return self.box[0].step or 1


Visitor = Callable[[Visit], tuple[Sequence[float], np.ndarray]]


def visit(
    work: Work,
    stage: str,
    regions: Regions,
    rows: np.ndarray,
    margin: int,
    source: Croppable,
    function: Callable[[Visit], Sequence[float]],
    width: int,
) -> np.ndarray:
    """Call a function on each of some regions, and return a row of its numbers for each.

    Args:
        work: Where to do it.
        stage: The name under which the results are kept.
        regions: All the regions.
        rows: Those that are to be visited.
        margin: The voxels to include around each.
        source: Gives the surroundings in a box.
        function: Takes a `Visit`, and returns `width` numbers.
        width: How many numbers that is.
    """
    return visit_with_points(
        work, stage, regions, rows, margin, source, partial(_no_points, function), width
    )[0]


def visit_with_points(
    work: Work,
    stage: str,
    regions: Regions,
    rows: np.ndarray,
    margin: int,
    source: Croppable,
    function: Visitor,
    width: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Visit regions as `visit` does, with a function that returns some voxels after its numbers.

    Returns:
        The rows of numbers, the voxels of all the regions, and the index at which each region's start.
    """
    low, high = regions.low[rows], regions.high[rows]
    alone = np.where((high - low).max(axis=1, initial=0) > _GROUPED, np.arange(1, len(rows) + 1), 0)
    owners = np.unique(np.c_[low // _GRID, alone], axis=0, return_inverse=True)[1].ravel()
    order = owners.argsort(kind="stable")
    groups = (
        np.split(np.c_[rows, low, high][order], np.flatnonzero(np.diff(owners[order])) + 1)
        if len(rows)
        else []
    )
    found = [
        load_arrays(path)
        for path in work.each(stage, partial(_visit_group, regions.labels, margin, source, function), groups)
    ]
    figures = np.concatenate([np.empty((0, width)), *(one["figures"] for one in found)])
    pieces = [piece for one in found for piece in np.split(one["points"], one["ends"][:-1])]
    pieces = [pieces[index] for index in order.argsort()]
    return figures[order.argsort()], np.concatenate([_NO_POINTS, *pieces]), np.cumsum([0, *map(len, pieces)])


def _no_points(
    function: Callable[[Visit], Sequence[float]], one: Visit
) -> tuple[Sequence[float], np.ndarray]:
    return function(one), _NO_POINTS


def beside(mask: Croppable, voxels: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Return whether each of some `voxels` is in or beside a `mask` of this `shape`, tile by tile."""
    voxels, found = voxels.clip(0, np.subtract(shape, 1)), np.zeros(len(voxels), bool)
    owners = np.ravel_multi_index((voxels // _GRID).T, -(-np.array(shape) // _GRID))
    order = owners.argsort()
    for rows in np.split(order, np.flatnonzero(np.diff(owners[order])) + 1) if len(order) else ():
        box = grown(between(voxels[rows].min(axis=0), voxels[rows].max(axis=0) + 1), 1, shape)[0]
        found[rows] = dilated(mask[box])[*(voxels[rows] - corner(box)).T]
    return found


def sampled(box: Box) -> Box:
    """Return the box itself, or every few voxels of it if it would not fit in memory."""
    step = math.ceil((math.prod(sides(box).tolist()) / _MOST_VOXELS) ** (1 / 3))
    return box if step == 1 else tuple(slice(span.start, span.stop, step) for span in box)


def _visit_group(
    labels: Painter, margin: int, source: Croppable, function: Visitor, group: np.ndarray
) -> Arrays:
    shape = labels.store.shape
    boxes = [grown(between(row[1:4], row[4:]), margin, shape)[0] for row in group.tolist()]
    if len(group) <= _FEW:
        visits = (
            Visit(row, box, labels[box], source[box])
            for row, box in zip(group[:, 0], map(sampled, boxes), strict=True)
        )
    else:
        outer = grown(between(group[:, 1:4].min(axis=0), group[:, 4:].max(axis=0)), margin, shape)[0]
        painted, around = labels[outer], source[outer]
        visits = (
            Visit(row, box, painted[within(box, outer)], around[within(box, outer)])
            for row, box in zip(group[:, 0], boxes, strict=True)
        )
    figures, points = zip(*map(function, visits), strict=True)
    ends = np.cumsum([len(one) for one in points])
    return {
        "figures": np.array(figures, float),
        "points": np.concatenate(points).astype(np.int32),
        "ends": ends,
    }
