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
from flawlight.studies.claims import Claim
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

SCORES = ("error", "interior error", "residual error", "peak")

_POINT, _BAYES, _MODEL = pl.col("method") == "point", pl.col("method") == "bayesian", pl.col("model")


def _gain(figure: str, more: pl.Expr, less: pl.Expr) -> pl.Expr:
    return pl.col(figure).filter(more).mean() - pl.col(figure).filter(less).mean()


# Each claim, one seed's difference in its favour, and the least difference that would matter.
_CLAIMS = (
    ("The score beats chance, by AUROC", pl.col("auroc").mean() - 0.5, 0.02),
    (
        "The autoencoder beats its own input, by AUROC",
        (pl.col("auroc") - pl.col("auroc_of_input")).mean(),
        0.02,
    ),
    ("Bayesian learning lowers ECE, before calibration", _gain("ece_raw", _POINT, _BAYES), 0.005),
    ("Bayesian learning lowers ECE, after calibration", _gain("ece", _POINT, _BAYES), 0.005),
    (
        "Orthogonality raises the feed-forward network's F1",
        _gain("f1", _MODEL == "QFNN", _MODEL == "FNN"),
        0.01,
    ),
    (
        "Convolution has a higher F1 than feed-forward",
        _gain("f1", _MODEL.is_in(MODELS[2:]), _MODEL.is_in(MODELS[:2])),
        0.01,
    ),
)


def claims(table: pl.DataFrame) -> dict[str, dict[str, Claim]]:
    """Return each of the paper's claims by each score, from a table of runs that their seeds pair."""
    rows, found = table.filter(_MODEL.is_in(MODELS), _POINT | _BAYES), {}
    for text, gain, least in _CLAIMS:
        gains = rows.group_by("score", "seed").agg(gain=gain).drop_nulls()
        groups = gains.partition_by("score", as_dict=True).items()
        found[text] = {str(score): Claim.of(some["gain"].to_numpy(), least) for (score,), some in groups}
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
        scores=SCORES,
        columns=_COLUMNS,
        models=MODELS,
        methods=METHODS,
        seeds=table["seed"].n_unique(),
        share=table.filter(score="peak")["anomalous_share"].mean(),
        blocks=table["count"][0],
        **settings,
    )
