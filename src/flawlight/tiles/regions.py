"""The connected regions of a mask that is never whole in memory.

Each tile keeps its mask as runs, labelled by itself. Only the labels that meet at the tiles' faces, and
a row of figures for each region, come together.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from flawlight.arrays.boxes import Box, between, corner, grown, sides, tiles
from flawlight.arrays.kernels import runs as kernel
from flawlight.tiles.store import Arrays, Store
from flawlight.tiles.work import Work

Marked = np.ndarray | tuple[np.ndarray, np.ndarray] | None
"""A tile's mask, perhaps with a second one whose voxels each region counts. None is empty."""

_NO_MARKS = np.zeros((0, 0, 0), np.uint8)


@dataclass(frozen=True)
class Painter:
    """Gives any box of a volume in which each region has a value."""

    store: Store
    starts: np.ndarray
    """Where each tile's labels start in `values`."""
    values: np.ndarray

    def __getitem__(self, box: Box) -> np.ndarray:
        out = np.zeros(sides(box), self.values.dtype)
        for index in self.store.overlapping(box):
            if (values := self.values[self.starts[index] : self.starts[index + 1]]).any():
                kernel.paint(_runs(self.store, index), values, out, corner(box), box[0].step or 1)
        return out

    def count(self) -> int:
        """Return how many voxels have a value other than zero."""
        return int(self._pieces()[self.values != 0, 9].sum())

    def box_of(self, value: int) -> Box:
        """Return the least box around the regions that have this `value`."""
        rows = self._pieces()[self.values == value]
        return between(rows[:, :3].min(axis=0), rows[:, 3:6].max(axis=0))

    def _pieces(self) -> np.ndarray:
        return np.concatenate([self.store.table(index) for index in range(len(self.store))])

    def may_hold(self, box: Box) -> bool:
        """False if the tiles under the box are empty. It reads no file."""
        return any(
            self.values[self.starts[k] : self.starts[k + 1]].any() for k in self.store.overlapping(box)
        )


@dataclass(frozen=True)
class Regions:
    """They are numbered from 1 in raster order, whatever the tile size. Row k describes region k + 1."""

    labels: Painter
    low: np.ndarray
    high: np.ndarray
    sizes: np.ndarray
    marked: np.ndarray

    def __len__(self) -> int:
        return len(self.sizes)

    def box(self, row: int) -> Box:
        """Return the box around the region in `row`."""
        return between(self.low[row], self.high[row])

    def painted(self, values: np.ndarray) -> Painter:
        """Return a volume in which each region has its own of `values`, such as whether it is wanted."""
        return replace(self.labels, values=values[self.labels.values - 1])

    @property
    def mask(self) -> Painter:
        """A volume that is true in every region."""
        return self.painted(np.ones(len(self), bool))


def as_runs(mask: Marked, box: Box, diagonal: bool = True) -> Arrays:
    """Return what a tile must store for `join_regions`.

    Args:
        mask: The tile's mask, perhaps with a second one of marked voxels, or None if it is empty.
        box: Where the tile lies.
        diagonal: Whether voxels that meet at an edge or a corner are connected.
    """
    mask, marks = mask if isinstance(mask, tuple) else (mask, _NO_MARKS)
    if mask is None:
        return {"runs": np.zeros((0, 5), np.int32), "table": np.zeros((0, 11), np.int32)}
    runs = kernel.find_runs(np.ascontiguousarray(mask).view(np.uint8))
    table = kernel.describe(
        runs, kernel.label_runs(runs, int(diagonal)), np.ascontiguousarray(marks).view(np.uint8)
    )
    runs[:, :4] += corner(box)[[0, 1, 2, 2]]
    table[:, :9] += np.tile(corner(box), 3)
    return {"runs": runs, "table": table}


def less(mask: Any, other: Any, box: Box) -> np.ndarray:
    """Return a box of the voxels that are in one `mask` and not in the `other`."""
    return mask[box] & ~other[box]


def store_mask(work: Work, stage: str, function: Callable[[Box], Marked], shape: Sequence[int]) -> Painter:
    """Store a mask tile by tile, without joining its regions. The arguments are as for `find_regions`."""
    store = work.by_tile(stage, partial(_runs_of, function, True), shape)
    starts = np.cumsum([0] + [len(store[index]["table"]) for index in range(len(store))])
    return Painter(store, starts, np.ones(starts[-1], bool))


def find_regions(
    work: Work, stage: str, function: Callable[[Box], Marked], shape: Sequence[int], diagonal: bool = True
) -> Regions:
    """Make a mask tile by tile, and return its connected regions.

    Args:
        work: Where to do it.
        stage: The name under which the tiles are kept.
        function: Gives the mask in one box, as `as_runs` takes it.
        shape: The whole mask's shape.
        diagonal: Whether voxels that meet at an edge or a corner are connected.
    """
    return join_regions(work, work.by_tile(stage, partial(_runs_of, function, diagonal), shape), diagonal)


def join_regions(work: Work, store: Store, diagonal: bool = True) -> Regions:
    """Join the pieces in a store's tiles into regions, numbered in the order of their first voxels.

    Args:
        work: Where to do it.
        store: What `as_runs` gave for each tile.
        diagonal: As it was given to `as_runs`.
    """
    tables = [store[index]["table"] for index in range(len(store))]
    starts, table = np.cumsum([0, *map(len, tables)]), np.concatenate(tables)
    pieces = Painter(store, starts, np.arange(1, len(table) + 1, dtype=np.int32))
    reaching = [
        box
        for box, own in zip(tiles(store.shape, store.tile), tables, strict=True)
        if any(
            span.stop < side and (own[:, 3 + axis] == span.stop).any()
            for axis, (span, side) in enumerate(zip(box, store.shape, strict=True))
        )
    ]
    links = work.map(partial(_links, pieces, diagonal), reaching)
    pairs = np.concatenate([np.zeros((0, 2), np.int32), *links]) - 1
    graph = coo_array((np.ones(len(pairs), bool), pairs.T), shape=(len(table),) * 2)
    count, owners = connected_components(graph, directed=False)
    raster = np.lexsort(table[:, 8:5:-1].T)
    owners = np.unique(owners[raster], return_index=True)[1].argsort().argsort()[owners]
    low, high = np.full((count, 3), np.iinfo(np.int32).max, np.int32), np.zeros((count, 3), np.int32)
    np.minimum.at(low, owners, table[:, :3])
    np.maximum.at(high, owners, table[:, 3:6])
    sizes, marked = (np.bincount(owners, table[:, column], count).astype(np.int64) for column in (9, 10))
    return Regions(replace(pieces, values=owners.astype(np.int32) + 1), low, high, sizes, marked)


def side_by_side(work: Work, stage: str, several: Sequence[Regions]) -> Regions:
    """Return the regions of several searches on the same tiles as one list, in the order given."""
    stores, firsts = [one.labels.store for one in several], np.cumsum([0, *map(len, several)])
    store = work.by_tile(stage, partial(_runs_of_all, stores), stores[0].shape, stores[0].tile)
    numbers = [
        one.labels.values[one.labels.starts[index] : one.labels.starts[index + 1]] + first
        for index in range(len(store))
        for one, first in zip(several, firsts, strict=False)
    ]
    labels = Painter(
        store, np.sum([one.labels.starts for one in several], axis=0), np.concatenate(numbers, dtype=np.int32)
    )
    names = ("low", "high", "sizes", "marked")
    return Regions(labels, *(np.concatenate([getattr(one, name) for one in several]) for name in names))


def _runs_of_all(stores: list[Store], box: Box) -> Arrays:
    """Return one tile of several stores as one. Where regions overlap, the first store's are painted last."""
    found = [store[store.overlapping(box)[0]] for store in stores]
    firsts = np.cumsum([0, *(len(one["table"]) for one in found)], dtype=np.int32)
    runs = [
        one["runs"] + first * np.array([0, 0, 0, 0, 1], np.int32)
        for one, first in zip(found, firsts, strict=False)
    ]
    every = np.concatenate(runs[::-1])
    tables = np.concatenate([one["table"] for one in found])
    return {"runs": every[every[:, 0].argsort(kind="stable")], "table": tables}


def _runs_of(function: Callable[[Box], Marked], diagonal: bool, box: Box) -> Arrays:
    return as_runs(function(box), box, diagonal)


def _links(pieces: Painter, diagonal: bool, box: Box) -> np.ndarray:
    """The pieces that touch across the tile's three far faces."""
    shape, pairs = pieces.store.shape, [np.zeros((0, 2), np.int32)]
    for axis, span in enumerate(box):
        if span.stop < shape[axis] and pieces.may_hold(box):
            slab = list(grown(box, int(diagonal), shape)[0])
            slab[axis] = slice(span.stop - 1, span.stop + 1)
            near, far = np.ascontiguousarray(np.moveaxis(pieces[tuple(slab)], axis, 0))
            pairs.append(np.unique(kernel.touching(near, far, int(diagonal))[1:], axis=0))
    return np.concatenate(pairs)


@lru_cache(maxsize=128)
def _runs(store: Store, index: int) -> np.ndarray:
    """Return a finished tile's runs, which the boxes around each of its 26 neighbours need too."""
    return store[index]["runs"]
