"""What the page says of a result: its document, its questions, its record, and each item's details."""

from typing import Any, Literal

import numpy as np
import polars as pl
from pydantic import BaseModel, NonNegativeInt

from flawlight import wording
from flawlight.arrays.boxes import corner, sides
from flawlight.errors import InputError
from flawlight.report.blocks import as_data
from flawlight.report.cards import IS_EXCUSED, defect_facts, defect_heading, defect_note, kind_of
from flawlight.report.document import document
from flawlight.report.meshes import viewer_settings
from flawlight.report.pictures import KINDS
from flawlight.report.sensitivity import FLAWS, bands_of, colour_bar
from flawlight.results.result import Result
from flawlight.volumes.explain.indications import status_and_reason
from flawlight.volumes.scan.gaps import Gap
from flawlight.volumes.verdicts.decisions import Ruled
from flawlight.volumes.verdicts.questions import MOST_ASKED, Question
from flawlight.volumes.verdicts.rules import Feature, Limits, Rules
from flawlight.volumes.verdicts.words import key_words, scoped_requirement
from flawlight.wording import Numbers

_PAGE = 100  # rows of the table
_COLUMNS = {
    "number": "No.",
    "kind": "Kind",
    "diameter": "Diameter ({})",
    "surface_distance": "Depth ({})",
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


def review(result: Result) -> dict[str, Any]:
    """Return a revision's document, queue, record and rules."""
    seen, summary = result.sensitivity, result.summary
    return {
        **as_data(document(result, summary, "words")),
        "bars": {
            flaw: as_data(colour_bar(result, [flaw], bands_of(getattr(seen, flaw)))) for flaw in FLAWS if seen
        },
        "queue": [_question(result, one) for one in result.questions],
        "is_cut_short": len(result.questions) == MOST_ASKED,
        "record": _record(result),
        "names": {"part": summary["part"], "serial": result.serial, "build": result.build}
        | {name: getattr(one, name) for one in result.signatures for name in ("part", "serial")},
        "signed": [entry.name for entry in result.signatures],
        "gaps": [_gap(result, number) for number in range(1, len(result.coverage.gaps) + 1)],
        "rules": result.rules.as_given() if result.rules else {},
        "limits": list(Limits.model_fields),
        "labels": {key: key_words(key) for key in Rules.model_fields | Feature.model_fields},
        "has_expected": bool(result.scan.contrast),
        "kinds": list(KINDS),
        "viewer": viewer_settings(result),
    }


def _question(result: Result, question: Question) -> dict[str, Any]:
    """Return a question with the item that it is shown at. One about a rule may have a defect to blame."""
    check, item = question.check, {"type": question.about, "number": question.number}
    if question.about == "rule" and check and check.numbers:
        item = {"type": "defect", "number": check.numbers[0]}
    subject = ""
    if question.about == "defect":
        row = result.found.table.row(question.number - 1, named=True)
        size = Numbers.for_voxels(result.scan.volume.spacing).size(row["diameter"])
        subject = f"{defect_heading(row, question.number)}, {size}."
    elif question.about == "gap":
        subject = _gap(result, question.number)["title"] + "."
    return item | {
        **{name: getattr(question, name) for name in ("key", "text", "doubt", "remedy")},
        "subject": subject,
        "rule": scoped_requirement(vars(check)) if check else "",
        "outcome": check.outcome if check and question.about == "defect" else "review",
        "answers": as_data(question.answers),
    }


def outcomes(result: Result, key: str) -> list[dict[str, Any]]:
    """Return the `verdict` after each answer to the question with this `key`, and its `rule`'s outcome."""
    question = next((one for one in result.questions if one.key == key), None)
    if not (question and question.check):
        return []
    is_own = Ruled.of(question.check).is_of
    return [
        {
            "verdict": verdict.outcome,
            "rule": next((one.outcome for one in verdict.checks if is_own(one)), None),
        }
        for verdict in map(result.supposing, question.answers)
    ]


def _record(result: Result) -> list[dict[str, Any]]:
    undone = {entry.undoes for entry in result.record}
    standing = {entry.revision for entry in (*result.decisions, *result.signatures)}
    return [
        {
            "revision": entry.revision,
            "what": entry.describe(result.scan.volume.units),
            "who": ", ".join(filter(None, (entry.name, wording.moment(entry.time)))),
            "reason": entry.reason,
            "earlier": entry.earlier_verdict,
            "verdict": entry.verdict,
            "standing": entry.revision in standing,
            "undone": entry.revision in undone,
        }
        for entry in result.record
    ]


def row_of(result: Result, number: int) -> dict[str, Any]:
    """Return the row of the table with this `number`, or raise an `InputError` if there is none."""
    if not 1 <= number <= len(result.found.table):
        raise InputError(f"there is no defect {number}")
    return _with_status(result.found.table[number - 1]).row(0, named=True)


def _with_status(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(*status_and_reason(), is_excused=IS_EXCUSED)


def defect(result: Result, number: int, numbers: Numbers) -> dict[str, Any]:
    """Return a row's figures, and the voxel and the size to show it at."""
    row = row_of(result, number)
    facts = defect_facts(row, numbers)
    path = row["path"] and result.scan.uncropped.volume.placement.index(np.reshape(row["path"], (-1, 3)))
    latest = [entry for entry in result.decisions if number in entry.defects][-1:]
    if number in result.found.withdrawn:
        row |= {"decision": "undone", "reason": "Its addition was undone, so it is no part of the result."}
        facts = []
    middle = [cut[axis].start for axis, cut in enumerate(result.cuts(number))] + corner(result.scan.roi)
    return {
        "type": "defect",
        "number": number,
        "title": defect_heading(row, number),
        "kind": row["kind"],
        "note": "".join(f"{entry.name}: {entry.reason}" for entry in latest)
        or row["reason"]
        or defect_note(row),
        "excused": row["is_excused"],
        "facts": facts,
        "place": middle.tolist(),
        "path": [] if path is None else path.tolist(),
        "size": row["diameter"] or row["equivalent_diameter"],
    }


def part(result: Result, number: int, numbers: Numbers) -> dict[str, Any]:
    """Return the title of the part with this `number`."""
    return {
        "type": "part",
        "number": number,
        "title": f"Part {number}",
        "facts": [],
        "place": None,
        "size": 0,
    }


def rule(result: Result, number: int, numbers: Numbers) -> dict[str, Any]:
    """Return the place at which the check with this `number` is nearest to its limit, if it has one."""
    checks = result.judgement.checks[number - 1 : number] if result.judgement else []
    places = [one.breach.place for one in checks if one.breach and one.breach.place]
    place = result.scan.uncropped.volume.placement.index(places[0]).tolist() if places else None
    return {
        "type": "rule",
        "number": number,
        "title": "",
        "facts": [],
        "place": place,
        "size": 20 * numbers.voxel,
    }


def _find_gap(result: Result, number: int) -> Gap:
    if not 1 <= number <= len(result.coverage.gaps):
        raise InputError(f"there is no gap {number}")
    return result.coverage.gaps[number - 1]


def _gap(result: Result, number: int) -> dict[str, Any]:
    box, reason = (one := _find_gap(result, number)).box, one.reason
    return {
        "number": number,
        "title": f"Gap {number}: {reason}" + (", cleared" if number in result.coverage.cleared else ""),
        "ends": box and (np.array([corner(box), corner(box) + sides(box)]) - 0.5).tolist(),
        "cleared": number in result.coverage.cleared,
    }


def gap(result: Result, number: int, numbers: Numbers) -> dict[str, Any]:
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


def table(result: Result, wanted: TablePage, numbers: Numbers) -> dict[str, Any]:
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
        "columns": [(key, title.format(numbers.unit)) for key, title in _COLUMNS.items()],
        "filters": [(name, f"{title} ({counts[name]:,})") for name, title in _SHOWN.items()],
        "rows": [
            {
                "number": row["number"],
                "cells": [
                    str(row["number"]),
                    kind_of(row),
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
