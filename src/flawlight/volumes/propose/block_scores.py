"""One score for each block of 16x16x16 voxels, the unit in which the paper judges a scan."""

from functools import partial
from typing import Any

import numpy as np

from flawlight.arrays.blocks import BLOCK, by_block, whole_blocks
from flawlight.arrays.boxes import Box, coarser, grown, tiles, whole
from flawlight.arrays.morphology import eroded
from flawlight.tiles.store import Arrays
from flawlight.volumes.propose.maps import to_score
from flawlight.volumes.scan.scan import Scan


def peak_scores(mean: np.ndarray, part: np.ndarray) -> np.ndarray:
    """Return the score of each block's most suspicious voxel beneath the skin."""
    return to_score(by_block(mean * eroded(part, 2), np.max))


def error_scores(scan: Scan, scorer: Any) -> np.ndarray:
    """Return each block's log reconstruction error."""
    store = scan.work.by_tile("errors", partial(_errors, scan, scorer), scan.shape)
    scores = np.empty([span.stop for span in coarser(whole(scan.shape), BLOCK)])
    for index, box in enumerate(tiles(scan.shape, store.tile)):
        scores[coarser(box, BLOCK)] = store[index]["errors"]
    return scores


def _errors(scan: Scan, scorer: Any, box: Box) -> Arrays:
    outer, inner = grown(box, BLOCK, scan.shape)
    return {"errors": scorer.block_errors(whole_blocks(scan[outer].levelled(), inner))}
