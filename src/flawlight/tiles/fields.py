"""A volume of values that is stored tile by tile, and read a box at a time."""

import numpy as np
from safetensors import safe_open

from flawlight.arrays.boxes import Box, sides, within
from flawlight.io.failures import reading
from flawlight.tiles.store import Arrays, Store
from flawlight.tiles.windows import overlap

_STEPS = 255


def as_bytes(shares: np.ndarray) -> Arrays:
    """Return what a tile stores of values from 0 to 1. One that is the same throughout takes no room."""
    values = (shares * np.float32(_STEPS) + np.float32(0.5)).astype(np.uint8)
    return {"shares": values[0, 0, :1] if values.min() == values.max() else values}


def shares_in(store: Store, box: Box) -> np.ndarray:
    """Return a box of the values that a store holds `as_bytes`."""
    values = np.empty(sides(box), np.uint8)
    for index in store.overlapping(box):
        tile, path = store.box(index), store.folder / str(index)
        if common := overlap(tile, box):
            with reading(path, "a finished tile"), safe_open(path, "numpy") as file:
                piece = file.get_slice("shares")
                values[within(common, box)] = (
                    piece[:] if piece.get_shape() == [1] else piece[within(common, tile)]
                )
    return values / np.float32(_STEPS)
