"""Scores for blocks that are either anomalous or sound."""

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

BINS = 10


def reliability(probability: np.ndarray, outcome: np.ndarray, bins: int = BINS) -> tuple[np.ndarray, ...]:
    """For each equal-width bin that is not empty: its count, mean probability and share of true outcomes."""
    index = _bin(probability, bins)
    counts, stated, seen = (np.bincount(index, weights, bins) for weights in (None, probability, outcome))
    used = counts > 0
    return counts[used], stated[used] / counts[used], seen[used] / counts[used]


def calibration_error(probability: np.ndarray, outcome: np.ndarray, bins: int = BINS) -> float | None:
    """ECE: the gap between stated and seen frequency, with each bin weighted by its share of the samples.

    >>> round(calibration_error(np.array([0.15, 0.15, 0.15, 0.95]), np.array([0, 0, 1, 1])), 3)
    0.15
    """
    counts, stated, seen = reliability(probability, outcome, bins)
    return float(counts @ np.abs(stated - seen) / counts.sum()) if counts.size else None


def balanced_calibration_error(
    probability: np.ndarray, truth: np.ndarray, prevalence: float | np.ndarray
) -> float | None:
    """ECE if the two classes were equally common, for probabilities that assume `prevalence`.

    The classes are reweighted to half each, and Bayes' rule restates the probabilities for that share.
    """
    if truth.all() or not truth.any():
        return None
    real, sound = probability / prevalence, (1 - probability) / (1 - prevalence)
    restated = real / (real + sound)
    weights = np.where(truth, 0.5 / truth.sum(), 0.5 / (~truth).sum())
    return float(np.abs(np.bincount(_bin(restated, BINS), weights * (restated - truth))).sum())


def block_metrics(
    probability: np.ndarray, sizes: np.ndarray, threshold: float = 0.5, ranking: np.ndarray | None = None
) -> dict[str, float | None]:
    """Score blocks, given how many anomalous voxels each holds. A figure that is undefined is None.

    SDA is the smallest anomaly in a called block, and LuDA the largest in one not called. `ranking`
    serves AUROC and average precision where rounding has tied the probabilities.
    """
    probability, sizes = probability.ravel().astype(float), sizes.ravel()
    ranking = probability if ranking is None else ranking.ravel()
    truth, called = sizes > 0, probability >= threshold
    found, missed = sizes[truth & called], sizes[truth & ~called]
    mixed = truth.any() and not truth.all()
    return {
        "precision": _share(len(found), called.sum()),
        "recall": _share(len(found), truth.sum()),
        "f1": _share(2 * len(found), called.sum() + truth.sum()),
        "ece": calibration_error(probability, truth),
        "ece_top_label": calibration_error(
            np.maximum(probability, 1 - probability), (probability >= 0.5) == truth
        ),
        "sda": int(found.min()) if found.size else None,
        "luda": int(missed.max()) if missed.size else 0,
        "auroc": float(roc_auc_score(truth, ranking)) if mixed else None,
        "average_precision": float(average_precision_score(truth, ranking)) if mixed else None,
        "brier": float(np.mean((probability - truth) ** 2)),
        "anomalous_share": float(truth.mean()),
        "count": truth.size,
    }


def _bin(probability: np.ndarray, bins: int) -> np.ndarray:
    """Bins are closed on the right, and the first also holds 0."""
    return np.clip(np.ceil(np.round(probability.astype(float) * bins, 5)).astype(int) - 1, 0, bins - 1)


def _share(part: int, whole: int) -> float | None:
    return float(part / whole) if whole else None
