"""Where a grid of voxels lies in space."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Placement:
    """The map from a voxel's (z, y, x) index to its (z, y, x) position, on the axes that ITK and DICOM use.

    Examples:
        >>> mirrored = Placement(np.diag([2.0, 2.0, -2.0]), np.array([0.0, 0.0, 10.0]))
        >>> mirrored.position([1, 0, 3]).tolist(), mirrored.index([2, 0, 4]).tolist()
        ([2.0, 0.0, 4.0], [1.0, 0.0, 3.0])
    """

    steps: np.ndarray
    """A row for each axis of the array: the move from one voxel to the next along it."""
    origin: np.ndarray
    """The position of the first voxel's centre."""
    units: tuple[str, ...] | None = None
    """The unit of each coordinate, if a header names them."""

    @staticmethod
    def from_xyz(steps: Any, origin: Any, units: Sequence[str] | None = None) -> "Placement":
        """Return the placement that a header gives with x first, as most formats do.

        Args:
            steps: The (x, y, z) move from one voxel to the next, along each axis of the file from the
                fastest.
            origin: The (x, y, z) of the first voxel's centre.
            units: The units of x, y and z, if the header names them.
        """
        named = tuple(units[::-1]) if units else None
        return Placement(np.array(steps, float)[::-1, ::-1], np.array(origin, float)[::-1], named)

    @property
    def spacing(self) -> np.ndarray:
        """The distance between voxel centres along each axis of the array."""
        return np.linalg.norm(self.steps, axis=1)

    @property
    def direction(self) -> np.ndarray:
        """A row for each axis of the array: the unit vector along it."""
        return self.steps / self.spacing[:, None]

    def position(self, indices: Any) -> np.ndarray:
        """Return the (z, y, x) positions of one or more (z, y, x) voxel indices."""
        return np.asarray(indices) @ self.steps + self.origin

    def index(self, positions: Any) -> np.ndarray:
        """Return the (z, y, x) voxel indices of one or more (z, y, x) positions, without rounding."""
        return (np.asarray(positions) - self.origin) @ np.linalg.inv(self.steps)

    def shifted(self, first: Any) -> "Placement":
        """Return the placement of the same grid, counted from the voxel at the index `first`."""
        return replace(self, origin=self.position(first))

    def seen_from(self, other: "Placement") -> "Placement":
        """Return the map from this grid's indices to another's."""
        return Placement(self.steps @ np.linalg.inv(other.steps), other.index(self.origin))

    def around(self, ends: np.ndarray) -> np.ndarray:
        """Return the least and greatest position in a box, from its least and greatest index.

        The ends may be infinite.
        """
        moves = np.where(self.steps != 0, ends[:, :, None], 0) * self.steps
        return np.array([moves.min(axis=0).sum(axis=0), moves.max(axis=0).sum(axis=0)]) + self.origin

    @property
    def inverse(self) -> "Placement":
        """The map from positions to indices."""
        return Placement(np.linalg.inv(self.steps), self.index(np.zeros(3)))

    @cached_property
    def names(self) -> str:
        """For each axis of the array, the name of the nearest axis of space."""
        nearness = np.abs(self.direction)
        order = max(itertools.permutations(range(3)), key=lambda one: nearness[range(3), one].sum())
        return "".join("zyx"[axis] for axis in order)

    def along_axes(self, positions: Any) -> np.ndarray:
        """Return positions as distances along the array's axes, for pictures that are drawn on its grid.

        Unless the grid is oblique, these are the positions' own coordinates, in the order of `names`.
        """
        signs = np.sign(self.direction[range(3), ["zyx".index(name) for name in self.names]])
        return np.asarray(positions) @ self.direction.T * signs

    def as_json(self) -> dict[str, Any]:
        """Return the placement as lists that JSON can hold."""
        return {"steps": self.steps.tolist(), "origin": self.origin.tolist(), "units": self.units}

    @staticmethod
    def from_json(entry: dict[str, Any]) -> "Placement":
        """Return the placement that `as_json` described."""
        steps, origin = np.array(entry["steps"], float), np.array(entry["origin"], float)
        return Placement(steps.reshape(3, 3), origin.reshape(3), entry["units"] and tuple(entry["units"]))
