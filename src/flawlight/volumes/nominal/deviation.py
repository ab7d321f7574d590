"""Measure, tile by tile, how far the real surface lies from the one that the nominal shape would show."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import ndimage as ndi
from scipy.spatial import KDTree

from flawlight.arrays.boxes import Box, corner, grown
from flawlight.arrays.filters import smoothed
from flawlight.arrays.morphology import dilated, eroded
from flawlight.arrays.surfaces import Net, surface_net
from flawlight.io.placement import Placement
from flawlight.tiles.regions import Painter
from flawlight.tiles.store import Arrays
from flawlight.tiles.windows import absolute
from flawlight.tiles.work import Shared
from flawlight.volumes.nominal.clusters import clustered
from flawlight.volumes.nominal.design import Voxelised
from flawlight.volumes.nominal.scatter import facing_of
from flawlight.volumes.nominal.search import dot
from flawlight.volumes.nominal.surface import Points, level_set, material_shares, owned, real_field
from flawlight.volumes.scan.scan import Scan, ScanView

POWDER = 0.3, 0.8
"""The shares of solid metal between which a region is powder. Enclosed air is brightened to about 0.2."""

LEAST_BLUR = 0.5
"""Voxels, which even out the rays of a voxelised mesh."""

_GROSS = 4  # voxels deep in a mismatch, from which no distance is needed to tell that it is a flaw
_SLIGHT = 0.75  # voxels: a smaller deviation is never part of a finding
_BESIDE = 1.0  # voxels along a surface, within which every place has a point of its net
_FADING = 2  # voxels by which the blur shortens a sharp edge
_DIM = 0.7  # of the expected grey value: a cut 1 voxel wide leaves 0.55, and beam hardening 0.8 or more
_SAMPLED = 8  # one in this many points is kept for the scatter


class _Surface:
    """The points of a net, for asking how far other places are from it."""

    def __init__(self, points: Points, voxel: float, reach: float) -> None:
        self.points, self.voxel, self.reach = points, voxel, reach
        self.tree = KDTree(points.places, balanced_tree=False, compact_nodes=False)

    def heights(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each place's height above the surface and the normal there. Beyond the reach it is inf."""
        distances, nearest = self.tree.query(places, distance_upper_bound=self.reach)
        normals, heights = np.zeros_like(places), np.full(len(places), np.inf)
        near = self.points[nearest[is_near := np.isfinite(distances)]]
        above = dot(places[is_near] - near.places, near.normals)
        squares = np.maximum(above**2, distances[is_near] ** 2 - (_BESIDE * self.voxel) ** 2)
        heights[is_near], normals[is_near] = np.copysign(np.sqrt(squares), above), near.normals
        return heights, normals


@dataclass(frozen=True)
class _Fields:
    """The real and the nominal material in a tile and its margin."""

    shares: np.ndarray
    """The share of each voxel that the scan shows to be material."""
    real: np.ndarray
    """Positive inside the real surface."""
    nominal: np.ndarray
    """The share of each voxel that lies in the nominal shape."""
    blurred: np.ndarray
    """Those shares as this scan would show them."""
    expected: np.ndarray
    """Positive inside the surface that the nominal shape would show."""
    known: np.ndarray
    """Where both the scan and the shape are known."""
    beyond: np.ndarray
    """What lies well beyond the known shape."""

    @cached_property
    def differs(self) -> np.ndarray:
        """The voxels that lie between the two surfaces."""
        return ((self.real > 0) != (self.expected > 0)) & self.known

    @cached_property
    def gross(self) -> np.ndarray:
        """Those that lie so deep in a mismatch that they need no distance."""
        return dilated(eroded(self.differs, _GROSS), _GROSS // 2)

    def masks(self) -> dict[str, np.ndarray]:
        """Return by name what is plainly or faintly missing or extra, and what cannot be judged."""
        is_solid, is_meant = self.real > 0, self.expected > 0
        material, air = is_meant & self.known, ~is_meant & self.known
        hidden = np.where(self.nominal > 0.5, ~dilated(is_meant, _FADING), ~dilated(~is_meant, _FADING))
        return {
            "missing": self.gross & is_meant,
            "extra": self.gross & is_solid | _powder(self.shares, air),
            "fine": hidden & self.known,
            "beyond": self.beyond & is_solid,
            "faintly missing": _faint(self.shares, self.blurred, material, is_solid),
            "faintly extra": _faint(1 - self.shares, 1 - self.blurred, air, ~is_solid),
        }


@dataclass(frozen=True)
class Deviations:
    """Compares one tile of an inspected box with the nominal shape."""

    scan: Scan
    """The uncropped scan."""
    roi: Box
    grid: Placement
    shape: Voxelised
    blur: float
    """In voxels, to be given to the shape so that its grey values are like the scan's."""
    is_sharp: bool
    """Whether the shape's edges need that blur too. Those of references are as round as a scan's already."""
    reach: int
    """The voxels within which distances are measured."""
    step: int
    """Of the clusters that the real surface is kept as."""
    pits: Painter
    """The voids that are open to the surface."""
    blanks: tuple[Any, ...]
    """The masks of what the scan has no data for."""
    limits: np.ndarray
    """As `Nominal.limits`, for the indices of voxels."""
    spread: Shared
    """As `Nominal.spread`, in the table's coordinates."""

    def __call__(self, tile: Box) -> Arrays:
        outer, inner = grown(absolute(tile, self.roi), self.reach, self.scan.shape)
        nominal, view = self.shape[outer], self.scan[outer]
        if nominal.min() == view.part.min() == nominal.max() == view.part.max():
            return {}
        fields = self._fields(nominal, view)
        grid, voxel = self.grid.shifted(corner(outer)), float(self.grid.spacing.max())
        net, reach = surface_net(fields.real), self.reach * float(self.grid.spacing.min())
        actual, meant = (
            _Surface(Points.of(one, grid), voxel, reach) for one in (net, surface_net(fields.expected))
        )
        chosen = owned(net, inner) & fields.known[tuple(net.cells.T)]
        found = self._real_surface(view, net, chosen, actual, meant)
        found |= {
            name: np.packbits(mask[inner]) for name, mask in fields.masks().items() if mask[inner].any()
        }
        voxels = np.argwhere((fields.differs & ~fields.gross)[inner])
        signs = np.where(fields.real[inner][tuple(voxels.T)] > 0, 1, -1)
        return found | self._strays(voxels, signs, grid.position(voxels + corner(inner)), meant, actual)

    def _fields(self, nominal: np.ndarray, view: ScanView) -> _Fields:
        shares, blurred = material_shares(view), smoothed(nominal, self.blur, 3)
        real = real_field(view.part, shares)
        is_filled = (eroded(view.part) | view.voids) & ~dilated(self.pits[view.box])
        real[(real <= 0) & is_filled] = 0.5  # a closed void is a defect, and no part of the shape
        expected = level_set(blurred if self.is_sharp else smoothed(nominal, LEAST_BLUR, 3))
        return _Fields(shares, real, nominal, blurred, expected, *self._known(view))

    def _real_surface(
        self, view: ScanView, net: Net, chosen: np.ndarray, actual: _Surface, meant: _Surface
    ) -> Arrays:
        """Return the chosen points of the real surface with their heights, and a sample for the scatter."""
        own, numbers = actual.points[chosen], self.scan.numbers
        heights, normals = meant.heights(own.places)
        parts = ndi.maximum_filter(numbers[view.box], 5) if numbers else np.ones(view.shape, bool)
        values = np.c_[own.places, own.normals, normals, parts[tuple(net.cells[chosen].T)], heights]
        is_sampled = np.isfinite(heights) & (np.arange(len(heights)) % (_SAMPLED * self.step**2) == 0)
        sample = np.c_[heights[is_sampled], facing_of(normals[is_sampled])]
        return clustered(net, corner(view.box), self.step, chosen, values) | {"sample": sample}

    def _known(self, view: ScanView) -> tuple[np.ndarray, np.ndarray]:
        """Return where both the scan and the shape are known, and what lies well beyond the known shape."""
        known, beyond, indices = np.ones(view.shape, bool), np.zeros(view.shape, bool), np.ogrid[view.box]
        for *slopes, offset in self.limits:
            heights = sum(slope * index for slope, index in zip(slopes, indices, strict=True)) + offset
            known &= heights > _GROSS
            beyond |= heights < -2 * _GROSS
        for blank in self.blanks:
            known &= ~dilated(blank[view.box], _GROSS)
        return known, beyond

    def _strays(
        self, voxels: np.ndarray, signs: np.ndarray, places: np.ndarray, meant: _Surface, actual: _Surface
    ) -> Arrays:
        """Describe the voxels that lie between the two surfaces.

        A voxel's deviation is the sum of its distances to both. Over a dent that is the dent's depth, and in
        a break through a strut it is more than any dent in that strut could give.
        """
        (first, first_normals), (second, second_normals) = meant.heights(places), actual.heights(places)
        deviations = signs * (np.abs(first) + np.abs(second))
        kept = np.abs(deviations) > _SLIGHT * meant.voxel
        spread, least = self.spread.array, np.zeros(kept.sum())
        if len(least) and len(spread):
            ends = places.min(axis=0) - 2 * meant.reach, places.max(axis=0) + 2 * meant.reach
            near = spread[((spread[:, :3] > ends[0]) & (spread[:, :3] < ends[1])).all(axis=1)]
            nearest = KDTree(near[:, :3]).query(places[kept], distance_upper_bound=meant.reach)[1]
            least = np.append(near[:, 3], 0)[nearest]
        return {
            "voxels": voxels[kept].astype(np.int16),
            "deviations": deviations[kept].astype(np.float32),
            "facings": np.c_[facing_of(first_normals[kept]), facing_of(second_normals[kept])],
            "least": least.astype(np.float32),
        }


def _faint(
    shares: np.ndarray, expected: np.ndarray, is_meant: np.ndarray, is_there: np.ndarray
) -> np.ndarray:
    """Return where material is dimmed beneath its surface, as it is by a cut that is narrower than the blur.

    With air in place of material, that finds a thin skin across a channel.
    """
    dim = is_meant & (shares < _DIM * expected)
    return dilated(dim & eroded(dilated(is_there), 2), 2, within=dim)


def _powder(shares: np.ndarray, air: np.ndarray) -> np.ndarray:
    """Return the designed air that is between air and metal in density, over 5 voxels or more each way.

    The haze that a cone beam leaves on a flat face is thinner. So is powder in a narrow channel, which is
    found as something faint that blocks it.
    """
    filled = air & (shares > POWDER[0])
    return dilated(eroded(filled & (shares < POWDER[1]), 2), 3, within=filled)
