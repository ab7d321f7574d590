"""What the search for candidates asks of a detector. It needs no torch."""

from typing import Protocol

import numpy as np

from flawlight.arrays.boxes import Box
from flawlight.volumes.recipe import NetworkDesign


class Scorer(Protocol):
    """A trained detector, as the search for candidates uses it."""

    @property
    def name(self) -> str:
        """The `source` of its calls."""

    @property
    def stride(self) -> int:
        """Boxes must start at multiples of this."""

    @property
    def design(self) -> NetworkDesign:
        """How it was built, and how deep its evidence must lie."""

    def maps(
        self, residual: np.ndarray, floor: np.ndarray, part: np.ndarray, inner: Box
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and the standard deviation of the draws' uncalibrated probabilities in `inner`.

        The `floor` is the lowest `residual` that a sound part would show. The arrays reach HALO beyond it,
        except where the scan ends.
        """
