"""Where the part's surface lies, to a fraction of a voxel."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import ndimage as ndi

from flawlight.arrays.boxes import Box, corner, grown, whole
from flawlight.arrays.filters import interpolated, smoothed
from flawlight.arrays.kernels.edges import edge_sums
from flawlight.arrays.morphology import dilated, eroded
from flawlight.arrays.surfaces import Net, surface_net
from flawlight.io.meshes.mesh import unit
from flawlight.io.placement import Placement
from flawlight.tiles.store import Arrays
from flawlight.tiles.work import TILE
from flawlight.volumes.scan.scan import Scan, ScanView

MARGIN = 12
"""Voxels around a tile that `level_set` of its `material_shares` depends on."""

_NEARBY = 1.1  # cells of 2 voxels, over which the edges' grey value is averaged: enough to span a thin wall
_LEVELS = 0.35, 0.65  # beam hardening moves an edge's grey value no further, but powder would
_SLOPE_FLOOR = 0.05**4  # the weight of a half, which is the level wherever no edge is steeper than 0.05
_QUIET = 25.0  # contrast over noise, from which noise moves an edge by under a tenth of a voxel
_SAMPLES = 60_000


@dataclass(frozen=True)
class Points:
    """Points of a surface, with their outward normals."""

    places: np.ndarray
    normals: np.ndarray

    @staticmethod
    def of(net: Net, placement: Placement) -> "Points":
        """Return the points of a net whose voxels lie at a placement."""
        return Points(placement.position(net.points), unit(-net.slopes @ np.linalg.inv(placement.steps).T))

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Points":
        if isinstance(chosen, np.ndarray) and chosen.dtype != bool:  # `take` is several times as quick
            return Points(self.places.take(chosen, axis=0), self.normals.take(chosen, axis=0))
        return Points(self.places[chosen], self.normals[chosen])


def smoothing_for(scan: Scan) -> float:
    """Return the voxels by which a scan is smoothed before its surface is found."""
    return float(np.clip(0.45 * (_QUIET / (scan.contrast_to_noise or _QUIET)) ** 0.5, 0.3, 1))


def material_shares(view: ScanView) -> np.ndarray:
    """Return the grey values on a scale from 0 in air to 1 in material, with their noise smoothed."""
    return smoothed(view.shares(), smoothing_for(view.scan), 2)


def level_set(shares: np.ndarray) -> np.ndarray:
    """Return a field that is positive in material, and zero where its edges are steepest.

    Half of the contrast would miss an edge by up to half a voxel, because beam hardening brightens rims and
    enclosed air. So the level is the mean of the shares nearby, weighted by the fourth power of their slope.
    """
    weights, totals = (smoothed(one, _NEARBY, 3) for one in edge_sums(np.ascontiguousarray(shares)))
    levels = ((totals + _SLOPE_FLOOR / 2) / (weights + _SLOPE_FLOOR)).clip(*_LEVELS)
    return shares - interpolated(levels, 2, whole(shares.shape))


def real_field(hull: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return the level set of the part alone: streaks in the air and what a mask leaves out are not in it."""
    field = level_set(shares)
    return np.where(dilated(hull, 2), field, np.minimum(field, np.float32(-0.5)))


def owned(net: Net, inner: Box) -> np.ndarray:
    """Return which cells of a net start in a box."""
    return np.all((net.cells >= corner(inner)) & (net.cells < [span.stop for span in inner]), axis=1)


@dataclass(frozen=True)
class Sample:
    """Random points of a scan's surface, in the table's coordinates. Large cavities' walls are among them."""

    points: Points
    parts: np.ndarray
    """The number of the part that each is on."""
    cells: int
    """How many points the whole surface has."""


def sample_surface(scan: Scan) -> Sample:
    """Return an even sample of the surface, in random order. The same scan always gives the same one."""
    task = partial(_sample_tile, scan, scan.volume.placement)
    store = scan.work.titled("Finding the surface").by_tile("surface-sample", task, scan.shape, TILE)
    cells = sum(int(found["count"][0]) for index in range(len(store)) if (found := store[index]))
    share, rng, rows = min(_SAMPLES * scan.parts / max(cells, 1), 1), np.random.default_rng(0), []
    for found in filter(None, (store[index] for index in range(len(store)))):
        rows.append(found["rows"][: rng.binomial(found["count"][0], share)].copy())
    table = rng.permutation(np.concatenate([np.zeros((0, 7)), *rows]))
    return Sample(Points(table[:, :3], table[:, 3:6]), table[:, 6].astype(int), cells)


def _sample_tile(scan: Scan, placement: Placement, box: Box) -> Arrays:
    outer, inner = grown(box, MARGIN, scan.shape)
    if not (scan.hull.may_hold(box) and scan.air.may_hold(outer)):
        return {}
    view = scan[outer]
    solid = view.part & ~view.voids
    if solid.all() or not solid.any():
        return {}
    field = real_field(view.part, material_shares(view))
    # Pores would outnumber the surface in a porous part, so only voids 7 voxels wide or more count.
    field[eroded(view.part, 2) & ~dilated(eroded(view.voids, 3), 5)] = 1
    net = surface_net(field)
    chosen = np.random.default_rng(corner(box)).permutation(np.flatnonzero(owned(net, inner)))
    kept, parts = chosen[: _SAMPLES * scan.parts], np.ones(view.shape, np.int32)
    points = Points.of(net, placement.shifted(corner(outer)))[kept]
    if scan.numbers:
        parts = ndi.maximum_filter(scan.numbers[outer], 4)
    rows = np.c_[points.places, points.normals, parts[tuple(net.cells[kept].T)]]
    return {"count": np.array([len(chosen)]), "rows": rows}
