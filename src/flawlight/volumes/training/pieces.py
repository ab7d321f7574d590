"""Pieces of a scan to learn from: all of a small one, and a sample of a large one."""

import math
from collections.abc import Iterator

import numpy as np

from flawlight.arrays.blocks import BLOCK
from flawlight.arrays.boxes import coarser, whole
from flawlight.volumes.scan.scan import Scan, ScanView

TAUGHT_CROPS = 2000  # about 500 MB
HELD_TILES = 24

_WHOLE = 1 << 26  # voxels
_PIECES, _PIECE = 12, 192


def pieces(scan: Scan, rng: np.random.Generator) -> Iterator[tuple[ScanView, float]]:
    """Yield each piece, and the share of the crops that it should give."""
    if math.prod(scan.shape) <= _WHOLE:
        yield scan[whole(scan.shape)], 1.0
        return
    boxes = scan.extent.occupied(_PIECE)
    # The root favours the surface, where nearly all false calls are made.
    odds = np.sqrt([scan.extent.blocks[coarser(box, BLOCK)].sum(dtype=float) for box in boxes])
    chosen = rng.choice(len(boxes), min(_PIECES, len(boxes)), replace=False, p=odds / odds.sum())
    for index in chosen:
        yield scan[boxes[index]], 1 / len(chosen)
