"""Boxes, tiles and coarse grids over a (z, y, x) volume."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

Box = tuple[slice, ...]

NEIGHBOURS = np.ones((3, 3, 3), bool)
"""Defects are 26-connected."""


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
    inner = tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(box, outer, strict=True))
    return outer, inner


def sides(box: Box) -> np.ndarray:
    return np.array([span.stop - span.start for span in box])


def corner(box: Box) -> np.ndarray:
    return np.array([span.start for span in box])


def padded(array: np.ndarray, multiple: int) -> np.ndarray:
    """Mirror the far faces until each side is a multiple of `multiple`."""
    extra = [(0, -side % multiple) for side in array.shape]
    return np.pad(array, extra, "reflect") if any(after for _, after in extra) else array


def _octants(array: np.ndarray) -> Iterator[np.ndarray]:
    even = np.pad(array, [(0, side % 2) for side in array.shape], "edge")
    return (even[z::2, y::2, x::2] for z, y, x in itertools.product((0, 1), repeat=3))


def cell_mean(array: np.ndarray) -> np.ndarray:
    """Halve each side by averaging cells of 2x2x2 voxels."""
    total = np.zeros([(side + 1) // 2 for side in array.shape], np.float32)
    for octant in _octants(array):
        total += octant
    return total / 8


def cell_all(mask: np.ndarray) -> np.ndarray:
    """Halve each side, keeping the cells whose 8 voxels are all set."""
    result = np.ones([(side + 1) // 2 for side in mask.shape], bool)
    for octant in _octants(mask):
        result &= octant
    return result


def cells_to_voxels(cells: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    voxels = cells.repeat(2, axis=2).repeat(2, axis=1).repeat(2, axis=0)
    return voxels[: shape[0], : shape[1], : shape[2]]


def interpolated(coarse: np.ndarray, step: int, box: Box) -> np.ndarray:
    """Trilinear values in `box` of a field that has one sample for every `step` voxels."""
    reach = tuple(slice(max(span.start // step - 1, 0), span.stop // step + 2) for span in box)
    field = coarse[reach]
    for axis in (2, 1, 0):
        position = (np.arange(box[axis].start, box[axis].stop) + 0.5) / step - 0.5
        position = np.clip(position, 0, coarse.shape[axis] - 1) - reach[axis].start
        below = position.astype(int)
        share = (position - below).astype(np.float32).reshape([-1] + [1] * (2 - axis))
        low, high = field.take(below, axis), field.take(below + 1, axis, mode="clip")
        field = low + (high - low) * share
    return field


def dilated(mask: np.ndarray, times: int = 1, within: np.ndarray | None = None) -> np.ndarray:
    """Grow a mask by its 26 neighbours, never leaving `within`. Far faster than SciPy's general routine."""
    mask = mask.copy()
    for _ in range(times):
        for axis in range(3):
            view = np.moveaxis(mask, axis, 0)
            view[1:] |= view[:-1].copy(order="K")
            view[:-1] |= view[1:].copy(order="K")
            if within is not None:
                mask &= within
    return mask


def eroded(mask: np.ndarray, times: int = 1) -> np.ndarray:
    """Shrink a mask. The volume's faces do not eat into it."""
    return ~dilated(~mask, times)
