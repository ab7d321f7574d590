"""Smoothing and resampling of grey values."""

import math
from collections.abc import Sequence

import numpy as np

from flawlight.arrays.boxes import Box
from flawlight.arrays.kernels import filters

_LEAST_WEIGHT = 1e-5  # below it, no voxel is near enough to average


def padded(array: np.ndarray, multiple: int) -> np.ndarray:
    """Mirror the far faces until each side is a multiple of `multiple`."""
    extra = [(0, -side % multiple) for side in array.shape]
    return np.pad(array, extra, "reflect") if any(after for _, after in extra) else array


def cell_mean(array: np.ndarray) -> np.ndarray:
    """Halve each side by averaging cells of 2x2x2 voxels."""
    array = array.view(np.uint8) if array.dtype == bool else array
    dtype = None if array.dtype in (np.uint8, np.uint16) else np.float32  # each type is compiled afresh
    return filters.halve(np.ascontiguousarray(array, dtype))


def smoothed(array: np.ndarray, sigma: float | Sequence[float], truncate: float = 4) -> np.ndarray:
    """Return a Gaussian blur in float32, like SciPy's `gaussian_filter` but about ten times as fast.

    Args:
        array: A three-dimensional array.
        sigma: The blur's standard deviation in voxels, or one for each axis.
        truncate: How many standard deviations the kernel reaches.
    """
    kernels = (filters.half_gaussian(one, float(truncate)) for one in (sigma * np.ones(3)).tolist())
    return filters.smooth(np.ascontiguousarray(array, np.float32), *kernels)


def interpolated(coarse: np.ndarray, step: int, box: Box) -> np.ndarray:
    """Interpolate trilinearly, within `box`, a field that has one sample for every `step` voxels."""
    places = [
        np.clip((np.arange(span.start, span.stop, span.step) + 0.5) / step - 0.5, 0, side - 1)
        for span, side in zip(box, coarse.shape, strict=True)
    ]
    reach = tuple(slice(int(along[0]), math.ceil(along[-1]) + 1) for along in places)
    field = np.array(coarse[reach], np.float32)
    return filters.trilinear(field, *(along - span.start for along, span in zip(places, reach, strict=True)))


def local_mean(values: np.ndarray, where: np.ndarray, sigma: float) -> np.ndarray:
    """Return the Gaussian average of the voxels in `where`. Far from any of them, a voxel keeps its value."""
    weight = smoothed(where, sigma, 3)
    total = smoothed(np.where(where, values, np.float32(0)), sigma, 3)
    return np.divide(total, weight, out=values.astype(np.float32), where=weight > _LEAST_WEIGHT)
