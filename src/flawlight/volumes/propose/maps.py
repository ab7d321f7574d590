"""Run a detector over a scan, tile by tile."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from flawlight.arrays.blocks import BLOCK, by_block
from flawlight.arrays.boxes import Box, bounds, coarser, corner, finer, grown, sides
from flawlight.arrays.filters import cell_mean
from flawlight.arrays.morphology import cell_all, eroded
from flawlight.tiles.regions import Painter
from flawlight.tiles.store import Arrays, Store
from flawlight.tiles.windows import absolute
from flawlight.volumes.detectors.choosing import Scorer
from flawlight.volumes.scan.scan import Scan
from flawlight.volumes.training.crops import HALO, searched

FAINT = 0.1
"""An uncalibrated probability below this cannot become a call, and is not kept."""

SURE = 0.95
"""An uncalibrated probability that the shading and texture of sound material seldom reach."""

CELL = 4
"""The voxels along a side of the cells in which the network looks for wide defects."""

_BLUR = 3  # voxels into which a surface darkens the material


@dataclass(frozen=True)
class Maps:
    """The mean and the spread, kept only for the few voxels where the mean is not faint."""

    store: Store

    def points(self, box: Box) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
        """Return where those voxels are in the box, and their two values."""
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
    """Return what a tile of `Maps` stores.

    Args:
        mean: The detector's probabilities in the tile.
        spread: Their spread between draws.
        box: Where the tile lies.
        least: The probability that a voxel must pass to be kept.
    """
    places = np.unravel_index(np.flatnonzero(mean > least), mean.shape)
    values = np.stack([mean[places], spread[places]], axis=1).astype(np.float32)
    return {"corner": corner(box), "places": np.stack(places, axis=1).astype(np.int16), "values": values}


def score_scan(scan: Scan, scorer: Scorer) -> Maps:
    """Return the detector's own maps of the whole scan."""
    return Maps(scan.work.titled("Inspecting").by_tile("scores", partial(_score, scan, scorer), scan.shape))


def _score(scan: Scan, scorer: Scorer, tile: Box) -> Arrays:
    """Score the blocks that hold some of the part. `blocks` has each one's peak beneath the skin.

    `cells` has the mean grey values that are left to look at, with NaN near the surface and the defects.
    """
    if not (part := scan[tile].part).any():
        return {}
    local = finer(coarser(bounds(part), BLOCK), BLOCK, part.shape)
    box = absolute(local, tile)
    outer, inner = grown(box, HALO, scan.shape)
    around = scan[outer]
    residual = around.levelled()
    mean, spread = scorer.maps(residual, around.part, inner)
    counted = searched(around.part, scorer.design.skin)[inner]
    mean *= around.part[inner] | counted
    if not np.isfinite(mean.max()):
        raise FloatingPointError("the detector gave a score that is not a number")
    found = sparse(mean, spread, box, FAINT) | {"blocks": by_block(mean * counted, np.max)}
    if scorer.design.coarse:
        left = eroded(around.part & ~around.cavities, _BLUR)[inner] & (mean <= SURE)
        cells = np.where(cell_all(cell_all(left)), cell_mean(cell_mean(residual[inner])), np.nan)
        found["cells"] = cells.clip(-1000, 1000).astype(np.float16)
    return found


@dataclass(frozen=True)
class Probabilities:
    """A voxel's probability is its candidate's, times the chance that the outline takes the voxel in."""

    maps: Maps
    factors: Painter
    elsewhere: float

    def points(self, box: Box) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
        """Return where the probability may not be zero, and it and its uncertainty there, to three digits."""
        places, values = self.maps.points(box)
        factors = self.factors[box][places] if len(values) else np.zeros(0)
        scaled = np.minimum(values.T * np.where(factors > 0, factors, self.elsewhere), 1)
        return places, scaled.round(3).astype(np.float32)

    def __getitem__(self, box: Box) -> np.ndarray:
        both, (places, values) = np.zeros((2, *sides(box)), np.float32), self.points(box)
        both[0][places], both[1][places] = values
        return both
