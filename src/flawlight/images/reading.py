"""What a detector says of one image."""

from dataclasses import dataclass

import numpy as np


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
    """

    score: float
    uncertainty: float
    heat: np.ndarray | None = None
    whole: bool = True
    nearest: int | None = None
    shape: tuple[int, int] = (0, 0)
