"""Thin walls and struts, and whether the detector would see a crack through them."""

import math
from functools import partial

import numpy as np

from flawlight.arrays.boxes import Box, between, corner, grown
from flawlight.arrays.morphology import eroded, near
from flawlight.tiles.regions import Marked, Regions, find_regions
from flawlight.tiles.visiting import sampled
from flawlight.volumes.detectors.choosing import Scorer
from flawlight.volumes.explain.defects import MeasuredCandidates
from flawlight.volumes.model import Model
from flawlight.volumes.nominal.comparison import Comparison
from flawlight.volumes.propose.scores import evidence, score_of
from flawlight.volumes.scan.scan import Scan
from flawlight.volumes.training.crops import HALO, STRIDE
from flawlight.volumes.training.implanting import material_share, placed
from flawlight.volumes.training.implants import crack_across

THIN_WALL = 11
"""Voxels. A crack through a thinner wall can lie wholly in its two skins and the dents that they excuse."""

THINNEST_WALL = 3
"""Voxels. A thinner wall is all blur, so no detector can vouch for it."""

_EDGE = 4.5  # voxels by which a sharp edge or corner sticks out of the thick material
_LEAST_WALL = 50  # voxels: rough skin leaves smaller crumbs beyond the thick material
_CRACKS, _LEAST_FOUND = 24, 15  # a detector that finds 4 in 5 falls short of this in 1 scan in 80
_CLEAR_CRACK = 1.25  # voxels of blur, at which a crack 2 voxels wide keeps 0.58 of its contrast
_CRACK_WIDTH, _CRACK_RADIUS = 2, 8  # voxels: once blurred, a tighter crack looks like the neck of a strut


def unseen_walls(
    scan: Scan, model: Model, found: MeasuredCandidates, comparison: Comparison | None
) -> tuple[Regions, np.ndarray]:
    """Return the thin regions of the uncropped scan, marked beneath their skin, and which of them are gaps.

    A detector that was taught to see into the skin vouches for thin walls once it has shown, on these very
    walls, that it finds trial cracks 2 voxels wide. It must have learnt from other scans: a crack in the scan
    that it learnt from may have been taught to it as sound. A comparison with the nominal shape finds such
    cracks by itself, unless the scan is too blurred.
    """
    entire = scan.uncropped
    if comparison and comparison.blur < _CLEAR_CRACK:
        return _walls(entire, THINNEST_WALL)
    walls, is_wall = _walls(entire, THIN_WALL)
    if is_wall.any() and entire.contrast and model.references.names and not model.recipe.design.skin:
        scorer = model.scorer(scan.work.device)
        trial = partial(_crack_scores, entire, walls, is_wall, scorer, found.optics.blur)
        if (scan.work.once("trial-cracks", trial)["scores"] >= found.least_score).sum() >= _LEAST_FOUND:
            return _walls(entire, THINNEST_WALL)
    return walls, is_wall


def _walls(scan: Scan, thickness: int) -> tuple[Regions, np.ndarray]:
    """Return the regions that no material of this thickness is near, and which are large enough to count."""
    regions = find_regions(scan.work, f"thin-{thickness}", partial(_thin, scan, thickness / 2), scan.shape)
    return regions, regions.sizes >= _LEAST_WALL


def _thin(scan: Scan, radius: float, box: Box) -> Marked:
    outer, inner = grown(box, math.ceil(2 * radius + _EDGE), scan.shape)
    part = scan.part[outer]
    if part.all() or not part[inner].any():
        return None
    thin = (part & ~near(~near(~part, radius), radius + _EDGE))[inner]
    return (thin, eroded(part, 2)[inner]) if thin.any() else None


def _crack_scores(
    scan: Scan, walls: Regions, is_wall: np.ndarray, scorer: Scorer, blur: float
) -> dict[str, np.ndarray]:
    """Return the scores of trial cracks at random places in the walls."""
    box = sampled(between(walls.low[is_wall].min(axis=0), walls.high[is_wall].max(axis=0)))
    thin = walls.painted(is_wall)[box]
    sites = np.argwhere(thin) * (box[0].step or 1) + corner(box)
    chosen = sites[np.random.RandomState(0).randint(len(sites), size=_CRACKS)] if len(sites) else sites
    return {"scores": np.array([_crack_score(scan, site, scorer, blur) for site in chosen])}


def _crack_score(scan: Scan, site: np.ndarray, scorer: Scorer, blur: float) -> float:
    """Cut a crack across the wall or strut at `site`, and return its score."""
    start = (site - _CRACK_RADIUS).clip(0) // STRIDE * STRIDE
    core = between(start, np.minimum(start + 2 * _CRACK_RADIUS, scan.shape))
    outer, inner = grown(core, HALO, scan.shape)
    around, contrast = scan[outer], scan.contrast_to_noise or 0
    residual, centre, seen = around.levelled(), site - corner(outer), np.zeros(around.shape, np.float32)
    crack = crack_across(around.part, centre, _CRACK_WIDTH, _CRACK_RADIUS, blur, tilt=np.zeros(3))
    box, profile = placed(crack.profile, centre, around.shape)
    seen[box] = crack.peak * profile * material_share(residual, around.part, contrast)[box]
    residual -= np.float32(contrast * around.local_contrast()) * seen
    mean = scorer.maps(residual, around.part, inner)[0]
    chosen = (seen > seen.max() / 4)[inner]
    summed = evidence(mean[chosen], residual[inner][chosen], contrast).sum()
    return float(score_of(mean[chosen].max(initial=0), summed, np.ones(1, bool), contrast, scorer.design)[0])
