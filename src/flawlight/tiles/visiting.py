"""Look at regions one by one, reading each part of the scan once for all the small ones in it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from flawlight.io.volume import Box
from flawlight.tiles.grid import between, grown, sides, within
from flawlight.tiles.regions import Painter, Regions
from flawlight.tiles.store import Arrays, load_arrays
from flawlight.tiles.work import Work

_GROUPED = 64  # voxels: a region with a longer side is read by itself
_GRID = 128
_FEW = 4  # regions that are quicker read one by one than in one box
_MOST_VOXELS = 1 << 24  # a larger box is sampled


class Croppable(Protocol):
    def __getitem__(self, box: Box) -> Any: ...


@dataclass(frozen=True)
class Visit:
    row: int
    box: Box
    """Around the region, with the margin. Its slices have a step if the region is very large."""
    labels: np.ndarray
    surroundings: Any

    @property
    def mask(self) -> np.ndarray:
        return self.labels == self.row + 1

    @property
    def step(self) -> int:
        return self.box[0].step or 1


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
    """The `width` numbers that `function` gives for each of the regions in `rows`."""
    low, high = regions.low[rows], regions.high[rows]
    alone = np.where((high - low).max(axis=1, initial=0) > _GROUPED, np.arange(1, len(rows) + 1), 0)
    owners = np.unique(np.c_[low // _GRID, alone], axis=0, return_inverse=True)[1].ravel()
    order = owners.argsort(kind="stable")
    groups = (
        np.split(np.c_[rows, low, high][order], np.flatnonzero(np.diff(owners[order])) + 1)
        if len(rows)
        else []
    )
    paths = work.each(stage, partial(_visit_group, regions.labels, margin, source, function), groups)
    found = np.empty((len(rows), width))
    found[order] = np.concatenate([np.empty((0, width)), *(load_arrays(path)["rows"] for path in paths)])
    return found


def sampled(box: Box) -> Box:
    """The box itself, or every few voxels of it if it would not fit in memory."""
    step = math.ceil((math.prod(sides(box).tolist()) / _MOST_VOXELS) ** (1 / 3))
    return box if step == 1 else tuple(slice(span.start, span.stop, step) for span in box)


def _visit_group(
    labels: Painter,
    margin: int,
    source: Croppable,
    function: Callable[[Visit], Sequence[float]],
    group: np.ndarray,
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
    return {"rows": np.array([function(one) for one in visits], float)}
