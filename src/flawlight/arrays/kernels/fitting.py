"""How far a blurred solid is from the grey values around a defect, as least squares needs it many times."""

import numpy as np
from numba import njit

from flawlight.arrays.kernels.filters import half_gaussian, smooth
from flawlight.arrays.kernels.solids import ellipsoid, plate

BALL, PLATE, ELLIPSOID = 1, 4, 6
"""Each solid is known by how many numbers of its own it has."""
NARROWEST, THICKEST = 1.5, 0.8
"""A plate's least radius in voxels, and its greatest opening over its radius."""

_kernel = njit(nogil=True, cache=True)


@_kernel
def ellipsoid_of(own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the radii and their directions, from the logarithm of the mean radius and five stretches."""
    size = min(max(own[0], -3), 4)
    if len(own) == BALL:
        return np.full(3, np.exp(size)), np.eye(3)
    a, b, c, d, e = own[1:].clip(-3, 4)
    logs, turn = np.linalg.eigh(np.array([[a, c, d], [c, b, e], [d, e, -a - b]]))
    return np.exp(size + logs), np.ascontiguousarray(turn)


@_kernel
def plate_of(own: np.ndarray) -> tuple[float, float]:
    """Return the radius and the opening. The other two numbers tilt the plate."""
    radius = NARROWEST + np.exp(min(own[0], 4))
    return radius, THICKEST * radius / (1 + np.exp(-own[1]))


@_kernel
def solid(
    shape: tuple[int, int, int], centre: np.ndarray, own: np.ndarray, steps: np.ndarray, frame: np.ndarray
) -> np.ndarray:
    """Return the share of each voxel that a solid fills. A plate's normal starts as the `frame`'s first."""
    if len(own) == PLATE:
        normal = frame[:, 0] + own[2] * frame[:, 1] + own[3] * frame[:, 2]
        return plate(shape, centre, steps, normal / np.sqrt(np.sum(normal**2)), *plate_of(own))
    radii, turn = ellipsoid_of(own)
    scaled = turn * steps.reshape(3, 1) / radii
    return ellipsoid(shape, centre, scaled @ scaled.T)


@_kernel
def misfit(numbers: np.ndarray, shape: tuple[int, int, int], known: tuple, start: tuple) -> np.ndarray:
    """Return what a blurred solid leaves of the grey values, and then of its priors, in standard deviations.

    Args:
        numbers: One more than its shift, the logarithm of its contrast's factor, the change to the blur, the
            level around it, and its own numbers. MINPACK's steps are shares of each, so none may be 0.
        shape: That of the box.
        known: The flat indices of the voxels to go by, their values, and the noise.
        start: The first centre, the voxel's steps, a plate's frame, the blur, the likely contrast, and the
            standard deviation of each of the numbers.
    """
    (places, values, noise), (centre, steps, frame, blur, contrast, doubts) = known, start
    numbers = numbers - 1
    z, y, x = np.abs(blur + numbers[4:7].clip(-1, 1))
    shares = solid(shape, centre + numbers[:3], numbers[8:], steps, frame)
    seen = smooth(shares, half_gaussian(z, 3.0), half_gaussian(y, 3.0), half_gaussian(x, 3.0)).reshape(-1)
    left, amplitude = np.empty(len(values) + len(numbers)), contrast * np.exp(min(max(numbers[3], -5), 5))
    for k, place in enumerate(places):
        left[k] = (amplitude * seen[place] + numbers[7] - values[k]) / noise
    priors = left[len(values) :]
    priors[:] = numbers / doubts
    priors[3] = np.sign(priors[3]) * np.sqrt(6 * np.log1p(priors[3] ** 2 / 6))  # a void may not be empty
    return left
