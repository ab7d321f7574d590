"""Whether a region of air belongs to the part's shape, judged by its own."""

import numpy as np
from scipy import ndimage as ndi

from flawlight.arrays.boxes import bounds, sides
from flawlight.arrays.morphology import dilated, label, scan_faces
from flawlight.tiles.visiting import Visit


def is_open_air(shape: tuple[int, ...], air: Visit) -> list[bool]:
    """Return whether air is outside the part, and not a void that the scan's face happens to cut."""
    region, low = air.mask, [span.start == 0 for span in air.box]
    touched = [axis for axis in range(3) if low[axis] or air.box[axis].stop == shape[axis]]
    # A flat or convex part leaves at most a tetrahedron in a corner, a sixth of its box. A pore leaves half.
    if len(touched) == 3 and region.mean() < 0.3:
        return [True]
    for axis in touched:  # a bore keeps its cross-section for most of its depth; a pore does not
        areas = np.moveaxis(region, axis, 0).sum(axis=(1, 2))[:: 1 if low[axis] else -1]
        shaft = areas[: int(0.85 * len(areas))]
        if len(areas) >= 8 and shaft.min() > 0.75 * shaft.max():
            return [True]
    return [False]


def is_channel(shape: tuple[int, ...], gap: Visit) -> list[bool]:
    """Return whether narrow air is a channel: a long tube with two small mouths to the outside."""
    region = gap.mask
    mouths = label(region & (dilated(gap.surroundings) | scan_faces(gap.box, shape, 1)))[1]
    if len(mouths) < 2:
        return [False]
    width = max(sides(mouth).max() for mouth in mouths)
    return [bool(np.linalg.norm(sides(bounds(region))) >= 4 * width) and _is_even_tube(region, width)]


def _is_even_tube(region: np.ndarray, width: int) -> bool:
    """Return whether a region is as full everywhere as a tube is. A chain of pores or a crack is not."""
    window = 2 * width + 1
    fullness = ndi.uniform_filter(region.astype(np.float32), window, mode="constant")[region] * window**3
    typical, fullest = np.quantile(fullness, [0.35, 1.0])
    return bool(fullest < 1.5 * typical and fullest < 1.3 * window * width**2)
