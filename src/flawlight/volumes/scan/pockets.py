"""Pores that break the surface: those behind one narrower mouth, and open pits that may be pores."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import ndimage as ndi

from flawlight.arrays.boxes import Box, coarser, finer, grown, tiles, whole
from flawlight.arrays.filters import smoothed
from flawlight.arrays.morphology import cells_to_voxels, dilated, eroded, label, scan_faces
from flawlight.tiles.regions import Marked, Painter, Regions, find_regions, store_mask
from flawlight.tiles.store import Arrays
from flawlight.tiles.visiting import Visit, visit
from flawlight.tiles.work import Shared, Work
from flawlight.volumes.scan.gaps import Gap, distinct, gaps_of

_SMALLEST = 60  # voxels of its core: the mouth of anything smaller is too narrow to let the outside in
_SLIVERS = (1, 4)  # voxels taken off the air, so that rough skin and then shallow dishes do not join pockets
_ROUGHNESS = 0.75  # voxels by which rough skin narrows a mouth
_WIDEST_MOUTH, _LONG_MOUTH = 0.93, 0.7  # of the pore's own width
_LONG = 2  # of its largest ball: a longer pocket may be a rough bore or thread, and needs a narrower mouth
# The least share of a bowl's wall that is 15 to 50 degrees from upright, and the most that it strays from a
# sphere, over its radius. A bore has under 0.45 of such wall. So has a deep bowl, which must be very round.
_BOWLS = ((0.47, 0.15), (0.3, 0.045))
_PASSAGE = 6  # of its largest ball: a pocket that holds more may be a designed passage, and is not called
_CURVED = 0.1  # the mean square of the normals along a groove, which is a third in a bowl
_UNCUT = 0.9  # of a face of the scan is air where the face does not cut the part, and so is a way out
_ONE_SIDE = 0.5  # the length of the mean direction to the mouth, which is near 0 for a channel with two
_OPEN_SHARE = 0.25  # of its boundary: a cell of a lattice is more open
_LONGEST_MOUTH = 1.5  # its standard deviation over the pocket's radius: that of an undercut groove runs on
_BOUNDED = 0.5  # of its boundary is material, as even a shallow bowl has
_REACH = 12  # voxels
_SHAPE, _DOUBTFUL, _PORE = range(3)
_NOWHERE = np.iinfo(np.int32).max


def with_pockets(work: Work, part: Painter) -> tuple[Painter, tuple[Gap, ...]]:
    """Return the part with its surface pores filled in, and a gap for each round pit that may be one."""
    shape = part.store.shape
    cells = tuple(span.stop for span in coarser(whole(shape), 2))
    walls = [work.shared(f"walls-{axis}", partial(_walls, work, part, cells, axis)) for axis in range(3)]
    pits: tuple[Gap, ...] = ()
    for sliver in _SLIVERS:
        found = find_regions(
            work, f"walled-{sliver}", partial(_cores, part, walls, 5, sliver), shape, diagonal=False
        )
        kinds = _sorted(work, f"pockets-{sliver}", found, part, sliver, _kind_of)
        is_pore, pits = kinds == _PORE, pits + gaps_of("void-like opening", found, kinds == _DOUBTFUL)
        if is_pore.any():
            filled = partial(_with_pores, part, walls, found.painted(is_pore))
            part = store_mask(work, f"pocketed-{sliver}", filled, shape)
    # A pit whose mouth faces between two axes sees out along both.
    found = find_regions(work, "hollows", partial(_cores, part, walls, 4, 1), shape, diagonal=False)
    is_pit = _sorted(work, "pits", found, part, 1, _is_pit) == _DOUBTFUL
    return part, distinct(pits + gaps_of("void-like opening", found, is_pit))


def _sorted(
    work: Work, stage: str, found: Regions, part: Painter, sliver: int, test: Callable[..., list]
) -> np.ndarray:
    """Return what a test makes of each compact region. Any other is `_SHAPE`."""
    boxes = (found.high - found.low).astype(float)
    chosen = found.sizes >= np.maximum(_SMALLEST, 0.1 * boxes.prod(axis=1))
    chosen &= boxes.max(axis=1) <= 5 * np.median(boxes, axis=1)
    rows, test = np.flatnonzero(chosen), partial(_if_bounded, test, sliver, part.store.shape)
    kinds = np.full(len(found), _SHAPE)
    kinds[rows] = visit(work, stage, found, rows, 3 * sliver + 1, part, test, 1)[:, 0]
    return kinds


def _if_bounded(test: Callable[..., list], sliver: int, shape: tuple[int, ...], pocket: Visit) -> list:
    """Test a pocket only if material bounds it. The air in a lattice is hemmed in by distant struts."""
    around = dilated(pocket.mask, sliver + 2) & ~dilated(pocket.mask, sliver + 1)
    is_bounded = pocket.surroundings[around].sum() > _BOUNDED * around.sum()
    return test(sliver, shape, pocket) if is_bounded else [_SHAPE]


def _walls(work: Work, part: Painter, cells: tuple[int, ...], axis: int) -> np.ndarray:
    """Return, for each line of cells along an axis, the first cell of the part and minus the last."""
    store = work.by_tile("ends", partial(_ends, part), cells)
    ends = np.full((2, *np.delete(cells, axis)), _NOWHERE, np.int32)
    for index, box in enumerate(tiles(cells, store.tile)):
        if found := store[index]:
            here = ends[:, *box[:axis], *box[axis + 1 :]]
            np.minimum(here, found[str(axis)], out=here)
    # Where a face of the scan cuts through a hollow in the part, nothing shows that there is a way out.
    for lines, face in zip(ends, (0, 1 - cells[axis]), strict=True):
        seen = (
            np.flip(np.logical_or.accumulate(np.flip(lines == face, flip), along), flip)
            for along in (0, 1)
            for flip in ((), along)
        )
        lines[sum(seen) >= 3] = face - 1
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


def _cores(part: Painter, walls: list[Shared], blocked: int, sliver: int, box: Box) -> Marked:
    """Return the air that is `blocked` in so many directions, without the slivers that rough skin adds."""
    outer, inner = grown(box, 2 * sliver, part.store.shape)
    sampled_air = ~part[tuple(slice(span.start, span.stop, 2) for span in outer)]
    if (
        not sampled_air.any()
        or not eroded(sampled_air & (walled := _blocked(walls, outer) >= blocked), sliver // 2).any()
    ):
        return None
    air = ~part[outer]
    return eroded(air & cells_to_voxels(walled, air.shape), sliver)[inner]


def _is_pit(sliver: int, shape: tuple[int, ...], pocket: Visit) -> list[bool]:
    """Return whether a pocket is a bowl. A bore or a milled pocket has upright sides and a floor instead."""
    solid = pocket.surroundings
    is_wall = dilated(pocket.mask, sliver + 1) & solid & dilated(~solid)
    if (wall := np.argwhere(is_wall)).shape[0] < _SMALLEST:
        return [False]
    normals = np.stack([slope[is_wall] for slope in np.gradient(smoothed(solid, 1.5))], axis=1)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-9
    tilts = normals @ normals.mean(axis=0) / (np.linalg.norm(normals.mean(axis=0)) + 1e-9)
    # Points on a sphere obey |p|^2 = 2 p.centre + constant, which is linear.
    centre = np.linalg.lstsq(np.c_[2 * wall, np.ones(len(wall))], (wall**2).sum(axis=1))[0][:3]
    radii = np.linalg.norm(wall - centre, axis=1)
    sloping, unround = ((tilts > 0.3) & (tilts < 0.75)).mean(), radii.std() / radii.mean()
    is_bowl = any(sloping > least and unround < most for least, most in _BOWLS)
    is_groove = np.linalg.eigvalsh(normals.T @ normals / len(normals))[0] < _CURVED
    return [is_bowl and not is_groove]


def _kind_of(sliver: int, shape: tuple[int, ...], pocket: Visit) -> list:
    """Return a pocket's kind. It is a pore if it opens to one side, by a mouth narrower than itself."""
    air, ways_out = ~pocket.surroundings, np.zeros(pocket.mask.shape, bool)
    for axis, (span, side) in enumerate(zip(pocket.box, shape, strict=True)):
        for end, is_face in ((0, span.start == 0), (-1, span.stop == side)):
            if not is_face or air.take(end, axis).mean() > _UNCUT:
                np.moveaxis(ways_out, axis, 0)[end] = True
    room = ndi.distance_transform_edt(air)
    centre = np.unravel_index((room * pocket.mask).argmax(), room.shape)
    radius, apart = (
        room[centre],
        sum((along - at) ** 2 for along, at in zip(np.ogrid[whole(air.shape)], centre, strict=True)),
    )
    pore = dilated(pocket.mask, sliver, within=air) | (apart < radius**2)
    balls = pore.sum() / (4 / 3 * np.pi * radius**3)
    places = label(room > (_LONG_MOUTH if balls > _LONG else _WIDEST_MOUTH) * radius - _ROUGHNESS)[0]
    if (places[ways_out] == places[centre]).any():  # the largest ball can roll out
        return _is_pit(sliver, shape, pocket)
    rest = label(air & ~pore, diagonal=False)[0]
    mouth = np.argwhere(pore & dilated(np.isin(rest, rest[ways_out]) & (rest > 0))) - centre
    if len(mouth) < 2:  # one that opens only at a face of the scan is a bore
        return [_SHAPE if (pore & scan_faces(pocket.box, shape, 1)).any() else _PORE]
    lengths = np.linalg.norm(mouth, axis=1, keepdims=True) + 1e-9
    to_one_side = np.linalg.norm((mouth / lengths).mean(axis=0)) > _ONE_SIDE
    is_walled = len(mouth) < _OPEN_SHARE * (pore & ~eroded(pore)).sum()
    is_short = balls < _PASSAGE and mouth.std(axis=0).max() < _LONGEST_MOUTH * radius
    return [_PORE if to_one_side and is_walled and is_short else _DOUBTFUL]


def _with_pores(part: Painter, walls: list[Shared], cores: Painter, box: Box) -> Marked:
    """Return the part with the pores, grown behind oblique mouths into air that sees out two ways."""
    outer, inner = grown(box, _REACH + 4, part.store.shape)
    if not cores.may_hold(outer):
        return part[box]
    solid = part[outer]
    room = ~solid & cells_to_voxels(_blocked(walls, outer) >= 4, solid.shape)
    return (solid | dilated(dilated(cores[outer], _REACH, within=eroded(room)), 2, within=room))[inner]
