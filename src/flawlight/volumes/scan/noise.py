"""How much sound material varies from place to place."""

import numpy as np

from flawlight.arrays.filters import local_mean
from flawlight.arrays.morphology import dilated, steepness
from flawlight.arrays.robust import robust_sd, sample

CLEANEST = 300
"""No scan is taken to have more contrast than this many times its noise."""

_LAG = 3  # cells over which noise has forgotten itself


def noise_and_grey_step(
    greys: np.ndarray, cells: np.ndarray, core: np.ndarray, span: float, contrast: float | None
) -> tuple[float, float]:
    """Return the noise of the cells in `core`, which is never 0, and the step between the grey values."""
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
    """Return how much sound cells differ from their neighbours, once the pores among them are set aside."""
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
