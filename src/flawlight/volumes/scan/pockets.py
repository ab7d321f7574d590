"""Pores that break the surface: air that is walled in but for one mouth, which is narrower than it is."""

from functools import partial

import numpy as np
from scipy import ndimage as ndi

from flawlight.arrays.boxes import Box, coarser, finer, grown, tiles, whole
from flawlight.arrays.morphology import cells_to_voxels, dilated, eroded, label, scan_faces
from flawlight.tiles.regions import Marked, Painter, find_regions, store_mask
from flawlight.tiles.store import Arrays
from flawlight.tiles.visiting import Visit, visit
from flawlight.tiles.work import Shared, Work
from flawlight.volumes.scan.gaps import Gap, gaps_of

_SMALLEST = 60  # voxels of its core: the mouth of anything smaller is too narrow to let the outside in
_WIDEST_MOUTH, _LONG_MOUTH = 0.85, 0.6  # of the pore's own width
_LONG = 1.5  # of its largest ball: a longer pocket may be a rough bore or thread, and needs a narrower mouth
_SHALLOWEST_PIT = 0.35  # of its radius: a shallower dish is a broad pocket
_ROUGHNESS = 0.8  # voxels by which printed skin strays from a sphere
_REACH = 12  # voxels
_NOWHERE = np.iinfo(np.int32).max


def with_pockets(work: Work, part: Painter) -> tuple[Painter, tuple[Gap, ...]]:
    """Return the part with its surface pores filled in, and a gap for each round pit that may be one."""
    shape = part.store.shape
    cells = tuple(span.stop for span in coarser(whole(shape), 2))
    walls = [work.shared(f"walls-{axis}", partial(_walls, work, part, cells, axis)) for axis in range(3)]
    found = find_regions(work, "walled", partial(_cores, part, walls), shape, diagonal=False)
    boxes = (found.high - found.low).astype(float)
    is_pore = (
        (found.sizes >= np.maximum(_SMALLEST, 0.1 * boxes.prod(axis=1)))
        & (boxes.max(axis=1) <= 5 * boxes.min(axis=1))
        & ((found.low > 1) & (found.high + 1 < shape)).all(axis=1)
    )
    is_pit, rows = np.zeros_like(is_pore), np.flatnonzero(is_pore)
    is_pore[rows], is_pit[rows] = visit(work, "pockets", found, rows, 4, part, _judge, 2).T
    if is_pore.any():
        part = store_mask(work, "pocketed", partial(_with_pores, part, walls, found.painted(is_pore)), shape)
    return part, gaps_of("void-like opening", found, is_pit & ~is_pore)


def _walls(work: Work, part: Painter, cells: tuple[int, ...], axis: int) -> np.ndarray:
    """Return, for each line of cells along an axis, the first cell of the part and minus the last."""
    store = work.by_tile("ends", partial(_ends, part), cells)
    ends = np.full((2, *np.delete(cells, axis)), _NOWHERE, np.int32)
    for index, box in enumerate(tiles(cells, store.tile)):
        if found := store[index]:
            here = ends[:, *box[:axis], *box[axis + 1 :]]
            np.minimum(here, found[str(axis)], out=here)
    return ends


def _ends(part: Painter, box: Box) -> Arrays:
    voxels = finer(box, 2, part.store.shape)
    if not part.may_hold(voxels):
        return {}
    solid, found = part[tuple(slice(span.start, span.stop, 2) for span in voxels)], {}
    for axis, span in enumerate(box):
        ends = [span.start + solid.argmax(axis), np.flip(solid, axis).argmax(axis) + 1 - span.stop]
        found[str(axis)] = np.where(solid.any(axis), ends, _NOWHERE).astype(np.int32)
    return found


def _blocked(walls: list[Shared], box: Box) -> np.ndarray:
    """Return, for each cell, in how many of the six directions the part lies."""
    cells, blocked = coarser(box, 2), np.zeros((1, 1, 1), np.uint8)
    for axis, places in enumerate(np.ogrid[cells]):
        first, last = np.expand_dims(walls[axis].array[:, *cells[:axis], *cells[axis + 1 :]], axis + 1)
        blocked = blocked + (first < places) + (last < -places)
    return blocked


def _cores(part: Painter, walls: list[Shared], box: Box) -> Marked:
    """Return the air that sees out in one direction at most, without the slivers that rough skin adds."""
    outer, inner = grown(box, 2, part.store.shape)
    if not (walled := _blocked(walls, outer) >= 5).any():
        return None
    air = ~part[outer]
    return eroded(air & cells_to_voxels(walled, air.shape))[inner]


def _judge(pocket: Visit) -> list[bool]:
    return [_is_pore(pocket), _is_round(pocket)]


def _is_round(pocket: Visit) -> bool:
    """Return whether a pocket's wall lies on a sphere, as that of a bore or a milled pocket does not."""
    wall = np.argwhere(dilated(pocket.mask, 2) & pocket.surroundings & dilated(~pocket.surroundings))
    if len(wall) < _SMALLEST:
        return False
    # Points on a sphere obey |p|^2 = 2 p.centre + constant, which is linear.
    centre = np.linalg.lstsq(np.c_[2 * wall, np.ones(len(wall))], (wall**2).sum(axis=1))[0][:3]
    radii = np.linalg.norm(wall - centre, axis=1)
    depth = 2 * (radii.mean() - np.linalg.norm(wall.mean(axis=0) - centre))  # of a spherical cap
    return bool(
        depth > _SHALLOWEST_PIT * radii.mean() and radii.std() < np.hypot(_ROUGHNESS, 0.07 * radii.mean())
    )


def _is_pore(pocket: Visit) -> bool:
    """Return whether a pocket is a surface pore: it has one mouth, narrower than the pocket."""
    air = ~pocket.surroundings
    room = ndi.distance_transform_edt(air)
    centre = np.unravel_index((room * pocket.mask).argmax(), room.shape)
    radius, edge = room[centre], scan_faces(whole(air.shape), air.shape, 1)
    is_long = pocket.mask.sum() > _LONG * 4 / 3 * np.pi * radius**3
    places = label(room > min((_LONG_MOUTH if is_long else _WIDEST_MOUTH) * radius, radius - 1))[0]
    if (places[edge] == places[centre]).any():
        return False
    apart = sum((along - place) ** 2 for along, place in zip(np.ogrid[whole(air.shape)], centre, strict=True))
    pore = dilated(pocket.mask, within=air) | (apart < radius**2)
    rest = label(air & ~pore, diagonal=False)[0]
    mouth = np.argwhere(pore & dilated(np.isin(rest, rest[edge]) & (rest > 0)))
    return bool(len(mouth) < 2 or np.sqrt(np.linalg.eigvalsh(np.cov(mouth.T))[-1]) < 0.75 * radius)


def _with_pores(part: Painter, walls: list[Shared], cores: Painter, box: Box) -> Marked:
    """Return the part with the pores, grown behind oblique mouths into air that sees out in two directions."""
    outer, inner = grown(box, _REACH + 4, part.store.shape)
    if not cores.may_hold(outer):
        return part[box]
    solid = part[outer]
    room = ~solid & cells_to_voxels(_blocked(walls, outer) >= 4, solid.shape)
    return (solid | dilated(dilated(cores[outer], _REACH, within=eroded(room)), 2, within=room))[inner]
