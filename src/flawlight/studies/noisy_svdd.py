"""The second paper's run under noise, and its idea that measurement regularises."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from sklearn.metrics import roc_auc_score
from torch import Tensor

from flawlight.backends import Backend
from flawlight.backends.native import check_width
from flawlight.images.device_fit import CENTRE_IMAGES, fit_device
from flawlight.images.mitigation import REFERENCES, device_distances, typical_input
from flawlight.images.recipe import SvddRecipe
from flawlight.images.svdd import distances, networks_of, train_svdd
from flawlight.io.outputs import OutputFolder
from flawlight.io.tables import write_csv
from flawlight.nn import on_backend
from flawlight.nn.svdd import HeadedNetwork
from flawlight.progress import Progress, silent
from flawlight.stats.conformal import USUAL_RATE, Conformal, samples_needed, supported_rate
from flawlight.studies.digits import Digits, load_digits, svdd_inputs
from flawlight.studies.keeping import Run, kept, runs_folder
from flawlight.studies.pages import COLOURS, write_study

TRAINING_SHOTS = 100

_RECIPE = SvddRecipe(method="point")
_TEST_IMAGES = 1000
_HELD_OUT = samples_needed(USUAL_RATE)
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
    """Score the 8-qubit hybrid exactly and on a back end, with each class sound in turn.

    Args:
        out: The folder for results.csv, the plot and report.html.
        backend: Where the circuits run. For "noisy", a model is also trained through the simulated noise.
        data: Folders of IDX files. With none, MNIST and Fashion-MNIST are downloaded.
        quick: Whether to try one class with a barely trained model.
        force: Whether to replace an earlier study.
        progress: Told how many classes are done.

    Returns:
        The page's path.

    Raises:
        InputError: If the folder, the data or the back end cannot be used.
    """
    folder = OutputFolder(out, "study", ("noise.png", "results.csv", "report.html"), force)
    folder.check()
    check_width(backend, _RECIPE.qubits, "the hybrid's circuit")
    plan = [
        (digits, label) for digits in load_digits(data) for label in digits.classes[: 1 if quick else None]
    ]
    each = 4 if quick else 30  # sound test images for the back end, and as many others
    rows: list[dict] = []
    backend.expect((4 * each + REFERENCES + CENTRE_IMAGES + _HELD_OUT) * len(plan), 4 * len(plan))
    for digits, label in plan:
        progress("Classes", len(rows), len(plan))
        cache = runs_folder(out, quick, backend.name, backend.shots, *digits.checksums)
        run = kept(cache / f"{label}-scored.npz", partial(_scored_there, digits, label, quick, backend, each))
        if backend.name == "noisy":
            run |= kept(
                cache / f"{label}-noise.npz", partial(_through_noise, digits, label, quick, backend, each)
            )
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
            "held_out": _HELD_OUT,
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


class _Trained(NamedTuple):
    networks: list[HeadedNetwork]
    sound: Tensor
    held: Tensor
    test: Tensor
    flawed: np.ndarray

    def few(self, each: int) -> tuple[Tensor, np.ndarray]:
        """Return the first sound test images and as many others, and which of them are the others."""
        chosen = np.concatenate([np.flatnonzero(self.flawed == kind)[:each] for kind in (False, True)])
        return self.test[chosen], self.flawed[chosen]

    def exact_auc(self) -> np.ndarray:
        """Return the AUC of exact scores on all the test images."""
        return _auc(self.flawed, distances(self.networks, self.test)[0])


def _trained(digits: Digits, label: int, quick: bool, **options: Any) -> _Trained:
    images, test = digits.sound(label, (8 if quick else 300) + _HELD_OUT, 0), digits.test[:_TEST_IMAGES]
    count = len(images) - min(_HELD_OUT, len(images) // 2)
    sound, others = svdd_inputs(images[:count], np.concatenate([test, images[count:]]))
    recipe = _RECIPE.model_copy(update={"epochs": 1 if quick else 10, **options})
    networks = networks_of(train_svdd(sound, recipe, label), recipe, sound.shape[1:])
    flawed = digits.test_labels[:_TEST_IMAGES] != label
    return _Trained(networks, sound, others[len(test) :], others[: len(test)], flawed)


def _scored_there(digits: Digits, label: int, quick: bool, backend: Backend, each: int) -> Run:
    model = _trained(digits, label, quick)
    (network,), (test, flawed) = model.networks, model.few(each)
    typical = typical_input(network, model.sound)
    with on_backend(network, backend):
        raw, corrected = device_distances([network], test, typical)[:, 0]
    (exact,) = distances([network], test)
    auc, false_alarms = _fitted_there(model, backend, each)
    return {
        "auc_exact": _auc(flawed, exact),
        "auc_backend": auc,
        "false_alarms": false_alarms,
        "false_alarms_exact": _flagged(distances([network], model.held)[0], exact[~flawed]),
        "auc_corrected": _auc(flawed, corrected),
        "auc_uncorrected": _auc(flawed, raw),
        "auc_trained_exact": model.exact_auc(),
    }


def _through_noise(digits: Digits, label: int, quick: bool, backend: Backend, each: int) -> Run:
    return {"auc_through_noise": _fitted_there(_trained(digits, label, quick, noise=True), backend, each)[0]}


def _fitted_there(model: _Trained, backend: Backend, each: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the AUC, and the percentage of sound images flagged, with the centre and threshold set there."""
    device, (test, flawed) = fit_device(model.networks, model.sound, model.held, backend), model.few(each)
    with on_backend(model.networks[0], backend):
        (scores,) = device.distances(model.networks, test)
    return _auc(flawed, scores), _flagged(device.sound, scores[~flawed])


def _flagged(held_out: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return the percentage of the scores above the threshold that the held-out ones set."""
    return np.array(
        100 * (scores > Conformal(held_out, supported_rate(None, len(held_out))).threshold).mean()
    )


def _trained_with_shots(digits: Digits, label: int, quick: bool) -> Run:
    return {"auc_trained_with_shots": _trained(digits, label, quick, shots=TRAINING_SHOTS).exact_auc()}


def _auc(flawed: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return np.array(100 * roc_auc_score(flawed, scores))


def _figure(table: pl.DataFrame) -> Figure:
    figure = Figure((10, 4.2), layout="constrained")
    labels = (
        ("scored exactly", f"fitted for and scored on {table['backend'][0]}"),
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
