"""One zone's rules, each held against the three readings of the defects and against the gaps."""

import math

import numpy as np
import polars as pl

from flawlight.arrays.boxes import corner
from flawlight.io import Volume
from flawlight.volumes.expected.effects import EFFECTS, LAYER_SHIFT
from flawlight.volumes.explain.kinds import CLOUD
from flawlight.volumes.scan.gaps import Gap
from flawlight.volumes.sensitivity.limits import WIDTHS
from flawlight.volumes.verdicts.coverage import BEYOND_THE_PART, UNSIZED, Coverage
from flawlight.volumes.verdicts.fatigue import FATIGUE_UNITS, least_breach, with_fatigue
from flawlight.volumes.verdicts.outcomes import HIDDEN, Breach, Check, Outcome, named, suspects
from flawlight.volumes.verdicts.readings import HARSH, LENIENT, MEASURED, SIZES, read
from flawlight.volumes.verdicts.reviewed import Reviewed
from flawlight.volumes.verdicts.rules import Length, Limits, Rules
from flawlight.volumes.verdicts.tallies import tally
from flawlight.volumes.verdicts.zones import Placed, in_units

_TOGETHER = math.log(2)  # the sum of weak candidates' probabilities from which one is likelier real than not
_CROWD = 2.0  # in a crowd, pores up to this many times the smallest visible diameter go uncalled


class ZoneJudge:
    """Checks the rules for defects in one zone, for one part.

    Args:
        found: The measured candidates, after any decisions.
        coverage: What was not inspected.
        rules: All the rules, from which the zone takes any setting that it lacks.
        zone: The zone, placed in the scan.
        has_design: Whether the part was compared with a nominal shape.
    """

    def __init__(
        self, found: Reviewed, coverage: Coverage, rules: Rules, zone: Placed, has_design: bool
    ) -> None:
        self.has_design = has_design
        self.coverage, self.scan, self.zone, self.limits = coverage, coverage.scan, zone, zone.limits
        self.rules, self.unit = rules, "mm" if self.scan.volume.spacing else "voxel"
        self.ignored = self._length(zone.limits.ignore_below or rules.ignore_below)
        merge = zone.limits.merge_within or rules.merge_within
        self.readings = [
            read(found, zone, way, self.ignored, self._length(merge) if merge else None)
            for way in (LENIENT, MEASURED, HARSH)
        ]
        outlines = found.table["voxels"].to_numpy() * zone.spacing.prod()
        voids = np.array([reading.voids / outlines for reading in self.readings], np.float32)
        self.tally = tally(self.scan, zone, found, voids, self._length(zone.limits.window))
        self.gaps, self.opening = (
            zone.reached(coverage.unusual, coverage),
            zone.limits.crack_opening or rules.crack_opening,
        )

    def check(self, rule: str) -> Check:
        """Return a rule's outcome.

        It rejects if even the lenient reading breaks it. It asks for review if another reading does, or if a
        breach could not have been seen.
        """
        limit, text, unit = limit_of(rule, self.limits, self.scan.volume)
        values, culprits = zip(*(self._figure(rule, limit, way) for way in range(3)), strict=True)
        breaks = [
            value is not None and (value < limit if rule.startswith("min") else value > limit)
            for value in values
        ]
        gaps, doubt = self._hiding(rule, limit, values[-1]), self.zone.doubt
        worst = breach = None
        is_sure, doubtful = False, []
        if any(breaks):
            is_shifted = self.coverage.of("layer shift") and LAYER_SHIFT not in _kinds(
                culprits[0], rule, self.limits
            )
            is_sure = breaks[0] and not (doubt or is_shifted or self.coverage.of("scaled slices", "motion"))
            worst, harsh = culprits[breaks.index(True)], _likeliest(culprits[2])
            if rule in ("max_count", "forbidden"):  # as many are named as the figure says
                worst = culprits[1] if any(breaks[:2]) else harsh.head(int(values[2] or 0))
            weighty = harsh.filter(pl.col("weight").cum_sum(reverse=True) >= _TOGETHER)
            doubtful = suspects(*culprits[:2], weighty)
            place = self._worst_window() if rule == "max_local_porosity" else None
            is_cloud = rule.removeprefix("max_") in SIZES and CLOUD in worst["kinds"][0]
            kinds = _kinds(worst, rule, self.limits)
            kind = ", ".join(sorted(kinds)) if kinds & set(EFFECTS) else CLOUD * is_cloud
            breach = Breach.of(breaks, values, worst, place, kind=kind)
        if not is_sure:
            doubt = doubt or self._blind(rule, limit) or (HIDDEN if gaps and not breach else "")
        outcome: Outcome = "reject" if is_sure else "review" if doubt or breach else "accept"
        known = [value for value in values if value is not None]
        low, high = min(known, default=None), max(known, default=None)
        return Check(
            *(self.zone.name, rule, text, outcome, values[1], low, high, unit),
            **named(worst),
            suspects=doubtful,
            breach=breach,
            doubt=doubt,
            part=self.zone.part,
            gaps=self.coverage.numbers(gaps),
        )

    def _length(self, length: Length | None) -> float:
        return in_units(length, self.scan.volume, "a length") if length else 0.0

    def _figure(self, rule: str, limit: float, way: int) -> tuple[float | None, pl.DataFrame]:
        """Return the rule's figure in one reading, and the defects that are to blame for it, worst first."""
        reading = self.readings[way]
        if rule == "forbidden":
            defects = pl.concat([reading.defects, reading.vouched_for])
        else:
            defects = reading.defects.filter(~pl.col("is_shape"))
        defects = defects.sort("diameter", descending=True)
        if rule == "max_porosity":
            unseen = sum(
                gap.voxels for gap in self.gaps if gap.reason in (*BEYOND_THE_PART, "outside the box")
            )
            material = self.tally.material + (0 if way else unseen)  # leniently, that is sound
            return 100 * float(self.tally.voids[way]) / max(material, 1), defects
        if rule == "max_local_porosity":
            apart = sum(
                (pl.col(axis) - place) ** 2 for axis, place in zip("zyx", self._worst_window(), strict=True)
            )
            return 100 * float(self.tally.windows[way]), defects.sort(apart).head(1)
        if rule in ("max_count", "forbidden"):
            above = pl.col("diameter") > self._length(self.limits.count_above)
            banned = pl.col("kinds").list.eval(pl.element().is_in(self.limits.forbidden)).list.any()
            counted = defects.filter(above if rule == "max_count" else banned)
            return math.floor(float(counted["weight"].sum()) + 1 - _TOGETHER), counted
        if rule in FATIGUE_UNITS:
            defects = with_fatigue(defects, self.rules)
        column, is_least = pl.col(rule[4:]), rule.startswith("min")
        ranked = (
            defects.filter(~pl.col("is_cloud")).drop_nulls(rule[4:]).sort(column, descending=not is_least)
        )
        worst = ranked.filter(pl.col("weight").cum_sum() >= _TOGETHER).select(column.first()).item()
        return worst, ranked.filter(column < limit if is_least else column > limit)

    def _worst_window(self) -> np.ndarray:
        return self.scan.volume.placement.position(self.tally.worst)

    def _room(self, rule: str) -> float:
        """Return the voxels that a porosity is the share of."""
        if rule == "max_local_porosity":
            return self._length(self.limits.window) ** 3 / self.zone.spacing.prod()
        return self.tally.material

    def _least_breach(self, rule: str, limit: float) -> float:
        """Return the diameter of the smallest defect that breaks a rule by itself, or 0 if any can."""
        if "porosity" in rule:
            return float(np.cbrt(6 / np.pi * self._room(rule) * self.zone.spacing.prod() * limit / 100))
        if rule[4:] in SIZES:
            return limit
        if rule in FATIGUE_UNITS:
            return least_breach(rule, limit, self.rules, self.rules.stress_in(self.limits))
        return self._length(self.limits.count_above) if rule == "max_count" else 0.0

    def _hiding(self, rule: str, limit: float, harshest: float | None) -> list[Gap]:
        """Return the gaps that could hide a breach: each by itself, or for a porosity all together."""
        coverage = self.coverage
        if "porosity" not in rule:
            least = max(self._least_breach(rule, limit), self.ignored)
            return [gap for gap in self.gaps if coverage.diameter(gap) > least]
        gaps = [gap for gap in self.gaps if coverage.diameter(gap) > self.ignored]
        share = sum(gap.voxels if gap.is_local else math.inf for gap in gaps) / max(self._room(rule), 1)
        for pores in coverage.of("small pores") if self.ignored < _CROWD * coverage.smallest_visible else ():
            if not pores.voxels or pores.part != (self.zone.part or 1):
                continue
            gaps.append(pores)
            share += pores.voxels * self.scan.parts / self.scan.extent.voxels
        return gaps if min(harshest or 0, limit) + 100 * share > limit else []

    def _blind(self, rule: str, limit: float) -> str:
        """Return why this scan could not show a breach of the rule in the zone, if it could not."""
        count, ends, smallest = self.tally, self.zone.ends, self.coverage.smallest_visible
        is_sized = rule not in ("forbidden", "min_surface_distance") and (
            rule != "max_count" or self.limits.count_above
        )
        entire, start = self.scan.uncropped, corner(self.scan.roi)
        beyond = np.array([ends[0] + start < -1, ends[1] + start > entire.shape]) & np.isfinite(ends)
        if rule == "forbidden" and not self.has_design and set(self.limits.forbidden) & set(EFFECTS):
            return "leaks, blockages, cuts and layer shifts show only against a nominal shape that fits"
        if not count.material:
            return "the scan shows none of the zone's material"
        if is_sized and max(self._least_breach(rule, limit), self.ignored) < smallest:
            return f"the limit is below what this scan can show, about {smallest:.3g} {self.unit} across"
        if doubt := self._insensitive(rule, limit, bool(is_sized)):
            return f"{doubt}; scan it again with less noise or smaller voxels"
        # The whole part is mostly skin only if its walls are thin, and those are a gap unless they are seen.
        if not self.zone.is_everywhere and count.material > (4 if self.zone.depth else 2) * count.buried:
            return "most of the zone lies within 2 voxels of the surface, where defects cannot be seen"
        return "the zone goes on beyond the scan" if (beyond & entire.extent.cut_faces).any() else ""

    def _insensitive(self, rule: str, limit: float, is_sized: bool) -> str:
        """Return what would break a rule and not be called, going by the sensitivity in the zone.

        A size that the rules state must show everywhere. Without one, the usual sizes must show in thick
        metal, and thin walls are gaps unless a cut through them shows.
        """
        if not (seen := self.coverage.sensitivity):
            return ""
        slack = seen.slack[self.zone.bounded(seen.voxels(self.scan.shape))]
        pores, cracks = seen.widths("pore"), seen.widths("crack")
        thinnest = slack[cracks[slack] <= UNSIZED * seen.voxel].max(initial=0)
        least = max(self._least_breach(rule, limit), self.ignored, 0 if is_sized else UNSIZED * seen.voxel)
        if (pore := pores[thinnest if is_sized else 0]) > least:
            return f"this scan may hide a pore of {min(pore, WIDTHS[-1] * seen.voxel):.2g} {self.unit} there"
        if rule == "forbidden" and "crack" in self.limits.forbidden:
            opening = self._length(self.opening) or seen.voxel / 2
            if (crack := cracks[thinnest if self.opening else 0]) > opening:
                return f"this scan may hide a crack that is open by {crack:.2g} {self.unit} there"
        if rule == "max_local_porosity" and (slack == 0).any() and seen.faintest > limit:
            return f"this scan may hide a cloud of fine pores with {seen.faintest:.2g} % of void"
        return ""


def _likeliest(blamed: pl.DataFrame) -> pl.DataFrame:
    return blamed.sort("weight", descending=True, maintain_order=True)


def _kinds(blamed: pl.DataFrame, rule: str, limits: Limits) -> set[str]:
    """Return the forbidden kinds and effects among the defects that are `blamed` under a rule."""
    return set(blamed["kinds"].explode()) & set(limits.forbidden if rule == "forbidden" else ())


def limit_of(rule: str, limits: Limits, volume: Volume) -> tuple[float, str, str]:
    """Return a rule's limit as a number, as the user wrote it, and its unit."""
    given = getattr(limits, rule)
    if "porosity" in rule:
        return given, f"{given:g} %", "%"
    if rule in FATIGUE_UNITS:
        return given.value, given.text, FATIGUE_UNITS[rule]
    if rule == "forbidden":
        return 0, ", ".join(given), ""
    if rule == "max_count":
        return given, str(given), ""
    return in_units(given, volume, rule), given.text, "mm" if volume.spacing else "voxel"
