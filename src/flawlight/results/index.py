"""The index of a batch: a row for each scan, which follows that scan's result."""

from collections.abc import Callable
from typing import Any

import polars as pl

from flawlight.errors import readable
from flawlight.io.tables import path_cell, text_cell
from flawlight.results.control import measurement_dfq, measurement_table
from flawlight.wording import Entry

NAMES = ("index.csv", "index.html", "index-rules.csv", "index.dfq")

_FIGURES = {"verdict": str, "defects": int, "largest_diameter": float, "porosity_percent": float, "unit": str}
_MARKS = ("serial", "build", "inspected_at")
_COLUMNS = {"scan": str, **_FIGURES, "reason": str, "folder": str, **dict.fromkeys(_MARKS, str)}

Row = dict[str, Any]
IndexPage = Callable[[list[Row]], str]


def causes(summary: Entry) -> list[str]:
    """Return just the reasons that decide a verdict. What is merely in doubt does not reject a part."""
    failures = sum(check["outcome"] == "reject" for check in summary["rules"])
    return summary["reasons"][: failures or None]


def result_row(scan: str, folder: str, summary: Entry) -> Row:
    """Return the row for a `scan` whose result has this `summary`, and lies in the `folder` of this name."""
    reasons = causes(summary) if summary.get("verdict") else ()
    return {"scan": scan, "reason": " ".join(reasons), "folder": folder, "summary": summary} | {
        key: summary.get(key) for key in (*_FIGURES, *_MARKS)
    }


def error_row(scan: str, message: str) -> Row:
    """Return the row for a `scan` that has no verdict, for the reason in this `message`."""
    return dict.fromkeys([*_COLUMNS, "summary"]) | {
        "scan": scan,
        "verdict": "error",
        "reason": readable(message),
    }


def as_cells(rows: list[Row]) -> list[Row]:
    """Return the `rows` with their text as a spreadsheet can hold it."""
    return [
        row
        | {
            "scan": path_cell(row["scan"]),
            "folder": row["folder"] and path_cell(row["folder"]),
            "reason": text_cell(row["reason"] or ""),
            **{key: row[key] and text_cell(row[key]) for key in ("serial", "build")},
        }
        for row in rows
    ]


def index_files(rows: list[Row], page: IndexPage, name: str) -> dict[str, bytes]:
    """Return what each file of the index holds, for the batch of this `name` with these `rows`."""
    table = pl.DataFrame(
        [{key: row[key] for key in _COLUMNS} for row in as_cells(rows)], _COLUMNS
    ).write_csv()
    contents = table, page(rows), measurement_table(rows), measurement_dfq(rows, readable(name))
    return {file: content.encode() for file, content in zip(NAMES, contents, strict=True)}
