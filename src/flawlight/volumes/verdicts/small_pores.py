"""The porosity in pores that are too small to call, from the skew that they give the grey values.

Noise is as often bright as dark, and pores are only dark. For blurred pores scattered at random, the third
and fourth cumulants of the grey values give one pore's depth, and with it how much void there is.
"""

from functools import partial

import numpy as np

from flawlight.arrays.boxes import Box, grown, within
from flawlight.arrays.filters import smoothed
from flawlight.arrays.morphology import dilated, eroded
from flawlight.tiles.regions import Painter
from flawlight.tiles.windows import overlap
from flawlight.volumes.explain.defects import Indications
from flawlight.volumes.scan.scan import Scan

_BOXES, _SIDE = 32, 48
_SMOOTHING = 0.7  # voxels
_LAG = 4  # slices: a pore this small has faded out by then, and a ring has not
_SURE = 3  # standard errors
_FINEST = 0.25  # of a voxel: finer pores only dim the material evenly
_GRAIN = 25  # voxels for each independent sample of the smoothed noise


def hidden_porosity(scan: Scan, found: Indications, part: int | None, smallest: float) -> float:
    """Return the share of a part that is void in uncalled pores, as far as the noise cannot explain it.

    `smallest` is the diameter from which pores are called.
    """
    boxes = scan.extent.occupied(_SIDE)
    if part:
        own = within(scan.uncropped.numbers.box_of(part), scan.roi)
        boxes = [box for box in boxes if overlap(box, own)]
    order = np.random.default_rng(0).permutation(len(boxes))[:_BOXES]
    called = found.painted(found.table["called"].to_numpy())
    sums = scan.work.map(partial(_powers, scan, called, part), [boxes[index] for index in order])
    count, *totals = np.sum([np.zeros(4), *sums], axis=0)
    if count < _GRAIN:
        return 0.0
    second, third, fourth = np.divide(totals, count)
    chance = _SURE * np.sqrt(_GRAIN / count)
    if -third <= chance * np.sqrt(6 * second**3):
        return 0.0
    # Taking off the mean of two other voxels scales the cumulants by 3/4 and 9/8.
    skew, peakedness = -third / 0.75, (fourth - 3 * second**2) / 1.125
    least, most = (peakedness + sign * chance * np.sqrt(24) * second**2 for sign in (-1, 1))
    one_voxel = scan.full_contrast / (2 * np.pi * (np.mean(scan.blur) ** 2 + _SMOOTHING**2)) ** 1.5
    # The smaller the pores, the more void the same skew takes. Each fills a voxel, if the data allow.
    voxels = np.clip(1, *(np.array([least, most]) / skew * (4 / 3) ** 1.5 / one_voxel))
    voxels = np.clip(voxels, _FINEST, np.pi / 12 * smallest**3 / scan.spacing.prod())
    return float(min(skew * 3**1.5 / ((voxels * one_voxel) ** 2 * scan.full_contrast), 1))


def _powers(scan: Scan, called: Painter, part: int | None, box: Box) -> np.ndarray:
    """Return the count of a box's sound voxels, and the sums of their second, third and fourth powers."""
    outer, inner = grown(box, _LAG, scan.shape)
    around = scan[outer]
    sound = eroded(scan.numbers[outer] == part if scan.numbers else around.part, 5) & ~dilated(
        called[outer], 3
    )
    values = smoothed(around.levelled(), _SMOOTHING)
    below, middle, above = np.s_[: -2 * _LAG], np.s_[_LAG:-_LAG], np.s_[2 * _LAG :]
    used = (sound[below] & sound[middle] & sound[above])[:, *inner[1:]]
    steps = (values[middle] - (values[below] + values[above]) / 2)[:, *inner[1:]][used].astype(float)
    steps -= steps.mean() if steps.size else 0
    squares = steps**2
    return np.array([steps.size, squares.sum(), squares @ steps, squares @ squares])
