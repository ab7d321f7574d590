"""Lay a part on its drawing by its datums, each of which locks only the freedoms that are left."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from flawlight.volumes.expected.gauging import Gauged
from flawlight.volumes.nominal.alignment import as_placement
from flawlight.volumes.nominal.poses import moved, pose_of
from flawlight.volumes.nominal.search import dot
from flawlight.volumes.nominal.surface import Points

_ROUNDS = 4  # each squares the angle that is left, which starts at a few degrees
_LOCKED = 0.02  # a motion that moves a face by less than this share of itself is one that the face allows


def offsets(face: Gauged, pose: np.ndarray) -> np.ndarray:
    """Return how far a real face lies from each of its marks, under a `pose` from the table to the drawing."""
    return -dot(face.real.moved(as_placement(pose)).from_core(face.marks.places), face.marks.normals)


class DatumFrame:
    """The pose in which a part's datums lie where they are drawn.

    Args:
        datums: The measured faces, in their order.
        best: The best fit, as a rigid 4x4 matrix from the table's places to the drawing's.
        surface: Points all over the drawing, by which the best fit settles what the datums leave free.
    """

    def __init__(self, datums: Sequence[Gauged], best: np.ndarray, surface: Points) -> None:
        self._middle, self._radius = surface.places.mean(axis=0), np.sqrt(surface.places.var(axis=0).sum())
        self._datums, self._gains = datums, self._solved([*(one.marks for one in datums), surface])
        self.pose = best
        """The 4x4 matrix from the table's places to the drawing's."""
        for _ in range(_ROUNDS):
            drift = moved(self.pose @ np.linalg.inv(best), surface).places - surface.places
            gaps = [*(offsets(one, self.pose) for one in datums), dot(drift, surface.normals)]
            step = self._gains @ np.concatenate(gaps)
            turn = Rotation.from_rotvec(step[:3] / self._radius).as_matrix()
            self.pose = pose_of(turn, self._middle, self._middle + step[3:]) @ self.pose

    def doubt_at(self, marks: Points, doubts: Sequence[float]) -> float:
        """Return the most by which the datums' own `doubts`, at each of their marks, move some other `marks`."""
        each = np.repeat(doubts, [len(one.marks) for one in self._datums]) if doubts else np.zeros(0)
        return float(np.linalg.norm(self._effects(marks) @ self._gains[:, : len(each)] * each, axis=1).max())

    def _effects(self, marks: Points) -> np.ndarray:
        return np.c_[np.cross(marks.places - self._middle, marks.normals) / self._radius, marks.normals]

    def _solved(self, stages: Sequence[Points]) -> np.ndarray:
        """Return the matrix from the gaps at all the stages' marks to the motion that closes them in order."""
        gains, free, start = np.zeros((6, sum(map(len, stages)))), np.eye(6), 0
        for marks in stages:
            if not free.size:
                break
            effects = self._effects(marks)
            squares, motions = np.linalg.eigh((effects @ free).T @ (effects @ free) / len(marks))
            is_locked = squares > _LOCKED**2
            locked, free = free @ motions[:, is_locked], free @ motions[:, ~is_locked]
            closing = -locked @ np.linalg.pinv(effects @ locked)
            gains += closing @ effects @ gains
            gains[:, start : start + len(marks)] += closing
            start += len(marks)
        return gains
