"""The autoencoder study's tables, claims and page."""

from pathlib import Path
from typing import Any

import polars as pl

from flawlight.studies.autoencoder_plots import (
    METHODS,
    MODELS,
    ece_by_model,
    metrics_by_method,
    reliability_diagrams,
)
from flawlight.studies.measures import Measured
from flawlight.studies.pages import write_study

DETECTORS = {"default": "bayesian", "contrast": "none"}
NAMES = ("figure-3.png", "figure-4.png", "figure-6.png", "reliability.png", "results.csv", "report.html")

_COLUMNS = ("precision", "recall", "f1", "ece_raw", "ece", "sda", "luda", "auroc")

# Precision, recall, F1, ECE, SDA and LuDA as the paper prints them in its Tables 1 and 2.
_PAPER = {
    ("FNN", "point"): (0.7409, 0.7147, 0.7229, 0.257, 4, 22),
    ("FNN", "bayesian"): (0.7168, 0.7103, 0.7135, 0.221, 4, 15),
    ("QFNN", "point"): (0.7395, 0.7178, 0.7284, 0.251, 4, 17),
    ("QFNN", "bayesian"): (0.7289, 0.7165, 0.7226, 0.217, 4, 17),
    ("3D-CNN", "point"): (0.7635, 0.7497, 0.7565, 0.239, 4, 14),
    ("3D-CNN", "bayesian"): (0.7398, 0.7286, 0.7341, 0.209, 4, 14),
    ("3D-QCNN", "point"): (0.7549, 0.7412, 0.7479, 0.242, 4, 15),
    ("3D-QCNN", "bayesian"): (0.7313, 0.7237, 0.7274, 0.224, 4, 17),
}

# Each claim: the figure, and which rows the paper says have more of it than which.
_POINT, _BAYES = pl.col("method") == "point", pl.col("method") == "bayesian"
_MODEL = pl.col("model")
_CLAIMS = (
    ("Bayesian learning lowers ECE, before calibration", "ece_raw", _POINT, _BAYES),
    ("Bayesian learning lowers ECE, after calibration", "ece", _POINT, _BAYES),
    ("Orthogonality raises the feed-forward network's F1", "f1", _MODEL == "QFNN", _MODEL == "FNN"),
    (
        "Convolution has a higher F1 than feed-forward",
        "f1",
        _MODEL.is_in(MODELS[2:]),
        _MODEL.is_in(MODELS[:2]),
    ),
)
_LEAST = {"ece_raw": 0.005, "ece": 0.005, "f1": 0.01}  # smaller differences matter to nobody


def claims(table: pl.DataFrame) -> list[dict[str, Any]]:
    """Return whether each of the paper's claims held in a table of runs. Every seed must agree."""
    rows = table.filter(_MODEL.is_in(MODELS), _POINT | _BAYES)
    found = []
    for text, figure, more, less in _CLAIMS:
        for score in ("error", "peak"):
            gain = pl.col(figure).filter(more).mean() - pl.col(figure).filter(less).mean()
            gains = rows.filter(score=score).group_by("seed").agg(gain)[figure].to_numpy()
            clear = (gains.min() > 0 or gains.max() < 0) and abs(gains.mean()) >= _LEAST[figure]
            outcome = ("held" if gains.mean() > 0 else "reversed") if clear else "no clear difference"
            outcome = outcome if len(gains) > 1 else "needs more seeds"
            found.append({"text": text, "score": score, "gain": gains.mean(), "outcome": outcome})
    return found


def summarised(table: pl.DataFrame) -> list[dict[str, Any]]:
    """Return a row of text for each model and method: the mean and the standard deviation over seeds."""
    rows = []
    for keys, group in table.group_by("model", "method", "score", "calibration", maintain_order=True):
        row = dict(zip(("model", "method", "score", "calibration"), keys, strict=True))
        for name in (*_COLUMNS, "ece_balanced", "ece_calls", "pruned_share"):
            values, digits = group[name].drop_nulls().to_numpy(), 0 if name in ("sda", "luda") else 3
            spread = f" ± {values.std(ddof=1):.{digits}f}" if len(values) > 1 else ""
            row[name] = f"{values.mean():.{digits}f}{spread}" if len(values) else "–"
        rows.append(row | {"parameters": group["parameters"][0], "paper": _PAPER.get((keys[0], keys[1]))})
    return rows


def write_page(folder: Path, table: pl.DataFrame, results: list[Measured], **settings: Any) -> None:
    """Write the study's plots and page into `folder`, from its `table` and its `results`."""
    figures = {
        "figure-3": metrics_by_method(table, MODELS[:2]),
        "figure-4": ece_by_model(table),
        "figure-6": metrics_by_method(table, MODELS[2:]),
        "reliability": reliability_diagrams(results),
    }
    write_study(
        folder,
        "autoencoders.html",
        figures,
        title="Autoencoder study",
        rows=summarised(table),
        claims=claims(table),
        columns=_COLUMNS,
        models=MODELS,
        methods=METHODS,
        seeds=table["seed"].n_unique(),
        share=table["anomalous_share"].mean(),
        blocks=table["count"][0],
        **settings,
    )
