"""One score for each block of 16x16x16 voxels, the unit in which the paper judges a scan."""

import numpy as np

from flawlight.stats.grid import BLOCK, by_block
from flawlight.volumes.candidates import to_score
from flawlight.volumes.grid import eroded, tiles
from flawlight.volumes.reconstruction import AutoencoderScorer
from flawlight.volumes.survey import Survey


def peak_scores(mean: np.ndarray, part: np.ndarray) -> np.ndarray:
    """The score of each block's most suspicious voxel beneath the skin."""
    return to_score(by_block(mean * eroded(part, 2), np.max))


def error_scores(scan: Survey, scorer: AutoencoderScorer) -> np.ndarray:
    """Each block's log reconstruction error."""
    scores = np.empty([-(-side // BLOCK) for side in scan.part.shape])
    for box in tiles(scan.part.shape, 8 * BLOCK):
        errors = scorer.block_errors(scan.residual(box))
        scores[tuple(slice(span.start // BLOCK, -(-span.stop // BLOCK)) for span in box)] = errors
    return scores
