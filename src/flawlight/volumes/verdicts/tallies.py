"""How much material and void a zone holds, in all and in its worst window."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import ndimage as ndi

from flawlight.arrays.boxes import Box, bounds, corner, grown, sides, tiles
from flawlight.arrays.morphology import eroded
from flawlight.tiles.regions import Painter
from flawlight.tiles.store import Arrays
from flawlight.tiles.work import TILE
from flawlight.volumes.scan.scan import Scan
from flawlight.volumes.verdicts.reviewed import Reviewed
from flawlight.volumes.verdicts.zones import Placed

_TITLE = "Checking the rules"
_WINDOW_SAMPLES = 64  # along a window's side; a larger one is found on every few voxels
_LEAST_FILL = 1 / 8  # a window on a corner of the part holds this much material


@dataclass(frozen=True)
class Tally:
    """In voxels. Voids and windows have a figure for each of the three readings."""

    material: int
    buried: int
    voids: np.ndarray
    windows: np.ndarray
    """The worst one's share of void."""
    worst: np.ndarray
    """Its centre."""


def tally(scan: Scan, zone: Placed, found: Reviewed, voids: np.ndarray, window: float | None) -> Tally:
    """Count a zone's material and void.

    `voids` has, for each reading and each row of the table, the share of the row's voxels that is void.
    """
    count = found.detected_count
    census = zone.memory.recall(zone.key("census", count), partial(_census, scan, zone, found))
    added = [np.count_nonzero(one[one.box] & zone.material(scan, one.box)) for one in found.added]
    material, buried = census["material"].tolist()
    worst = _worst_windows(scan, zone, found, voids, window) if window else np.zeros((1, 6))
    return Tally(
        material=material,
        buried=buried,
        voids=voids @ np.r_[census["voxels"], added].astype(float),
        windows=worst[:, :3].max(axis=0),
        worst=worst[worst[:, 2].argmax(), 3:],
    )


def _census(scan: Scan, zone: Placed, found: Reviewed) -> Arrays:
    """Return the zone's material, how much of that is buried, and how much of it each detected row has."""
    numbers = found.painted(np.arange(1, found.detected_count + 1, dtype=np.int32))
    count = partial(_count, scan, zone, numbers)
    material, voxels = np.zeros(2, int), np.zeros(found.detected_count, int)
    for own, rows, counts in filter(None, scan.work.titled(_TITLE).map(count, tiles(scan.shape, TILE))):
        material += own
        voxels[rows] += counts
    if zone.is_everywhere:
        material[:] = scan.extent.voxels, scan.extent.buried
    return {"material": material, "voxels": voxels}


def _count(scan: Scan, zone: Placed, numbers: Painter, box: Box) -> tuple[np.ndarray, ...]:
    if not scan.part.may_hold(box) or (zone.is_everywhere and not numbers.may_hold(box)):
        return ()
    if not (material := zone.material(scan, box)).any():
        return ()
    outer, inner = grown(box, 2, scan.shape)
    buried = 0 if zone.is_everywhere else np.count_nonzero(eroded(scan[outer].part, 2)[inner] & material)
    painted = numbers[box]
    rows, counts = np.unique(painted[material & (painted > 0)], return_counts=True)
    return np.array([np.count_nonzero(material), buried]), rows - 1, counts


def _worst_windows(scan: Scan, zone: Placed, found: Reviewed, voids: np.ndarray, window: float) -> np.ndarray:
    """Return `_windows` for each tile. Only the tiles near a row that has changed are searched again."""
    step = math.ceil(window / zone.spacing.min() / _WINDOW_SAMPLES)
    size = np.maximum(np.round(window / zone.spacing / step), 1).astype(int)
    boxes, key, margin = tiles(scan.shape, TILE), zone.key("windows", window), step * (size.max() // 2 + 1)
    rows = np.c_[found.boxes, voids.T].astype(np.float32)
    last = zone.memory.known.get(key, {"rows": rows[:0], "worst": np.zeros((len(boxes), 6))})
    both = min(len(rows), len(last["rows"]))
    differs = np.flatnonzero((rows[:both] != last["rows"][:both]).any(axis=1))
    changed = np.concatenate([some for one in (rows, last["rows"]) for some in (one[differs], one[both:])])
    low, high = changed[:, :3] - margin, changed[:, 3:6] + margin
    stale = [
        index
        for index, box in enumerate(boxes if len(changed) else ())
        if ((low < corner(box) + sides(box)) & (high > corner(box))).all(axis=1).any()
    ]
    search = partial(_windows, scan, zone, [found.painted(one) for one in voids], margin, step, size)
    worst = last["worst"].copy()
    worst[stale] = np.reshape(
        scan.work.titled(_TITLE).map(search, [boxes[index] for index in stale]), (-1, 6)
    )
    zone.memory.known[key] = {"rows": rows, "worst": worst}
    return worst


def _windows(
    scan: Scan, zone: Placed, voids: list[Painter], margin: int, step: int, size: np.ndarray, box: Box
) -> list[float]:
    """Return each reading's worst share among the windows centred in the tile, and the last one's centre."""
    outer = grown(box, margin, scan.shape)[0]
    if not (scan.part.may_hold(box) and voids[-1].may_hold(outer) and zone.bounded(box).any()):
        return [0] * 6
    sampled = tuple(slice(span.start, span.stop, step if step > 1 else None) for span in outer)
    material = zone.material(scan, sampled)
    core = tuple(
        slice((a.start - b.start) // step, -(-(a.stop - b.start) // step))
        for a, b in zip(box, outer, strict=True)
    )
    filled = np.maximum(_window_means(material.astype(np.float32), size)[core], 1e-9)
    usable = material[core] & (filled >= min(_LEAST_FILL, filled.max() / 2))
    shares = [_window_means(void[sampled] * material, size)[core] / filled * usable for void in voids]
    worst = np.unravel_index(shares[-1].argmax(), filled.shape)
    return [*(min(share.max(), 1) for share in shares), *(corner(box) + step * np.array(worst))]


def _window_means(values: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Return the mean in the window around each voxel. Only the box near any value needs filtering."""
    means = np.zeros_like(values)
    if values.any():
        box = grown(bounds(values > 0), size.max() // 2 + 1, values.shape)[0]
        means[box] = ndi.uniform_filter(values[box], size, mode="constant")
    return means
