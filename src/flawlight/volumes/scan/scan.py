"""A scan and what is known of it: whole and on disk, or one box of it in memory."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from flawlight.arrays.boxes import Box, sides, whole
from flawlight.arrays.filters import interpolated
from flawlight.tiles.regions import Painter
from flawlight.tiles.work import Shared

FIELD_STEP = 8
"""Voxels between the samples of the background."""


@dataclass(frozen=True)
class Scan:
    """Indexing it with a box gives a `ScanView`. It is small enough to send to a worker."""

    voxels: Any
    background: Shared
    """The grey value of sound material. It follows cupping but not defects."""
    noise: float
    """The standard deviation that white noise would need to vary as much as this material does."""
    contrast: float | None
    """Material minus air in grey values, or None with no air in view."""
    grey_step: float
    """The step between grey values, or 0 if it is too fine to matter."""
    air_level: float
    """The grey value of air, if `contrast` is known."""
    part: Painter
    """The part, with its voids filled in."""
    air: Painter
    """The voxels that are as dark as air."""
    cavities: Painter | None = None
    """Voids that need no network to be seen."""
    missing: Painter | None = None
    """Where the part seems to go on, but the scan has no data."""
    designed: Painter | None = None
    """Cavities that belong to the design, and so not to the part."""
    is_build: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.voxels.shape)

    def __getitem__(self, box: Box) -> "ScanView":
        return ScanView(self, box)


@dataclass(frozen=True)
class ScanView:
    """Each array is read when it is first used. A box of a survey shares the arrays of the whole."""

    scan: Scan
    box: Box
    parent: "tuple[ScanView, Box] | None" = None

    def __getitem__(self, box: Box) -> "ScanView":
        return replace(self, box=self._absolute(box), parent=(self, box))

    def _absolute(self, box: Box) -> Box:
        spans = (
            range(outer.start, outer.stop, outer.step or 1)[span]
            for outer, span in zip(self.box, box, strict=True)
        )
        return tuple(slice(span.start, span.stop, None if span.step == 1 else span.step) for span in spans)

    def _read(self, name: str, source: Any) -> np.ndarray:
        if self.parent:
            return getattr(self.parent[0], name)[self.parent[1]]
        return np.zeros(self.shape, bool) if source is None else source[self.box]

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(sides(self.box).tolist())

    @cached_property
    def grey(self) -> np.ndarray:
        return self._read("grey", self.scan.voxels)

    @cached_property
    def part(self) -> np.ndarray:
        part = self._read("part", self.scan.part)
        return part & ~self.designed if self.scan.designed and not self.parent else part

    @cached_property
    def voids(self) -> np.ndarray:
        """Voxels of the part that are as dark as air."""
        return self._read("voids", self.scan.air) & self.part

    @cached_property
    def cavities(self) -> np.ndarray:
        return self._read("cavities", self.scan.cavities)

    @cached_property
    def designed(self) -> np.ndarray:
        return self._read("designed", self.scan.designed)

    @property
    def noise(self) -> float:
        return self.scan.noise

    @property
    def contrast(self) -> float | None:
        return self.scan.contrast

    def local_contrast(self) -> float:
        """Of the material here against air, over the scan's own. Cupping makes it vary."""
        middle = tuple(slice(place := (span.start + span.stop) // 2, place + 1) for span in self.box)
        level = interpolated(self.scan.background.array, FIELD_STEP, middle).item()
        return float(np.clip((level - self.scan.air_level) / self.contrast, 0.5, 2)) if self.contrast else 1.0

    def residual(self, box: Box | None = None) -> np.ndarray:
        """The departure from sound material, in units of the noise."""
        box = box or whole(self.shape)
        values = interpolated(self.scan.background.array, FIELD_STEP, self._absolute(box))
        np.subtract(self.grey[box], values, out=values, casting="unsafe")
        return np.divide(values, np.float32(self.noise), out=values)
