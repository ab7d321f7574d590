"""Boxes, tiles and coarse grids over a (z, y, x) volume."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from flawlight.io.volume import Box
from flawlight.kernels import filters

NEIGHBOURS = np.ones((3, 3, 3), bool)
"""Defects are 26-connected."""


def whole(shape: Sequence[int]) -> Box:
    return tuple(slice(0, side) for side in shape)


def between(low: Sequence[int] | np.ndarray, high: Sequence[int] | np.ndarray) -> Box:
    return tuple(slice(int(start), int(stop)) for start, stop in zip(low, high, strict=True))


def tiles(shape: Sequence[int], size: int) -> list[Box]:
    """Boxes of at most `size` voxels a side that cover the volume once."""
    spans = [[slice(start, min(start + size, side)) for start in range(0, side, size)] for side in shape]
    return list(itertools.product(*spans))


def grown(box: Box, margin: int, shape: Sequence[int]) -> tuple[Box, Box]:
    """The box with a margin, cut to the volume, and where the original lies inside it."""
    outer = tuple(
        slice(max(span.start - margin, 0), min(span.stop + margin, side))
        for span, side in zip(box, shape, strict=True)
    )
    return outer, within(box, outer)


def within(box: Box, outer: Box) -> Box:
    """The box, counted from the corner of `outer`."""
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(box, outer, strict=True))


def coarser(box: Box, factor: int) -> Box:
    return tuple(slice(span.start // factor, -(-span.stop // factor)) for span in box)


def finer(box: Box, factor: int, shape: Sequence[int]) -> Box:
    return tuple(
        slice(factor * span.start, min(factor * span.stop, side))
        for span, side in zip(box, shape, strict=True)
    )


def sides(box: Box) -> np.ndarray:
    return np.array([len(range(span.start, span.stop, span.step or 1)) for span in box])


def corner(box: Box) -> np.ndarray:
    return np.array([span.start for span in box])


def bounds(mask: np.ndarray) -> Box:
    """The least box around a mask that is not empty."""
    planes = np.asarray(mask.any(axis=2))
    lines = map(np.asarray, (planes.any(axis=1), planes.any(axis=0), mask.any(axis=(0, 1))))
    return tuple(slice(int(line.argmax()), len(line) - int(line[::-1].argmax())) for line in lines)


def padded(array: np.ndarray, multiple: int) -> np.ndarray:
    """Mirror the far faces until each side is a multiple of `multiple`."""
    extra = [(0, -side % multiple) for side in array.shape]
    return np.pad(array, extra, "reflect") if any(after for _, after in extra) else array


def cell_mean(array: np.ndarray) -> np.ndarray:
    """Halve each side by averaging cells of 2x2x2 voxels."""
    usual = array.dtype in (np.uint8, np.uint16)  # each further type would be compiled afresh
    return filters.halve(np.ascontiguousarray(array, None if usual else np.float32))


def cell_all(mask: np.ndarray) -> np.ndarray:
    """Halve each side, keeping the cells whose 8 voxels are all set."""
    return cell_mean(mask.view(np.uint8)) == 1


def cells_to_voxels(cells: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    doubled = (cells.astype(np.uint16) * np.uint16(0x0101)).view(bool)
    return doubled.repeat(2, axis=1).repeat(2, axis=0)[: shape[0], : shape[1], : shape[2]]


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


def dilated(mask: np.ndarray, times: int = 1, within: np.ndarray | None = None) -> np.ndarray:
    """Grow a mask by its 26 neighbours, never leaving `within`. Far faster than SciPy's general routine."""
    mask, spare = np.array(mask, bool, order="C"), np.empty(mask.shape, bool)
    z, y, x = mask.shape
    for shape in [(1, z, y * x), (z, y, x), (z * y, x, 1)][z == 1 :] * times * bool(mask.size):
        filters.spread_along(mask.view(np.uint8).reshape(shape), spare.view(np.uint8).reshape(shape))
        mask, spare = spare, mask
        if within is not None:
            mask &= within
    return mask


def eroded(mask: np.ndarray, times: int = 1) -> np.ndarray:
    """Shrink a mask. The volume's faces do not eat into it."""
    return ~dilated(~mask, times)
