"""Measure what a detector's scores mean, on defects that it was not trained on."""

from collections.abc import Sequence
from typing import cast

import numpy as np
from pydantic import BaseModel, ConfigDict
from scipy import ndimage as ndi

from flawlight.arrays.blocks import block_counts
from flawlight.progress import Progress
from flawlight.stats.matching import real_calls
from flawlight.volumes.calls.block_map import BlockMap
from flawlight.volumes.calls.block_scores import peak_scores
from flawlight.volumes.calls.call_map import CallMap
from flawlight.volumes.calls.candidates import find_candidates, to_score
from flawlight.volumes.calls.maps import whole_mean
from flawlight.volumes.calls.outlines import tighten
from flawlight.volumes.detectors.autoencoder import AutoencoderScorer
from flawlight.volumes.detectors.choosing import Scorer
from flawlight.volumes.recipe import Recipe
from flawlight.volumes.training.crops import INSIDE, Crop
from flawlight.volumes.training.implanting import implant
from flawlight.volumes.training.implants import draw_implant

_IMPLANTS = 300
# Tiles that get implants: several for variety, and a limit for when they are small.
_FEWEST_ROUNDS, _MOST_ROUNDS = 6, 40
_ROOM = 6000  # voxels for each implant that is tried


class Calibration(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    calls: CallMap
    blocks: BlockMap


class Calibrator:
    """Only the INSIDE zone of each tile counts."""

    def __init__(self, scorer: Scorer, recipe: Recipe, tiles: Sequence[Crop], progress: Progress) -> None:
        self.scorer, self.recipe, self.tiles, self.progress = scorer, recipe, tiles, progress
        self.false_scores = np.zeros(0)
        """After calibrating: of the candidates in the material that is taken to be sound."""

    def by_implants(self, unlabelled: tuple[np.ndarray, int] | None = None) -> Calibration:
        """`unlabelled` is a whole scan's candidate scores and voxel count. Else the tiles give them."""
        rng = np.random.default_rng([self.recipe.seed, 1])
        bank = [draw_implant(rng, compact=True) for _ in range(200)]
        peaks: list[float] = []
        blocks = []
        for index in range(min(_MOST_ROUNDS, 10 * len(self.tiles))):
            tile = self.tiles[index % len(self.tiles)]
            implanted = implant(tile, bank, int((tile.zones == INSIDE).sum()) // _ROOM + 1, rng)
            mean = self._mean(implanted.residual, tile)
            labels = implanted.labels
            peaks += [mean[box][labels[box] == k].max() for k, box in enumerate(ndi.find_objects(labels), 1)]
            blocks.append(self._blocks(mean, implanted.residual, tile, implanted.cores))
            self.progress("Calibrating", min(len(peaks), _IMPLANTS), _IMPLANTS)
            if len(peaks) >= _IMPLANTS and index + 1 >= _FEWEST_ROUNDS:
                break
        self.progress("Calibrating", _IMPLANTS, _IMPLANTS)
        self.false_scores, voxels = unlabelled or self._unlabelled()
        calls = CallMap.fit(self.false_scores, voxels, to_score(np.array(peaks)))
        return Calibration(calls=calls, blocks=BlockMap.fit(*_joined(blocks), "implants"))

    def by_labels(self) -> Calibration:
        candidates, blocks = [], []
        for index, tile in enumerate(self.tiles, 1):
            assert tile.truth is not None
            mean = self._mean(tile.residual, tile)
            found = find_candidates(mean, tile.part)
            counted = tile.zones[found.peaks] == INSIDE
            real = real_calls(found.ids, found.labels, tile.truth)
            candidates.append((found.scores[counted], real[counted]))
            blocks.append(self._blocks(mean, tile.residual, tile, tile.truth))
            self.progress("Calibrating", index, len(self.tiles))
        scores, real = _joined(candidates)
        self.false_scores = scores[~real]
        calls = CallMap.fit(self.false_scores, self.voxels(), scores[real], all_false=True)
        return Calibration(calls=calls, blocks=BlockMap.fit(*_joined(blocks), "labels"))

    def _mean(self, residual: np.ndarray, tile: Crop) -> np.ndarray:
        mean = whole_mean(self.scorer, residual, tile.part)
        tighten(mean, residual, 1.0, tile.part)
        return mean

    def _blocks(
        self, mean: np.ndarray, residual: np.ndarray, tile: Crop, truth: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        counted = tile.zones == INSIDE
        if self.recipe.score == "error":
            scores = cast(AutoencoderScorer, self.scorer).block_errors(residual)
        else:
            scores = peak_scores(mean * counted, tile.part)
        used = block_counts(counted) > 0
        return scores[used], block_counts(truth & counted)[used] > 0

    def _unlabelled(self) -> tuple[np.ndarray, int]:
        scores = []
        for index, tile in enumerate(self.tiles, 1):
            found = find_candidates(self._mean(tile.residual, tile), tile.part)
            scores.append(found.scores[tile.zones[found.peaks] == INSIDE])
            self.progress("Checking held-out material", index, len(self.tiles))
        return np.concatenate(scores), self.voxels()

    def voxels(self) -> int:
        return sum(int((tile.zones == INSIDE).sum()) for tile in self.tiles)


def _joined(pairs: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    return np.concatenate([first for first, _ in pairs]), np.concatenate([second for _, second in pairs])
