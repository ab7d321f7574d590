"""The least and the most material that a sound part would show in each voxel."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from flawlight.arrays.boxes import Box, corner, grown
from flawlight.arrays.filters import smoothed
from flawlight.arrays.kernels.edges import receded
from flawlight.arrays.morphology import squared_distances
from flawlight.tiles.fields import as_bytes, shares_in
from flawlight.tiles.store import Arrays, Store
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
    """A shape with the roughness of its faces and the blur of a scan."""

    scan: Scan
    """The uncropped scan."""
    shape: Any = None
    """Gives the nominal shape's share of each voxel. With None, the part's own smoothed surface serves."""
    reaches: np.ndarray = field(default_factory=lambda: np.full((2, 27), SMOOTH))
    """As `find_roughness` gives them."""
    seams: np.ndarray = field(default_factory=lambda: np.zeros((0, 3), int))
    """The voxels where the references have a seam, which is allowed for as the tip of a wedge is."""

    def tile(self, box: Box) -> Arrays:
        """Return what a tile stores of the least share, for `LeastShare` to read."""
        outer, inner = grown(box, MARGIN if self.shape else _OWN_MARGIN, self.scan.shape)
        shares = self.shape[outer] if self.shape else self.scan.part[outer]
        if shares.min() == shares.max():
            return as_bytes(shares[:1, :1, :1])
        return as_bytes(self.low(shares if self.shape else own_shares(shares), outer)[inner])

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

    def high(self, shares: np.ndarray, smoothing: float) -> np.ndarray:
        """Return the most that it shows, once the scan has had some `smoothing`."""
        air = 1 - shares
        return 1 - self.blurred(receded(air, self.reaches[1, ::-1].copy(), smoothed(air, 1.4, 3)), smoothing)

    def blurred(self, shares: np.ndarray, smoothing: float = 0.0) -> np.ndarray:
        """Return shares as the scan would show them. A voxel's own width has blurred them already."""
        variances = (np.square(self.scan.blur) - VOXEL_BLUR**2).clip(0) + smoothing**2
        return smoothed(shares, np.sqrt(variances), 3)


def own_shares(part: np.ndarray) -> np.ndarray:
    """Return the part with a smoothed surface, whose edge is one voxel wide again."""
    return (0.5 + 2.5 * (smoothed(part, 1.0, 3) - 0.5)).clip(0, 1)


@dataclass(frozen=True)
class LeastShare:
    """Gives the least share of material that a sound part would show in any box of an uncropped scan."""

    scan: Scan
    store: Store
    """The band's low side, before any haze is allowed for."""

    def __getitem__(self, box: Box) -> np.ndarray:
        if not self.scan.contrast or (box[0].step or 1) > 1:
            return self.scan.part[box].astype(np.float32)
        low = shares_in(self.store, box)
        if self.scan.haze:
            np.maximum(np.subtract(low, self.scan[box].haze(), out=low), 0, out=low)
        return low
