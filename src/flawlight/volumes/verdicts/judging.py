"""Hold an inspection against its rules. Doubt only ever moves a verdict from accept towards review."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from flawlight.arrays.boxes import corner, sides
from flawlight.volumes.expected.comparison import Comparison
from flawlight.volumes.expected.effects import LEAK
from flawlight.volumes.explain.defects import Indications
from flawlight.volumes.explain.kinds import IS_VOID
from flawlight.volumes.nominal.design import Design
from flawlight.volumes.scan.bodies import part_numbers
from flawlight.volumes.scan.scan import Scan
from flawlight.volumes.verdicts.basis import Basis
from flawlight.volumes.verdicts.checks import ZoneJudge, limit_of
from flawlight.volumes.verdicts.coverage import Coverage
from flawlight.volumes.verdicts.dimensions import feature_checks
from flawlight.volumes.verdicts.fatigue import fatigue_of
from flawlight.volumes.verdicts.outcomes import HIDDEN, Check, Outcome
from flawlight.volumes.verdicts.readings import MEASURED
from flawlight.volumes.verdicts.reviewed import IS_VOUCHED_FOR, Reviewed
from flawlight.volumes.verdicts.rules import SHAPE_RULES, Rules, Zone
from flawlight.volumes.verdicts.rulings import ruled
from flawlight.volumes.verdicts.shape import ShapeJudge
from flawlight.volumes.verdicts.words import finding, scoped_requirement
from flawlight.volumes.verdicts.zones import WHOLE_PART, Placed, PlacedRules
from flawlight.wording import Numbers, count

_ORDER: tuple[Outcome, ...] = ("accept", "review", "reject")
_SEEN_LEAK = 2  # voxels: a pinhole of 1.5 can be lost in the noise


@dataclass(frozen=True)
class Verdict:
    """Whether a scan's parts meet their rules, and why not. `Inspection.judge` returns one."""

    outcome: Outcome
    """accept, review or reject: the worst of `parts`."""
    checks: list[Check]
    """The outcome of each rule, in each zone of each part."""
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
    fatigue: dict[str, list[float | None]] | None = None
    """Each defect's stress intensity and fatigue limit, by column, if there is a stress or a hardness."""

    @property
    def reasons(self) -> list[str]:
        """Each thing that keeps the verdict from accept, in plain sentences, the certain ones first."""
        return _reasons(self.checks, self.doubts)

    def summary(self) -> dict[str, Any]:
        """Return the verdict's keys in `summary.json`."""
        rules = [check.summary() for check in self.checks]
        judged = {"verdict": self.outcome, "part": self.part, "reasons": self.reasons, "notes": self.notes}
        return judged | {"rules": rules, "parts": self.parts}


def judge(
    found: Indications,
    coverage: Coverage,
    placed: PlacedRules,
    comparison: Comparison | None = None,
    basis: Basis | None = None,
) -> Verdict:
    """Check each rule for each part, against the defects, the shape and what was not inspected.

    Fresh results and loaded ones are both judged here.

    Args:
        found: The measured candidates.
        coverage: What was not inspected.
        placed: The rules, with their zones placed in the scan.
        comparison: The comparison with a nominal shape, if there is one.
        basis: What was measured, if the inspection was made under other rules than these.
    """
    scan, rules, design = coverage.scan, placed.rules, comparison.design if comparison else None
    found, numbers = Reviewed.of(found), part_numbers(scan)
    basis = basis or Basis.of(placed, scan.volume.placement)
    zones = [[zone.for_part(number, scan, design) for number in numbers] for zone in placed.zones]
    zones = [copies for copies in zones if not getattr(copies[0].limits, "ignore", False)]
    unframed = {one: basis.frame_doubt(placed, scan.volume.placement, design, one or 1) for one in numbers}
    zones = [[_in_frame(zone, unframed[zone.part]) for zone in copies] for copies in zones]
    found = replace(found, table=found.table.with_columns(stress=_stresses(found, rules, zones)))
    checks: list[Check] = []
    for copies in (copies for copies in zones if copies[0].limits.names):
        judges = [ZoneJudge(found, coverage, rules, zone, bool(design)) for zone in copies]
        for one in [one for one in judges if one.tally.material] or judges:  # a zone may lie in one part only
            shape = ShapeJudge(found, coverage, comparison, one.zone)
            checks += [
                _check(name, one, shape, placed, basis, unframed[one.zone.part]) for name in one.limits.names
            ]
    checks = [_under_stress(check, found, coverage, rules, zones) for check in checks]
    checks += [check for number in numbers for check in feature_checks(placed, coverage, comparison, number)]
    covered = {check.part for check in checks}
    has_findings = found.table.select((IS_VOUCHED_FOR & pl.col("shape_kind").is_not_null()).any()).item()
    for index, number in enumerate(numbers if comparison or has_findings else ()):
        whole = replace(Placed.of(WHOLE_PART, rules, scan.volume, placed.memory), part=number)
        own_zones = [one[index] for one in zones if comparison]
        checks.append(ShapeJudge(found, coverage, comparison, whole).as_designed(own_zones))
    formats = Numbers.for_voxels(scan.volume.spacing)
    checks = [ruled(check, found) for check in checks]
    checks = [replace(check, finding=finding(check, formats)) for check in checks]
    parts, uncovered = part_figures(coverage, found.defects), []
    for number, part in zip(numbers, parts, strict=True):
        own = [check for check in checks if check.part == number]
        unruled = [] if number in covered else [f"No rule covers part {number}."]
        outcomes = [check.outcome for check in own] + ["review" for _ in unruled]
        part["verdict"] = max(outcomes, key=_ORDER.index)
        part["reasons"] = _reasons(own, _doubts(coverage, own) + unruled)
        uncovered += unruled
    return Verdict(
        outcome=max((part["verdict"] for part in parts), key=_ORDER.index),
        checks=checks,
        doubts=_doubts(coverage, checks) + uncovered,
        notes=_ruling_notes(checks)
        + _notes(scan, design)
        + _left_out(placed)
        + _thin_wall_notes(coverage, checks, formats)
        + _leak_notes(scan, checks, formats),
        part=rules.part,
        parts=parts,
        zones=_zones_of_defects(found, [copies for copies in zones if copies[0].limits is not rules]),
        fatigue=fatigue_of(found.table.filter("called"), rules).to_dict(as_series=False)
        if (rules.hardness or rules.stress_in(rules)) and basis.has_areas(placed, scan.volume.placement)
        else None,
    )


def _in_frame(zone: Placed, doubt: str) -> Placed:
    """Return a zone with the `doubt` about the part's frame, if it is in that frame."""
    moves = isinstance(zone.limits, Zone) and zone.limits.moves_with_the_part
    return replace(zone, doubt=zone.doubt or doubt) if moves else zone


def _stresses(found: Reviewed, rules: Rules, zones: list[list[Placed]]) -> pl.Series:
    """Return each row's range of stress: the greatest in any of the material that it reaches into.

    A zone whose place is unknown could be anywhere, so it raises every stress and lowers none.
    """
    usual = rules.stress_range.value if rules.stress_range else np.nan
    stresses, is_eased = np.full(len(found.table), np.nan), np.zeros(len(found.table), bool)
    for zone in (zone for copies in zones for zone in copies if zone.limits is not rules):
        if own := zone.limits.stress_range:
            np.fmax(stresses, own.value, out=stresses, where=zone.holds(found, MEASURED) | bool(zone.doubt))
            if own.value < usual and not zone.doubt:
                is_eased |= zone.encloses(found)
    return pl.Series(np.where(is_eased, stresses, np.fmax(stresses, usual)), nan_to_null=True)


def _under_stress(
    check: Check, found: Reviewed, coverage: Coverage, rules: Rules, zones: list[list[Placed]]
) -> Check:
    """Return a check of stress intensity with any doubt about where the zones' own stresses act."""
    if check.rule != "max_stress_intensity":
        return check
    for copies in (one for one in zones if one[0].limits is not rules and one[0].limits.stress_range):
        name, doubt = copies[0].name, next((zone.doubt for zone in copies if zone.doubt), "")
        if doubt and check.breach:
            doubt = f"the stress of the zone “{name}” was taken to act everywhere, because {doubt}"
            return replace(check, outcome="review", doubt=check.doubt or doubt)
        judges = (ZoneJudge(found, coverage, rules, zone, False) for zone in copies)
        if check.outcome == "accept" and not (doubt or any(one.tally.material for one in judges)):
            doubt = f"the scan shows no material in the zone “{name}”, which has its own stress"
            return replace(check, outcome="review", doubt=doubt)
    return check


def _check(
    rule: str, defects: ZoneJudge, shape: ShapeJudge, placed: PlacedRules, basis: Basis, unframed: str
) -> Check:
    """Check one rule in one zone, as far as what was measured allows. `unframed` is any `frame_doubt`."""
    zone, volume = defects.zone, defects.scan.volume
    doubt = basis.cannot_check(rule, zone, placed, volume.placement)
    if doubt := doubt or (unframed if rule == "max_deviation" else ""):
        _, limit, unit = limit_of(rule, zone.limits, volume)
        check = Check(zone.name, rule, limit, "review", None, None, None, unit, [], zone.part)
        check = replace(check, doubt=doubt, is_measured=False)
    else:
        check = (shape if rule in SHAPE_RULES else defects).check(rule)
        if basis.lacks and not check.numbers:
            check = replace(check, outcome="review", breach=None, doubt=basis.lacks)
    return replace(
        check, settings=placed.rules.settings(zone.limits, rule), bound=limit_of(rule, zone.limits, volume)[0]
    )


def _zones_of_defects(found: Reviewed, zones: list[list[Placed]]) -> list[str] | None:
    """Return for each defect the names of the zones that it reaches into, in any part."""
    names = [
        pl.when(pl.Series(np.any([zone.holds(found, MEASURED) for zone in copies], axis=0))).then(
            pl.lit(copies[0].name)
        )
        for copies in zones
    ]
    if not names:
        return None
    joined = found.table.select("called", zones=pl.concat_str(names, separator="; ", ignore_nulls=True))
    return joined.filter("called")["zones"].to_list()


def part_figures(coverage: Coverage, defects: pl.DataFrame) -> list[dict[str, Any]]:
    """Return each part's number, the centre of the box around it, its volume, defects and porosity.

    The volume is that within the inspected box. A part that lies wholly outside it has no porosity.
    """
    scan, entire, figures = coverage.scan, coverage.scan.uncropped, []
    for number, voxels in zip(part_numbers(scan), coverage.part_voxels, strict=True):
        box = entire.numbers.box_of(number) if number else entire.extent.box
        own, volume = defects.filter(part=number or 1), voxels * float(scan.spacing.prod())
        centre = entire.volume.placement.position(corner(box) + (sides(box) - 1) / 2)
        porosity = 100 * float(own.filter(IS_VOID)["volume"].sum()) / volume if voxels else None
        place = dict(zip("xyz", centre[::-1].round(6).tolist(), strict=True))
        measured = {"volume": volume, "defects": len(own), "porosity_percent": porosity}
        figures.append({"part": number or 1, **place, **measured, "verdict": None, "reasons": []})
    return figures


def _doubts(coverage: Coverage, checks: list[Check]) -> list[str]:
    hiding = sorted({number for check in checks for number in check.gaps})
    return list(coverage.describe([coverage.gaps[number - 1] for number in hiding]).values())


def _reasons(checks: list[Check], doubts: list[str]) -> list[str]:
    """Return the certain failures, then the gaps, and then the rules that are only in doubt."""
    failed: dict[str, list[str]] = {"reject": [], "review": []}
    for check in checks:
        if check.outcome != "accept" and (check.ruled or check.doubt != HIDDEN):
            failed[check.outcome].append(f"{scoped_requirement(vars(check))} {check.finding}")
    return [*failed["reject"], *doubts, *failed["review"]]


def _ruling_notes(checks: list[Check]) -> list[str]:
    passed = sum(check.ruled == "met" for check in checks)
    return [f"An inspector has passed {count(passed, 'rule')} that the scan leaves in doubt."] * bool(passed)


def _notes(scan: Scan, design: Design | None) -> list[str]:
    notes = []
    if not design:
        notes.append(
            "The shape was not checked against a drawing, so a missing, blocked or misplaced feature "
            "would pass."
        )
    elif any(one.is_symmetric for one in design.alignments):
        notes.append(
            "The part looks the same in several poses, and places on its drawing are for one of them."
        )
    if scan.air_in_view and scan.uncropped.extent.cut_faces.any():
        notes.append("The part reaches the edge of the scan, and only what the scan shows was judged.")
    return notes


def _left_out(placed: PlacedRules) -> list[str]:
    notes = [f"The zone “{zone.name}” was left out." for zone in placed.ignored]
    if finished := placed.rules.machined:
        notes.append(f"The stock outside {finished.name} was left out, and depths are from that surface.")
    return notes


def _leak_notes(scan: Scan, checks: list[Check], formats: Numbers) -> list[str]:
    """Say how wide a leak could hide, if leaks are forbidden."""
    if not any(one.rule == "forbidden" and LEAK in one.limit for one in checks):
        return []
    width = formats.measured(_SEEN_LEAK * float(scan.spacing.max()), "mm" if scan.volume.spacing else "voxel")
    return [f"A leak that is less than about {width} wide may not show, so this is no test of tightness."]


def _thin_wall_notes(coverage: Coverage, checks: list[Check], formats: Numbers) -> list[str]:
    """Say how wide a crack could hide in the thin walls, if cracks are forbidden with no `crack_opening`."""
    settings = [one.settings for one in checks if one.rule == "forbidden" and "crack" in one.limit]
    if not (seen := coverage.sensitivity) or all("crack_opening" in one for one in settings):
        return []
    if (opening := seen.summary()["thin"]["tightest_crack"] or 0) <= seen.voxel / 2:
        return []
    width = formats.measured(opening, "mm" if coverage.scan.volume.spacing else "voxel")
    return [f"In the thinnest walls and struts, a crack that is open by less than {width} may not show."]
