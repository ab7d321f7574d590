"""What a detector says of one image."""

import math
from dataclasses import dataclass

import numpy as np

WORST = 0.005
"""The share of an image's patches that make its score."""


@dataclass(frozen=True)
class Reading:
    """One image's score, and what lies behind it.

    Attributes:
        score: Higher is more anomalous.
        uncertainty: The score's standard deviation.
        heat: A map with a value for each patch, on the score's own scale, if the detector makes one.
        whole: Whether the score comes from the whole image, and not from a place in it.
        nearest: Which of the model's sound images is most like this one, if the detector can tell.
        shape: The image's rows and columns.
        patches: The `heat` as the detector gave it, before it was filled in and smoothed.
        doubt: What is wrong with the way that the image was taken, if anything is.
        checksum: That of its pixels, by which it is known when it is read again.
    """

    score: float
    uncertainty: float
    heat: np.ndarray | None = None
    whole: bool = True
    nearest: int | None = None
    shape: tuple[int, int] = (0, 0)
    patches: np.ndarray | None = None
    doubt: str = ""
    checksum: int = 0

    def score_of(self, chosen: np.ndarray) -> float:
        """Return the score that the image would have by the `chosen` ones of its `patches` alone."""
        assert self.patches is not None
        worst = np.sort(self.patches[chosen])[-math.ceil(WORST * chosen.size) :]
        return float(worst.mean()) if worst.size else -math.inf
