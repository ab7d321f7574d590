"""The Deep SVDD study's table, plots and page."""

from pathlib import Path
from typing import Any

import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from flawlight.studies.claims import Claim
from flawlight.studies.pages import COLOURS, write_study
from flawlight.studies.svdd_runs import CIRCUITS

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
_MATTERS = 0.5  # points of AUC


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
        comparisons=comparisons(main),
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


def comparisons(runs: pl.DataFrame) -> list[dict[str, Any]]:
    """Compare each circuit with each control, in `runs` that are paired by their seed and their class."""
    found = []
    wide = runs.filter(pl.col("qubits") > 0).group_by("dataset", "qubits", maintain_order=True)
    for (dataset, qubits), group in wide:
        by_network = group.sort("seed", "class").partition_by("network", as_dict=True)
        for network in (one for one in CIRCUITS if (one,) in by_network):
            own, seeds = by_network[network,], group["seed"].n_unique()
            gains = [
                (own["auc"] - by_network[control,]["auc"]).to_numpy() for control in ("DNN", "no circuit")
            ]
            found.append(
                {"dataset": dataset, "qubits": qubits, "network": network}
                | own.select("moved", "likeness").mean().row(0, named=True)
                | {"claims": [Claim.of(one.reshape(seeds, -1), _MATTERS) for one in gains]}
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
