"""What a call looks like, as a few numbers that do not depend on how it is turned or on its exact outline."""

import numpy as np

from flawlight.arrays.filters import smoothed
from flawlight.arrays.morphology import eroded, label

MARGIN = 10
"""The voxels around an outline that its look takes in."""

_SCALES = (0.9, 1.8, 3.6)  # voxels: from a speck to the surroundings of a small pore
_FINEST = 0.6  # voxels of smoothing, under which a sharp spot still outdoes its halo
_CENTRING = 2.5  # voxels, over which the middle of the strongest spot is sought
_STRENGTH = 0.3  # so twice the contrast weighs as much as a fifth more of the height at one scale
_ORDERS = np.eye(3, dtype=int)[:, None] + np.eye(3, dtype=int)  # of each second derivative, along each axis

LOOK_LENGTH = 4 * len(_SCALES) + 2


def look_of(residual: np.ndarray, part: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the look of what a mask outlines, and the place of its strongest spot.

    The look has the height and the three curvatures at each scale, as shares of their joint strength. Then
    come the logarithm of that strength, and how much air is near.
    """
    values = residual * (eroded(part) | mask)
    height = smoothed(values, _FINEST)
    peak = np.argwhere(mask)[np.abs(height[mask]).argmax()]
    box = tuple(slice(max(at - MARGIN, 0), at + MARGIN + 1) for at in peak)
    values, height, air = values[box], height[box] * np.sign(height[tuple(peak)]), ~part[box]
    centre = _middle(height, np.minimum(peak, MARGIN))
    figures = []
    for scale in _SCALES:
        moments = _moments(values, centre, scale)
        figures += [moments[0, 0, 0], *np.linalg.eigvalsh(moments[*np.moveaxis(_ORDERS, 2, 0)])]
    strength = max(float(np.linalg.norm(figures)), 1e-6)
    nearness = _moments(air, centre, _SCALES[1])[0, 0, 0]
    look = np.r_[np.divide(figures, strength), _STRENGTH * np.log(strength), nearness]
    return look, centre + [span.start for span in box]


def length_of(residual: np.ndarray, part: np.ndarray, mask: np.ndarray) -> float:
    """Return the length in voxels of what a mask outlines, with all that adjoins it at half its height."""
    height = smoothed(residual * (eroded(part) | mask), _SCALES[0])
    peak = height[mask][np.abs(height[mask]).argmax()]
    pieces = label(mask | (height * np.sign(peak) > abs(peak) / 2))[0]
    points = np.argwhere(pieces == pieces[mask][0])
    return 2 * float(np.linalg.norm(points - points.mean(axis=0), axis=1).max())


def _middle(height: np.ndarray, peak: np.ndarray) -> np.ndarray:
    """Return the middle of the spot around a peak, which noise moves far less than the peak itself."""
    strong = height >= height[tuple(peak)] / 2
    places, weights, centre = np.argwhere(strong), height[strong] + 1e-9, peak.astype(float)
    for _ in range(4):
        near = weights * np.exp(-np.square(places - centre).sum(axis=1) / (2 * _CENTRING**2))
        centre = near @ places / near.sum()
    return centre


def _moments(values: np.ndarray, centre: np.ndarray, scale: float) -> np.ndarray:
    """Return the smoothed values' derivatives at one place, by their order from 0 to 2 along each axis."""
    for at in centre:
        offsets = (np.arange(len(values)) - at) / scale
        bell = np.exp(-(offsets**2) / 2) / (scale * np.sqrt(2 * np.pi))
        values = np.tensordot(values, np.transpose([bell, offsets * bell, (offsets**2 - 1) * bell]), (0, 0))
    return values
