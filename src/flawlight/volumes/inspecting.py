"""One inspection, from a scan to its findings."""

import numpy as np

from flawlight.errors import InputError
from flawlight.io import Volume
from flawlight.progress import Progress
from flawlight.stats.calls import CallMap
from flawlight.volumes.blocks import cut_blocks
from flawlight.volumes.calibrating import implant_scores
from flawlight.volumes.calling import make_calls
from flawlight.volumes.candidates import OUTLINE, find_candidates
from flawlight.volumes.cavities import Cavity, fill_shells, find_cavities, pair_up
from flawlight.volumes.defects import tabulate
from flawlight.volumes.detectors import make_scorer, train
from flawlight.volumes.findings import Findings
from flawlight.volumes.fitting import TAUGHT_BLOCKS
from flawlight.volumes.grid import dilated
from flawlight.volumes.loading import load
from flawlight.volumes.model import Model, References
from flawlight.volumes.recipe import Recipe
from flawlight.volumes.scoring import Scorer, score_scan
from flawlight.volumes.survey import Survey
from flawlight.volumes.suspects import find_suspects


def inspect_volume(volume: Volume, model: Model | Recipe, tile: int, progress: Progress) -> Findings:
    """Inspect with a fitted model, or learn from the scan itself by a recipe."""
    if tile < 8:
        raise InputError(f"the tile size must be at least 8 voxels, not {tile}")
    progress("Finding the part", 0, 1)
    volume, scan = load(volume)
    spacing, cavities = np.array(volume.spacing or (1, 1, 1), float), find_cavities(scan)
    progress("Finding the part", 1, 1)
    if isinstance(model, Model):
        recipe, references, scorer = (
            model.recipe,
            model.references,
            make_scorer(model.posterior, model.recipe),
        )
    else:
        references = References()
        recipe, scorer, implanted = _learn_itself(scan, cavities, volume.name, model, progress)
    designed, air_in_view = _designed(cavities, references, volume), not scan.part.all()
    for cavity in designed:
        scan.part[cavity.box] &= ~cavity.mask
    mean, spread = score_scan(scan, scorer, tile, progress)

    progress("Measuring defects", 0, 1)
    fill_shells(scan, mean, spread, OUTLINE)
    for cavity in cavities:  # no network is needed to see that these are there
        mean[cavity.box][cavity.mask], spread[cavity.box][cavity.mask] = 1, 0
    for cavity in designed:
        wall = dilated(cavity.mask, 2)
        mean[cavity.box][wall] = spread[cavity.box][wall] = 0
    found, voxels = find_candidates(mean, scan.part), int(scan.part.sum())
    call_map = model.calls if isinstance(model, Model) else CallMap.fit(found.scores, voxels, implanted)
    calls, expected = make_calls(found, mean, spread, call_map, voxels)
    labels, defects = tabulate(scan, found.labels, calls, spacing)
    progress("Measuring defects", 1, 1)
    return Findings(
        scan=volume,
        part=scan.part,
        labels=labels,
        probability=mean,
        uncertainty=spread,
        defects=defects,
        expected_defects=expected,
        designed_cavities=[cavity.describe(spacing) for cavity in designed],
        air_in_view=air_in_view,
        recipe=recipe,
        references=references.names,
        warnings=(),
    )


def _learn_itself(
    scan: Survey, cavities: list[Cavity], name: str, recipe: Recipe, progress: Progress
) -> tuple[Recipe, Scorer, np.ndarray]:
    rng = np.random.default_rng(recipe.seed)
    blocks = cut_blocks(scan, find_suspects(scan, cavities), TAUGHT_BLOCKS, rng)
    if not blocks:
        raise InputError(
            f"{name}: holds too little sound material to learn from; fit a model on a sound part"
        )
    recipe, posterior = train(blocks, recipe, progress)
    scorer = make_scorer(posterior, recipe)
    return recipe, scorer, implant_scores(scorer, blocks, rng, progress)


def _designed(cavities: list[Cavity], references: References, volume: Volume) -> list[Cavity]:
    spacing = np.array((volume.spacing or references.spacing) if references.spacing else (1, 1, 1))
    candidates = [cavity for cavity in cavities if references.cavities and cavity.could_be_designed]
    outlines = [cavity.outline(spacing) for cavity in candidates]
    return [candidates[index] for index in pair_up(outlines, list(references.cavities), spacing.max())]
