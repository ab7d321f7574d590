"""Pieces of training scans, small enough to keep once the scans themselves are let go."""

import math
from dataclasses import dataclass, replace

import numpy as np

from flawlight.arrays.boxes import Box, grown, tiles
from flawlight.arrays.morphology import eroded
from flawlight.volumes.scan.scan import ScanView

STRIDE = 4
"""Each side of the network's input must be a multiple of this."""

HALO = 16
"""No voxel further away than this changes the network's output."""

CROP = 32
OUTSIDE, SKIN, INSIDE, IGNORED = range(4)


@dataclass(frozen=True)
class Crop:
    """All grey values are in units of the scan's noise."""

    residual: np.ndarray
    zones: np.ndarray
    """OUTSIDE, SKIN, INSIDE or IGNORED for each voxel. Ignored ones are in the part, but teach nothing."""
    contrast: float | None
    grey_step: float
    truth: np.ndarray | None = None
    """The labelled defects, in a tile that is kept for calibration."""

    @property
    def part(self) -> np.ndarray:
        return self.zones != OUTSIDE

    def __getitem__(self, box: Box) -> "Crop":
        return replace(self, residual=self.residual[box], zones=self.zones[box])


def cut_crops(scan: ScanView, ignored: np.ndarray, limit: int, rng: np.random.Generator) -> list[Crop]:
    """Up to `limit` small blocks of the part, in random order. They overlap, so that crops can shift."""
    zones, blocks = _zones(scan, ignored), []
    for tile in _useful_tiles(zones, CROP, rng)[:limit]:
        box, _ = grown(tuple(slice(max(span.stop - CROP, 0), span.stop) for span in tile), 6, zones.shape)
        blocks.append(_block(scan, box, zones[box].copy()))
    return blocks


def cut_tiles(
    scan: ScanView, ignored: np.ndarray, limit: int, rng: np.random.Generator, truth: np.ndarray | None = None
) -> list[Crop]:
    """Up to `limit` large tiles, each with an ignored halo so that it scores as it would in the scan."""
    zones, blocks = _zones(scan, ignored), []
    for tile in _useful_tiles(zones, 3 * CROP, rng)[:limit]:
        box, inner = grown(tile, HALO, zones.shape)
        local = scan.part[box] * np.uint8(IGNORED)
        local[inner] = zones[tile]
        blocks.append(replace(_block(scan, box, local), truth=None if truth is None else truth[box].copy()))
    return blocks


def _zones(scan: ScanView, ignored: np.ndarray) -> np.ndarray:
    zones = scan.part.astype(np.uint8) + eroded(scan.part)
    zones[ignored & scan.part] = IGNORED
    return zones


def _useful_tiles(zones: np.ndarray, size: int, rng: np.random.Generator) -> list[Box]:
    useful = [box for box in tiles(zones.shape, size) if (zones[box] == INSIDE).any()]
    return [useful[index] for index in rng.permutation(len(useful))]


def _block(scan: ScanView, box: Box, zones: np.ndarray) -> Crop:
    residual = np.clip(scan.residual(box), -1000, 1000).astype(np.float16)
    return Crop(
        residual, zones, scan.contrast and scan.contrast / scan.noise, scan.scan.grey_step / scan.noise
    )


def held_out_bricks(part: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """A share of the part, in bricks so small that every feature is still learnt beside them."""
    bricks = [
        box for box in tiles(part.shape, CROP // 2 if min(part.shape) >= CROP else 8) if part[box].any()
    ]
    held = np.zeros_like(part)
    for index in rng.permutation(len(bricks))[: math.ceil(share * len(bricks))]:
        held[bricks[index]] = True
    return held
