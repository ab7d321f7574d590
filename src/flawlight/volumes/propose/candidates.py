"""The one candidate finder, which serves both calibration and inspection."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import cast

import numpy as np
import polars as pl

from flawlight.arrays.blocks import BLOCK
from flawlight.arrays.boxes import Box, between, coarser, corner, grown, sides, whole, within
from flawlight.arrays.kernels.runs import paint
from flawlight.arrays.morphology import dilated, places_of
from flawlight.tiles.regions import Painter, Regions, as_runs, join_regions
from flawlight.tiles.store import Arrays
from flawlight.tiles.windows import overlap
from flawlight.tiles.work import TILE
from flawlight.volumes.detectors.scorer import Scorer
from flawlight.volumes.propose.block_scores import error_scores
from flawlight.volumes.propose.clouds import Clouds, find_clouds
from flawlight.volumes.propose.maps import (
    FAINT,
    OUTLINE,
    SOURCES,
    WHOLE,
    Maps,
    Probabilities,
    by_excess,
    score_of,
    score_scan,
    sparse,
    to_score,
)
from flawlight.volumes.scan.scan import Scan

Change = tuple[Box, np.ndarray, np.ndarray]
"""What a back end adds to the mean and to the spread in a box."""

# The columns that describe each tile's piece of a region: those of its best voxel, its greatest, and its sum.
_PEAK = ("peak_z", "peak_y", "peak_x", "peak", "peak_spread", "peak_low")
_OTHERS = ("excess", "source", "draw_spread")
_COLUMNS = len(_PEAK) + len(_OTHERS)


@dataclass(frozen=True)
class Candidates:
    """The connected places that may be defects. Each step of an inspection adds columns to their table."""

    regions: Regions
    table: pl.DataFrame
    """`row` among the regions, `source`, `score`, the greatest `excess` and the mean `draw_spread`. The most
    suspicious voxel is at `peak_z`, `peak_y` and `peak_x`, where the draws have the mean `peak` and the
    spread `peak_spread`, and the band has `peak_low`. Calibration adds `probability`, `uncertainty` and
    `called`, and `explain` the sizes."""
    maps: Maps
    block_scores: np.ndarray
    """The uncalibrated score of each block of 16x16x16 voxels."""
    voxels: int
    """How much material was searched."""
    probabilities: Probabilities = field(default=cast(Probabilities, None))
    """For each voxel, once they are calibrated."""
    least_score: float = 0.0
    """The score that a call needs in this scan, once they are calibrated."""

    @property
    def scores(self) -> np.ndarray:
        """The score of each candidate in the table."""
        return self.table["score"].to_numpy()

    @property
    def peaks(self) -> np.ndarray:
        """The (z, y, x) of each one's most suspicious voxel."""
        return self.table.select("peak_z", "peak_y", "peak_x").to_numpy().astype(int)

    def painted(self, values: np.ndarray) -> Painter:
        """Return a volume that has a value for each of the table's first rows, and is 0 elsewhere."""
        every = np.zeros(len(self.regions), values.dtype)
        every[self.table["row"].to_numpy()[: len(values)]] = values
        return self.regions.painted(every)


def find_candidates(scan: Scan, scorer: Scorer, changes: Sequence[Change] = ()) -> Candidates:
    """Return what a detector finds in a scan, and whatever leaves the expected band by far at any scale."""
    raw, work = score_scan(scan, scorer), scan.work.titled("Finding candidates")
    stage = uuid.uuid4().hex if changes else "candidates"  # shots differ from run to run, so none is resumed
    store = work.by_tile(
        stage, partial(_in_tile, scan, raw, find_clouds(scan, raw), changes), scan.shape, TILE
    )
    regions, pieces = join_regions(work, store), []
    blocks = np.zeros([span.stop for span in coarser(whole(scan.shape), BLOCK)], np.float32)
    for found in filter(None, (raw.store[index] for index in range(len(raw.store)))):
        start = found["corner"] // BLOCK
        blocks[between(start, start + found["blocks"].shape)] = np.minimum(found["blocks"], FAINT)
    for found in (store[index] for index in range(len(store))):
        pieces.append(found["pieces"])
        np.maximum.at(blocks, tuple(((found["places"] + found["corner"]) // BLOCK).T), found["values"][:, 0])
    names = {number: scorer.name if name == "detector" else name for number, name in enumerate(SOURCES)}
    table = (
        pl.DataFrame(np.concatenate(pieces), [*_PEAK, *_OTHERS], orient="row")
        .with_columns(row=regions.labels.values - 1)
        .sort(-pl.col("peak"), *_PEAK[:3])
        .group_by("row")
        .agg(pl.col(_PEAK).first(), pl.col("excess", "source").max(), pl.col("draw_spread").sum())
        .sort("row")
        .with_columns(
            pl.col("draw_spread") / regions.sizes,
            pl.col("source").cast(int).replace_strict(names, return_dtype=pl.String),
        )
    )
    peaks, excess, lows = table.select("peak", "excess", "peak_low").to_numpy().T
    table = table.with_columns(score=score_of(peaks, excess, lows, regions.sizes))
    block_scores = error_scores(scan, scorer) if getattr(scorer, "by_error", False) else to_score(blocks)
    return Candidates(regions, table, Maps(store), block_scores, scan.extent.voxels)


def _in_tile(scan: Scan, raw: Maps, clouds: Clouds, changes: Sequence[Change], box: Box) -> Arrays:
    """Return a tile's final maps, its runs, and a row for each piece of a region that it holds."""
    at, values = raw.points(box)
    places, sigmas = np.transpose(at), clouds[box]
    if changes or sigmas is not None:
        maps = _changed(scan, raw, sigmas, changes, box)
        places = places_of(maps[0] > FAINT)
        values = maps[:, *places.T].T
    if not len(places):
        return sparse(places, values, box) | as_runs(None, box) | {"pieces": np.zeros((0, _COLUMNS))}
    outlined = np.zeros(sides(box), bool)
    outlined[*places.T] = values[:, 0] > OUTLINE
    found = sparse(places, values, box) | as_runs(outlined, box)
    labels, count = np.zeros(outlined.shape, np.int32), len(found["table"])
    paint(found["runs"], np.arange(1, count + 1, dtype=np.int32), labels, corner(box), 1)
    order = np.lexsort((*found["places"].T[::-1], -found["values"][:, 0]))
    places, values = found["places"][order], found["values"][order]
    owners, pieces = labels[tuple(places.T)], np.full((count + 1, _COLUMNS), -np.inf)
    own, first = np.unique(owners, return_index=True)
    pieces[own, : len(_PEAK)] = np.c_[places[first] + corner(box), values[first][:, [0, 1, 4]]]
    np.maximum.at(pieces[:, len(_PEAK) : -1], owners, values[:, 2:4])
    pieces[:, -1] = np.bincount(owners, values[:, 1], count + 1)
    return found | {"pieces": pieces[1:]}


def _changed(
    scan: Scan, raw: Maps, sigmas: np.ndarray | None, changes: Sequence[Change], box: Box
) -> np.ndarray:
    """Return a tile's maps with a back end's `changes`, and with the clouds that have these `sigmas`."""
    maps = raw[box]
    for where, *both in changes:
        if common := overlap(where, box):
            here, there = within(common, box), within(common, where)
            maps[:2, *here] = (maps[:2, *here] + np.array(both)[:, *there]).clip(0, 1) * scan.part[common]
    if sigmas is not None:
        outer, inner = grown(box, 2, scan.shape)
        at, values = raw.points(outer)
        is_plain = np.zeros(sides(outer), bool)  # a plain pore stays its own row
        is_plain[at] = values[:, 2] > WHOLE
        at = tuple(places_of((sigmas > maps[2]) & scan.part[box] & ~dilated(is_plain, 2)[inner]).T)
        maps[0][at], maps[2][at], maps[4][at] = np.maximum(maps[0][at], by_excess(sigmas[at])), sigmas[at], 1
    return maps
