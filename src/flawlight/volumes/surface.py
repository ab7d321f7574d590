"""Where the part is: which air is outside it or in a channel, and which is a void within it."""

import numpy as np
from scipy import ndimage as ndi

from flawlight.volumes.grid import (
    NEIGHBOURS,
    Box,
    cell_all,
    cells_to_voxels,
    dilated,
    eroded,
    grown,
    sides,
)

_SKIN = 3  # voxels: a narrow dent no deeper than this is rough skin, not a crack


def find_part(air: np.ndarray) -> np.ndarray:
    """The part with its voids and cracks filled in, given the voxels that are as dark as air."""
    cells = cell_all(air)
    # Gaps under about 5 voxels wide are cut, so that a crack does not lead the outside into the part.
    wide = ndi.grey_opening(cells, size=2, mode="nearest")
    regions, _ = ndi.label(wide)
    open_air = [False] + [
        _is_open_air(regions[box] == index, box, wide.shape)
        for index, box in enumerate(ndi.find_objects(regions), 1)
    ]
    outside = dilated(cells_to_voxels(np.array(open_air)[regions], air.shape) & air, _SKIN, within=air)
    outside |= _along_faces(outside, air)
    outside |= _channels(air & ~outside, outside)
    return _without_debris(~outside)


def _is_open_air(region: np.ndarray, box: Box, shape: tuple[int, ...]) -> bool:
    """Tell the air around the part from a void that the scan's face happens to cut."""
    low = [span.start == 0 for span in box]
    high = [span.stop == side for span, side in zip(box, shape, strict=True)]
    if any(a and b for a, b in zip(low, high, strict=True)):
        return True
    touched = [axis for axis in range(3) if low[axis] or high[axis]]
    # A flat or convex part leaves at most a tetrahedron in a corner, a sixth of its box. A pore leaves half.
    if len(touched) == 3 and region.mean() < 0.3:
        return True
    for axis in touched:  # a bore keeps its cross-section for most of its depth; a pore does not
        areas = np.moveaxis(region, axis, 0).sum(axis=(1, 2))[:: 1 if low[axis] else -1]
        shaft = areas[: int(0.85 * len(areas))]
        if len(areas) >= 8 and shaft.min() > 0.75 * shaft.max():
            return True
    return False


def _along_faces(outside: np.ndarray, air: np.ndarray) -> np.ndarray:
    """Where the surface leaves the scan at a glancing angle, the outside tapers to a long, thin wedge."""
    shell = air.copy()
    shell[3:-3, 3:-3, 3:-3] = False
    regions, count = ndi.label(shell, NEIGHBOURS)
    reached = np.zeros(count + 1, bool)
    reached[regions[shell & outside]] = True
    return reached[regions]


def _channels(voids: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """Voids that are long tubes with two small mouths: narrow or bent channels."""
    result = np.zeros_like(voids)
    regions, _ = ndi.label(voids, NEIGHBOURS)
    for index, tight in enumerate(ndi.find_objects(regions), 1):
        length = float(np.linalg.norm(sides(tight)))
        if length < 16:
            continue
        box, _ = grown(tight, 1, voids.shape)
        region, beyond = regions[box] == index, dilated(outside[box])
        for axis, side in enumerate(voids.shape):
            faces = np.moveaxis(beyond, axis, 0)
            faces[0] |= tight[axis].start == 0
            faces[-1] |= tight[axis].stop == side
        mouths, count = ndi.label(region & beyond, NEIGHBOURS)
        if count < 2:
            continue
        width = max(sides(mouth).max() for mouth in ndi.find_objects(mouths))
        if length >= 4 * width and _is_even_tube(region, width):
            result[box] |= region
    return result


def _is_even_tube(region: np.ndarray, width: int) -> bool:
    """A chain of pores bulges, and a crack is a sheet: both have places much fuller than a tube's."""
    window = 2 * width + 1
    fullness = ndi.uniform_filter(region.astype(np.float32), window, mode="constant")[region] * window**3
    typical, fullest = np.quantile(fullness, [0.35, 1.0])
    return bool(fullest < 1.5 * typical and fullest < 1.3 * window * width**2)


def _without_debris(part: np.ndarray) -> np.ndarray:
    """Drop loose specks, and bright streaks in the air."""
    bodies, count = ndi.label(part)
    if count < 2:
        return part
    sizes = np.bincount(bodies[eroded(part)], minlength=count + 1)
    keep = sizes >= min(500, 0.02 * sizes.max())
    keep[0] = False
    return keep[bodies]
