"""The first paper's Tables 1 and 2 and Figures 3, 4 and 6."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import polars as pl

from flawlight.io.outputs import OutputFolder
from flawlight.io.tables import write_csv
from flawlight.progress import Progress, silent
from flawlight.studies.autoencoder_page import DETECTORS, NAMES, write_page
from flawlight.studies.autoencoder_plots import METHODS, MODELS
from flawlight.studies.keeping import Run, kept, runs_folder
from flawlight.studies.measures import Measured, interior_blocks, measure
from flawlight.studies.runs import run_autoencoder, run_detector
from flawlight.studies.splits import Split, folder_split, labelled_files, simulated_split
from flawlight.volumes.recipe import Recipe

_DRAWS = 4  # as many as an ensemble has members
_SEEDS_FOR_THE_REST = 2  # for the methods and the detectors of which the paper claims nothing


def run_study(
    out: Path,
    *,
    data: Path | None = None,
    seeds: int = 6,
    quick: bool = False,
    variational: bool = False,
    force: bool = False,
    progress: Progress = silent,
) -> Path:
    """Train and score every autoencoder by every method, and write results.csv, the plots and a page.

    Args:
        out: The folder to write. It keeps each finished run, so that a later call resumes.
        data: A folder with scans/ and masks/. By default, scans are simulated.
        seeds: How many times to repeat the runs that the paper's claims need.
        quick: Whether to train only briefly.
        variational: Whether the latent spaces are variational.
        force: Whether to replace an earlier study.
        progress: Told how much is done.

    Returns:
        The page's path.
    """
    folder = OutputFolder(out, "study", NAMES, force)
    folder.check()
    pairs = labelled_files(data) if data else []
    cache_folder = runs_folder(out, quick, variational, _stamps(pairs))
    claimed = [(model, method, way) for model in MODELS for method in METHODS[:2] for way in (False, True)]
    rest = [(model, method, False) for model in MODELS for method in METHODS[2:]]
    rest += [(*pair, False) for pair in DETECTORS.items()]
    plan = [claimed + rest * (seed < _SEEDS_FOR_THE_REST) for seed in range(seeds)]
    results: list[Measured] = []
    for seed, cells in enumerate(plan):
        split = cache(partial(folder_split, pairs, seed) if pairs else partial(simulated_split, seed, quick))
        for index, (model, method, on_residuals) in enumerate(cells):
            progress("Models", sum(map(len, plan[:seed])) + index, sum(map(len, plan)))
            recipe = _recipe(model, method, seed, quick, variational)
            file = cache_folder / f"{model}-{method}{'-residuals' * on_residuals}-{seed}.npz"
            run = kept(file, partial(_run, recipe, split, progress, on_residuals))
            results += _rows(run, recipe, on_residuals, model=model, method=method, seed=seed)
    with folder.writing() as staging:
        table = pl.DataFrame([result.row for result in results], infer_schema_length=None)
        write_csv(staging / "results.csv", table, float_precision=5)
        write_page(staging, table, results, data=data, quick=quick, variational=variational)
    return out / "report.html"


def _recipe(model: str, method: str, seed: int, quick: bool, variational: bool) -> Recipe:
    if model in DETECTORS:
        detector = "network" if model == "default" else model
        return Recipe.model_validate({"detector": detector, "seed": seed, "steps": 200 if quick else None})
    choices = {"detector": model, "method": method, "seed": seed, "variational": variational, "draws": _DRAWS}
    return Recipe.model_validate(choices | {"steps": 24 if quick else None})


def _run(recipe: Recipe, split: Callable[[], Split], progress: Progress, on_residuals: bool) -> Run:
    if recipe.is_autoencoder:
        return run_autoencoder(recipe, split(), progress, on_residuals)
    return run_detector(recipe, split(), progress)


def _rows(run: Run, recipe: Recipe, on_residuals: bool, **names: Any) -> list[Measured]:
    if not recipe.is_autoencoder:
        return [measure(run, "peak", labelled, **names) for labelled in (True, False)]
    if on_residuals:
        return [measure(run, "error", True, named="residual error", **names)]
    rows, inside = [measure(run, score, True, **names) for score in ("error", "peak")], interior_blocks(run)
    if all(
        inside[f"{group}/sizes"].size for group in ("training", "calibration", "test")
    ):  # thin parts have none
        rows.insert(1, measure(inside, "error", True, named="interior error", **names))
    return rows


def _stamps(pairs: list[tuple[Path, Path]]) -> list[tuple[str, int, int]]:
    files = [file for pair in pairs for path in pair for file in (path, *sorted(path.rglob("*")))]
    return [(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
