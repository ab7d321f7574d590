"""A candidate's score, from its best voxel and from all its evidence together."""

import numpy as np
from scipy.special import logit

from flawlight.volumes.recipe import NetworkDesign
from flawlight.volumes.training.crops import ASSUMED_CONTRAST

OUTLINE = 0.35
"""A voxel belongs to a candidate above this uncalibrated probability."""

_HESITANT = 1.0  # a voxel of a lower score is no evidence: the groove of a thread is a long line of those
_DENSEST = 3.0  # contrasts, beyond which the streaks around an inclusion would count for more than it does
_CLEAR = 35.0  # times the noise: with less contrast, mere shading is a fair share of it, and adds up
_BACKING = 3.0  # a pore 3.5 voxels wide in a thin wall keeps its score, and most dents lose half of theirs


def to_score(probability: np.ndarray) -> np.ndarray:
    """Return the log odds, counted from those of the outline."""
    return logit(np.clip(probability, 1e-6, 1 - 1e-6).astype(float)) - logit(OUTLINE)


def evidence(probability: np.ndarray, residual: np.ndarray, contrast: float | None) -> np.ndarray:
    """Return each voxel's score beyond a hesitant one, times the share of material missing or added.

    Without that factor, the wide and faint blobs of a real scan's texture would add up to as much as a crack.
    The residual and the contrast are in units of the noise.
    """
    change = np.abs(np.clip(residual / (contrast or ASSUMED_CONTRAST), -1, _DENSEST))
    return (to_score(probability) - _HESITANT).clip(0) * change


def score_of(
    peak: np.ndarray, summed: np.ndarray, is_open: np.ndarray, contrast: float | None, design: NetworkDesign
) -> np.ndarray:
    """Return the score of each candidate's best voxel or of its `summed` evidence, whichever is higher.

    One that `is_open` to the surface needs evidence to match its best voxel, since rough skin has dents
    whose deepest voxel looks just like a pore's. `contrast` is in units of the noise.
    """
    best, pooled = to_score(peak), design.pooling * summed
    if design.pooling:
        best = np.where(is_open, np.minimum(best, _BACKING * pooled), best)
    trust = min((contrast or ASSUMED_CONTRAST) / _CLEAR, 1)
    return np.maximum(best, np.minimum(trust * pooled, to_score(np.ones(1))))
