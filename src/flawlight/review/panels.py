"""What the page says of a result, in the words and the number formats that the reports have."""

from typing import Any, Literal

import numpy as np
import polars as pl
from pydantic import BaseModel, NonNegativeInt

from flawlight.arrays.boxes import corner, sides
from flawlight.errors import InputError
from flawlight.report import result_words, rule_words, wording
from flawlight.report.cards import IS_EXCUSED, excused_sentence
from flawlight.report.pictures import KINDS
from flawlight.report.sensitivity import bands_of, colour_bar
from flawlight.report.wording import Numbers
from flawlight.results.inspection import Inspection
from flawlight.review.tasks import Task, tasks_of
from flawlight.volumes.explain.indications import status_and_reason
from flawlight.volumes.scan.gaps import Gap
from flawlight.volumes.verdicts.rules import Limits

_QUEUED = 200  # tasks that are listed, of the open ones and of the decided ones
_PAGE = 100  # rows of the table
_COLUMNS = {
    "number": "No.",
    "kind": "Kind",
    "diameter": "Diameter",
    "surface_distance": "Depth",
    "probability": "Probability",
}
_SHOWN = {
    "defect": "Defects",
    "doubtful": "Doubtful",
    "designed": "Designed spaces",
    "roughness": "Roughness",
    "artefact": "Artefacts",
    "decided": "Decided",
}


def review(result: Inspection) -> dict[str, Any]:
    """Return a revision's verdict, queue, record and rules."""
    summary, tasks, decisions = result.summary, tasks_of(result), result.found.table["decision"].to_list()
    numbers = Numbers.of(summary)
    decided = [task for task in tasks if task.type == "defect" and decisions[task.number - 1]]
    undecided = [task for task in tasks if task.type == "gap" or not decisions[task.number - 1]]
    return {
        "revision": result.revision,
        "title": result_words.title(summary),
        "verdict": result.verdict,
        "figures": [(name, value) for value, name in result_words.key_figures(summary)[:4]],
        "reasons": result_words.verdict_sentences(summary),
        "notes": list(filter(None, (*summary["notes"], excused_sentence(result), result.lacks))),
        "sensitivity": result_words.sensitivity_sentences(summary),
        "bars": {
            flaw: colour_bar(result, flaw, bands_of(getattr(result.sensitivity, flaw)), numbers)
            for flaw in (result_words.FLAWS if result.sensitivity else ())
        },
        "checks": [
            {
                "outcome": one["outcome"],
                "rule": rule_words.scoped_requirement(one),
                "measured": _measured(one, summary),
            }
            for one in summary["rules"]
        ],
        "queue": [_task(result, task, numbers) for task in (*undecided[:_QUEUED], *decided[:_QUEUED])],
        "undecided": len(undecided),
        "record": _record(result),
        "signed": [entry.name for entry in result.signatures],
        "gaps": [_gap(result, number) for number in range(1, len(result.coverage.gaps) + 1)],
        "rules": result.rules.as_given() if result.rules else {},
        "limits": list(Limits.model_fields),
        "kinds": [(kind, colour) for kind, (colour, _) in KINDS.items()],
        "compared": bool(result.comparison),
    }


def _measured(check: wording.Entry, summary: wording.Entry) -> str:
    sentences = (check["finding"], rule_words.bounds(check), *rule_words.conditions(check))
    return " ".join(filter(None, (*sentences, rule_words.difference(check, summary))))


def _task(result: Inspection, task: Task, numbers: Numbers) -> dict[str, Any]:
    entry: dict[str, Any] = {"type": task.type, "number": task.number}
    rule = rule_words.scoped_requirement(vars(task.check))
    if task.type == "gap":
        title = _gap(result, task.number)["title"]
        return entry | {"title": title, "why": f"It could hide a breach. {rule}", "outcome": "review"}
    row = row_of(result, task.number)
    entry |= {"title": result_words.defect_heading(row, task.number), "size": numbers.size(row["diameter"])}
    return entry | {"why": rule, "outcome": task.check.outcome, "decision": row["decision"]}


def _record(result: Inspection) -> list[dict[str, Any]]:
    undone = {entry.undoes for entry in result.record}
    standing = {entry.revision for entry in (*result.decisions, *result.signatures)}
    return [
        {
            "revision": entry.revision,
            "what": entry.describe(),
            "who": ", ".join(filter(None, (entry.name, wording.moment(entry.time)))),
            "reason": entry.reason,
            "earlier": entry.earlier_verdict,
            "verdict": entry.verdict,
            "standing": entry.revision in standing,
            "undone": entry.revision in undone,
        }
        for entry in result.record
    ]


def row_of(result: Inspection, number: int) -> dict[str, Any]:
    """Return a row of the table, or raise an `InputError` if there is none."""
    if not 1 <= number <= len(result.found.table):
        raise InputError(f"there is no defect {number}")
    return _with_status(result.found.table[number - 1]).row(0, named=True)


def _with_status(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(*status_and_reason(), is_excused=IS_EXCUSED)


def defect(result: Inspection, number: int, numbers: Numbers) -> dict[str, Any]:
    """Return a row's figures, and the voxel and the size to show it at."""
    row = row_of(result, number)
    ends = " to ".join(numbers.length(row[f"diameter_{end}"]) for end in ("low", "high"))
    facts = [
        ("Diameter", numbers.size(row["diameter"])),
        ("Its range", ends),
        (
            "Depth",
            "open to the surface" if row["exposure"] == "open" else numbers.size(row["surface_distance"]),
        ),
        ("Status", row["status"])
        if row["is_excused"]
        else ("Probability", wording.chance(row["probability"])),
        (
            "Void in it" if row["kind"] == "cloud" else "Volume",
            f"{wording.figure(row['volume'])} {numbers.cubic}",
        ),
        ("Sphericity", wording.figure(row["sphericity"])),
    ]
    if row["deviation"] is not None:
        facts[-1] = ("Deviation", numbers.size(row["deviation"], signed=True))
    if row["throat"] is not None and not row["is_excused"]:
        facts[-2] = ("Throat", numbers.size(row["throat"]))
    path = row["path"] and result.scan.uncropped.volume.placement.index(np.reshape(row["path"], (-1, 3)))
    latest = [entry for entry in result.decisions if number in entry.defects][-1:]
    if number in result.found.withdrawn:
        row |= {"decision": "undone", "reason": "Its addition was undone, so it is no part of the result."}
        facts = []
    middle = [cut[axis].start for axis, cut in enumerate(result.cuts(number))] + corner(result.scan.roi)
    return {
        "type": "defect",
        "number": number,
        "title": result_words.defect_heading(row, number),
        "kind": row["kind"],
        "note": "".join(f"{entry.name}: {entry.reason}" for entry in latest) or row["reason"],
        "excused": row["is_excused"],
        "facts": [*facts, ("Place", numbers.point(row))],
        "place": middle.tolist(),
        "path": [] if path is None else path.tolist(),
        "size": row["diameter"] or row["equivalent_diameter"],
    }


def _find_gap(result: Inspection, number: int) -> Gap:
    if not 1 <= number <= len(result.coverage.gaps):
        raise InputError(f"there is no gap {number}")
    return result.coverage.gaps[number - 1]


def _gap(result: Inspection, number: int) -> dict[str, Any]:
    box, reason = (one := _find_gap(result, number)).box, one.reason
    return {
        "number": number,
        "title": f"Gap {number}: {reason}" + (", cleared" if number in result.coverage.cleared else ""),
        "ends": box and (np.array([corner(box), corner(box) + sides(box)]) - 0.5).tolist(),
        "cleared": number in result.coverage.cleared,
    }


def gap(result: Inspection, number: int, numbers: Numbers) -> dict[str, Any]:
    """Return what a gap is, and the voxel and the size to show it at."""
    one, entry, spacing = _find_gap(result, number), _gap(result, number), result.scan.spacing
    return entry | {
        "type": "gap",
        "note": result.coverage.describe([one])[one.reason],
        "facts": [("Volume", f"{wording.figure(one.voxels * spacing.prod())} {numbers.cubic}")],
        "place": one.box and np.mean(entry["ends"], axis=0).tolist(),
        "size": float((sides(one.box) * spacing).max()) if one.box else 0,
    }


class TablePage(BaseModel):
    """Which rows of the table to list."""

    show: Literal["defect", "doubtful", "designed", "roughness", "artefact", "decided"] = "defect"
    sort: Literal["number", "kind", "diameter", "surface_distance", "probability"] = "number"
    descending: bool = False
    page: NonNegativeInt = 0
    around: NonNegativeInt = 0
    """If the row with this number is listed, its page is given instead."""


def table(result: Inspection, wanted: TablePage, numbers: Numbers) -> dict[str, Any]:
    """Return one page of the table, with blanks sorted last."""
    rows = _with_status(result.found.rows)
    filters = {name: pl.col("status") == name for name in _SHOWN} | {
        "decided": pl.col("decision").is_not_null()
    }
    counts = rows.select(**filters).sum().row(0, named=True)
    rows = rows.filter(filters[wanted.show]).select(*_COLUMNS, "decision", "excuse", "called")
    rows = rows.sort(wanted.sort, descending=wanted.descending, nulls_last=True, maintain_order=True)
    pages, found = max(-(-len(rows) // _PAGE), 1), np.flatnonzero(rows["number"].to_numpy() == wanted.around)
    page = int(found[0]) // _PAGE if len(found) else min(wanted.page, pages - 1)
    listed = rows.slice(page * _PAGE, _PAGE).to_dicts()
    return {
        "columns": list(_COLUMNS.items()),
        "filters": [(name, f"{title} ({counts[name]:,})") for name, title in _SHOWN.items()],
        "rows": [
            {
                "number": row["number"],
                "cells": [
                    str(row["number"]),
                    result_words.kind_of(row),
                    numbers.length(row["diameter"]),
                    numbers.length(row["surface_distance"]),
                    row["decision"] or ("excused" if row["excuse"] else wording.chance(row["probability"])),
                ],
            }
            for row in listed
        ],
        "page": page,
        "pages": pages,
        "span": f"{page * _PAGE + 1:,} to {page * _PAGE + len(listed):,} of {len(rows):,}"
        if listed
        else "None",
    }
