"""The probability that a candidate is a real defect, from its score.

Candidates come from two groups. Sound material makes false ones, at a rate that falls steeply with
the score. Real defects make the rest, spread over the scores roughly as implanted defects are. A
candidate's probability is the real group's share at its score, so it depends on how common defects
are, and that is estimated afresh for each scan.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field
from scipy.optimize import minimize
from scipy.special import expit

SURE_SCORE = 8.0
"""Scores are measured from the least that makes a candidate. Only those below this are in any doubt."""

_GRID = (np.arange(160) + 0.5) * SURE_SCORE / 160

# Priors, which decide matters only where a small scan has few candidates.
_FALSE_COUNT = 2.0
_TILT_SD = 0.1


class Tail(NamedTuple):
    """The prior of how the false candidates thin out as their score rises."""

    slope: float
    slope_sd: float
    """In natural logarithms, as `scatter` is."""
    curve: float
    scatter: float
    even_at_best: float
    real_count: float


UNDER_THE_SKIN = Tail(1.4, 0.4, 0.1, 0.0, 1.85, 0.3)
"""For a detector that does not search the skin."""

WITH_THE_SKIN = Tail(1.35, 0.05, 0.002, 0.5, 1.3, 0.2)
"""Rough skin has a long tail, which the few candidates in held-out material cannot show.

So it is held to the slope that whole scans have, and the false rate varies from one skin to the next. Faint
candidates have lost score by then, so a low one can be real. A lone one asks for review from a score of about
2.7. The dents of 27 sound printed parts reached 2.1.
"""

WITH_THE_TAUGHT_SKIN = WITH_THE_SKIN._replace(slope=1.9)
"""The tail is shorter in the scan that the network learnt from, whose deepest dents were taught as sound."""

_TILTS = (-0.6, 0.6)  # the range that is searched


def _log_density(scores: np.ndarray, slope: float, curve: float = 0.0) -> np.ndarray:
    """Return the log of the density exp(-slope s - curve s^2), normalised from 0 to `SURE_SCORE`."""
    total = np.log(np.exp(-slope * _GRID - curve * _GRID**2).mean() * SURE_SCORE)
    return -slope * scores - curve * scores**2 - total


def _log_posterior(
    scores: np.ndarray, false: tuple[float, ...], real: tuple[float, ...], tilt: float, real_count: float
) -> float:
    """Return the log posterior of a Poisson mixture: `false` (count, slope, curve), `real` (count, tilt).

    `tilt` and `real_count` are the priors of the real ones. A candidate with no score left does not count.
    """
    doubtful = scores[(scores > 0) & (scores < SURE_SCORE)]
    log_false = np.log(false[0]) + _log_density(doubtful, *false[1:])
    log_real = np.log(real[0]) + _log_density(doubtful, -real[1])
    prior = real_count * np.log(real[0]) - ((real[1] - tilt) / _TILT_SD) ** 2 / 2
    return float(np.logaddexp(log_false, log_real).sum() - false[0] - real[0] + prior)


def _maximum(
    function: Callable[[np.ndarray], float], start: list[float], bounds: list, size: int
) -> np.ndarray:
    """Return where `function`, a sum over `size` candidates, has its maximum within the bounds."""
    return minimize(lambda x: -function(x) / (size + 1), start, bounds=bounds, jac="3-point", tol=1e-13).x


class CallMap(BaseModel):
    """How often false and real candidates have each score, from which a probability follows."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    false_rate: float
    """False candidates for each voxel of sound material."""
    slope: float
    curve: float
    tilt: float
    """The slope of the known defects' log density."""
    scatter: float = Field(0.0, ge=0, exclude_if=lambda value: not value)
    """The standard deviation of the log of the false rate, from one scan to the next."""
    even_at_best: float = Field(
        UNDER_THE_SKIN.even_at_best, exclude_if=lambda value: value == UNDER_THE_SKIN.even_at_best
    )
    """However common defects seem, a lower score is never more likely real than not. Without this bound, a
    scan with unusually many false candidates would take them for proof that defects are common."""
    real_count: float = Field(
        UNDER_THE_SKIN.real_count, gt=0, exclude_if=lambda value: value == UNDER_THE_SKIN.real_count
    )
    """How many doubtful candidates are expected to be real in a scan that shows no sign of any."""

    @classmethod
    def fit(
        cls, unlabelled: np.ndarray, voxels: int, known: np.ndarray, tail: Tail, all_false: bool = False
    ) -> "CallMap":
        """Fit to the candidates in `voxels` of material, and to the scores of known defects.

        The candidates may have real defects among them, unless labels have shown that they are `all_false`.
        """
        known = known[(known > 0) & (known < SURE_SCORE)]
        tilt = float(max(np.linspace(*_TILTS, 121), key=lambda t: _log_density(known, -t).sum() - 5 * t**2))

        def posterior(x: np.ndarray) -> float:
            false, slope, curve, real = np.exp(x[:4])
            prior = (
                _FALSE_COUNT * x[0]
                - (np.log(slope / tail.slope) / tail.slope_sd) ** 2 / 2
                + x[2]
                - curve / tail.curve
            )
            return (
                _log_posterior(unlabelled, (false, slope, curve), (real, x[4]), tilt, tail.real_count) + prior
            )

        log_half = np.log(len(unlabelled) / 2 + 1)
        start = [log_half, np.log(tail.slope), np.log(tail.curve), -4 if all_false else log_half, tilt]
        bounds = [(-5, 25), (np.log(0.7), np.log(6)), (-9, 1), (-5, -4 if all_false else 25), _TILTS]
        false, slope, curve = np.exp(_maximum(posterior, start, bounds, len(unlabelled))[:3])
        return cls(
            false_rate=false / max(voxels, 1),
            slope=slope,
            curve=curve,
            tilt=tilt,
            scatter=tail.scatter,
            even_at_best=tail.even_at_best,
            real_count=tail.real_count,
        )

    def score_for(self, rate: float) -> float:
        """Return the score above which the fitted false candidates number at most `rate` per voxel."""
        density = np.exp(_log_density(_GRID, self.slope, self.curve))
        share_above = density[::-1].cumsum()[::-1] * SURE_SCORE / len(_GRID)
        rare = self.false_rate * share_above <= rate
        return float(_GRID[rare.argmax()]) if rare.any() else SURE_SCORE

    def for_scan(self, scores: np.ndarray, voxels: int) -> Callable[[np.ndarray], np.ndarray]:
        """Return a function from score to probability, at the prevalence that this scan's scores show."""
        expected = self.false_rate * max(voxels, 1)

        def posterior(x: np.ndarray) -> float:
            false = (expected * np.exp(x[2] * self.scatter), self.slope, self.curve)
            return (
                _log_posterior(scores, false, (np.exp(x[0]), x[1]), self.tilt, self.real_count)
                - x[2] ** 2 / 2
            )

        start = [np.log(len(scores) / 2 + 1), self.tilt, 0]
        log_real, tilt, excess = _maximum(posterior, start, [(-5, 25), _TILTS, (-5, 5)], len(scores))
        false = (expected * np.exp(excess * self.scatter), self.slope, self.curve)

        def probability(score: np.ndarray) -> np.ndarray:
            logit = log_real + _log_density(score, -tilt) - np.log(false[0]) - _log_density(score, *false[1:])
            # A candidate may not count itself as evidence that defects are common.
            others = np.maximum(np.exp(log_real) - expit(logit), self.real_count)
            logit = logit + np.minimum(np.log(others) - log_real, 0)
            return expit(np.minimum(logit, 2 * (score - self.even_at_best)))

        return probability
