"""The smallest pore, the tightest crack and the faintest cloud that would be called at each place.

A flaw is called once it takes the grey values far enough below the expected band. How far that is depends on
the detector, and is measured by implants. What size of flaw it takes depends on the blur, the noise and the
band's slack there.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import ndimage as ndi
from scipy.special import gammainc

from flawlight.arrays.blocks import by_block
from flawlight.arrays.boxes import Box, coarser, grown, sides, tiles, whole
from flawlight.volumes.expected.excess import SCALES, SKIN_DOUBT
from flawlight.volumes.propose.clouds import FEWER, cells_of, cloud_scales
from flawlight.volumes.propose.maps import CELL, SKIN_SHARE, Maps
from flawlight.volumes.scan.scan import Scan

FLAWS = {"pore": 3, "crack": 1}
"""The number of directions in which each is thin."""
WIDTHS = np.geomspace(0.05, 12, 200)
"""The diameters and openings that are tried, in voxels."""
_MOST_CELLS = 2_000_000
_CLOUD_PEAK = 0.85  # of its porosity is left of a cloud 25 voxels wide, at the widest scale


def excess_of(flaw: str, widths: Any, slack: Any, blur: float, spreads: Iterable[Any]) -> np.ndarray:
    """Return by how many standard deviations a flaw would leave the band.

    Args:
        flaw: One of `FLAWS`.
        widths: Its diameter or its opening, in voxels.
        slack: The share of material that the band allows to be missing there. It is 0 beneath the skin.
        blur: The scan's, in voxels.
        spreads: The spread of sound material at each of the `SCALES`, as a share of the contrast.
    """
    dips = (gammainc(FLAWS[flaw] / 2, widths**2 / 8 / (blur**2 + scale**2)) for scale in SCALES)
    return np.maximum(
        *(
            (dip - slack) / (spread + SKIN_DOUBT * (slack > 0))
            for dip, spread in zip(dips, spreads, strict=True)
        )
    )


@dataclass(frozen=True)
class Sensitivity:
    """Maps of cells of `step` voxels a side. They are NaN in the air, and infinite where nothing shows."""

    slack: np.ndarray
    """The hundredths of material that the band allows to be missing at the best place nearby, or -1."""
    step: int
    voxel: float
    """The voxel size, in the table's unit."""
    blur: float
    spreads: tuple[float, ...]
    sigmas: tuple[float, ...]
    """The excess from which 9 in 10 implants were called: in thick metal, and across thin walls."""
    faintest: float
    """The porosity in percent of the faintest cloud, in thick metal."""

    @staticmethod
    def of(scan: Scan, maps: Maps, sigmas: tuple[float, ...], least_sigmas: float) -> "Sensitivity":
        """Return the maps of a scan, from the cells in its `maps`. A cloud is called from `least_sigmas`.

        Noise is so small a part of a cloud's spread that it needs a standard deviation less than a pore does.
        """
        shape, pooled = sides(coarser(whole(scan.shape), CELL)).tolist(), 1
        while math.prod(shape) > _MOST_CELLS * pooled**3:
            pooled *= 2
        slack, clouds = np.empty(sides(coarser(whole(shape), pooled)), np.int8), []
        for tile in tiles(shape, 128):
            outer, inner = grown(tile, 2, shape)
            cells = cells_of(maps, outer)
            best, further = (ndi.maximum_filter(cells[2], side) for side in (3, 5))
            best = np.where(best > SKIN_SHARE, further, best)  # the edge of thick metal is no thin wall
            own = np.where(cells[2] > 0, np.ceil(100 * (1 - best)), -1)[inner]
            slack[coarser(tile, pooled)] = by_block(own, np.max, pooled) if pooled > 1 else own
            if (is_even := cells[1] > 0.5).any():
                clouds.append(
                    np.median(cloud_scales(cells, scan.full_contrast)[-1][1][is_even]) / scan.full_contrast
                )
        spreads = tuple(one / scan.full_contrast for one in scan.expected.spreads)
        faintest = (
            100 * (least_sigmas - FEWER - 1) * float(np.median(clouds)) / _CLOUD_PEAK if clouds else 100.0
        )
        return Sensitivity(
            slack, CELL * pooled, float(scan.spacing.max()), max(scan.blur), spreads, sigmas, faintest
        )

    @cached_property
    def pore(self) -> np.ndarray:
        """The diameter of the smallest pore, in the table's unit."""
        return self.widths("pore")[self.slack]

    @cached_property
    def crack(self) -> np.ndarray:
        """The opening of the tightest crack, in the table's unit."""
        return self.widths("crack")[self.slack]

    @cached_property
    def cloud(self) -> np.ndarray:
        """The porosity in percent of the faintest cloud 25 voxels wide. A thin wall has no room for one."""
        return np.select([self.slack < 0, self.slack == 0], [np.nan, self.faintest], np.inf)

    def widths(self, flaw: str) -> np.ndarray:
        """Return the least width of a `flaw` for each slack, from thick metal on. The last is NaN."""
        slack = np.arange(101)[:, None] / 100
        is_seen = excess_of(flaw, WIDTHS, slack, self.blur, self.spreads) >= np.where(
            slack, *self.sigmas[::-1]
        )
        return (
            np.append(np.where(is_seen.any(axis=1), WIDTHS[is_seen.argmax(axis=1)], np.inf), np.nan)
            * self.voxel
        )

    def voxels(self, shape: tuple[int, ...]) -> Box:
        """Return the box that takes one voxel from each cell, in a scan of this `shape`."""
        return tuple(slice(0, side, self.step) for side in shape)

    def summary(self) -> dict[str, Any]:
        """Return `sensitivity` in `summary.json`: each figure in thick metal, and in most thin walls."""
        thin, figures = self.slack[self.slack > 0], {}
        for name, slack in (("thick", 0), ("thin", int(np.quantile(thin, 0.9)) if len(thin) else -1)):
            values = [self.widths(flaw)[slack] for flaw in FLAWS] + [np.inf if slack else self.faintest]
            names = ("smallest_pore", "tightest_crack", "faintest_cloud_percent")
            known = (float(f"{one:.6g}") if np.isfinite(one) else None for one in values)
            figures[name] = dict(zip(names, known, strict=True))
        return figures | {"thin_share": round(len(thin) / max(int((self.slack >= 0).sum()), 1), 3)}
