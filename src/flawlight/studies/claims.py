"""Whether a claim held, from paired differences in its favour."""

from dataclasses import dataclass

import numpy as np
from scipy import stats


@dataclass(frozen=True)
class Claim:
    """A mean difference with its 95 % interval, and what that says."""

    gain: float
    low: float
    high: float
    least: float
    """A smaller difference matters to nobody."""

    @staticmethod
    def of(gains: np.ndarray, least: float) -> "Claim":
        """Return Student's interval for `gains`, which have a row for each seed.

        Any columns are fixed cases, such as the classes of a data set, whose runs are independent.
        """
        gains = gains.reshape(len(gains), -1)
        mean, freedom, half = float(gains.mean()), gains.size - gains.shape[1], np.inf
        if freedom and np.isfinite(mean):
            half = stats.t.ppf(0.975, freedom) * np.sqrt(gains.var(axis=0, ddof=1).mean() / gains.size)
        return Claim(mean, mean - half, mean + half, least)

    @property
    def outcome(self) -> str:
        """Held, reversed, no difference that matters, or not settled if the interval is too wide to tell."""
        if -self.least < self.low and self.high < self.least:
            return "no difference that matters"
        return "held" if self.low > 0 else "reversed" if self.high < 0 else "not settled"

    def interval(self, digits: int) -> str:
        """Return the difference and its interval as text, to so many `digits`."""
        ends = f" ({self.low:+.{digits}f} to {self.high:+.{digits}f})" if np.isfinite(self.low) else ""
        return f"{self.gain:+.{digits}f}{ends}"
