"""Where the part is: which air is outside it or in a channel, and which is a void within it."""

from functools import partial
from typing import Any

import numpy as np

from flawlight.arrays.boxes import Box, coarser, finer, grown, whole
from flawlight.arrays.morphology import cell_all, cells_to_voxels, dilated, eroded, scan_faces
from flawlight.tiles.regions import Marked, Painter, find_regions, store_mask
from flawlight.tiles.visiting import visit
from flawlight.tiles.windows import Union
from flawlight.tiles.work import Work
from flawlight.volumes.scan.channels import MARGIN, PASSAGE, VOID, is_open_air, kind_of_narrow_air
from flawlight.volumes.scan.gaps import Gap, gaps_of
from flawlight.volumes.scan.pockets import with_pockets

_SKIN = 3  # voxels: a narrow dent no deeper than this is rough skin, not a crack
_SHORTEST_PASSAGE = 10  # voxels along the diagonal of its box: anything shorter is a pore or a dent


def find_part(work: Work, air: Painter) -> tuple[Painter, tuple[Gap, ...]]:
    """Return the part with its voids and cracks filled in, and a gap for each opening that may be a defect.

    `air` holds the voxels that are as dark as air.
    """
    shape = air.store.shape
    cells = tuple(span.stop for span in coarser(whole(shape), 2))
    wide = find_regions(work, "wide", partial(_wide, air, cells), cells, diagonal=False)
    is_open = ((wide.low == 0) & (wide.high == cells)).any(axis=1)
    doubtful = np.flatnonzero(~is_open & ((wide.low == 0) | (wide.high == cells)).any(axis=1))
    is_open[doubtful] = visit(work, "open", wide, doubtful, 0, wide.labels, partial(is_open_air, cells), 1)[
        :, 0
    ]
    outside = store_mask(work, "outside", partial(_outside, air, wide.painted(is_open)), shape)

    # Where the surface leaves the scan at a glancing angle, the outside tapers to a long, thin wedge.
    shell = find_regions(work, "shell", partial(_shell, air, outside), shape)
    beyond = Union(outside, shell.painted(shell.marked > 0))

    inner = find_regions(work, "inner", partial(_inner_air, air, beyond), shape)
    is_long = np.linalg.norm(inner.high - inner.low, axis=1) >= _SHORTEST_PASSAGE
    rows, kinds = np.flatnonzero(is_long & (inner.marked > 1)), np.full(len(inner), VOID)
    kinds[rows] = visit(work, "narrow", inner, rows, MARGIN, beyond, partial(kind_of_narrow_air, shape), 1)[
        :, 0
    ]

    # Loose specks, and bright streaks in the air, are not the part.
    bodies = find_regions(
        work,
        "bodies",
        partial(_bodies, Union(*beyond.masks, inner.painted(kinds != VOID)), shape),
        shape,
        diagonal=False,
    )
    is_body = bodies.marked >= min(500, 0.02 * bodies.marked.max(initial=0))
    part, pits = with_pockets(work, bodies.painted(is_body))
    return part, pits + gaps_of("crack-like opening", inner, kinds == PASSAGE)


def _wide(air: Painter, cells: tuple[int, ...], box: Box) -> Marked:
    """Return the cells of air at least 5 voxels wide, so that a crack does not let the outside in."""
    if not air.may_hold(finer(box, 2, air.store.shape)):
        return None
    outer, inner = grown(box, 1, cells)
    wide = np.pad(cell_all(air[finer(outer, 2, air.store.shape)]), 1, "edge")
    for join in (np.logical_and, np.logical_or):  # an opening by a cube of 2 cells
        wide = join(wide[1:], wide[:-1])
        wide = join(wide[:, 1:], wide[:, :-1])
        wide = join(wide[..., 1:], wide[..., :-1])
    return wide[inner]


def _outside(air: Painter, open_cells: Painter, box: Box) -> Marked:
    outer, inner = grown(box, _SKIN + 1, air.store.shape)
    if not open_cells.may_hold(coarser(outer, 2)):
        return None
    dark = air[outer]
    return dilated(cells_to_voxels(open_cells[coarser(outer, 2)], dark.shape) & dark, _SKIN, within=dark)[
        inner
    ]


def _shell(air: Painter, outside: Painter, box: Box) -> Marked:
    faces = scan_faces(box, air.store.shape, _SKIN)
    return (air[box] & faces, outside[box]) if faces.any() and air.may_hold(box) else None


def _inner_air(air: Painter, beyond: Any, box: Box) -> Marked:
    """Return the air that is not outside, marked where it meets the outside or a face of the scan."""
    if not air.may_hold(box):
        return None
    outer, inner = grown(box, 1, air.store.shape)
    outside = beyond[outer]
    return air[box] & ~outside[inner], dilated(outside)[inner] | scan_faces(box, air.store.shape, 1)


def _bodies(outside: Any, shape: tuple[int, ...], box: Box) -> Marked:
    outer, inner = grown(box, 1, shape)
    body = ~outside[outer]
    return body[inner], eroded(body)[inner]


def part_in_mask(work: Work, mask: Any, air: Painter) -> Painter:
    """Return a user's mask, less the air in its rim: a drawing has no rough skin, and the part has."""
    return store_mask(work, "mask", partial(_trimmed, mask, air), air.store.shape)


def _trimmed(mask: Any, air: Painter, box: Box) -> Marked:
    outer, inner = grown(box, _SKIN, air.store.shape)
    outside = ~mask[outer]
    return ~dilated(outside, _SKIN, within=air[outer] | outside)[inner]
