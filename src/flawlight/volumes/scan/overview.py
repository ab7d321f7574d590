"""A sample of a scan's cells that fits in memory, and what it tells about each tile's cells."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from flawlight.arrays.boxes import Box, finer, grown
from flawlight.arrays.filters import cell_mean, smoothed
from flawlight.arrays.morphology import dilated, eroded, label
from flawlight.tiles.store import Arrays
from flawlight.tiles.work import Shared, Work
from flawlight.volumes.scan.blanks import is_padding
from flawlight.volumes.scan.levels import SMOOTHING, find_levels

WHOLE_CELLS = 1 << 23
"""Up to this many cells are all looked at. Of more, half as many are."""

_LEAST_PADDING = 0.002  # of the cells
_MOST_CORNERS = 0.7  # three of a slice's four; a part that leaves the scan on one side fills two
_DARK_SHARE = 0.1  # of the cells: few parts are this porous, and few parts fill less of their scan


@dataclass(frozen=True)
class Overview:
    voxels: Any
    span: float
    """From the darkest cell to the brightest."""
    air: float
    material: float
    split: float
    """Cells above this are material."""
    dense_split: float
    """Cells above this are a second, denser material. Infinite if there is none."""
    noise: float
    """The noise of one cell."""
    bright_corners: bool
    """Whether material fills the corners of the slices, where a scan of a whole part has air."""
    inverted: bool
    """Whether the part seems to be dark in bright air."""
    padding: float
    """The grey value with which the reconstruction padded its corners, or NaN."""
    soft: Shared
    """Sampled cells that are dark and yet material, because they fade in as cupping does."""

    @property
    def contrast(self) -> float | None:
        return self.material - self.air or None

    @property
    def cells(self) -> tuple[int, ...]:
        return tuple(-(-side // 2) for side in self.voxels.shape)

    def classes(self, box: Box, depths: tuple[int, int]) -> dict[str, np.ndarray]:
        """Return the values of a box of cells, and which are solid or dark, and `depths` clear of the blur."""
        outer, inner = grown(box, 11, self.cells)
        cells = cell_mean(self.voxels[finer(outer, 2, self.voxels.shape)])
        if not self.contrast:
            every = np.ones(cells[inner].shape, bool)
            filled = dict.fromkeys(("solid", "core", "bright"), every)
            return {"cells": cells[inner]} | filled | dict.fromkeys(("dark", "air"), ~every)
        smooth = smoothed(cells, SMOOTHING)
        solid, dense = smooth > self.split, smooth > self.dense_split
        if self.soft.array.size:
            steps = _strides(self.cells)
            solid |= self.soft.array[
                np.ix_(*(np.arange(span.start, span.stop) // k for span, k in zip(outer, steps, strict=True)))
            ]
        dark = ~solid if np.isnan(self.padding) else ~solid & ~dilated(cells == self.padding, 3)
        light = solid & ~dense
        core = eroded(light, depths[0])
        # Streaks and haze beside the part can pass for dim metal.
        bright = core & ((cells > self.material - self.contrast / 4) | eroded(light, 8))
        found = {
            "cells": cells,
            "solid": light,
            "dense": eroded(dense),
            "core": core,
            "bright": bright,
            "dark": dark,
            "air": eroded(dark, depths[1]),
        }
        return {name: values[inner] for name, values in found.items()}


def take_overview(work: Work, voxels: Any, mask: Any = None, airless: bool = False) -> Overview:
    """Find a scan's levels from a sample of its cells, which keeps the noise what it is in the scan.

    `mask` is the user's own part. `airless` data has no air in it, however dim a place is.
    """

    def look() -> Arrays:
        cells = _sampled_cells(work, voxels)
        marked = None if mask is None or airless else _sampled_cells(work, mask) == 1
        levels, padding = None, np.nan
        if (
            not airless
            and (darkest := cells == cells.min()).mean() > _LEAST_PADDING
            and is_padding(voxels, cells.min())
        ):
            levels = find_levels(cells, ~dilated(darkest, 3), marked)
            padding = cells.min() if levels else np.nan
        if not airless and not levels:
            levels = find_levels(cells, np.ones(cells.shape, bool), marked)
        if not levels:
            return {
                "figures": np.array([np.ptp(cells), 0, 0, 0, np.inf, 0, 0, 0, np.nan]),
                "soft": np.zeros(0, bool),
            }
        faded = levels.solid & (smoothed(cells, SMOOTHING) <= levels.split)
        greys = (levels.air, levels.material, levels.split, levels.dense_split, levels.noise)
        corners = (
            levels.solid[:, :: max(cells.shape[1] - 1, 1), :: max(cells.shape[2] - 1, 1)].mean()
            > _MOST_CORNERS
        )
        inverted = (
            corners and _holds_a_dark_body(levels.solid)
            if marked is None
            else levels.solid[marked].sum() < marked.sum() / 4
        )
        strided = cells.shape != tuple(-(-side // 2) for side in voxels.shape)
        return {
            "figures": np.array([np.ptp(cells), *greys, corners, inverted, padding], float),
            "soft": dilated(faded, int(strided), levels.solid) if faded.any() else np.zeros(0, bool),
        }

    found = work.once("overview", look)
    figures: list[Any] = [*found["figures"].tolist(), work.shared("soft", lambda: found["soft"])]
    return Overview(voxels, *figures)


def _holds_a_dark_body(solid: np.ndarray) -> bool:
    """Return whether the dark cells are too many, and too much of one piece, to be a part's voids."""
    labels = label(~solid, diagonal=False)[0]
    return bool(
        (~solid).mean() > _DARK_SHARE and np.bincount(labels[~solid]).max() > _DARK_SHARE / 3 * solid.size
    )


def _sampled_cells(work: Work, voxels: Any) -> np.ndarray:
    shape = [-(-side // 2) for side in voxels.shape]
    steps = _strides(shape)
    planes = np.arange(0, shape[0], steps[0])
    return np.concatenate(
        work.map(partial(_sampled_planes, voxels, steps), np.array_split(planes, min(8, len(planes))))
    )


def _strides(cells: Any) -> list[int]:
    steps, limit = [1, 1, 1], WHOLE_CELLS
    while math.prod(left := [-(-side // step) for side, step in zip(cells, steps, strict=True)]) > limit:
        steps[int(np.argmax(left))] += 1
        limit = WHOLE_CELLS // 2
    return steps


def _sampled_planes(voxels: Any, steps: list[int], planes: np.ndarray) -> np.ndarray:
    return np.array(
        [cell_mean(voxels[2 * z : 2 * z + 2, :, :])[0, :: steps[1], :: steps[2]].copy() for z in planes]
    )
