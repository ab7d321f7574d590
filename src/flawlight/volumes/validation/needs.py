"""What each zone's rules need a scan to show, and what scan would show it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from flawlight.volumes.expected.excess import SKIN_DOUBT
from flawlight.volumes.inspected import Inspected
from flawlight.volumes.sensitivity.limits import Sensitivity, excess_of
from flawlight.volumes.verdicts.checks import ZoneJudge, limit_of
from flawlight.volumes.verdicts.coverage import UNSIZED
from flawlight.volumes.verdicts.rules import SHAPE_RULES, Rules
from flawlight.volumes.verdicts.zones import Placed

FLAWS = ("pore", "crack", "cloud")
"""Their sizes are a diameter, an opening, and a porosity in percent."""

_CLOUD = 25  # voxels: the detector's widest scale suits this, and a wider cloud shows no worse
_SMALLEST_CLOUD = 8  # voxels, under which a cloud is a pore
_SPARE = 0.85  # of the noise or the voxel size that would just do, since another qualification scatters
_SHADING = 1.5  # percent: a fainter cloud is lost in the shading of a sound part, however little the noise
# Flaws are also tried just under the skin, whose doubt stays however little the noise. This share of it
# accounts for how slowly the a90 of pores fell when the noise of one job was lowered from 10 to 4 %.
_LASTING = SKIN_DOUBT / 3
_LEAST_NOISE = 0.1  # of what it is now, which takes a hundred times the exposure


@dataclass(frozen=True)
class Need:
    """The least flaw of one kind that must be found in a zone."""

    size: float
    rule: str
    is_stated: bool = True
    """False if the rules name no size, so that it is a number of voxels, which smaller voxels do not ease."""
    kinds: Sequence[str] = ()
    """Those that the rule forbids, if it goes by a call's kind."""

    def is_met_by(self, kinds: Sequence[str]) -> bool:
        """Return whether a call that may be of these `kinds` would keep the rule from accepting."""
        return not self.kinds or any(one in self.kinds for one in kinds)


@dataclass(frozen=True)
class Demands:
    """A zone in one scan, and what must be found in it. They are the sizes that a verdict holds a scan to."""

    zone: Placed
    needs: dict[str, Need]
    cloud_width: float
    """The diameter of a ball as large as the `window` of a local porosity, in the table's unit."""


class _Reader(ZoneJudge):
    def demands(self) -> Demands:
        voxel, pores, needs = float(self.scan.spacing.max()), [], {}
        for rule in (name for name in self.limits.names if name not in SHAPE_RULES):
            least = max(
                self._least_breach(rule, limit_of(rule, self.limits, self.scan.volume)[0]), self.ignored
            )
            is_sized = rule not in ("forbidden", "min_surface_distance", "max_count") or (
                rule == "max_count" and self.limits.count_above
            )
            is_stated = least > 0 if is_sized else least >= 0.999 * UNSIZED * voxel
            key = "ignore_below" if is_stated and least == self.ignored else rule
            pores.append(Need(least if is_stated else UNSIZED * voxel, key, is_stated))
        if pores:
            needs["pore"] = min(pores, key=lambda one: one.size)
        if "crack" in self.limits.forbidden:
            opening = self._length(self.opening) or voxel / 2
            needs["crack"] = Need(opening, "crack_opening", bool(self.opening), self.limits.forbidden)
        if self.limits.max_local_porosity:
            needs["cloud"] = Need(self.limits.max_local_porosity, "max_local_porosity")
        width = np.cbrt(6 / np.pi) * self._length(self.limits.window) or np.inf
        return Demands(self.zone, needs, float(np.clip(width, _SMALLEST_CLOUD * voxel, _CLOUD * voxel)))


def demands_of(result: Inspected) -> list[Demands]:
    """Return those of each zone that has a rule for defects, from a `result` that has a verdict."""
    assert result.placed
    design = result.comparison.design if result.comparison else None
    found = replace(result.found, table=result.found.table.with_columns(stress=pl.lit(None, pl.Float64)))
    reader = partial(_Reader, found, result.coverage, result.placed.rules, has_design=bool(design))
    return [
        reader(zone.for_part(None, result.scan, design)).demands()
        for zone in result.placed.zones
        if set(zone.limits.names).difference(SHAPE_RULES)
    ]


def untried(rules: Rules) -> list[str]:
    """Return the names of what the `rules` limit or forbid, and no implant tests."""
    every = [rules, *rules.zones.values()]
    names: list[str] = [one for limits in every for one in limits.forbidden if one not in ("pore", "crack")]
    names += [one for limits in every for one in limits.names if one in SHAPE_RULES]
    return list(dict.fromkeys(names + ["features"] * bool(rules.features)))


def remedy(flaw: str, need: Need, shown: float, seen: Sensitivity) -> tuple[float | None, float | None]:
    """Return the share of the noise, and the share of the voxel size, either of which would meet a need.

    Each is None if it cannot. Smaller voxels are taken to keep their noise, and their blur in voxels.

    Args:
        flaw: One of `FLAWS`.
        need: What must be found.
        shown: The size that is found now.
        seen: The scan's sensitivity, which knows how a flaw's signal grows with its size.
    """
    if flaw == "cloud":
        return _SPARE * need.size / shown if need.size > _SHADING else None, None
    lasting, shares = _LASTING * (flaw == "pore" or need.is_stated), np.linspace(1, _LEAST_NOISE, 91)
    spreads = np.outer(seen.spreads, shares) + lasting
    wanted, found = (excess_of(flaw, one / seen.voxel, 0, seen.blur, spreads) for one in (need.size, shown))
    noise = _SPARE * float(shares[wanted >= found[0]].max(initial=0))
    return noise or None, _SPARE * need.size / shown if need.is_stated else None
