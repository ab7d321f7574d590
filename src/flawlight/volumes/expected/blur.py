"""A scan's blur along each axis, as its surface shows it."""

from dataclasses import replace
from functools import partial

import numpy as np

from flawlight.arrays.boxes import Box
from flawlight.arrays.filters import smoothed
from flawlight.arrays.morphology import eroded
from flawlight.volumes.scan.scan import Scan

VOXEL_BLUR = 12**-0.5
"""What averaging over a voxel adds."""
_WIDEST = 2.4
_FINE, _COARSE = 0.7, 1.3
_STENCIL = 0.28  # the variance that a central difference adds
_FEWEST = 100  # points that face along an axis
_FLATTEST = 0.2  # of the points: thin walls, edges and noise all make the others seem sharper
_AROUND = np.argwhere(np.ones((3, 3, 3))) - 1


def with_blur(scan: Scan) -> Scan:
    """Return the scan with its blur. An edge's slope goes as 1 / sqrt(blur^2 + smoothing^2), so two tell.

    An axis that no surface faces gets the blur of the whole surface.
    """
    boxes = (scan.extent.on_surface(48) or scan.extent.occupied(48)) if scan.contrast else []
    found = scan.work.map(partial(_slope_ratios, scan), boxes[:: max(len(boxes) // 12, 1)])
    ratios, *facings = np.concatenate([np.zeros((4, 0)), *found], axis=1)
    if len(ratios) < _FEWEST:
        return scan
    along = (ratios[facing > 0.8] for facing in facings)
    ratio = np.array([np.quantile(one if len(one) >= _FEWEST else ratios, _FLATTEST) for one in along]).clip(
        1.05
    )
    variances = (_COARSE**2 - ratio * _FINE**2) / (ratio - 1) - _STENCIL
    return replace(scan, blur=tuple(np.sqrt(variances.clip(0.01, _WIDEST**2)).tolist()))


def _slope_ratios(scan: Scan, box: Box) -> np.ndarray:
    """Return, for points of the surface, the ratio of the squared slopes and each axis's share of them."""
    around = scan[box]
    if min(around.shape) < 4:
        return np.zeros((4, 0))
    solid, residual = around.part & ~around.voids, around.levelled()
    fine, coarse = (np.square(np.gradient(smoothed(residual, sigma))) for sigma in (_FINE, _COARSE))
    skin = np.argwhere(solid & ~eroded(solid))[::3]
    near = tuple((skin[:, None] + _AROUND).clip(0, np.array(solid.shape) - 1).T)
    steepest, gentlest = (one.sum(axis=0)[near].max(axis=0, initial=1e-12) for one in (fine, coarse))
    facings = coarse[:, *skin.T]
    return np.vstack([steepest / gentlest, facings / (facings.sum(axis=0) + 1e-12)])
