"""The four files that show a result's latest revision, and the earlier ones that they replace."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl
from jinja2 import Template

from flawlight.io.outputs import writing
from flawlight.io.tables import text_cell, write_csv
from flawlight.results.batch import follow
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
    from flawlight.results.inspection import Inspection

_USERS_TEXT = ("zones", "name", "to")
_UNIT_COLUMN = 11  # where format 1 had it, at the end
_SHORT = '<meta name="flawlight" content="short">'
_SHORT_PAGE = Template(
    """<!doctype html>
<html lang="en"><head><meta charset="utf-8">{{ mark | safe }}
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>{{ scan }} · Flawlight</title>
<style>
body { font: 16px/1.5 system-ui, sans-serif; max-width: 48em; margin: 2em auto; padding: 0 1em; }
h1, p, li { overflow-wrap: anywhere; }
</style></head><body>
<p>Flawlight inspection, revision {{ revision }}</p>
<h1>{{ part ~ ": " if part }}{{ scan }}</h1>
<h2>{{ "Verdict: " ~ verdict if verdict else "No rules were given, so there is no verdict" }}</h2>
<ul>{% for sentence in reasons + notes %}<li>{{ sentence }}</li>{% endfor %}</ul>
<p>Defects: {{ defects }}. Each is listed in defects.csv.</p>
{% if decisions or signatures %}<h2>Decisions</h2><ul>
{% for one in decisions + signatures %}
<li>{{ one.description }}, by {{ one.name }} on {{ one.time[:10] }}{{ ": " ~ one.reason if one.reason }}</li>
{% endfor %}</ul>{% endif %}
{% if format_version < 3 %}
<p>This result holds no grey values to draw. Its first report is revisions/1/report.html.</p>
{% else %}
<p>This page has no pictures yet. Run <code>flawlight report</code> on its folder to draw the full report.</p>
{% endif %}
</body></html>
""",
    autoescape=True,
)


def short_page(summary: dict[str, Any]) -> str:
    """Return a report without pictures, which is quick enough to write after each decision."""
    return _SHORT_PAGE.render(summary, mark=_SHORT)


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


def show(folder: Path, result: "Inspection", record: bytes, more: Mapping[str, bytes]) -> None:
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
        if _SHORT.encode() in kept.get(REPORT, b""):
            kept = {SUMMARY: kept[SUMMARY]}
        for revision, files in ((old, kept), (summary["revision"], more)):
            write_in_revision(staging, revision, files)
        write_current(staging, summary, result.tables, short_page(summary))
    follow(folder)


def write_in_revision(staging: Path, revision: int, files: Mapping[str, bytes]) -> None:
    """Write `files`, by their names, as those of a `revision` in a `staging` folder."""
    for name, content in files.items():
        with writing(path := staging / in_revision(revision, name)):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
