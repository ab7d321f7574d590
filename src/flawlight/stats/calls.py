"""The probability that a candidate is a real defect, from its score.

Candidates come from two groups. Sound material makes false ones, at a rate that falls steeply with
the score. Real defects make the rest, spread over the scores as implanted defects are. A candidate's
probability is the real group's share at its score, so it depends on how common defects are.
"""

import numpy as np
from pydantic import BaseModel, ConfigDict
from scipy.optimize import minimize
from scipy.special import expit, logsumexp

DOUBTFUL = 8.0
"""Scores are measured from the least that makes a candidate. Only those below this are in any doubt."""

# However common defects seem, a score below this is never more likely real than not. Without the bound,
# a scan with unusually many false candidates would take them for proof that defects are common.
_EVEN_AT_BEST = 2.5

_GRID = (np.arange(120) + 0.5) * DOUBTFUL / 120

# Imagined observations, which decide matters only where a small scan has few real ones.
_PRIOR_FALSE, _PRIOR_REAL = 2.0, 0.4
_PRIOR_SLOPE, _PRIOR_CURVE = 1.2, 0.1


def _log_density(scores: np.ndarray, slope: float, curve: float = 0.0) -> np.ndarray:
    """The density exp(-slope s - curve s^2), normalised over the doubtful scores."""
    total = logsumexp(-slope * _GRID - curve * _GRID**2) + np.log(DOUBTFUL / len(_GRID))
    return -slope * scores - curve * scores**2 - total


class CallMap(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    false_rate: float
    """False candidates for each voxel of sound material."""
    slope: float
    curve: float
    tilt: float
    """The slope of the real group's log density."""

    @classmethod
    def fit(cls, unlabelled: np.ndarray, voxels: int, implanted: np.ndarray) -> "CallMap":
        """Fit to the candidates in `voxels` of material, real defects among them, and to implants."""
        implanted = implanted[(implanted >= 0) & (implanted < DOUBTFUL)]
        tilts = np.linspace(-0.6, 0.6, 121)
        tilt = float(max(tilts, key=lambda t: _log_density(implanted, -t).sum() - 5 * t**2))
        scores, counts = np.unique(unlabelled[unlabelled < DOUBTFUL].round(2), return_counts=True)

        def cost(logs: np.ndarray) -> float:
            """Minus the log posterior of a Poisson process with two groups."""
            false, real, slope, curve = np.exp(logs)
            rate = np.logaddexp(
                logs[0] + _log_density(scores, slope, curve), logs[1] + _log_density(scores, -tilt)
            )
            prior = _PRIOR_FALSE * logs[0] + _PRIOR_REAL * logs[1]
            prior += logs[3] - curve / _PRIOR_CURVE - (np.log(slope / _PRIOR_SLOPE) / 0.4) ** 2 / 2
            return float(false + real - counts @ rate - prior) / (counts.sum() + 1)

        start = np.log([counts.sum() / 2 + 1, counts.sum() / 2 + 1, _PRIOR_SLOPE, _PRIOR_CURVE])
        bounds = [(-5, 25), (-5, 25), (np.log(0.7), np.log(6)), (-9, 1)]
        false, _, slope, curve = np.exp(minimize(cost, start, bounds=bounds, tol=1e-12).x)
        return cls(false_rate=false / max(voxels, 1), slope=slope, curve=curve, tilt=tilt)

    def real_count(self, scores: np.ndarray, voxels: int) -> float:
        """How many of a scan's doubtful candidates are real, by expectation-maximisation."""
        doubtful = scores[scores < DOUBTFUL]
        real = _PRIOR_REAL
        for _ in range(200):
            real = _PRIOR_REAL + float(self.probability(doubtful, voxels, real).sum())
        return real

    def probability(self, scores: np.ndarray, voxels: int, real: float) -> np.ndarray:
        odds = _log_density(scores, -self.tilt) - _log_density(scores, self.slope, self.curve)
        return expit(np.minimum(odds + np.log(real / (self.false_rate * voxels)), scores - _EVEN_AT_BEST))
