"""A control chart of single values, whose limits are learnt from the first parts of a run."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

BASELINE = 20
"""The number of values from which the limits are learnt. After that they stay as they are."""

_FIRST = 3  # values before any is judged
_RISK = 0.0005  # that a steady value lies beyond one limit: six charts of 50 parts then give under one flag
_TRUST = 4  # values, for which the least scatter counts while few have been seen
_RUN = 8  # values in a row that lie over one standard deviation to one side, which is a rule of Nelson's


@dataclass(frozen=True)
class Chart:
    """For each value: the limits that it was held against, which are NaN at first, and any flag."""

    centre: np.ndarray
    low: np.ndarray
    high: np.ndarray
    flags: np.ndarray


def control_chart(values: np.ndarray, least: float, is_one_sided: bool = False) -> Chart:
    """Hold each of some `values` against those before it that were not flagged.

    Args:
        values: In the order in which they were measured.
        least: The least standard deviation that a steady run is taken to have.
        is_one_sided: Whether only a rise is flagged.

    >>> control_chart(np.array([10, 10.1, 9.9, 10, 10.2, 13.3, 10]), 0.2).flags.nonzero()[0].tolist()
    [5]
    """
    (centre, reach), flags = np.full((2, len(values)), np.nan), np.zeros(len(values), bool)
    steady: list[float] = []
    limits, run = (np.nan, np.nan, np.nan), 0
    for at, value in enumerate(values.tolist()):
        centre[at], scatter, reach[at] = limits
        offset = max(value - centre[at], 0) if is_one_sided else value - centre[at]
        side = int(np.sign(offset)) if abs(offset) > scatter else 0
        run = run + side if run * side > 0 else side
        flags[at] = abs(offset) > reach[at] or abs(run) >= _RUN
        if not flags[at] and len(steady) < BASELINE:
            steady.append(value)
            limits = _limits(np.array(steady), least) if len(steady) >= _FIRST else limits
    return Chart(centre, centre - (np.inf if is_one_sided else reach), centre + reach, flags)


def _limits(steady: np.ndarray, least: float) -> tuple[float, float, float]:
    """Return the centre, the standard deviation, and how far from the centre the next value may lie."""
    freedom = _TRUST + len(steady) - 1
    scatter = max(np.sqrt((_TRUST * least**2 + len(steady) * steady.var()) / freedom), least)
    return float(steady.mean()), scatter, scatter * np.sqrt(1 + 1 / len(steady)) * stdtrit(freedom, 1 - _RISK)
