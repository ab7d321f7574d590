"""Pieces of training scans, small enough to keep once the scans themselves are let go."""

from dataclasses import dataclass, replace

import numpy as np

from flawlight.volumes.grid import Box, eroded, grown, tiles
from flawlight.volumes.survey import Survey

CROP = 32
OUTSIDE, SKIN, INSIDE, IGNORED = range(4)


@dataclass(frozen=True)
class Block:
    """All grey values are in units of the scan's noise."""

    residual: np.ndarray
    zones: np.ndarray
    """OUTSIDE, SKIN, INSIDE or IGNORED for each voxel. Ignored ones are in the part, but teach nothing."""
    contrast: float | None
    quantum: float

    @property
    def part(self) -> np.ndarray:
        return self.zones != OUTSIDE

    def __getitem__(self, box: Box) -> "Block":
        return replace(self, residual=self.residual[box], zones=self.zones[box])


def cut_blocks(
    scan: Survey, ignored: np.ndarray, limit: int, rng: np.random.Generator, *, count_once: bool = False
) -> list[Block]:
    """Up to `limit` overlapping blocks of the part, in random order.

    With `count_once`, each block ignores the margin that belongs to its neighbours.
    """
    zones = scan.part.astype(np.uint8) + eroded(scan.part)
    zones[ignored & scan.part] = IGNORED
    useful = [box for box in tiles(zones.shape, CROP) if (scan.part[box] & ~ignored[box]).any()]
    blocks = []
    for index in rng.permutation(len(useful))[:limit]:
        tile = useful[index]
        box, _ = grown(tuple(slice(max(span.stop - CROP, 0), span.stop) for span in tile), 6, zones.shape)
        local = zones[box].copy()
        if count_once:
            local[local == INSIDE] = IGNORED
            local[
                tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(tile, box, strict=True))
            ] = zones[tile]
        residual = np.clip(scan.residual(box), -1000, 1000).astype(np.float16)
        blocks.append(
            Block(residual, local, scan.contrast and scan.contrast / scan.noise, scan.quantum / scan.noise)
        )
    return blocks


def held_out_bricks(part: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """About a fifth of the part, in bricks so small that every feature is still learnt beside them."""
    bricks = [
        box for box in tiles(part.shape, CROP // 2 if min(part.shape) >= CROP else 8) if part[box].any()
    ]
    held = np.zeros_like(part)
    for index in rng.permutation(len(bricks))[: -(-len(bricks) // 5)]:
        held[bricks[index]] = True
    return held
