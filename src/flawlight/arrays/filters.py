"""Smoothing and resampling of grey values."""

import math

import numpy as np

from flawlight.arrays.boxes import Box
from flawlight.arrays.kernels import filters


def padded(array: np.ndarray, multiple: int) -> np.ndarray:
    """Mirror the far faces until each side is a multiple of `multiple`."""
    extra = [(0, -side % multiple) for side in array.shape]
    return np.pad(array, extra, "reflect") if any(after for _, after in extra) else array


def cell_mean(array: np.ndarray) -> np.ndarray:
    """Halve each side by averaging cells of 2x2x2 voxels."""
    usual = array.dtype in (np.uint8, np.uint16)  # each further type would be compiled afresh
    return filters.halve(np.ascontiguousarray(array, None if usual else np.float32))


def smoothed(array: np.ndarray, sigma: float, truncate: float = 4) -> np.ndarray:
    """SciPy's `gaussian_filter` in float32, about ten times as fast."""
    weights = np.exp(-((np.arange(int(truncate * sigma + 0.5) + 1) / sigma) ** 2) / 2)
    weights[0] /= 2
    return filters.smooth(
        np.ascontiguousarray(array, np.float32), (weights / 2 / weights.sum()).astype(np.float32)
    )


def interpolated(coarse: np.ndarray, step: int, box: Box) -> np.ndarray:
    """Trilinear values in `box` of a field that has one sample for every `step` voxels."""
    places = [
        np.clip((np.arange(span.start, span.stop, span.step) + 0.5) / step - 0.5, 0, side - 1)
        for span, side in zip(box, coarse.shape, strict=True)
    ]
    reach = tuple(slice(int(one[0]), math.ceil(one[-1]) + 1) for one in places)
    field = np.array(coarse[reach], np.float32)
    return filters.trilinear(field, *(one - span.start for one, span in zip(places, reach, strict=True)))


def local_mean(values: np.ndarray, where: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian average over the voxels in `where` only."""
    weight = smoothed(where, sigma, 3)
    total = smoothed(np.where(where, values, np.float32(0)), sigma, 3)
    return np.divide(total, weight, out=values.astype(np.float32), where=weight > 1e-5)
