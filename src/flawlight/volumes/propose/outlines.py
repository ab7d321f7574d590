"""Correct a detector's outlines by the grey values: pull them in, and add what is glaring."""

import numpy as np
from scipy import ndimage as ndi

from flawlight.arrays.boxes import grown
from flawlight.arrays.filters import smoothed
from flawlight.arrays.morphology import eroded, label
from flawlight.volumes.propose.scores import OUTLINE

_GLARING = 12.0  # in units of the noise
_THIN = 5  # voxels: anything wider is dark enough to be a void by itself
_ENDED = 0.2  # of its depth is left where a void has ended
_FADE = 3  # voxels in which the blur of its end falls from a half to that
_RIM = 6  # voxels: beam hardening brightens the material this near the surface, and a ring with it
_AT_ONCE = 20_000  # lines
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
        close, far = ndi.maximum_filter(height, 5), ndi.maximum_filter(height, 7)
        blur = mask & (far > _CLEAR) & ((height < 0.45 * close) | (height < 0.2 * far))
        mean[box][blur] *= OUTLINE / 2


def dark_specks(residual: np.ndarray, part: np.ndarray, contrast: float | None) -> tuple[np.ndarray, ...]:
    """Return the voxels of points, lines and sheets that are far too dark to be anything but void.

    A network that learnt a blurred scan can take a very sharp speck for noise, and a line along z for a ring
    artefact. `contrast` is air's, in units of the noise.
    """
    dark = np.flatnonzero((residual < -max(_GLARING, 0.25 * (contrast or 0))) & eroded(part, 3))
    places = np.transpose(np.unravel_index(dark, residual.shape))

    def ends_within(axis: int, reach: int) -> np.ndarray:
        steps = np.arange(1, reach + 1)[:, None] * np.eye(3, dtype=int)[axis]
        beyond = ((places[:, None] + sign * steps).clip(0, np.array(residual.shape) - 1) for sign in (1, -1))
        return (
            np.minimum(*(residual[tuple(one.T)].max(axis=0) for one in beyond))
            > _ENDED * residual[tuple(places.T)]
        )

    places = places[ends_within(0, 3) | ends_within(1, _THIN) | ends_within(2, _THIN)]
    ends = ends_within(0, 12)
    lines = np.flatnonzero(~ends)
    deep = eroded(part, _RIM) if len(lines) else part
    for some in np.array_split(lines, len(lines) // _AT_ONCE + 1):
        ends[some] = _ends_abruptly(residual, deep, places[some])
    return tuple(places[ends].T)


def bright_spots(residual: np.ndarray, part: np.ndarray, level: float) -> np.ndarray:
    """Return the voxels of the part that are brighter than a `level`, and than any noise."""
    return (residual > max(_GLARING, level)) & part


def _ends_abruptly(residual: np.ndarray, deep: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Return whether the dark line along z through each place ends in `deep` material, as a pipe does.

    What is left of a ring artefact fades over many slices, or runs on out of the part.
    """
    shares = residual[:, *places[:, 1:].T] / residual[tuple(places.T)]
    inside = deep[:, *places[:, 1:].T]
    is_end, index = (shares < 0.5) | ~inside, np.arange(len(places))
    slices, ended = np.arange(len(residual))[:, None], np.zeros(len(places), bool)
    for sign in (1, -1):
        ends = np.where(is_end & (sign * slices > sign * places[:, 0]), sign * slices, len(residual)).min(
            axis=0
        )
        beyond = (sign * (ends + np.arange(_FADE)[:, None])).clip(0, len(residual) - 1)
        ended |= (
            (ends < len(residual)) & inside[beyond[0], index] & (shares[beyond, index].min(axis=0) < _ENDED)
        )
    return ended
