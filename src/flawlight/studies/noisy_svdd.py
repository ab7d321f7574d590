"""The second paper's run under noise, and its idea that measurement regularises."""

from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from sklearn.metrics import roc_auc_score
from torch import Tensor

from flawlight.backends import Backend
from flawlight.backends.native import check_width
from flawlight.images.mitigation import REFERENCES, device_distances, typical_input
from flawlight.images.recipe import SvddRecipe
from flawlight.images.svdd import distances, networks_of, train_svdd
from flawlight.io.outputs import OutputFolder
from flawlight.io.tables import write_csv
from flawlight.nn import on_backend
from flawlight.nn.svdd import DeepSVDD
from flawlight.progress import Progress, silent
from flawlight.studies.digits import Digits, load_digits, svdd_inputs
from flawlight.studies.keeping import Run, kept, runs_folder
from flawlight.studies.pages import COLOURS, write_study

TRAINING_SHOTS = 100

_RECIPE = SvddRecipe(method="point")
_TEST_IMAGES = 1000
_PAIRS = (("auc_exact", "auc_backend"), ("auc_trained_exact", "auc_trained_with_shots"))


def run_study(
    out: Path,
    *,
    backend: Backend,
    data: list[Path],
    quick: bool = False,
    force: bool = False,
    progress: Progress = silent,
) -> Path:
    folder = OutputFolder(out, "study", ("noise.png", "results.csv", "report.html"), force)
    folder.check()
    check_width(backend, _RECIPE.qubits, "the hybrid's circuit")
    plan = [
        (digits, label) for digits in load_digits(data) for label in digits.classes[: 1 if quick else None]
    ]
    each = 4 if quick else 30  # sound test images for the back end, and as many others
    rows: list[dict] = []
    backend.expect((2 * each + REFERENCES) * len(plan), len(plan))
    for digits, label in plan:
        progress("Classes", len(rows), len(plan))
        cache = runs_folder(out, quick, backend.name, backend.shots, *digits.checksums)
        run = kept(cache / f"{label}-scored.npz", partial(_scored_there, digits, label, quick, backend, each))
        run |= kept(cache / f"{label}-shots.npz", partial(_trained_with_shots, digits, label, quick))
        rows.append(
            {"dataset": digits.name, "class": label, "backend": backend.name}
            | {name: float(auc) for name, auc in run.items()}
        )
    table = pl.DataFrame(rows)
    means = []
    for (name,), group in table.group_by("dataset", maintain_order=True):
        gains = [group[second] - group[first] for first, second in _PAIRS]
        errors = [
            None if len(gain) < 2 else gain.to_numpy().std(ddof=1) / np.sqrt(len(gain)) for gain in gains
        ]
        means.append(
            group.mean().row(0, named=True)
            | {"dataset": name, "gains": [gain.mean() for gain in gains], "errors": errors}
        )
    with folder.writing() as staging:
        write_csv(staging / "results.csv", table, float_precision=3)
        facts = {
            "backend": backend,
            "each": each,
            "shots": TRAINING_SHOTS,
            "images": _TEST_IMAGES,
            "quick": quick,
        }
        write_study(
            staging,
            "noisy_svdd.html",
            {"noise": _figure(table)},
            title="Hybrid Deep SVDD under noise",
            rows=means,
            **facts,
        )
    return out / "report.html"


def _trained(
    digits: Digits, label: int, quick: bool, shots: int | None
) -> tuple[list[DeepSVDD], Tensor, Tensor]:
    sound, test = svdd_inputs(digits.sound(label, 8 if quick else 300, 0), digits.test[:_TEST_IMAGES])
    recipe = _RECIPE.model_copy(update={"shots": shots, "epochs": 1 if quick else 10})
    return networks_of(train_svdd(sound, recipe, label), recipe, sound.shape[1:]), sound, test


def _scored_there(digits: Digits, label: int, quick: bool, backend: Backend, each: int) -> Run:
    (networks, sound, test), flawed = (
        _trained(digits, label, quick, None),
        digits.test_labels[:_TEST_IMAGES] != label,
    )
    few = np.concatenate([np.flatnonzero(flawed == kind)[:each] for kind in (False, True)])
    scores, typical = distances(networks, test)[0], typical_input(networks[0], sound)
    with on_backend(networks[0], backend):
        raw, corrected = device_distances(networks, test[few], typical)[:, 0]
    found = {"auc_exact": scores[few], "auc_backend": corrected, "auc_uncorrected": raw}
    aucs = {name: roc_auc_score(flawed[few], one) for name, one in found.items()}
    return {
        name: np.array(100 * auc)
        for name, auc in (aucs | {"auc_trained_exact": roc_auc_score(flawed, scores)}).items()
    }


def _trained_with_shots(digits: Digits, label: int, quick: bool) -> Run:
    networks, _, test = _trained(digits, label, quick, TRAINING_SHOTS)
    auc = roc_auc_score(digits.test_labels[:_TEST_IMAGES] != label, distances(networks, test)[0])
    return {"auc_trained_with_shots": np.array(100 * auc)}


def _figure(table: pl.DataFrame) -> Figure:
    figure = Figure((10, 4.2), layout="constrained")
    labels = (
        ("scored exactly", f"scored on {table['backend'][0]}"),
        ("trained exactly", "trained with shot noise"),
    )
    for axes, (first, second), (across, up) in zip(figure.subplots(1, 2), _PAIRS, labels, strict=True):
        for colour, ((name,), group) in zip(
            COLOURS, table.group_by("dataset", maintain_order=True), strict=False
        ):
            axes.plot(group[first], group[second], "o", color=colour, label=name)
        axes.axline((100, 100), slope=1, color="#999999", linewidth=1)
        axes.set(xlabel=f"AUC {across}", ylabel=f"AUC {up}")
    axes.legend(frameon=False)
    return figure
