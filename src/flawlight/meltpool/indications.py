"""A build's volume as the detector takes it."""

from dataclasses import replace

import numpy as np

from flawlight.arrays.filters import smoothed
from flawlight.io import Volume
from flawlight.io.scans.lazy import by_planes
from flawlight.meltpool.grid.cells import melted


def for_detector(build: Volume) -> tuple[Volume, Volume]:
    """The values with no gaps, and the mask of what was melted.

    A missing cell takes the mean of its measured neighbours in the same layer, or else the expected 1.
    """

    def planes(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        values = np.asarray(build.data[start:stop], np.float32)
        return values, np.isfinite(values)

    def filled(start: int, stop: int) -> np.ndarray:
        return np.array([_filled(*pair) for pair in zip(*planes(start, stop), strict=True)])

    def part(start: int, stop: int) -> np.ndarray:
        return np.array([melted(measured) for measured in planes(start, stop)[1]])

    data, mask = (
        by_planes(build.name, read, build.shape, kind) for read, kind in ((filled, np.float32), (part, bool))
    )
    return replace(build, data=data, valid=None), Volume(mask, name=build.name)


def _filled(values: np.ndarray, measured: np.ndarray) -> np.ndarray:
    total, weight = (smoothed(one[None], 0.8)[0] for one in (np.where(measured, values - 1, 0), measured))
    return np.where(measured, values, 1 + melted(measured) * total / np.maximum(weight, 0.1))
