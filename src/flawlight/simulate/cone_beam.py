"""Projection and back-projection of a cone beam, about a rotation axis that may lie off the centre.

The rays of a view are parallel when seen from above, as they are once a fan has been rebinned, and
spread out from the middle slice when seen from the side. `spread` is one over the distance from the
source to the axis, and `axis` is that axis's (y, x) in the volume, both in voxels.
"""

import numpy as np
from numba import njit


@njit(nogil=True, cache=True, fastmath=True)
def project(
    volume: np.ndarray, angles: np.ndarray, pixels: int, rows: int, spread: float, axis: np.ndarray
) -> np.ndarray:
    """Return the (views, pixels, rows) line integrals of a (y, x, z) volume, by Joseph's method.

    Args:
        volume: The density of each voxel.
        angles: The angle of each view, in radians.
        pixels: The detector's width.
        rows: The detector's height.
        spread: One over the distance from the source to the axis.
        axis: The rotation axis's (y, x).
    """
    size = len(volume)
    result = np.zeros((len(angles), pixels, rows), np.float32)
    for view, angle in enumerate(angles):
        cos, sin = np.cos(angle), np.sin(angle)
        steep = abs(cos) >= abs(sin)
        major, minor = (cos, sin) if steep else (sin, cos)
        for pixel in range(pixels):
            for step in range(size):
                along = step - axis[0 if steep else 1]
                across = (pixel - (pixels - 1) / 2 - along * minor) / major
                crossing = across + axis[1 if steep else 0]
                left = int(np.floor(crossing))
                if 0 <= left < size - 1:
                    beyond_axis = along * cos - across * sin if steep else across * cos - along * sin
                    lines = volume[step, left : left + 2] if steep else volume[left : left + 2, step]
                    stretch = 1 + spread * beyond_axis
                    _add(result[view, pixel], lines[0], lines[1], crossing - left, stretch)
        result[view] /= abs(major)
    return result


@njit(nogil=True, cache=True, fastmath=True)
def back_project(
    sinogram: np.ndarray, angles: np.ndarray, size: int, slices: int, spread: float, axis: np.ndarray
) -> np.ndarray:
    """Return the (y, x, z) sum of filtered views, each smeared back along its rays (Feldkamp's method).

    Args:
        sinogram: The filtered (views, pixels, rows) measurements.
        angles: The angle of each view, in radians.
        size: The volume's side along y and x.
        slices: Its side along z.
        spread: One over the distance from the source to the axis.
        axis: The rotation axis's (y, x).
    """
    result = np.zeros((size, size, slices), np.float32)
    for view, angle in enumerate(angles):
        cos, sin = np.cos(angle), np.sin(angle)
        for y in range(size):
            for x in range(size):
                position = (x - axis[1]) * cos + (y - axis[0]) * sin + (sinogram.shape[1] - 1) / 2
                beyond_axis = (y - axis[0]) * cos - (x - axis[1]) * sin
                left = int(position)
                stretch = 1 / (1 + spread * beyond_axis)
                _add(result[y, x], sinogram[view, left], sinogram[view, left + 1], position - left, stretch)
    return result


@njit(nogil=True, cache=True, fastmath=True)
def _add(total: np.ndarray, left: np.ndarray, right: np.ndarray, share: float, stretch: float) -> None:
    """Add a blend of two lines along z to `total`, reading them `stretch` times as far from the middle."""
    last = len(left) - 1
    for z in range(len(total)):
        height = min(max((z - (len(total) - 1) / 2) * stretch + last / 2, 0), last)
        below = int(height)
        above = min(below + 1, last)
        low = left[below] + share * (right[below] - left[below])
        high = left[above] + share * (right[above] - left[above])
        total[z] += low + (height - below) * (high - low)
