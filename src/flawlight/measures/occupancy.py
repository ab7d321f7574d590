"""How much of each voxel a defect fills, recovered from the blurred grey values around it."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import ndimage as ndi

from flawlight.tiles.grid import dilated, eroded

MARGIN = 6
"""Voxels around a defect's outline that its measurement needs."""

_ROUNDS = 16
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
        clear = (eroded(part) & ~dilated(others)) | outline
        sound = clear & ~dilated(near) & eroded(part, 2)
        height, scatter = residual, 1.0
        if sound.sum() >= 8:
            height = residual - _background(residual, sound)
            scatter = float(np.sqrt(np.mean(height[sound] ** 2)))
        bright = bool(height[outline].sum() > 0)
        trusted = (clear & dilated(near)).astype(np.float32)
        return Signal(height * np.float32(1 if bright else -1), bright, reach, trusted, scatter)

    def occupancy(self, amplitude: float, sigma: float) -> np.ndarray:
        """The share of each voxel, from 0 to 1, that best explains the height at a given full contrast.

        Accelerated projected gradient descent. The bounds are what restore edges that the blur took.
        """
        target, limit = self.height / np.float32(amplitude), self.reach.astype(np.float32)
        filled = ahead = np.clip(target, 0, limit)
        for step in range(min(_ROUNDS, int(_BUDGET / (2 * target.size * sum(target.shape))))):
            error = blurred(ahead, sigma)
            error -= target
            error *= self.trusted
            before, filled = filled, np.minimum(np.maximum(ahead - blurred(error, sigma), 0), limit)
            ahead = filled + np.float32(step / (step + 3)) * (filled - before)
        return filled

    def own_amplitude(self, sigma: float) -> tuple[float, float, float]:
        """The full contrast if the defect is solid and sharp-edged, how much of it survives the blur at the
        peak, and the share of the height's power that this leaves unexplained."""
        smooth = blurred(self.height, 0.5) * self.reach
        ranked, total = np.sort(smooth[self.reach])[::-1], float((self.height * self.trusted).sum())
        amplitude = max(float(ranked[0]), 1e-3)
        for _ in range(4):
            count = int(np.clip(round(total / amplitude), 1, len(ranked)))
            solid = (smooth >= ranked[count - 1]) & self.reach
            shape = blurred(solid.astype(np.float32), sigma) * self.trusted
            fitted = float(np.vdot(shape, self.height) / max(np.vdot(shape, shape), 1e-9))
            amplitude = max(fitted, 1e-3)
        power = float(np.vdot(self.height * self.trusted, self.height))
        # A blurred sheet of a voxel or two looks the same whether it is thin and empty or thicker and faint.
        peak = min(
            float(shape.max()),
            1 if sigma < 0.35 or ndi.binary_erosion(smooth > 0.6 * ranked[0]).any() else 0.9,
        )
        return amplitude, peak, 1 - fitted**2 * float(np.vdot(shape, shape)) / max(power, 1e-9)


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
