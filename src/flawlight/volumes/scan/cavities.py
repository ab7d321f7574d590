"""Voids and inclusions that are found without a network, whatever their size."""

from dataclasses import replace
from functools import partial

import numpy as np

from flawlight.arrays.boxes import Box, coarser, corner, finer, grown, whole
from flawlight.arrays.filters import cell_mean, smoothed
from flawlight.arrays.morphology import cell_all, cells_to_voxels, dilated, eroded, steepness
from flawlight.tiles.regions import Marked, Painter, Regions, find_regions, store_mask
from flawlight.tiles.store import Arrays, load_arrays
from flawlight.tiles.visiting import Visit, sampled, visit
from flawlight.tiles.windows import Union
from flawlight.volumes.scan.gaps import gaps_of
from flawlight.volumes.scan.scan import Scan, ScanView

_SMALLEST = 12  # voxels: the network alone judges anything smaller
_SMALLEST_FILLED = 60  # cells of flat interior
_SMALLEST_IN_SKIN = 40  # voxels: the dents in rough skin leave fewer
_PLAIN_IN_SKIN = 100  # voxels: the corners of designed gaps leave fewer, so the detector judges those
_LARGE = 1000  # voxels
_SEARCHED = 6  # cells around a flat region


def with_cavities(scan: Scan, inclusions: Painter | None) -> Scan:
    """Return the scan with its `cavities`: the voids, the regions of another density, and `inclusions`."""
    work = scan.work
    voids = find_regions(work, "voids", partial(_voids, scan), scan.shape)
    # Anything thinner is a speck, or the dark line at the centre of a ring artefact.
    empty = (np.median(voids.high - voids.low, axis=1) > 2) & (voids.sizes >= _SMALLEST)
    empty &= (voids.marked > 0) | (voids.sizes >= _PLAIN_IN_SKIN)
    empty[empty] = visit(work, "empty", voids, np.flatnonzero(empty), 5, scan, _has_walls, 1)[:, 0]

    cells = tuple(span.stop for span in coarser(whole(scan.shape), 2))
    flat = find_regions(work, "flat", partial(_flat, scan), cells, diagonal=False)
    rows = np.flatnonzero(
        (flat.sizes >= _SMALLEST_FILLED) & (flat.high - flat.low <= np.array(cells) - 3).all(axis=1)
    )
    paths = work.each("filled", partial(_filled, scan, flat), rows.tolist())
    filled = [(path, found["box"]) for path in paths if (found := load_arrays(path))]
    known = Union(*filter(None, (voids.painted(empty), inclusions)))
    # Not every detector makes calls within the skin, so a void that lies wholly there is a gap.
    in_skin = (voids.marked == 0) & (voids.sizes >= _SMALLEST_IN_SKIN)
    gaps = gaps_of("crack-like opening", voids, in_skin)
    gaps += gaps_of("dark region", voids, ~empty & (voids.marked > _LARGE))
    cavities = store_mask(work, "cavities", partial(_cavities, known, filled), scan.shape)
    return replace(scan, cavities=cavities, gaps=scan.gaps + gaps)


def _voids(scan: Scan, box: Box) -> Marked:
    """Return the voids, marked where they are beneath the skin."""
    if not (scan.air.may_hold(box) and scan.part.may_hold(box) and (voids := scan[box].voids).any()):
        return None
    outer, inner = grown(box, 2, scan.shape)
    return voids, eroded(scan.part[outer], 2)[inner]


def _has_walls(void: Visit) -> list[bool]:
    """Return whether a void has walls of real material, and not of haze or streaks."""
    mask, around = void.mask, void.surroundings
    blur = dilated(mask, 3 if mask.sum() > _LARGE else 1)  # a large void's blur has longer tails
    wall = dilated(blur, 2) & ~blur & around.part & ~around.voids
    if not (wall.any() and mask.any()):
        return [False]
    residual = around.residual()
    inside = np.median(residual[mask])
    return [inside < -2 and np.quantile(residual[wall], 0.4) > 0.4 * inside]


def _contrast(scan: Scan) -> float:
    return scan.contrast or 30 * scan.noise


def _flat(scan: Scan, box: Box) -> Marked:
    if not scan.part.may_hold(finer(box, 2, scan.shape)):
        return None
    outer, inner = grown(box, 5, [-(-side // 2) for side in scan.shape])
    around = scan[finer(outer, 2, scan.shape)]
    slopes = steepness(smoothed(cell_mean(around.grey), 1.0))
    light = around.part & ~scan.inserts.mask[around.box] if scan.inserts else around.part
    return (cell_all(light) & (slopes < max(0.025 * _contrast(scan), 0.12 * scan.noise)))[inner]


def _filled(scan: Scan, flat: Regions, row: int) -> Arrays:
    """Return a flat region's voxels if a sharp edge sets it apart as dimmer, as powder is, or as denser."""
    cells = flat.labels.store.shape
    step = sampled(finer(flat.box(row), 2, scan.shape))[0].step or 1
    outer = grown(flat.box(row), _SEARCHED * step, cells)[0]
    labels = flat.labels[tuple(slice(span.start, span.stop, step) for span in outer)]
    core = labels == row + 1
    beyond = dilated(core, _SEARCHED) & (labels > 0) & ~core
    is_thick = eroded(np.pad(core, 1)).any()  # the middle of a crack is flat too
    if not is_thick or beyond.sum() < (dilated(core) & ~core).sum():
        return {}
    around: ScanView = scan[tuple(slice(span.start, span.stop, step) for span in finer(outer, 2, scan.shape))]
    smooth = smoothed(cell_mean(around.grey), 1.0)
    inner, wall_level = np.median(smooth[core & ~eroded(core, 2)]), np.median(smooth[beyond])
    least = max(0.1 * _contrast(scan), 2 * scan.noise)
    if -2 * least < wall_level - inner < least:
        return {}
    unlike = (smoothed(around.grey, 1.0) < (inner + wall_level) / 2) == (inner < wall_level)
    seed = cells_to_voxels(core, around.shape)
    mask = dilated(seed, 10, within=unlike | seed)
    # Shading between bright rims runs on, or out to the air. A void is walled in on every side.
    wall = dilated(mask) & ~mask
    if not (around.part[wall].all() and unlike[wall].mean() < 0.02) or around.voids[mask].mean() >= 0.5:
        return {}
    return {"mask": mask, "box": np.array([*corner(around.box), *(span.stop for span in around.box), step])}


def _cavities(known: Union, filled: list, box: Box) -> Marked:
    mask = known[box]
    for path, (*ends, step) in filled:
        places = [
            np.arange(max(span.start, low), min(span.stop, high))
            for span, low, high in zip(box, ends, ends[3:], strict=False)
        ]
        if all(map(len, places)):
            source = np.ix_(*((one - low) // step for one, low in zip(places, ends, strict=False)))
            mask[np.ix_(*(one - span.start for one, span in zip(places, box, strict=True)))] |= load_arrays(
                path
            )["mask"][source]
    return mask
