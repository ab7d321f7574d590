"""How far a sound part's surface strays from its nominal shape, for each way that it can face.

A printed part is several times rougher where it faced down. Going by the facing finds that out, whichever way
up the part was printed or scanned.
"""

import numpy as np

from flawlight.arrays.kernels.edges import facing_of
from flawlight.arrays.robust import robust_sd
from flawlight.io.meshes.mesh import unit
from flawlight.volumes.nominal.design import Design
from flawlight.volumes.nominal.search import dot
from flawlight.volumes.nominal.surface import sample_surface
from flawlight.volumes.scan.scan import Scan

SMOOTH, ROUGHEST = 0.9, 4.0
"""The least and the most voxels by which a surface is allowed to stray. Streaks move even a smooth one."""
_FACINGS = unit(np.argwhere(np.ones((3, 3, 3))) - 1.0)
_POINTS, _FEWEST = 30_000, 100  # in all, and from which a facing has a roughness of its own
_STRAY = 3.5  # standard deviations. The blur has hidden a third of them, and what is further out is rare.
_DAMAGED = 4.0  # times the whole surface's scatter: a face that strays more is not merely rough


def find_roughness(scan: Scan, design: Design) -> np.ndarray:
    """Return by how many voxels the surface may lie further in, and further out, for each facing."""
    sample, grid, rows = design.sample or sample_surface(scan), scan.volume.placement, []
    for number in range(1, scan.parts + 1):
        places = sample.points[sample.parts == number].places[: _POINTS // scan.parts]
        nearest, normals = design.nearest(places, number)
        slopes = normals @ grid.steps.T
        heights = dot(places - nearest, normals) / np.linalg.norm(slopes, axis=1).clip(1e-30)
        rows.append(np.c_[heights, facing_of(*slopes.T)])
    heights, facings = np.concatenate(rows).T
    centre, spread = _centre_and_spread(heights)
    centres, spreads = np.full(len(_FACINGS), centre), np.full(len(_FACINGS), np.nan)
    for facing in np.flatnonzero(np.bincount(facings.astype(int)) >= _FEWEST):
        own, spreads[facing] = _centre_and_spread(heights[facings == facing])
        centres[facing] += np.clip(own - centre, -spreads[facing], spreads[facing])
    # A rare facing is on edges and in slivers, and is taken to be as rough as the roughest next to it.
    is_beside = (_FACINGS @ _FACINGS.T > 0.5) | (np.abs(_FACINGS).sum(axis=1, keepdims=True) == 0)
    beside = np.where(is_beside, np.nan_to_num(spreads, nan=spread), 0).max(axis=1)
    reach = _STRAY * np.minimum(np.where(np.isnan(spreads), beside, spreads), _DAMAGED * spread)
    return np.array([reach - centres, reach + centres]).clip(SMOOTH, ROUGHEST)


def _centre_and_spread(heights: np.ndarray) -> tuple[float, float]:
    """Return the median, and the standard deviation of a normal curve that has the same 95 % range."""
    centre = float(np.median(heights))
    apart = np.abs(heights - centre)
    return centre, float(np.quantile(apart[apart <= 5 * robust_sd(heights)], 0.95)) / 1.96
