"""The mean shape of reference scans that show the same part."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
from scipy import ndimage as ndi

from flawlight.arrays.boxes import Box, between, corner, grown, sides, whole
from flawlight.arrays.morphology import dilated, eroded
from flawlight.arrays.surfaces import surface_net
from flawlight.io.meshes.mesh import Mesh
from flawlight.io.placement import Placement
from flawlight.stats.calling import CALL
from flawlight.tiles.store import Arrays
from flawlight.tiles.windows import overlap
from flawlight.tiles.work import TILE, Work
from flawlight.volumes.expected.expect import expect
from flawlight.volumes.nominal.clusters import clustered, joined_mesh, step_for
from flawlight.volumes.nominal.design import Design, place, with_design
from flawlight.volumes.nominal.shape import Nominal
from flawlight.volumes.nominal.surface import MARGIN, material_shares, owned, real_field, sample_surface
from flawlight.volumes.scan.scan import Scan

_MOST_POINTS = 1_000_000  # in the mean shape, which then takes 36 MB of a model's file
_MOST_SCANS = 9  # that are averaged: more would leave the mean's roughness hardly lower
_SAME = 0.9  # of the first scan's surface must be in each other scan, which leaves room for a flaw
_SAME_VOLUME = 1.2  # the greatest ratio between two whole parts that are tried as the same
_PAD = 2  # voxels of air around the first scan, which close the mesh where the part is cut
_Source = tuple[Scan, Placement]
"""A scan, and the map from the indices of the common grid to its own."""


def mean_shape(scans: Sequence[Scan], work: Work) -> Nominal | None:
    """Return the nominal shape that references give, or None unless they are two or more of one part.

    Each place is what most of the scans have there, so a defect in one of them does not become design.
    """
    scans = list({scan.checksum: scan for scan in scans}.values())
    if len(scans) < 2 or not all(scan.contrast and scan.air_in_view for scan in scans):
        return None
    first, is_cut = scans[0], any(scan.extent.cut_faces.any() for scan in scans)
    volumes = [scan.extent.voxels * scan.spacing.prod() for scan in scans]
    is_metric = {bool(scan.volume.spacing) for scan in scans}
    if len(is_metric) > 1 or (not is_cut and max(volumes) > _SAME_VOLUME * min(volumes)):
        return None
    grid = first.volume.placement.shifted([-_PAD] * 3)
    sources = [(first, grid.seen_from(first.volume.placement))]
    if not (alone := _shape_of(sources, grid, work.under("first"))):
        return None
    for scan in scans[1:]:
        design = place(alone, scan)
        if not design.matches or design.alignments[0].share < _SAME:
            return None
        frame = design.frames(fitted=False)[0]
        sources.append((scan, grid.seen_from(frame.inverse).seen_from(scan.volume.placement)))
    mean = _shape_of(sources[:_MOST_SCANS], grid, work.under("mean"))
    return replace(mean, disputed=_disputes(scan, design)) if mean and len(scans) == 2 else mean


def _disputes(scan: Scan, design: Design) -> np.ndarray:
    """Return as `Nominal.disputed` where the second of two references differs from the first."""
    comparison, to_first = expect(with_design(scan, design), design, compared=True)[1], design.frames()[0]
    rows = []
    for found in comparison.findings if comparison else ():
        called = found.table.filter(pl.col("probability") >= CALL, pl.col("excuse").is_null())[
            "row"
        ].to_numpy()
        low, high = found.regions.low[called], found.regions.high[called]
        middles = to_first.index(scan.volume.placement.position((low + high - 1) / 2))
        rows.append(np.c_[middles, np.linalg.norm((high - low) * scan.spacing, axis=1) / 2])
    return np.concatenate(rows)


def _shape_of(sources: list[_Source], grid: Placement, work: Work) -> Nominal | None:
    first = sources[0][0]
    shape, step = (
        tuple(side + 2 * _PAD for side in first.shape),
        step_for(sample_surface(first).cells, _MOST_POINTS),
    )
    task = partial(_tile, sources, shape, step)
    store = work.titled("Averaging the references").by_tile("shape", task, shape, TILE)
    filled = [index for index in range(len(store)) if store[index]]
    if not filled:
        return None
    mesh = joined_mesh(store[index] for index in filled)[0]
    faces = mesh.faces if np.linalg.det(grid.steps) > 0 else mesh.faces[:, ::-1]
    limits = np.concatenate(
        [_cut_planes(scan, grid.inverse.seen_from(to_own.inverse)) for scan, to_own in sources]
    )
    mesh = Mesh.of(grid.position(mesh.vertices).astype(np.float32), faces)
    return Nominal("the references", "references", mesh, 1.0, limits)


def _cut_planes(scan: Scan, to_own: Placement) -> np.ndarray:
    """Return the faces of a scan that cut its part, as `Nominal.limits`."""
    planes = np.c_[to_own.steps.T, to_own.origin]
    return np.array([planes, np.c_[np.zeros((3, 3)), np.subtract(scan.shape, 1)] - planes])[
        scan.extent.cut_faces
    ]


def _tile(sources: list[_Source], shape: tuple[int, ...], step: int, box: Box) -> Arrays:
    outer, inner = grown(box, MARGIN, shape)
    fields, voids = map(np.array, zip(*(_resampled(*source, outer) for source in sources), strict=True))
    fields[voids & (fields.max(axis=0) > 0) & eroded(np.any(voids, axis=0) | np.all(fields > 0, axis=0))] = (
        0.5
    )
    net = surface_net(np.median(fields, axis=0))
    chosen = owned(net, inner)
    if not chosen.any():
        return {}
    return clustered(net, corner(outer), step, chosen, net.points[chosen] + corner(outer))


def _resampled(scan: Scan, to_own: Placement, box: Box) -> tuple[np.ndarray, np.ndarray]:
    """Return a scan's level set and its voids on a box of the common grid. Beyond the scan there is air."""
    low, high = to_own.around(np.array([corner(box), corner(box) + sides(box)]))
    # An even corner gives every tile the same level set, without which the mesh would not close at the seams.
    own = overlap(between(low // 2 * 2, high + 2), whole(scan.shape))
    if not own or min(sides(own)) < 2 or not scan.part.may_hold(own):
        return np.full(sides(box), -0.5, np.float32), np.zeros(sides(box), bool)
    view = scan[own]
    field = real_field(view.part, material_shares(view)).clip(-0.5, 0.5)
    resample = partial(
        ndi.affine_transform,
        matrix=to_own.steps.T,
        offset=to_own.position(corner(box)) - corner(own),
        output_shape=tuple(sides(box)),
    )
    voids = dilated(view.voids) & view.part
    return resample(field, order=1, cval=-0.5), resample(voids, order=0) if voids.any() else np.zeros(
        sides(box), bool
    )
