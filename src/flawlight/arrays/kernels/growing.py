"""Grow a patch of a mesh's triangles that lie on a plane, a cylinder or a sphere."""

import numpy as np
from numba import njit


@njit(nogil=True, cache=True)
def grown_patch(
    vertices: np.ndarray,
    faces: np.ndarray,
    normals: np.ndarray,
    neighbours: np.ndarray,
    is_sliver: np.ndarray,
    start: int,
    form: tuple[int, np.ndarray, np.ndarray, float],
    limits: tuple[float, float, float],
    most: int,
) -> np.ndarray:
    """Return the triangles on a form that are joined to one of them with no crease, nearest first.

    Args:
        vertices: The mesh's.
        faces: Its triangles.
        normals: Theirs.
        neighbours: The triangle across each edge of each, or -1.
        is_sliver: Which are too small for their normals to be heeded.
        start: The first triangle. If it is not on the form, there is none.
        form: 0, 1 or 2 for a plane, a cylinder or a sphere, then its centre, its axis and its signed radius.
        limits: How far a corner may lie from the form, the least cosine between a triangle and the form, and
            the least between two neighbours.
        most: How many triangles are enough.
    """
    kind, centre, axis, radius = form
    tolerance, least_cosine, crease = limits
    is_met, queue, arm = np.zeros(len(faces), np.bool_), np.empty(len(faces), np.int64), np.empty(3)
    is_met[start], queue[0], head, tail, count = True, start, 0, 1, 0
    while head < tail and count < most:
        own, head, furthest, cosine = queue[head], head + 1, 0.0, 0.0
        for corner in faces[own]:
            for k in range(3):
                arm[k] = vertices[corner, k] - centre[k]
            along = _dot(arm, axis)
            if kind == 0:
                furthest, cosine = max(furthest, abs(along)), _dot(normals[own], axis)
                continue
            for k in range(3 if kind == 1 else 0):
                arm[k] -= along * axis[k]
            length = np.sqrt(_dot(arm, arm)) + 1e-30
            furthest = max(furthest, abs(length - abs(radius)))
            cosine += np.sign(radius) * _dot(normals[own], arm) / length / 3
        if furthest < tolerance and (cosine > least_cosine or is_sliver[own]):
            queue[count], count = own, count + 1
            for other in neighbours[own]:
                if other < 0 or is_met[other]:
                    continue
                if is_sliver[own] or is_sliver[other] or _dot(normals[own], normals[other]) > crease:
                    is_met[other], queue[tail], tail = True, other, tail + 1
    return queue[:count].copy()


@njit(nogil=True, cache=True, inline="always")
def _dot(one: np.ndarray, other: np.ndarray) -> float:
    return one[0] * other[0] + one[1] * other[1] + one[2] * other[2]
