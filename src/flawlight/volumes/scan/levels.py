"""The grey values of air and material, or the finding that no air is in view."""

from dataclasses import dataclass

import numpy as np
from skimage.filters import threshold_otsu

from flawlight.arrays.boxes import sides
from flawlight.arrays.filters import smoothed
from flawlight.arrays.morphology import dilated, eroded, label
from flawlight.arrays.robust import robust_sd, sample

SMOOTHING = 0.7
"""Of the cells, before they are split."""

_WIDEST_EDGE = 12.0  # cells: cupping and haze change far more slowly than any surface


@dataclass(frozen=True)
class Levels:
    air: float
    material: float
    noise: float
    """The spread of one cell's grey value about its neighbours'."""
    solid: np.ndarray
    """The cells that look like material."""
    measured: np.ndarray
    """The cells that are not padding."""

    @property
    def dark(self) -> np.ndarray:
        return self.measured & ~self.solid

    @property
    def contrast(self) -> float:
        return self.material - self.air


def find_levels(cells: np.ndarray) -> Levels | None:
    """Split the scan's 2x2x2 cell means into air and material, or return None if it is all material.

    Otsu's method splits anything, noise and cupping included, so each split must show a real surface.
    One that does not is tried again on its darker side, where a little air may still be hiding.
    """
    smooth, blurred = smoothed(cells, SMOOTHING), smoothed(cells, 4, 2.5)
    values, rough = sample(smooth), sample(cells - smooth)
    # Reconstructions pad their corners with a constant that may be far darker than air.
    padding, everywhere = cells == cells.min(), np.ones(cells.shape, bool)
    for measured in (~dilated(padding, 3), everywhere) if padding.mean() > 0.002 else (everywhere,):
        pool = values[sample(measured)]
        for _ in range(4):
            if pool.size < 8 or pool.min() == pool.max():
                break
            split = threshold_otsu(np.clip(pool, None, np.quantile(pool, 0.999)))
            dark, bright = pool[pool <= split], pool[pool > split]
            if not bright.size:
                break
            noise = 1.3 * robust_sd(rough[values > split])
            air, material = float(np.median(dark)), float(np.median(bright))
            levels = Levels(air, material, noise, smooth > (air + material) / 2, measured)
            _fill_soft_regions(smooth, blurred, levels)
            if _shows_a_surface(levels):
                return levels
            pool = dark
    return None


def _fill_soft_regions(smooth: np.ndarray, blurred: np.ndarray, levels: Levels) -> None:
    """Count a dark region as material if it fades in, as cupping does, with no edge around it."""
    regions, boxes = label(~levels.solid, diagonal=False)
    count = len(boxes)
    sharp, total = np.zeros(count + 1), np.zeros(count + 1)
    for axis in range(3):
        region, solid, *greys = (
            np.moveaxis(one, axis, 0) for one in (regions, levels.solid, smooth, blurred)
        )
        border = solid[1:] != solid[:-1]
        owner = region[1:][border] + region[:-1][border]
        step, blurred_step = (np.abs(grey[1:][border] - grey[:-1][border]) for grey in greys)
        # Blurring flattens an edge but not a slope. Noise roughens both, so a step must exceed it too.
        least = np.maximum(levels.contrast / _WIDEST_EDGE, 1.4 * blurred_step) + 0.7 * levels.noise
        sharp += np.bincount(owner, step > least, count + 1)
        total += np.bincount(owner, minlength=count + 1)
    levels.solid[(sharp < total / 4)[regions]] = True


def _shows_a_surface(levels: Levels) -> bool:
    solid = levels.solid
    if levels.contrast < 3 * levels.noise or not levels.dark.any() or not solid.any():
        return False
    # A ring is a few per cent darker than the metal, and thin.
    if levels.contrast < 0.12 * levels.material and not eroded(~solid, 2).any():
        return False
    # Dense inclusions in a scan with no air are not a part.
    boxes = label(solid, diagonal=False)[1]
    return bool(solid.mean() > 0.2 or max(sides(box).max() for box in boxes) > max(solid.shape) / 4)
