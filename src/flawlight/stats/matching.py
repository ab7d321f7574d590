"""Per-defect agreement between calls and labelled defects."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage as ndi

_TOLERANCE = 2  # voxels


@dataclass(frozen=True)
class DefectScore:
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
    """Whether each of the numbered calls comes within 2 voxels of a labelled defect."""
    return np.isin(ids, labels[ndi.maximum_filter(truth, 2 * _TOLERANCE + 1)])


def score_defects(called: np.ndarray, truth: np.ndarray, min_voxels: int = 27) -> DefectScore:
    """Compare two boolean volumes, each split into 26-connected pieces.

    A labelled defect of at least `min_voxels` is found if a call touches it. A call is false if it
    is more than 2 voxels from every labelled defect, of any size. With nothing to find, recall is 1.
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
