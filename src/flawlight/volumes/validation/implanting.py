"""Pores, cracks and clouds that are added to a scan's grey values, for a whole inspection to seek."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import ndimage as ndi

from flawlight.arrays.boxes import Box, between, corner, grown, whole, within
from flawlight.arrays.filters import smoothed
from flawlight.arrays.kernels.solids import ellipsoid, plate
from flawlight.arrays.morphology import dilated
from flawlight.io import Volume
from flawlight.io.scans.inverted import Inverted
from flawlight.io.scans.lazy import by_planes
from flawlight.tiles.visiting import sampled
from flawlight.tiles.windows import overlap
from flawlight.tiles.work import TILE
from flawlight.volumes.expected.blur import VOXEL_BLUR
from flawlight.volumes.inspected import Inspected
from flawlight.volumes.scan.scan import Scan
from flawlight.volumes.verdicts.readings import HARSH, kinds_in
from flawlight.volumes.verdicts.zones import Placed

_TILES, _SITES = 12, 20_000  # of a zone that are searched for sites, and the sites that are kept of each
_DEEPEST = 13  # voxels of material around a site, which the widest cloud needs
_TAKEN = 0.05  # the probability from which something is there already
_SOFT = 4  # voxels over which a cloud fades out


@dataclass(frozen=True)
class Sites:
    """A sample of the sound voxels in one zone."""

    voxels: np.ndarray
    depths: np.ndarray
    """How far each is from the surface, or from a defect, in the table's unit."""

    @staticmethod
    def of(result: Inspected, zone: Placed, rng: np.random.Generator) -> "Sites":
        """Return those of a `zone`, from the `result` of the untouched scan. `rng` chooses them."""
        scan, voxels, depths = result.scan, [np.zeros((0, 3), int)], [np.zeros(0)]
        boxes = [box for box in scan.extent.occupied(TILE) if zone.bounded(sampled(box)).any()]
        for index in rng.permutation(len(boxes))[:_TILES]:
            outer, inner = grown(box := boxes[index], _DEEPEST, scan.shape)
            view = scan[outer]
            sound = view.part & ~view.cavities & ~dilated(result.found.probabilities[outer][0] > _TAKEN, 2)
            depth = ndi.distance_transform_edt(np.pad(sound, 1), scan.spacing)[1:-1, 1:-1, 1:-1][inner]
            inside = np.argwhere(zone.material(scan, box) & (depth > 0))
            # Every tile keeps the same share, so that one with little material gets few implants.
            inside = inside[rng.random(len(inside)) < max(_SITES / min(scan.extent.voxels, TILE**3), 0.01)]
            voxels.append(inside + corner(box))
            depths.append(depth[*inside.T])
        return Sites(np.concatenate(voxels), np.concatenate(depths))


@dataclass(frozen=True)
class Implant:
    """One flaw in a scan."""

    flaw: str
    size: float
    """A pore's diameter, a crack's opening, or a cloud's porosity in percent."""
    width: float
    """The diameter of the sphere around it."""
    site: np.ndarray
    box: Box
    voids: np.ndarray
    """The share of each voxel in the `box` that it empties, after the scan's blur."""

    @staticmethod
    def drawn(
        scan: Scan, flaw: str, size: float, width: float, site: np.ndarray, rng: np.random.Generator
    ) -> "Implant":
        """Return a ball, a flat round crack that faces any way, or a ball that fades out.

        Args:
            scan: The untouched scan, which gives the blur and where the material is.
            flaw: pore, crack or cloud.
            size: As above.
            width: As above.
            site: The voxel at its middle.
            rng: Decides its place within that voxel, and the way that a crack faces.
        """
        spacing, blur = scan.spacing, np.array(scan.blur)
        reach = np.ceil(width / 2 / spacing + 3 * blur + _SOFT / 2).astype(int)
        shape, middle = tuple((2 * reach + 1).tolist()), reach + rng.uniform(-0.5, 0.5, 3)
        if flaw == "crack":
            normal, voxel = rng.normal(size=3), spacing.max()
            normal /= np.linalg.norm(normal)
            shares = plate(shape, middle, spacing / voxel, normal, width / 2 / voxel, size / voxel)
        else:
            shares = ellipsoid(shape, middle, np.diag(4 / np.maximum(width / spacing, 1) ** 2))
            shares *= np.pi / 6 * width**3 / spacing.prod() / shares.sum()
        if flaw == "cloud":
            shares = size / 100 * smoothed(shares, _SOFT * VOXEL_BLUR)
        around = between(site - reach, site + reach + 1)
        box = overlap(around, whole(scan.shape))
        assert box
        shares[within(box, around)] *= scan[box].part
        voids = smoothed(shares, np.sqrt((blur**2 - VOXEL_BLUR**2).clip(0)).tolist())[within(box, around)]
        return Implant(flaw, size, width, site, box, voids)

    def calls_in(self, result: Inspected) -> list[dict]:
        """Return the rows of the calls in a `result` that touch its core, from the one that covers most.

        Each has the `kinds` that a verdict would allow it to be.
        """
        core, table = self.voids >= self.voids.max() / 2, result.found.table
        ids, counts = np.unique(result.found.ids[self.box][core], return_counts=True)
        rows = [int(one) - 1 for one in ids[np.argsort(-counts)] if one]
        return table[rows].with_columns(kinds=kinds_in(HARSH)).to_dicts() if rows else []


def with_implants(scan: Scan, implants: Sequence[Implant]) -> Volume:
    """Return a `scan` with the `implants`, each as dark as a void is at its place."""
    volume = scan.volume
    contrast = scan.noise * scan.full_contrast * (-1 if isinstance(scan.voxels, Inverted) else 1)
    dips = [(one.box, contrast * scan[one.box].gain * one.voids) for one in implants]
    kind = volume.data.dtype.newbyteorder("=")
    return replace(volume, data=by_planes(volume.name, partial(_planes, volume, dips), volume.shape, kind))


def _planes(volume: Volume, dips: list[tuple[Box, np.ndarray]], start: int, stop: int) -> np.ndarray:
    slab = (slice(start, stop), *whole(volume.shape[1:]))
    greys, rng = np.array(volume.data[slab]), np.random.default_rng(start)
    for box, dip in dips:
        if common := overlap(box, slab):
            values = greys[within(common, slab)] - dip[within(common, box)]
            if greys.dtype.kind in "iu":  # rounding at random keeps a cloud that is fainter than a grey step
                ends = np.iinfo(greys.dtype)
                values = np.floor(values + rng.random(values.shape)).clip(ends.min, ends.max)
            greys[within(common, slab)] = values
    return greys
