"""The surface on which a field crosses zero, as a net of points and quadrilaterals."""

import itertools
from dataclasses import dataclass

import numpy as np

from flawlight.arrays.morphology import places_of

_CORNERS = np.array(list(itertools.product((0, 1), repeat=3)))
_EDGES = np.array([(a, a | bit) for bit in (4, 2, 1) for a in range(8) if not a & bit])


@dataclass(frozen=True)
class Net:
    """A point in each cell of 2x2x2 voxels that the surface runs through."""

    cells: np.ndarray
    """The first voxel of each cell, in raster order."""
    points: np.ndarray
    """The mean of the places where the surface cuts the cell's edges, in voxels."""
    slopes: np.ndarray
    """The field's gradient in the cell, which points inwards."""
    inside: np.ndarray
    """Whether the field is positive at each of the cell's 8 corners."""
    shape: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.cells)

    def triangles(self, chosen: np.ndarray) -> np.ndarray:
        """Return the outward faces around each cut edge that starts at the first voxel of a `chosen` cell."""
        strides = np.array([self.shape[1] * self.shape[2], self.shape[2], 1])
        numbers, quads = self.cells @ strides, []
        for axis, bit in enumerate((4, 2, 1)):
            others = [(axis + 1) % 3, (axis + 2) % 3]
            is_cut = chosen & (self.inside[:, 0] != self.inside[:, bit]) & self.cells[:, others].all(axis=1)
            first, second = strides[others]
            around = numbers.searchsorted(numbers[is_cut, None] - [0, first, first + second, second])
            quads.append(np.where(self.inside[is_cut, :1], around, around[:, ::-1]))
        return np.concatenate(quads)[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)


def surface_net(field: np.ndarray) -> Net:
    """Return the surface around the voxels where a field is positive, to a fraction of a voxel.

    >>> net = surface_net(np.broadcast_to(1.25 - np.arange(3.0), (2, 2, 3)))
    >>> net.points.tolist(), net.slopes.tolist()
    ([[0.5, 0.5, 1.25]], [[0.0, 0.0, -1.0]])
    """
    count = (field > 0).view(np.uint8)
    count = count[1:] + count[:-1]
    count = count[:, 1:] + count[:, :-1]
    count = count[..., 1:] + count[..., :-1]
    cells = places_of((count & 7) > 0)
    strides = np.array([field.shape[1] * field.shape[2], field.shape[2], 1])
    values = field.ravel()[(cells @ strides)[:, None] + _CORNERS @ strides]
    near, far = values[:, _EDGES[:, 0]], values[:, _EDGES[:, 1]]
    is_cut = (near > 0) != (far > 0)
    along = np.divide(near, near - far, out=np.zeros_like(near), where=is_cut)
    starts, steps = _CORNERS[_EDGES[:, 0]].astype(np.float32), np.eye(3, dtype=np.float32).repeat(4, axis=0)
    points = cells + (is_cut @ starts + along @ steps) / is_cut.sum(axis=1, keepdims=True)
    return Net(cells, points, (far - near) @ steps / 4, values > 0, field.shape)
