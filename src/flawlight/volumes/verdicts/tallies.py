"""How much material and void a zone holds, in all and in its worst window."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import ndimage as ndi

from flawlight.arrays.boxes import Box, corner, grown, tiles
from flawlight.arrays.morphology import eroded
from flawlight.tiles.regions import Painter
from flawlight.tiles.work import TILE
from flawlight.volumes.scan.scan import Scan
from flawlight.volumes.verdicts.zones import Placed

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


def tally(scan: Scan, zone: Placed, voids: list[Painter], window: float | None) -> Tally:
    """Count a zone's material and void. `voids` give how much of each voxel is void, in each reading."""
    count = partial(_count, scan, zone, voids, window)
    found = [one for one in scan.work.titled("Checking the rules").map(count, tiles(scan.shape, TILE)) if one]
    found.append(Tally(0, 0, np.zeros(3), np.zeros(3), np.zeros(3)))
    return Tally(
        material=sum(one.material for one in found),
        buried=sum(one.buried for one in found),
        voids=np.sum([one.voids for one in found], axis=0),
        windows=np.max([one.windows for one in found], axis=0),
        worst=max(found, key=lambda one: one.windows[-1]).worst,
    )


def _count(scan: Scan, zone: Placed, voids: list[Painter], window: float | None, box: Box) -> Tally | None:
    if not scan.part.may_hold(box) or not (material := zone.material(scan, box)).any():
        return None
    outer, inner = grown(box, 2, scan.shape)
    buried = np.count_nonzero(eroded(scan[outer].part, 2)[inner] & material)
    volumes = [void[box][material].sum(dtype=float) if void.may_hold(box) else 0 for void in voids]
    windows = np.zeros((2, 3))
    if window:
        step = math.ceil(window / zone.spacing.min() / _WINDOW_SAMPLES)
        size = np.maximum(np.round(window / zone.spacing / step), 1).astype(int)
        outer = grown(box, step * (size.max() // 2 + 1), scan.shape)[0]
        if voids[-1].may_hold(outer):
            windows = np.reshape(_windows(scan, zone, voids, outer, box, step, size), (2, 3))
    return Tally(int(np.count_nonzero(material)), int(buried), np.array(volumes), *windows)


def _windows(
    scan: Scan, zone: Placed, voids: list[Painter], outer: Box, box: Box, step: int, size: np.ndarray
) -> list[float]:
    """Return each reading's worst share among the windows centred in the tile, and the last one's centre."""
    sampled = tuple(slice(span.start, span.stop, step if step > 1 else None) for span in outer)
    material = zone.material(scan, sampled)
    core = tuple(
        slice((a.start - b.start) // step, -(-(a.stop - b.start) // step))
        for a, b in zip(box, outer, strict=True)
    )
    filled = np.maximum(ndi.uniform_filter(material.astype(np.float32), size, mode="constant")[core], 1e-9)
    usable = material[core] & (filled >= min(_LEAST_FILL, filled.max() / 2))
    shares = [
        ndi.uniform_filter(void[sampled] * material, size, mode="constant")[core] / filled * usable
        for void in voids
    ]
    worst = np.unravel_index(shares[-1].argmax(), filled.shape)
    return [*(min(share.max(), 1) for share in shares), *(corner(box) + step * np.array(worst))]
