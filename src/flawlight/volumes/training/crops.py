"""Pieces of the scans to learn from, small enough to keep once the scans themselves are let go."""

import math
from dataclasses import dataclass, replace

import numpy as np

from flawlight.arrays.boxes import Box, grown, sides, tiles, whole
from flawlight.arrays.morphology import dilated, eroded
from flawlight.io import Volume
from flawlight.tiles.regions import store_mask
from flawlight.tiles.work import temporary_work
from flawlight.volumes.scan.scan import ASSUMED_CONTRAST, Expected, Scan, ScanView

STRIDE = 4
"""Each side of the network's input must be a multiple of this."""

HALO = 16
"""No voxel further away than this changes the network's output."""

CROP = 32
HELD_AIR, OUTSIDE, SKIN, INSIDE, IGNORED, SUSPECT, DEFECT = range(-1, 6)


_THICK, _CORNER = 4, 8  # voxels: the depth of thick material, and how far its corners stick out beyond that
_PLENTY_THIN = 2000  # voxels of wall or strut in a crop
_ROUGH = 4  # voxels under the surface, within which a dent or the root of a thread looks like a pore


@dataclass(frozen=True)
class Crop:
    """A small box of a training scan. All grey values are in units of the scan's noise."""

    residual: np.ndarray
    zones: np.ndarray
    """The zone of each voxel. The part is SKIN, INSIDE, IGNORED where it teaches nothing, SUSPECT where
    it may be a defect or rough skin, or DEFECT where an inspector has confirmed one. The air is OUTSIDE, or
    HELD_AIR where it teaches nothing."""
    thin: np.ndarray
    """True in walls and struts that are under about 9 voxels thick."""
    contrast: float | None
    grey_step: float
    expected: Expected
    """Its `low` is an array like the others."""

    @property
    def floor(self) -> np.ndarray:
        """The lowest residual that a sound part would show."""
        return (self.expected.low.astype(np.float32) - 1) * (self.contrast or ASSUMED_CONTRAST)

    @property
    def part(self) -> np.ndarray:
        """Which of the crop's voxels are in the part."""
        return self.zones > OUTSIDE

    @property
    def thinness(self) -> float:
        """From 0 for a crop with no wall or strut to 1 for one that has plenty."""
        return min(int(self.thin.sum()) / _PLENTY_THIN, 1)

    def __getitem__(self, box: Box) -> "Crop":
        expected = replace(self.expected, low=self.expected.low[box])
        return replace(
            self, residual=self.residual[box], zones=self.zones[box], thin=self.thin[box], expected=expected
        )


@dataclass(frozen=True)
class Tile:
    """A large crop that is kept for calibration, with what the candidate finder needs to know of it."""

    crop: Crop
    box: Box
    """Where it lay in its scan."""
    counted: np.ndarray
    """The voxels whose candidates count."""
    voids: np.ndarray
    cavities: np.ndarray
    truth: np.ndarray | None
    blur: tuple[float, ...]
    axis: tuple[float, float]

    @property
    def sound(self) -> np.ndarray:
        """The counted voxels that are taken as sound, which as in training includes all the rough skin."""
        suspects = (self.crop.zones == IGNORED) & eroded(self.crop.part, _ROUGH)
        return self.counted & ~suspects & ~dilated(self.cavities, 2)

    def as_scan(self, residual: np.ndarray) -> Scan:
        """Return the tile as a scan of its own, with these grey values."""
        work, values = temporary_work(), residual.astype(np.float32)
        part = store_mask(work, "part", self.crop.part.__getitem__, values.shape)
        return Scan(
            Volume(values),
            work,
            values,
            part,
            self.voids,
            void=self.crop.contrast,
            expected=replace(self.crop.expected, low=self.crop.expected.low.astype(np.float32)),
            cavities=self.cavities,
            axis=self.axis,
        )


def cut_crops(
    scan: ScanView,
    ignored: np.ndarray,
    limit: int,
    rng: np.random.Generator,
    suspects: np.ndarray | None = None,
    defects: np.ndarray | None = None,
) -> list[Crop]:
    """Return up to `limit` crops of the part, in random order. They overlap, so that batches can shift.

    The `suspects` are ignored too, except at the surface, where the network is left to judge them. The
    `defects` are taught as such.
    """
    zones, crops = _zones(scan, ignored), []
    if suspects is not None:
        is_rough = ~eroded(scan.part, _ROUGH) & ~ignored & (scan.scan.contrast is not None)
        where = suspects & scan.part
        zones[where] = np.where(is_rough[where], SUSPECT, IGNORED)
    if defects is not None:
        zones[defects] = DEFECT
    for tile in _useful_tiles(zones, CROP, rng)[:limit]:
        box, _ = grown(tuple(slice(max(span.stop - CROP, 0), span.stop) for span in tile), 6, zones.shape)
        crops.append(_crop(scan, box, zones[box].copy()))
    return crops


def cut_tiles(
    scan: ScanView,
    held: np.ndarray,
    unsound: np.ndarray,
    limit: int,
    rng: np.random.Generator,
    truth: np.ndarray | None = None,
) -> list[Tile]:
    """Return up to `limit` tiles, each with an ignored halo so that it scores as it would in the scan.

    Candidates count in the `held` material. Implants go there too, but not where it is `unsound`.
    """
    zones, found = _zones(scan, ~held | unsound), []
    for tile in _useful_tiles(zones, 3 * CROP, rng)[:limit]:
        box, inner = grown(tile, HALO, zones.shape)
        view, counted = scan[box], np.zeros(sides(box), bool)
        local, counted[inner] = view.part * np.int8(IGNORED), searched(view.part, 0)[inner] & held[tile]
        local[inner] = zones[tile]
        masks = (counted, view.voids.copy(), view.cavities.copy())
        labels = None if truth is None else truth[box].copy()
        found.append(Tile(_crop(scan, box, local), view.box, *masks, labels, scan.scan.blur, view.axis))
    return found


def tile_of(view: ScanView) -> Tile:
    """Return all of a box as one tile."""
    crop = _crop(view, whole(view.shape), _zones(view, view.cavities))
    return Tile(crop, view.box, view.part, view.voids, view.cavities, None, view.scan.blur, view.axis)


def _zones(scan: ScanView, ignored: np.ndarray) -> np.ndarray:
    zones = scan.part.astype(np.int8) + eroded(scan.part)
    zones[ignored] = np.where(scan.part[ignored], np.int8(IGNORED), np.int8(HELD_AIR))
    return zones


def _useful_tiles(zones: np.ndarray, size: int, rng: np.random.Generator) -> list[Box]:
    useful = [box for box in tiles(zones.shape, size) if (zones[box] == INSIDE).any()]
    return [useful[index] for index in rng.permutation(len(useful))]


def _crop(scan: ScanView, box: Box, zones: np.ndarray) -> Crop:
    residual = np.clip(scan[box].levelled(), -1000, 1000).astype(np.float16)
    outer, inner = grown(box, _THICK + _CORNER, scan.shape)
    part = scan[outer].part
    thin = (part & ~dilated(eroded(part, _THICK), _CORNER))[inner]
    thin = thin.copy() if thin.any() else np.broadcast_to(False, thin.shape)
    low = scan[box].low
    low = low.astype(np.float16) if low.min() < 1 else np.broadcast_to(np.float16(1), low.shape)
    expected = replace(scan.scan.expected, low=low)
    return Crop(residual, zones, thin, scan.scan.void, scan.scan.grey_step / scan.scan.noise, expected)


def held_out_bricks(part: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """Return a share of the part, in bricks so small that every feature is still learnt beside them."""
    bricks = [
        box for box in tiles(part.shape, CROP // 2 if min(part.shape) >= CROP else 8) if part[box].any()
    ]
    held = np.zeros_like(part)
    for index in rng.permutation(len(bricks))[: math.ceil(share * len(bricks))]:
        held[bricks[index]] = True
    return held


def searched(part: np.ndarray, skin: int) -> np.ndarray:
    """Return where a detector's evidence counts: under its `skin`, or with none, across a break too."""
    return eroded(part, skin) if skin else dilated(part, 2)
