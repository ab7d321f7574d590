"""Find the faint seams that every reference shows in the same place, though the nominal shape lacks them.

Where two walls all but touch, a hairline of air is left that is finer than a drawing's mesh or a mean shape.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.spatial import KDTree

from flawlight.arrays.boxes import Box, corner, grown
from flawlight.arrays.morphology import dilated
from flawlight.tiles.work import TILE
from flawlight.volumes.expected.excess import NOISE_PEAK, REACH, excesses
from flawlight.volumes.nominal.design import Design
from flawlight.volumes.scan.scan import Scan

_FEWEST = 3  # references: two can have a pore in the same place by chance
_POROUS = 0.01  # of a tile's material: with more that stands out, even three can


def shared_seams(scans: Sequence[Scan], designs: Sequence[Design]) -> np.ndarray:
    """Return their places in the nominal shape's frame. Each scan has its design, and what is expected."""
    distinct = {scan.checksum: (scan, design) for scan, design in zip(scans, designs, strict=True)}
    if len(distinct) < _FEWEST:
        return np.zeros((0, 3))
    places = []
    for scan, design in distinct.values():
        voxels = np.concatenate(scan.work.map(partial(_dim_voxels, scan), scan.extent.occupied(TILE)))
        places.append(design.frames()[0].index(scan.volume.placement.position(voxels)))
    every, reach = np.concatenate(places), 2 * scan.spacing.max() / design.size
    return every[np.all([KDTree(one).query(every)[0] <= reach for one in places], axis=0)]


def _dim_voxels(scan: Scan, box: Box) -> np.ndarray:
    """Return the voxels that are darker than the band allows, and are in no plain void."""
    outer, inner = grown(box, REACH, scan.shape)
    view = scan[outer]
    residual = view.levelled()
    is_dim = (excesses(view, residual)[0].sigmas > NOISE_PEAK) & (residual < 0) & view.part
    found = np.argwhere((is_dim & ~dilated(view.cavities, 3))[inner]) + corner(box)
    return found if len(found) < _POROUS * view.part.sum() else found[:0]
