"""Learn a model from reference scans."""

from collections.abc import Sequence
from pathlib import PurePath

import numpy as np

from flawlight.errors import InputError
from flawlight.io import Volume
from flawlight.io.masks import load_truth
from flawlight.progress import Progress
from flawlight.stats.grid import block_counts
from flawlight.volumes.blocks import INSIDE, Block, cut_blocks, cut_tiles, held_out_bricks
from flawlight.volumes.calibrating import Calibrator
from flawlight.volumes.cavities import Outline, cavity_mask, find_cavities, pair_up
from flawlight.volumes.detectors import make_scorer, train
from flawlight.volumes.grid import dilated
from flawlight.volumes.likeness import Traits
from flawlight.volumes.loading import load
from flawlight.volumes.model import Model, References
from flawlight.volumes.recipe import Recipe
from flawlight.volumes.suspects import find_suspects

TAUGHT_BLOCKS = 2000  # about 500 MB
HELD_TILES = 24
_FEWEST_LABELLED = 5  # anomalous blocks


def fit_references(
    volumes: Sequence[Volume], masks: Sequence[Volume | None], recipe: Recipe, progress: Progress
) -> Model:
    """Learn from scans that are mostly sound. Only one of them is in memory at a time."""
    rng, count = np.random.default_rng(recipe.seed), len(volumes)
    metric, labelled = all(volume.spacing for volume in volumes), sum(mask is not None for mask in masks)
    taught: list[Block] = []
    held: list[Block] = []
    shared: list[Outline] = []
    traits = []
    for index, (volume, mask) in enumerate(zip(volumes, masks, strict=True)):
        progress("Finding the part", index, count)
        scan = load(volume)[1]
        traits.append(Traits.of(scan, volume.spacing))
        cavities = find_cavities(scan)
        truth = None if mask is None else load_truth(mask, volume.shape, int(scan.part.sum()))
        if truth is not None:  # a labelled cavity is a defect, whatever the other scans hold
            cavities = [cavity for cavity in cavities if not truth[cavity.box][cavity.mask].any()]
        hold = held_out_bricks(scan.part, _held_share(mask is not None, labelled, count), rng)
        walls = dilated(cavity_mask(cavities, hold.shape), 2)
        unsound = find_suspects(scan, cavities) if truth is None else dilated(truth, 2) | walls
        taught += cut_blocks(scan, unsound | hold, TAUGHT_BLOCKS // count + 1, rng)
        held += cut_tiles(scan, ~hold | walls, HELD_TILES // (labelled or count) + 1, rng, truth)
        spacing = np.array(volume.spacing if metric else (1, 1, 1))
        own = [cavity.outline(spacing) for cavity in cavities if cavity.could_be_designed]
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
    return Model(
        recipe, posterior, references, calibrator.by_labels() if labelled else calibrator.by_implants()
    )


def _held_share(has_mask: bool, labelled: int, count: int) -> float:
    """How much of a scan is kept from training, for calibration."""
    if not labelled:
        return 0.2  # of every scan: holding out whole scans would leave their shapes unlearnt
    return 0.5 if labelled == count else float(has_mask)


def _check_labels(held: list[Block], name: str) -> None:
    anomalous = sum(np.count_nonzero(block_counts((tile.zones == INSIDE) & tile.truth)) for tile in held)
    if anomalous < _FEWEST_LABELLED:
        raise InputError(
            f"{name}: the masks mark defects in only {anomalous} held-out blocks, and calibration needs "
            f"{_FEWEST_LABELLED}; label more scans, or leave the masks out to calibrate on implants"
        )
