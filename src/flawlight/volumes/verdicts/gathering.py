"""Gather the gaps of a fresh inspection into its coverage."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from flawlight.arrays.boxes import Box, finer
from flawlight.tiles.regions import find_regions
from flawlight.tiles.windows import absolute, overlap
from flawlight.tiles.work import TILE
from flawlight.volumes.expected.comparison import Comparison
from flawlight.volumes.explain.defects import Indications
from flawlight.volumes.model import Model
from flawlight.volumes.nominal.openings import find_openings
from flawlight.volumes.nominal.outline import pair_up
from flawlight.volumes.nominal.references import References
from flawlight.volumes.scan.bodies import part_numbers
from flawlight.volumes.scan.gaps import REASONS, Gap, distinct, gaps_of
from flawlight.volumes.scan.scan import Scan
from flawlight.volumes.sensitivity.limits import WIDTHS, Sensitivity
from flawlight.volumes.verdicts.coverage import UNSIZED, Coverage
from flawlight.volumes.verdicts.small_pores import hidden_porosity
from flawlight.volumes.verdicts.unseen import beyond_the_mask, edges_in_the_air

# Hundredths of slack: up to this, a cut that leaves a tenth of the metal is outlined as missing.
_CUT_SHOWS = 70
_LEAST_WALL = 8  # cells: the tip of a sharp edge has fewer


def coverage_of(
    scan: Scan, model: Model, found: Indications, sensitivity: Sensitivity, comparison: Comparison | None
) -> Coverage:
    """Gather all that an inspection cannot vouch for.

    Args:
        scan: The scan, with the gaps that finding its part has left.
        model: The model, which decides which openings are designed.
        found: The measured candidates.
        sensitivity: The least that would be called at each place.
        comparison: The comparison with a nominal shape, if there is one.
    """
    entire, references, voxels = scan.uncropped, model.references, scan.extent.voxels
    smallest = min(float(sensitivity.widths("pore")[0]), WIDTHS[-1] * sensitivity.voxel)
    gaps = [*scan.gaps, *(comparison.gaps if comparison else ())]
    if scan.contrast:  # without one, nothing tells air from material
        gaps += () if comparison else _undesigned_openings(entire, references)
        holes = math.inf if comparison else len(references.designed_cavities)  # a comparison finds any others
        gaps += beyond_the_mask(entire, holes) if scan.masked else edges_in_the_air(entire)
    walls = _thin_walls(scan, sensitivity, bool(comparison))
    gaps += walls
    gaps = [gap for gap in gaps if not (gap.box and gap.is_local) or overlap(gap.box, scan.roi)]
    if model.differences:
        gaps.append(Gap("unlike the references", voxels, detail="; ".join(model.differences)))
    if voxels < entire.extent.voxels:
        gaps.append(Gap("outside the box", entire.extent.voxels - voxels))
    for part in part_numbers(scan):
        share = hidden_porosity(scan, found, part, smallest)
        detail = f"they are under {smallest:.2g} {scan.volume.units} across"
        detail += (
            f", and the grey values suggest that they fill {100 * share:.2g} % of the material"
            if 0 < share < 1
            else ""
        )
        gaps.append(Gap("small pores", share * voxels / scan.parts, detail=detail, part=part or 1))
    inspected = max(min(scan.extent.buried, voxels - round(sum(gap.voxels for gap in walls))), 0)
    gaps.append(Gap("skin", max(voxels - inspected - sum(gap.voxels for gap in walls), 0)))
    gaps.sort(key=lambda gap: (list(REASONS).index(gap.reason), -gap.voxels))
    inspected = inspected if scan.air_in_view else 0
    return Coverage(scan, tuple(gaps), inspected, smallest, _part_voxels(scan), sensitivity=sensitivity)


def _thin_walls(scan: Scan, sensitivity: Sensitivity, is_compared: bool) -> list[Gap]:
    """Return the walls and struts too thin to show a wide cut, to the detector or to a comparison."""
    is_thin, step = sensitivity.slack > _CUT_SHOWS * is_compared, sensitivity.step
    is_blind = is_thin & (sensitivity.crack > UNSIZED * sensitivity.voxel)
    regions = find_regions(scan.work.about(sensitivity.sigmas), "thin", is_blind.__getitem__, is_blind.shape)
    gaps = []
    for gap in gaps_of("thin wall", regions, regions.sizes >= _LEAST_WALL):
        box = finer(gap.box or (), step, scan.shape)
        voxels = gap.voxels * step**3 / 2  # a thin wall fills about half of each cell that it runs through
        gaps.append(
            replace(gap, voxels=voxels, box=absolute(box, scan.roi), mask=None if scan.source else gap.mask)
        )
    return gaps


def _part_voxels(scan: Scan) -> tuple[int, ...]:
    if not scan.numbers:
        return (scan.extent.voxels,)
    counts = scan.work.map(partial(_count_parts, scan), scan.extent.occupied(TILE))
    return tuple(np.sum(counts, axis=0)[part_numbers(scan)].tolist())


def _count_parts(scan: Scan, box: Box) -> np.ndarray:
    """Return the voxels with each number. The numbers also cover designed cavities, which are not counted."""
    return np.bincount(scan.numbers[box][scan.part[box]], minlength=scan.parts + 1)


def _undesigned_openings(scan: Scan, references: References) -> tuple[Gap, ...]:
    """Return the doubtful openings that the references lack."""
    spacing = references.spacing_for(scan)
    openings = find_openings(scan, spacing)
    designed = pair_up([outline for _, outline in openings], references.openings, spacing.max())
    return distinct([gap for index, (gap, _) in enumerate(openings) if index not in designed])
