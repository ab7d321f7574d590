"""Openings that have not earned their place as the part's shape.

Bores, threads, even channels and broad pockets are shape. A gap that is narrow and deep may be a crack, and a
space that is wider than every way into it may be a void. Both are sought at a series of scales, each on a
grid twice as coarse as the last, and lengths here are in steps of that grid.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import ndimage as ndi

from flawlight.arrays.boxes import Box, corner, finer, grown, whole
from flawlight.arrays.filters import smoothed
from flawlight.arrays.morphology import dilated, label, near, pieces_of, scan_faces, squared_distances
from flawlight.tiles.regions import Marked, find_regions
from flawlight.tiles.work import TILE
from flawlight.volumes.nominal.outline import Outline, outlines_of
from flawlight.volumes.scan.gaps import Gap, gaps_of
from flawlight.volumes.scan.scan import Scan

_MARGIN = 24
_LEAST_SLOT = 300  # steps cubed: rough skin narrows a wider slot only in smaller patches
_NECKS = 2.5 * 1.12 ** np.arange(12)  # radii, up to 9
_BULGE, _LEAST_BULGE = 1.2, 1.8  # as a factor and as a length: a rough channel varies by less
# Each kind of slot has the radius of a ball that does not fit in it, a least depth, and the root mean square
# by which it must stray from a plane. A slot under 8 voxels wide cannot be told from a crack. A wider one
# must be jagged, which a designed one is not, or over six times as deep as it is wide.
_FINEST_SLOTS, _COARSER_SLOTS = ((4.2, 7, 0), (7, 11, 1.2)), ((4.2, 9, 0.6), (3, 30, 0))


def find_openings(scan: Scan, spacing: np.ndarray) -> list[tuple[Gap, Outline]]:
    """Return a gap for each doubtful opening, with its outline for comparing it with the references'."""
    found: list[tuple[Gap, Outline]] = []
    step, work = 1, replace(scan.work, tile=TILE)  # a bulge is judged within its tile, so the tiles are fixed
    while min(shape := [-(-side // step) for side in scan.shape]) > 4 * _NECKS[0]:
        regions = find_regions(work, f"openings-{step}", partial(_doubtful, scan, step, shape), shape)
        for reason, chosen in (
            ("crack-like opening", regions.marked > 0),
            ("void-like opening", regions.marked == 0),
        ):
            outlines = outlines_of(work, regions, np.flatnonzero(chosen), spacing * step, 0)
            found += zip(gaps_of(reason, regions, chosen, step), outlines, strict=True)
        step *= 2
    return found


def _doubtful(scan: Scan, step: int, shape: list[int], box: Box) -> Marked:
    """Return the air in slots and bulges, marked where it is in a slot."""
    kinds = _FINEST_SLOTS if step == 1 else _COARSER_SLOTS
    outer, inner = grown(box, max(_MARGIN, math.ceil(sum(kinds[-1][:2]))), shape)
    part = scan.hull[tuple(slice(span.start, span.stop, step) for span in finer(outer, step, scan.shape))]
    if part[inner].all() or not _has_air_between_walls(part):
        return None
    room, faces = (
        squared_distances(part, int(_BULGE * _NECKS[-1]) + 2),
        partial(scan_faces, outer, tuple(shape)),
    )
    slots = np.logical_or(*(_slots(room, faces, *kind) for kind in kinds))
    return (slots | _bulges(room))[inner], slots[inner]


def _has_air_between_walls(part: np.ndarray) -> bool:
    """Return whether any air but that in rough skin has the part on both sides, as a slot or a neck has."""
    solid, air = part[::2, ::2, ::2], ~dilated(part, 2)[::2, ::2, ::2]
    for axis, places in enumerate(np.ogrid[whole(solid.shape)]):
        first, last = (one.argmax(axis, keepdims=True) for one in (solid, np.flip(solid, axis)))
        if (air & solid.any(axis, keepdims=True) & (first < places) & (places < places.max() - last)).any():
            return True
    return False


def _slots(
    room: np.ndarray, faces: Callable[[int], np.ndarray], radius: float, depth: int, jagged: float
) -> np.ndarray:
    """Return the air in narrow sheets that is further than `depth` from anywhere that a ball would fit.

    A sheet must stray from a plane by `jagged`. Air at the scan's `faces` may be wider than the scan shows.
    """
    wide = room >= radius**2
    beyond = squared_distances(wide, depth + 1) * ((room > 0) & ~faces(int(radius) + 1))
    narrow, deep = beyond > (radius + 1) ** 2, beyond > depth**2
    if deep.sum() < _LEAST_SLOT:
        return np.zeros_like(narrow)
    # Once blurred, a sheet keeps 0.8 of its half-width over sigma, a shallow one half that, a tube less.
    sigma, least = max(5, 1.2 * radius), 0.38 if depth < 2 * radius and not jagged else 0.5
    is_sheet = smoothed(narrow, sigma, 2.5) > least / sigma * np.sqrt(
        ndi.maximum_filter(room * narrow, 2 * int(radius) - 1)
    )
    (patches, boxes), slots = label(deep & is_sheet), np.zeros_like(narrow)
    for number, box in enumerate(boxes, 1):
        if (patch := patches[box] == number).sum() >= _LEAST_SLOT:
            # A flat slot has a mean room of width / 4, and a variance across it of width^2 / 12.
            width = 4 * np.sqrt(room[box][patch]).mean() - 2
            across = np.linalg.eigvalsh(np.cov(np.argwhere(patch).T))[0]
            slots[box] |= patch & (max(across - width**2 / 12, 0) >= jagged**2)
    return dilated(slots, depth // 2, within=narrow)


def _bulges(room: np.ndarray) -> np.ndarray:
    """Return the air around each ball that is clearly too large to roll out."""
    bulges = np.zeros(room.shape, bool)
    for neck in _NECKS:
        for box, first in pieces_of(room > neck**2):
            if all(span.start > 0 and span.stop < side for span, side in zip(box, room.shape, strict=True)):
                outer = grown(box, int(neck), room.shape)[0]
                centres = label(room[outer] > neck**2)[0]
                trapped = centres == centres[tuple(first - corner(outer))]
                if room[outer][trapped].max() > max(_BULGE * neck, neck + _LEAST_BULGE) ** 2:
                    bulges[outer] |= near(trapped, int(neck))
    return bulges
