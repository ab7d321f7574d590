"""What a detector's scores mean: measured on defects that it was not trained on, and applied to a scan."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict

from flawlight.arrays.blocks import block_counts, by_block
from flawlight.arrays.boxes import whole
from flawlight.arrays.morphology import dilated
from flawlight.progress import Progress
from flawlight.stats.calling import CALL, FAINTEST
from flawlight.stats.matching import real_calls
from flawlight.volumes.detectors.scorer import Scorer
from flawlight.volumes.propose.block_map import BlockMap
from flawlight.volumes.propose.call_map import (
    UNDER_THE_SKIN,
    WITH_THE_SKIN,
    WITH_THE_TAUGHT_SKIN,
    CallMap,
    Tail,
)
from flawlight.volumes.propose.candidates import Candidates, find_candidates
from flawlight.volumes.propose.maps import FAINT, OUTLINE, SKIN_SHARE, Probabilities, score_of, to_score
from flawlight.volumes.training.crops import INSIDE, Tile
from flawlight.volumes.training.implanting import implant
from flawlight.volumes.training.implants import Bank

_IMPLANTS = 300
# Tiles that get implants: several for variety, and a limit for when they are small.
_FEWEST_ROUNDS, _MOST_ROUNDS = 6, 40
_ROOM = 6000  # voxels for each implant that is tried


class Calibration(BaseModel):
    """The maps from scores to probabilities, for candidates and for blocks."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    calls: CallMap
    blocks: BlockMap

    def apply(self, found: Candidates, least_score: float = 0.0) -> Candidates:
        """Give every candidate a probability, whatever its source, and call the likely ones.

        A model that was fitted for a rate of false calls has a `least_score` that a call needs too.
        """
        # Pores in thick metal are no sign that a dent in the skin is real, so each group has its own curve.
        peak, spread, excess, lows = (
            found.table.select("peak", "peak_spread", "excess", "peak_low").to_numpy().T
        )
        in_skin, sizes = lows < SKIN_SHARE, found.regions.sizes[found.table["row"].to_numpy()]
        curve, of_skin = (
            self.calls.for_scan(found.scores[group].round(2), found.voxels) for group in (~in_skin, in_skin)
        )
        scores = [score_of(peak + k * spread, excess, lows, sizes) for k in (-1, 0, 1)] + [to_score(peak)]
        low, probability, high, alone = (np.where(in_skin, of_skin(one), curve(one)) for one in scores)
        is_held = (probability < FAINTEST) & (alone >= FAINTEST)
        table = found.table.with_columns(
            excuse=pl.when(pl.Series(is_held)).then(pl.lit("band")),
            probability=probability.round(3),
            uncertainty=((high - low) / 2).round(3),
            called=(probability.round(3) >= CALL) & (found.scores >= least_score),
        )
        factors = found.painted((probability / peak).astype(np.float32))
        return replace(
            found,
            table=table,
            probabilities=Probabilities(found.maps, factors, min(float(curve(np.zeros(1))[0]) / OUTLINE, 1)),
            least_score=max(called_score(curve), least_score),
        )


def called_score(curve: Callable[[np.ndarray], np.ndarray]) -> float:
    """Return the least score that a `curve` from scores to probabilities calls."""
    scores = np.linspace(0, 15, 1501)
    return float(scores[(curve(scores) >= CALL).argmax()])


def calibrate_by_implants(
    scorer: Scorer,
    tiles: Sequence[Tile],
    unlabelled: tuple[np.ndarray, int],
    seed: int,
    progress: Progress,
    is_taught: bool = False,
) -> Calibration:
    """Calibrate a detector on new implants.

    Args:
        scorer: The trained detector.
        tiles: The material to implant in.
        unlabelled: The scores of the candidates in untouched material, and how many voxels that was.
        seed: Decides the implants.
        progress: Told how much is done.
        is_taught: Whether the detector learnt from that very material.
    """
    rng = np.random.default_rng([seed, 1])
    bank, known, blocks, count = Bank.drawn(rng, compact=200), [], [], 0
    for index in range(min(_MOST_ROUNDS, 10 * len(tiles))):
        tile = tiles[index % len(tiles)]
        inside = tile.crop.zones == INSIDE
        attempts = int(inside.sum()) // _ROOM + 1
        implanted = implant(tile.crop, bank, attempts, rng, not scorer.design.skin)
        scan = tile.as_scan(implanted.residual)
        found = find_candidates(scan, scorer)
        touched = (implanted.labels > 0) | implanted.fringe
        known.append(found.scores[touched[tuple(found.peaks.T)]])
        is_clear = implanted.cores | ~dilated(touched, 2)  # an implant's blur is neither it nor sound
        counted = is_clear & (inside if scorer.design.skin else tile.sound)
        blocks.append(_blocks(found, scorer, counted, implanted.cores))
        count += int(implanted.labels.max())
        progress("Calibrating", min(count, _IMPLANTS), _IMPLANTS)
        if count >= _IMPLANTS and index + 1 >= _FEWEST_ROUNDS:
            break
    progress("Calibrating", _IMPLANTS, _IMPLANTS)
    calls = CallMap.fit(*unlabelled, np.concatenate(known), _tail(scorer, is_taught))
    return Calibration(calls=calls, blocks=BlockMap.fit(*_joined(blocks), "implants"))


def calibrate_on_held_out(
    scorer: Scorer, tiles: Sequence[Tile], seed: int, progress: Progress
) -> tuple[Calibration, np.ndarray, int]:
    """Calibrate a detector on held-out labels if there are any, and otherwise on implants.

    Args:
        scorer: The trained detector.
        tiles: The material that was held out of its training.
        seed: Decides the implants.
        progress: Told how much is done.

    Returns:
        The calibration, the scores of the candidates that count as false, and the voxels that they were in.

    Raises:
        InputError: If the labels mark too few defects.
    """
    candidates, blocks = [], []
    for index, tile in enumerate(tiles, 1):
        scan = tile.as_scan(tile.crop.residual)
        found = find_candidates(scan, scorer)
        counted, real = tile.counted[tuple(found.peaks.T)], np.zeros(len(found.table), bool)
        if tile.truth is not None:
            real = real_calls(
                found.table["row"].to_numpy() + 1, found.regions.labels[whole(tile.truth.shape)], tile.truth
            )
            blocks.append(_blocks(found, scorer, tile.counted, tile.truth))
        candidates.append((found.scores[counted], real[counted]))
        progress("Checking held-out material", index, len(tiles))
    (scores, real), voxels = _joined(candidates), sum(int(tile.counted.sum()) for tile in tiles)
    if not blocks:
        return calibrate_by_implants(scorer, tiles, (scores, voxels), seed, progress), scores, voxels
    calls = CallMap.fit(scores[~real], voxels, scores[real], _tail(scorer, is_taught=False), all_false=True)
    return Calibration(calls=calls, blocks=BlockMap.fit(*_joined(blocks), "labels")), scores[~real], voxels


def _tail(scorer: Scorer, is_taught: bool) -> Tail:
    if scorer.design.skin:
        return UNDER_THE_SKIN
    return WITH_THE_TAUGHT_SKIN if is_taught else WITH_THE_SKIN


def _blocks(
    found: Candidates, scorer: Scorer, counted: np.ndarray, truth: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the score of each block's counted voxels, and whether they hold any of a defect."""
    scores, used = found.block_scores, block_counts(counted) > 0
    if not getattr(scorer, "by_error", False):
        peaks = by_block(found.maps[whole(counted.shape)][0] * counted, np.max)
        scores = np.minimum(scores, to_score(np.maximum(peaks, FAINT)))
    return scores[used], block_counts(truth & counted)[used] > 0


def _joined(pairs: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    return np.concatenate([first for first, _ in pairs]), np.concatenate([second for _, second in pairs])
