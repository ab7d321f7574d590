"""P-values and a threshold from the scores of sound samples that the detector did not learn from."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import betainc

from flawlight.errors import InputError

USUAL_RATE = 0.05

_CONFIDENCE = 0.95


def samples_needed(rate: float) -> int:
    """Return how many held-out sound samples a false-alarm `rate` needs: 19 for 0.05."""
    return math.ceil(round(1 / rate, 9)) - 1


def supported_rate(asked: float | None, samples: int) -> float:
    """Return the false-alarm rate to use.

    Args:
        asked: The rate that the user asked for. None takes `USUAL_RATE`, or the least that the samples allow
            if that is higher.
        samples: How many held-out sound samples there are.

    Raises:
        InputError: If there are too few samples for the rate that was asked for.

    Examples:
        >>> supported_rate(None, 4), supported_rate(None, 100)
        (0.2, 0.05)
    """
    if asked is None:
        return max(USUAL_RATE, 1 / (samples + 1))
    if samples < samples_needed(asked):
        raise InputError(
            f"{samples} held-out sound images are too few for a false-alarm rate of {100 * asked:.3g} %, "
            f"which needs {samples_needed(asked)}; add sound images, or allow a rate above "
            f"{100 / (samples + 1):.3g} %"
        )
    return asked


@dataclass(frozen=True)
class Conformal:
    """A threshold that a new sound sample from the same source passes with probability at most `rate`.

    Attributes:
        sound: The scores of sound samples that the detector did not learn from.
        rate: The false-alarm rate.

    Examples:
        >>> rule = Conformal(np.array([1.0, 2, 3, 4]), rate=0.2)
        >>> rule.threshold, rule.p_values(np.array([4.0, 4.5])).tolist()
        (4.0, [0.4, 0.2])
    """

    sound: np.ndarray
    rate: float

    @property
    def threshold(self) -> float:
        """The score above which a sample is flagged."""
        return float(np.sort(self.sound)[-math.floor(round(self.rate * (len(self.sound) + 1), 9))])

    @cached_property
    def band(self) -> tuple[float, float]:
        """The scores between which a sample is near the threshold.

        A few samples place the threshold only roughly. The band reaches down to where the true one for this
        rate lies above with 95 % confidence, and as far up.
        """
        ranks = np.arange(1, len(self.sound) + 1)
        rank = ranks[betainc(ranks, ranks[::-1], self.rate) <= 1 - _CONFIDENCE].min(initial=len(ranks))
        low = min(float(np.sort(self.sound)[-rank]), self.threshold)
        return low, 2 * self.threshold - low

    def p_values(self, scores: np.ndarray) -> np.ndarray:
        """Return the chance that a sound sample scores at least as high as each of `scores`.

        A NaN counts as higher than every number, so it never passes as sound.
        """
        lower = np.searchsorted(np.sort(self.sound), scores)
        return (1 + len(self.sound) - lower) / (len(self.sound) + 1)
