"""Run a detector over a scan, tile by tile."""

from typing import Protocol

import numpy as np

from flawlight.nn.segmenter import HALO
from flawlight.progress import Progress
from flawlight.volumes.grid import grown, tiles
from flawlight.volumes.survey import Survey


class Scorer(Protocol):
    @property
    def stride(self) -> int:
        """Tiles must start at multiples of this."""

    def __call__(self, residual: np.ndarray, part: np.ndarray) -> np.ndarray:
        """Uncalibrated probabilities shaped (draws, z, y, x). Each may depend on voxels up to HALO away."""


def score_scan(scan: Survey, scorer: Scorer, tile: int, progress: Progress) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the standard deviation of the draws, zero outside the part."""
    shape = scan.part.shape
    mean, spread = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
    boxes = [
        box for box in tiles(shape, max(tile - tile % scorer.stride, scorer.stride)) if scan.part[box].any()
    ]
    for done, box in enumerate(boxes, 1):
        outer, inner = grown(box, HALO, shape)
        draws = scorer(scan.residual(outer), scan.part[outer])[:, *inner]
        mean[box], spread[box] = draws.mean(axis=0) * scan.part[box], draws.std(axis=0) * scan.part[box]
        if not np.isfinite(mean[box]).all():
            raise FloatingPointError("the detector gave a score that is not a number")
        progress("Inspecting", done, len(boxes))
    return mean, spread
