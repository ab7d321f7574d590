"""The Deep SVDD study's table, plots and page."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from flawlight.studies.pages import COLOURS, write_study

NAMES = ("figure-5.png", "results.csv", "report.html")

# AUC and AUC* as the paper prints them.
_PAPER = {
    ("MNIST", "DNN", 8): (85.854, 86.754),
    ("MNIST", "QHDNN", 8): (87.116, 87.116),
    ("MNIST", "DNN", 16): (86.273, 86.588),
    ("MNIST", "QHDNN", 16): (88.237, 88.237),
    ("Fashion-MNIST", "DNN", 8): (86.032, 86.725),
    ("Fashion-MNIST", "QHDNN", 8): (87.591, 88.132),
    ("Fashion-MNIST", "DNN", 16): (88.201, 88.292),
    ("Fashion-MNIST", "QHDNN", 16): (88.186, 89.414),
}
_SWEEPS = {
    "ansatz": "(a) ansatz",
    "depth": "(b) depth",
    "training_images": "(c) training images",
    "epochs": "(d) epochs",
}
_MODEL = ("dataset", "network", "qubits")
_CLEAR = 0.5  # points of AUC


def write_page(folder: Path, results: pl.DataFrame, quick: bool) -> None:
    """Write the study's plot and page from its table of runs."""
    main, sweeps = results.filter(experiment="table-1"), results.filter(pl.col("experiment") != "table-1")
    by_seed = _means(main, *_MODEL, "seed")
    by_epochs = _means(results.filter(experiment="epochs"), *_MODEL, "epochs")
    rows = []
    for (dataset, network, qubits), group in by_seed.group_by(_MODEL, maintain_order=True):
        tried = by_epochs.filter(dataset=dataset, network=network, qubits=qubits)
        rows.append(
            group.row(0, named=True)
            | {
                "auc": group["auc"].mean(),
                "sd": group["auc"].std(),
                "paper": None if quick else _PAPER.get((dataset, network, qubits)),
            }
            | {
                "best": tried.sort("auc").row(-1, named=True) if len(tried) else None,
                "tenth": tried.filter(epochs=10)["auc"].mean(),
            }
        )
    write_study(
        folder,
        "deep_svdd.html",
        {"figure-5": _figure(sweeps)},
        title="Hybrid Deep SVDD",
        quick=quick,
        rows=rows,
        comparisons=comparisons(by_seed),
        placements=_means(
            results.filter(experiment="placement"), "dataset", "qubits", "placement"
        ).to_dicts(),
        objectives=_means(results.filter(experiment="objective"), *_MODEL, "objective")
        .pivot("objective", values="auc")
        .to_dicts(),
        seeds=main["seed"].n_unique(),
        classes=main["class"].n_unique(),
        images=main["test_images"].max(),
        sweep_images=sweeps["test_images"].max(),
    )


def comparisons(by_seed: pl.DataFrame) -> list[dict[str, Any]]:
    """Compare the circuit with each control. A difference counts if it is clear and every seed agrees."""
    found = []
    for (dataset, qubits), group in by_seed.filter(pl.col("qubits") > 0).group_by(
        "dataset", "qubits", maintain_order=True
    ):
        for control in ("DNN", "no circuit"):
            gains = (group.filter(network="QHDNN")["auc"] - group.filter(network=control)["auc"]).to_numpy()
            clear = abs(gains.mean()) >= _CLEAR and abs(np.sign(gains).sum()) == len(gains)
            outcome = ("better" if gains.mean() > 0 else "worse") if clear else "no clear difference"
            outcome = outcome if len(gains) > 1 else "not known from one seed"
            found.append(
                {
                    "dataset": dataset,
                    "qubits": qubits,
                    "control": control,
                    "gain": gains.mean(),
                    "outcome": outcome,
                }
            )
    return found


def _means(results: pl.DataFrame, *by: str) -> pl.DataFrame:
    return results.group_by(by, maintain_order=True).agg(pl.col("auc").mean())


def _figure(sweeps: pl.DataFrame) -> Figure:
    figure, widest = Figure((11, 6), layout="constrained"), sweeps.filter(qubits=sweeps["qubits"].max())
    for axes, (name, title) in zip(figure.subplots(2, 2).flat, _SWEEPS.items(), strict=True):
        _sweep(axes, _means(widest.filter(experiment=name), "dataset", "network", name), name)
        axes.set(title=title, ylabel="AUC (%)")
        axes.grid(alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    return figure


def _sweep(axes: Axes, means: pl.DataFrame, name: str) -> None:
    colours = dict(zip(means["dataset"].unique(maintain_order=True), COLOURS, strict=False))
    for (dataset, network), line in means.group_by("dataset", "network", maintain_order=True):
        style = "o" if name == "ansatz" else "o-" if network == "QHDNN" else "s--"
        axes.plot(
            line[name].to_list(),
            line["auc"],
            style,
            color=colours.get(dataset),
            label=f"{dataset}, {network}",
        )
        axes.set_xticks(line[name].to_list())
