"""Learn a model, from reference scans or from the scan that is to be inspected."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from flawlight.arrays.blocks import block_counts
from flawlight.arrays.boxes import Box, grown, within
from flawlight.arrays.morphology import dilated
from flawlight.errors import InputError
from flawlight.io import Volume
from flawlight.io.scans.masks import load_truth
from flawlight.learn import Posterior
from flawlight.learn.posteriors import from_arrays, to_arrays
from flawlight.tiles.store import Arrays
from flawlight.tiles.windows import overlap
from flawlight.tiles.work import Work
from flawlight.volumes.detectors.choosing import Scorer, make_scorer, train
from flawlight.volumes.expected.expect import expect
from flawlight.volumes.expected.seams import shared_seams
from flawlight.volumes.lessons import Lesson, artefacts_in
from flawlight.volumes.model import Model
from flawlight.volumes.nominal.design import Design, place, with_design
from flawlight.volumes.nominal.references import Reference, References
from flawlight.volumes.nominal.shape import Nominal
from flawlight.volumes.propose.calibration import (
    Calibration,
    calibrate_by_implants,
    calibrate_on_held_out,
    called_score,
)
from flawlight.volumes.propose.candidates import find_candidates
from flawlight.volumes.propose.false_calls import FalseCalls
from flawlight.volumes.propose.maps import excess_for
from flawlight.volumes.recipe import Recipe
from flawlight.volumes.scan.scan import Scan
from flawlight.volumes.sensitivity.trials import called_from
from flawlight.volumes.training.crops import Crop, Tile, cut_crops, cut_tiles, held_out_bricks
from flawlight.volumes.training.pieces import HELD_TILES, TAUGHT_CROPS, pieces
from flawlight.volumes.training.suspects import find_suspects

_FEWEST_LABELLED = 5  # anomalous blocks
_HELD_OUT = 0.2  # of every unlabelled scan: holding out whole scans would leave their shapes unlearnt


def fit(
    scans: Iterable[Scan],
    recipe: Recipe,
    work: Work,
    truths: Sequence[Volume | None] = (None,),
    false_calls: float | None = None,
    hold_out: bool = True,
    nominal: Nominal | None = None,
    lessons: Sequence[Lesson | None] = (),
) -> Model:
    """Learn from scans that are mostly sound. Of a large one, only some pieces are ever in memory.

    Args:
        scans: The scans.
        recipe: What to learn, and how.
        work: Where to keep the training for a resumed run, and to tell of progress.
        truths: A mask of the defects, or None, for each scan.
        false_calls: The rate to allow in each sound part.
        hold_out: Whether to keep some material from training, to calibrate on. A model that is only for
            the one scan that it learns from keeps none, and is calibrated on all of it.
        nominal: The scans' nominal shape, for the model to keep. From `with_nominal`, as the scans are.
        lessons: What an inspector made of each scan, or None, if any was reviewed.

    Raises:
        InputError: If there is too little sound material, or the masks mark too few defects.
    """
    rng, crops, seen = np.random.default_rng(recipe.seed), [], []
    labelled = [truth for truth in truths if truth]
    reviewed: list[tuple[Scan, Lesson]] = []
    for scan, mask, lesson in zip(scans, truths, lessons or [None] * len(truths), strict=True):
        truth = None if mask is None else load_truth(mask, scan.volume, scan.extent.voxels)
        held = _held_share(mask is not None, len(labelled), len(truths)) if hold_out else None
        limits = TAUGHT_CROPS / len(truths), HELD_TILES / (len(labelled) or len(truths))
        taught, tiles = _cut(scan, truth, held, limits, rng, lesson)
        crops += taught
        reviewed += [(scan, lesson)] if lesson else []
        seen.append((Reference.of(scan, lesson.defects if lesson else truth) if hold_out else None, tiles))
    tiles = [tile for _, some in seen for tile in some]
    if not crops or not tiles:
        raise InputError(f"{scan.volume.name}: holds too little sound material to learn from")
    if labelled:
        _check_labels(tiles, labelled[0].name)
    recipe, posterior = _trained(crops, recipe, work, is_kept=hold_out)
    artefacts = artefacts_in(reviewed, crops, recipe)
    del crops, taught
    scorer = make_scorer(posterior, recipe, work.device)
    if not hold_out:
        calibration = _calibrated_on(scan, scorer, tiles, recipe, is_taught=True)
        return _with_trials(
            Model(recipe, posterior, References(), calibration), scorer, tiles, scan.extent.voxels
        )
    references, designed = References.shared_by([reference for reference, _ in seen if reference])
    for boxes, (_, some) in zip(designed, seen, strict=True):
        _leave_out(some, boxes)
    calibration, false_scores, voxels = calibrate_on_held_out(scorer, tiles, recipe.seed, work.progress)
    voxel = math.prod(references.spacing) if references.spacing else None
    sizes = [reference.voxels for reference, _ in seen if reference]
    rate = FalseCalls.of(calibration.calls, false_scores, voxels, sizes, voxel, false_calls)
    model = Model(recipe, posterior, references, calibration, rate, nominal=nominal, artefacts=artefacts)
    return _with_trials(model, scorer, tiles, round(np.mean(sizes)))


def with_nominal(
    scans: Sequence[Scan], nominal: Nominal | None, are_sound: bool
) -> tuple[list[Scan], Nominal | None, Sequence[Design | None]]:
    """Return reference scans with what is expected of each, their nominal shape, and its place in each.

    A drawing that states no unit gets the one in which it fits the first scan. If the scans `are_sound`, with
    no labels to say otherwise, the shape gets the seams that they share.

    Raises:
        InputError: If a scan does not show the part in the drawing.
    """
    if not nominal:
        return [expect(scan)[0] for scan in scans], None, [None] * len(scans)
    designed, designs = [], []
    for scan in scans:
        design = place(nominal, scan)
        if nominal.source == "drawing" and not design.matches:
            raise InputError(
                f"{scan.volume.name}: is not the part in the drawing: {design.problems[0].detail}"
            )
        if not nominal.unit:
            nominal = replace(nominal, unit=design.size)
        designed.append(expect(with_design(scan, design), design)[0])
        designs.append(design)
    if are_sound and all(one.matches for one in designs) and len(seams := shared_seams(designed, designs)):
        nominal = replace(nominal, seams=seams)
        designs = [one.with_seams(replace(one, nominal=nominal)) for one in designs]
        designed = [expect(*pair)[0] for pair in zip(designed, designs, strict=True)]
    return designed, nominal, designs


def adapted(model: Model, scan: Scan) -> Model:
    """Return the model, calibrated anew if the scan is so unlike its references that it would mislead.

    A model of an older format is always calibrated anew, since it was not calibrated with the expected band.

    Raises:
        InputError: If the scan holds too little sound material to calibrate on.
    """
    if not (unlike := model.references.differences(scan)) and model.sigmas:
        return model
    tiles = _cut(scan, None, None, (0, HELD_TILES), np.random.default_rng(model.recipe.seed))[1]
    if not tiles:
        raise InputError(f"{scan.volume.name}: holds too little sound material to calibrate on")
    scorer = model.scorer(scan.work.device)
    calibration = _calibrated_on(scan, scorer, tiles, model.recipe, is_taught=False)
    model = replace(model, calibration=calibration, differences=tuple(unlike), file_checksum=model.checksum)
    return _with_trials(model, scorer, tiles, scan.extent.voxels)


def _with_trials(model: Model, scorer: Scorer, tiles: list[Tile], voxels: int) -> Model:
    """Return the model with the excess from which it calls a lone flaw in a part of so many `voxels`."""
    score = max(called_score(model.calibration.calls.for_scan(np.zeros(0), voxels)), model.least_score)
    return replace(model, sigmas=called_from(scorer, tiles, score, excess_for(score), model.recipe.seed))


def _cut(
    scan: Scan,
    truth: np.ndarray | None,
    held_share: float | None,
    limits: tuple[float, float],
    rng: np.random.Generator,
    lesson: Lesson | None = None,
) -> tuple[list[Crop], list[Tile]]:
    """Return about `limits` crops to learn from and tiles to calibrate on, which overlap with no share."""
    crops, tiles = [], []
    for piece, share in pieces(scan, rng):
        marked = None if truth is None else truth[piece.box]
        unsound = find_suspects(piece) if marked is None else dilated(marked | piece.cavities, 2)
        held = None if held_share is None else held_out_bricks(piece.part, held_share, rng)
        known = dilated(piece.cavities, 2) if marked is None else unsound
        if lesson:
            known, unsound = lesson.unsound(piece, unsound)
        untaught = known if held is None else known | held
        defects = lesson.confirmed(piece) if lesson else None
        crops += cut_crops(piece, untaught, math.ceil(share * limits[0]), rng, unsound, defects)
        counted = np.ones_like(piece.part) if held is None else held
        tiles += cut_tiles(piece, counted, unsound, math.ceil(share * limits[1]), rng, marked)
    return crops, tiles


def _held_share(has_mask: bool, labelled: int, count: int) -> float:
    """Return how much of a scan is kept from training. Labelled material calibrates, if there is any."""
    if not labelled:
        return _HELD_OUT
    return 0.5 if labelled == count else float(has_mask)


def _trained(crops: list[Crop], recipe: Recipe, work: Work, is_kept: bool) -> tuple[Recipe, Posterior]:
    def learn() -> Arrays:
        complete, posterior = train(crops, recipe, work.progress, is_kept, work.device)
        return to_arrays(posterior) | {"recipe": np.frombuffer(complete.model_dump_json().encode(), np.uint8)}

    arrays = work.once("posterior", learn)
    complete = Recipe.model_validate_json(arrays.pop("recipe").tobytes())
    return complete.model_copy(update={"module": recipe.module}), from_arrays(arrays)


def _calibrated_on(
    scan: Scan, scorer: Scorer, tiles: list[Tile], recipe: Recipe, is_taught: bool
) -> Calibration:
    found = find_candidates(scan, scorer)  # its tiles are kept, so the inspection does not repeat them
    unlabelled = found.scores, found.voxels
    return calibrate_by_implants(scorer, tiles, unlabelled, recipe.seed, scan.work.progress, is_taught)


def _leave_out(tiles: list[Tile], designed: list[Box]) -> None:
    """Stop counting candidates at designed cavities, which an inspection does not call either."""
    for tile, box in itertools.product(tiles, designed):
        if common := overlap(box, tile.box):
            tile.counted[grown(within(common, tile.box), 2, tile.counted.shape)[0]] = False


def _check_labels(tiles: list[Tile], name: str) -> None:
    anomalous = sum(np.count_nonzero(block_counts(tile.counted & tile.truth)) for tile in tiles)
    if anomalous < _FEWEST_LABELLED:
        raise InputError(
            f"{name}: the masks mark defects in only {anomalous} held-out blocks, and calibration needs "
            f"{_FEWEST_LABELLED}; label more scans, or leave the masks out to calibrate on implants"
        )
