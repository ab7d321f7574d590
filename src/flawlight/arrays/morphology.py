"""Growing, shrinking and labelling masks. Neighbours are the 26 voxels around one."""

from collections.abc import Sequence

import numpy as np

from flawlight.arrays.boxes import Box, between, sides
from flawlight.arrays.filters import cell_mean
from flawlight.arrays.kernels import filters, runs


def dilated(mask: np.ndarray, times: int = 1, within: np.ndarray | None = None) -> np.ndarray:
    """Grow a mask by its 26 neighbours, never leaving `within`. Far faster than SciPy's general routine."""
    mask, spare = np.array(mask, bool, order="C"), np.empty(mask.shape, bool)
    z, y, x = mask.shape
    for shape in [(1, z, y * x), (z, y, x), (z * y, x, 1)][z == 1 :] * times * bool(mask.any()):
        filters.spread_along(mask.view(np.uint8).reshape(shape), spare.view(np.uint8).reshape(shape))
        mask, spare = spare, mask
        if within is not None:
            mask &= within
    return mask


def eroded(mask: np.ndarray, times: int = 1) -> np.ndarray:
    """Shrink a mask. The volume's faces do not eat into it."""
    return ~dilated(~mask, times)


def closed(mask: np.ndarray, times: int) -> np.ndarray:
    """Fill the gaps in a mask that are at most twice `times` voxels wide."""
    return eroded(dilated(mask, times), times)


def cell_all(mask: np.ndarray) -> np.ndarray:
    """Halve each side, keeping the cells whose 8 voxels are all set."""
    return cell_mean(mask) == 1


def cells_to_voxels(cells: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Return a mask of 2x2x2 cells as a mask of their voxels, cut to `shape`."""
    doubled = (cells.astype(np.uint16) * np.uint16(0x0101)).view(bool)
    return doubled.repeat(2, axis=1).repeat(2, axis=0)[: shape[0], : shape[1], : shape[2]]


def label(mask: np.ndarray, diagonal: bool = True) -> tuple[np.ndarray, list[Box]]:
    """Return SciPy's `label` and `find_objects` of a mask, but quickly where the mask is simple."""
    (found, table), labels = _described(mask, diagonal), np.zeros(mask.shape, np.int32)
    runs.paint(found, np.arange(1, len(table) + 1, dtype=np.int32), labels, np.zeros(3, int), 1)
    return labels, [between(row[:3], row[3:6]) for row in table.tolist()]


def places_of(mask: np.ndarray) -> np.ndarray:
    """Return NumPy's `argwhere` of a mask, several times as quickly."""
    return np.transpose(np.unravel_index(np.flatnonzero(mask), mask.shape))


def pieces_of(mask: np.ndarray) -> list[tuple[Box, np.ndarray]]:
    """Return the box and the first voxel of each connected piece of a mask."""
    return [(between(row[:3], row[3:6]), row[6:9]) for row in _described(mask, True)[1]]


def _described(mask: np.ndarray, diagonal: bool) -> tuple[np.ndarray, np.ndarray]:
    found = runs.find_runs(np.ascontiguousarray(mask).view(np.uint8))
    return found, runs.describe(found, runs.label_runs(found, int(diagonal)), np.zeros((0, 0, 0), np.uint8))


def squared_distances(mask: np.ndarray, reach: int) -> np.ndarray:
    """Return each voxel's squared distance to the mask. Distances beyond `reach` count as `reach`."""
    return filters.nearest_squares(np.ascontiguousarray(mask).view(np.uint8), reach)


def near(mask: np.ndarray, distance: float) -> np.ndarray:
    """Return the voxels that are within `distance` of the mask."""
    return squared_distances(mask, int(distance) + 1) <= distance**2


def far_from(mask: np.ndarray, distance: float, among: np.ndarray) -> np.ndarray:
    """Return those voxels `among` some that are not `near` the mask. `distance` is 2 voxels or more."""
    left = among & ~dilated(mask)
    return left & ~near(mask, distance) if left.any() else left


def steepness(values: np.ndarray) -> np.ndarray:
    """Return the length of the gradient, by central differences."""
    return filters.gradient_length(np.ascontiguousarray(values, np.float32))


def scan_faces(box: Box, shape: tuple[int, ...], depth: int) -> np.ndarray:
    """Return the voxels of a box that are within `depth` of a face of the scan."""
    faces = np.zeros(sides(box), bool)
    for axis, (span, side) in enumerate(zip(box, shape, strict=True)):
        places = np.arange(span.start, span.stop, span.step)
        np.moveaxis(faces, axis, 0)[(places < depth) | (places + (span.step or 1) > side - depth)] = True
    return faces
