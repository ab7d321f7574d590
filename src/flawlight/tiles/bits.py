"""Several masks that one pass over the tiles leaves in one store, a bit for each voxel."""

from dataclasses import dataclass

import numpy as np

from flawlight.arrays.boxes import Box, sides, within
from flawlight.tiles.store import Arrays, Store
from flawlight.tiles.windows import overlap


def packed(masks: dict[str, np.ndarray]) -> Arrays:
    """Return what a tile stores of its `masks`. An empty one takes no room."""
    return {name: np.packbits(mask) for name, mask in masks.items() if mask.any()}


@dataclass(frozen=True)
class Packed:
    """Gives any box of the mask that was `packed` into a store under a name."""

    store: Store
    name: str

    def __getitem__(self, box: Box) -> np.ndarray:
        mask, store = np.zeros(sides(box), bool), self.store
        for index in store.overlapping(box):
            tile = store.box(index)
            if (common := overlap(tile, box)) and (bits := store[index].get(self.name)) is not None:
                own = np.unpackbits(bits, count=sides(tile).prod()).reshape(sides(tile))
                mask[within(common, box)] = own[within(common, tile)]
        return mask
