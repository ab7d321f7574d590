"""The probability that a block is anomalous, from its score."""

import warnings
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict
from scipy.optimize import minimize
from scipy.special import expit, log_expit, logit

_PRIOR_BLOCKS = 10  # the weight, in blocks, of the prior on a new scan's prevalence
_PRIOR_SHARE = 0.1  # of those blocks, the share that is anomalous

_TELLING = 0.02  # by which flawed blocks must be likelier than sound ones; a useful score gives over 0.2


class BlockMap(BaseModel):
    """A rising logistic curve that starts from a floor: some defects leave no trace in the score."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    slope: float
    midpoint: float
    floor: float
    prevalence: float
    """The share of anomalous blocks in the calibration data."""
    source: Literal["labels", "implants"]

    @classmethod
    def fit(cls, scores: np.ndarray, truth: np.ndarray, source: Literal["labels", "implants"]) -> "BlockMap":
        """Fit the curve by maximum likelihood.

        Platt's soft targets keep the slope finite if the classes separate.

        Args:
            scores: Each block's score.
            truth: Whether each is anomalous.
            source: Where that truth came from.
        """
        real, sound = int(truth.sum()), int((~truth).sum())
        target = np.where(truth, (real + 1) / (real + 2), 1 / (sound + 2))
        centre, spread = (float(scores.mean()), float(scores.std()) or 1.0) if scores.size else (0.0, 1.0)
        standard = (scores - centre) / spread

        def cost(x: np.ndarray) -> float:
            log_sound = log_expit(-x[0] * (standard - x[1])) + log_expit(-x[2])
            log_real = np.log(-np.expm1(log_sound))
            return -float(target @ log_real + (1 - target) @ log_sound) + 1e-3 * x[0] ** 2

        slope, midpoint, floor = minimize(cost, [2, 0.5, -4], bounds=[(1e-3, 100), (-50, 50), (-12, 0)]).x
        curve = cls(
            slope=slope / spread,
            midpoint=centre + midpoint * spread,
            floor=expit(floor),
            prevalence=(real + 1) / (real + sound + 2),
            source=source,
        )
        chances = curve.probability(scores)
        if real and sound and chances[truth > 0].mean() - chances[truth == 0].mean() < _TELLING:
            warnings.warn(
                "the detector's score tells nothing about which blocks hold a defect, so every block gets a "
                f"probability of about {curve.prevalence:.2g}; choose another score or detector",
                stacklevel=2,
            )
        return curve

    def probability(self, scores: np.ndarray, prevalence: float | None = None) -> np.ndarray:
        """Return each block's probability, moved by Bayes' rule to `prevalence` if one is given."""
        curve = self.floor + (1 - self.floor) * expit(self.slope * (scores - self.midpoint))
        if prevalence is None:
            return curve
        return expit(logit(curve) + logit(prevalence) - logit(self.prevalence))

    def prevalence_in(self, scores: np.ndarray) -> float:
        """Return the share of anomalous blocks to assume in a scan.

        Labelled scans are taken to be typical. How often defects were implanted says nothing about a
        real part, so then the share is estimated from the scores, by expectation-maximisation.
        """
        share = self.prevalence
        if self.source == "implants":
            for _ in range(100):
                anomalous = self.probability(scores, share).sum() + _PRIOR_SHARE * _PRIOR_BLOCKS
                share = anomalous / (scores.size + _PRIOR_BLOCKS)
        return float(share)
