"""The four files that show a result's latest revision, and the earlier ones that they replace."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from flawlight.io.outputs import writing
from flawlight.io.tables import text_cell, write_csv
from flawlight.results.batch import follow, is_listed
from flawlight.results.folder import (
    RECORD,
    REPORT,
    SUMMARY,
    TABLE,
    in_revision,
    inspection_folder,
    read_file,
    read_summary,
)
from flawlight.results.issued import set_aside, signed_pdfs
from flawlight.volumes.verdicts.decisions import has_changed

if TYPE_CHECKING:
    from flawlight.results.result import Result

_USERS_TEXT = ("zones", "name", "to")
_UNIT_COLUMN = 11  # where format 1 had it, at the end
SHORT = '<meta name="flawlight" content="short">'
"""Marks a report that has no pictures."""


def write_current(
    staging: Path, summary: dict[str, Any], tables: Mapping[str, pl.DataFrame], page: str
) -> None:
    """Write the summary, the `tables` by their names, and the report."""
    write_tables(staging, tables, summary["unit"])
    write_page(staging, page)
    (staging / SUMMARY).write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")


def write_tables(staging: Path, tables: Mapping[str, pl.DataFrame], unit: str) -> None:
    """Write the `tables` by their names. Their lengths are in this `unit`."""
    for name, table in tables.items():
        for column in (one for one in _USERS_TEXT if table.schema.get(one) == pl.String):
            cells = {text: text_cell(text) for text in table[column].drop_nulls().unique()}
            table = table.with_columns(pl.col(column).replace(cells))
        place = _UNIT_COLUMN if name == TABLE else table.width
        write_csv(
            staging / name,
            table.select(*table.columns[:place], pl.lit(unit).alias("unit"), *table.columns[place:]),
        )


def write_page(staging: Path, page: str) -> None:
    """Write the report's `page` into a `staging` folder."""
    (staging / REPORT).write_text(page, encoding="utf-8", errors="replace")


def shown_revision(folder: Path) -> int:
    """Return the revision that a result's summary, table and report show."""
    revision = read_summary(folder).get("revision", 1)
    return revision if isinstance(revision, int) else 1


def show(folder: Path, result: "Result", record: bytes, more: Mapping[str, bytes]) -> None:
    """Put a loaded `result` in place as the new revision, with a short report and its `record`, in one swap.

    The revision that it replaces is kept. If its full report was never drawn it keeps its summary alone, so
    that each decision does not cost a copy of the table. `more` has further files for the new revision's own
    folder. A signed PDF that no longer holds is set aside.
    """
    summary = result.summary
    lapsed = [name for name, revision in signed_pdfs(folder).items() if has_changed(result.record, revision)]
    with inspection_folder(folder, False).amending(lapsed) as staging:
        set_aside(folder, lapsed, staging)
        (staging / RECORD).write_bytes(record)
        old = shown_revision(folder)
        kept = {
            name: read_file(folder, name) for name in (SUMMARY, REPORT, TABLE) if (folder / name).exists()
        }
        if SHORT.encode() in kept.get(REPORT, b""):
            kept = {SUMMARY: kept[SUMMARY]}
        for revision, files in ((old, kept), (summary["revision"], more)):
            write_in_revision(staging, revision, files)
        page = result.page(summary, is_short=True, in_batch=is_listed(folder))
        write_current(staging, summary, result.tables, page)
    follow(folder, result.index_page)


def write_in_revision(staging: Path, revision: int, files: Mapping[str, bytes]) -> None:
    """Write `files`, by their names, as those of a `revision` in a `staging` folder."""
    for name, content in files.items():
        with writing(path := staging / in_revision(revision, name)):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
