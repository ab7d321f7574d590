"""A starting pose, as the user gives it."""

import json
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from flawlight.errors import InputError
from flawlight.io.failures import expecting

GivenPose = str | os.PathLike[str] | np.ndarray | list | tuple

XYZ = np.ix_([2, 1, 0, 3], [2, 1, 0, 3])
"""Turns a 4x4 matrix for (z, y, x) into the one for (x, y, z), and back."""

_ROUNDING = 0.05  # by which a typed rotation may miss being one


def as_pose(given: GivenPose) -> np.ndarray:
    """Return a rotation, or a whole 4x4 pose, from the table's (z, y, x) to the nominal shape's.

    Args:
        given: Degrees about x, y and z in turn, a matrix for (x, y, z), either of those as text, or the
            `summary.json` of a part that lay the same way.

    Raises:
        InputError: If it is none of those.

    >>> as_pose("0, 0, 90").round().astype(int).tolist()
    [[1, 0, 0], [0, 0, 1], [0, -1, 0]]
    """
    values: Any = given
    if isinstance(given, str | os.PathLike) and str(given).lower().endswith(".json"):
        with expecting(given, "the alignment"):
            values = json.loads(Path(given).read_bytes())["alignment"]["matrix"]
    elif isinstance(given, str):
        values = re.findall(r"[^][\s,;°]+", given)
    try:
        numbers = np.array(values, float).ravel()
    except (TypeError, ValueError):
        numbers = np.zeros(0)
    if len(numbers) not in (3, 16) or not np.isfinite(numbers).all():
        raise InputError(
            "a pose is three angles in degrees about x, y and z, such as 0,0,90, or the 16 numbers of a "
            f"matrix, or an earlier summary.json; {given!r} is none of those"
        )
    if len(numbers) == 3:
        return Rotation.from_euler("xyz", numbers, degrees=True).as_matrix()[::-1, ::-1]
    pose = numbers.reshape(4, 4)[XYZ]
    turn = pose[:3, :3]
    if np.abs(turn @ turn.T - np.eye(3)).max() > _ROUNDING or np.linalg.det(turn) < 0 or pose[3, :3].any():
        raise InputError("the pose's matrix must only turn and shift, and its last row must be 0, 0, 0, 1")
    pose[:3, :3], pose[3, 3] = Rotation.from_matrix(turn).as_matrix(), 1
    return pose
