"""Further sections of a report, each a few sentences and a table, which the page and the PDF draw alike."""

from typing import Any

from flawlight.report.rule_words import kind_words
from flawlight.report.wording import BLANK, SIGNS, Entry, Numbers, figure, listed

Section = dict[str, Any]
"""Its `heading`, its `sentences`, the names of its `columns`, and its `rows` of text."""


def table_sections(summary: Entry) -> list[Section]:
    """Return the sections for which a result's `summary` has any rows."""
    sections = (section(summary, Numbers.of(summary)) for section in (_features, _fatigue, _extremes))
    return [one for one in sections if one["rows"]]


def _features(summary: Entry, numbers: Numbers) -> Section:
    rows = summary.get("features") or []
    datums = [f"“{name}”" for name in (summary.get("rules_as_given") or {}).get("datums", ())]
    frame = (
        f"the datum{'s' * (len(datums) > 1)} {listed(datums)}" if datums else "the best fit to the drawing"
    )
    sentences = [
        "Each face is fitted by least squares, away from its edges. A dimension is accepted only if all of its "
        "90 % interval is within the limits. The intervals leave out any error in the scan's voxel size.",
        f"Positions are from {frame}." * any(row["characteristic"] == "position" for row in rows),
        "No conformity to a standard is claimed.",
    ]
    return {
        "heading": "Dimensions",
        "sentences": " ".join(filter(None, sentences)),
        "columns": [
            "No.",
            "Feature",
            "Characteristic",
            "Drawn (mm)",
            "Limits (mm)",
            "Measured (mm)",
            "Outcome",
        ],
        "rows": [_feature_row(row, numbers) for row in rows],
    }


def _feature_row(row: Entry, numbers: Numbers) -> list[str]:
    def length(name: str) -> str:
        """An interval can be a few hundredths of a voxel wide."""
        return BLANK if row[name] is None else f"{row[name]:.{max(numbers.digits + 2, 3)}f}"

    least, most = row["lower_limit"], row["upper_limit"]
    outcome = f"{SIGNS[row['outcome']]}\xa0{row['outcome'].capitalize()}"
    return [
        str(row["number"]),
        row["name"] + (f" of part {row['part']}" if row["part"] else ""),
        row["characteristic"] + (f" to {row['to']}" if row["to"] else ""),
        BLANK if least is None else length("nominal"),
        f"at most {most:.10g}" if least is None else f"{least:.10g} to {most:.10g}",
        length("value") + (f" ({length('low')} to {length('high')})" if row["value"] is not None else ""),
        outcome + (f": {row['doubt']}" if row["doubt"] else ""),
    ]


def _fatigue(summary: Entry, numbers: Numbers) -> Section:
    ranked = summary.get("fatigue") or []
    names = {"stress_intensity": "Stress intensity (MPa √m)", "fatigue_limit": "Fatigue limit (MPa)"}
    known = [name for name in names if any(row[name] for row in ranked)]
    return {
        "heading": "The most harmful defects in fatigue",
        "sentences": "These figures follow Murakami's √area model, which was fitted on steels. They rank the "
        "defects, and are no design allowables. Near the surface, the ligament counts as part of the defect.",
        "columns": [
            "Defect",
            "Kind",
            f"√area ({numbers.unit})",
            f"Depth ({numbers.unit})",
            *map(names.get, known),
        ],
        "rows": [
            [str(row["id"]), kind_words(row["kind"]), numbers.length(row["sqrt_area"])]
            + [numbers.length(row["surface_distance"])]
            + [_ranged(row[name], row[f"{name}_low"], row[f"{name}_high"]) for name in known]
            for row in ranked
        ],
    }


def _extremes(summary: Entry, numbers: Numbers) -> Section:
    fit = summary.get("extreme_value") or {"cells": 0, "expected": []}
    return {
        "heading": "The largest defect to expect",
        "sentences": f"Gumbel's distribution was fitted to the largest √area in each of {fit['cells']} equal "
        "slabs of the part. It holds for material from the same process, with the same kinds of defect.",
        "columns": [f"Material ({numbers.cubic})", "Times this part", f"Largest √area ({numbers.unit})"],
        "rows": [
            [
                figure(row["volume"]),
                f"{row['factor']:,.4g}",
                _ranged(row["sqrt_area"], row["low"], row["high"]),
            ]
            for row in fit["expected"]
        ],
    }


def _ranged(value: float | None, low: float | None, high: float | None) -> str:
    return BLANK if value is None else f"{figure(value)} ({figure(low)} to {figure(high)})"
