"""How much of each voxel a defect fills, recovered from the blurred grey values around it."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import ndimage as ndi

from flawlight.arrays.morphology import dilated, eroded

MARGIN = 6
"""Voxels around a defect's outline that its measurement needs."""

_ROUNDS = 16
_PRICE = 0.4  # in units of the scatter
_LEVELLING = 0.8  # the share of an even misfit that is put down to the background
_CONTOURS, _SOFTNESS = np.linspace(0.35, 0.85, 6), 0.06  # as shares of the peak
_BUDGET = 3e9  # multiplications for one defect; a very large one gets fewer rounds


@lru_cache(maxsize=512)
def _blur_matrix(side: int, sigma: float) -> np.ndarray:
    offsets = np.arange(side) - np.arange(side)[:, None]
    weights = np.exp(-np.minimum((offsets / max(sigma, 0.05)) ** 2 / 2, 30))
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def blurred(values: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian blur by three matrix products, which is the quickest way for a small box."""
    z, y, x = (_blur_matrix(side, sigma) for side in values.shape)
    planes = y @ (values.reshape(-1, len(x)) @ x.T).reshape(values.shape)
    return (z @ planes.reshape(len(z), -1)).reshape(values.shape)


@dataclass(frozen=True)
class Signal:
    height: np.ndarray
    """The departure from the sound material around, in units of the noise, and positive in the defect."""
    bright: bool
    reach: np.ndarray
    """Where the defect can be."""
    trusted: np.ndarray
    """1 where the height shows this defect alone, and 0 where the surface or a neighbour has a hand in it."""
    scatter: float
    """The spread of the height in the sound material around."""

    @staticmethod
    def of(residual: np.ndarray, outline: np.ndarray, others: np.ndarray, part: np.ndarray) -> "Signal":
        near = dilated(outline)
        reach = near & part & ~others
        clear = (eroded(part, 2) & ~dilated(others)) | outline
        sound = clear & ~dilated(near)
        height, scatter = residual, 1.0
        if sound.sum() >= 8:
            height = residual - _background(residual, sound)
            scatter = float(np.sqrt(np.mean(height[sound] ** 2)))
        bright = bool(height[outline].sum() > 0)
        trusted = (clear & dilated(near)).astype(np.float32)
        return Signal(height * np.float32(1 if bright else -1), bright, reach, trusted, scatter)

    def occupancy(self, amplitude: float, sigma: float, sparing: bool = True) -> np.ndarray:
        """The share of each voxel, from 0 to 1, that best explains the height at a given full contrast.

        Accelerated projected gradient descent. The bounds restore edges that the blur took. If `sparing`,
        half-full voxels have a price, which keeps noise from gathering around the defect.
        """
        target, limit = self.height / np.float32(amplitude), self.reach.astype(np.float32)
        price = np.float32(sparing * _PRICE * self.scatter / amplitude)
        levelling = self.trusted * np.float32(sparing * _LEVELLING / self.trusted.sum())
        filled = ahead = np.clip(target, 0, limit) * self.trusted
        for step in range(min(_ROUNDS, int(_BUDGET / (2 * target.size * sum(target.shape))))):
            error = blurred(ahead, sigma)
            error -= target
            error *= self.trusted
            error -= levelling * error.sum()
            slope = blurred(error, sigma)
            slope += price * (1 - filled)
            before, filled = filled, np.minimum(np.maximum(ahead - slope, 0), limit)
            ahead = filled + np.float32(step / (step + 3)) * (filled - before)
        return filled

    def own_amplitude(self, sigma: float) -> tuple[float, float, float]:
        """The full contrast if the defect is solid and sharp-edged, how much of it survives the blur at the
        peak, and the share of the height's power that this leaves unexplained.

        The solid's outline is the contour of the height that, once blurred, explains it best.
        """
        smooth, trusted = blurred(self.height, 0.3) * self.reach, self.trusted > 0
        smooth /= max(smooth.max(), 1e-3)
        heights = self.height[trusted] - np.float32(_LEVELLING) * self.height[trusted].mean()

        def fit(level: float) -> tuple[float, float, float]:
            solid = blurred(np.clip(0.5 + (smooth - np.float32(level)) / _SOFTNESS, 0, 1), sigma)
            shape = solid[trusted] - np.float32(_LEVELLING) * solid[trusted].mean()
            overlap, power = float(shape @ heights), max(float(shape @ shape), 1e-9)
            misfit = 1 - overlap**2 / power / max(float(heights @ heights), 1e-9)
            return max(overlap / power, 1e-3), float(solid.max()), misfit

        amplitude, peak, misfit = fit(lowest(_CONTOURS, np.array([fit(one)[2] for one in _CONTOURS])))
        # A blurred sheet of a voxel or two looks the same whether it is thin and empty or thicker and faint.
        is_sheet = peak > 0.9 and sigma >= 0.35 and not ndi.binary_erosion(smooth > 0.55).any()
        return amplitude, 0.9 if is_sheet else peak, misfit


def lowest(places: np.ndarray, values: np.ndarray) -> float:
    """Where the parabola through the least value and its neighbours has its minimum."""
    best = int(values.argmin())
    if best in (0, len(places) - 1) or values[best] == values[best + 1]:
        return float(places[best])
    steps, slopes = np.diff(places[best - 1 : best + 2]), np.diff(values[best - 1 : best + 2])
    slopes = slopes / steps
    return float(places[best] - steps[0] / 2 - slopes[0] / (slopes[1] - slopes[0]) * steps.sum() / 2)


def _background(residual: np.ndarray, sound: np.ndarray) -> np.ndarray:
    """A tilted plane, and whatever runs on along z, as rings do."""
    axes = np.ogrid[tuple(map(slice, sound.shape))]
    step = max(sound.size // 200_000, 1)
    places, values = np.argwhere(sound)[::step], residual[sound][::step]
    centre = places.mean(axis=0)
    offsets = places - centre
    slopes = np.linalg.solve(
        offsets.T @ offsets + len(places) * np.eye(3) / 2, offsets.T @ (values - values.mean())
    )
    plane = sum(
        np.float32(slope) * (axis - middle).astype(np.float32)
        for slope, axis, middle in zip(slopes, axes, centre, strict=True)
    )
    plane = plane + values.mean()
    return plane + (((residual - plane) * sound).sum(axis=0) / (sound.sum(axis=0) + 3)).astype(np.float32)
