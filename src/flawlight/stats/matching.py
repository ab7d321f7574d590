"""Per-defect agreement between calls and labelled defects."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage as ndi

_TOLERANCE = 2  # voxels


@dataclass(frozen=True)
class DefectScore:
    """How well the calls agree with the labelled defects.

    Attributes:
        found: The wanted defects that a call touches.
        wanted: The labelled defects that are large enough to count.
        calls: All the calls.
        false: The calls that are more than 2 voxels from every labelled defect.
        precision: The share of the calls that are not false, or 1 if there are none.
        recall: The share of the wanted defects that were found, or 1 if there are none.
        f1: The harmonic mean of precision and recall.
    """

    found: int
    wanted: int
    calls: int
    false: int
    precision: float
    recall: float
    f1: float
    volume_ratio: float
    """Called volume over labelled volume. It exposes calls that score by being huge."""


def real_calls(ids: np.ndarray, labels: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Return whether each call comes within 2 voxels of a labelled defect.

    Args:
        ids: The calls' numbers.
        labels: A volume that holds each call's number in its voxels.
        truth: A boolean volume of the labelled defects.
    """
    return np.isin(ids, labels[ndi.maximum_filter(truth, 2 * _TOLERANCE + 1)])


def score_defects(called: np.ndarray, truth: np.ndarray, min_voxels: int = 27) -> DefectScore:
    """Score calls against labelled defects. Each 26-connected piece is one call or one defect.

    Args:
        called: A boolean volume of the calls.
        truth: A boolean volume of the labelled defects.
        min_voxels: The size from which a labelled defect must be found. A call on a smaller one is not false.
    """
    defects, _ = ndi.label(truth, np.ones((3, 3, 3)))
    calls, count = ndi.label(called, np.ones((3, 3, 3)))
    ids, sizes = np.unique(defects[truth], return_counts=True)
    wanted = ids[sizes >= min_voxels]
    found = int(np.isin(wanted, defects[called]).sum())
    false = count - int(real_calls(np.arange(1, count + 1), calls, truth).sum())
    recall = found / len(wanted) if len(wanted) else 1.0
    precision = 1 - false / count if count else 1.0
    f1 = 2 * precision * recall / (precision + recall) if precision + recall else 0.0
    ratio = float(called.sum() / max(truth.sum(), 1))
    return DefectScore(found, len(wanted), count, false, precision, recall, f1, ratio)
