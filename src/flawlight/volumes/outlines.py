"""Pull a detector's outlines in to where the grey values put them."""

import numpy as np
from scipy import ndimage as ndi

from flawlight.tiles.grid import eroded, grown, smoothed
from flawlight.tiles.regions import label
from flawlight.volumes.candidates import OUTLINE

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
