"""The share of each voxel that an ellipsoid or a round plate fills. Places are counted in voxels."""

import numpy as np
from numba import njit

_kernel = njit(nogil=True, cache=True, fastmath=True)


@_kernel
def ellipsoid(shape: tuple[int, int, int], centre: np.ndarray, form: np.ndarray) -> np.ndarray:
    """Return the solid of the offsets `v` from the centre for which `v @ form @ v` is under 1."""
    shares = np.empty(shape, np.float32)
    for z in range(shape[0]):
        for y in range(shape[1]):
            for x in range(shape[2]):
                a, b, c = z - centre[0], y - centre[1], x - centre[2] + 1e-6
                u = form[0, 0] * a + form[0, 1] * b + form[0, 2] * c
                v = form[1, 0] * a + form[1, 1] * b + form[1, 2] * c
                w = form[2, 0] * a + form[2, 1] * b + form[2, 2] * c
                radius = np.sqrt(a * u + b * v + c * w)
                height = (radius - 1) * radius / np.sqrt(u * u + v * v + w * w)
                shares[z, y, x] = min(max(0.5 - height, 0), 1)
    return shares


@_kernel
def plate(
    shape: tuple[int, int, int],
    centre: np.ndarray,
    steps: np.ndarray,
    normal: np.ndarray,
    radius: float,
    opening: float,
) -> np.ndarray:
    """Return a round plate, which may be thinner than a voxel. Its lengths are in the unit of the `steps`."""
    shares, across = np.empty(shape, np.float32), np.sqrt(((normal * steps) ** 2).sum())
    for z in range(shape[0]):
        for y in range(shape[1]):
            for x in range(shape[2]):
                a, b, c = (z - centre[0]) * steps[0], (y - centre[1]) * steps[1], (x - centre[2]) * steps[2]
                height = a * normal[0] + b * normal[1] + c * normal[2]
                sheet = min(max((opening / 2 - abs(height)) / across + 0.5, 0), opening / across, 1)
                rim = radius + 0.5 - np.sqrt(max(a * a + b * b + c * c - height * height, 0))
                shares[z, y, x] = sheet * min(max(rim, 0), 1)
    return shares
