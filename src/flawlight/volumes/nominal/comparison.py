"""Compare a part with its nominal shape."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from flawlight.arrays.boxes import Box, between, grown
from flawlight.arrays.morphology import dilated
from flawlight.tiles.regions import Marked, find_regions
from flawlight.tiles.store import Store
from flawlight.tiles.windows import absolute
from flawlight.tiles.work import TILE
from flawlight.volumes.nominal.clusters import step_for
from flawlight.volumes.nominal.design import Design, Voxelised
from flawlight.volumes.nominal.deviation import LEAST_BLUR, Deviations
from flawlight.volumes.nominal.findings import Findings, find_findings, stored_mask
from flawlight.volumes.nominal.scatter import Scatter
from flawlight.volumes.nominal.skin import MOST_POINTS, Skin
from flawlight.volumes.nominal.surface import MARGIN, smoothing_for
from flawlight.volumes.scan.blur import USUAL_BLUR, edge_blur
from flawlight.volumes.scan.gaps import Gap, gaps_of
from flawlight.volumes.scan.scan import Scan

_FARTHEST = 40  # voxels of reach: beyond this, the margins would be most of the work
_REACH = 20  # times the whole surface's scatter, which is the most that roughness is ever allowed
_LEAST_FEATURE = 20  # voxels of a feature that the blur hides: the tip of a sharp edge has fewer


@dataclass(frozen=True)
class Comparison:
    """How the inspected box of a scan differs from its nominal shape."""

    design: Design
    shape: Voxelised
    """The nominal shape on the uncropped scan's voxels."""
    skin: Skin
    scatter: Scatter
    missing: Findings
    extra: Findings
    gaps: tuple[Gap, ...]
    blur: float
    """The scan's, in voxels, as its surface was found."""
    edge_blur: float | None
    """That of the uncropped scan's surface before any smoothing, if the surface shows one."""


def compare(scan: Scan, design: Design) -> Comparison:
    """Measure the surface's deviation and wall thickness, and find the missing and extra material."""
    entire, voxel = scan.uncropped, float(scan.spacing.max())
    scan = replace(scan, work=scan.work.under("shape").titled("Comparing with the nominal shape"))
    edge = edge_blur(entire)
    blur = float(np.hypot(edge or USUAL_BLUR, smoothing_for(entire)))
    reach = max(abs(one.offset) + _REACH * one.scatter for one in design.alignments) / voxel
    voids = find_regions(entire.work, "open-voids", partial(_voids, entire), entire.shape)
    deviations = Deviations(
        scan=entire,
        roi=scan.roi,
        grid=entire.volume.placement,
        shape=design.voxelised(entire),
        blur=max(blur**2 - 1 / 12, LEAST_BLUR**2) ** 0.5,  # a voxel's own width has blurred the shape already
        is_sharp=design.nominal.source == "drawing",
        reach=int(np.clip(reach, MARGIN, _FARTHEST)) // 2 * 2,  # even, so that all tiles have the same cells
        step=step_for(design.cells, MOST_POINTS),
        pits=voids.painted(voids.marked > 0),
        blanks=tuple({id(gap.mask): gap.mask for gap in scan.gaps if gap.reason == "no data"}.values()),
        limits=_limits(design, entire),
        spread=scan.work.shared("spread", partial(_in_table, design, design.nominal.spread)),
    )
    store = scan.work.by_tile("deviations", deviations, scan.shape, TILE)
    scatter, skin, names = _joined(store, design, entire)
    missing, extra = (
        find_findings(scan, design, store, scatter, skin, deviations.shape, sign) for sign in (-1, 1)
    )
    gaps = _gaps(scan, design, store, names)
    return Comparison(design, deviations.shape, skin, scatter, missing, extra, gaps, blur, edge)


def _joined(store: Store, design: Design, entire: Scan) -> tuple[Scatter, Skin, set[str]]:
    """Read each tile once, and return the surface's scatter, the surface, and the names of what they hold."""
    tiles = [found for index in range(len(store)) if (found := store[index])]
    sample = np.concatenate([np.zeros((0, 2)), *(tile["sample"] for tile in tiles)])
    voxel, is_mirrored = float(entire.spacing.max()), np.linalg.det(entire.volume.placement.steps) < 0
    scatter = Scatter.of(sample[:, 0], sample[:, 1].astype(int), design.cells, voxel)
    return scatter, Skin.of(tiles, design, voxel, is_mirrored), set().union(*tiles)


def _voids(scan: Scan, box: Box) -> Marked:
    """Return the voids in the part, marked where they meet the outside."""
    if not (scan.air.may_hold(box) and scan.part.may_hold(box) and (voids := scan[box].voids).any()):
        return None
    outer, inner = grown(box, 1, scan.shape)
    return voids, dilated(~scan.part[outer])[inner]


def _in_table(design: Design, rows: np.ndarray) -> np.ndarray:
    """Return places and lengths on the nominal shape in the table's coordinates, for every part."""
    return np.concatenate(
        [np.c_[one.position(rows[:, :3]), design.size * rows[:, 3]] for one in design.frames()]
    )


def _limits(design: Design, scan: Scan) -> np.ndarray:
    """Return the planes of the nominal shape's `limits`, as heights in voxels above each voxel's index."""
    limits, to_mesh = design.nominal.limits, scan.volume.placement.seen_from(design.frames()[0])
    slopes = limits[:, :3] @ to_mesh.steps.T
    planes = np.c_[slopes, limits[:, :3] @ to_mesh.origin + limits[:, 3]]
    return planes / np.linalg.norm(slopes, axis=1, keepdims=True)


def _gaps(scan: Scan, design: Design, store: Store, names: set[str]) -> tuple[Gap, ...]:
    """Return the places whose shape could not be judged. `names` are those of the masks in the `store`."""
    gaps = []
    for reason, name in (("fine feature", "fine"), ("beyond the references", "beyond")):
        if name in names:
            work = replace(scan.work, tile=TILE)
            regions = find_regions(work, name, partial(stored_mask, store, name), scan.shape)
            for gap in gaps_of(reason, regions, regions.sizes >= _LEAST_FEATURE):
                box = absolute(gap.box or (), scan.roi)
                gaps.append(replace(gap, box=box, mask=None if scan.source else gap.mask))
    for *place, radius in _in_table(design, design.nominal.disputed):
        middle, reach = scan.uncropped.volume.placement.index(place), radius / scan.spacing
        box = between((middle - reach).clip(0), middle + reach + 1)
        gaps.append(Gap("references disagree", reach.prod(), box))
    return tuple(gaps)
