"""One inspection, from a scan to its findings."""

from typing import cast

import numpy as np

from flawlight.backends.mixing import Mix
from flawlight.errors import InputError
from flawlight.io import Volume
from flawlight.learn import pruned_share
from flawlight.progress import Progress
from flawlight.stats.blocks import BlockMap
from flawlight.stats.grid import block_counts
from flawlight.volumes.block_scores import error_scores, peak_scores
from flawlight.volumes.blocks import Block, cut_blocks, cut_tiles
from flawlight.volumes.calibrating import Calibrator
from flawlight.volumes.calling import make_calls
from flawlight.volumes.candidates import find_candidates
from flawlight.volumes.cavities import Cavity, find_cavities, pair_up
from flawlight.volumes.defects import tabulate
from flawlight.volumes.detectors import make_scorer, train
from flawlight.volumes.findings import Findings
from flawlight.volumes.fitting import HELD_TILES, TAUGHT_BLOCKS
from flawlight.volumes.grid import dilated
from flawlight.volumes.likeness import Traits, differences
from flawlight.volumes.loading import load
from flawlight.volumes.model import Model, References
from flawlight.volumes.on_backend import MOST_CALLS, check_mix, rescore
from flawlight.volumes.outlines import tighten
from flawlight.volumes.recipe import Recipe
from flawlight.volumes.reconstruction import AutoencoderScorer
from flawlight.volumes.scoring import score_scan
from flawlight.volumes.survey import Survey
from flawlight.volumes.suspects import find_suspects


def inspect_volume(
    volume: Volume, model: Model | Recipe, tile: int, progress: Progress, mix: Mix | None = None
) -> Findings:
    """Inspect with a fitted model, or learn from the scan itself by a recipe."""
    if tile < 8:
        raise InputError(f"the tile size must be at least 8 voxels, not {tile}")
    if mix:
        check_mix(mix, model.recipe if isinstance(model, Model) else model)
    progress("Finding the part", 0, 1)
    volume, scan = load(volume)
    spacing, cavities = np.array(volume.spacing or (1, 1, 1), float), find_cavities(scan)
    references = model.references if isinstance(model, Model) else References()
    unlike = differences(Traits.of(scan, volume.spacing), references.traits) if references.traits else []
    # Another scan's calibration would give confident wrong numbers, so an unlike scan gets its own.
    calibration = model.calibration if isinstance(model, Model) and not unlike else None
    blocks, tiles = ([], []) if calibration else _sound_material(scan, cavities, volume.name)
    progress("Finding the part", 1, 1)
    recipe, posterior = (
        (model.recipe, model.posterior) if isinstance(model, Model) else train(blocks, model, progress)
    )
    del blocks

    designed, air_in_view = _designed(cavities, references, volume), not scan.part.all()
    for cavity in designed:
        scan.part[cavity.box] &= ~cavity.mask
    scorer = make_scorer(posterior, recipe)
    mean, spread = score_scan(scan, scorer, tile, progress)
    raw = (mean.copy(), spread.copy()) if mix else (mean, spread)
    _refine(scan, mean, spread, cavities, designed)
    found, voxels = find_candidates(mean, scan.part), int(scan.part.sum())
    calibration = calibration or Calibrator(scorer, recipe, tiles, progress).by_implants(
        (found.scores, voxels)
    )

    account = None
    if mix:
        before = calibration.calls.for_scan(found.scores.round(2), voxels)(found.scores) >= 0.5
        peaks = np.stack(found.peaks, axis=1)[before]
        doubtful = peaks[np.argsort(found.scores[before])[:MOST_CALLS]]
        (changes, account), (mean, spread) = (
            rescore(scan.residual, volume.shape, scorer, doubtful, mix, progress),
            raw,
        )
        for box, *both in changes:
            for values, change in zip(raw, both, strict=True):
                values[box] = (values[box] + change).clip(0, 1) * scan.part[box]
        _refine(scan, mean, spread, cavities, designed)
        found = find_candidates(mean, scan.part)
        after = found.ids[calibration.calls.for_scan(found.scores.round(2), voxels)(found.scores) >= 0.5]
        account["changed"] = len(set(after) ^ set(found.labels[tuple(peaks.T)]))
    progress("Measuring defects", 0, 1)
    by_error = recipe.score == "error"
    scores = error_scores(scan, cast(AutoencoderScorer, scorer)) if by_error else peak_scores(mean, scan.part)
    block_probability, prevalence = _block_probability(scores, scan.part, calibration.blocks)
    calls, expected = make_calls(found, mean, spread, calibration.calls, voxels)
    labels, defects = tabulate(scan, found.labels, calls, spacing)
    progress("Measuring defects", 1, 1)
    return Findings(
        scan=volume,
        part=scan.part,
        labels=labels,
        probability=mean,
        uncertainty=spread,
        defects=defects,
        block_scores=scores,
        block_probability=block_probability,
        calibrated_on=calibration.blocks.source,
        expected_defects=expected,
        block_prevalence=prevalence,
        designed_cavities=[cavity.describe(spacing) for cavity in designed],
        air_in_view=air_in_view,
        recipe=recipe,
        pruned_share=pruned_share(posterior) if recipe.method == "laplace" else None,
        references=references.names,
        differences=tuple(unlike),
        backend=account,
    )


def _sound_material(scan: Survey, cavities: list[Cavity], name: str) -> tuple[list[Block], list[Block]]:
    """Blocks to learn from, and tiles to calibrate on."""
    suspects, rng = find_suspects(scan, cavities), np.random.default_rng(0)
    blocks = cut_blocks(scan, suspects, TAUGHT_BLOCKS, rng)
    if not blocks:
        raise InputError(f"{name}: holds too little sound material to learn from or calibrate on")
    return blocks, cut_tiles(scan, suspects, HELD_TILES, rng)


def _designed(cavities: list[Cavity], references: References, volume: Volume) -> list[Cavity]:
    spacing = np.array((volume.spacing or references.spacing) if references.spacing else (1, 1, 1))
    candidates = [cavity for cavity in cavities if references.cavities and cavity.could_be_designed]
    outlines = [cavity.outline(spacing) for cavity in candidates]
    return [candidates[index] for index in pair_up(outlines, list(references.cavities), spacing.max())]


def _refine(
    scan: Survey, mean: np.ndarray, spread: np.ndarray, cavities: list[Cavity], designed: list[Cavity]
) -> None:
    """Add to the detector's maps what the grey values and the surface model know."""
    for cavity in cavities:  # no network is needed to see that these are there
        mean[cavity.box][cavity.mask] = 1
    for cavity in designed:
        wall = dilated(cavity.mask, 2)
        mean[cavity.box][wall] = spread[cavity.box][wall] = 0
    tighten(mean, scan.grey, scan.noise, scan.part)
    for cavity in cavities:
        inside = cavity.mask & scan.part[cavity.box]
        mean[cavity.box][inside], spread[cavity.box][inside] = 1, 0


def _block_probability(scores: np.ndarray, part: np.ndarray, blocks: BlockMap) -> tuple[np.ndarray, float]:
    """Zero for blocks that hold none of the part. Also gives the prevalence assumed among the others."""
    in_part = block_counts(part) > 0
    prevalence = blocks.prevalence_in(scores[in_part])
    return (blocks.probability(scores, prevalence) * in_part).astype(np.float32), prevalence
