"""Whether a region of air belongs to the part's shape, judged by its own."""

import numpy as np
from scipy import ndimage as ndi

from flawlight.arrays.boxes import bounds, sides
from flawlight.arrays.morphology import dilated, label, near, scan_faces, squared_distances
from flawlight.tiles.visiting import Visit

VOID, PASSAGE, CHANNEL = range(3)

MARGIN = 10
"""The voxels around narrow air that show how thick the material beside it is."""

_SHORTEST_CHANNEL = 16  # voxels
_ROOMY = 2  # voxels from the material, as the middle of a gap 3 wide is: a tighter one is a crack
_ROOMY_SHARE = 0.05  # of the air must be so far from it: a tight crack widens only here and there
_THICK = 4  # voxels under the surface, which no wall or strut of a fine structure has
_THIN_LINING = 0.6  # of the material around air: a lattice also stands on something thick
_ELONGATED = 4.2  # times the radius of its largest ball: the diagonal of a round pore's box is 3.5
_WIDE_OPEN = 0.05  # the area of its mouths over that of its lining: pores that are linked have fewer ways out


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


def kind_of_narrow_air(shape: tuple[int, ...], gap: Visit) -> list[int]:
    """Return what narrow air that meets the outside is. The visit's surroundings are that outside.

    A `CHANNEL` is a long, even tube with two small mouths. A `PASSAGE` is probably designed too, but may be
    a defect. The rest is `VOID`.
    """
    region, meets_outside = gap.mask, gap.mask & dilated(gap.surroundings)
    mouths = label(meets_outside | (region & scan_faces(gap.box, shape, 1)))[1]
    width = max((sides(mouth).max() for mouth in mouths), default=0)
    is_long = np.linalg.norm(sides(bounds(region))) >= max(4 * width, _SHORTEST_CHANNEL / gap.step)
    if len(mouths) > 1 and is_long and _is_even_tube(region, width):
        return [CHANNEL]
    return [PASSAGE if gap.step == 1 and _is_passage(region, gap.surroundings, meets_outside) else VOID]


def _is_passage(region: np.ndarray, outside: np.ndarray, mouths: np.ndarray) -> bool:
    """Return whether air is wider than a crack, longer than a pore, and wide open to the outside.

    It must also be slender, as the neck of a bore and the root of a slot are, or lie among walls and struts.
    """
    material = ~(region | outside)
    room = np.sqrt(squared_distances(material, 2 * _THICK), dtype=np.float32)
    lining, radius = dilated(region) & material, room[region].max()
    length = np.linalg.norm(sides(bounds(region)))
    if mouths.sum() < _WIDE_OPEN * lining.sum() or length < _ELONGATED * radius:
        return False
    if (room[region] >= _ROOMY).mean() < _ROOMY_SHARE:
        return False
    if region.sum() < np.pi * radius**2 * length:
        return True
    thin = lining & ~near(~near(~material, _THICK), _THICK + 1)
    return bool(thin.sum() > _THIN_LINING * lining.sum())


def _is_even_tube(region: np.ndarray, width: int) -> bool:
    """Return whether a region is as full everywhere as a tube is. A chain of pores or a crack is not."""
    window = 2 * width + 1
    fullness = ndi.uniform_filter(region.astype(np.float32), window, mode="constant")[region] * window**3
    typical, fullest = np.quantile(fullness, [0.35, 1.0])
    return bool(fullest < 1.5 * typical and fullest < 1.3 * window * width**2)
