"""Learn a model from reference scans."""

import math
from collections.abc import Sequence
from pathlib import PurePath

import numpy as np

from flawlight.arrays.blocks import block_counts
from flawlight.arrays.morphology import dilated, label
from flawlight.errors import InputError
from flawlight.io import Volume
from flawlight.io.scans.masks import load_truth
from flawlight.progress import Progress
from flawlight.volumes.calls.calibration import Calibrator
from flawlight.volumes.calls.false_calls import FalseCalls
from flawlight.volumes.detectors.choosing import make_scorer, train
from flawlight.volumes.model import Model, References
from flawlight.volumes.nominal.cavities import Enclosed, Outline, enclosed_cavities, pair_up
from flawlight.volumes.recipe import Recipe
from flawlight.volumes.scan.extent import find_extent
from flawlight.volumes.scan.prepare import read_inputs, survey_scan, temporary_work
from flawlight.volumes.scan.traits import Traits
from flawlight.volumes.training.crops import INSIDE, Crop, cut_crops, cut_tiles, held_out_bricks
from flawlight.volumes.training.pieces import HELD_TILES, TAUGHT_CROPS, pieces
from flawlight.volumes.training.suspects import find_suspects

_FEWEST_LABELLED = 5  # anomalous blocks


def fit_references(
    volumes: Sequence[Volume],
    masks: Sequence[Volume | None],
    recipe: Recipe,
    progress: Progress,
    target: float | None = None,
) -> Model:
    """Learn from scans that are mostly sound. Of a large one, only some pieces are ever in memory.

    `target` is the false calls to allow in each sound part.
    """
    rng, count = np.random.default_rng(recipe.seed), len(volumes)
    metric, labelled = all(volume.spacing for volume in volumes), sum(mask is not None for mask in masks)
    taught: list[Crop] = []
    held: list[Crop] = []
    shared: list[Outline] = []
    traits, sizes = [], []
    for index, (volume, mask) in enumerate(zip(volumes, masks, strict=True)):
        progress("Finding the part", index, count)
        work = temporary_work()
        scan = survey_scan(work, read_inputs(work, volume))
        extent = find_extent(work, "extent", scan)
        traits.append(Traits.of(work, scan, extent, volume.spacing))
        sizes.append(extent.voxels)
        truth = None if mask is None else load_truth(mask, volume.shape, extent.voxels)
        for piece, share in pieces(scan, extent, rng):
            marked = None if truth is None else truth[piece.box]
            hold = held_out_bricks(piece.part, _held_share(mask is not None, labelled, count), rng)
            walls = dilated(_unlabelled(piece.cavities, marked), 2)
            unsound = find_suspects(piece) if marked is None else dilated(marked, 2) | walls
            taught += cut_crops(piece, unsound | hold, int(share * TAUGHT_CROPS / count) + 1, rng)
            held += cut_tiles(
                piece, ~hold | walls, int(share * HELD_TILES / (labelled or count)) + 1, rng, marked
            )
        if shared or not index:
            spacing = np.array(volume.spacing if metric else (1, 1, 1))
            own = _own_cavities(enclosed_cavities(work, scan, spacing), truth)
            shared = [shared[k] for k in pair_up(shared, own, spacing.max())] if index else own
    progress("Finding the part", count, count)
    if not taught or not held:
        raise InputError(f"{volumes[0].name}: holds too little sound material to learn from")
    if labelled:
        _check_labels(held, next(mask.name for mask in masks if mask))

    recipe, posterior = train(taught, recipe, progress)
    calibrator = Calibrator(make_scorer(posterior, recipe), recipe, held, progress)
    references = References(
        names=tuple(PurePath(volume.name).name for volume in volumes),
        traits=tuple(traits),
        spacing=volumes[0].spacing if metric else None,
        cavities=tuple(shared),
    )
    calibration = calibrator.by_labels() if labelled else calibrator.by_implants()
    voxel = math.prod(references.spacing) if references.spacing else None
    false_calls = FalseCalls.of(
        calibration.calls, calibrator.false_scores, calibrator.voxels(), sizes, voxel, target
    )
    return Model(recipe, posterior, references, calibration, false_calls)


def _unlabelled(cavities: np.ndarray, truth: np.ndarray | None) -> np.ndarray:
    """A labelled cavity is a defect, whatever the other scans hold."""
    if truth is None:
        return cavities
    labels = label(cavities)[0]
    return cavities & ~np.isin(labels, np.unique(labels[truth]))


def _own_cavities(enclosed: Enclosed, truth: np.ndarray | None) -> list[Outline]:
    own = []
    for row, outline in zip(enclosed.rows, enclosed.outlines, strict=True):
        box = enclosed.regions.box(row)
        if truth is None or not truth[box][enclosed.regions.labels[box] == row + 1].any():
            own.append(outline)
    return own


def _held_share(has_mask: bool, labelled: int, count: int) -> float:
    """How much of a scan is kept from training, for calibration."""
    if not labelled:
        return 0.2  # of every scan: holding out whole scans would leave their shapes unlearnt
    return 0.5 if labelled == count else float(has_mask)


def _check_labels(held: list[Crop], name: str) -> None:
    anomalous = sum(np.count_nonzero(block_counts((tile.zones == INSIDE) & tile.truth)) for tile in held)
    if anomalous < _FEWEST_LABELLED:
        raise InputError(
            f"{name}: the masks mark defects in only {anomalous} held-out blocks, and calibration needs "
            f"{_FEWEST_LABELLED}; label more scans, or leave the masks out to calibrate on implants"
        )
