"""How small a defect a model finds."""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from flawlight.errors import InputError
from flawlight.io import Volume
from flawlight.io.outputs import OutputFolder
from flawlight.io.tables import write_csv
from flawlight.progress import Progress
from flawlight.stats.pod import Pod
from flawlight.tiles.work import temporary_work
from flawlight.volumes.inspect import inspect
from flawlight.volumes.model import Model
from flawlight.volumes.nominal.designed import as_designed
from flawlight.volumes.scan.prepare import prepare
from flawlight.volumes.validation.trials import Trials, implanted_trials, labelled_trials

Page = Callable[[Pod, dict[str, Any]], str]

_IMPLANTS, _MOST_ROUNDS = 400, 40


def pod_folder(path: str | os.PathLike[str], force: bool) -> OutputFolder:
    """Return the output folder for a POD curve at `path`. `force` allows an earlier one to be replaced."""
    return OutputFolder(Path(path), "pod", ("trials.csv", "report.html", "summary.json"), force)


@dataclass(frozen=True)
class PodResult:
    """What `VolumeDetector.pod` returns: the probability of detection against size."""

    curve: Pod
    summary: dict[str, Any]
    """With `a50`, `a90` and `a90_95`, in the scans' unit."""
    page: Page = field(repr=False)
    """Draws the curve and the summary as HTML."""

    def save(self, folder: str | os.PathLike[str], *, force: bool = False) -> Path:
        """Write the trials, the summary and a page that shows the curve.

        Args:
            folder: Where to write them.
            force: Whether to replace an earlier curve there.

        Returns:
            The page's path.

        Raises:
            InputError: If the folder cannot be written, or holds a result that may not be replaced.
        """
        with pod_folder(folder, force).writing() as staging:
            trials = {"equivalent_diameter": np.exp(self.curve.logs), "found": self.curve.hits}
            write_csv(staging / "trials.csv", pl.DataFrame(trials))
            (staging / "report.html").write_text(
                self.page(self.curve, self.summary), encoding="utf-8", errors="replace"
            )
            (staging / "summary.json").write_text(json.dumps(self.summary, indent=2) + "\n", encoding="utf-8")
        return Path(folder) / "report.html"


def measure_pod(
    model: Model, volumes: Sequence[Volume], truths: Sequence[Volume] | None, seed: int, progress: Progress
) -> tuple[Pod, dict[str, Any]]:
    """Find how the probability that a model detects a defect depends on its size, as a curve and a summary.

    Args:
        model: The model to test.
        volumes: Scans like those that it was fitted on.
        truths: A mask of the defects in each scan, or None to implant about 400 voids.
        seed: Decides the implants.
        progress: Told each stage's name, and how much of it is done.

    Raises:
        InputError: If a scan is unlike the model's references, or the trials give no curve.
    """
    if len({volume.spacing is None for volume in volumes}) != 1:
        raise InputError("pod needs at least one scan, and a voxel size for all of them or for none")
    trials: Trials = []
    rng = np.random.default_rng([seed, 2])

    for index, volume in enumerate(volumes):
        progress("Scans", index, len(volumes))
        scan, design = as_designed(prepare(volume, temporary_work()), model.references, model.nominal)
        if unlike := model.references.differences(scan):
            raise InputError(
                f"{volume.name}: is unlike the model's reference scans ({'; '.join(unlike)}); fit on "
                "scans like it"
            )
        result, wanted = (
            inspect(scan, model, model.recipe, design=design),
            _IMPLANTS * (index + 1) // len(volumes),
        )
        if truths:
            trials += labelled_trials(result, truths[index])
        for _ in range(0 if truths else _MOST_ROUNDS):
            progress("Implants", len(trials), _IMPLANTS)
            trials += implanted_trials(result, rng)
            if len(trials) >= wanted:
                break
    sizes, hits = np.array(trials).reshape(-1, 2).T
    pod = Pod.fit(sizes, hits > 0)
    summary = {
        "format_version": 1,
        "method": (
            "Hit/miss logistic regression on the logarithm of size, "
            "with a one-sided 95 % profile-likelihood bound"
        ),
        "model_assisted": not truths,
        "unit": "mm" if volume.spacing else "voxel",
        "a50": pod.size_at(0.5),
        "a90": pod.size_at(0.9),
        "a90_95": pod.bound(0.9),
        "a90_95_wald": pod.wald_bound(0.9),
        "trials": len(hits),
        "hits": int(hits.sum()),
        "scans": [volume.name for volume in volumes],
        "model_sha256": model.checksum,
    }
    return pod, summary
