"""A candidate's score, from its best voxel and from all its evidence together."""

import numpy as np
from scipy import ndimage as ndi
from scipy.special import logit

from flawlight.volumes.recipe import NetworkDesign
from flawlight.volumes.training.crops import ASSUMED_CONTRAST

OUTLINE = 0.35
"""A voxel belongs to a candidate above this uncalibrated probability."""

DEEP = 3
"""The voxels beneath the surface from which rough skin no longer looks like a defect."""

_HESITANT = 1.0  # a lower score in the skin is no evidence: the groove of a thread is a long line of those
_DEEP_WEIGHT = 2.0  # a faint sheet 20 voxels wide then gets a call's score
_DENSEST = 3.0  # contrasts, beyond which the streaks around an inclusion would count for more than it does
_CLEAR = 35.0  # times the noise: with less contrast, mere shading is a fair share of it, and adds up
_BACKING = 3.0  # a pore 3.5 voxels wide in a thin wall keeps its score, and most dents lose half of theirs
_NEARBY = 3  # voxels on each side of a candidate's best voxel, among which its height is measured
_GRAIN = 0.7  # voxels of smoothing, which leave a quarter of white noise and most of a small pore
_PLAIN_SHARE = 0.25  # of the contrast is a plain height, however noisy the scan is
_DISCOUNT = 3.0  # for each factor of e in height: by it, two real scans each ranked their candidates best


def to_score(probability: np.ndarray) -> np.ndarray:
    """Return the log odds, counted from those of the outline."""
    return logit(np.clip(probability, 1e-6, 1 - 1e-6).astype(float)) - logit(OUTLINE)


def evidence(
    probability: np.ndarray, residual: np.ndarray, contrast: float | None, is_deep: np.ndarray | bool = False
) -> np.ndarray:
    """Return each voxel's score, times the share of material missing or added.

    Without that factor, the wide and faint blobs of a real scan's texture would add up to as much as a crack.
    A voxel that `is_deep` beneath the skin counts for more, and only such a one counts if it is hesitant. The
    residual and the contrast are in units of the noise.
    """
    change = np.abs(np.clip(residual / (contrast or ASSUMED_CONTRAST), -1, _DENSEST))
    scores = to_score(probability)
    return np.where(is_deep, _DEEP_WEIGHT * scores, scores - _HESITANT).clip(0) * change


def heights(residual: np.ndarray, outlined: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    """Return how far the outline around each (z, y, x) peak stands above or below the voxels nearby.

    An outline that fills most of them leaves nothing to compare with, and has an infinite height.
    """
    steps = np.arange(-_NEARBY - 1, _NEARBY + 2)
    z, y, x = ((peaks[:, [axis]] + steps).clip(0, side - 1) for axis, side in enumerate(residual.shape))
    cubes = z[:, :, None, None], y[:, None, :, None], x[:, None, None, :]
    smooth = ndi.gaussian_filter(residual[cubes], _GRAIN, axes=(1, 2, 3))
    values, own = (
        one[:, 1:-1, 1:-1, 1:-1].reshape(-1, (2 * _NEARBY + 1) ** 3) for one in (smooth, outlined[cubes])
    )
    highest = (np.abs(values - np.median(values, axis=1, keepdims=True)) * own).max(axis=1)
    return np.where(own.mean(axis=1) > 0.5, np.inf, highest)


def score_of(
    peak: np.ndarray,
    summed: np.ndarray,
    is_open: np.ndarray,
    contrast: float | None,
    design: NetworkDesign,
    height: np.ndarray | float = np.inf,
) -> np.ndarray:
    """Return the score of each candidate's best voxel or of its `summed` evidence, whichever is higher.

    One that `is_open` to the surface needs evidence to match its best voxel, since rough skin has
    dents whose deepest voxel looks just like a pore's. One of low `height` loses score, since a network is
    as sure of a blob in the texture as of the faintest implant. `contrast` and `height` are in units of the
    noise.
    """
    best, pooled, contrast = to_score(peak), design.pooling * summed, contrast or ASSUMED_CONTRAST
    if design.pooling:
        best = np.where(is_open, np.minimum(best, _BACKING * pooled), best)
    score = np.maximum(best, np.minimum(min(contrast / _CLEAR, 1) * pooled, to_score(np.ones(1))))
    plain = max(min(design.plain_height, _PLAIN_SHARE * contrast), 1)
    return score + _DISCOUNT * np.log(np.clip(height, 1, plain) / plain)
