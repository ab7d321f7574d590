"""How far each voxel lies outside a band of grey values, in one pass."""

import numpy as np
from numba import njit

_kernel = njit(nogil=True, cache=True, fastmath=True, error_model="numpy")


@_kernel
def beyond_band(
    fields: tuple[np.ndarray, ...], planes: np.ndarray, slices: np.ndarray, figures: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each voxel's height beyond the band, and that in standard deviations.

    Args:
        fields: The smoothed grey values, the level around them, the band's least share, how much of the skin
            each voxel is in, the shading's misfit, and the gain. Each has a slice in each row.
        planes: For each place in a slice, the drift of the rings and how much noisier than usual it is.
        slices: How much noisier than usual each slice is.
        figures: The contrast of air, the spread of sound material, how much brighter the skin can be, the
            skin's doubt, the greatest streak, and the darkness from which nothing is put down to drift.
    """
    full, spread, rim, skin_doubt, streaks, air = figures
    heights, sigmas = np.empty_like(fields[0]), np.empty_like(fields[0])
    rings, noisier, zero, one = planes[0], planes[1], np.float32(0), np.float32(1)
    for z in range(len(heights)):
        smooth, around, low, skin = fields[0][z], fields[1][z], fields[2][z], fields[3][z]
        misfit, gain, height, sigma, noise = (
            fields[4][z],
            fields[5][z],
            heights[z],
            sigmas[z],
            spread * slices[z],
        )
        for k in range(len(height)):  # air can be no emptier than empty
            sigma[k] = min(around[k], zero) + min(-smooth[k], full) - (one - low[k]) * full
        for k in range(len(height)):
            height[k] = max(sigma[k], smooth[k] - max(around[k], zero) - min(skin[k], one) * rim)
        for k in range(len(height)):
            dark, edge, wrong = sigma[k], min(skin[k], one), misfit[k] / np.float32(2)
            # A bright misfit of the shading can be a narrow rim. Of a dark one, `around` leaves only streaks.
            drift = rings[k] + max(wrong * np.float32(height[k] > dark), edge * wrong, min(wrong, streaks))
            doubt = drift * np.float32(dark < air) + edge * skin_doubt
            sigma[k] = height[k] / (noise * noisier[k] / gain[k] + doubt)
    return heights, sigmas


@_kernel
def highest_near(values: np.ndarray, places: np.ndarray, reach: int) -> np.ndarray:
    """Return the greatest of the values in the cube that reaches so far from each of some places."""
    found = np.empty(len(places), np.float32)
    for index, (z, y, x) in enumerate(places):
        best = values[z, y, x]
        for a in range(max(z - reach, 0), min(z + reach + 1, values.shape[0])):
            for b in range(max(y - reach, 0), min(y + reach + 1, values.shape[1])):
                for c in range(max(x - reach, 0), min(x + reach + 1, values.shape[2])):
                    best = max(best, values[np.uint64(a), np.uint64(b), np.uint64(c)])
        found[index] = best
    return found
