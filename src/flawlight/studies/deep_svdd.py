"""The second paper's Table 1, Figure 5 and placement comparison, and the geometric objective."""

from dataclasses import asdict, astuple
from functools import partial
from pathlib import Path

import polars as pl
from sklearn.metrics import roc_auc_score

from flawlight.io.outputs import OutputFolder
from flawlight.io.tables import write_csv
from flawlight.progress import Progress, silent
from flawlight.studies.digits import Digits, load_digits
from flawlight.studies.keeping import Run, kept, runs_folder
from flawlight.studies.svdd_page import NAMES, write_page
from flawlight.studies.svdd_runs import Setting, scores, settings

_SWEEP_IMAGES = 1000


def run_study(
    out: Path,
    *,
    data: list[Path],
    seeds: int = 3,
    quick: bool = False,
    force: bool = False,
    progress: Progress = silent,
) -> Path:
    """Train and score every model of the study, with each class sound in turn.

    Args:
        out: The folder for results.csv, the plot and report.html.
        data: Folders of IDX files. With none, MNIST and Fashion-MNIST are downloaded.
        seeds: How many times Table 1 is repeated.
        quick: Whether to use narrower circuits and fewer classes and images.
        force: Whether to replace an earlier study.
        progress: Told how many runs are done.

    Returns:
        The page's path.

    Raises:
        InputError: If the folder or the data cannot be used.
    """
    folder = OutputFolder(out, "study", NAMES, force)
    folder.check()
    sets, experiments = load_digits(data), settings(quick)
    plan = [
        (experiment, digits, setting, label, seed)
        for experiment, chosen in experiments.items()
        for seed in range(seeds if experiment == "table-1" else 1)
        for digits in sets
        for setting in chosen
        for label in digits.classes[: 2 if quick else None]
    ]
    caches = {digits.name: runs_folder(out, quick, *digits.checksums) for digits in sets}
    rows: list[dict] = []
    for experiment, digits, setting, label, seed in plan:
        progress("Runs", len(rows), len(plan))
        count = None if setting in experiments["table-1"] and not quick else _SWEEP_IMAGES
        name = "-".join(map(str, (*astuple(setting), label, seed)))
        whole = kept(caches[digits.name] / f"{name}.npz", partial(_run, digits, setting, label, seed, count))
        found = whole["scores"]
        found = found if experiment == "table-1" else found[:_SWEEP_IMAGES]
        auc = 100 * roc_auc_score(digits.test_labels[: len(found)] != label, found)
        run = {"class": label, "seed": seed, "test_images": len(found), "auc": auc}
        run |= {name: float(whole[name]) if name in whole else None for name in ("moved", "likeness")}
        rows.append({"experiment": experiment, "dataset": digits.name} | asdict(setting) | run)
    with folder.writing() as staging:
        table = pl.DataFrame(rows, infer_schema_length=None)
        write_csv(staging / "results.csv", table, float_precision=3)
        write_page(staging, table, quick)
    return out / "report.html"


def _run(digits: Digits, setting: Setting, label: int, seed: int, count: int | None) -> Run:
    sound = digits.sound(label, setting.training_images, seed)
    return scores(setting, sound, digits.test[:count], 1000 * seed + label)
