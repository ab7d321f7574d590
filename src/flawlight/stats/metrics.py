"""Scores for blocks that are either anomalous or sound."""

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

BINS = 10


def reliability(probability: np.ndarray, outcome: np.ndarray, bins: int = BINS) -> tuple[np.ndarray, ...]:
    """Return the points of a reliability diagram.

    Args:
        probability: The stated probability of each sample.
        outcome: Whether each sample was truly anomalous.
        bins: How many bins of equal width to sort the probabilities into.

    Returns:
        For each bin that is not empty: its count, its mean probability, and its share of true outcomes.
    """
    index = _bin(probability, bins)
    counts, stated, seen = (np.bincount(index, weights, bins) for weights in (None, probability, outcome))
    used = counts > 0
    return counts[used], stated[used] / counts[used], seen[used] / counts[used]


def calibration_error(probability: np.ndarray, outcome: np.ndarray, bins: int = BINS) -> float | None:
    """Return the expected calibration error (ECE), or None if there are no samples.

    It is the difference between the stated probability and the seen frequency, averaged over the bins by
    their shares of the samples. The arguments are those of `reliability`.

    Examples:
        >>> round(calibration_error(np.array([0.15, 0.15, 0.15, 0.95]), np.array([0, 0, 1, 1])), 3)
        0.15
    """
    counts, stated, seen = reliability(probability, outcome, bins)
    return float(counts @ np.abs(stated - seen) / counts.sum()) if counts.size else None


def balanced_calibration_error(
    probability: np.ndarray, truth: np.ndarray, prevalence: float | np.ndarray
) -> float | None:
    """Return the ECE that there would be if the two classes were equally common.

    The classes are reweighted to half each, and Bayes' rule restates the probabilities for that share.

    Args:
        probability: The stated probability of each sample.
        truth: Whether each sample is anomalous.
        prevalence: The share of anomalous samples that the probabilities assume.

    Returns:
        The error, or None if one class is absent.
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
    """Score the probabilities of blocks against the truth.

    Args:
        probability: That each block holds any of a defect.
        sizes: How many anomalous voxels each block truly holds.
        threshold: The probability from which a block is called.
        ranking: Scores to use for AUROC and average precision, where rounding has tied the probabilities.

    Returns:
        Each figure by name, or None where it is undefined. `sda` is the size of the smallest anomaly in a
        called block, and `luda` that of the largest in a block that was not called.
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
