"""Compare a part with its nominal shape: its surface, and where it has too little or too much material."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import ndimage as ndi

from flawlight.arrays.boxes import Box, between, corner, grown, whole, within
from flawlight.arrays.filters import smoothed
from flawlight.arrays.morphology import dilated, eroded, far_from, near
from flawlight.arrays.surfaces import surface_net
from flawlight.io.placement import Placement
from flawlight.tiles.bits import Packed, packed
from flawlight.tiles.fields import as_bytes
from flawlight.tiles.regions import Marked, Painter, find_regions
from flawlight.tiles.store import Arrays, Store
from flawlight.tiles.windows import Window, absolute, overlap
from flawlight.tiles.work import TILE
from flawlight.volumes.expected.band import MARGIN, Band, own_shares
from flawlight.volumes.expected.findings import EXTRA, MISSING, SOLID, Findings, find_findings
from flawlight.volumes.expected.roughness import ROUGHEST
from flawlight.volumes.expected.skin import MOST_POINTS, Skin
from flawlight.volumes.nominal.clusters import clustered, step_for
from flawlight.volumes.nominal.design import Design, Voxelised
from flawlight.volumes.nominal.surface import Points, material_shares, owned, real_field, smoothing_for
from flawlight.volumes.scan.gaps import Gap, gaps_of
from flawlight.volumes.scan.scan import Scan, ScanView

# Shares of material beyond the band: dents and haze reach the first, not the second.
_OUTLINE, _CLEAR = 0.2, 0.33
_HIDDEN_METAL, _HIDDEN_AIR = 3, 12  # voxels that the blur may take off a sharp edge, and close of a wedge
_GROSS = 0.4  # of the voxels around are clear of the band where the shape has surely changed
_NARROW = 2.5  # voxels from its walls: narrower air is a crack, and is left to the search for defects
_LEAST_FEATURE = 20  # voxels of a feature that the blur hides
_EDGE = 4  # voxels beside missing data or beyond the references, whose blur is not known


@dataclass(frozen=True)
class Comparison:
    """How the inspected box of a scan differs from its nominal shape."""

    design: Design
    shape: Voxelised
    """The nominal shape on the uncropped scan's voxels."""
    skin: Skin
    blur: float
    """The scan's, in voxels, as its surface was found."""
    findings: tuple[Findings, ...] = ()
    """The missing material, and then the extra material."""
    gaps: tuple[Gap, ...] = ()


def compare(band: Band, design: Design, roi: Box) -> tuple[Comparison, Store]:
    """Return the comparison within a box of the band's scan, and the tiles of the band's low side."""
    entire = band.scan
    work = replace(entire.work.about(roi), tile=TILE).titled("Comparing with the nominal shape")
    voids = find_regions(entire.work, "open-voids", partial(_voids, entire), entire.shape)
    task = _Comparer(
        band=band,
        roi=roi,
        grid=entire.volume.placement,
        step=step_for(design.cells, MOST_POINTS),
        pits=voids.painted(voids.marked > 0),
        limits=_limits(design, entire),
    )
    store = work.by_tile("compared", task, entire.shape)
    skin = Skin.of((one for index in range(len(store)) if "keys" in (one := store[index])), design, entire)
    scan = replace(entire if roi == whole(entire.shape) else entire.cropped(roi), work=work)
    masks = {name: Window(Packed(store, name), roi) for name in (MISSING, EXTRA, "clear", "fine", "beyond")}
    findings = tuple(
        find_findings(scan, design, masks[kind], masks["clear"], skin, band.shape, kind)
        for kind in (MISSING, EXTRA)
    )
    gaps = _disputes(design, entire)
    for reason, name in (("fine feature", "fine"), ("beyond the references", "beyond")):
        regions = find_regions(work, name, masks[name].__getitem__, scan.shape)
        for gap in gaps_of(reason, regions, regions.sizes >= _LEAST_FEATURE):
            gaps.append(
                replace(gap, box=absolute(gap.box or (), roi), mask=None if scan.source else gap.mask)
            )
    blur = float(np.hypot(max(entire.blur), smoothing_for(entire)))
    return Comparison(design, band.shape, skin, blur, findings, tuple(gaps)), store


@dataclass(frozen=True)
class _Comparer:
    """Compares one tile with the nominal shape."""

    band: Band
    roi: Box
    grid: Placement
    step: int
    """Of the clusters that the real surface is kept as."""
    pits: Painter
    """The voids that are open to the surface."""
    limits: np.ndarray
    """As `Nominal.limits`, for the indices of voxels."""

    def __call__(self, tile: Box) -> Arrays:
        scan = self.band.scan
        outer, inner = grown(tile, MARGIN, scan.shape)
        if not overlap(outer, self.roi):
            return self.band.tile(tile)
        nominal, view = self.band.shape[outer], scan[outer]
        if nominal.min() == view.part.min() == nominal.max() == view.part.max():
            return as_bytes(nominal[:1, :1, :1])
        shares, (known, beyond), low = material_shares(view), self._known(view), self.band.low(nominal, outer)
        masks = self._masks(view, nominal, low, shares)
        # Where the shape has surely changed, the part's own surface serves, so that defects still show.
        gross = masks["clear"] & (masks[MISSING] | (shares > SOLID) & view.part)
        if (
            changed := (dilated(smoothed(gross, 1.5, 2) > _GROSS, 6) if gross.any() else gross) | ~known
        ).any():
            low = self.band.low(np.where(changed, own_shares(view.part), nominal), outer)
        masks = {name: one & known for name, one in masks.items()} | {"beyond": beyond & view.part}
        found = as_bytes(low[inner]) | packed({name: one[inner] for name, one in masks.items()})
        return found | self._surface(view, shares, known, tile)

    def _masks(
        self, view: ScanView, nominal: np.ndarray, low: np.ndarray, shares: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Return by name what is missing or extra, where that is clear, and what is too fine to tell.

        A feature that is as thin as its roughness has no band to leave, so its distance from any like it
        counts.
        """
        band, smoothing, solid = self.band, smoothing_for(view.scan), view.part & ~view.voids
        middle, is_meant, haze = band.blurred(nominal, smoothing), nominal > 0.5, view.haze()
        lack = smoothed(low, smoothing, 2) - haze - shares
        surplus = np.minimum(shares, 1) - band.high(nominal, smoothing) - haze
        is_gone, is_added = (
            far_from(view.part, ROUGHEST, middle > 0.6),
            far_from(~solid, ROUGHEST, middle < 0.2),
        )
        too_little, too_much, wide = (lack > _OUTLINE) | is_gone, (surplus > _OUTLINE) | is_added, ~view.part
        if (too_little & wide).any():
            wide &= near(~near(view.part, _NARROW), _NARROW + 1)
            wide &= ~dilated(~wide & ~view.part & (lack > _CLEAR), 3)  # a crack's mouth goes with it
        return {
            MISSING: dilated(too_little & wide, 3, within=is_meant & ~view.part),
            EXTRA: dilated(too_much, 3, within=too_much | ~is_meant & (solid | (shares - middle > _OUTLINE))),
            "clear": ((lack > _CLEAR) | is_gone) & wide | (surplus > _CLEAR) | is_added,
            "fine": far_from(middle > 0.5, _HIDDEN_METAL, is_meant)
            | far_from(middle <= 0.5, _HIDDEN_AIR, ~is_meant),
        }

    def _surface(self, view: ScanView, shares: np.ndarray, known: np.ndarray, tile: Box) -> Arrays:
        """Return the tile's piece of the real surface. A closed void is no part of it."""
        field, numbers = real_field(view.part, shares), view.scan.numbers
        field[(field <= 0) & (eroded(view.part) | view.voids) & ~dilated(self.pits[view.box])] = 0.5
        net = surface_net(field)
        chosen = (
            owned(net, within(overlap(tile, self.roi) or whole((0, 0, 0)), view.box))
            & known[tuple(net.cells.T)]
        )
        own = Points.of(net, self.grid.shifted(corner(view.box)))[chosen]
        parts = ndi.maximum_filter(numbers[view.box], 5) if numbers else np.ones(view.shape, bool)
        values = np.c_[own.places, own.normals, parts[tuple(net.cells[chosen].T)]]
        return clustered(net, corner(view.box), self.step, chosen, values)

    def _known(self, view: ScanView) -> tuple[np.ndarray, np.ndarray]:
        """Return where both the scan and the shape are known, and what lies well beyond the known shape."""
        known, beyond, indices = np.ones(view.shape, bool), np.zeros(view.shape, bool), np.ogrid[view.box]
        for *slopes, offset in self.limits:
            heights = sum(slope * index for slope, index in zip(slopes, indices, strict=True)) + offset
            known &= heights > _EDGE
            beyond |= heights < -2 * _EDGE
        return known & ~dilated(view.blanks, _EDGE) if view.scan.blanks else known, beyond


def _voids(scan: Scan, box: Box) -> Marked:
    """Return the voids in the part, marked where they meet the outside."""
    if not (scan.air.may_hold(box) and scan.part.may_hold(box) and (voids := scan[box].voids).any()):
        return None
    outer, inner = grown(box, 1, scan.shape)
    return voids, dilated(~scan.part[outer])[inner]


def _limits(design: Design, scan: Scan) -> np.ndarray:
    """Return the planes of the nominal shape's `limits`, as heights in voxels above each voxel's index."""
    limits, to_mesh = design.nominal.limits, scan.volume.placement.seen_from(design.frames()[0])
    slopes = limits[:, :3] @ to_mesh.steps.T
    planes = np.c_[slopes, limits[:, :3] @ to_mesh.origin + limits[:, 3]]
    return planes / np.linalg.norm(slopes, axis=1, keepdims=True)


def _disputes(design: Design, scan: Scan) -> list[Gap]:
    gaps = []
    for frame in design.frames():
        for *place, radius in design.nominal.disputed:
            middle, reach = (
                scan.volume.placement.index(frame.position(place)),
                design.size * radius / scan.spacing,
            )
            gaps.append(
                Gap(
                    "references disagree", reach.prod(), between((middle - reach).clip(0), middle + reach + 1)
                )
            )
    return gaps
