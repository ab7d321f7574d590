"""Where a thin wall may have a pinhole, which takes less of it than the band allows for roughness."""

import numpy as np

from flawlight.arrays.filters import smoothed
from flawlight.arrays.morphology import places_of
from flawlight.volumes.expected.excess import EVEN, SCALES
from flawlight.volumes.scan.scan import ScanView

# The least share of material that the band allows in the middle of a wall about 3.5 voxels thick. Where it
# is lower, the seam between two bodies that nearly touch has saddles too.
_CORE = 0.65
_DIM = 0.1  # of the contrast: a pinhole 1.5 voxels wide takes about twice this
_CURVED = 0.04  # of the contrast for each square voxel: about a third of what that pinhole gives
_ALONG = np.arange(-2.5, 2.6, 0.5)  # voxels: the middle of a thicker wall is beneath the skin


def pinholes(view: ScanView, residual: np.ndarray) -> np.ndarray:
    """Return a line through the wall at each saddle of a box's levelled `residual`.

    A hole is darkest across its own width, and brightest in the middle of the wall. A dent or a pore has no
    such point. Whether the hole is real is for the test of leaks to say.
    """
    lines, is_core = np.zeros(view.shape, bool), (view.low > _CORE) & (view.low <= EVEN)
    if not is_core.any():
        return lines
    grey = smoothed(residual, SCALES[0], 3) / np.float32(view.scan.full_contrast)
    places = places_of((is_core & (grey < -_DIM))[2:-2, 2:-2, 2:-2]) + 2
    flat, strides = grey.ravel(), np.array([grey[0].size, grey.shape[2], 1])
    at = places @ strides
    slopes = (flat[at[:, None] + strides] - flat[at[:, None] - strides]) / 2
    is_level = np.abs(slopes).max(axis=1) < _DIM  # which leaves out nearly all of the skin
    places, slopes, at = places[is_level], slopes[is_level], at[is_level, None, None]
    both, across = strides[:, None] + strides, strides[:, None] - strides
    curves = (flat[at + both] + flat[at - both] - flat[at + across] - flat[at - across]) / 4
    curves[:, np.eye(3, dtype=bool)] = (
        flat[at[:, 0] + strides] + flat[at[:, 0] - strides] - 2 * flat[at[:, 0]]
    )
    bends, axes = np.linalg.eigh(curves)
    is_near = (np.abs(np.einsum("na,nab->nb", slopes, axes)) < np.abs(bends)).all(axis=1)  # within a voxel
    is_saddle = is_near & (bends[:, 0] < 0) & (bends[:, 1] > _CURVED)
    points = places[is_saddle, None] + _ALONG[:, None] * axes[is_saddle, None, :, 0]
    lines[*np.round(points).astype(int).clip(0, np.subtract(view.shape, 1)).T] = True
    return lines & view.part
