"""Hold a part's shape against `max_deviation` and `min_wall`, and against its own scatter."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl
from scipy.spatial import KDTree

from flawlight.volumes.expected.comparison import Comparison
from flawlight.volumes.explain.defects import POSSIBLE, SURFACE_DOUBT
from flawlight.volumes.scan.gaps import Gap
from flawlight.volumes.verdicts.checks import limit_of
from flawlight.volumes.verdicts.coverage import Coverage
from flawlight.volumes.verdicts.outcomes import HIDDEN, Breach, Check, Outcome, named, suspects
from flawlight.volumes.verdicts.readings import HARSH, LENIENT, MEASURED, SURE
from flawlight.volumes.verdicts.reviewed import IS_VOUCHED_FOR, Reviewed
from flawlight.volumes.verdicts.zones import Placed

AS_DESIGNED = "shape"
"""The rule that every part with a nominal shape has, without being asked."""

_FLANK = 3.0  # voxels around a finding's outline, over which its blurred deviation dies away
_THINNEST = 3.5  # blurs: a thinner wall looks thicker than it is
_UNSEEN_SHAPE = (
    *("no data", "outside the box", "masked out", "another shape", "ambiguous pose"),
    *("references disagree", "beyond the references", "fine feature", "layer shift", "out of view"),
)
_SOFTENING = ("second body", "ambiguous pose", "motion")  # a deviation may then not be the part's own


class ShapeJudge:
    """Checks the rules of shape in one zone, for one part."""

    def __init__(
        self, found: Reviewed, coverage: Coverage, comparison: Comparison | None, zone: Placed
    ) -> None:
        self.found, self.coverage, self.comparison, self.zone = found, coverage, comparison, zone
        self.scan, self.voxel = coverage.scan, float(coverage.scan.spacing.max())
        self.unit = "mm" if self.scan.volume.spacing else "voxel"
        self.gaps = zone.reached(coverage.of(*_UNSEEN_SHAPE), coverage)

    def check(self, rule: str) -> Check:
        """Return the outcome of `max_deviation` or `min_wall`."""
        limit, text, _ = limit_of(rule, self.zone.limits, self.scan.volume)
        sign = -1 if rule == "min_wall" else 1
        if not self.comparison:
            is_other = self.coverage.of("another shape")
            doubt = HIDDEN if is_other else "it needs --cad, or a model of references"
            return self._check(rule, text, "review", (None,) * 3, doubt, self.gaps)
        figures = [self._figure(rule, limit, way) for way in (LENIENT, MEASURED, HARSH)]
        values = tuple(value for value, _, _ in figures)
        breaks = [value is not None and sign * value > sign * limit for value in values]
        gaps = [gap for gap in self.gaps if sign < 0 or self.coverage.diameter(gap) > limit]
        if any(breaks):
            _, place, blamed = figures[breaks.index(True)]
            is_sure = breaks[0] and not (self.zone.doubt or self.coverage.of(*_SOFTENING))
            outcome: Outcome = "reject" if is_sure else "review"
            breach = Breach.of(breaks, values, blamed, place)
            check = self._check(rule, text, outcome, values, self.zone.doubt, gaps, blamed, breach)
            return replace(check, suspects=suspects(*(rows for *_, rows in figures)))
        doubt = self.zone.doubt or self._blind(rule, values[1]) or (HIDDEN if gaps else "")
        return self._check(rule, text, "review" if doubt else "accept", values, doubt, gaps)

    def as_designed(self, zones: list[Placed]) -> Check:
        """Ask for review of each finding that no `max_deviation` in the `zones` covers.

        No tolerance covers one that cuts, holes or blocks something. A call that outlines a mere pit in the
        surface is left to the rules for defects. A finding that an inspector confirms rejects the part.
        """
        table = self.found.table
        tolerant = [zone.holds(self.found, LENIENT) for zone in zones if zone.limits.max_deviation]
        is_free = pl.col("shape_kind").is_not_null() & ~pl.Series(
            np.any([np.zeros(len(table)), *tolerant], axis=0)
        )
        readings = [self._findings(way, is_free | pl.col("through")) for way in (LENIENT, MEASURED, HARSH)]
        values = tuple(one.select(pl.col("deviation").abs().max()).item() for one in readings)
        breaks, text = [value is not None for value in values], "as designed"
        if not any(breaks):
            outcome: Outcome = "review" if self.gaps else "accept"
            return self._check(AS_DESIGNED, text, outcome, values, HIDDEN * bool(self.gaps), self.gaps)
        confirmed = readings[0].filter(IS_VOUCHED_FOR)
        blamed, outcome = (
            (confirmed, "reject") if len(confirmed) else (readings[breaks.index(True)], "review")
        )
        breach = Breach.of(breaks, values, blamed, kind=blamed["kind"][0])
        check = self._check(AS_DESIGNED, text, outcome, values, "", self.gaps, blamed, breach)
        return replace(check, suspects=suspects(confirmed, *readings))

    def greatest_deviation(self) -> float | None:
        """Return the measured figure of `max_deviation`, whether or not that is a rule."""
        return self._figure("max_deviation", np.inf, MEASURED)[0] if self.comparison else None

    def _check(
        self,
        rule: str,
        limit: str,
        outcome: Outcome,
        values: tuple,
        doubt: str,
        gaps: list[Gap],
        blamed: pl.DataFrame | None = None,
        breach: Breach | None = None,
    ) -> Check:
        known = [value for value in values if value is not None]
        ends = min(known, default=None), max(known, default=None)
        return Check(
            *(self.zone.name, rule, limit, outcome, values[1], *ends, self.unit),
            **named(blamed),
            breach=breach,
            doubt=doubt,
            is_measured=values[1] is not None or breach is not None or rule == AS_DESIGNED,
            part=self.zone.part,
            gaps=self.coverage.numbers(gaps),
        )

    @cached_property
    def _from_dismissed(self) -> np.ndarray:
        """Each vertex's distance beyond the flanks of the nearest dismissed finding that deviates its way."""
        assert self.comparison
        skin, table = self.comparison.skin, self.found.table[: self.found.detected_count]
        apart = np.full((2, len(skin.parts)), np.inf)
        for side, sign in enumerate((-1, 1)):
            is_dismissed = (table["decision"] == "dismissed") & (sign * table["deviation"] > 0)
            if len(rows := is_dismissed.fill_null(False).arg_true().to_numpy().astype(int)):
                places = self.scan.volume.placement.position(self.found.boundaries.chosen(rows).points)
                cell = np.sqrt(skin.mesh.areas.sum() / len(skin.parts))  # a vertex stands for this much
                flank = _FLANK * self.voxel + cell
                reach = flank + np.nanmax(skin.thickness, initial=0)
                apart[side] = KDTree(places).query(skin.mesh.vertices, distance_upper_bound=reach)[0] - flank
        return apart

    def _findings(self, way: int, wanted: pl.Expr) -> pl.DataFrame:
        """Return the findings in the zone that count in one reading, greatest deviation first."""
        least = {LENIENT: SURE, MEASURED: 0, HARSH: POSSIBLE}[way]
        counts = (pl.col("probability") >= least) & (pl.col("called") | (way == HARSH))
        return (
            self.found.table.with_row_index("number", 1)
            .filter(pl.Series(self.zone.holds(self.found, way)), counts, wanted)
            .drop_nulls("deviation")
            .with_columns(ids=pl.concat_list("id"), numbers=pl.concat_list("number"))
            .sort(pl.col("deviation").abs(), descending=True)
        )

    def _figure(
        self, rule: str, limit: float, way: int
    ) -> tuple[float | None, np.ndarray | None, pl.DataFrame]:
        """Return a rule's figure in one reading, its place if no finding is to blame, and those that are."""
        assert self.comparison
        skin, doubt = self.comparison.skin, way * SURFACE_DOUBT * self.voxel
        from_missing, from_extra = self._from_dismissed
        if rule == "max_deviation":
            sign, values = 1, np.abs(skin.deviation) + doubt
            is_dismissed = np.where(skin.deviation < 0, from_missing <= 0, from_extra <= 0)
            own = self._findings(way, pl.lit(True)).with_columns(value=pl.col("deviation").abs() + doubt)
        else:
            sign, values = -1, skin.thickness - 2 * doubt  # a wall has two faces
            is_dismissed = from_missing <= skin.thickness  # the wall's other face too
            own = self._findings(way, pl.col("through") & (pl.col("deviation") < 0)).with_columns(value=0.0)
        inside = self.zone.holds_vertices(self.scan, skin) & ~np.isnan(values) & ~is_dismissed
        ranks = np.r_[np.where(inside, sign * values, -np.inf), sign * own["value"].to_numpy()]
        blamed = own.filter(sign * pl.col("value") > sign * limit)
        if not np.isfinite(ranks).any():
            return None, None, blamed
        place = None
        if not len(blamed) and ranks.argmax() < len(values):
            place = skin.mesh.vertices[ranks.argmax()]
        return max(sign * float(ranks.max()), 0), place, blamed

    def _blind(self, rule: str, value: float | None) -> str:
        """Return why this scan could not show a breach of the rule in the zone, if it could not."""
        assert self.comparison
        thinnest = _THINNEST * self.comparison.blur * self.voxel
        if value is None:
            return f"the scan shows no {'wall' if rule == 'min_wall' else 'surface'} in the zone"
        if rule == "min_wall" and value < thinnest:
            return f"the thinnest wall is under what this scan can measure, about {thinnest:.3g} {self.unit}"
        return ""
