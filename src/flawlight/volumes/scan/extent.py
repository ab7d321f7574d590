"""How much of the part there is, and where."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from flawlight.arrays.blocks import BLOCK, block_counts
from flawlight.arrays.boxes import Box, between, coarser, grown, sides, tiles, whole
from flawlight.arrays.morphology import eroded
from flawlight.tiles.store import Arrays
from flawlight.tiles.work import Work


@dataclass(frozen=True)
class Extent:
    """How much of a scan the part fills, and where."""

    shape: tuple[int, ...]
    blocks: np.ndarray
    """The part's voxels in each block of 16 a side."""
    thickness: list[np.ndarray]
    """Its voxels along each line of sight, for each axis."""
    buried: int
    """Its voxels that are more than 2 from its surface."""

    @property
    def voxels(self) -> int:
        """The number of voxels in the part."""
        return int(self.blocks.sum(dtype=np.int64))

    @property
    def box(self) -> Box:
        """The least box around the part."""
        places = [np.flatnonzero(self.profile(axis)) for axis in range(3)]
        return between([one[0] for one in places], [one[-1] + 1 for one in places])

    @property
    def cut_faces(self) -> np.ndarray:
        """(low or high, axis): whether the part reaches that face of the scan."""
        return np.array([[self.profile(axis)[end] > 0 for axis in range(3)] for end in (0, -1)])

    def profile(self, axis: int) -> np.ndarray:
        """Return its voxels in each slice across an axis."""
        return self.thickness[0 if axis else 1].sum(axis=0 if axis == 2 else 1, dtype=np.int64)

    def occupied(self, size: int) -> list[Box]:
        """Return the tiles that hold some of the part. `size` is a multiple of 16."""
        return [box for box in tiles(self.shape, size) if self.blocks[coarser(box, BLOCK)].any()]

    def on_surface(self, size: int) -> list[Box]:
        """Return the tiles that hold a fair amount of both the part and something else."""
        shares = (
            (box, self.blocks[coarser(box, BLOCK)].sum() / sides(box).prod()) for box in self.occupied(size)
        )
        return [box for box, share in shares if 0.1 < share < 0.95]


def find_extent(work: Work, part: Any, shape: tuple[int, ...]) -> Extent:
    """Count the voxels of the part, a tile at a time."""
    store = work.by_tile("extent", partial(_count, part, shape), shape)
    blocks = np.zeros([span.stop for span in coarser(whole(shape), BLOCK)], np.uint16)
    thickness, buried = [np.zeros(np.delete(shape, axis), np.int32) for axis in range(3)], 0
    for index, box in enumerate(tiles(shape, store.tile)):
        if found := store[index]:
            blocks[coarser(box, BLOCK)], buried = found["blocks"], buried + int(found["buried"][0])
            for axis in range(3):
                thickness[axis][box[:axis] + box[axis + 1 :]] += found[str(axis)]
    return Extent(shape, blocks, thickness, buried)


def _count(mask: Any, shape: tuple[int, ...], box: Box) -> Arrays:
    if not mask.may_hold(box):
        return {}
    outer, inner = grown(box, 2, shape)
    around = mask[outer]
    part = around[inner].view(np.uint8)
    counts = {"blocks": block_counts(part), "buried": np.array([np.count_nonzero(eroded(around, 2)[inner])])}
    return counts | {str(axis): part.sum(axis=axis, dtype=np.uint16) for axis in range(3)}
