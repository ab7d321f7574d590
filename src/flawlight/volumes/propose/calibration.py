"""What a detector's scores mean: measured on defects that it was not trained on, and applied to a scan."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict

from flawlight.arrays.blocks import block_counts, by_block
from flawlight.arrays.boxes import whole
from flawlight.arrays.morphology import dilated
from flawlight.progress import Progress
from flawlight.stats.calling import CALL, FAINTEST
from flawlight.stats.matching import real_calls
from flawlight.tiles.work import temporary_work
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

_ROUNDS = 10  # tiles that get implants: four times as many move the score that is called by under 0.1
_ROOM = 6000  # voxels for each implant that is tried

_Columns = tuple[np.ndarray, ...]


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
        is_held = (probability < FAINTEST) & (
            (alone >= FAINTEST) | (found.table["source"] == "wall").to_numpy()
        )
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
    rounds = list(zip(cycle(tiles), rng.spawn(_ROUNDS), strict=False))
    work = temporary_work(progress=progress).titled("Calibrating")
    known, *blocks = _joined(work.map(partial(_try_implants, scorer, Bank.drawn(rng, compact=200)), rounds))
    calls = CallMap.fit(*unlabelled, known, _tail(scorer, is_taught))
    return Calibration(calls=calls, blocks=BlockMap.fit(blocks[0], blocks[1], "implants"))


def _try_implants(scorer: Scorer, bank: Bank, trial: tuple[Tile, np.random.Generator]) -> _Columns:
    """Return the scores of the candidates at new implants in a tile, and what `_blocks` gives."""
    tile, rng = trial
    inside = tile.crop.zones == INSIDE
    implanted = implant(tile.crop, bank, int(inside.sum()) // _ROOM + 1, rng, not scorer.design.skin)
    scan = tile.as_scan(implanted.residual)  # its folder lasts only as long as it does
    found = find_candidates(scan, scorer)
    touched = (implanted.labels > 0) | implanted.fringe
    is_clear = implanted.cores | ~dilated(touched, 2)  # an implant's blur is neither it nor sound
    counted = is_clear & (inside if scorer.design.skin else tile.sound)
    return found.scores[touched[tuple(found.peaks.T)]], *_blocks(found, scorer, counted, implanted.cores)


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
    work = temporary_work(progress=progress).titled("Checking held-out material")
    checked, voxels = work.map(partial(_check, scorer), tiles), sum(int(tile.counted.sum()) for tile in tiles)
    if all(tile.truth is None for tile in tiles):
        (scores,) = _joined(checked)
        return calibrate_by_implants(scorer, tiles, (scores, voxels), seed, progress), scores, voxels
    scores, real, *blocks = _joined(checked)
    calls = CallMap.fit(scores[~real], voxels, scores[real], _tail(scorer, is_taught=False), all_false=True)
    return (
        Calibration(calls=calls, blocks=BlockMap.fit(blocks[0], blocks[1], "labels")),
        scores[~real],
        voxels,
    )


def _check(scorer: Scorer, tile: Tile) -> _Columns:
    """Return the counted candidates' scores and, with labels, which are real and what `_blocks` gives."""
    scan = tile.as_scan(tile.crop.residual)
    found = find_candidates(scan, scorer)
    counted = tile.counted[tuple(found.peaks.T)]
    if tile.truth is None:
        return (found.scores[counted],)
    real = real_calls(found.table["row"].to_numpy() + 1, found.regions.labels[whole(scan.shape)], tile.truth)
    return found.scores[counted], real[counted], *_blocks(found, scorer, tile.counted, tile.truth)


def _tail(scorer: Scorer, is_taught: bool) -> Tail:
    if scorer.design.skin:
        return UNDER_THE_SKIN
    return WITH_THE_TAUGHT_SKIN if is_taught else WITH_THE_SKIN


def _blocks(found: Candidates, scorer: Scorer, counted: np.ndarray, truth: np.ndarray) -> _Columns:
    """Return the score of each block's counted voxels, and whether they hold any of a defect."""
    scores, used = found.block_scores, block_counts(counted) > 0
    if not getattr(scorer, "by_error", False):
        peaks = by_block(found.maps[whole(counted.shape)][0] * counted, np.max)
        scores = np.minimum(scores, to_score(np.maximum(peaks, FAINT)))
    return scores[used], block_counts(truth & counted)[used] > 0


def _joined(by_tile: list[_Columns]) -> _Columns:
    return tuple(map(np.concatenate, zip(*by_tile, strict=True)))
