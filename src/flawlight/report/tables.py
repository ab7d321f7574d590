"""The sections of a report that are tables: the rules, the decisions, the dimensions and the defects."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from flawlight.report.blocks import Block, Cell, Section, prose, section, table
from flawlight.report.cards import deciding, kind_of
from flawlight.results.result import Result
from flawlight.volumes.verdicts.decisions import Decision
from flawlight.volumes.verdicts.words import bounds, conditions, kind_words, requirement, scope
from flawlight.wording import BLANK, Entry, Numbers, chance, figure, isolated, listed, moment, percent

_LISTED = 2000  # defects, besides as many that a rule names
_DESCRIBED = 3  # of the defects that one decision names


def part_table(summary: Entry) -> Block:
    """Return a row for each part of a scan that has several."""
    rows = [
        [
            str(one["part"]),
            Numbers.of(summary).point(one),
            f"{one['defects']:,}",
            percent(one["porosity_percent"]),
            Cell(outcome=one["verdict"]),
        ]
        for one in summary["parts"]
    ]
    return table(["Part", "Place", "Its defects", "Its porosity", "Verdict"], rows * (len(rows) > 1))


def rule_section(summary: Entry) -> Section:
    """Return a table of each zone's rules, under its bounds and the settings that all those rules share."""
    zones: dict[str, list[Entry]] = {}
    for check in (one for one in summary["rules"] if "feature" not in one["settings"]):
        zones.setdefault(scope(check), []).append(check)
    blocks = []
    for name, checks in zones.items():
        own = [conditions(check) for check in checks]
        shared = [one for one in own[0] if len(checks) > 1 and all(one in others for others in own)]
        rows = [
            [
                Cell(outcome=check["outcome"]),
                Cell(requirement(check), " ".join(one for one in sentences if one not in shared)),
                Cell(check["finding"], defects=check["defects"]),
            ]
            for check, sentences in zip(checks, own, strict=True)
        ]
        blocks.append(
            table(["Outcome", "Rule", "What was found"], rows, name, " ".join([bounds(checks[0]), *shared]))
        )
    return section("rules", "The rules", *blocks)


def isolating(entry: Decision) -> Decision:
    """Return an `entry` whose texts each keep their own direction of writing."""
    texts = {name: isolated(getattr(entry, name)) for name in ("name", "reason", "part", "serial")}
    return entry.model_copy(update=texts)


def decision_section(result: Result) -> Section:
    """Return the decisions in force and the changes of rules, in their order."""
    entries = sorted(
        (*result.decisions, *(one for one in result.record if one.rules)), key=lambda one: one.revision
    )
    rows = [
        [
            Cell(
                one.describe(result.scan.volume.units),
                " ".join([*_concerned(result, one), one.describe_effect()]),
            ),
            Cell(one.name or "No name was given", moment(one.time)),
            one.reason,
        ]
        for one in map(isolating, entries)
    ]
    return section("decisions", "The inspector's decisions", table(["Decision", "By", "Reason"], rows))


def _concerned(result: Result, entry: Decision) -> list[str]:
    """Return what the detector had found where an inspector has decided."""
    numbers, coverage = Numbers.for_voxels(result.scan.volume.spacing), result.coverage
    sentences = list(coverage.describe([coverage.gaps[number - 1] for number in entry.gaps]).values())
    for number in entry.defects[:_DESCRIBED]:
        is_detected = number <= len(result.detected.table)
        row = (result.detected if is_detected else result.found).table.row(number - 1, named=True)
        verb = f"excused number {number} as" if row["excuse"] else f"took number {number} for"
        start = f"The detector {verb} “{kind_of(row)}”," if is_detected else "It is"
        sentences.append(f"{start} {numbers.size(row['diameter'])} across, at {numbers.point(row)}.")
    return sentences


def defect_section(result: Result, summary: Entry) -> Section:
    """Return the largest defects, and those that a rule names."""
    numbers = Numbers.of(summary)
    shown = result.defects.filter(
        (pl.int_range(pl.len()) < _LISTED) | pl.col("id").is_in(deciding(result)[:_LISTED])
    )
    lengths = {"equivalent_diameter": "Equiv. diameter", "surface_distance": "Depth", "ligament": "Ligament"}
    lengths |= {"deviation": "Deviation"} if result.comparison else {}
    several = len(summary["parts"]) > 1
    rows = [
        [Cell(defects=[row["id"]]), *[str(row["part"] or BLANK)] * several, row["kind"]]
        + [numbers.place(row[axis]) for axis in "xyz"]
        + [
            numbers.length(row["diameter"]),
            "–".join(numbers.length(row[f"diameter_{end}"]) for end in ("low", "high")),
        ]
        + [numbers.length(row[name], name == "deviation") for name in lengths]
        + [figure(row["sphericity"]), row["exposure"] or BLANK, chance(row["probability"])]
        for row in shown.iter_rows(named=True)
    ]
    names = ["No.", *["Part"] * several, "Kind", *"xyz", "Diameter", "Interval", *lengths.values()]
    rest = f"These are {len(rows):,} of the largest, and defects.csv has them all." * (
        len(rows) < summary["defects"]
    )
    note = f"Lengths are in {numbers.unit}. {rest}"
    return section(
        "list", "All the defects", table([*names, "Sphericity", "Exposure", "Probability"], rows, note=note)
    )


def measure_sections(summary: Entry) -> list[Section]:
    """Return the dimensions, the ranking in fatigue, and the largest defect to expect."""
    return [make(summary, Numbers.of(summary)) for make in (_features, _fatigue, _extremes)]


def _measures(
    name: str, heading: str, note: str, columns: Sequence[str], rows: Sequence[Sequence[Any]]
) -> Section:
    return section(name, heading, prose("note", note * bool(rows)), table(columns, rows))


def _features(summary: Entry, numbers: Numbers) -> Section:
    rows = summary.get("features") or []
    datums = [f"“{name}”" for name in (summary.get("rules_as_given") or {}).get("datums", ())]
    frame = (
        f"the datum{'s' * (len(datums) > 1)} {listed(datums)}" if datums else "the best fit to the drawing"
    )
    sentences = [
        "Each face is fitted by least squares, away from its edges. A dimension is accepted only if all of "
        "its 90 % interval is within the limits. The intervals leave out any error in the voxel size.",
        f"Positions are from {frame}." * any(row["characteristic"] == "position" for row in rows),
        "No conformity to a standard is claimed.",
    ]
    columns = ["No.", "Feature", "Characteristic", "Drawn (mm)", "Limits (mm)", "Measured (mm)", "Outcome"]
    note = " ".join(filter(None, sentences))
    return _measures("dimensions", "Dimensions", note, columns, [_feature_row(row, numbers) for row in rows])


def _feature_row(row: Entry, numbers: Numbers) -> list[Cell | str]:
    def length(name: str) -> str:
        """An interval can be a few hundredths of a voxel wide."""
        return BLANK if row[name] is None else f"{row[name]:.{max(numbers.digits + 2, 3)}f}"

    least, most = row["lower_limit"], row["upper_limit"]
    return [
        str(row["number"]),
        isolated(row["name"]) + (f" of part {row['part']}" if row["part"] else ""),
        row["characteristic"] + (f" to {row['to']}" if row["to"] else ""),
        BLANK if least is None else length("nominal"),
        f"at most {most:.10g}" if least is None else f"{least:.10g} to {most:.10g}",
        length("value") + (f" ({length('low')} to {length('high')})" if row["value"] is not None else ""),
        Cell(note=row["doubt"] or "", outcome=row["outcome"]),
    ]


def _fatigue(summary: Entry, numbers: Numbers) -> Section:
    ranked = summary.get("fatigue") or []
    names = {"stress_intensity": "Stress intensity (MPa √m)", "fatigue_limit": "Fatigue limit (MPa)"}
    known = [name for name in names if any(row[name] for row in ranked)]
    note = (
        "These figures follow Murakami's √area model, which was fitted on steels. They rank the defects, and "
        "are no design allowables. Near the surface, the ligament counts as part of the defect."
    )
    columns = [
        "Defect",
        "Kind",
        f"√area ({numbers.unit})",
        f"Depth ({numbers.unit})",
        *(names[one] for one in known),
    ]
    rows = [
        [Cell(defects=[row["id"]]), kind_words(row["kind"])]
        + [numbers.length(row[name]) for name in ("sqrt_area", "surface_distance")]
        + [_ranged(row[name], row[f"{name}_low"], row[f"{name}_high"]) for name in known]
        for row in ranked
    ]
    return _measures("fatigue", "The most harmful defects in fatigue", note, columns, rows)


def _extremes(summary: Entry, numbers: Numbers) -> Section:
    fit = summary.get("extreme_value") or {"cells": 0, "expected": []}
    note = (
        f"Gumbel's distribution was fitted to the largest √area in each of {fit['cells']} equal slabs of the "
        "part. It holds for material from the same process, with the same kinds of defect."
    )
    columns = [f"Material ({numbers.cubic})", "Times this part", f"Largest √area ({numbers.unit})"]
    rows = [
        [figure(row["volume"]), f"{row['factor']:,.4g}", _ranged(row["sqrt_area"], row["low"], row["high"])]
        for row in fit["expected"]
    ]
    return _measures("extremes", "The largest defect to expect", note, columns, rows)


def _ranged(value: float | None, low: float | None, high: float | None) -> str:
    return BLANK if value is None else f"{figure(value)} ({figure(low)} to {figure(high)})"
