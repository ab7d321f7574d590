"""What stands out in a batch: the odd parts, and the places where many parts have a defect."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree
from scipy.special import pdtrc

from flawlight.arrays.robust import robust_sd

_FEWEST_PARTS = 4  # with fewer, nothing shows what is usual
_OUTLYING = 3.5  # robust standard deviations, which is Iglewicz and Hoaglin's limit
_LEAST_SCATTER = 0.1  # of the median, so that nearly equal parts do not make an outlier of a small difference
_FALSE_ALARMS = 0.05  # the chance that defects which lie at random give a place
_NEIGHBOURS = 32  # that are looked at around a defect: a place with more parts than this is beyond doubt


def outliers(values: Sequence[float], least: float) -> list[bool]:
    """Return which `values` lie far above the rest. One small defect gives a part the `least` value.

    If most parts have none, the others have a defect or two each, and are held against each other.

    >>> outliers([0.20, 0.22, 0.90, 0.19, 0.25, 0.01], 0.001)
    [False, False, True, False, False, False]
    >>> outliers([0, 0, 0, 0, 0, 0.01, 0.03, 0.02, 0.9], 0.001).index(True)
    8
    """
    if len(values) < _FEWEST_PARTS:
        return [False] * len(values)
    middle = float(np.median(values))
    scatter = max(robust_sd(np.array(values)), _LEAST_SCATTER * middle, least)
    if not middle:
        middle = scatter = float(np.quantile([least, *filter(None, values)], 0.5, method="lower"))
    return [value > middle + _OUTLYING * scatter for value in values]


def recurring_places(points: np.ndarray, parts: np.ndarray, volume: float, reach: float) -> list[np.ndarray]:
    """Find the places where more parts have a defect than if defects lay at random.

    Args:
        points: The defects of all the parts, in one frame.
        parts: The part that each is in.
        volume: The material in one part.
        reach: How far from a place a defect still belongs to it.

    Returns:
        For each place, one defect of each part that has any there. The places with most parts come first.
    """
    if len(np.unique(parts)) < 2:
        return []
    tree = KDTree(points)
    nearest = tree.query(points, _NEIGHBOURS, distance_upper_bound=reach)[1]
    owners = np.sort(np.append(parts, -1)[nearest], axis=1)
    others = (np.diff(owners, prepend=-1, axis=1) > 0).sum(axis=1) - 1
    chances = -np.expm1(-np.bincount(parts) * 4 / 3 * np.pi * reach**3 / volume)
    by_chance = np.where(others, pdtrc(others - 1, chances.sum() - chances[parts]), 1)
    is_open, places = by_chance * len(points) < _FALSE_ALARMS, []
    for seed in np.flatnonzero(is_open)[np.argsort(-others[is_open], kind="stable")]:
        if is_open[seed]:
            members = np.array(tree.query_ball_point(points[seed], reach, return_sorted=True))
            places.append(members[np.unique(parts[members], return_index=True)[1]])
            is_open[tree.query_ball_point(points[seed], 2 * reach)] = False
    return sorted(places, key=len, reverse=True)
