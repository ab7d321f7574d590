"""The layers of a build, and the pieces of layers, that have no samples although the part goes on.

Such a place stays in the part and reads as expected. As a hole it would give the part two more surfaces, and
the detector would look for air there and pass over the layers beside it.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from flawlight.arrays.boxes import tiles, whole
from flawlight.errors import InputError
from flawlight.io.volume import slabs
from flawlight.meltpool.grid.doubts import name_layers
from flawlight.tiles.work import TILE
from flawlight.volumes.scan.scan import Scan

_THINNEST_SLOT = 8  # layers, or about 0.3 mm: a thinner slot fuses shut, so it is seldom designed
_MUCH = (
    0.05  # of a layer's area. Less is bridged at the sides of channels and between the struts of lattices.
)


@dataclass(frozen=True)
class Bridged:
    """A build's melted area, joined across empty layers and across thin gaps in the others.

    Attributes:
        melted: Gives any box of the cells that were melted.
        recorded: The indices of the layers that have any.
    """

    melted: Any
    recorded: np.ndarray

    @classmethod
    def of(cls, melted: Any, name: str) -> Self:
        """Find which layers of the build of this `name` have `melted` cells.

        Raises:
            InputError: If none has.
        """
        has_any = np.concatenate([slab.any(axis=(1, 2)) for _, slab in slabs(melted, name)])
        if not has_any.any():
            raise InputError(f"{name}: none of its layers holds a sample")
        return cls(melted, np.flatnonzero(has_any))

    def planes(self, start: int, stop: int) -> np.ndarray:
        """Return the part's cells in the layers from `start` up to `stop`."""
        first, last = np.searchsorted(self.recorded, (start, stop))
        near = self.recorded[max(first - _THINNEST_SLOT, 0) : last + _THINNEST_SLOT]
        _, rows, columns = whole(self.melted.shape)
        areas = np.array([np.packbits(self.melted[index : index + 1, rows, columns]) for index in near])
        sides = ((np.searchsorted(near, at), np.searchsorted(near, at + 1)) for at in range(start, stop))
        packed = [_joined(areas[:low][::-1], areas[low:high], areas[high:]) for low, high in sides]
        cells = np.unpackbits(np.array(packed), axis=1, count=rows.stop * columns.stop)
        return cells.view(bool).reshape(-1, rows.stop, columns.stop)


def _joined(below: np.ndarray, own: np.ndarray, above: np.ndarray) -> np.ndarray:
    """Return a layer's cells from its `own`, if it has any, and those of the others, nearest first."""
    if not (len(below) and len(above)):
        return np.concatenate([own, below, above])[0]
    under, over = (np.bitwise_or.accumulate(side[:_THINNEST_SLOT]) for side in (below, above))
    reaches = np.minimum(_THINNEST_SLOT - np.arange(len(under)), len(over)) - 1
    return np.bitwise_or.reduce(np.concatenate([own, under & over[reaches]]))


@dataclass(frozen=True)
class Losses:
    """The numbers of the layers that were not judged.

    Attributes:
        entire: Those with no sample at all.
        partial: Those with none in much of the part, as when one laser's file is missing.
    """

    entire: list[int]
    partial: list[int]

    @classmethod
    def of(cls, scan: Scan) -> Self:
        """Return the losses in a scan from `prepare_build`."""
        entire, span = scan.uncropped, scan.roi[0]
        lost = np.zeros(entire.shape[0], int)
        for box in filter(entire.blanks.may_hold, tiles(entire.shape, TILE)):
            lost[box[0]] += entire.blanks[box].sum(axis=(1, 2))
        area, lost = entire.extent.profile(0)[span], lost[span]
        is_empty = (lost == area) & ((area > 0) | ~_has_samples(scan, area == 0))
        numbers = np.arange(len(area)) + (scan.volume.first_layer or 0)
        return cls(numbers[is_empty].tolist(), numbers[~is_empty & (lost > _MUCH * area)].tolist())

    def describe(self) -> list[str]:
        """Return a warning for each kind of loss, which names every layer."""
        causes = {
            "Not judged: {}, where nothing was melted or recorded.": self.entire,
            "Judged only in part: {}, where much of the part has no samples.": self.partial,
        }
        return [cause.format(name_layers(numbers)) for cause, numbers in causes.items() if numbers]

    def beside(self, first: int, last: int) -> list[int]:
        """Return the layers with losses that lie among those from `first` to `last`, or next to them."""
        return sorted(number for number in self.entire + self.partial if first - 1 <= number <= last + 1)


def _has_samples(scan: Scan, asked: np.ndarray) -> np.ndarray:
    """Return which of the `asked` layers have a sample. A user's mask can leave such a layer out."""
    found = np.zeros(len(asked), bool)
    found[asked] = [np.isfinite(np.asarray(scan.volume.data[at])).any() for at in np.flatnonzero(asked)]
    return found
