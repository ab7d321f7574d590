"""A zone's place in one scan: its material, and which defects reach into it."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from scipy import ndimage as ndi

from flawlight.arrays.boxes import Box, between, corner, grown, sides, whole, within
from flawlight.arrays.morphology import near
from flawlight.errors import InputError
from flawlight.io import Volume
from flawlight.io.meshes.files import read_mesh
from flawlight.io.meshes.mesh import Mesh
from flawlight.io.placement import Placement
from flawlight.io.scans.cropping import cropped
from flawlight.io.scans.opening import as_volume, open_mask
from flawlight.io.scans.placing import marked_ends
from flawlight.tiles.regions import store_mask
from flawlight.tiles.staging import stage_mask
from flawlight.tiles.visiting import beside, sampled
from flawlight.tiles.windows import overlap
from flawlight.tiles.work import Work
from flawlight.volumes.expected.effects import EFFECTS, LAYER_SHIFT
from flawlight.volumes.expected.skin import Skin
from flawlight.volumes.explain.neighbours import Boundaries
from flawlight.volumes.nominal.design import Design, Voxelised
from flawlight.volumes.nominal.shape import Nominal
from flawlight.volumes.scan.gaps import Gap
from flawlight.volumes.scan.scan import Scan
from flawlight.volumes.verdicts.amounts import Quantity
from flawlight.volumes.verdicts.coverage import Coverage
from flawlight.volumes.verdicts.fatigue import least_breach
from flawlight.volumes.verdicts.features import check_features
from flawlight.volumes.verdicts.memory import Memory
from flawlight.volumes.verdicts.reviewed import Reviewed
from flawlight.volumes.verdicts.rules import MACHINED, SHAPE_RULES, Length, Limits, Rules, Zone

WHOLE_PART = "whole part"

_DEPTH_SAMPLES = 16  # across a depth zone; a deep one is found on every few voxels
_HUGE = (
    4  # times the drawing's size. A zone in millimetres that is taken for centimetres is 10 times too large.
)
_EVERYWHERE = np.array([[-np.inf] * 3, [np.inf] * 3])
_NO_FRAME = "the zone is in the part's frame, which needs a drawing or a model of references that it matches"
_SEVERAL_PLACES = "the part looks the same in several poses, so the zone's place is not known; give --pose"
_NO_UNIT = (
    "the zone's mesh could be in millimetres or in the drawing's unit; save it as 3MF, which says which"
)


def in_units(length: Length, volume: Volume, name: str) -> float:
    """Return a `length` in the unit of the table for this `volume`. `name` is its key, for a message.

    Raises:
        InputError: If it is in millimetres and the voxel size is unknown, or in voxels that are not cubes.
    """
    if length.metric and not volume.spacing:
        raise InputError(
            f"{volume.name}: its voxel size is unknown, so {name} = "
            f"{length.text} cannot be checked; give --voxel-size"
        )
    if not length.metric and volume.spacing and not np.allclose(volume.spacing, volume.spacing[0], rtol=0.01):
        raise InputError(
            f"{volume.name}: its voxels are not cubes, so {name} = {length.text} is unclear; give it in mm"
        )
    return length.value if length.metric or not volume.spacing else length.value * volume.spacing[0]


def check_rules(rules: Rules, volume: Volume) -> None:
    """Check, before any work is done, that the `rules` can be checked in this `volume`.

    Raises:
        InputError: If a length has no meaning in the scan, or `ignore_below` would hide a breach.
    """
    for limits in (rules, *rules.zones.values()):
        for name, value in limits:
            if isinstance(value, Quantity) and not volume.spacing:
                raise InputError(
                    f"{volume.name}: {name} needs its voxel size, which is unknown; give --voxel-size"
                )
            lengths = [end for ends in value.values() for end in ends] if name == "box" and value else [value]
            for length in (one for one in lengths if isinstance(one, Length)):
                in_units(length, volume, name)
        if ignored := limits.ignore_below or rules.ignore_below:
            for name in set(limits.names).difference(SHAPE_RULES):
                if in_units(ignored, volume, name) > 1.000001 * _most_ignored(rules, limits, name, volume):
                    raise InputError(
                        f"ignore_below = {ignored.text} would hide defects that break {name}; lower it"
                    )


def check_needs(rules: Rules, nominal: Nominal | None) -> None:
    """Check, before any work is done, that there is the `nominal` shape that the `rules` need.

    Raises:
        InputError: If one needs a drawing, or any nominal shape, and there is none, or if a feature does not
            suit the drawing.
    """
    forbidden = {kind for limits in (rules, *rules.zones.values()) for kind in limits.forbidden}
    needs = {f"forbidden = “{name}”": name == LAYER_SHIFT for name in EFFECTS if name in forbidden}
    needs |= {
        f"the zone “{name}”": False
        for name, one in rules.zones.items()
        if one.ignore and one.moves_with_the_part
    }
    needs |= {"machined": True} if rules.machined else {}
    needs |= {f"the feature “{name}”": True for name in rules.features}
    for name, is_drawn in needs.items():
        if not nominal or (is_drawn and nominal.source != "drawing"):
            other = "" if is_drawn else ", or a model of two or more sound parts"
            raise InputError(f"in the rules, {name} needs the part's drawing; give --cad{other}")
    if nominal and rules.features:
        check_features(rules, nominal)


def _most_ignored(rules: Rules, limits: Limits, rule: str, volume: Volume) -> float:
    """Return the largest `ignore_below` that leaves a rule its meaning."""
    lengths = np.multiply(volume.shape, volume.spacing or 1)
    size = limits.count_above if rule == "max_count" else getattr(limits, rule)
    if isinstance(size, Quantity):
        return least_breach(rule, size.value, rules, rules.stress_in(limits))
    if rule == "max_porosity" and size:  # one ignored void must not break it, even if all the scan is part
        return float(np.cbrt(6 / np.pi * lengths.prod() * size / 100))
    if (
        isinstance(size, Length)
        and rule != "min_surface_distance"
        and not (rule == "max_count" and not size.value)
    ):
        return in_units(size, volume, rule)
    return float(np.median(lengths) / 2)


@dataclass(frozen=True)
class _Inside:
    shape: Voxelised

    def __getitem__(self, box: Box) -> np.ndarray:
        return self.shape[box] > 0


@dataclass(frozen=True)
class Placed:
    """A zone in one scan. It is what its box, its depth and its mask have in common."""

    name: str
    limits: Limits
    placement: Placement
    """From the scan's voxels to the zone's coordinates, which are the table's or the nominal shape's."""
    box: np.ndarray
    """(low or high, axis), in those coordinates. An end is infinite if no box or mask bounds it."""
    depth: float | None = None
    mask: Any = None
    part: int | None = None
    """The one part that the zone is judged for, in a scan of several."""
    mesh: tuple[Mesh, float | None] | None = None
    """As `read_mesh` gives it. `for_part` makes a mask of it."""
    doubt: str = ""
    """Why the zone's place is not known, if it is not."""
    mask_checksum: str = ""
    is_out_of_view: bool = False
    """Whether it takes in some of the nominal shape that lies beyond the scan. `for_part` finds that out."""
    memory: Memory = field(default_factory=Memory, repr=False)

    @staticmethod
    def of(name: str, limits: Limits, volume: Volume, memory: Memory) -> "Placed":
        """Return a zone's box and depth in a scan. No file is read, so it has no mask or mesh yet."""
        box, depth = _EVERYWHERE.copy(), None
        if isinstance(limits, Zone):
            for letter, span in (limits.box or {}).items():
                box[:, "zyx".index(letter)] = [in_units(end, volume, "box") for end in span]
            depth = in_units(limits.depth, volume, "depth") if limits.depth else None
        return Placed(name, limits, volume.placement, box, depth, memory=memory)

    def for_part(self, number: int | None, scan: Scan, design: Design | None) -> "Placed":
        """Return the zone for one of a scan's parts. One in the part's frame is moved to where that lies."""
        zone = self._moved(number, scan, design)
        if not design:
            return zone
        unseen = design.out_of_view(scan, number or 1)[0]
        places = zone.placement.position(scan.volume.placement.index(unseen))
        is_inside = ((places >= zone.box[0]) & (places <= zone.box[1])).all(axis=1)
        return replace(zone, is_out_of_view=bool(is_inside.any()))

    def _moved(self, number: int | None, scan: Scan, design: Design | None) -> "Placed":
        zone, drawing = replace(self, part=number), None
        if isinstance(self.limits, Zone) and self.limits.moves_with_the_part:
            if not design:
                return replace(zone, box=_EVERYWHERE, doubt=_NO_FRAME)
            alignment, drawing = design.alignments[(number or 1) - 1], design
            placement = alignment.on_nominal(self.placement)
            is_unsure = alignment.is_symmetric or alignment.is_ambiguous
            zone = replace(zone, placement=placement, doubt=_SEVERAL_PLACES if is_unsure else "")
        if not self.mesh:
            return zone
        mesh, stated = self.mesh
        size = stated or (zone_unit(mesh, drawing, self.spacing.min()) if drawing else 1.0)
        if not size:
            return replace(zone, box=_EVERYWHERE, doubt=_NO_UNIT)
        triangles = zone.placement.index(size * mesh.vertices).astype(np.float32)[mesh.faces]
        checksum = hashlib.sha256(triangles.data).hexdigest()
        mask = _Inside(Voxelised(scan.work.shared(f"zone-{checksum[:12]}", lambda: triangles)))
        return replace(zone, box=zone.box.clip(*size * mesh.ends), mask=mask, mask_checksum=checksum)

    def key(self, *facts: object) -> str:
        """Return a name in the memory for what depends on the zone's place and on these facts."""
        place = (self.placement.steps, self.placement.origin, self.box)
        return self.memory.key(
            [one.tolist() for one in place], self.depth, self.part, self.mask_checksum, facts
        )

    def _recalled(self, work_out: Callable[[], np.ndarray], *facts: object) -> np.ndarray:
        return self.memory.recall(self.key(*facts), lambda: {"inside": work_out()})["inside"]

    @property
    def is_everywhere(self) -> bool:
        """Whether it is all of the scan's material."""
        return not np.isfinite(self.box).any() and self.depth is None and self.mask is None and not self.part

    @property
    def spacing(self) -> np.ndarray:
        """The voxel size."""
        return self.placement.spacing

    @property
    def ends(self) -> np.ndarray:
        """The least and greatest voxel index of the box, which may lie beyond the scan."""
        return self.placement.inverse.around(self.box).round(6)

    def material(self, scan: Scan, box: Box) -> np.ndarray:
        """Return the part's voxels that are in the zone."""
        inside = scan[box].part & self.bounded(box)
        if self.part:
            inside &= scan.numbers[box] == self.part
        if self.depth is not None and inside.any():
            step = box[0].step or math.ceil(self.depth / self.spacing.min() / _DEPTH_SAMPLES) or 1
            outer = grown(
                between(*zip(*((span.start, span.stop) for span in box), strict=True)),
                step * math.ceil(self.depth / self.spacing.min() / step + 1),
                scan.shape,
            )[0]
            part = scan[tuple(slice(span.start, span.stop, step) for span in outer)].part
            shallow = _within(~part, self.depth + self.spacing.min() * step / 2, self.spacing * step)
            places = (
                np.arange(a.start, a.stop, b.step) // step
                for a, b in zip(within(box, outer), box, strict=True)
            )
            inside &= shallow[np.ix_(*places)]
        return inside

    def bounded(self, box: Box) -> np.ndarray:
        """Return the voxels in the zone's box and mask, whatever they hold."""
        inside = np.ones(sides(box), bool) if self.mask is None else np.array(self.mask[box])
        indices, rounding = np.ogrid[box], 1e-6 * self.spacing.min()
        for steps, start, (low, high) in zip(
            self.placement.steps.T, self.placement.origin, self.box.T, strict=True
        ):
            if np.isfinite([low, high]).any():
                places = start + sum(step * index for step, index in zip(steps, indices, strict=True) if step)
                inside &= (places >= low - rounding) & (places <= high + rounding)
        return inside

    def holds_vertices(self, scan: Scan, skin: Skin) -> np.ndarray:
        """Return which vertices of the part's surface are in the zone."""
        work_out = partial(self._holds_places, scan, skin.mesh.vertices, skin.parts)
        return self._recalled(work_out, "vertices", len(skin.parts))

    def _holds_places(self, scan: Scan, places: np.ndarray, parts: np.ndarray) -> np.ndarray:
        indices = scan.volume.placement.index(places)
        own = self.placement.position(indices)
        inside = ((own >= self.box[0]) & (own <= self.box[1])).all(axis=1) & (parts == (self.part or parts))
        if self.mask is not None:
            inside[inside] = beside(self.mask, indices[inside].round().astype(int), scan.shape)
        return inside

    def reached(self, gaps: Sequence[Gap], coverage: Coverage) -> list[Gap]:
        """Return those of some gaps that may lie in the zone, going by the box around each."""
        every = coverage.gaps
        inside = self._recalled(
            lambda: np.array([self._reaches(gap, coverage.scan) for gap in every], bool), "gaps", len(every)
        )
        is_unseen = np.array([gap.reason == "out of view" for gap in every], bool)
        is_own = np.array([gap.part == (self.part or 1) for gap in every], bool)
        inside = np.where(is_unseen, is_own & self.is_out_of_view, inside)
        return [every[number - 1] for number in coverage.numbers(gaps) if inside[number - 1]]

    def _reaches(self, gap: Gap, scan: Scan) -> bool:
        if gap.reason == "outside the box":  # the zone's share of the part must lie within the inspected box
            part = scan.uncropped.extent.box
            ends = np.array([corner(part), corner(part) + sides(part) - 1]) - corner(scan.roi)
            return bool(
                (np.maximum(ends[0], self.ends[0]) < -1).any()
                or (np.minimum(ends[1], self.ends[1]) > scan.shape).any()
                or not np.isfinite(self.box).any()
            )
        if not (gap.box and gap.is_local):
            return True
        box = overlap(within(gap.box, scan.roi), whole(scan.shape))
        if box is None or not self.bounded(sampled(box)).any():
            return False
        if not self.part:
            return True
        nearby = scan.numbers[sampled(grown(box, 2, scan.shape)[0])]
        return bool((nearby == self.part).any() or not nearby.any())

    def holds(self, found: Reviewed, slack: int) -> np.ndarray:
        """Return which defects reach into the zone, with their tips moved out by `slack` doubts."""
        table, boundaries, count = found.table, found.boundaries, found.detected_count
        detected = self._recalled(lambda: self._holds(table, boundaries, slack)[:count], "rows", slack, count)
        added = self._holds(table[count:], boundaries.chosen(np.arange(count, len(table))), slack)
        return np.r_[detected, added]

    def encloses(self, found: Reviewed) -> np.ndarray:
        """Return which defects lie wholly in the zone."""
        table, boundaries, inside = found.table, found.boundaries, self.holds(found, 0)
        if self.depth is not None:
            inside &= (table["surface_distance"] + table["diameter"]).to_numpy() <= self.depth
        for index in np.flatnonzero(inside).tolist():
            start, end = boundaries[index].min(axis=0), boundaries[index].max(axis=0) + 1
            inside[index] = self.bounded(between(start, end))[*(boundaries[index] - start).T].all()
        return inside

    def _holds(self, table: pl.DataFrame, boundaries: Boundaries, slack: int) -> np.ndarray:
        tips = slack * table["tips"].to_numpy() / 2
        inside = np.array(table["part"].eq_missing(self.part)) if self.part else np.ones(len(table), bool)
        if np.isfinite(self.box).any() and len(table):
            places = self.placement.position(boundaries.points)
            low, high = (join.reduceat(places, boundaries.starts[:-1]) for join in (np.minimum, np.maximum))
            reach = np.abs(self.placement.steps).sum(axis=0) / 2 + tips[:, None]
            inside &= ((high + reach >= self.box[0]) & (low - reach <= self.box[1])).all(axis=1)
        if self.depth is not None:
            inside &= table["surface_distance"].fill_null(np.inf).to_numpy() - tips <= self.depth
        for index in np.flatnonzero(inside).tolist() if self.mask is not None else ():
            points = boundaries[index]
            inside[index] = self.mask[between(points.min(axis=0), points.max(axis=0) + 1)][
                tuple((points - points.min(axis=0)).T)
            ].any()
        return inside


def zone_unit(mesh: Mesh, design: Design, voxel: float) -> float | None:
    """Return the length of the unit of a zone's `mesh`, which is in the part's frame and states none.

    It is the drawing's unit, unless the zone makes sense only in millimetres. A zone makes none if it misses
    the drawing, is smaller than a `voxel`, or swallows the drawing and is far larger. The unit is unclear,
    and None is returned, if a zone that is far larger cuts the drawing and also makes sense in millimetres.
    """
    low, high = design.size * design.nominal.mesh.ends
    huge = _HUGE * design.size * design.nominal.mesh.size

    def makes_sense(unit: float) -> bool:
        (start, end), size = unit * mesh.ends, unit * mesh.size
        swallows = size > huge and (start <= low + voxel).all() and (end >= high - voxel).all()
        return (start < high).all() and (end > low).all() and size > voxel and not swallows

    if design.size == 1 or not makes_sense(1):
        return design.size
    if not makes_sense(design.size):
        return 1.0
    return None if design.size * mesh.size > huge else design.size


def _within(air: np.ndarray, depth: float, spacing: np.ndarray) -> np.ndarray:
    """Return the voxels that are within a depth of the air."""
    if not air.any():
        return air
    if not np.ptp(spacing):  # the search for cubes is several times faster
        return near(air, depth / spacing[0] + 1e-9)
    return ndi.distance_transform_edt(~air, spacing) <= depth


@dataclass(frozen=True)
class PlacedRules:
    """Rules with their zones in one scan. They serve one inspection, whose outlines their memory is of."""

    rules: Rules
    zones: list[Placed]
    """The whole part first, if it has rules of its own."""
    memory: Memory

    @staticmethod
    def of(rules: Rules, volume: Volume, memory: Memory) -> "PlacedRules":
        """Return the rules with their zones' boxes and depths, but without their masks and meshes."""
        limits = [(WHOLE_PART, rules)] if rules.names else []
        zones = [Placed.of(name, one, volume, memory) for name, one in (*limits, *rules.places.items())]
        return PlacedRules(rules, zones, memory)

    @property
    def ignored(self) -> list[Placed]:
        """The zones that are left out."""
        return [one for one in self.zones if (own := self.rules.zones.get(one.name)) and own.ignore]

    @property
    def machined(self) -> Placed | None:
        """The finished shape, if the part is to be machined."""
        return next((one for one in self.zones if self.rules.machined and one.name == MACHINED), None)

    @property
    def left_out(self) -> str:
        """What tells the ignored zones and the finished shape from any others. It is empty with none."""
        facts = [
            (
                one is self.machined,
                one.limits.moves_with_the_part,
                one.box.round(9).tolist(),
                one.mask_checksum,
            )
            + (tuple(f"{figure:.5g}" for figure in _measures(one.mesh[0])) if one.mesh else ())
            for one in self.zones
            if isinstance(one.limits, Zone) and one.limits.ignore
        ]
        return Memory.key(sorted(facts)) if facts else ""

    def spare_boxes(self) -> list[np.ndarray]:
        """Return the box around each ignored zone that moves with the part, which helps to find its pose."""
        return [
            one.box.clip(*(one.mesh[1] or 1) * one.mesh[0].ends) if one.mesh else one.box
            for one in self.ignored
            if self.rules.zones[one.name].moves_with_the_part
        ]

    def redrawn(self, earlier: "PlacedRules | None") -> list[str]:
        """Return the zones whose mask or mesh is not as in `earlier` rules, whatever its file's name."""
        old = {one.name: one for one in (earlier.zones if earlier else ()) if one.mesh or one.mask_checksum}
        return [one.name for one in self.zones if one.name in old and not _is_alike(one, old[one.name])]


def _is_alike(first: Placed, second: Placed) -> bool:
    """Compare meshes by their measures, since two releases may cut one file into other triangles."""
    if not (first.mesh and second.mesh):
        return not (first.mesh or second.mesh) and first.mask_checksum == second.mask_checksum
    measures = _measures(first.mesh[0]), _measures(second.mesh[0])
    return first.mesh[1] == second.mesh[1] and np.allclose(*measures, 0, 1e-6 * first.mesh[0].size)


def _measures(mesh: Mesh) -> np.ndarray:
    middle = mesh.areas @ mesh.vertices[mesh.faces].mean(axis=1) / mesh.areas.sum()
    return np.r_[mesh.volumes.sum() / mesh.size**2, middle, mesh.ends.ravel()]


def place_rules(
    work: Work,
    rules: Rules,
    entire: Volume,
    roi: Box | None = None,
    memory: Memory | None = None,
    kept: Sequence[Placed] = (),
) -> PlacedRules:
    """Check the rules against a scan, and place their zones in it or in its `roi`.

    The `memory` of earlier rules for the same inspection spares the work on zones that have not moved.
    A mask or a mesh that one of the `kept` zones holds is taken from it, and its file is not read.
    """
    check_rules(rules, entire)
    placed = PlacedRules.of(rules, cropped(entire, roi) if roi else entire, memory or Memory())
    return replace(
        placed, zones=[_kept(zone, kept) or _with_files(work, zone, entire, roi) for zone in placed.zones]
    )


def _kept(zone: Placed, kept: Sequence[Placed]) -> Placed | None:
    new = zone.limits
    if not (isinstance(new, Zone) and (new.mask or new.mesh)):
        return None
    for one in kept:
        if isinstance(old := one.limits, Zone) and (old.mask, old.mesh) == (new.mask, new.mesh):
            box = one.box if old.box == new.box else zone.box
            return replace(zone, box=box, mask=one.mask, mask_checksum=one.mask_checksum, mesh=one.mesh)
    return None


def _with_files(work: Work, zone: Placed, entire: Volume, roi: Box | None) -> Placed:
    limits = zone.limits
    if isinstance(limits, Zone) and limits.mesh:
        return replace(zone, mesh=read_mesh(limits.mesh))
    if not (isinstance(limits, Zone) and limits.mask):
        return zone
    drawn = as_volume(limits.mask)
    mask, (low, high) = open_mask(drawn, entire), marked_ends(entire, drawn)
    mask = cropped(mask, roi) if roi else mask
    staged = stage_mask(work, mask.data, mask.name)
    runs = store_mask(work.about(staged.checksum, mask.shape), "zone", staged.voxels.__getitem__, mask.shape)
    return replace(zone, box=zone.box.clip(low, high), mask=runs, mask_checksum=staged.checksum)
