"""Add to the detector's maps what the grey values and the surface model know, and find the candidates."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from flawlight.arrays.blocks import BLOCK
from flawlight.arrays.boxes import Box, between, coarser, corner, grown, whole, within
from flawlight.arrays.kernels.runs import paint
from flawlight.arrays.morphology import dilated, eroded
from flawlight.tiles.regions import Regions, as_runs, join_regions
from flawlight.tiles.store import Arrays
from flawlight.tiles.work import Work
from flawlight.volumes.calls.candidates import OUTLINE, to_score
from flawlight.volumes.calls.maps import FAINT, Maps, sparse
from flawlight.volumes.calls.outlines import drop_ring_centres, glaring_specks, tighten
from flawlight.volumes.scan.scan import Scan

Change = tuple[Box, np.ndarray, np.ndarray]
"""What a back end adds to the mean and to the spread in a box."""

# A long outline is tightened against what lies near it in this grid, so the grid never follows the tile size.
_TILE, _MARGIN = 128, 12


@dataclass(frozen=True)
class Refined:
    maps: Maps
    regions: Regions
    rows: np.ndarray
    """The regions that are candidates: the outermost voxels are a blur, so evidence must lie beneath them."""
    peaks: np.ndarray
    """For each candidate, the (z, y, x) of its most suspicious voxel, and the mean and the spread there."""
    draw_spread: np.ndarray
    """For each candidate, the draws' mean spread within its outline."""
    blocks: np.ndarray
    """The score of each block's most suspicious voxel beneath the skin."""

    @property
    def scores(self) -> np.ndarray:
        return to_score(self.peaks[:, 3])


def refine(work: Work, scan: Scan, raw: Maps, changes: Sequence[Change] = ()) -> Refined:
    store = work.by_tile("refined", partial(_refine, scan, raw, changes), scan.shape, _TILE)
    regions = join_regions(work, store)
    blocks = np.zeros([span.stop for span in coarser(whole(scan.shape), BLOCK)], np.float32)
    for found in filter(None, (raw.store[index] for index in range(len(raw.store)))):
        start = found["corner"] // BLOCK
        blocks[between(start, start + found["blocks"].shape)] = np.minimum(found["blocks"], FAINT)
    peaks, spreads = [], []
    for found in (store[index] for index in range(len(store))):
        peaks.append(found["peaks"])
        spreads.append(found["spreads"])
        np.maximum.at(blocks, tuple(found["hot_blocks"].T), found["block_peaks"])
    table, owners = np.concatenate(peaks), regions.labels.values - 1
    order = np.lexsort((*table[:, 2::-1].T, -table[:, 3]))
    best = order[np.unique(owners[order], return_index=True)[1]]
    rows = np.flatnonzero(table[best, 3] > 0)
    draw_spread = np.bincount(owners, np.concatenate(spreads), len(regions)) / regions.sizes
    return Refined(Maps(store), regions, rows, table[best[rows]], draw_spread[rows], to_score(blocks))


def _refine(scan: Scan, raw: Maps, changes: Sequence[Change], box: Box) -> Arrays:
    outer, inner = grown(box, _MARGIN, scan.shape)
    around, (mean, spread) = scan[outer], raw[outer]
    for where, *both in changes:
        low, high = (
            np.maximum(corner(where), corner(outer)),
            [min(a.stop, b.stop) for a, b in zip(where, outer, strict=True)],
        )
        if (low < high).all():
            here, there = within(between(low, high), outer), within(between(low, high), where)
            for values, change in zip((mean, spread), both, strict=True):
                values[here] = (values[here] + change[there]).clip(0, 1) * around.part[here]
    if scan.part.may_hold(outer):
        residual = around.residual()
        drop_ring_centres(mean, residual, around.part, (np.array(scan.shape) / 2 - 0.5 - corner(outer))[1:])
        mean[glaring_specks(residual, around.part, scan.contrast and scan.contrast / scan.noise)] = 1
    has_cavities = bool(scan.cavities and scan.cavities.may_hold(outer))
    if has_cavities:  # no network is needed to see that these are there
        mean[around.cavities] = 1
        if scan.designed:
            mean[dilated(around.designed, 2)] = 0
    if mean.max() > OUTLINE:
        tighten(mean, around.grey, scan.noise, around.part)
    if has_cavities:
        mean[around.cavities], spread[around.cavities] = around.part[around.cavities], 0
    mean, spread = mean[inner], spread[inner]
    found = sparse(mean, spread, box, 0) | as_runs(mean > OUTLINE, box)
    return found | _peaks(
        found, box, eroded(around.part, 2)[inner] if len(found["places"]) else np.zeros(mean.shape, bool)
    )


def _peaks(found: Arrays, box: Box, buried: np.ndarray) -> Arrays:
    """For each of the tile's labels, and for each block, the highest mean beneath the skin."""
    labels, count = np.zeros(buried.shape, np.int32), len(found["table"])
    paint(found["runs"], np.arange(1, count + 1, dtype=np.int32), labels, corner(box), 1)
    points = np.c_[found["places"] + corner(box), found["values"]][buried[tuple(found["places"].T)]]
    points = points[np.argsort(-points[:, 3], kind="stable")]
    places = points[:, :3].astype(int)
    owners, first = np.unique(labels[tuple((places - corner(box)).T)], return_index=True)
    peaks = np.zeros((count + 1, 5))
    peaks[owners] = points[first]
    hottest = np.unique((places // BLOCK) @ [1 << 40, 1 << 20, 1], return_index=True)[1]
    return {
        "peaks": peaks[1:],
        "spreads": np.bincount(labels[tuple(found["places"].T)], found["values"][:, 1], count + 1)[1:],
        "hot_blocks": places[hottest] // BLOCK,
        "block_peaks": points[hottest, 3].astype(np.float32),
    }
