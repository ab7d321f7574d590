"""A zone's place in one scan: its material, and which defects reach into it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import ndimage as ndi

from flawlight.arrays.boxes import Box, between, grown, sides, within
from flawlight.errors import InputError
from flawlight.io import Volume
from flawlight.volumes.measures.table import Measured
from flawlight.volumes.scan.scan import Scan
from flawlight.volumes.verdicts.rules import Length, Limits, Rules, Zone

WHOLE_PART = "whole part"

_DEPTH_SAMPLES = 16  # across a depth zone; a deep one is found on every few voxels


def in_units(length: Length, volume: Volume, name: str) -> float:
    """In the unit of the scan's table."""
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


def check_units(rules: Rules, volume: Volume) -> None:
    """Refuse now what would be refused after the inspection."""
    for limits in (rules, *rules.zones.values()):
        for name, value in limits:
            lengths = [end for ends in value.values() for end in ends] if name == "box" and value else [value]
            for length in (one for one in lengths if isinstance(one, Length)):
                in_units(length, volume, name)
        ignored = limits.ignore_below or rules.ignore_below
        for name in ("max_diameter", "max_equivalent_diameter", "max_sqrt_area"):
            limit = getattr(limits, name)
            if (
                ignored
                and limit
                and in_units(ignored, volume, name) > in_units(limit, volume, name) * 1.000001
            ):
                raise InputError(
                    f"ignore_below = {ignored.text} would hide defects that break {name} = {limit.text}"
                )


@dataclass(frozen=True)
class Placed:
    """All of a box, a depth and a mask must hold, where a zone has more than one."""

    name: str
    limits: Limits
    spacing: np.ndarray
    ends: np.ndarray
    """(low or high, axis), in voxels of the scan. They may lie beyond it."""
    depth: float | None = None
    mask: Any = None

    @staticmethod
    def of(name: str, limits: Limits, volume: Volume, mask: Any = None) -> "Placed":
        spacing, ends = np.array(volume.spacing or (1, 1, 1), float), np.array([[-np.inf] * 3, [np.inf] * 3])
        if not isinstance(limits, Zone):
            return Placed(name, limits, spacing, ends)
        for letter, span in (limits.box or {}).items():
            axis = "zyx".index(letter)
            ends[:, axis] = [
                (in_units(end, volume, "box") - volume.origin[axis]) / spacing[axis] for end in span
            ]
        return Placed(
            name,
            limits,
            spacing,
            ends.round(6),
            limits.depth and in_units(limits.depth, volume, "depth"),
            mask,
        )

    def material(self, scan: Scan, box: Box) -> np.ndarray:
        """The part's voxels that are in the zone."""
        inside = scan[box].part & self.bounded(box)
        if self.depth is not None and inside.any():
            step = box[0].step or math.ceil(self.depth / self.spacing.min() / _DEPTH_SAMPLES) or 1
            outer = grown(
                between(*zip(*((span.start, span.stop) for span in box), strict=True)),
                step * math.ceil(self.depth / self.spacing.min() / step + 1),
                scan.shape,
            )[0]
            part = scan[tuple(slice(span.start, span.stop, step) for span in outer)].part
            depths = (
                np.full(part.shape, np.inf)
                if part.all()
                else ndi.distance_transform_edt(part, self.spacing * step)
            )
            places = (
                np.arange(a.start, a.stop, b.step) // step
                for a, b in zip(within(box, outer), box, strict=True)
            )
            inside &= (depths <= self.depth + self.spacing.min() * step / 2)[np.ix_(*places)]
        return inside

    def bounded(self, box: Box) -> np.ndarray:
        """The voxels in the zone's box and mask, whatever they hold."""
        inside = np.ones(sides(box), bool) if self.mask is None else np.array(self.mask[box])
        for axis, span in enumerate(box):
            places = np.arange(span.start, span.stop, span.step)
            np.moveaxis(inside, axis, 0)[(places < self.ends[0, axis]) | (places > self.ends[1, axis])] = (
                False
            )
        return inside

    def holds(self, measured: Measured, slack: float) -> np.ndarray:
        """The defects that reach into the zone, if their tips are moved out by `slack` times their doubt."""
        table, bodies = measured.table, measured.bodies
        tips = slack * table["_tips"].to_numpy() / 2
        inside = np.ones(len(table), bool)
        if np.isfinite(self.ends).any() and len(table):
            low, high = (
                join.reduceat(bodies.points, bodies.starts[:-1]) for join in (np.minimum, np.maximum)
            )
            reach = 0.5 + tips[:, None] / self.spacing
            inside &= ((high + reach >= self.ends[0]) & (low - reach <= self.ends[1])).all(axis=1)
        if self.depth is not None:
            inside &= table["surface_distance"].fill_null(np.inf).to_numpy() - tips <= self.depth
        for index in np.flatnonzero(inside).tolist() if self.mask is not None else ():
            points = bodies[index]
            inside[index] = self.mask[between(points.min(axis=0), points.max(axis=0) + 1)][
                tuple((points - points.min(axis=0)).T)
            ].any()
        return inside
