"""A sample of a scan's cells that fits in memory, and what it tells about each tile's cells."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from flawlight.arrays.boxes import Box, coarser, finer, grown, whole
from flawlight.arrays.filters import cell_mean, smoothed
from flawlight.arrays.morphology import dilated, eroded
from flawlight.tiles.work import Shared, Work
from flawlight.volumes.scan.levels import SMOOTHING, find_levels

WHOLE_CELLS = 1 << 23
"""Up to this many cells are all looked at. Of more, half as many are."""


@dataclass(frozen=True)
class Overview:
    voxels: Any
    span: float
    """From the darkest cell to the brightest."""
    air: float
    material: float
    noise: float
    """Of one cell."""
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
        """For a box of cells: their values, and which are solid or dark, and `depths` clear of the blur."""
        outer, inner = grown(box, 11, self.cells)
        cells = cell_mean(self.voxels[finer(outer, 2, self.voxels.shape)])
        if not self.contrast:
            every = np.ones(cells[inner].shape, bool)
            return {
                "cells": cells[inner],
                "solid": every,
                "core": every,
                "bright": every,
                "dark": ~every,
                "air": ~every,
            }
        solid = smoothed(cells, SMOOTHING) > (self.air + self.material) / 2
        if self.soft.array.size:
            steps = _strides(self.cells)
            solid |= self.soft.array[
                np.ix_(*(np.arange(span.start, span.stop) // k for span, k in zip(outer, steps, strict=True)))
            ]
        dark = ~solid if np.isnan(self.padding) else ~solid & ~dilated(cells == self.padding, 3)
        core = eroded(solid, depths[0])
        # Streaks and haze beside the part can pass for dim metal.
        bright = core & ((cells > self.material - self.contrast / 4) | eroded(solid, 8))
        found = {
            "cells": cells,
            "solid": solid,
            "core": core,
            "bright": bright,
            "dark": dark,
            "air": eroded(dark, depths[1]),
        }
        return {name: values[inner] for name, values in found.items()}


def take_overview(work: Work, voxels: Any, airless: bool) -> Overview:
    """Sampling cells, and not averaging more of them, keeps the noise what it is in the scan."""

    def look() -> dict[str, np.ndarray]:
        shape = coarser(whole(voxels.shape), 2)
        steps = _strides([span.stop for span in shape])
        planes = np.array_split(np.arange(0, shape[0].stop, steps[0]), min(8, -(-shape[0].stop // steps[0])))
        cells = np.concatenate(work.map(partial(_sampled_planes, voxels, steps), planes))
        levels, soft = None if airless else find_levels(cells), np.zeros(0, bool)
        if levels is None:
            return {"figures": np.array([np.ptp(cells), 0, 0, 0, np.nan]), "soft": soft}
        faded = levels.solid & (smoothed(cells, SMOOTHING) <= (levels.air + levels.material) / 2)
        padding = np.nan if levels.measured.all() else cells.min()
        figures = np.array([np.ptp(cells), levels.air, levels.material, levels.noise, padding], float)
        return {
            "figures": figures,
            "soft": dilated(faded, int(max(steps) > 1), levels.solid) if faded.any() else soft,
        }

    found = work.once("overview", look)
    span, air, material, noise, padding = found["figures"].tolist()
    return Overview(voxels, span, air, material, noise, padding, work.shared("soft", lambda: found["soft"]))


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
