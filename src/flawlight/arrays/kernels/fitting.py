"""Fit a blurred solid to the grey values around a defect, by least squares."""

import numpy as np
from numba import njit

from flawlight.arrays.kernels.filters import half_gaussian, smooth
from flawlight.arrays.kernels.solids import ellipsoid, plate

BALL, PLATE, ELLIPSOID = 1, 4, 6
"""Each solid is known by how many numbers of its own it has."""
NARROWEST, THICKEST = 1.5, 0.8
"""A plate's least radius in voxels, and its greatest opening over its radius."""

_ROUNDS, _SETTLED = 12, 1e-3  # of the misfit: about 1 in chi-squared, for the thousand voxels around a pore
_DAMPING = 1e-3  # Marquardt's own first value
_NUDGE = 1e-3  # the least for which a difference of 32-bit values keeps three digits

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
def fitted(
    numbers: np.ndarray, shape: tuple[int, int, int], known: tuple, start: tuple
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fit a blurred solid by Levenberg and Marquardt's method, three times as fast as SciPy's `leastsq`.

    Args:
        numbers: Where to start: its shift, the logarithm of its contrast's factor, the change to the blur,
            the level around it, and its own numbers.
        shape: That of the box.
        known: The (z, y, x) of the voxels to go by, their values, and the noise.
        start: The first centre, the voxel's steps, a plate's frame, the blur, the likely contrast, and the
            standard deviation of each of the numbers.

    Returns:
        The best numbers, what they leave of the values and then of the priors in standard deviations, and
        the inverse of their covariance.
    """
    seen, damping = _seen(numbers, shape, start), _DAMPING
    left = _left(numbers, seen, known, start)
    for _ in range(_ROUNDS):
        slopes, cost = _slopes(numbers, seen, known, start), left @ left
        curvature, uphill = slopes @ slopes.T, slopes @ left
        while damping < 1 / _DAMPING:
            step = _step(curvature, uphill, damping)
            tried = _seen(numbers - step, shape, start)
            fewer = _left(numbers - step, tried, known, start)
            if fewer @ fewer < cost:
                numbers, seen, left, damping = numbers - step, tried, fewer, damping / 4
                break
            damping = max(8 * damping, 8 * _DAMPING)
        if left @ left > (1 - _SETTLED) * cost:
            break
    return numbers, left, curvature


@_kernel
def _step(curvature: np.ndarray, uphill: np.ndarray, damping: float) -> np.ndarray:
    """Solve the damped equations by elimination. NumPy's `solve` would add seconds to the first run."""
    rows, step = curvature.copy(), uphill.copy()
    for k in range(len(step)):
        rows[k, k] *= 1 + damping
    for k in range(len(step)):
        for row in range(len(step)):
            factor = rows[row, k] / rows[k, k] * (row != k)
            step[row] -= factor * step[k]
            for column in range(k, len(step)):
                rows[row, column] -= factor * rows[k, column]
    for k in range(len(step)):
        step[k] /= rows[k, k]
    return step


@_kernel
def _seen(numbers: np.ndarray, shape: tuple[int, int, int], start: tuple) -> np.ndarray:
    centre, steps, frame, blur = start[:4]
    z, y, x = np.abs(blur + numbers[4:7].clip(-1, 1))
    shares = solid(shape, centre + numbers[:3], numbers[8:], steps, frame)
    return smooth(shares, half_gaussian(z, 3.0), half_gaussian(y, 3.0), half_gaussian(x, 3.0))


@_kernel
def amplitude_of(numbers: np.ndarray, contrast: float) -> float:
    """Return the full contrast of the solid that has these `numbers`, from the likely `contrast`."""
    return contrast * np.exp(min(max(numbers[3], -5), 5))


@_kernel
def _priors(numbers: np.ndarray, doubts: np.ndarray) -> np.ndarray:
    priors = numbers / doubts
    priors[3] = np.sign(priors[3]) * np.sqrt(6 * np.log1p(priors[3] ** 2 / 6))  # a void may not be empty
    return priors


@_kernel
def _left(numbers: np.ndarray, seen: np.ndarray, known: tuple, start: tuple) -> np.ndarray:
    (places, values, noise), amplitude = known, amplitude_of(numbers, start[4])
    left = np.empty(len(values) + len(numbers))
    for k in range(len(values)):
        left[k] = (
            amplitude * seen[places[k, 0], places[k, 1], places[k, 2]] + numbers[7] - values[k]
        ) / noise
    for k, prior in enumerate(_priors(numbers, start[5])):
        left[len(values) + k] = prior
    return left


@_kernel
def _slopes(numbers: np.ndarray, seen: np.ndarray, known: tuple, start: tuple) -> np.ndarray:
    """Return how `_left` changes with each number. Only the solid's own need it to be drawn again.

    A shift changes the grey values by their gradient, and a wider blur by their curvature.
    """
    (places, values, noise), (depth, height, width) = known, seen.shape
    slopes, scale = (
        np.zeros((len(numbers), len(values) + len(numbers))),
        amplitude_of(numbers, start[4]) / noise,
    )
    widths = start[3] + numbers[4:7]
    for k in range(len(values)):
        z, y, x = places[k, 0], places[k, 1], places[k, 2]
        before = seen[max(z - 1, 0), y, x], seen[z, max(y - 1, 0), x], seen[z, y, max(x - 1, 0)]
        after = (
            seen[min(z + 1, depth - 1), y, x],
            seen[z, min(y + 1, height - 1), x],
            seen[z, y, min(x + 1, width - 1)],
        )
        for axis in range(3):
            slopes[axis, k] = scale * (before[axis] - after[axis]) / 2
            slopes[4 + axis, k] = scale * widths[axis] * (before[axis] + after[axis] - 2 * seen[z, y, x])
        slopes[3, k], slopes[7, k] = scale * seen[z, y, x], 1 / noise
    for own in range(8, len(numbers)):
        nudged = numbers.copy()
        nudged[own] += _NUDGE
        change = _seen(nudged, seen.shape, start) - seen
        for k in range(len(values)):
            slopes[own, k] = scale / _NUDGE * change[places[k, 0], places[k, 1], places[k, 2]]
    priors, nudged_priors = _priors(numbers, start[5]), _priors(numbers + _NUDGE, start[5])
    for k in range(len(numbers)):
        slopes[k, len(values) + k] = (nudged_priors[k] - priors[k]) / _NUDGE
    return slopes
