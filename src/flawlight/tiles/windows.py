"""Volumes that are read a box at a time, combined or seen through a box."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from flawlight.arrays.boxes import Box, sides
from flawlight.tiles.regions import Painter


@dataclass(frozen=True)
class Window:
    """A box of another volume, with positions counted from the box's corner."""

    source: Any
    box: Box

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of voxels along each of the window's sides."""
        return tuple(sides(self.box).tolist())

    def __getitem__(self, box: Box) -> np.ndarray:
        return self.source[absolute(box, self.box)]

    def may_hold(self, box: Box) -> bool:
        """Return whether anything but zero may lie in a `box` of the window."""
        return self.source.may_hold(absolute(box, self.box))


class Union:
    """The voxels that are in any of several masks."""

    def __init__(self, *masks: Painter) -> None:
        self.masks = masks

    def __getitem__(self, box: Box) -> np.ndarray:
        first, *rest = self.masks
        result = first[box]
        for mask in rest:
            if mask.may_hold(box):
                result |= mask[box]
        return result


def absolute(box: Box, outer: Box) -> Box:
    """Return where a box that is counted from the corner of `outer` lies in the whole volume."""
    spans = (range(a.start, a.stop, a.step or 1)[b] for a, b in zip(outer, box, strict=True))
    return tuple(slice(span.start, span.stop, None if span.step == 1 else span.step) for span in spans)


def overlap(one: Box, other: Box) -> Box | None:
    """Return the box that two boxes have in common, if there is any."""
    box = tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(one, other, strict=True))
    return box if all(span.start < span.stop for span in box) else None
