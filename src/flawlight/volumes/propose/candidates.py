"""The one candidate finder, which serves both calibration and inspection."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import cast

import numpy as np
import polars as pl
from scipy import ndimage as ndi
from scipy.special import expit

from flawlight.arrays.blocks import BLOCK
from flawlight.arrays.boxes import Box, between, bounds, coarser, corner, grown, whole, within
from flawlight.arrays.filters import smoothed
from flawlight.arrays.kernels.runs import paint
from flawlight.arrays.morphology import eroded
from flawlight.tiles.regions import Painter, Regions, as_runs, join_regions
from flawlight.tiles.store import Arrays
from flawlight.tiles.windows import overlap
from flawlight.volumes.detectors.choosing import Scorer
from flawlight.volumes.propose.block_scores import error_scores
from flawlight.volumes.propose.coarse import CoarseMaps, score_cells
from flawlight.volumes.propose.maps import FAINT, SURE, Maps, Probabilities, score_scan, sparse
from flawlight.volumes.propose.outlines import bright_spots, dark_specks, tighten
from flawlight.volumes.propose.scores import DEEP, OUTLINE, evidence, heights, score_of, to_score
from flawlight.volumes.recipe import NetworkDesign
from flawlight.volumes.scan.scan import Scan, ScanView
from flawlight.volumes.training.crops import searched

Change = tuple[Box, np.ndarray, np.ndarray]
"""What a back end adds to the mean and to the spread in a box."""

SOURCES = ("dark speck", "density", "void")
"""What can make a candidate besides the detector. One that has several is put down to the last."""

# A long outline is tightened against what lies near it in this grid, so the grid never follows the tile size.
_TILE, _MARGIN = 128, 12
_SMOOTH_NOISE = 0.3  # what a smoothing over one voxel leaves of a scan's noise
_EVEN_ODDS = 4.0  # standard deviations, as for the contrast detector

# The columns that describe each tile's piece of a region: those of its best voxel, and its sums.
_PEAK = ("peak_z", "peak_y", "peak_x", "peak", "peak_spread", "peak_height")
_SUMMED = ("draw_spread", "evidence", "open")


@dataclass(frozen=True)
class Candidates:
    """The connected places that may be defects. Each step of an inspection adds columns to their table."""

    regions: Regions
    table: pl.DataFrame
    """`row` among the regions, `source`, `score`, and `draw_spread` and `evidence` within the outline. The
    most suspicious voxel is at `peak_z`, `peak_y` and `peak_x`, where the draws have the mean `peak` and the
    spread `peak_spread`, and the grey values stand out by `peak_height`. Calibration adds `probability`,
    `uncertainty` and `called`, and `measure` the sizes."""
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
    """Run a detector over a scan, add what the grey values show by themselves, and list the candidates.

    A region is a candidate only if it reaches beneath the skin that the detector cannot see into.
    """
    raw, work = score_scan(scan, scorer), scan.work.titled("Finding candidates")
    stage = uuid.uuid4().hex if changes else "candidates"  # shots differ from run to run, so none is resumed
    coarse = score_cells(scan, scorer, raw) if scorer.design.coarse else None
    in_tile = partial(_in_tile, scan, raw, coarse, scorer.design, changes)
    store = work.by_tile(stage, in_tile, scan.shape, _TILE)
    regions, pieces = join_regions(work, store), []
    blocks = np.zeros([span.stop for span in coarser(whole(scan.shape), BLOCK)], np.float32)
    for found in filter(None, (raw.store[index] for index in range(len(raw.store)))):
        start = found["corner"] // BLOCK
        blocks[between(start, start + found["blocks"].shape)] = np.minimum(found["blocks"], FAINT)
    for found in (store[index] for index in range(len(store))):
        pieces.append(found["pieces"])
        np.maximum.at(blocks, tuple(found["hot_blocks"].T), found["block_peaks"])
    names = dict(enumerate((scorer.name, *SOURCES)))
    table = (
        pl.DataFrame(np.concatenate(pieces), [*_PEAK, *_SUMMED, "source"], orient="row")
        .with_columns(row=regions.labels.values - 1)
        .sort(-pl.col("peak"), *_PEAK[:3])
        .group_by("row")
        .agg(pl.col(_PEAK).first(), pl.col(_SUMMED).sum(), pl.col("source").max().cast(int))
        .sort("row")
        .with_columns(
            pl.col("draw_spread") / regions.sizes,
            pl.col("source").replace_strict(names, return_dtype=pl.String),
        )
        .filter(pl.col("peak") > 0)
    )
    block_scores = error_scores(scan, scorer) if getattr(scorer, "by_error", False) else to_score(blocks)
    peaks, summed, open_voxels, height = table.select("peak", "evidence", "open", "peak_height").to_numpy().T
    scores = score_of(peaks, summed, open_voxels > 0, scan.contrast_to_noise, scorer.design, height)
    table = table.with_columns(score=scores)
    return Candidates(regions, table, Maps(store), block_scores, scan.extent.voxels)


def _in_tile(
    scan: Scan,
    raw: Maps,
    coarse: CoarseMaps | None,
    design: NetworkDesign,
    changes: Sequence[Change],
    box: Box,
) -> Arrays:
    outer, inner = grown(box, _MARGIN, scan.shape)
    around, (mean, spread) = scan[outer], raw[outer]
    for where, *both in changes:
        if common := overlap(where, outer):
            here, there = within(common, outer), within(common, where)
            for values, change in zip((mean, spread), both, strict=True):
                values[here] = (values[here] + change[there]).clip(0, 1) * around.part[here]
    if coarse:
        coarse.add_to(mean, spread, outer)
    residual = around.levelled() if around.part.any() else np.zeros(mean.shape, np.float32)
    sources = _add_grey_evidence(around, residual, mean, spread, design.glare)
    found = sparse(mean[inner], spread[inner], box, 0) | as_runs(mean[inner] > OUTLINE, box)
    where = tuple(found["places"].T)
    buried = inside = deep = around.part
    if len(found["places"]):
        buried, inside = searched(around.part, design.skin), eroded(around.part)
        deep = _clear_of_skin_and_rings(around, residual)
    summed = [
        found["values"][:, 1],
        evidence(found["values"][:, 0], residual[inner][where], scan.contrast_to_noise, deep[inner][where]),
        ~inside[inner][where],
    ]

    def height_at(places: np.ndarray) -> np.ndarray:
        return heights(residual, mean > OUTLINE, places - corner(outer))

    return found | _pieces(found, box, buried[inner], sources[inner], summed, height_at)


def _clear_of_skin_and_rings(around: ScanView, residual: np.ndarray) -> np.ndarray:
    """Return the voxels beneath the skin that stand out by more than any ring that was taken off nearby."""
    return eroded(around.part, DEEP) & (np.abs(residual) > ndi.maximum_filter(np.abs(around.rings()), 5))


def _add_grey_evidence(
    around: ScanView, residual: np.ndarray, mean: np.ndarray, spread: np.ndarray, glare: float | None
) -> np.ndarray:
    """Correct the detector's maps by the grey values. Return 0 for each voxel, or its number in `SOURCES`."""
    scan, sources = around.scan, np.zeros(mean.shape, np.uint8)
    if not around.part.any():
        return sources
    one_material = around.part & ~scan.inserts.interface[around.box] if scan.inserts else around.part
    # A ring drifts along z, so what is left of one can be as strong as what was taken off.
    specks = dark_specks(residual + np.abs(around.rings()), one_material, scan.contrast_to_noise)
    sources[specks] = mean[specks] <= OUTLINE
    mean[specks] = np.maximum(mean[specks], expit(-residual[specks] - _EVEN_ODDS))
    if glare and scan.contrast_to_noise:
        spots = bright_spots(residual - np.abs(around.rings()), one_material, glare * scan.contrast_to_noise)
        sources[spots], mean[spots] = 2 * (mean[spots] <= SURE), 1
    cavities = np.unravel_index(np.flatnonzero(around.cavities), mean.shape)
    mean[cavities] = 1
    if mean.max() > OUTLINE:
        tighten(mean, around.grey, scan.noise, around.part)
    if len(cavities[0]):
        box = grown(bounds(around.cavities), 4, mean.shape)[0]
        depth = np.abs(smoothed(around[box].residual(), 1.0)[around.cavities[box]]) / _SMOOTH_NOISE
        mean[cavities] = expit((depth - _EVEN_ODDS).clip(0)) * around.part[cavities]
        spread[cavities], sources[cavities] = 0, 2 + around.voids[cavities]
    return sources


def _pieces(
    found: Arrays,
    box: Box,
    buried: np.ndarray,
    sources: np.ndarray,
    summed: list[np.ndarray],
    height_at: Callable[[np.ndarray], np.ndarray],
) -> Arrays:
    """Describe each piece of a region that the tile holds, and find each block's peak beneath the skin."""
    labels, count = np.zeros(buried.shape, np.int32), len(found["table"])
    paint(found["runs"], np.arange(1, count + 1, dtype=np.int32), labels, corner(box), 1)
    where, pieces = tuple(found["places"].T), np.zeros((count + 1, len(_PEAK) + len(_SUMMED) + 1))
    order = np.argsort(-found["values"][:, 0], kind="stable")
    order = order[buried[where][order]]
    places, values = found["places"][order] + corner(box), found["values"][order]
    owners, first = np.unique(labels[where][order], return_index=True)
    pieces[owners, : len(_PEAK)] = np.c_[places[first], values[first], height_at(places[first])]
    pieces[:, len(_PEAK) : -1] = np.transpose([np.bincount(labels[where], one, count + 1) for one in summed])
    np.maximum.at(pieces[:, -1], labels[where], sources[where])
    hottest = np.unique((places // BLOCK) @ [1 << 40, 1 << 20, 1], return_index=True)[1]
    return {"pieces": pieces[1:], "hot_blocks": places[hottest] // BLOCK, "block_peaks": values[hottest, 0]}
