"""Train one model on one split and score its blocks.

A run holds flat arrays with one entry for each block, under names such as `test/peak` and `test/sizes`.
"""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from flawlight.arrays.blocks import BLOCK, block_counts, by_block
from flawlight.arrays.boxes import coarser, tiles, whole
from flawlight.arrays.morphology import eroded
from flawlight.learn import Posterior, pruned_share
from flawlight.progress import Progress
from flawlight.report.inspection import Inspection
from flawlight.stats.matching import real_calls
from flawlight.studies.keeping import Run
from flawlight.studies.splits import Example, Split
from flawlight.tiles.work import temporary_work
from flawlight.volumes.detectors.autoencoder import AutoencoderScorer
from flawlight.volumes.detectors.choosing import train
from flawlight.volumes.fit import fit
from flawlight.volumes.inspect import inspect
from flawlight.volumes.propose.block_scores import peak_scores
from flawlight.volumes.recipe import Recipe
from flawlight.volumes.training.crops import Crop, cut_crops
from flawlight.volumes.training.pieces import TAUGHT_CROPS
from flawlight.volumes.training.suspects import find_suspects

_TILE = 128


def run_autoencoder(recipe: Recipe, split: Split, progress: Progress, on_residuals: bool = False) -> Run:
    """Train an autoencoder on a `split`, and return its own scores, without the help that `inspect` adds.

    `on_residuals`, it is shown only how far each voxel lies outside the expected band. The score `input` is a
    control with no autoencoder: the log of each block's mean square.
    """

    def shown(levelled: np.ndarray, floor: np.ndarray) -> np.ndarray:
        return levelled - levelled.clip(np.minimum(floor, 0), 0) if on_residuals else levelled

    crops, start = _training_blocks(split.training, recipe.seed), time.perf_counter()
    crops = [replace(crop, residual=shown(crop.residual, crop.floor)) for crop in crops]
    recipe, posterior = train(crops, recipe, progress)
    facts, scorer = _facts(recipe, posterior, start), AutoencoderScorer(posterior, recipe)

    def score(example: Example) -> Run:
        scan = example.view
        mean, errors = np.zeros(scan.shape, np.float32), np.empty((2, *block_counts(scan.part).shape))
        for box in tiles(scan.shape, _TILE):
            view = scan[box]
            values = shown(view.levelled(), floor := view.floor())
            if not on_residuals:
                mean[box] = scorer.maps(values, floor, view.part, whole(view.shape))[0] * view.part
            squares = by_block(values.astype(float) ** 2, np.mean)
            errors[:, *coarser(box, BLOCK)] = scorer.block_errors(values), np.log(squares + 1e-12)
        return {"peak": peak_scores(mean, scan.part), "error": errors[0], "input": errors[1]}

    return _scored(split, score) | facts


def run_detector(recipe: Recipe, split: Split, progress: Progress) -> Run:
    """Return the scores that `fit` with no labels and then `inspect` give on a `split`."""
    scans, start = (example.view.scan for example in split.training), time.perf_counter()
    model = fit(scans, recipe, temporary_work(progress=progress), [None] * len(split.training))
    facts = _facts(recipe, model.posterior, start)

    def score(example: Example) -> Run:
        scan = replace(example.view.scan, work=temporary_work())  # its own work keeps the last model's scores
        found = Inspection(**vars(inspect(scan, model, recipe)))
        return {
            "peak": found.found.block_scores,
            "probability": found.block_probability,
            "prevalence": np.full(found.found.block_scores.shape, found.block_prevalence),
            "calls": found.defects["probability"].to_numpy(),
            "real_calls": real_calls(found.defects["id"].to_numpy(), found.labels, example.truth),
        }

    return _scored(split, score) | facts


def _training_blocks(examples: list[Example], seed: int) -> list[Crop]:
    rng, blocks = np.random.default_rng(seed), []
    for scan in (example.view for example in examples):
        blocks += cut_crops(scan, find_suspects(scan), TAUGHT_CROPS // len(examples) + 1, rng)
    return blocks


def _scored(split: Split, score: Callable[[Example], Run]) -> Run:
    run: Run = {}
    for group, examples in (
        ("training", split.training[:4]),
        ("calibration", split.calibration),
        ("test", split.test),
    ):
        parts = [score(one) | _truth(one) for one in examples]
        run |= {
            f"{group}/{name}": np.concatenate([part[name].ravel() for part in parts]) for name in parts[0]
        }
    return run


def _truth(example: Example) -> Run:
    """A block is interior if neither the surface nor its blur reaches it."""
    part = example.view.part
    interior = block_counts(eroded(part, 2)) == BLOCK**3
    return {"sizes": block_counts(example.truth), "in_part": block_counts(part) > 0, "interior": interior}


def _facts(recipe: Recipe, posterior: Posterior, start: float) -> Run:
    (state,) = posterior.draws(1)
    fixed = ("keep", "unit", "spread", "_extra_state")
    learnt = [value for name, value in state.items() if name.split(".")[-1] not in fixed]
    return {
        "parameters": np.array(sum(value.numel() for value in learnt)),
        "pruned_share": np.array(pruned_share(posterior) if recipe.method == "laplace" else 0.0),
        "training_seconds": np.array(round(time.perf_counter() - start, 1)),
    }
