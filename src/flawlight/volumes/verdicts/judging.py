"""Hold an inspection against its rules. Doubt only ever moves a verdict from accept towards review."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from flawlight.arrays.boxes import corner, sides
from flawlight.volumes.measures.defects import MeasuredCandidates
from flawlight.volumes.measures.kinds import IS_VOID
from flawlight.volumes.nominal.comparison import Comparison
from flawlight.volumes.nominal.design import Design
from flawlight.volumes.scan.bodies import part_numbers
from flawlight.volumes.scan.gaps import Gap
from flawlight.volumes.scan.scan import Scan
from flawlight.volumes.verdicts.checks import HIDDEN, Check, Outcome, ZoneJudge
from flawlight.volumes.verdicts.coverage import Coverage
from flawlight.volumes.verdicts.readings import MEASURED
from flawlight.volumes.verdicts.rules import SHAPE_RULES
from flawlight.volumes.verdicts.shape import ShapeJudge
from flawlight.volumes.verdicts.zones import WHOLE_PART, Placed, PlacedRules

_ORDER: tuple[Outcome, ...] = ("accept", "review", "reject")


@dataclass(frozen=True)
class Verdict:
    """Whether a scan's parts meet their rules, and why not."""

    outcome: Outcome
    """accept, review or reject: the worst of `parts`."""
    checks: list[Check]
    doubts: list[str]
    """A sentence for each kind of gap that could hide a breach of a rule."""
    notes: list[str]
    """What the verdict does not cover, whatever its outcome."""
    part: str | None
    """The part's name in the rules."""
    parts: list[dict[str, Any]]
    """For each part in the scan: its number, verdict, reasons, defects, porosity and place."""
    zones: list[str] | None
    """For each defect, the names of the zones that it reaches into."""

    @property
    def reasons(self) -> list[str]:
        return _reasons(self.checks, self.doubts)

    def summary(self) -> dict[str, Any]:
        rules = [asdict(check) for check in self.checks]
        judged = {"verdict": self.outcome, "part": self.part, "reasons": self.reasons, "notes": self.notes}
        return judged | {"rules": rules, "parts": self.parts}


def judge(
    found: MeasuredCandidates, coverage: Coverage, placed: PlacedRules, comparison: Comparison | None = None
) -> Verdict:
    """Check each rule for each part, against the defects, the shape and what was not inspected."""
    scan, rules, design = coverage.scan, placed.rules, comparison.design if comparison else None
    numbers = part_numbers(scan)
    zones = [[zone.for_part(number, scan, design) for number in numbers] for zone in placed.zones]
    results: list[tuple[Check, list[Gap]]] = []
    for copies in zones:
        judges = [ZoneJudge(found, coverage, rules, zone) for zone in copies]
        for one in [one for one in judges if one.tally.material] or judges:  # a zone may lie in one part only
            shape = ShapeJudge(found, coverage, comparison, one.zone)
            results += [(shape if name in SHAPE_RULES else one).check(name) for name in one.limits.names]
    covered = {check.part for check, _ in results}
    for index, number in enumerate(numbers if comparison else ()):
        whole = replace(Placed.of(WHOLE_PART, rules, scan.volume), part=number)
        results.append(
            ShapeJudge(found, coverage, comparison, whole).as_designed([one[index] for one in zones])
        )
    parts, uncovered = part_figures(scan, found.defects), []
    for number, part in zip(numbers, parts, strict=True):
        own = [(check, gaps) for check, gaps in results if check.part == number]
        if number in covered:
            checks = [check for check, _ in own]
            part["verdict"] = max((check.outcome for check in checks), key=_ORDER.index)
            part["reasons"] = _reasons(checks, _doubts(coverage, own))
        else:
            part |= {"verdict": "review", "reasons": [f"No rule covers part {number}."]}
            uncovered += part["reasons"]
    named = [
        (copies[0].name, np.any([zone.holds(found, MEASURED) for zone in copies], axis=0))
        for copies in zones
        if copies[0].limits is not rules
    ]
    inside = ["; ".join(name for name, holds in named if holds[row]) for row in range(len(found.defects))]
    return Verdict(
        outcome=max((part["verdict"] for part in parts), key=_ORDER.index),
        checks=[check for check, _ in results],
        doubts=_doubts(coverage, results) + uncovered,
        notes=_notes(scan, design),
        part=rules.part,
        parts=parts,
        zones=inside if named else None,
    )


def part_figures(scan: Scan, defects: pl.DataFrame) -> list[dict[str, Any]]:
    """Return each part's number, the centre of the box around it, its volume, defects and porosity."""
    entire, figures = scan.uncropped, []
    for number in part_numbers(scan):
        box, voxels = entire.extent.box, scan.extent.voxels
        if number:
            box = entire.numbers.box_of(number)
            voxels = replace(entire.numbers, values=entire.numbers.values == number).count()
        own, volume = defects.filter(part=number or 1), voxels * float(scan.spacing.prod())
        centre = entire.volume.placement.position(corner(box) + (sides(box) - 1) / 2)
        porosity = 100 * float(own.filter(IS_VOID)["volume"].sum()) / volume
        place = dict(zip("xyz", centre[::-1].round(6).tolist(), strict=True))
        measured = {"volume": volume, "defects": len(own), "porosity_percent": porosity}
        figures.append({"part": number or 1, **place, **measured, "verdict": None, "reasons": []})
    return figures


def _doubts(coverage: Coverage, results: list[tuple[Check, list[Gap]]]) -> list[str]:
    hiding = {id(gap) for _, gaps in results for gap in gaps}
    return list(coverage.describe([gap for gap in coverage.gaps if id(gap) in hiding]).values())


def _reasons(checks: list[Check], doubts: list[str]) -> list[str]:
    """Return the certain failures, then the gaps, and then the rules that are only in doubt."""
    failed: dict[str, list[str]] = {"reject": [], "review": []}
    for check in checks:
        if check.outcome != "accept" and check.reason != HIDDEN:
            where = (
                f"part {check.part}, {check.zone}".removesuffix(f", {WHOLE_PART}")
                if check.part
                else check.zone
            )
            failed[check.outcome].append(f"{check.rule} = {check.limit} in {where}: {check.reason}")
    return [*failed["reject"], *doubts, *failed["review"]]


def _notes(scan: Scan, design: Design | None) -> list[str]:
    notes = []
    if not design:
        notes.append(
            "The shape was not checked against a drawing, so a missing, blocked or misplaced feature "
            "would pass."
        )
    if scan.air_in_view and scan.uncropped.extent.cut_faces.any():
        notes.append("The part reaches the edge of the scan, and only what the scan shows was judged.")
    return notes
