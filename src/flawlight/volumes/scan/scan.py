"""A scan and what is known of it: whole and on disk, or one box of it in memory."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from flawlight.arrays.boxes import Box, sides, whole
from flawlight.arrays.filters import interpolated
from flawlight.arrays.morphology import dilated
from flawlight.errors import InputError
from flawlight.io import Volume
from flawlight.io.scans.cropping import cropped
from flawlight.tiles.visiting import sampled
from flawlight.tiles.windows import Window, absolute
from flawlight.tiles.work import Shared, Work
from flawlight.volumes.scan.extent import Extent, find_extent
from flawlight.volumes.scan.gaps import Gap

FIELD_STEP = 8
"""The first estimate of the background has one sample for this many voxels along each axis."""
ASSUMED_CONTRAST = 60.0
"""In units of the noise, where no air shows the real one."""
USUAL_BLUR = 0.9
"""The standard deviation in voxels that is taken where nothing shows the blur."""


@dataclass(frozen=True)
class Inserts:
    """The thick regions of a second, denser material."""

    mask: Any
    interface: Any
    """The blur between the two materials, which is neither."""
    background: Shared


@dataclass(frozen=True)
class Expected:
    """What a sound part would show in a scan, as a band of grey values for each voxel."""

    low: Any
    """Gives the least share of material in any box. The most is 1, or in the skin 1 and the `rim`."""
    spreads: tuple[float, ...]
    """For each of the fine scales, how far sound material strays, in units of the noise."""
    rim: float = 0.0
    """How much brighter than the rest the skin can be, as a share of material."""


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
    gain: Shared | None = None
    """The contrast of a void at each place, as a share of the usual one. None is 1 everywhere."""
    haze: Shared | None = None
    """The share of material by which a cone beam's haze may differ from its prediction."""
    misfit: Shared | None = None
    """The standard deviation of the background's error over a wide region, as a share of material."""
    field_step: int = FIELD_STEP
    """The voxels between the samples of those four."""
    void: float | None = None
    """The usual contrast of a void, in units of the noise. Beam hardening makes it less than air's."""
    blur: tuple[float, ...] = (USUAL_BLUR,) * 3
    """The standard deviation along each axis, in voxels. It includes a voxel's own width."""
    expected: Expected = field(default=cast(Expected, None))
    """`expect` fills it in."""
    axis: tuple[float, float] = (0.0, 0.0)
    """The (y, x) of the rotation axis, in voxels. With no rings to show it, it is the middle of a slice."""
    rings: Shared | None = None
    """The (y, x) image of the ring artefacts in every slice of the uncropped scan, in units of the noise."""
    cavities: Any = None
    """The voids and the enclosed denser bodies that the grey values show plainly."""
    blanks: Any = None
    """The voxels that hold no data, if the part has any."""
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
    def full_contrast(self) -> float:
        """What an empty void takes off `levelled` grey values, which is assumed if nothing shows it."""
        return self.void or ASSUMED_CONTRAST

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
        names = ("part", "air", "cavities", "numbers", "blanks")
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
            expected=self.expected and replace(self.expected, low=Window(self.expected.low, box)),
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

    @cached_property
    def blanks(self) -> np.ndarray:
        """The voxels that hold no data."""
        return self._read("blanks", self.scan.blanks)

    @cached_property
    def low(self) -> np.ndarray:
        """The least share of material that a sound part would show in each voxel."""
        return self._read("low", self.scan.expected.low)

    @property
    def axis(self) -> tuple[float, float]:
        """The (y, x) of the rotation axis, counted from the box's corner."""
        return self.scan.axis[0] - self.box[1].start, self.scan.axis[1] - self.box[2].start

    def haze(self) -> np.ndarray:
        """Return the share of material by which the haze may differ from its prediction."""
        return self._level(self.scan.haze, self.scan.field_step)

    @cached_property
    def gain(self) -> np.ndarray:
        """The contrast of a void in each voxel, as a share of the usual one."""
        return self._level(self.scan.gain, self.scan.field_step, otherwise=1)

    @cached_property
    def misfit(self) -> np.ndarray:
        """The standard deviation of the background's error, in `levelled` values."""
        values = self._level(self.scan.misfit, self.scan.field_step)
        return np.multiply(values, np.float32(self.scan.full_contrast), out=values)

    def floor(self) -> np.ndarray:
        """Return the least `levelled` value that a sound part would show."""
        return (self.low - 1) * np.float32(self.scan.full_contrast)

    def background(self) -> np.ndarray:
        """Return the grey value that sound material would have."""
        return self._level(self.scan.background, self.scan.field_step)

    def residual(self) -> np.ndarray:
        """Return the departure from sound material, in units of the noise."""
        values = self.background()
        np.subtract(self.grey, values, out=values, casting="unsafe")
        return np.divide(values, np.float32(self.scan.noise), out=values)

    def levelled(self) -> np.ndarray:
        """Return what a detector is shown: the residual less rings, with air equally dark everywhere."""
        scan, values = self.scan, self.residual()
        if scan.rings:
            values -= self.rings()
        if scan.gain:
            values /= self.gain
        if inserts := scan.inserts:
            is_designed = ~dilated(self.cavities & ~self.voids, 4)  # an inclusion stays as bright as it is
            dense = inserts.mask[self.box] & is_designed
            level = self._level(inserts.background, FIELD_STEP)[dense]
            values[dense] = (self.grey[dense] - level) / (level - scan.air_level) * scan.full_contrast
            values[inserts.interface[self.box] & is_designed] = 0
        if scan.blanks:
            values[self.blanks] = 0
        return values

    def shares(self) -> np.ndarray:
        """Return the share of each voxel that is material, from 0 in air to 1, with the scan's noise."""
        return 1 + self.levelled() / np.float32(self.scan.full_contrast)

    def rings(self) -> np.ndarray:
        """Return the (y, x) image of the ring artefacts, in units of the noise."""
        if not self.scan.rings:
            return np.zeros(self.shape[1:], np.float32)
        return self.scan.rings.array[absolute(self.box, self.scan.roi)[1:]]

    def _level(self, samples: Shared | None, step: int, otherwise: float = 0) -> np.ndarray:
        if samples is None:
            return np.full(self.shape, otherwise, np.float32)
        return interpolated(samples.array, step, absolute(self.box, self.scan.roi))
