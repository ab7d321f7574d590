"""Boxes, tiles and coarse grids over a (z, y, x) volume."""

import itertools
from collections.abc import Sequence

import numpy as np

Box = tuple[slice, ...]


def whole(shape: Sequence[int]) -> Box:
    """Return the box that covers an array of this `shape`."""
    return tuple(slice(0, side) for side in shape)


def between(low: Sequence[int] | np.ndarray, high: Sequence[int] | np.ndarray) -> Box:
    """Return the box from the corner `low` up to the corner `high`, which it does not include."""
    return tuple(slice(int(start), int(stop)) for start, stop in zip(low, high, strict=True))


def tiles(shape: Sequence[int], size: int) -> list[Box]:
    """Return boxes of at most `size` voxels a side that cover the volume once."""
    spans = [[slice(start, min(start + size, side)) for start in range(0, side, size)] for side in shape]
    return list(itertools.product(*spans))


def grown(box: Box, margin: int, shape: Sequence[int]) -> tuple[Box, Box]:
    """Return the box grown by `margin` and clipped to the volume, and the original's place within that."""
    outer = tuple(
        slice(max(span.start - margin, 0), min(span.stop + margin, side))
        for span, side in zip(box, shape, strict=True)
    )
    return outer, within(box, outer)


def within(box: Box, outer: Box) -> Box:
    """Return the box in coordinates that start at the corner of `outer`."""
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(box, outer, strict=True))


def coarser(box: Box, factor: int) -> Box:
    """Return the box that covers `box` on a grid `factor` times coarser."""
    return tuple(slice(span.start // factor, -(-span.stop // factor)) for span in box)


def finer(box: Box, factor: int, shape: Sequence[int]) -> Box:
    """Return the box on a grid `factor` times finer, clipped to `shape`."""
    return tuple(
        slice(factor * span.start, min(factor * span.stop, side))
        for span, side in zip(box, shape, strict=True)
    )


def sides(box: Box) -> np.ndarray:
    """Return how many voxels a box takes along each axis."""
    return np.array([len(range(span.start, span.stop, span.step or 1)) for span in box])


def corner(box: Box) -> np.ndarray:
    """Return the index of a box's first voxel."""
    return np.array([span.start for span in box])


def bounds(mask: np.ndarray) -> Box:
    """Return the bounding box of a mask, which must not be empty."""
    planes = np.asarray(mask.any(axis=2))
    lines = map(np.asarray, (planes.any(axis=1), planes.any(axis=0), mask.any(axis=(0, 1))))
    return tuple(slice(int(line.argmax()), len(line) - int(line[::-1].argmax())) for line in lines)
