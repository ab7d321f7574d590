"""The probability of detection from hits and misses: a logistic curve in the logarithm of size."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq, minimize, minimize_scalar
from scipy.special import expit, log_expit, logit, ndtri

from flawlight.errors import InputError

_Z95 = float(ndtri(0.95))
_STEEPEST = 200.0  # separated data would have an infinite slope
_FEWEST = 20


@dataclass(frozen=True)
class Pod:
    """A curve of the probability of detection (POD) against size, with the trials that it was fitted to.

    Attributes:
        logs: The logarithm of each trial defect's size.
        hits: Whether each was found.
        slope: How fast the log odds of detection rise with the logarithm of size.

    >>> sizes = np.repeat([40, 50, 60, 80, 100, 120, 150, 200], 10)
    >>> hits = (np.arange(10) < np.c_[[0, 1, 2, 5, 8, 9, 10, 10]]).ravel()
    >>> pod = Pod.fit(sizes, hits)
    >>> round(pod.size_at(0.5), 2), round(pod.size_at(0.9), 2)
    (78.24, 114.25)
    >>> round(pod.wald_bound(0.9), 2), round(pod.bound(0.9), 2)
    (134.5, 138.62)
    """

    logs: np.ndarray
    hits: np.ndarray
    midpoint: float
    """The logarithm of the size that is found half of the time."""
    slope: float

    @staticmethod
    def fit(sizes: np.ndarray, hits: np.ndarray) -> "Pod":
        """Fit the curve by maximum likelihood.

        Args:
            sizes: The size of each trial defect.
            hits: Whether each was found.

        Raises:
            InputError: If there are fewer than 20 trials, no hits or no misses, or larger defects were not
                found more often.
        """
        logs, hits = np.log(sizes), np.asarray(hits, bool)
        if len(hits) < _FEWEST or hits.all() or not hits.any():
            raise InputError(
                f"a curve of the probability of detection needs at least {_FEWEST} defects, some found and "
                f"some missed, but {hits.sum()} of {len(hits)} were found; give more scans"
            )
        if logs[hits].mean() <= logs[~hits].mean():
            raise InputError(
                "larger defects were not found more often than smaller ones, so no curve of the probability "
                "of detection can be fitted"
            )
        best = minimize(
            lambda x: _cost(logs, hits, x[0], 0, np.exp(x[1])),
            [np.median(logs), 1],
            method="Nelder-Mead",
            bounds=[(None, None), (-5, np.log(_STEEPEST))],
            tol=1e-10,
        )
        return Pod(logs, hits, float(best.x[0]), float(np.exp(best.x[1])))

    def probability(self, sizes: np.ndarray) -> np.ndarray:
        """Return the probability that a defect of each of these `sizes` is found."""
        return expit(self.slope * (np.log(sizes) - self.midpoint))

    def size_at(self, probability: float) -> float:
        """Return the size that is found with this `probability`. For 0.9 that is a90."""
        return float(np.exp(self.midpoint + logit(probability) / self.slope))

    def bound(self, probability: float) -> float | None:
        """Return the one-sided 95 % upper bound of `size_at(probability)`, by profile likelihood.

        For 0.9 that is a90/95. It is None if the trials set no bound.
        """
        least, start = (
            _cost(self.logs, self.hits, self.midpoint, 0, self.slope),
            np.log(self.size_at(probability)),
        )

        def excess(place: float) -> float:
            costs = minimize_scalar(
                lambda x: _cost(self.logs, self.hits, place, logit(probability), np.exp(x)),
                bounds=(-5, np.log(_STEEPEST)),
                options={"xatol": 1e-8},
            )
            return costs.fun - least - _Z95**2 / 2

        return float(np.exp(brentq(excess, start, start + 5))) if excess(start + 5) > 0 else None

    def wald_bound(self, probability: float) -> float | None:
        """Return the same bound by Wald's method, on the logarithm of size.

        It is None if every hit is larger than every miss.
        """
        if self.logs[self.hits].min() >= self.logs[~self.hits].max():
            return None
        design, fitted = np.c_[np.ones(len(self.logs)), self.logs], self.probability(np.exp(self.logs))
        covariance = np.linalg.inv((design.T * fitted * (1 - fitted)) @ design)
        place = np.log(self.size_at(probability))
        return float(np.exp(place + _Z95 * np.sqrt([1, place] @ covariance @ [1, place]) / self.slope))


def _cost(logs: np.ndarray, hits: np.ndarray, place: float, odds: float, slope: float) -> float:
    """The negative log-likelihood of the curve that has the log odds `odds` at `place`."""
    return -float(log_expit(np.where(hits, 1, -1) * (odds + slope * (logs - place))).sum())
