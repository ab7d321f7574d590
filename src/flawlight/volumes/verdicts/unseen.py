"""Material that the detector cannot see into, or was never shown."""

from functools import partial

import numpy as np

from flawlight.arrays.boxes import Box, finer, grown
from flawlight.arrays.filters import cell_mean, smoothed
from flawlight.arrays.morphology import cell_all, dilated, eroded, steepness
from flawlight.tiles.regions import Marked, find_regions
from flawlight.volumes.scan.gaps import Gap, gaps_of
from flawlight.volumes.scan.levels import SMOOTHING
from flawlight.volumes.scan.scan import Scan

_LEAST_PIECE = 50  # voxels: rough skin leaves smaller crumbs beyond a mask
_LEAST_HOLE = 4  # voxels
_DEBRIS = 0.002  # of the part: less than this is loose powder, or the end of a streak
_INNER_RINGS = 7  # voxels from the axis, within which ring artefacts are as steep as an edge
_STEEP = 0.05  # of the contrast for each cell: the edge of anything a sixth as dense as the part is steeper


def beyond_the_mask(scan: Scan, designed: float) -> tuple[Gap, ...]:
    """Return the material that a user's mask leaves out, and its holes if it has more than are `designed`."""
    rest = find_regions(scan.work, "unmasked", partial(_unmasked, scan), scan.shape)
    attached = (rest.marked > 0) & (rest.sizes >= _LEAST_PIECE)
    gaps = gaps_of("masked out", rest, attached | (rest.sizes >= _DEBRIS * scan.extent.voxels))
    # A mask made by a threshold leaves out the very voids that were to be found.
    holes = find_regions(scan.work, "holes", partial(_not_part, scan), scan.shape, diagonal=False)
    enclosed = ((holes.low > 0) & (holes.high < scan.shape)).all(axis=1) & (holes.sizes >= _LEAST_HOLE)
    return gaps + (gaps_of("hole in the mask", holes, enclosed) if enclosed.sum() > designed else ())


def edges_in_the_air(scan: Scan) -> tuple[Gap, ...]:
    """Check the part that was found: return the places in the air around it that have edges of their own."""
    cells = [-(-side // 2) for side in scan.shape]
    edges = find_regions(scan.work, "edges", partial(_edges, scan, cells), cells)
    least = max(_DEBRIS * scan.extent.voxels / 8, _LEAST_PIECE)
    return gaps_of("not in the part", edges, edges.marked >= least, 2)


def _unmasked(scan: Scan, box: Box) -> Marked:
    outer, inner = grown(box, 3, scan.shape)
    close = dilated(scan.hull[outer], 2)
    return ~scan.air[box] & ~close[inner], dilated(close)[inner]


def _not_part(scan: Scan, box: Box) -> Marked:
    return ~scan.hull[box]


def _edges(scan: Scan, shape: list[int], box: Box) -> Marked:
    """Return the cells near an edge in the air, marked on the edge. Streaks are as often dark as bright."""
    outer, inner = grown(box, 6, shape)
    around = scan[finer(outer, 2, scan.shape)]
    clear = eroded(cell_all(~scan.hull[around.box]), 3)
    if not clear.any() or not scan.contrast:
        return None
    cells = cell_mean(around.grey)
    smooth = smoothed(cells, SMOOTHING)
    clear &= ~dilated(cells == scan.padding, 3) & (smooth > scan.air_level + 2 * _STEEP * scan.contrast)
    _, rows, columns = np.ogrid[outer]
    clear &= np.hypot(2 * rows - scan.axis[0], 2 * columns - scan.axis[1]) > _INNER_RINGS
    edges = clear & (steepness(smooth) > max(_STEEP * scan.contrast, 0.6 * scan.noise))
    return dilated(edges, within=clear)[inner], edges[inner]
