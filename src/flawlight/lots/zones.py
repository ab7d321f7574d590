"""The rules that photographs can have, and where each flaw lies among their zones."""

import math
from enum import IntEnum

import numpy as np
from pydantic import BaseModel
from skimage.draw import polygon2mask

from flawlight.errors import InputError
from flawlight.io.photos.masks import read_mask
from flawlight.io.units import Length
from flawlight.lots.evidence import Evidence, Shot, Spot
from flawlight.volumes.verdicts.rules import Rules, Zone
from flawlight.wording import listed

LENGTHS = ("max_diameter", "max_equivalent_diameter", "count_above", "ignore_below")

_LIMITS = (*LENGTHS, "max_count")
_PROPORTIONS = 0.02  # by which a mask's may differ from an image's, as when it was drawn on a reduced copy


class Overlap(IntEnum):
    """How much of a flaw lies in a zone."""

    NONE = 0
    EDGE = 1
    MOST = 2
    ALL = 3


class Placing(BaseModel):
    """Where some rules' zones lie in a lot's images."""

    overlaps: dict[str, dict[int, list[Overlap]]] = {}
    """By a zone's name and an image's row, that of each of the image's spots."""
    misfits: dict[int, str] = {}
    """By an image's row, why a zone cannot be laid on it."""


def check_rules(rules: Rules, pixel_size: float | None) -> None:
    """Check that photographs with pixels of this size, in millimetres, can be judged by some `rules`.

    Raises:
        InputError: If a key is only for scans, a length needs the pixel size, or a mask cannot be read.
    """
    for name, limits in {"": rules, **rules.zones}.items():
        known = (*_LIMITS, *(("box", "mask", "ignore") if name else ("part", "zones")))
        where, box = f"rules: zones.{name}." if name else "rules: ", getattr(limits, "box", None) or {}
        for key in (one for one in limits.as_given() if one not in known):
            raise InputError(f"{where}{key}: is for scans; photographs take {listed(known)}")
        if "z" in box:
            raise InputError(f"{where}box: has a z, and a photograph has only x and y")
        lengths = [getattr(limits, key) for key in LENGTHS] + [end for ends in box.values() for end in ends]
        for length in (one for one in lengths if one and one.metric and not pixel_size):
            raise InputError(
                f'rules: {length.text} needs the size of a pixel; give --pixel-size, or write it as "20 px"'
            )
        if (mask := getattr(limits, "mask", None)) and not read_mask(mask).any():
            raise InputError(f"{mask}: is all black, so the zone {name} is nowhere")


def pixels(length: Length, pixel_size: float | None) -> float:
    """Return a `length` in pixels of some size."""
    return length.value / pixel_size if length.metric and pixel_size else length.value


def placing_of(evidence: Evidence, rules: Rules | None) -> Placing:
    """Return where the flaws in some `evidence` lie among the zones of some `rules`.

    Raises:
        InputError: If the rules cannot be used for photographs.
    """
    found, size = Placing(), evidence.pixel_size
    if not rules:
        return found
    check_rules(rules, size)
    for name, zone in rules.zones.items():
        mask = read_mask(zone.mask) if zone.mask else None
        causes = {shape: _misfit(zone, mask, shape, size) for shape in set(evidence.shapes) if shape}
        for row, shape in enumerate(evidence.shapes):
            if shape and causes[shape]:
                found.misfits[row] = (
                    f"It has {shape[1]} x {shape[0]} pixels, and zone “{name}” {causes[shape]}."
                )
        found.overlaps[name] = {
            row: [_overlap(spot, shot, zone, mask, size) for spot in shot.spots]
            for row, shot in evidence.shots.items()
        }
    return found


def _misfit(zone: Zone, mask: np.ndarray | None, shape: tuple[int, int], size: float | None) -> str:
    if mask is not None and not math.isclose(*np.divide(mask.shape, shape), rel_tol=_PROPORTIONS):
        return f"has a mask of other proportions, {mask.shape[1]} x {mask.shape[0]}"
    ends = (
        (*(pixels(one, size) for one in box), shape["yx".index(axis)])
        for axis, box in (zone.box or {}).items()
    )
    return "lies outside it" * (not zone.ignore and any(high <= 0 or low >= side for low, high, side in ends))


def _overlap(spot: Spot, shot: Shot, zone: Zone, mask: np.ndarray | None, size: float | None) -> Overlap:
    corners = np.array(spot.outline)
    low, extent = corners.min(axis=0), np.ptp(corners, axis=0)
    step = max(extent.max() / 512, 1)  # a large flaw is sampled
    inner = np.argwhere(polygon2mask((extent / step + 1).astype(int), (corners - low) / step)) * step + low
    points = np.r_[inner, corners].clip(0, np.array(shot.shape[::-1]) - 0.5)
    inside = np.ones(len(points), bool)
    for axis, ends in (zone.box or {}).items():
        along = points[:, "xy".index(axis)]
        inside &= (along >= pixels(ends[0], size)) & (along <= pixels(ends[1], size))
    if mask is not None:
        scale = np.array(mask.shape) / shot.shape
        inside &= mask[*(points[:, ::-1] * scale).astype(int).T]
    return Overlap(int(inside.any()) + int(inside.mean() > 0.5) + int(inside.all()))
