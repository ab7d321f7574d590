"""Find what leaves the band only at a wide scale, as a cloud of pores does that are too fine to resolve."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import ndimage as ndi

from flawlight.arrays.boxes import Box, between, coarser, corner, finer, grown, sides, whole, within
from flawlight.arrays.filters import interpolated, smoothed
from flawlight.tiles.store import Arrays, Store
from flawlight.tiles.windows import overlap
from flawlight.volumes.propose.maps import CELL, Maps
from flawlight.volumes.scan.scan import Scan

_TILE, _MARGIN = 128, 12  # cells. The grid never follows the tile size, so nor do the results.
_SCALES = (0.7, 1.4)  # cells of smoothing, which suit a lens 8 voxels thick and a ball 25 wide
_SHADING = 0.003  # of the contrast: what is left of the shading in a sound part stays under four times this
FEWER = 1.0
"""Standard deviations that a cloud is spared: a part has far fewer places for one than for a pore."""
_BRIGHT = 4  # times the excess that a dark cloud needs: dense ones are rare, and bright shading is not
_HALF = 0.4  # of the darkest nearby is left at a cloud's outline


@dataclass(frozen=True)
class Clouds:
    """The excess of the cells that are in a cloud, in standard deviations."""

    store: Store

    def __getitem__(self, box: Box) -> np.ndarray | None:
        """Return the excess of each voxel in a box, or None if there is none."""
        around = grown(coarser(box, CELL), 1, self.store.shape)[0]
        sigmas, start = _pasted(self.store, around, 1, 1)[0], corner(box) - CELL * corner(around)
        if not sigmas.any():
            return None
        # Interpolating the excess itself would carry a strong cloud's outline a whole cell out.
        inside, strength = (
            interpolated(one, CELL, between(start, start + sides(box)))
            for one in (sigmas > 0, ndi.maximum_filter(sigmas, 3))
        )
        return strength * (inside > 0.5)


def find_clouds(scan: Scan, fine: Maps) -> Clouds:
    """Search the cells that `score_scan` has left in its `fine` maps."""
    shape = sides(coarser(whole(scan.shape), CELL)).tolist()
    search = partial(_search, fine, shape, scan.full_contrast)
    return Clouds(scan.work.titled("Looking for clouds").by_tile("clouds", search, shape, _TILE))


def cells_of(fine: Maps, box: Box) -> np.ndarray:
    """Return the four values that `score_scan` keeps of each cell in a box of cells."""
    return _pasted(fine.store, box, CELL, 4)


def cloud_scales(cells: np.ndarray, contrast: float) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return at each scale how far the cells differ from sound material, and the usual spread."""
    sums, weights, scales = cells[0], cells[1], []
    for scale in _SCALES:
        held = np.maximum(smoothed(weights, scale, 3), 1e-3)
        means = smoothed(sums, scale, 3) / held
        means -= np.median(means[weights > 0.5]) if (weights > 0.5).any() else 0  # as of a two-phase material
        known = (means * np.sqrt(held))[weights > 0.5]
        spread = np.diff(np.quantile(known, [0.159, 0.5, 0.841])).min() if len(known) else contrast
        strays = np.hypot(_SHADING * contrast / held, cells[3])
        scales.append((means, np.hypot(spread / np.sqrt(held), strays)))
    return scales


def _search(fine: Maps, shape: list[int], contrast: float, tile: Box) -> Arrays:
    outer, inner = grown(tile, _MARGIN, shape)
    cells, sigmas = cells_of(fine, outer), np.zeros(sides(outer), np.float32)
    for means, spread in cloud_scales(cells, contrast):
        height = np.maximum(-means, means / _BRIGHT) * (cells[1] > 0)
        is_inside = height > _HALF * ndi.maximum_filter(height * (height > 3 * spread), 2 * _MARGIN // 3 + 1)
        np.maximum(sigmas, is_inside * height / spread, out=sigmas)
    # A cloud's flanks are outlined with its middle, as long as they stand out at all.
    labels, count = ndi.label(sigmas > 2)
    highest = np.zeros(count + 1, np.float32)
    np.maximum.at(highest, labels[labels > 0], sigmas[labels > 0])
    sigmas = ((highest + FEWER) * (highest > 3))[labels]
    return (
        {"corner": corner(tile), "cells": sigmas[inner][None].astype(np.float16)}
        if sigmas[inner].any()
        else {}
    )


def _pasted(store: Store, box: Box, step: int, count: int) -> np.ndarray:
    """Return a box of the `count` values that a store keeps for each cell of `step` of its own voxels."""
    cells = np.zeros((count, *sides(box)), np.float32)
    for found in filter(None, (store[index] for index in store.overlapping(finer(box, step, store.shape)))):
        start = found["corner"] // step
        if common := overlap(where := between(start, start + found["cells"].shape[1:]), box):
            cells[:, *within(common, box)] = found["cells"][:, *within(common, where)]
    return cells
