"""Cavities that belong to a part's design, because every reference scan has one like them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy import ndimage as ndi

from flawlight.arrays.boxes import Box, corner
from flawlight.arrays.morphology import dilated, label
from flawlight.tiles.regions import Marked, Painter, Regions, join_regions, store_mask
from flawlight.tiles.visiting import Visit, visit, visit_with_points
from flawlight.volumes.nominal.outline import Outline, pair_up
from flawlight.volumes.scan.gaps import Gap
from flawlight.volumes.scan.scan import Scan

if TYPE_CHECKING:
    from flawlight.volumes.nominal.references import References

_SMALLEST = 200  # voxels: below this, chance pores in the references would excuse real ones
_WALLED = 0.7  # of its boundary is material: a cavity may have a drain
_CORNER = 0.75  # of a ball's radius, by which the corner of a box sticks out of the ball that fills it
_ROUGHNESS = 1.5  # voxels by which a cavity's bumps differ from one part to the next


@dataclass(frozen=True)
class Enclosed:
    """The cavities that could be designed: large ones, inside the part and wholly inside the scan."""

    regions: Regions
    rows: np.ndarray
    outlines: list[Outline]


def enclosed_cavities(scan: Scan, spacing: np.ndarray) -> Enclosed:
    regions = join_regions(scan.work, scan.cavities.store)
    is_inside = ((regions.low > 0) & (regions.high < scan.shape)).all(axis=1)
    rows = np.flatnonzero((regions.sizes >= _SMALLEST) & is_inside)
    found = visit(scan.work, "outlines", regions, rows, 3, scan, partial(_outline, spacing), 7)
    walled = found[:, 0] > 0
    return Enclosed(regions, rows[walled], [Outline.from_row(row) for row in found[walled, 1:]])


def as_designed(scan: Scan, references: "References") -> Scan:
    """Return the scan without its designed cavities, and with a gap for each that is absent.

    A pore that touches a designed cavity stays in the part, to be called. So does a designed insert.
    """
    if not references.designed_cavities:
        return scan
    spacing = references.spacing_for(scan)
    enclosed = enclosed_cavities(scan, spacing)
    pairs = pair_up(enclosed.outlines, references.cavities, spacing.max())
    regions, rows, work = enclosed.regions, enclosed.rows[list(pairs)], scan.work.under("as-designed")
    allowed = np.zeros(len(regions))
    allowed[rows] = [references.cavities[other].bump / spacing.min() + _ROUGHNESS for other in pairs.values()]
    centres, pores, _ = visit_with_points(work, "bumps", regions, rows, 3, scan, partial(_pores, allowed), 3)
    designed = partial(_designed, regions.painted(allowed > 0), pores)
    diameters = np.cbrt(6 * regions.sizes[rows] * scan.spacing.prod() / np.pi)
    table = np.c_[(centres * scan.spacing + scan.volume.origin)[:, ::-1], diameters].tolist()
    absent = [one for index, one in enumerate(references.cavities) if index not in pairs.values()]
    unit = "mm" if references.spacing else "voxels"
    gaps = (
        Gap(
            "missing cavity",
            (one.size**3 / spacing.prod()),
            detail=f"it is {one.size * np.cbrt(6 / np.pi):.3g} {unit} across",
        )
        for one in absent
    )
    return replace(
        scan,
        work=work,
        part=store_mask(work, "part", partial(_part, scan, designed), scan.shape),
        cavities=store_mask(work, "cavities", partial(_cavities, scan, designed), scan.shape),
        designed=tuple(dict(zip(("x", "y", "z", "equivalent_diameter"), row, strict=True)) for row in table),
        gaps=(*scan.gaps, *gaps),
    )


def _outline(spacing: np.ndarray, cavity: Visit) -> list[float]:
    wall = cavity.surroundings.part[dilated(cavity.mask) & ~cavity.mask]
    bump = max((float(excess.max()) for excess, _ in _bumps(cavity)), default=0.0) * spacing.min()
    return [wall.size and wall.mean() > _WALLED, *Outline.of(cavity, spacing, max(bump, 0)).row()]


def _bumps(cavity: Visit) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Roll balls of several sizes round a cavity.

    Yields, for each ball, how much further than a corner each voxel lies beyond it, and the voxels beyond it.
    """
    room, radius = ndi.distance_transform_edt(cavity.mask), 2.5
    while radius < room.max():
        centres = label(room > radius)[0]
        beyond = ndi.distance_transform_edt(centres != np.bincount(centres[centres > 0]).argmax()) - radius
        yield (beyond - _CORNER * radius) * cavity.mask * cavity.step, (beyond > 1) & cavity.mask
        radius *= 1.6


def _pores(allowed: np.ndarray, cavity: Visit) -> tuple[list[float], np.ndarray]:
    """Return a cavity's centre, and the voxels of any bump on it that the references lack."""
    pores = np.zeros_like(cavity.mask)
    for excess, beyond in _bumps(cavity):
        pores |= dilated(excess > allowed[cavity.row], 6, within=beyond)
    centre = np.argwhere(cavity.mask).mean(axis=0) * cavity.step + corner(cavity.box)
    voxels = np.argwhere(pores)[:, None] * cavity.step + np.argwhere(np.ones((cavity.step,) * 3))
    return centre.tolist(), voxels.reshape(-1, 3) + corner(cavity.box)


def _designed(cavities: Painter, pores: np.ndarray, box: Box) -> np.ndarray:
    mask, places = cavities[box], pores - corner(box)
    mask[tuple(places[((places >= 0) & (places < mask.shape)).all(axis=1)].T)] = False
    return mask


def _part(scan: Scan, designed: Callable[[Box], np.ndarray], box: Box) -> Marked:
    hollow = designed(box)
    if scan.inserts:
        hollow &= ~(scan.inserts.mask[box] | scan.inserts.interface[box])
    return scan.part[box] & ~hollow


def _cavities(scan: Scan, designed: Callable[[Box], np.ndarray], box: Box) -> Marked:
    return scan.cavities[box] & ~designed(box)
