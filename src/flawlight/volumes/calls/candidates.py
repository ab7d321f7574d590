"""Connected places that a detector finds suspicious, each with one score."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from flawlight.arrays.morphology import eroded, label

OUTLINE = 0.35
"""A voxel belongs to a candidate above this uncalibrated probability."""


@dataclass(frozen=True)
class Candidates:
    labels: np.ndarray
    ids: np.ndarray
    """The labels that count as candidates."""
    peaks: tuple[np.ndarray, ...]
    """The (z, y, x) of each one's most suspicious voxel."""
    scores: np.ndarray


def to_score(probability: np.ndarray) -> np.ndarray:
    """Log odds, counted from the outline's."""
    return logit(np.clip(probability, 1e-6, 1 - 1e-6).astype(float)) - logit(OUTLINE)


def find_candidates(probability: np.ndarray, part: np.ndarray) -> Candidates:
    above = (probability > OUTLINE) & part
    labels, _ = label(above)
    # The outermost voxels are a blur of metal and air, so the evidence must lie beneath them.
    buried = np.flatnonzero(above & eroded(part, 2))
    buried = buried[np.argsort(-probability.flat[buried], kind="stable")]
    ids, first = np.unique(labels.flat[buried], return_index=True)
    peaks = np.unravel_index(buried[first], labels.shape)
    return Candidates(labels, ids, peaks, to_score(probability[peaks]))
