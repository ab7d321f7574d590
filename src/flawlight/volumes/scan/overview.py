"""A sample of a scan's cells that fits in memory, and what it tells about each tile's cells."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from flawlight.arrays.boxes import Box, finer, grown
from flawlight.arrays.filters import cell_mean, smoothed
from flawlight.arrays.morphology import dilated, eroded, label
from flawlight.tiles.work import Shared, Work
from flawlight.volumes.scan.blanks import is_padding
from flawlight.volumes.scan.levels import SMOOTHING, find_levels

WHOLE_CELLS = 1 << 23
"""Up to this many cells are all looked at. Of more, half as many are."""

_LEAST_PADDING = 0.002  # of the cells
_MOST_CORNERS = 0.7  # three of a slice's four; a part that leaves the scan on one side fills two
_SATURATED = 0.25  # of the material: bright rims and inserts, which are often clipped, make up less
_DARK_SHARE = 0.1  # of the cells: few parts are this porous, and few parts fill less of their scan


@dataclass(frozen=True)
class Overview:
    """What a first look at a sample of the scan shows, before the part is found."""

    voxels: Any
    span: float
    """From the darkest cell to the brightest."""
    soft: Shared
    """Sampled cells that are dark and yet material, because they fade in as cupping does."""
    air: float = 0.0
    """This and the next four are the scan's `Levels`, if it has any."""
    material: float = 0.0
    split: float = 0.0
    dense_split: float = math.inf
    noise: float = 0.0
    bright_corners: bool = False
    """Whether material fills the corners of the slices, where a scan of a whole part has air."""
    inverted: bool = False
    """Whether the part seems to be dark in bright air."""
    saturated: bool = False
    """Whether much of the material is clipped to the brightest grey value."""
    padding: float = math.nan
    """The grey value with which the reconstruction padded its corners."""

    @property
    def contrast(self) -> float | None:
        """The grey value of material less that of air, or None if no air is in view."""
        return self.material - self.air or None

    @property
    def cells(self) -> tuple[int, ...]:
        """The number of 2x2x2 cells along each axis."""
        return tuple(-(-side // 2) for side in self.voxels.shape)

    def classes(self, box: Box, depths: tuple[int, int]) -> dict[str, np.ndarray]:
        """Return a box of cells, with masks of the solid and dark ones and of their cores at `depths`."""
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
    found = work.once("overview", partial(_look, work, voxels, mask, airless))
    soft = found.pop("soft", np.zeros(0, bool))
    figures = {name: value.item() for name, value in found.items()}
    return Overview(voxels, soft=work.shared("soft", lambda: soft), **figures)


def _look(work: Work, voxels: Any, mask: Any, airless: bool) -> dict[str, Any]:
    cells = _sampled_cells(work, voxels)
    found, darkest, levels = {"span": np.ptp(cells)}, cells == cells.min(), None
    if airless:
        return found
    marked = None if mask is None else _sampled_cells(work, mask) == 1
    is_padded = darkest.mean() > _LEAST_PADDING and is_padding(voxels, cells.min())
    if is_padded and (levels := find_levels(cells, ~dilated(darkest, 3), marked)):
        found["padding"] = cells.min()
    if not (levels := levels or find_levels(cells, np.ones(cells.shape, bool), marked)):
        return found
    solid = levels.solid
    found |= {name: getattr(levels, name) for name in ("air", "material", "split", "dense_split", "noise")}
    found["bright_corners"] = solid[:, [0, 0, -1, -1], [0, -1, 0, -1]].mean() > _MOST_CORNERS
    found["saturated"] = (cells[solid] == cells.max()).mean() > _SATURATED
    if marked is not None:
        found["inverted"] = solid[marked].sum() < marked.sum() / 4
    elif found["bright_corners"] and (~solid).mean() > _DARK_SHARE:
        largest = np.bincount(label(~solid, diagonal=False)[0][~solid]).max()
        found["inverted"] = largest > _DARK_SHARE / 3 * solid.size  # or they are many pores
    if (faded := solid & (smoothed(cells, SMOOTHING) <= levels.split)).any():
        is_strided = cells.shape != tuple(-(-side // 2) for side in voxels.shape)
        found["soft"] = dilated(faded, int(is_strided), solid)
    return found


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
