"""P-values and a threshold from the scores of sound samples that the detector did not learn from."""

import math
from dataclasses import dataclass

import numpy as np

from flawlight.errors import InputError

USUAL_RATE = 0.05


def samples_needed(rate: float) -> int:
    return math.ceil(round(1 / rate, 9)) - 1


def supported_rate(asked: float | None, samples: int) -> float:
    """The false-alarm rate to use. If none was asked for, the usual one or the least that the samples allow.

    >>> supported_rate(None, 4), supported_rate(None, 100)
    (0.2, 0.05)
    """
    if asked is None:
        return max(USUAL_RATE, 1 / (samples + 1))
    if samples < samples_needed(asked):
        raise InputError(
            f"{samples} held-out sound images are too few for {100 * asked:.3g} % false alarms: that needs "
            f"{samples_needed(asked)}, and these support {100 / (samples + 1):.3g} %"
        )
    return asked


@dataclass(frozen=True)
class Conformal:
    """A new sound sample from the same source scores above `threshold` with probability at most `rate`.

    >>> rule = Conformal(np.array([1.0, 2, 3, 4]), rate=0.2)
    >>> rule.threshold, rule.p_values(np.array([4.0, 4.5])).tolist()
    (4.0, [0.4, 0.2])
    """

    sound: np.ndarray
    rate: float

    @property
    def threshold(self) -> float:
        return float(np.sort(self.sound)[-math.floor(round(self.rate * (len(self.sound) + 1), 9))])

    def p_values(self, scores: np.ndarray) -> np.ndarray:
        """A NaN sorts above every number, so it never passes as sound."""
        lower = np.searchsorted(np.sort(self.sound), scores)
        return (1 + len(self.sound) - lower) / (len(self.sound) + 1)
