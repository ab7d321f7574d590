"""The index of a batch: a row for each scan, which follows that scan's result."""

from typing import Any

import polars as pl

from flawlight.errors import readable
from flawlight.io.tables import path_cell, text_cell
from flawlight.report import result_words, wording
from flawlight.report.page import TEMPLATES

NAMES = ("index.csv", "index.html")

_FIGURES = {"verdict": str, "defects": int, "largest_diameter": float, "porosity_percent": float, "unit": str}
_COLUMNS = {"scan": str, **_FIGURES, "reason": str, "folder": str}

Row = dict[str, Any]


def result_row(scan: str, folder: str, summary: wording.Entry) -> Row:
    """Return the row for a `scan` whose result has this `summary`, and lies in the `folder` of this name."""
    reasons = result_words.causes(summary) if summary.get("verdict") else ()
    return {"scan": scan, "reason": " ".join(reasons), "folder": folder} | {
        key: summary.get(key) for key in _FIGURES
    }


def error_row(scan: str, message: str) -> Row:
    """Return the row for a `scan` that has no verdict, for the reason in this `message`."""
    return dict.fromkeys(_COLUMNS) | {"scan": scan, "verdict": "error", "reason": readable(message)}


def index_files(rows: list[Row]) -> dict[str, bytes]:
    """Return what the index's files hold."""
    cells = [
        row
        | {
            "scan": path_cell(row["scan"]),
            "folder": row["folder"] and path_cell(row["folder"]),
            "reason": text_cell(row["reason"] or ""),
        }
        for row in rows
    ]
    verdicts = [row["verdict"] for row in rows]
    page = TEMPLATES.get_template("index.html").render(
        title=wording.count(len(rows), "scan"),
        rows=cells,
        counts={name: verdicts.count(name) for name in wording.SEVERITY if name in verdicts},
    )
    return {"index.html": page.encode(), "index.csv": pl.DataFrame(cells, _COLUMNS).write_csv().encode()}
