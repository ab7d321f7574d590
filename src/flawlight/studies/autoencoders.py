"""The first paper's Tables 1 and 2 and Figures 3, 4 and 6."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import polars as pl

from flawlight.io.outputs import OutputFolder
from flawlight.io.tables import write_csv
from flawlight.progress import Progress, silent
from flawlight.studies.autoencoder_page import DETECTORS, NAMES, write_page
from flawlight.studies.autoencoder_plots import METHODS, MODELS
from flawlight.studies.keeping import Run, kept, runs_folder
from flawlight.studies.measures import Measured, measure
from flawlight.studies.runs import run_autoencoder, run_detector
from flawlight.studies.splits import Split, folder_split, labelled_files, simulated_split
from flawlight.volumes.recipe import Recipe

_DRAWS = 4  # as many as an ensemble has members


def run_study(
    out: Path,
    *,
    data: Path | None = None,
    seeds: int = 3,
    quick: bool = False,
    variational: bool = False,
    force: bool = False,
    progress: Progress = silent,
) -> Path:
    """Train and score every autoencoder by every method, and write results.csv, the plots and a page.

    Args:
        out: The folder to write. It keeps each finished run, so that a later call resumes.
        data: A folder with scans/ and masks/. By default, scans are simulated.
        seeds: How many times to repeat it.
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
    cells = [(model, method) for model in MODELS for method in METHODS] + list(DETECTORS.items())
    results: list[Measured] = []
    for seed in range(seeds):
        split = cache(partial(folder_split, pairs, seed) if pairs else partial(simulated_split, seed, quick))
        for index, (model, method) in enumerate(cells):
            progress("Models", seed * len(cells) + index, seeds * len(cells))
            recipe = _recipe(model, method, seed, quick, variational)
            run = kept(cache_folder / f"{model}-{method}-{seed}.npz", partial(_run, recipe, split, progress))
            ways = (
                [("error", True), ("peak", True)]
                if recipe.is_autoencoder
                else [("peak", True), ("peak", False)]
            )
            results += [measure(run, *way, model=model, method=method, seed=seed) for way in ways]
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


def _run(recipe: Recipe, split: Callable[[], Split], progress: Progress) -> Run:
    return (run_autoencoder if recipe.is_autoencoder else run_detector)(recipe, split(), progress)


def _stamps(pairs: list[tuple[Path, Path]]) -> list[tuple[str, int, int]]:
    files = [file for pair in pairs for path in pair for file in (path, *sorted(path.rglob("*")))]
    return [(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
