"""The classical detector: how far each voxel stands from the material around it."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import ndimage as ndi
from scipy.special import expit, ndtri

from flawlight.arrays.boxes import Box
from flawlight.arrays.filters import local_mean
from flawlight.arrays.morphology import eroded
from flawlight.volumes.recipe import NetworkDesign
from flawlight.volumes.training.crops import INSIDE, Crop

_DEPTH = 3  # voxels of skin that are left out, because any edge has high contrast
_EVEN_ODDS = 4.0  # standard deviations of local contrast at which the probability is a half
_COVERED = 0.99  # of sound material sets the spread, so that bright rims count as well as the noise
_MATERIAL_RANGE = 6  # in units of the noise; averaging voxels beyond it would give defects haloes


def local_contrast(residual: np.ndarray, part: np.ndarray) -> np.ndarray:
    """Return the lightly smoothed scan minus the mean of the material around each voxel, or 0 in the skin."""
    core = eroded(part, _DEPTH)
    smooth = local_mean(residual, eroded(part, _DEPTH - 1), 1.0)
    return (smooth - local_mean(residual, core & (np.abs(smooth) < _MATERIAL_RANGE), 3.0)) * core


@dataclass(frozen=True)
class ContrastScorer:
    """Scores each voxel by its local contrast, over the usual spread of that in sound material."""

    spread: float
    """The standard deviation of the local contrast in sound material."""
    stride: int = 1
    design: ClassVar = NetworkDesign()
    name: str = "contrast"

    @classmethod
    def fit(cls, crops: list[Crop]) -> "ContrastScorer":
        """Measure the spread of the local contrast inside the part, on the first 60 crops."""
        pieces = [
            local_contrast(crop.residual.astype(np.float32), crop.part)[crop.zones == INSIDE]
            for crop in crops[:60]
        ]
        values = np.concatenate(pieces)
        spread = np.quantile(np.abs(values[values != 0]), _COVERED) if values.any() else 0
        return cls(max(float(spread / ndtri((1 + _COVERED) / 2)), 0.1))

    def maps(
        self, residual: np.ndarray, floor: np.ndarray, part: np.ndarray, inner: Box
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the probabilities in `inner`, and their spread between draws, which is zero."""
        contrast = np.abs(local_contrast(residual, part))
        half_height = contrast >= 0.5 * ndi.maximum_filter(contrast, 5)  # or strong defects would swell
        mean = (expit(contrast / self.spread - _EVEN_ODDS) * half_height)[inner]
        return mean, np.zeros_like(mean)
