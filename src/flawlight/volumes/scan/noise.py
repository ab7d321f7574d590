"""How much sound material varies from place to place."""

import numpy as np

from flawlight.arrays.filters import local_mean
from flawlight.arrays.morphology import dilated, steepness
from flawlight.arrays.robust import robust_sd, sample

CLEANEST = 300
"""No scan is taken to have more contrast than this many times its noise."""

_LAG = 3  # cells over which noise has forgotten itself
_ONE_SD = 0.841  # the quantile that is one standard deviation above the median
_DARK, _PORE = 1.5, 3.0  # standard deviations: noise often reaches the first, and seldom the second
_LOPSIDED = 0.02  # of the cells: noise alone makes fewer more dark than bright
_ROOMY, _FEWEST = 0.15, 0.03  # of the cells must be left: to spare those beside a pore, and to go on at all
_ROUNDS = 12  # a quarter of the volume in pores 3 voxels wide takes 9


def noise_and_grey_step(
    greys: np.ndarray, cells: np.ndarray, core: np.ndarray, span: float, contrast: float | None
) -> tuple[float, float]:
    """Return the noise of the cells in `core`, which is never 0, and the step between the grey values.

    Args:
        greys: A sample of the scan's grey values.
        cells: The means of its 2x2x2 cells.
        core: Which cells lie well within the material.
        span: The range from the darkest cell to the brightest.
        contrast: The contrast between air and material, if any air is in view.
    """
    steps = np.diff(np.unique(greys).astype(float))
    grey_step = float(np.median(steps)) if steps.size > 4 else 0.0
    varying = core & ~dilated(steepness(cells) == 0)
    is_coarse = grey_step > (contrast or span) / 100  # then sound material is constant in places
    if not is_coarse and varying.sum() > core.sum() / 10:  # what is constant was lost, and has no noise
        core = varying
    noise = max(np.sqrt(8) * _spread(cells, core), 0.4 * grey_step, (contrast or 0) / CLEANEST)
    if noise < 1e-8 * span or noise < 1e-6 * abs(float(np.median(sample(cells)))):
        noise = span / CLEANEST
    return float(noise), grey_step if grey_step > noise / 20 else 0.0


def _spread(cells: np.ndarray, core: np.ndarray) -> float:
    """Return how much sound cells differ from their neighbours, once the pores among them are set aside.

    Pores only darken, so the bright half of the cells shows what noise does. Dark cells are set aside until
    the dark half is like it.
    """
    total = np.count_nonzero(core)
    for _ in range(_ROUNDS):
        deviation = cells - local_mean(cells, core, 1.5)
        values = sample(deviation[core])
        middle, high = np.quantile(values, [0.5, _ONE_SD])
        dark, pore, bright = (middle + times * (high - middle) for times in (-_DARK, -_PORE, _DARK))
        if (values < dark).mean() <= (values > bright).mean() + _LOPSIDED:
            break
        rest = core & (deviation >= dark)
        clear = rest & ~dilated(core & (deviation < pore))
        if np.count_nonzero(rest) < _FEWEST * total:
            break
        core = clear if np.count_nonzero(clear) >= _ROOMY * total else rest
    # Rings and streaks run on along one axis. They are not noise: a network can learn to see past them.
    spreads = [robust_sd(sample(deviation[core]))]
    for axis in range(3):
        values, where = np.moveaxis(deviation, axis, 0), np.moveaxis(core, axis, 0)
        both = where[_LAG:] & where[:-_LAG]
        if both.sum() > 100:
            spreads.append(robust_sd(sample((values[_LAG:] - values[:-_LAG])[both])) / np.sqrt(2))
    return min(spreads)
