"""The grey values of a scan whose air is bright."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from flawlight.arrays.boxes import Box


@dataclass(frozen=True)
class Inverted:
    """Gives any box of a scan whose air is bright, with its grey values turned over."""

    voxels: Any

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of voxels along z, y and x."""
        return self.voxels.shape

    def __getitem__(self, box: Box) -> np.ndarray:
        values = self.voxels[box]
        return -values if values.dtype.kind == "f" else ~values
