"""Openings that have not earned their place as the part's shape.

Bores, threads, even channels and broad pockets are shape. A gap that is narrow and deep may be a crack, and a
space that is wider than every way into it may be a void. Both are sought at a series of scales, each on a
grid twice as coarse as the last, and lengths here are in steps of that grid.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import ndimage as ndi

from flawlight.arrays.boxes import Box, corner, finer, grown
from flawlight.arrays.filters import smoothed
from flawlight.arrays.morphology import dilated, label, near, pieces_of, scan_faces, squared_distances
from flawlight.tiles.regions import Marked, find_regions
from flawlight.tiles.work import TILE
from flawlight.volumes.nominal.outline import Outline, outlines_of
from flawlight.volumes.scan.gaps import Gap, gaps_of
from flawlight.volumes.scan.scan import Scan

_MARGIN = 24
_LEAST_SLOT = 300  # steps cubed: rough skin narrows a wider slot only in smaller patches
_NECKS = (2.5, 2.9, 3.3, 3.8, 4.4, 5.0)  # radii, which span a factor of two
_BULGE, _LEAST_BULGE = 1.3, 1.6  # as a factor and as a length: a rough channel varies by less
# A slot under 8 voxels wide cannot be told from a crack, however shallow. A wider one must also be over five
# times as deep as it is wide. Each pair is the radius of a ball that does not fit, and the depth beyond it.
_FINEST_SLOT, _COARSER_SLOT = (4.2, 9), (3, 30)


def find_openings(scan: Scan, spacing: np.ndarray) -> list[tuple[Gap, Outline]]:
    """Return a gap for each doubtful opening, with its outline for comparing it with the references'."""
    found: list[tuple[Gap, Outline]] = []
    step, work = 1, replace(scan.work, tile=TILE)  # a bulge is judged within its tile, so the tiles are fixed
    while min(shape := [-(-side // step) for side in scan.shape]) > 2 * _NECKS[-1]:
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
    radius, depth = _FINEST_SLOT if step == 1 else _COARSER_SLOT
    outer, inner = grown(box, max(_MARGIN, depth + math.ceil(radius)), shape)
    part = scan.hull[tuple(slice(span.start, span.stop, step) for span in finer(outer, step, scan.shape))]
    if part[inner].all() or not part.any():
        return None
    room = squared_distances(part, int(_BULGE * _NECKS[-1]) + 2)
    slots = _slots(room, radius, depth, scan_faces(outer, tuple(shape), int(radius) + 1))
    return (slots | _bulges(room))[inner], slots[inner]


def _slots(room: np.ndarray, radius: float, depth: int, faces: np.ndarray) -> np.ndarray:
    """Return the air in narrow sheets that is further than `depth` from anywhere that a ball would fit.

    Air at the scan's `faces` may be wider than the scan shows.
    """
    wide = room >= radius**2
    beyond = squared_distances(wide, depth + 1) * ((room > 0) & ~faces)
    narrow, deep = beyond > (radius + 1) ** 2, beyond > depth**2
    if deep.sum() < _LEAST_SLOT:
        return np.zeros_like(narrow)
    # Under a Gaussian of 5 steps, a sheet fills 0.16 for each step of its half-width, and a tube under 0.07.
    is_sheet = smoothed(narrow, 5, 2.5) > 0.1 * np.sqrt(
        ndi.maximum_filter(room * narrow, 2 * int(radius) - 1)
    )
    patches = label(deep & is_sheet)[0]
    is_large = np.bincount(patches[patches > 0], minlength=1) >= _LEAST_SLOT
    return dilated(is_large[patches], depth // 2, within=narrow)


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
