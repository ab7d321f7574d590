"""Pull a detector's outlines in to where the grey values put them."""

import numpy as np
from scipy import ndimage as ndi

from flawlight.arrays.boxes import grown
from flawlight.arrays.filters import smoothed
from flawlight.arrays.morphology import eroded, label
from flawlight.volumes.calls.candidates import OUTLINE

_GLARING = 12.0  # in units of the noise
_ON_AXIS = 5  # voxels
_CLEAR = 6.0  # in units of the noise: fainter defects keep the detector's outline, which is less noisy


def tighten(mean: np.ndarray, grey: np.ndarray, noise: float, part: np.ndarray) -> None:
    """Around a clear defect, lower `mean` where the grey value is under about half of the defect's.

    A detector outlines a strong defect's whole blur. That overstates its size and joins it to its neighbours.
    """
    labels, boxes = label(mean > OUTLINE)
    for index, tight in enumerate(boxes, 1):
        box, _ = grown(tight, 2, labels.shape)
        values = grey[box].astype(np.float32) / np.float32(noise)
        mask, around = labels[box] == index, (labels[box] == 0) & eroded(part[box])
        if not around.any() or np.ptp(values) < _CLEAR:
            continue
        height = np.abs(smoothed(values - np.median(values[around]), 0.5)) * mask
        near, far = ndi.maximum_filter(height, 5), ndi.maximum_filter(height, 7)
        blur = mask & (far > _CLEAR) & ((height < 0.45 * near) | (height < 0.2 * far))
        mean[box][blur] *= OUTLINE / 2


def drop_ring_centres(mean: np.ndarray, residual: np.ndarray, part: np.ndarray, axis: np.ndarray) -> None:
    """Clear the lines along z that lie on the rotation `axis` (y, x) and run on far beyond their outline.

    The innermost rings are so narrow and strong that a network takes stretches of them for defects.
    """
    low = np.clip(axis.astype(int) - 2 * _ON_AXIS, 0, None)
    near = (slice(None), *map(slice, low, np.clip(axis.astype(int) + 2 * _ON_AXIS, 0, None)))
    mean, residual = mean[near], residual[near]
    if not (mean > OUTLINE).any():
        return
    solid = eroded(part[near], 2)
    labels, boxes = label(mean > OUTLINE)
    for index, (along, *_) in enumerate(boxes, 1):
        mask = labels == index
        shadow = mask.any(axis=0)
        if along.stop - along.start < 6 or np.hypot(*(np.argwhere(shadow) + low - axis).T).max() > _ON_AXIS:
            continue
        beyond = np.r_[max(along.start - 24, 0) : along.start, along.stop : min(along.stop + 24, len(mean))]
        beyond = beyond[solid[beyond][:, shadow].all(axis=1)]
        if len(beyond) >= 8:
            line = np.average(np.median(residual[beyond], axis=0), weights=mask.sum(axis=0))
            if line / residual[mask].mean() > 0.5:
                mean[mask] = 0


def glaring_specks(residual: np.ndarray, part: np.ndarray, contrast: float | None) -> tuple[np.ndarray, ...]:
    """Voxels of points, short lines and sheets that are far too dark to be anything but void.

    A network that learnt a blurred scan can take a very sharp speck for noise, and a line along z for the
    centre of a ring. A real centre runs on for longer. `contrast` is air's, in units of the noise.
    """
    places = np.transpose(
        np.unravel_index(np.flatnonzero(residual < -max(_GLARING, 0.25 * (contrast or 0))), residual.shape)
    )
    places = places[eroded(part, 3)[tuple(places.T)]] if len(places) else places

    def ends_within(axis: int, reach: int) -> np.ndarray:
        steps = np.arange(1, reach + 1)[:, None] * np.eye(3, dtype=int)[axis]
        beyond = ((places[:, None] + sign * steps).clip(0, np.array(residual.shape) - 1) for sign in (1, -1))
        return (
            np.minimum(*(residual[tuple(one.T)].max(axis=0) for one in beyond))
            > 0.2 * residual[tuple(places.T)]
        )

    thin = ends_within(0, 3) | ends_within(1, 3) | ends_within(2, 3)
    return tuple(places[thin & ends_within(0, 12)].T)
