"""Run a detector over a scan, tile by tile."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from flawlight.arrays.blocks import BLOCK, by_block
from flawlight.arrays.boxes import Box, bounds, coarser, corner, finer, grown, sides, whole
from flawlight.arrays.morphology import eroded
from flawlight.tiles.store import Arrays, Store
from flawlight.tiles.work import Work
from flawlight.volumes.detectors.choosing import Scorer
from flawlight.volumes.scan.scan import Scan
from flawlight.volumes.training.crops import HALO

FAINT = 0.1
"""An uncalibrated probability below this cannot become a call, and is not kept."""


def whole_mean(scorer: Scorer, residual: np.ndarray, part: np.ndarray) -> np.ndarray:
    """For a volume in memory. Zero outside the part."""
    return scorer.maps(residual.astype(np.float32), part, whole(part.shape))[0] * part


@dataclass(frozen=True)
class Maps:
    """The mean and the spread, kept only for the few voxels where the mean is not faint."""

    store: Store

    def points(self, box: Box) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
        """Where those voxels are in the box, and their two values."""
        places, values = [np.zeros((0, 3), np.int32)], [np.zeros((0, 2), np.float32)]
        for found in filter(None, (self.store[index] for index in self.store.overlapping(box))):
            local = found["places"] + (found["corner"] - corner(box)).astype(np.int32)
            inside = ((local >= 0) & (local < sides(box))).all(axis=1)
            places.append(local[inside])
            values.append(found["values"][inside])
        return tuple(np.concatenate(places).T), np.concatenate(values)

    def __getitem__(self, box: Box) -> tuple[np.ndarray, np.ndarray]:
        places, values = self.points(box)
        mean, spread = np.zeros((2, *sides(box)), np.float32)
        mean[places], spread[places] = values.T
        return mean, spread


def sparse(mean: np.ndarray, spread: np.ndarray, box: Box, least: float) -> Arrays:
    """What a tile of `Maps` stores."""
    places = np.unravel_index(np.flatnonzero(mean > least), mean.shape)
    values = np.stack([mean[places], spread[places]], axis=1).astype(np.float32)
    return {"corner": corner(box), "places": np.stack(places, axis=1).astype(np.int16), "values": values}


def score_scan(work: Work, scan: Scan, scorer: Scorer) -> Maps:
    return Maps(work.titled("Inspecting").by_tile("scores", partial(_score, scan, scorer), scan.shape))


def _score(scan: Scan, scorer: Scorer, tile: Box) -> Arrays:
    """Air is skipped, down to whole blocks. `blocks` has the peak of each beneath the skin, however faint."""
    if not scan.part.may_hold(tile) or not (part := scan[tile].part).any():
        return {}
    local = finer(coarser(bounds(part), BLOCK), BLOCK, part.shape)
    box = tuple(
        slice(start + span.start, start + span.stop) for start, span in zip(corner(tile), local, strict=True)
    )
    outer, inner = grown(box, HALO, scan.shape)
    around = scan[outer]
    mean, spread = scorer.maps(around.residual(), around.part, inner)
    mean *= around.part[inner]
    if not np.isfinite(mean.max()):
        raise FloatingPointError("the detector gave a score that is not a number")
    return sparse(mean, spread, box, FAINT) | {
        "blocks": by_block(mean * eroded(around.part, 2)[inner], np.max)
    }
