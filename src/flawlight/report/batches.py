"""The page that sets batches side by side."""

from typing import Any

import numpy as np
import polars as pl
from markupsafe import Markup

from flawlight.report.page import TEMPLATES
from flawlight.report.plots import Plot
from flawlight.wording import BLANK, Entry, figure, listed

_COLOURS = ("#1f83c4", "#D55E00", "#009E73", "#CC79A7", "#E69F00")  # after Okabe and Ito


def comparison_page(parts: pl.DataFrame, batches: pl.DataFrame, summary: Entry) -> str:
    """Return the page for a comparison's tables of `parts` and of `batches`, and its `summary`."""
    names, rows, plots = summary["batches"], [], []
    for (measure, unit), own in batches.group_by("measure", "unit", maintain_order=True):
        cells = {row["batch"]: _cell(row) for row in own.iter_rows(named=True)}
        pairs = [
            f"{one['first']} and {one['second']}"
            for one in summary["differences"]
            if one["measure"] == measure
        ]
        label = measure if unit == "share" else f"{measure} ({unit})"
        rows.append(
            {"label": label, "cells": [cells.get(name, (BLANK, "")) for name in names], "pairs": pairs}
        )
        values = parts.filter(measure=measure).drop_nulls("value")
        if unit != "share" and values["value"].n_unique() > 1:
            plots.append((label, _plot(values, label, unit, names)))
    return TEMPLATES.get_template("batches.html").render(
        title=listed(names),
        summary=summary,
        sizes=[parts.filter(batch=name, measure="porosity").height for name in names],
        findings=difference_sentences(summary["differences"]),
        rows=rows,
        plots=plots,
    )


def difference_sentences(differences: list[dict[str, Any]]) -> list[str]:
    """Return a sentence for each of the `differences` that are beyond chance, or one to say that none is."""
    sentences = []
    for one in differences:
        size, unit, way = abs(one["difference"]), one["unit"], "higher" if one["difference"] > 0 else "lower"
        if unit in ("share", "%"):
            size, unit = size * (100 if unit == "share" else 1), "percentage points"
        change = f"is {figure(size)} {unit} {way} than" if size else "has the median but not the spread of"
        chance = f"p = {one['adjusted_p_value']:.2g}" if one["adjusted_p_value"] >= 0.001 else "p < 0.001"
        sentences.append(f"In “{one['measure']}”, {one['second']} {change} {one['first']} ({chance}).")
    return sentences or ["No difference is beyond chance. That does not show that the batches are alike."]


def _cell(row: Entry) -> tuple[str, str]:
    if not row["parts"]:
        return BLANK, ""
    if row["unit"] == "share":
        return f"{round(row['mean'] * row['parts'])} of {row['parts']}", ""
    median, low, high = (
        f"{row[name]:.3f}" if row["unit"] == "mm" else figure(row[name])
        for name in ("median", "lower_quartile", "upper_quartile")
    )
    return median, f"{low} to {high}"


def _plot(values: pl.DataFrame, label: str, unit: str, names: list[str]) -> Markup:
    """Return a row of points for each batch, with a line at its median."""
    every = values["value"].to_numpy()
    ends = [(every.min() - np.ptp(every) / 20, 0.5 - len(names)), (every.max() + np.ptp(every) / 20, 0.5)]
    plot = Plot(label, ends, (unit, "batch"), ticks={-float(row): str(row + 1) for row in range(len(names))})
    for row, name in enumerate(names):
        if len(own := values.filter(batch=name)["value"].to_numpy()):
            heights = np.linspace(0.25, -0.25, len(own) + 2)[1:-1] - row
            plot.symbols(np.c_[own, heights], np.full(len(own), 10), "●", _COLOURS[row % len(_COLOURS)])
            plot.lines([np.c_[[np.median(own)] * 2, [-row - 0.35, 0.35 - row]]], "currentColor")
    return plot.svg()
