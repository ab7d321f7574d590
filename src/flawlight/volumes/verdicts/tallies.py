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
from flawlight.volumes.result import Findings
from flawlight.volumes.scan.scan import Scan
from flawlight.volumes.verdicts.zones import Placed

_WINDOW_SAMPLES = 64  # along a window's side; a larger one is found on every few voxels
_LEAST_FILL = 1 / 8  # a window on a corner of the part holds this much material


@dataclass(frozen=True)
class Tally:
    """In voxels. Voids and windows have a figure for each of the three readings."""

    material: int
    buried: int
    missing: int
    """Material that the scan has no data for."""
    voids: np.ndarray
    windows: np.ndarray
    """The worst one's share of void."""
    worst: np.ndarray
    """Its centre."""


def tally(findings: Findings, zone: Placed, voids: list[Painter], window: float | None) -> Tally:
    """`voids` give how much of each voxel is void."""
    count = partial(_count, findings.surveyed, zone, voids, window)
    rows = np.array(findings.work.titled("Checking the rules").map(count, tiles(findings.scan.shape, TILE)))
    material, buried, missing = rows[:, :3].sum(axis=0).astype(int).tolist()
    return Tally(
        material,
        buried,
        missing,
        rows[:, 3:6].sum(axis=0),
        rows[:, 6:9].max(axis=0),
        rows[rows[:, 8].argmax(), 9:],
    )


def _count(scan: Scan, zone: Placed, voids: list[Painter], window: float | None, box: Box) -> np.ndarray:
    row = np.zeros(12)
    if scan.missing and scan.missing.may_hold(box):
        row[2] = np.count_nonzero(scan.missing[box] & zone.bounded(box))
    if not scan.part.may_hold(box) or not (material := zone.material(scan, box)).any():
        return row
    outer, inner = grown(box, 2, scan.shape)
    row[:2] = np.count_nonzero(material), np.count_nonzero(eroded(scan[outer].part, 2)[inner] & material)
    row[3:6] = [void[box][material].sum(dtype=float) if void.may_hold(box) else 0 for void in voids]
    if window:
        step = math.ceil(window / zone.spacing.min() / _WINDOW_SAMPLES)
        size = np.maximum(np.round(window / zone.spacing / step), 1).astype(int)
        outer = grown(box, step * (size.max() // 2 + 1), scan.shape)[0]
        if voids[-1].may_hold(outer):
            row[6:] = _windows(scan, zone, voids, outer, box, step, size)
    return row


def _windows(
    scan: Scan, zone: Placed, voids: list[Painter], outer: Box, box: Box, step: int, size: np.ndarray
) -> list[float]:
    """Every window whose centre is in the tile's material."""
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
