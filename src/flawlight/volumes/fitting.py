"""Learn a model from reference scans."""

from collections.abc import Sequence
from pathlib import PurePath

import numpy as np

from flawlight.errors import InputError
from flawlight.io import Volume
from flawlight.progress import Progress
from flawlight.stats.calls import CallMap
from flawlight.volumes.blocks import Block, cut_blocks, cut_tiles, held_out_bricks
from flawlight.volumes.calibrating import candidate_scores, implant_scores
from flawlight.volumes.cavities import Outline, cavity_mask, find_cavities, pair_up
from flawlight.volumes.detectors import make_scorer, train
from flawlight.volumes.grid import dilated
from flawlight.volumes.loading import load
from flawlight.volumes.model import Model, References
from flawlight.volumes.recipe import Recipe
from flawlight.volumes.suspects import find_suspects

TAUGHT_BLOCKS = 2000  # about 500 MB
_HELD_TILES = 24


def fit_references(volumes: Sequence[Volume], recipe: Recipe, progress: Progress) -> Model:
    """Learn from scans that are mostly sound. Only one of them is in memory at a time.

    A fifth of each is held out for calibration. Holding out whole scans would leave their shapes unlearnt.
    """
    rng, count = np.random.default_rng(recipe.seed), len(volumes)
    metric = all(volume.spacing for volume in volumes)
    taught: list[Block] = []
    held: list[Block] = []
    shared: list[Outline] = []
    for index, volume in enumerate(volumes):
        progress("Finding the part", index, count)
        scan = load(volume)[1]
        hold, cavities = held_out_bricks(scan.part, rng), find_cavities(scan)
        taught += cut_blocks(scan, find_suspects(scan, cavities) | hold, TAUGHT_BLOCKS // count + 1, rng)
        held += cut_tiles(
            scan, ~hold | dilated(cavity_mask(cavities, hold.shape), 2), _HELD_TILES // count + 1, rng
        )
        spacing = np.array(volume.spacing if metric else (1, 1, 1))
        own = [cavity.outline(spacing) for cavity in cavities if cavity.could_be_designed]
        shared = [shared[k] for k in pair_up(shared, own, spacing.max())] if index else own
    progress("Finding the part", count, count)
    if not taught or not held:
        raise InputError(f"{volumes[0].name}: holds too little sound material to learn from")
    recipe, posterior = train(taught, recipe, progress)
    scorer = make_scorer(posterior, recipe)
    calls = CallMap.fit(
        *candidate_scores(scorer, held, progress), implant_scores(scorer, held, rng, progress)
    )
    references = References(
        names=tuple(PurePath(volume.name).name for volume in volumes),
        spacing=volumes[0].spacing if metric else None,
        cavities=tuple(shared),
    )
    return Model(recipe, posterior, references, calls)
