"""Many rigid poses at once, as arrays of 4x4 matrices, and one step of fitting them to a surface."""

import numpy as np
from scipy.spatial.transform import Rotation

from flawlight.volumes.nominal.surface import Points


def moved(poses: np.ndarray, points: Points) -> Points:
    """Return the points under one pose, or under each of several."""
    turns = poses[..., :3, :3].swapaxes(-1, -2)
    return Points(points.places @ turns + poses[..., None, :3, 3], points.normals @ turns)


def pose_of(turns: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the poses that turn about the point `source`, and then carry it to `target`."""
    poses = np.zeros((*turns.shape[:-2], 4, 4))
    poses[..., :3, :3], poses[..., 3, 3] = turns, 1
    poses[..., :3, 3] = target - (turns @ source[..., None])[..., 0]
    return poses


def apart(poses: np.ndarray, pose: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Return the greatest distance between where each of some poses and one other put the same places."""
    difference = poses - pose
    shifts = places @ difference[..., :3, :3].swapaxes(-1, -2) + difference[..., None, :3, 3]
    return np.linalg.norm(shifts, axis=-1).max(axis=-1)


def distinct(poses: np.ndarray, places: np.ndarray, distance: float, most: int) -> np.ndarray:
    """Return the indices of the first `most` poses that are each over `distance` from all earlier ones."""
    kept: list[int] = []
    left = np.arange(len(poses))
    while len(left) and len(kept) < most:
        kept.append(left[0])
        left = left[apart(poses[left], poses[left[0]], places) > distance]
    return np.array(kept)


def fitting_step(
    places: np.ndarray, normals: np.ndarray, gaps: np.ndarray, weights: np.ndarray, *others: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the motion that best closes the gaps between places and the planes that they should lie on.

    This is one round of the point-to-plane iterative closest point method. `others` are further ways in which
    the gaps can change, and the second result has how much of each. A motion that changes no gap is not made.
    """
    middle = places.mean(axis=-2)
    arms = places - middle[..., None, :]
    radius = np.sqrt(np.square(arms).sum(axis=-1).mean(axis=-1))[..., None]
    effects = np.concatenate([np.cross(arms, normals) / radius[..., None], normals, *others], axis=-1)
    weighted = (effects * weights[..., None]).swapaxes(-1, -2)
    damping = (2e-3 * weights.sum(axis=-1) + 1e-9)[..., None, None] * np.eye(effects.shape[-1])
    amounts = -np.linalg.solve(weighted @ effects + damping, weighted @ gaps[..., None])[..., 0]
    turns = Rotation.from_rotvec(amounts[..., :3] / radius).as_matrix()
    return pose_of(turns, middle, middle + amounts[..., 3:6]), amounts[..., 6:]
