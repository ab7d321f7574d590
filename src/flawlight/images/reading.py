"""What a detector says of one image."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Reading:
    score: float
    uncertainty: float
    """The score's standard deviation."""
    heat: np.ndarray | None = None
    """A coarse map over the image, on the score's own scale."""
    whole: bool = True
    """Whether the score comes from the whole image, and not from a place in it."""
