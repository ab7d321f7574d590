"""Cavities that belong to a part's design, because every reference scan has one like them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy.spatial import KDTree

from flawlight.arrays.boxes import Box, corner
from flawlight.arrays.morphology import dilated, eroded, label
from flawlight.tiles.regions import Marked, Painter, Regions, join_regions, store_mask
from flawlight.tiles.visiting import Visit, visit, visit_with_points
from flawlight.volumes.nominal.outline import Outline, laid_over, outlines_of, pair_up
from flawlight.volumes.scan.gaps import Gap
from flawlight.volumes.scan.scan import Scan

if TYPE_CHECKING:
    from flawlight.volumes.nominal.references import References

_SMALLEST = 200  # voxels: below this, chance pores in the references would excuse real ones
_STRAY, _LEAST_TIP = 3.0, 10  # voxels, and how many must stray so far: two rough walls differ by less
_WALL_POINTS = 1500
_PORE_DEPTH = 8  # voxels from its tip, over which a pore is outlined
_WALLED = 0.7  # of its boundary is material: a cavity may have a drain


@dataclass(frozen=True)
class Enclosed:
    """The cavities that could be designed: large ones, inside the part and wholly inside the scan."""

    regions: Regions
    rows: np.ndarray
    outlines: list[Outline]


def enclosed_cavities(scan: Scan, spacing: np.ndarray) -> Enclosed:
    """Return the scan's closed cavities that are large enough to be designed, measured by `spacing`."""
    regions = join_regions(scan.work, scan.cavities.store)
    is_inside = ((regions.low > 0) & (regions.high < scan.shape)).all(axis=1)
    rows = np.flatnonzero((regions.sizes >= _SMALLEST) & is_inside)
    rows = rows[visit(scan.work, "walled", regions, rows, 1, scan, _is_walled, 1)[:, 0] > 0]
    return Enclosed(regions, rows, outlines_of(scan.work, regions, rows, spacing, _WALL_POINTS))


def without_designed_cavities(scan: Scan, references: "References") -> Scan:
    """Return the scan without its designed cavities, and with a gap for each that is absent.

    A pore that touches a designed cavity stays in the part, to be called. So does a designed insert.
    """
    if not references.designed_cavities:
        return scan
    spacing = references.spacing_for(scan)
    enclosed = enclosed_cavities(scan, spacing)
    pairs = pair_up(enclosed.outlines, references.cavities, spacing.max())
    regions, rows, work = enclosed.regions, enclosed.rows[list(pairs)], scan.work.under("as-designed")
    designs = {int(enclosed.rows[own]): references.cavities[other] for own, other in pairs.items()}
    centres, pores, _ = visit_with_points(
        work, "pores", regions, rows, 1, scan, partial(_pores, designs, spacing), 3
    )
    designed = partial(_designed, regions.painted(np.isin(np.arange(len(regions)), rows)), pores)
    diameters = np.cbrt(6 * regions.sizes[rows] * scan.spacing.prod() / np.pi)
    table = np.c_[scan.volume.placement.position(centres)[:, ::-1], diameters].tolist()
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


def _is_walled(cavity: Visit) -> list[bool]:
    wall = cavity.surroundings.part[dilated(cavity.mask) & ~cavity.mask]
    return [wall.sum() > _WALLED * wall.size]


def _pores(designs: dict[int, Outline], spacing: np.ndarray, cavity: Visit) -> tuple[list[float], np.ndarray]:
    """Return a cavity's centre, and its voxels wherever its wall strays from the reference's."""
    pores, steps = np.zeros_like(cavity.mask), spacing * cavity.step
    if wall := designs[cavity.row].wall:
        edge, shell = (cavity.mask & ~eroded(cavity.mask, depth) for depth in (1, _PORE_DEPTH))
        apart, tree = np.zeros(pores.shape), KDTree(laid_over(np.array(wall), np.argwhere(edge) * steps))
        apart[shell] = tree.query(np.argwhere(shell) * steps)[0] / steps.max()
        apart -= np.sqrt(edge.sum() / len(wall)) / 2 - 0.5  # the stored points lie this far apart
        tips = label(edge & (apart > _STRAY))[0]
        is_large = np.bincount(tips[tips > 0], minlength=1) >= _LEAST_TIP
        pores = dilated(is_large[tips], _PORE_DEPTH, within=apart > _STRAY / 2)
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
