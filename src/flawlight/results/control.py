"""What a batch gives to process control: each part's figure under each rule, and the charted runs."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from flawlight.errors import readable
from flawlight.io.qdas import Characteristic, Sample, as_dfq
from flawlight.io.tables import text_cell
from flawlight.stats.control import Chart, control_chart
from flawlight.volumes.verdicts.words import key_words, scope
from flawlight.wording import Entry

_TEXTS = ("scan", "serial", "build", "characteristic", "zone")
_COLUMNS = {"scan": str, "serial": str, "build": str, "inspected_at": str, "part": int, "characteristic": str}
_COLUMNS |= {"zone": str, "rule": str, "value": float, "low": float, "high": float, "unit": str}
_COLUMNS |= {"nominal": float, "lower_limit": float, "upper_limit": float, "outcome": str}
_OF_WHOLE = {"max_count": "count of voids and inclusions", "max_porosity": "porosity"}
# Under these settings a figure is another than the whole scan's, and so has another name.
_NARROWING = {
    "ignore_below": ", ignoring under {}",
    "count_above": ", only over {}",
    "merge_within": ", joined within {}",
}

# The least scatter of a steady run, in the natural logarithm. Another pose or a little more material
# changes a scan's noise and blur by so much, and a sound part's defects are few and of very unequal sizes.
_OF_SCANNER, _OF_POROSITY, _OF_LARGEST = 0.025, 0.5, 0.25
_SMALL = 2  # times the smallest visible diameter: a pore below this is as good as none on a chart
_Z = 1.645  # standard errors in half of a 90 % interval


def in_order(rows: Sequence[Entry]) -> list[Entry]:
    """Return those `rows` of an index that are of a CT result, in the order in which they were inspected."""
    own = (row for row in rows if "rules" in (row["summary"] or ()) and row["summary"].get("data") == "ct")
    return sorted(own, key=lambda row: row["inspected_at"] or "")


def measurements(rows: Sequence[Entry]) -> list[dict[str, Any]]:
    """Return a row for each rule of each part among the `rows` of an index."""
    return [
        {key: row[key] for key in ("serial", "build", "inspected_at")}
        | {key: readable(row[key]) for key in ("scan", "folder")}
        | _measured(check)
        for row in in_order(rows)
        for check in row["summary"]["rules"]
    ]


def _measured(check: Entry) -> dict[str, Any]:
    rule, settings = check["rule"], check.get("settings", {})
    is_least, bound = rule.startswith("min"), check.get("bound")
    name = {"forbidden": f"number of forbidden defects ({check['limit']})", "shape": "fault of shape"}.get(
        rule
    )
    name = name or _OF_WHOLE.get(rule) or key_words(rule).replace("limit on", "greatest")
    name += "".join(text.format(settings[key]) for key, text in _NARROWING.items() if key in settings)
    if feature := settings.get("feature"):
        name = f"{rule} of “{feature}”" + f" to “{settings.get('to')}”" * (rule == "distance")
    elif (where := scope({**check, "part": None})) != "Whole part":
        name = f"{name} in z{where[1:]}"
    none = 0 if check["outcome"] == "accept" and not is_least else None  # there was no such defect
    return {
        **{key: check.get(key) for key in ("zone", "rule", "unit", "outcome")},
        **{key: none if check[key] is None else check[key] for key in ("value", "low", "high")},
        "part": check.get("part") or 1,
        "characteristic": name,
        "nominal": settings.get("nominal"),
        "lower_limit": settings.get("lower_limit", bound if is_least else None),
        "upper_limit": settings.get("upper_limit", None if is_least else bound),
    }


def measurement_table(rows: Sequence[Entry]) -> str:
    """Return the `measurements` of an index's `rows` as CSV."""
    cells = [one | {key: one[key] and text_cell(one[key]) for key in _TEXTS} for one in measurements(rows)]
    return pl.DataFrame([{key: one[key] for key in _COLUMNS} for one in cells], _COLUMNS).write_csv()


def measurement_dfq(rows: Sequence[Entry], name: str) -> str:
    """Return them as a Q-DAS file. It is for the part that the rules name, or else for this `name`."""
    samples: dict[tuple[str, int], Sample] = {}
    for one in measurements(rows):
        serial = one["serial"] or one["folder"]
        sample = samples.setdefault(
            (one["folder"], one["part"]), Sample(one["inspected_at"], serial, one["build"] or "", {})
        )
        described = (one[key] for key in ("characteristic", "unit", "nominal", "lower_limit", "upper_limit"))
        sample.values[Characteristic(*described)] = one["value"]
    parts = dict.fromkeys(row["summary"].get("part") for row in in_order(rows))
    return as_dfq(", ".join(filter(None, parts)) or name, list(samples.values()))


@dataclass(frozen=True)
class Run:
    """One figure from part to part, with its control chart."""

    name: str
    unit: str
    parts: list[str]
    """Each one's serial number, or else the name of its result."""
    values: np.ndarray
    chart: Chart
    is_of_scanner: bool = False

    @property
    def flagged(self) -> list[str]:
        """The parts that are flagged."""
        return [part for part, is_flagged in zip(self.parts, self.chart.flags, strict=True) if is_flagged]


def runs_of(rows: Sequence[Entry]) -> list[Run]:
    """Return the runs of the noise, the blur, the porosity, the largest defect and each dimension."""
    points: dict[tuple[str, str, float, bool], list[tuple[str, float, float]]] = defaultdict(list)
    for row in in_order(rows):
        for key, value, trifle in _figures(row["summary"]):
            if value is not None:
                points[key].append((row["serial"] or readable(row["folder"]), value, trifle))
    runs = []
    for (name, unit, least, is_of_scanner), own in points.items():
        parts, values, small = map(np.array, zip(*own, strict=True))
        if least:  # on the scale of the logarithm, on which these scatter evenly
            chart = control_chart(np.log(values + small[0]), least, not is_of_scanner)
            centre, low, high = np.exp([chart.centre, chart.low, chart.high]) - small[0]
            chart = Chart(centre, np.where(low > 0, low, np.nan), high, chart.flags)
        else:
            chart = control_chart(values, small[0])
        runs.append(Run(name, unit, parts.tolist(), values, chart, is_of_scanner))
    return runs


def _figures(summary: Entry) -> Iterator[tuple[tuple[str, str, float, bool], float | None, float]]:
    """Yield each figure's chart, its value, and the amount of it that is too small to matter."""
    unit, quality = "mm" if summary["spacing"] else "voxels", summary.get("scan_quality") or {}
    yield ("Scanner's noise", "% of the contrast", _OF_SCANNER, True), quality.get("noise_percent") or None, 0
    yield ("Scanner's blur", unit, _OF_SCANNER, True), quality.get("blur") or None, 0
    if width := _SMALL * (summary.get("smallest_visible_diameter") or 0):
        small = 100 * math.pi / 6 * width**3 / summary["part_volume"]
        largest = summary.get("largest_void_or_inclusion", summary["largest_diameter"]) or 0
        yield ("Porosity", "%", _OF_POROSITY, False), summary["porosity_percent"], small
        yield ("Largest void or inclusion", unit, _OF_LARGEST, False), largest, width
    for check in summary["rules"]:
        if "feature" in check.get("settings", ()) and check["value"] is not None:
            name = _measured(check)["characteristic"]
            yield (
                (name[0].upper() + name[1:], "mm", 0, False),
                check["value"],
                (check["high"] - check["low"]) / 2 / _Z,
            )
