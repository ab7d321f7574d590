"""Measure what a detector's scores mean, with implants that it has never seen."""

import numpy as np

from flawlight.progress import Progress
from flawlight.volumes.blocks import INSIDE, Block
from flawlight.volumes.candidates import find_candidates, to_score
from flawlight.volumes.implanting import implant
from flawlight.volumes.implants import draw_implant
from flawlight.volumes.scoring import Scorer

_IMPLANTS = 400
_ROUNDS = 50  # enough, if the blocks are too small to take so many


def implant_scores(
    scorer: Scorer, blocks: list[Block], rng: np.random.Generator, progress: Progress
) -> np.ndarray:
    """The score of each of several hundred new implants."""
    bank = [draw_implant(rng) for _ in range(200)]
    peaks = []
    for index in range(_ROUNDS):
        block = blocks[index % len(blocks)]
        implanted = implant(block, bank, int((block.zones == INSIDE).sum()) // 4000 + 1, rng)
        mean = scorer(implanted.residual, block.part).mean(axis=0)
        peaks += [
            mean[implanted.labels == label].max() for label in range(1, int(implanted.labels.max()) + 1)
        ]
        progress("Calibrating", min(len(peaks), _IMPLANTS), _IMPLANTS)
        if len(peaks) >= _IMPLANTS:
            break
    return to_score(np.array(peaks))


def candidate_scores(scorer: Scorer, blocks: list[Block], progress: Progress) -> tuple[np.ndarray, int]:
    """The scores of the candidates in the blocks' INSIDE zones, and how many voxels those zones hold."""
    scores = []
    for index, block in enumerate(blocks, 1):
        found = find_candidates(
            scorer(block.residual.astype(np.float32), block.part).mean(axis=0), block.part
        )
        scores.append(found.scores[block.zones[found.peaks] == INSIDE])
        progress("Checking held-out material", index, len(blocks))
    return np.concatenate(scores), sum(int((block.zones == INSIDE).sum()) for block in blocks)
