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
    sines, cosines = np.sin(angles), np.cos(angles)
    for y, x in np.ndindex(volume.shape[:2]):
        for view in range(len(angles) if volume[y, x].any() else 0):
            pixel, share, along = _ray(y, x, volume.shape, pixels, sines[view], cosines[view])
            _stretch(column, volume[y, x], 1 + cone * along)
            first, second = views[view, pixel], views[view, pixel + 1]
            for z in range(depth):
                first[z] += np.float32(1 - share) * column[z]
                second[z] += np.float32(share) * column[z]
    return views


@_kernel
def back_project(views: np.ndarray, angles: np.ndarray, wanted: np.ndarray, cone: float) -> np.ndarray:
    """Return the mean of the rays through each voxel, in the (y, x) columns that are `wanted`."""
    depth = views.shape[2]
    volume, (mixed, column) = np.zeros((*wanted.shape, depth), np.float32), np.empty((2, depth), np.float32)
    sines, cosines = np.sin(angles), np.cos(angles)
    for y, x in np.ndindex(wanted.shape):
        for view in range(len(angles) if wanted[y, x] else 0):
            pixel, share, along = _ray(y, x, wanted.shape, views.shape[1], sines[view], cosines[view])
            first, second, total = views[view, pixel], views[view, pixel + 1], volume[y, x]
            for z in range(depth):
                mixed[z] = first[z] + np.float32(share) * (second[z] - first[z])
            _stretch(column, mixed, 1 / (1 + cone * along))
            for z in range(depth):
                total[z] += column[z]
    return volume / np.float32(len(angles))


@_kernel
def _stretch(out: np.ndarray, line: np.ndarray, step: float) -> None:
    """Sample a line at this step about its middle. Beyond its ends it goes on as it ended."""
    last = len(line) - 1
    if step == 1:
        for z in range(len(line)):
            out[z] = line[z]
        return
    for z in range(len(line)):
        place = min(max(last / 2 + (z - last / 2) * step, 0.0), last)
        below = int(place)
        out[z] = line[below] + np.float32(place - below) * (line[min(below + 1, last)] - line[below])
