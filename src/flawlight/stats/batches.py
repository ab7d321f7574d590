"""Say which differences between batches are beyond chance. Each part counts once, however many defects it has."""

import numpy as np
from scipy import stats

RISK = 0.05
"""The chance that any difference at all is reported between batches from one process."""


def p_value(first: np.ndarray, second: np.ndarray) -> float:
    """Return the two-sided p-value for the `first` and the `second` batch's figures having one distribution.

    It is Mann and Whitney's, which assumes no shape, or Fisher's if every figure is 0 or 1.

    >>> round(p_value(np.arange(5.0), np.arange(5.0) + 9), 4)  # 2 of the 252 ways to split ten parts
    0.0079
    """
    both = np.r_[first, second]
    if not (len(first) and len(second) and np.ptp(both)):
        return 1.0
    if np.isin(both, (0, 1)).all():
        return float(
            stats.fisher_exact([np.bincount(one.astype(int), minlength=2) for one in (first, second)])[1]
        )
    return float(stats.mannwhitneyu(first, second).pvalue)


def adjusted(p_values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return `p_values` that allow for all the tests together, by Holm's method with these `weights`.

    >>> adjusted(np.array([0.01, 0.04, 0.03]), np.ones(3)).round(2).tolist()
    [0.03, 0.06, 0.06]
    """
    order, result = np.argsort(p_values / weights, kind="stable"), np.empty(len(p_values))
    left = weights[order][::-1].cumsum()[::-1]
    result[order] = np.maximum.accumulate((p_values / weights)[order] * left).clip(0, 1)
    return result
