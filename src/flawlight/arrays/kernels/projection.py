"""Project a small volume from all round its z axis, and smear projections back into it.

Volumes here are (y, x, z) and projections (view, pixel, z), so that each inner loop runs along z. Rays are
parallel seen from above. With a `cone`, which is 1 over the source's distance in voxels, they fan out in z
from the volume's middle plane.
"""

import numpy as np
from numba import njit

_kernel = njit(nogil=True, cache=True, fastmath=True)


@_kernel
def _ray(y: int, x: int, shape: tuple, pixels: int, sine: float, cosine: float) -> tuple[int, float, float]:
    """Return the pixel that a column falls on, the share that falls on the next, and its depth on the ray."""
    down, right = y - (shape[0] - 1) / 2, x - (shape[1] - 1) / 2
    place = right * cosine + down * sine + (pixels - 1) / 2
    return int(place), place % 1, down * cosine - right * sine


@_kernel
def project(volume: np.ndarray, angles: np.ndarray, pixels: int, cone: float) -> np.ndarray:
    """Return the sum along each ray. `pixels` must be two more than the diagonal of a slice."""
    depth = volume.shape[2]
    views, column = np.zeros((len(angles), pixels, depth), np.float32), np.empty(depth, np.float32)
    sines, cosines, line = np.sin(angles), np.cos(angles), np.empty(depth + 1, np.float32)
    for y, x in np.ndindex(volume.shape[:2]):
        column[:] = line[:-1] = volume[y, x]
        for view in range(len(angles) if column.any() else 0):
            pixel, share, along = _ray(y, x, volume.shape, pixels, sines[view], cosines[view])
            if cone:
                _stretch(column, line, 1 + cone * along)
            for z in range(depth):
                views[view, pixel, z] += np.float32(1 - share) * column[z]
            for z in range(depth):
                views[view, pixel + 1, z] += np.float32(share) * column[z]
    return views


@_kernel
def back_project(views: np.ndarray, angles: np.ndarray, wanted: np.ndarray, cone: float) -> np.ndarray:
    """Return the mean of the rays through each voxel, in the (y, x) columns that are `wanted`."""
    depth = views.shape[2]
    volume, column = np.zeros((*wanted.shape, depth), np.float32), np.empty(depth, np.float32)
    sines, cosines, line = np.sin(angles), np.cos(angles), np.empty(depth + 1, np.float32)
    for y, x in np.ndindex(wanted.shape):
        for view in range(len(angles) if wanted[y, x] else 0):
            pixel, share, along = _ray(y, x, wanted.shape, views.shape[1], sines[view], cosines[view])
            for z in range(depth):
                first = views[view, pixel, z]
                line[z] = first + np.float32(share) * (views[view, pixel + 1, z] - first)
            if cone:
                _stretch(column, line, 1 / (1 + cone * along))
            for z in range(depth):
                volume[y, x, z] += column[z] if cone else line[z]
    return volume / np.float32(len(angles))


@njit(nogil=True, cache=True, fastmath=True, inline="always")
def _stretch(out: np.ndarray, line: np.ndarray, step: float) -> None:
    """Sample a line, which has one place to spare, at this step about its middle. It goes on as it ended."""
    last, line[-1] = np.float32(len(out) - 1), 0
    start = np.float32(last / 2 * (1 - step))
    for z in range(len(out)):
        place = min(max(start + np.float32(z) * np.float32(step), np.float32(0)), last)
        below = np.uint32(place)
        out[z] = line[below] + (place - np.float32(below)) * (line[below + np.uint32(1)] - line[below])
