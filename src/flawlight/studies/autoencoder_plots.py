"""The autoencoder study's figures."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from flawlight.stats.metrics import reliability
from flawlight.studies.measures import Measured

MODELS = ("FNN", "QFNN", "3D-CNN", "3D-QCNN")
METHODS = ("point", "bayesian", "dropout", "ensemble", "langevin", "laplace")

_COLOURS = ("#999999", "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00")
_TITLES = {
    "ece_raw": "ECE before calibration ↓",
    "ece": "ECE after ↓",
    "sda": "SDA (voxels) ↓",
    "luda": "LuDA (voxels) ↓",
    "precision": "Precision ↑",
    "recall": "Recall ↑",
    "f1": "F1 ↑",
}
_SCORES = {"error": "reconstruction error", "peak": "peak residual"}


def metrics_by_method(table: pl.DataFrame, models: Sequence[str]) -> Figure:
    """Figures 3 and 6, with one row for each score."""
    figure = Figure((13, 5), layout="constrained")
    for row, (score, label) in zip(figure.subplots(2, len(_TITLES)), _SCORES.items(), strict=True):
        for axes, metric in zip(row, _TITLES, strict=True):
            _bars(axes, table.filter(score=score), metric, models, METHODS)
            axes.set_title(_TITLES[metric], size=9)
        row[0].set_ylabel(label)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=6, frameon=False)
    return figure


def ece_by_model(table: pl.DataFrame) -> Figure:
    """Figure 4."""
    figure = Figure((13, 3.2), layout="constrained")
    cases = [(score, metric) for metric in ("ece_raw", "ece") for score in _SCORES]
    for axes, (score, metric) in zip(figure.subplots(1, 4), cases, strict=True):
        _bars(axes, table.filter(score=score), metric, MODELS, METHODS[:2])
        axes.set_title(f"{_TITLES[metric]}  ({_SCORES[score]})", size=9)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False)
    return figure


def reliability_diagrams(results: list[Measured]) -> Figure:
    """Plot the peak score's probabilities against the seen frequencies, with all seeds pooled.

    Bins of under 10 blocks are left out.
    """
    figure = Figure((13, 5.2), layout="constrained")
    panels = figure.subplots(2, 6, sharex=True, sharey=True)
    for column, model in zip(panels.T, (*MODELS, "default", "contrast"), strict=True):
        source = "labels" if model in MODELS else "implants"
        own = [
            r
            for r in results
            if (r.row["model"], r.row["score"], r.row["calibration"]) == (model, "peak", source)
        ]
        for method, colour in zip((*METHODS, "none"), (*_COLOURS, "black"), strict=True):
            if runs := [result for result in own if result.row["method"] == method]:
                truth = np.concatenate([run.truth for run in runs])
                for axes, field in zip(column, ("raw", "calibrated"), strict=True):
                    counts, stated, seen = reliability(
                        np.concatenate([getattr(run, field) for run in runs]), truth
                    )
                    axes.plot(
                        stated[counts >= 10], seen[counts >= 10], ".-", color=colour, lw=1, label=method
                    )
        for axes, title in zip(column, (f"{model}, raw", f"calibrated on {source}"), strict=True):
            axes.plot([0, 1], [0, 1], ":", color="black", lw=0.8)
            axes.set_title(title, size=9)
            axes.set(aspect="equal", xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
    figure.supxlabel("stated probability", size=10)
    figure.supylabel("share that is anomalous", size=10)
    figure.legend(
        *panels[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=6, frameon=False
    )
    return figure


def _bars(
    axes: Axes, table: pl.DataFrame, metric: str, models: Sequence[str], methods: Sequence[str]
) -> None:
    """The mean over seeds, with the standard deviation as a whisker."""
    width = 0.85 / len(methods)
    for index, method in enumerate(methods):
        groups = [table.filter(model=model, method=method)[metric] for model in models]
        means, spreads = np.array([(group.mean(), group.std()) for group in groups], float).T
        places = np.arange(len(models)) + (index - (len(methods) - 1) / 2) * width
        axes.bar(
            places, means, width, yerr=spreads, color=_COLOURS[index], label=method, error_kw={"lw": 0.8}
        )
    axes.set_xticks(range(len(models)), models)
    axes.set_ylim(0, 1 if metric in ("precision", "recall", "f1") else None)
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
