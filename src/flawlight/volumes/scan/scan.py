"""A scan and what is known of it: whole and on disk, or one box of it in memory."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from flawlight.arrays.boxes import Box, sides, whole
from flawlight.arrays.filters import interpolated
from flawlight.errors import InputError
from flawlight.io import Volume
from flawlight.io.scans.cropping import cropped
from flawlight.tiles.visiting import sampled
from flawlight.tiles.windows import Window, absolute
from flawlight.tiles.work import Shared, Work
from flawlight.volumes.scan.extent import Extent, find_extent
from flawlight.volumes.scan.gaps import Gap

FIELD_STEP = 8
"""The background has one sample for this many voxels along each axis."""


@dataclass(frozen=True)
class Inserts:
    """The thick regions of a second, denser material."""

    mask: Any
    interface: Any
    """The blur between the two materials, which is neither."""
    background: Shared


@dataclass(frozen=True)
class Scan:
    """A scan whose part has been found. Indexing it with a box gives a `ScanView`.

    It holds no voxels, only handles that are indexed with a box, so it is small enough to send to a worker.
    """

    volume: Volume
    """The scan as it was opened, with its name and placement."""
    work: Work
    """Where each step keeps its results for this scan."""
    voxels: Any
    part: Any
    """The part, with its voids filled in."""
    air: Any
    """The voxels that are as dark as air."""
    hull: Any = None
    """The part as it was found, before missing data and designed cavities were taken out of it."""
    noise: float = 1.0
    """The standard deviation that white noise would need to vary as much as this material does."""
    contrast: float | None = None
    """Material minus air in grey values, or None if neither air nor a void is in view."""
    air_level: float = 0.0
    grey_step: float = 0.0
    """The step between grey values, or 0 if it is too fine to matter."""
    padding: float = math.nan
    """The grey value with which the reconstruction padded its corners."""
    background: Shared | None = None
    """The grey value of sound material, which follows cupping but not defects. None is 0 everywhere."""
    axis: tuple[float, float] = (0.0, 0.0)
    """The (y, x) of the rotation axis, in voxels. With no rings to show it, it is the middle of a slice."""
    rings: Shared | None = None
    """The (y, x) image of the ring artefacts in every slice of the uncropped scan, in units of the noise."""
    cavities: Any = None
    """Voids and large inclusions, which need no network to be seen."""
    inserts: Inserts | None = None
    parts: int = 1
    """How many parts the user said that the scan holds."""
    numbers: Any = None
    """The number of the part that each voxel is in, if there are several."""
    air_in_view: bool = True
    masked: bool = False
    """Whether `part` is the user's own mask."""
    gaps: tuple[Gap, ...] = ()
    """What finding the part has shown that the inspection cannot vouch for."""
    designed: tuple[dict[str, float], ...] = ()
    """The place and size of each cavity that belongs to the design, and so not to the part."""
    checksum: str = ""
    """The SHA-256 of the voxels."""
    suspects: "Callable[[ScanView], np.ndarray] | None" = None
    """Finds what must not be taught as sound, in data that is not CT."""
    source: "tuple[Scan, Box] | None" = None
    """The whole scan and the box of it, if this is only a box."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of voxels along z, y and x."""
        return tuple(self.voxels.shape)

    @property
    def spacing(self) -> np.ndarray:
        """The voxel size in the unit of the tables: millimetres, or voxels if it is unknown."""
        return np.array(self.volume.spacing or (1, 1, 1), float)

    @property
    def contrast_to_noise(self) -> float | None:
        """The contrast between air and material over the noise, or None if it is unknown."""
        return self.contrast and self.contrast / self.noise

    @property
    def uncropped(self) -> "Scan":
        """The whole scan that this is a box of, or this one if it is whole."""
        return self.source[0] if self.source else self

    @property
    def roi(self) -> Box:
        """Where this scan lies in the uncropped one."""
        return self.source[1] if self.source else whole(self.shape)

    @cached_property
    def extent(self) -> Extent:
        """How much of the scan the part fills, and where."""
        return find_extent(self.work, self.part, self.shape)

    def cropped(self, box: Box) -> "Scan":
        """Return a box of the scan. Its part, background and rotation axis stay those of the whole.

        Raises:
            InputError: If the box holds none of the part.
        """
        if not self.part[sampled(box)].any():
            raise InputError(f"{self.volume.name}: the roi holds none of the part; choose another box")
        names = ("part", "air", "cavities", "numbers")
        windows: dict[str, Any] = {name: (one := getattr(self, name)) and Window(one, box) for name in names}
        inserts = self.inserts and replace(
            self.inserts, mask=Window(self.inserts.mask, box), interface=Window(self.inserts.interface, box)
        )
        return replace(
            self,
            **windows,
            voxels=Window(self.voxels, box),
            volume=cropped(self.volume, box),
            work=self.work.about(box),
            axis=(self.axis[0] - box[1].start, self.axis[1] - box[2].start),
            inserts=inserts,
            source=(self, box),
        )

    def __getitem__(self, box: Box) -> "ScanView":
        return ScanView(self, box)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what a worker does not need, and what could not be sent to one."""
        return self.__dict__ | dict.fromkeys(("volume", "work", "gaps", "extent"))


@dataclass(frozen=True)
class ScanView:
    """A box of a scan. Each array is read when it is first used, and a box of a view shares its arrays."""

    scan: Scan
    box: Box
    parent: "tuple[ScanView, Box] | None" = None

    def __getitem__(self, box: Box) -> "ScanView":
        return replace(self, box=absolute(box, self.box), parent=(self, box))

    def _read(self, name: str, source: Any) -> np.ndarray:
        if self.parent:
            return getattr(self.parent[0], name)[self.parent[1]]
        return np.zeros(self.shape, bool) if source is None else source[self.box]

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The number of voxels along each side of the box."""
        return tuple(sides(self.box).tolist())

    @cached_property
    def grey(self) -> np.ndarray:
        """The grey values in the box."""
        return self._read("grey", self.scan.voxels)

    @cached_property
    def part(self) -> np.ndarray:
        """Which of the box's voxels are in the part, its defects included."""
        return self._read("part", self.scan.part)

    @cached_property
    def voids(self) -> np.ndarray:
        """The voxels of the part that are as dark as air."""
        return self._read("voids", self.scan.air) & self.part

    @cached_property
    def cavities(self) -> np.ndarray:
        """Which of the box's voxels are in a void or a dense region that needs no detector."""
        return self._read("cavities", self.scan.cavities)

    def local_contrast(self) -> float:
        """Return the contrast to air here, as a share of the scan's own. Cupping makes it vary."""
        middle = tuple(slice(side // 2, side // 2 + 1) for side in self.shape)
        scan, level = self.scan, self[middle]._level(self.scan.background).item()
        return float(np.clip((level - scan.air_level) / scan.contrast, 0.5, 2)) if scan.contrast else 1.0

    def background(self) -> np.ndarray:
        """Return the grey value that sound material would have."""
        return self._level(self.scan.background)

    def residual(self) -> np.ndarray:
        """Return the departure from sound material, in units of the noise."""
        values = self.background()
        np.subtract(self.grey, values, out=values, casting="unsafe")
        return np.divide(values, np.float32(self.scan.noise), out=values)

    def levelled(self) -> np.ndarray:
        """Return what a detector is shown: the residual less rings, with a denser material levelled."""
        values = self.residual()
        if inserts := self.scan.inserts:
            dense, air = inserts.mask[self.box], self.scan.air_level
            level = self._level(inserts.background)[dense]
            values[dense] = (
                (self.grey[dense] - level) / (level - air) * (self.scan.contrast or 0) / self.scan.noise
            )
            values[inserts.interface[self.box]] = 0
        return np.subtract(values, self.rings(), out=values)

    def rings(self) -> np.ndarray:
        """Return the (y, x) image of the ring artefacts, in units of the noise."""
        if not self.scan.rings:
            return np.zeros(self.shape[1:], np.float32)
        return self.scan.rings.array[absolute(self.box, self.scan.roi)[1:]]

    def _level(self, field: Shared | None) -> np.ndarray:
        if field is None:
            return np.zeros(self.shape, np.float32)
        return interpolated(field.array, FIELD_STEP, absolute(self.box, self.scan.roi))
