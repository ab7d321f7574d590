"""Run the network again on a coarser copy of the scan, for defects that are too wide and soft for it.

A cloud of pores that are too fine to resolve has no edge within the network's reach. In cells of 4x4x4 voxels
it looks like an ordinary faint pore.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from flawlight.arrays.boxes import Box, between, coarser, corner, finer, grown, sides, whole, within
from flawlight.arrays.filters import interpolated
from flawlight.arrays.morphology import dilated, eroded, label
from flawlight.arrays.robust import robust_sd, sample
from flawlight.tiles.store import Arrays, Store
from flawlight.tiles.windows import overlap
from flawlight.volumes.detectors.choosing import Scorer
from flawlight.volumes.propose.maps import CELL, FAINT, SURE, Maps, sparse
from flawlight.volumes.propose.scores import OUTLINE
from flawlight.volumes.scan.scan import Scan
from flawlight.volumes.training.crops import HALO

_TILE = 128  # cells. The grid never follows the tile size, so nor do the results.
_WIDEST = 16  # cells: the background takes up anything wider, and the grey values alone show that
_LAG = 2  # cells, over which cupping changes little and a texture such as concrete's changes fully
_TEXTURE = 2.0  # standard deviations of that texture are shown to the network as one of the noise
_GAIN = 2.0  # at most, since shading does not average out in a cell as noise does
_OPEN = 0.1  # of a blob's cells may border on the unknown: cupping and streaks run on to the surface


@dataclass(frozen=True)
class CoarseMaps:
    """What the network finds among the cells."""

    cells: Maps

    def add_to(self, mean: np.ndarray, spread: np.ndarray, box: Box) -> None:
        """Raise the `mean` and the `spread` of the voxels in a box to those of their cells."""
        around = grown(coarser(box, CELL), 1, self.cells.store.shape)[0]
        if len(self.cells.points(around)[1]):
            start = corner(box) - CELL * corner(around)
            for values, cells in zip((mean, spread), self.cells[around], strict=True):
                np.maximum(values, interpolated(cells, CELL, between(start, start + sides(box))), out=values)


def score_cells(scan: Scan, scorer: Scorer, fine: Maps) -> CoarseMaps:
    """Return the network's maps of the cells that `score_scan` has left in its `fine` maps."""
    shape = sides(coarser(whole(scan.shape), CELL)).tolist()
    work = scan.work.titled("Inspecting")
    return CoarseMaps(Maps(work.by_tile("coarse", partial(_score, fine.store, scorer, shape), shape, _TILE)))


def _score(fine: Store, scorer: Scorer, shape: list[int], tile: Box) -> Arrays:
    """Keep the blobs that the network is sure of, and that lie within the material on every side."""
    box, inner = grown(tile, _WIDEST, shape)
    outer, scored = grown(box, HALO, shape)
    cells = _cells(fine, outer)
    known = ~np.isnan(cells)
    walled = eroded(np.pad(known[scored], 1))[1:-1, 1:-1, 1:-1]
    if not walled[inner].any():
        return {}
    values = np.nan_to_num(cells) / max(_TEXTURE * _texture(cells), 1 / _GAIN)
    mean, spread = scorer.maps(values, known, scored)
    labels = label((mean > OUTLINE) & known[scored])[0]
    sizes, sure, buried = (
        np.bincount(labels.ravel(), one.ravel()) for one in (labels > 0, mean > SURE, walled)
    )
    kept = dilated(((sure > 0) & (buried >= (1 - _OPEN) * sizes) & (sizes > 0))[labels])
    return sparse((mean * kept)[inner], spread[inner], tile, FAINT)


def _cells(fine: Store, box: Box) -> np.ndarray:
    """Return the cells in a box, with NaN where they are not known."""
    cells = np.full(sides(box), np.nan, np.float32)
    for found in filter(None, (fine[index] for index in fine.overlapping(finer(box, CELL, fine.shape)))):
        start = found["corner"] // CELL
        if common := overlap(where := between(start, start + found["cells"].shape), box):
            cells[within(common, box)] = found["cells"][within(common, where)]
    return cells


def _texture(cells: np.ndarray) -> float:
    """Return the standard deviation of the known cells, apart from their slow changes."""
    along = (np.moveaxis(cells, axis, 0) for axis in range(3))
    steps = np.concatenate([sample(one[_LAG:] - one[:-_LAG]) for one in along])
    return robust_sd(steps[~np.isnan(steps)]) / 2**0.5
