"""Hold an inspection against its rules. Doubt never becomes accept."""

import math
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np
import polars as pl

from flawlight.volumes.result import Findings
from flawlight.volumes.verdicts.readings import HARSH, LENIENT, MEASURED, Reading, read
from flawlight.volumes.verdicts.rules import Rules
from flawlight.volumes.verdicts.tallies import Tally, tally
from flawlight.volumes.verdicts.zones import Placed, in_units

Outcome = Literal["accept", "review", "reject"]

_ORDER: tuple[Outcome, ...] = ("accept", "review", "reject")
_NAMED = 5  # defects in a reason


@dataclass(frozen=True)
class Check:
    zone: str
    rule: str
    limit: str
    outcome: Outcome
    value: float | None
    low: float | None
    high: float | None
    unit: str
    defects: list[int]
    """The ids of the worst that break the rule, or may."""
    reason: str


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    checks: list[Check]
    doubts: list[str]
    """What keeps the part from being accepted, whatever its defects."""
    part: str | None
    zones: list[str] | None
    """For each defect, the names of the zones that it reaches into."""

    @property
    def reasons(self) -> list[str]:
        worst_first = sorted(self.checks, key=lambda check: -_ORDER.index(check.outcome))
        return [
            f"{one.rule} = {one.limit} in {one.zone}: {one.reason}"
            for one in worst_first
            if one.outcome != "accept"
        ] + self.doubts

    def summary(self) -> dict[str, Any]:
        return {
            "verdict": self.outcome,
            "part": self.part,
            "reasons": self.reasons,
            "rules": [asdict(check) for check in self.checks],
        }


def judge(findings: Findings, rules: Rules, zones: list[Placed], left_out: np.ndarray) -> Verdict:
    """A rule rejects if even the kindest reading breaks it, and asks for review if the harshest does.

    `left_out` (low or high, axis) says on which sides a box left some of the scan uninspected.
    """
    checks, doubts = [], list(findings.unseen)
    if findings.surface_expected and not (
        findings.air_in_view or left_out.any() or findings.unmasked_share is not None
    ):
        doubts.append("No surface is in view, though every training scan had one. The scan may hold no part.")
    for zone in zones:
        judged = _ZoneJudge(findings, rules, zone)
        checks += [judged.check(name) for name in zone.limits.names]
        doubts += judged.doubts(left_out)
    outcome = max([check.outcome for check in checks] + ["review"] * bool(doubts), key=_ORDER.index)
    if findings.differences:  # then its calls cannot be trusted either way
        outcome, doubts = (
            "review",
            [*doubts, f"The scan is unlike the training scans: {'; '.join(findings.differences)}."],
        )
    named = [
        (zone.name, zone.holds(findings.found.measured, MEASURED))
        for zone in zones
        if zone.limits is not rules
    ]
    inside = ["; ".join(name for name, holds in named if holds[row]) for row in range(len(findings.defects))]
    return Verdict(outcome, checks, doubts, rules.part, inside if named else None)


class _ZoneJudge:
    def __init__(self, findings: Findings, rules: Rules, zone: Placed) -> None:
        self.findings, self.zone, self.limits = findings, zone, zone.limits
        ignore, merge = (
            getattr(zone.limits, name) or getattr(rules, name) for name in ("ignore_below", "merge_within")
        )
        self.ignored, found = self._length(ignore) or 0, findings.found
        self.readings = [
            read(found.measured, zone, way, self.ignored, self._length(merge))
            for way in (LENIENT, MEASURED, HARSH)
        ]
        outlines = found.measured.table["voxels"].to_numpy() * zone.spacing.prod()
        voids = [found.painted((reading.voids / outlines).astype(np.float32)) for reading in self.readings]
        self.tally: Tally = tally(findings, zone, voids, self._length(zone.limits.window))

    def _length(self, length: Any) -> float | None:
        return length and in_units(length, self.findings.scan, "a length")

    def check(self, rule: str) -> Check:
        given, least = getattr(self.limits, rule), rule.startswith("min")
        unit = "%" if "porosity" in rule else "" if rule in ("max_count", "forbidden") else self.findings.unit
        limit = 0 if rule == "forbidden" else (self._length(given) or 0) if unit not in ("%", "") else given
        text = {"%": f"{limit:g} %", "": ", ".join(given) if rule == "forbidden" else str(given)}.get(
            unit
        ) or given.text
        values, culprits = zip(
            *(self._figure(rule, limit, index, reading) for index, reading in enumerate(self.readings)),
            strict=True,
        )
        breaks = [value is not None and (value < limit if least else value > limit) for value in values]
        outcome: Outcome = "reject" if breaks[0] else "review" if any(breaks) else "accept"
        known = [value for value in values if value is not None]
        worst = culprits[0 if breaks[0] else 1 if breaks[1] else 2].head(_NAMED)
        reason = (
            "" if outcome == "accept" else _reason(outcome, breaks[1], values, unit, worst, self._place(rule))
        )
        if outcome == "accept" and (reason := self._unseen(rule, limit)):
            outcome = "review"
        ids = worst["ids"].explode().drop_nulls().to_list()[:_NAMED] if any(breaks) else []
        return Check(
            self.zone.name,
            rule,
            text,
            outcome,
            values[1],
            min(known, default=None),
            max(known, default=None),
            unit,
            ids,
            reason,
        )

    def _figure(
        self, rule: str, limit: float, index: int, reading: Reading
    ) -> tuple[float | None, pl.DataFrame]:
        """The rule's figure in one reading, and the defects that are to blame for it, worst first."""
        defects = reading.defects.sort("diameter", descending=True)
        if rule == "max_porosity":
            return 100 * float(self.tally.voids[index]) / max(self.tally.material, 1), defects
        if rule == "max_local_porosity":
            z, y, x = self._worst_window()
            apart = sum((pl.col(axis) - place) ** 2 for axis, place in zip("zyx", (z, y, x), strict=True))
            return 100 * float(self.tally.windows[index]), defects.sort(apart).head(1)
        if rule in ("max_count", "forbidden"):
            above = pl.col("diameter") > (self._length(self.limits.count_above) or 0)
            banned = pl.col("kinds").list.eval(pl.element().is_in(self.limits.forbidden)).list.any()
            counted = defects.filter(above if rule == "max_count" else banned)
            return len(counted), counted
        column, least = pl.col(rule[4:]), rule.startswith("min")
        worst = defects.select(column.min() if least else column.max()).item()
        return worst, defects.filter(column < limit if least else column > limit).sort(
            column, descending=not least
        )

    def _worst_window(self) -> np.ndarray:
        return self.tally.worst * self.zone.spacing + self.findings.scan.origin

    def _place(self, rule: str) -> str:
        return (
            " around x {2:.4g}, y {1:.4g}, z {0:.4g}".format(*self._worst_window())
            if rule == "max_local_porosity"
            else ""
        )

    def _unseen(self, rule: str, limit: float) -> str:
        """Why this scan could not show a breach, if it could not."""
        smallest, unit = self.findings.smallest_visible, self.findings.unit
        if rule == "min_surface_distance":
            return "" if self.findings.air_in_view else "no surface is in view"
        size = limit if rule[4:] in ("diameter", "equivalent_diameter", "sqrt_area") else math.inf
        if rule == "max_count" and self.limits.count_above:
            size = self._length(self.limits.count_above) or 0
        if "porosity" in rule:  # the void that would break the limit by itself
            room = (
                (self._length(self.limits.window) or 0) ** 3
                if "local" in rule
                else self.tally.material * self.zone.spacing.prod()
            )
            size = np.cbrt(6 / np.pi * room * limit / 100)
        if max(size, self.ignored) < smallest:
            return f"the limit is below what this scan can show, which is about {smallest:.3g} {unit} across"
        return ""

    def doubts(self, left_out: np.ndarray) -> list[str]:
        name, count, ends = self.zone.name, self.tally, self.zone.ends
        beyond = np.array([ends[0] < -1, ends[1] > self.findings.scan.shape])
        stated = np.isfinite(ends) | left_out
        causes = {
            "the scan shows none of its material": not count.material and not count.missing,
            "the scan has no data for some of its material": count.missing > 0,
            "most of it lies within 2 voxels of the surface": 0
            < count.material
            > (4 if self.zone.depth else 2) * count.buried,
            "it goes on beyond the inspected box": (beyond & stated & self.findings.extent.cut_faces).any(),
        }
        return [f"Not all of {name} was inspected: {cause}." for cause, holds in causes.items() if holds]


def _reason(
    outcome: Outcome, as_measured: bool, values: tuple, unit: str, worst: pl.DataFrame, place: str
) -> str:
    names = []
    for row in worst.iter_rows(named=True):
        ids = "+".join(str(one) for one in row["ids"][:_NAMED] if one is not None)
        names.append(
            f"defect {ids}"
            if ids
            else "an uncalled candidate at x {x:.4g}, y {y:.4g}, z {z:.4g}".format(**row)
        )
    kind, measured, harsh = ("none" if value is None else f"{value:.3g} {unit}".strip() for value in values)
    found = (
        f"{measured}{place}, from {', '.join(names)}"
        if as_measured
        else f"{measured} as measured, but {harsh}{place} is possible, from {', '.join(names)}"
    )
    return (
        found
        if outcome == "reject" or not as_measured
        else f"{found}; but {kind} is possible, since a size or a call is uncertain"
    )
