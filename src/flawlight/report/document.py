"""All that is said of a result, built once as data. Its figures come from the result's summary."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import PurePath
from typing import Literal

from flawlight.report import tables
from flawlight.report.blocks import Block, Section, prose, section
from flawlight.report.cards import IS_EXCUSED, card_section, pictured
from flawlight.report.charts import map_section
from flawlight.report.coverage import gap_section
from flawlight.report.quality import quality_section
from flawlight.report.sensitivity import sensitivity_section
from flawlight.report.shape import shape_section
from flawlight.results.result import Result
from flawlight.wording import Entry, Numbers, count, figure, isolated, moment, percent, share

Medium = Literal["page", "paper", "words"]
"""A page has the most pictures, and the list of defects. Words have none, and so are quick to build."""

_NAMES = ("Part", "Serial number")


@dataclass(frozen=True)
class Document:
    """What the workbench, the offline report and the PDF all draw."""

    title: str
    issue: str
    """Its revision, and when it was drawn."""
    verdict: str | None
    revision: int | None
    """None if it is not about one result, and so has no verdict either."""
    sections: list[Section]
    pictured: list[int]
    """The numbers of the defects that have a card."""


def document(
    result: Result, summary: Entry, medium: Medium, details: Mapping[str, str] | None = None, proof: str = ""
) -> Document:
    """Return the content of a result's report.

    Args:
        result: The result.
        summary: Its summary.
        medium: What it will be drawn on. A result of format 1 or 2 has only words.
        details: Facts about the part by their names, such as its "Serial number".
        proof: What a reader may take the document to prove.
    """
    given = {"Part": summary["part"], "Serial number": result.serial, "Build": result.build}
    given |= {**(details or {}), "Scan": file_name(summary["scan"])}
    named = {name: isolated(text) for name, text in given.items() if text}
    title = ": ".join(filter(None, (", ".join(named[one] for one in _NAMES if one in named), named["Scan"])))
    is_drawn = medium != "words" and not result.lacks
    numbers = pictured(result, medium == "paper") if is_drawn else []
    sections = [
        section(
            "verdict",
            "",
            Block("facts", list(named.items()) if len(named) > 1 + bool(summary["part"]) else []),
            *_outcome(result, summary),
        ),
        tables.rule_section(summary),
        *tables.measure_sections(summary),
        tables.decision_section(result),
        *(
            [card_section(result, numbers), map_section(result, summary, numbers, medium == "page")]
            if is_drawn
            else ()
        ),
        shape_section(result, summary, is_drawn, medium == "paper"),
        sensitivity_section(result, summary, is_drawn),
        gap_section(result, summary, is_drawn),
        *([tables.defect_section(result, summary)] if is_drawn and medium == "page" else ()),
        quality_section(summary, is_drawn),
        section("scan", "Scan and model", Block("facts", _scan_facts(result, summary))),
        section(
            "signature",
            "Signature",
            Block("facts", [("This report is about", title), ("Verdict", _standing(summary))]),
            Block("checksums", _checksums(result, summary, medium == "paper")),
            *(prose("strong", tables.isolating(one).describe_signature()) for one in result.signatures),
            prose("note", proof),
        ),
    ]
    issue = f"Revision {result.revision}, issued {moment(datetime.now(UTC))}"
    return Document(
        title, issue, summary["verdict"], result.revision, [one for one in sections if one.blocks], numbers
    )


def file_name(path: str) -> str:
    """Return the last part of a `path`. A folder keeps its parent, since it is often just called "slices"."""
    parts = [one for one in PurePath(path).parts if one != PurePath(path).anchor]
    return "/".join(parts[-1 if PurePath(path).suffix else -2 :])


def key_figures(summary: Entry) -> list[tuple[str, str]]:
    """Return the few figures that describe a whole scan, each after its name."""
    numbers, (low, high) = Numbers.of(summary), summary["porosity_interval"] or (0, 0)
    porosity = percent(summary["porosity_percent"]) + f" ({figure(low)} to {figure(high)})" * bool(high)
    lengths = {
        "Largest void or inclusion": summary["largest_void_or_inclusion"],
        "Greatest deviation": summary["greatest_deviation"],
    }
    return [
        ("Defects", f"{summary['defects']:,}"),
        *((name, numbers.size(value)) for name, value in lengths.items() if value is not None),
        ("Porosity", porosity if summary["porosity_interval"] else "could not be measured"),
        *(
            [("Material inspected", share(summary["coverage"]["inspected_share"]))]
            * (summary["format_version"] >= 3)
        ),
    ]


def _outcome(result: Result, summary: Entry) -> list[Block]:
    reasons = summary["reasons"] or ["Every rule is met."]
    if not summary["verdict"]:
        reasons = ["No rules were given, so there is no verdict.", *summary["warnings"]]
    statuses = result.indications["status"].filter(result.found.rows.select(IS_EXCUSED).to_series())
    excused = ", ".join(f"{status} {number:,}" for status, number in sorted(statuses.value_counts().rows()))
    notes = [
        *summary["notes"],
        result.decisions
        and f"This result follows {count(len(result.decisions), 'decision')} by an inspector.",
        excused
        and f"The detector excused {count(len(statuses), 'indication')} ({excused}), which no rule counts.",
        not summary["spacing"] and "The voxel size is unknown, so every length is in voxels.",
        result.lacks,
    ]
    return [
        Block(
            "verdict",
            reasons,
            summary["verdict"] or "",
            " ".join(one for one in notes if one and isinstance(one, str)),
        ),
        Block("figures", key_figures(summary)),
        prose(
            "note",
            "Ranges in brackets are 90 % intervals.",
            "A diameter is that of the smallest sphere around a defect.",
        ),
        tables.part_table(summary),
    ]


def _standing(summary: Entry) -> str:
    return f"{(summary['verdict'] or 'none').capitalize()}, at revision {summary['revision']}"


def _scan_facts(result: Result, summary: Entry) -> list[tuple[str, str]]:
    """Return what was scanned and what it was held against, each fact after its name."""
    model, ran, cubic = result.model, summary.get("backend"), Numbers.of(summary).cubic
    spacing = " × ".join(f"{step:g}" for step in summary["spacing"] or ())
    facts = {
        "Voxels (z, y, x)": " × ".join(map(str, summary["shape"]))
        + ", a box within the scan" * bool(summary["roi"]),
        "Voxel size": f"{spacing} mm" if spacing else "unknown",
        "Learnt from": ", ".join(isolated(file_name(one)) for one in model.references.names) or "this scan",
        "Detector": model.recipe.describe(),
    }
    if not result.lacks:
        surface = "in view" if summary["air_in_view"] else "none in view: the whole scan counts as the part"
        facts["Surface"] = "from the mask that was given" if summary["masked"] else surface
        facts["Surface"] += ". The part goes on beyond the scan." * summary["leaves_scan"]
        inspected, rest = (figure(summary[f"{name}_volume"]) for name in ("inspected", "uninspected"))
        facts["Volume inspected"] = f"{inspected} {cubic}, which leaves {rest} {cubic}"
        source = "labelled scans" if summary["calibration"]["source"] == "labels" else "implanted defects"
        false_calls = model.false_calls.describe() if model.false_calls else ()
        facts["Probabilities"] = " ".join([f"Calibrated on {source}.", *false_calls])
    if ran:
        shots = f", with {count(ran['shots'], 'shot')} each" if ran["shots"] else ""
        facts["Back end"] = (
            f"{ran['circuits']:,} of {ran['of_circuits']:,} circuits around the calls ran on "
            f"{ran['name']}{shots}, in the layers {', '.join(ran['layers'])}. "
            f"That changed {count(ran['changed'], 'call')}."
        )
    return [*facts.items(), ("Flawlight", summary["flawlight_version"])]


def _checksums(result: Result, summary: Entry, with_fingerprint: bool) -> list[tuple[str, str]]:
    """A file's is what `sha256sum` gives. If no file is known, it is that of what was read."""
    files, mesh = summary.get("files_sha256", {}), (summary["nominal"] or {}).get("sha256")
    sums = {
        "Scan's voxels": summary["scan_sha256"],
        "Model file": files.get("model"),
        "Model's contents": "model" not in files and summary["model"].get("sha256"),
        "Drawing file": files.get("drawing"),
        "Nominal shape's mesh": "drawing" not in files and mesh,
        "Result's fingerprint": with_fingerprint and result.folder and result.fingerprint,
    }
    return [(f"{name}, SHA-256", value) for name, value in sums.items() if value]
