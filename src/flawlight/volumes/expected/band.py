"""The least and the most material that a sound part would show in each voxel."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from flawlight.arrays.boxes import Box, corner, grown, sides
from flawlight.arrays.filters import smoothed
from flawlight.arrays.kernels.edges import receded
from flawlight.arrays.morphology import squared_distances
from flawlight.tiles.fields import Shares, as_bytes
from flawlight.tiles.store import Arrays
from flawlight.tiles.work import Work
from flawlight.volumes.expected.blur import VOXEL_BLUR
from flawlight.volumes.expected.roughness import SMOOTH
from flawlight.volumes.scan.scan import Scan

MARGIN = 16
"""The voxels around a box on which its band depends."""
_OWN_MARGIN = 10  # the same with no nominal shape, and so no wedges
# The metal around a sliver of air, and its dip. A square corner has too little of one.
_CLOSING, _SLIVER = 0.78, 0.06
# Voxels by which a wedge of 8 degrees can run on, and the share that it takes at first.
_WEDGE, _WEDGE_SLACK = 12, 0.4


@dataclass(frozen=True)
class Band:
    """A shape with the roughness of its faces and the blur of a scan. A box of it gives the least share."""

    scan: Scan
    """The uncropped scan."""
    shape: Any = None
    """Gives the nominal shape's share of each voxel. With None, the part's own smoothed surface serves."""
    reaches: np.ndarray = field(default_factory=lambda: np.full((2, 27), SMOOTH))
    """As `find_roughness` gives them."""
    seams: np.ndarray = field(default_factory=lambda: np.zeros((0, 3), int))
    """The voxels where the references have a seam, which is allowed for as the tip of a wedge is."""
    changed: Any = None
    """Where material is missing or extra. The part's own surface serves there, so that defects still show."""
    kept: Shares | None = None

    def __getitem__(self, box: Box) -> np.ndarray:
        if not self.scan.contrast or (box[0].step or 1) > 1:
            return self.scan.part[box].astype(np.float32)
        low = self.kept[box] if self.kept else self._clear_low(box)
        return (low - self.scan[box].haze()).clip(0) if self.scan.haze else low

    def stored(self, work: Work) -> "Band":
        """Return the same band, worked out once for all the steps that read it."""
        if not self.scan.contrast:
            return self
        store = work.titled("Predicting the sound part").by_tile("band", self._tile, self.scan.shape)
        return replace(self, kept=Shares(store))

    def _tile(self, box: Box) -> Arrays:
        return as_bytes(self._clear_low(box))

    def _clear_low(self, box: Box) -> np.ndarray:
        """Return the least share before any haze is allowed for."""
        outer, inner = grown(box, MARGIN if self.shape else _OWN_MARGIN, self.scan.shape)
        part, shares = self.scan.part[outer], self.shape[outer] if self.shape else None
        if all(one.min() == one.max() == part.flat[0] for one in (part, shares) if one is not None):
            return np.full(sides(box), part.flat[0], np.float32)
        changed = self.changed[outer] if self.changed else np.False_
        if shares is None or changed.any():
            own = (0.5 + 2.5 * (smoothed(part, 1.0, 3) - 0.5)).clip(0, 1)  # its edge is one voxel wide again
            shares = own if shares is None else np.where(changed, own, shares)
        return self.low(shares, outer)[inner]

    def low(self, shares: np.ndarray, box: Box) -> np.ndarray:
        """Return the least that a sound part shows in a box, where its shape has these `shares`.

        Where two faces meet at a sharp angle, a little roughness moves the tip of the wedge between them a
        long way.
        """
        wide = smoothed(shares, 1.4, 3)
        low = self.blurred(receded(shares, self.reaches[0], wide))
        if not self.shape:
            return low
        is_sliver = (wide > _CLOSING) & (wide - smoothed(shares, 0.7, 3) > _SLIVER)
        seams = self.seams - corner(box)
        is_sliver[*seams[((seams >= 0) & (seams < shares.shape)).all(axis=1)].T] = True
        if is_sliver.any():
            beyond = np.sqrt(squared_distances(is_sliver, _WEDGE), dtype=np.float32) / _WEDGE
            np.minimum(low, 1 - _WEDGE_SLACK * (1 - beyond), out=low)
        return low

    def high(self, shares: np.ndarray) -> np.ndarray:
        """Return the most that it shows."""
        return 1 - self.blurred(
            receded(1 - shares, self.reaches[1, ::-1].copy(), 1 - smoothed(shares, 1.4, 3))
        )

    def blurred(self, shares: np.ndarray) -> np.ndarray:
        """Return shares as the scan would show them. A voxel's own width has blurred them already."""
        return smoothed(shares, np.sqrt((np.square(self.scan.blur) - VOXEL_BLUR**2).clip(0)), 3)
