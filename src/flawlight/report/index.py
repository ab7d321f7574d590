"""The index of a batch: a row for each scan, which follows that scan's result."""

import json
import warnings
from pathlib import Path, PurePath
from typing import Any

import polars as pl

from flawlight.errors import InputError, readable
from flawlight.io.failures import reading
from flawlight.io.outputs import OutputFolder, locked, write_file
from flawlight.io.tables import path_cell, text_cell
from flawlight.report import result_words, wording
from flawlight.report.page import TEMPLATES

NAMES = ("index.csv", "index.html")

_PATIENCE = 3  # seconds: another result's turn takes far less, and a running batch writes every row itself
_FIGURES = {"verdict": str, "defects": int, "largest_diameter": float, "porosity_percent": float, "unit": str}
_COLUMNS = {"scan": str, **_FIGURES, "reason": str, "folder": str}

Row = dict[str, Any]


def index_folder(path: Path, force: bool) -> OutputFolder:
    """Return the output folder for a batch's index. `force` allows an earlier one to be replaced."""
    return OutputFolder(path, "index", NAMES, force)


def result_row(folder: Path) -> Row:
    """Return the row for the result that a folder holds now."""
    summary = json.loads((folder / "summary.json").read_bytes())
    row = {"scan": summary["scan"], "reason": " ".join(result_words.causes(summary)), "folder": folder.name}
    return row | {key: summary[key] for key in _FIGURES}


def error_row(scan: Path, message: str) -> Row:
    """Return the row for a scan that could not be inspected."""
    return dict.fromkeys(_COLUMNS) | {"scan": str(scan), "verdict": "error", "reason": readable(message)}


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


def refresh_index(folder: Path) -> None:
    """Bring one result's row up to date, if its folder is one of a batch.

    The result is safe by then, so an index that cannot be written gives a warning and not an error.
    """
    folder = folder.resolve()
    batch = folder.parent
    if not (batch / ".flawlight-index").is_file():
        return
    try:
        with locked(batch, _PATIENCE):
            with reading(batch / "index.csv", "the batch's index"):
                rows = pl.read_csv((batch / "index.csv").read_bytes(), schema=pl.Schema(_COLUMNS)).to_dicts()
            own = result_row(folder)
            if (place := _place_of(own, rows)) is not None:
                rows[place] = own
                for name, content in index_files(rows).items():
                    write_file(batch / name, content)
    except InputError as error:
        warnings.warn(f"The batch's index is out of date for {folder.name}. {error}", stacklevel=2)


def _place_of(own: Row, rows: list[Row]) -> int | None:
    """Return which row is a result's: its folder's, or else that of its scan's error."""
    name = PurePath(readable(own["scan"])).name
    places = [place for place, row in enumerate(rows) if row["folder"] == path_cell(own["folder"])] or [
        place for place, row in enumerate(rows) if not row["folder"] and PurePath(row["scan"]).name == name
    ]
    return places[0] if places else None
