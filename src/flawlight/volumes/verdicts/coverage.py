"""All that an inspection cannot vouch for, though it found nothing there."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from flawlight.arrays.boxes import Box, sides
from flawlight.volumes.scan.gaps import REASONS, Gap
from flawlight.volumes.scan.scan import Scan
from flawlight.volumes.sensitivity.limits import Sensitivity

BEYOND_THE_PART = ("no data", "masked out", "not in the part")
"""The gaps whose material is not counted in the part."""

UNSIZED = 3
"""Voxels. A rule that names no size is held to this, and no wall is inspected unless so wide a cut shows."""
_ORDINARY = ("skin", "small pores")
_LISTED = 20  # gaps of one reason in a summary
_NAMED = 3  # gaps of one reason in a sentence


@dataclass(frozen=True)
class Coverage:
    """What was not inspected in a scan, and why."""

    scan: Scan
    gaps: tuple[Gap, ...]
    """In the order of `REASONS`, and largest first within a reason."""
    inspected: int
    """The voxels that were inspected."""
    smallest_visible: float
    """The diameter of the smallest void that should be found."""
    part_voxels: tuple[int, ...]
    """The voxels of each part that lie in the inspected box, in the order of the parts' numbers."""
    cleared: frozenset[int] = frozenset()
    """The numbers of the gaps that an inspector has cleared. The first gap has the number 1."""
    sensitivity: Sensitivity | None = None
    """The least that would be called at each place. A result of format 3 or older has none."""

    @property
    def material(self) -> float:
        """All the voxels of material that the scan shows or should have shown."""
        beyond = sum(gap.voxels for gap in self.gaps if gap.reason in BEYOND_THE_PART)
        return self.scan.uncropped.extent.voxels + beyond

    @property
    def standing(self) -> list[Gap]:
        """The gaps that have not been cleared."""
        return [gap for number, gap in enumerate(self.gaps, 1) if number not in self.cleared]

    @property
    def unusual(self) -> list[Gap]:
        """The gaps besides those that every scan has."""
        return [gap for gap in self.standing if gap.reason not in _ORDINARY]

    def of(self, *reasons: str) -> list[Gap]:
        """Return the standing gaps that have one of the reasons."""
        return [gap for gap in self.standing if gap.reason in reasons]

    def numbers(self, gaps: Sequence[Gap]) -> list[int]:
        """Return the numbers of some of the gaps."""
        wanted = set(map(id, gaps))
        return [number for number, gap in enumerate(self.gaps, 1) if id(gap) in wanted]

    def diameter(self, gap: Gap) -> float:
        """Return the diameter of the largest defect that a gap could hide."""
        return (
            float(np.linalg.norm(sides(gap.box) * self.scan.spacing))
            if gap.box and gap.is_local
            else math.inf
        )

    def describe(self, gaps: Sequence[Gap]) -> dict[str, str]:
        """Return a sentence for each reason among the gaps, with the places of the largest."""
        sentences = {}
        for reason, cause in REASONS.items():
            if some := [gap for gap in gaps if gap.reason == reason]:
                places = list(dict.fromkeys(self._place(gap) for gap in some if gap.box or gap.detail))
                if len(places) > _NAMED:
                    places[_NAMED:] = [f"and {len(places) - _NAMED:,} more"]
                what, _, advice = cause.partition(". ")
                where = f": {'; '.join(places)}" if places else ""
                sentences[reason] = f"{what}{where}. {advice}." if advice else f"{what}{where}."
        return sentences

    @property
    def inspected_share(self) -> float:
        """The share of the material that was inspected."""
        return self.inspected / self.material

    def summary(self) -> dict[str, Any]:
        """Return `coverage` in `summary.json`. The smallest of many gaps with one reason are joined."""
        rows = []
        cleared = [self.gaps[number - 1] for number in sorted(self.cleared)]
        for reason, is_cleared in itertools.product(REASONS, (False, True)):
            some = [gap for gap in cleared if gap.reason == reason] if is_cleared else self.of(reason)
            groups = [[gap] for gap in some[:_LISTED]] + [some[_LISTED:]]
            rows += [self._row(group) | {"cleared": is_cleared} for group in groups if group]
        return {"inspected_share": round(self.inspected_share, 4), "gaps": rows}

    def ends(self, box: Box | None) -> np.ndarray:
        """Return the low and high (z, y, x) of a gap's box in the table's coordinates."""
        scan = self.scan.uncropped
        spans = [
            (span.start, min(span.stop, side))
            for span, side in zip(box or scan.extent.box, scan.shape, strict=True)
        ]
        return scan.volume.placement.around(np.transpose(spans) - 0.5)

    def _row(self, gaps: list[Gap]) -> dict[str, Any]:
        every = np.concatenate([self.ends(gap.box) for gap in gaps])
        low, high = every.min(axis=0), every.max(axis=0)
        return {
            "reason": gaps[0].reason,
            "volume": float(f"{sum(gap.voxels for gap in gaps) * self.scan.spacing.prod():.6g}"),
            **dict(zip("xyz", ((low + high) / 2)[::-1].round(6).tolist(), strict=True)),
            "box": dict(zip("xyz", np.c_[low, high][::-1].round(6).tolist(), strict=True)),
            "count": len(gaps),
            "description": self.describe(gaps[:1])[gaps[0].reason],
        }

    def _place(self, gap: Gap) -> str:
        if gap.box is None:
            return gap.detail
        ends, unit = self.ends(gap.box), self.scan.volume.units
        digits = max(-math.floor(math.log10(self.scan.spacing.min())), 0)
        z, y, x = (f"{place:.{digits}f}" for place in ends.mean(axis=0))
        size = " x ".join(f"{length:.{digits}f}" for length in np.ptp(ends, axis=0)[::-1])
        return f"{size} {unit} around x {x}, y {y}, z {z}" + f", where {gap.detail}" * bool(gap.detail)
