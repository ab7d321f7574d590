"""What must be known about a whole scan before any tile of it can be judged."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage as ndi

from flawlight.volumes.grid import (
    Box,
    cell_all,
    cell_mean,
    dilated,
    eroded,
    grown,
    interpolated,
    padded,
    tiles,
)
from flawlight.volumes.levels import Levels, find_levels, robust_sd, sample
from flawlight.volumes.surface import find_part

_LAG = 3  # cells over which noise has forgotten itself
_BLOCK = 4  # cells between samples of the background


@dataclass(frozen=True)
class Survey:
    grey: np.ndarray
    part: np.ndarray
    """The part, with its voids filled in."""
    voids: np.ndarray
    """Voxels of the part that are as dark as air."""
    background: np.ndarray
    """The grey value of sound material, sampled every 8 voxels. It follows cupping but not defects."""
    noise: float
    """The standard deviation that white noise would need to vary as much as this material does."""
    contrast: float | None
    """Material minus air in grey values, or None with no air in view."""
    quantum: float
    """The step between grey values, or 0 if it is too fine to matter."""

    def residual(self, box: Box) -> np.ndarray:
        """The departure from sound material, in units of the noise."""
        return (self.grey[box] - interpolated(self.background, 2 * _BLOCK, box)) / np.float32(self.noise)


def survey(grey: np.ndarray, valid: np.ndarray | None = None) -> Survey:
    cells = cell_mean(grey)
    levels = find_levels(cells)
    if levels is None:
        air, core = np.zeros(grey.shape, bool), np.ones(cells.shape, bool)
        part, background, contrast = ~air, _field(cells, core), None
    else:
        core = _core(levels.solid)
        # Streaks and haze beside the part can pass for dim metal.
        bright = core & ((cells > levels.material - levels.contrast / 4) | eroded(levels.solid, 8))
        background = _field(cells, bright if bright.any() else core)
        dark = _core(levels.dark)
        air = _air(grey, levels, (background + _field(cells, dark)) / 2)
        part, contrast = find_part(air), levels.material - float(np.median(sample(cells[dark])))
    if valid is not None:
        part &= valid
        core = measured if (measured := core & cell_all(valid)).any() else core
    noise, quantum = _noise(grey, cells, core, contrast)
    return Survey(grey, part, air & part, background, noise, contrast, quantum)


def _noise(
    grey: np.ndarray, cells: np.ndarray, core: np.ndarray, contrast: float | None
) -> tuple[float, float]:
    """The noise and the quantum. Even a rounded or noise-free scan gets a scale."""
    steps = np.diff(np.unique(sample(grey)).astype(float))
    quantum = float(np.median(steps)) if steps.size > 4 else 0.0
    noise = max(np.sqrt(8) * _spread(cells, core), 0.4 * quantum, (contrast or 0) / 300)
    span = float(cells.max() - cells.min())
    if noise < 1e-8 * span or noise < 1e-6 * abs(float(np.median(sample(cells)))):
        noise = span / 300
    return float(noise), quantum if quantum > noise / 20 else 0.0


def _spread(cells: np.ndarray, core: np.ndarray) -> float:
    """How much sound cells differ from their neighbours, once the pores among them are set aside."""
    enough = 0.03 * core.sum()
    for _ in range(5):
        deviation = cells - local_mean(cells, core, 1.5)
        spread = robust_sd(sample(deviation[core]))
        pores, peaks = core & (deviation < -2.5 * spread), core & (deviation > 2.5 * spread)
        rest = core & ~dilated(pores)
        if pores.sum() < 2 * peaks.sum() + 0.003 * core.sum() or rest.sum() < enough:
            break
        core = rest
    # Rings and streaks run on along one axis. They are not noise: a network can learn to see past them.
    spreads = [spread]
    for axis in range(3):
        values, where = np.moveaxis(deviation, axis, 0), np.moveaxis(core, axis, 0)
        both = where[_LAG:] & where[:-_LAG]
        if both.sum() > 100:
            spreads.append(robust_sd(sample((values[_LAG:] - values[:-_LAG])[both])) / np.sqrt(2))
    return min(spreads)


def local_mean(values: np.ndarray, where: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian average over the voxels in `where` only."""
    weight = ndi.gaussian_filter(where.astype(np.float32), sigma, truncate=3)
    total = ndi.gaussian_filter(np.where(where, values, np.float32(0)), sigma, truncate=3)
    return np.divide(total, weight, out=values.astype(np.float32), where=weight > 1e-5)


def _air(grey: np.ndarray, levels: Levels, threshold: np.ndarray) -> np.ndarray:
    """Smooth no more than the noise demands: a thin skin over a pore must survive."""
    clarity = levels.contrast / max(levels.noise * np.sqrt(8), 1e-30)
    sigma = float(np.clip(0.28 * (14 / clarity) ** (2 / 3) + 0.25, 0.4, 2))
    air = np.empty(grey.shape, bool)
    for box in tiles(grey.shape, 128):
        outer, inner = grown(box, 6, grey.shape)
        smooth = ndi.gaussian_filter(grey[outer].astype(np.float32), sigma, truncate=3)
        air[box] = smooth[inner] <= interpolated(threshold, 2 * _BLOCK, box)
    return air


def _core(solid: np.ndarray) -> np.ndarray:
    """Cells clear of the blur at the surface, as far as the part's walls allow."""
    for depth in (2, 1):
        core = eroded(solid, depth)
        if core.sum() > 0.03 * solid.sum():
            return core
    return solid


def _field(cells: np.ndarray, core: np.ndarray) -> np.ndarray:
    """The slowly varying grey value of the cells in `core`, carried on beyond them."""
    blocks = padded(np.where(core, cells, np.nan), _BLOCK)
    z, y, x = (side // _BLOCK for side in blocks.shape)
    blocks = blocks.reshape(z, _BLOCK, y, _BLOCK, x, _BLOCK).transpose(0, 2, 4, 1, 3, 5).reshape(z, y, x, -1)
    blocks = np.sort(blocks)  # NaN sorts last
    counts = (~np.isnan(blocks)).sum(axis=-1)
    medians = np.take_along_axis(blocks, np.maximum(counts - 1, 0)[..., None] // 2, axis=-1)[..., 0]
    known = counts >= min(8, counts.max())
    nearest = ndi.distance_transform_edt(~known, return_distances=False, return_indices=True)
    return ndi.gaussian_filter(
        ndi.median_filter(medians[tuple(nearest)], 5, mode="mirror"), 0.8, mode="nearest"
    )
