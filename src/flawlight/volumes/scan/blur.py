"""A scan's blur, as its surface shows it."""

from functools import partial

import numpy as np

from flawlight.arrays.boxes import Box
from flawlight.arrays.filters import smoothed
from flawlight.arrays.morphology import eroded
from flawlight.volumes.scan.scan import Scan

USUAL_BLUR = 0.9
"""The standard deviation in voxels that is taken where nothing shows the blur."""

_WIDEST = 2.4
_FINE, _COARSE = 0.8, 1.4
_STENCIL = 0.28  # the variance that a central difference adds
_AROUND = np.argwhere(np.ones((3, 3, 3))) - 1


def edge_blur(scan: Scan) -> float | None:
    """Return the surface's blur from two smoothings: its slope goes as 1 / sqrt(blur^2 + smoothing^2)."""
    boxes = scan.extent.on_surface(48) if scan.contrast else []
    ratios = np.concatenate(
        [[], *scan.work.map(partial(_slope_ratios, scan), boxes[:: max(len(boxes) // 6, 1)])]
    )
    if len(ratios) < 100:
        return None
    ratio = max(float(np.median(ratios)) ** 2, 1.05)
    return float(np.sqrt(np.clip((_COARSE**2 - ratio * _FINE**2) / (ratio - 1) - _STENCIL, 0.01, _WIDEST**2)))


def _slope_ratios(scan: Scan, box: Box) -> np.ndarray:
    around = scan[box]
    skin = around.part & ~eroded(around.part)
    if min(around.shape) < 4:
        return np.zeros(0)
    residual = around.residual()
    slopes = (np.square(np.gradient(smoothed(residual, sigma))).sum(axis=0) for sigma in (_FINE, _COARSE))
    fine, coarse = (_highest_near(slope, skin) for slope in slopes)
    return np.sqrt(fine / np.maximum(coarse, 1e-12))


def _highest_near(values: np.ndarray, where: np.ndarray) -> np.ndarray:
    places = (np.argwhere(where)[::5, None] + _AROUND).clip(0, np.array(values.shape) - 1)
    return values[tuple(places.T)].max(axis=0)
