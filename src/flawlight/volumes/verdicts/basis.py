"""What an inspection measured, and so which rules it can be judged by afterwards."""

from dataclasses import dataclass

import numpy as np

from flawlight.io.placement import Placement
from flawlight.volumes.expected.effects import EFFECTS
from flawlight.volumes.nominal.design import Design
from flawlight.volumes.scan.scan import Scan
from flawlight.volumes.verdicts.memory import Memory
from flawlight.volumes.verdicts.rules import SHAPE_RULES
from flawlight.volumes.verdicts.zones import Placed, PlacedRules

FORMAT_VERSION = 4
"""That of the result folders which are written today."""

WHOLE_SINCE = 3
"""From this version on, a result holds all that a verdict is made from."""
_AGAIN = "inspect the scan again"
_BY_AREA = ("max_sqrt_area", "min_fatigue_limit", "max_stress_intensity")


@dataclass(frozen=True)
class Basis:
    """What an inspection's measures rest on, which limits the rules that it can be judged by later."""

    load_axis: int = 0
    """The array's axis across which `sqrt_area` was measured."""
    build_axis: int = 0
    """The one by which cracks were told from lack of fusion."""
    format_version: int = FORMAT_VERSION
    left_out: str = ""
    """The `PlacedRules.left_out` that it was made under."""
    datums: str = ""
    """What tells the datums that it was aligned on from any others. It is empty with none."""

    @staticmethod
    def of(placed: PlacedRules | None, placement: Placement) -> "Basis":
        """Return what an inspection by these rules measures."""
        load, build = (placed.rules.load_axis, placed.rules.build_direction) if placed else ("z", "z")
        axes = placement.names.index(load), placement.names.index(build)
        if not placed:
            return Basis(*axes)
        datums = [placed.rules.features[name].place for name in placed.rules.datums]
        key = Memory.key((np.round(datums, 9) + 0).tolist()) if datums else ""
        return Basis(*axes, left_out=placed.left_out, datums=key)

    def frame_doubt(self, rules: PlacedRules, placement: Placement, design: Design | None, part: int) -> str:
        """Return why a `part` does not lie on its `design` as the `rules` want it to, if it does not."""
        if not (design and design.matches):
            return ""
        if Basis.of(rules, placement).datums != self.datums:
            return f"the scan was inspected with other datums; {_AGAIN}"
        is_lost = self.datums and design.alignments[part - 1].on_datums is None
        return "a datum could not be measured, so the part could not be aligned on it" if is_lost else ""

    def directions(self, scan: Scan, design: Design | None) -> np.ndarray:
        """Return each part's load and build as unit vectors along the array's axes."""
        axes, placement = [self.load_axis, self.build_axis], scan.volume.placement
        if not (design and design.matches and design.nominal.source == "drawing"):
            return np.tile(np.eye(3)[axes], (scan.parts, 1, 1))
        parts = range(1, scan.parts + 1)
        return np.array(
            [[design.direction(placement.names[axis], placement, part) for axis in axes] for part in parts]
        )

    @property
    def lacks(self) -> str:
        """Why the result can reject a part but never accept one, if it is too old to."""
        if self.format_version >= WHOLE_SINCE:
            return ""
        return (
            f"a result of format {self.format_version} holds neither the gaps in its inspection nor the "
            f"uncalled candidates, so it cannot show that a rule is met; {_AGAIN}"
        )

    def has_areas(self, rules: PlacedRules, placement: Placement) -> bool:
        """Return whether the defects' areas and depths are those that the `rules` would have measured."""
        wanted = Basis.of(rules, placement)
        return (wanted.load_axis, wanted.left_out) == (self.load_axis, self.left_out)

    def cannot_check(self, rule: str, zone: Placed, rules: PlacedRules, placement: Placement) -> str:
        """Return what is missing for a rule to have any figure in a zone, if anything is."""
        wanted, names = Basis.of(rules, placement), placement.names
        if wanted.left_out != self.left_out:
            return f"the scan was inspected with other zones ignored, or another machined shape; {_AGAIN}"
        if rule in _BY_AREA and wanted.load_axis != self.load_axis:
            return f"the areas were measured with load_axis = {names[self.load_axis]}; {_AGAIN}"
        by_direction = len({"crack", "lack of fusion"}.intersection(zone.limits.forbidden)) == 1
        if rule == "forbidden" and by_direction and wanted.build_axis != self.build_axis:
            return f"the kinds were told with build_direction = {names[self.build_axis]}; {_AGAIN}"
        missing = self._missing(rule, zone) if self.lacks else ""
        if rule == "forbidden" and self.format_version < 4 and set(zone.limits.forbidden) & set(EFFECTS):
            missing = "the defects' effects"
        return missing and f"a result of format {self.format_version} does not hold {missing}; {_AGAIN}"

    def _missing(self, rule: str, zone: Placed) -> str:
        if rule in SHAPE_RULES:
            return "the part's surface"
        if rule == "max_local_porosity" or (rule == "max_porosity" and not zone.is_everywhere):
            return "where the part's material lies"
        if self.format_version == 1 and (rule == "min_surface_distance" or zone.depth is not None):
            return "the defects' depths"
        return "the defects' areas" if self.format_version == 1 and rule in _BY_AREA else ""
