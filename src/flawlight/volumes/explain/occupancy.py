"""How much of each voxel a defect fills, recovered from the blurred grey values around it."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from flawlight.arrays.morphology import dilated, eroded
from flawlight.volumes.explain.skin import SKIN, bridged, followed, sound_skin

MARGIN = 6
"""Voxels around a defect's outline that its measurement needs."""

_FEWEST = 8  # sound voxels from which a background can be fitted
_STRAY = 2.0  # standard deviations, which noise seldom exceeds
_REFITS = 2  # the first leaves the faint edge of whatever it drops
_ROUNDS = 16
_PRICE = 0.4  # the penalty on partly filled voxels, in units of the scatter
_LEVELLING = 0.8  # the share of an even misfit that is put down to the background
_FAINT = 0.1  # if no voxel is this full, the penalty has erased the defect, so it is fitted without one
_BUDGET = 3e9  # multiplications for one defect; a very large one gets fewer rounds


@lru_cache(maxsize=512)
def _blur_matrix(side: int, sigma: float) -> np.ndarray:
    offsets = np.arange(side) - np.arange(side)[:, None]
    weights = np.exp(-np.minimum((offsets / max(sigma, 0.05)) ** 2 / 2, 30))
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def blurred(values: np.ndarray, sigma: float) -> np.ndarray:
    """Return a Gaussian blur, by three matrix products, which is the quickest way for a small box."""
    z, y, x = (_blur_matrix(side, sigma) for side in values.shape)
    planes = y @ (values.reshape(-1, len(x)) @ x.T).reshape(values.shape)
    return (z @ planes.reshape(len(z), -1)).reshape(values.shape)


@dataclass(frozen=True)
class Signal:
    """The grey values in and around one defect, from which it is measured."""

    height: np.ndarray
    """The departure from the sound material around, in units of the noise, and positive in the defect."""
    bright: bool
    outline: np.ndarray
    """The detector's, with what it has left out in the skin."""
    is_open: bool
    """Whether the defect reaches the part's surface."""
    reach: np.ndarray
    """Where the defect can be."""
    trusted: np.ndarray
    """1 where the height shows this defect alone, and 0 where the surface or a neighbour affects it."""
    known: np.ndarray
    """Likewise, and a voxel further out, for fitting a shape."""
    scatter: float
    """The spread of the height in the sound material around."""

    @staticmethod
    def of(
        residual: np.ndarray, outline: np.ndarray, others: np.ndarray, part: np.ndarray, contrast: float
    ) -> "Signal":
        """Subtract the surface's blur and the local background around `outline`, avoiding `others`."""
        near, apart = dilated(outline), ~dilated(others)
        bright = bool(residual[outline].sum() > 0)
        height, scatter, is_open = residual * np.float32(1 if bright else -1), 1.0, False
        sound = part & apart & ~dilated(near)
        at_surface = not part.all() and not part[dilated(near, SKIN)].all()
        if at_surface:
            part = bridged(part, near)
            if sound.sum() >= _FEWEST:
                height = height - sound_skin(height, part, sound)
            # This comes first, because the background would take up what is not outlined of a crack along z.
            outline, is_open = followed(height, outline, part, apart, sound, contrast)
            near = dilated(outline)
            sound &= ~dilated(near)
        buried = eroded(part, 1 if at_surface else SKIN)
        sound &= buried
        if sound.sum() >= _FEWEST:
            height, scatter = _levelled(height, sound)
        trusted = (((buried & apart) | outline) & dilated(near)).astype(np.float32)
        known = (buried & apart & dilated(near, 2)) | outline
        return Signal(height, bright, outline, is_open, near & part & ~others, trusted, known, scatter)

    def occupancy(self, amplitude: float, sigma: float, sparing: bool = True) -> np.ndarray:
        """Return the share of each voxel, from 0 to 1, that the defect fills at full contrast `amplitude`.

        This deconvolves by accelerated projected gradient descent, whose bounds restore blurred edges. If
        `sparing`, partly filled voxels are penalised, which keeps noise from gathering around the defect.
        """
        target = self.height / np.float32(amplitude)
        limit = self.reach.astype(np.float32)
        penalty = np.float32(_PRICE * self.scatter / amplitude if sparing else 0)
        levelling = self.trusted * np.float32(_LEVELLING / self.trusted.sum() if sparing else 0)
        filled = ahead = np.clip(target, 0, limit) * self.trusted
        for step in range(min(_ROUNDS, int(_BUDGET / (2 * target.size * sum(target.shape))))):
            error = blurred(ahead, sigma)
            error -= target
            error *= self.trusted
            error -= levelling * error.sum()
            gradient = blurred(error, sigma)
            gradient += penalty * (1 - filled)
            before, filled = filled, np.minimum(np.maximum(ahead - gradient, 0), limit)
            ahead = filled + np.float32(step / (step + 3)) * (filled - before)
        return self.occupancy(amplitude, sigma, False) if sparing and filled.max() < _FAINT else filled


def _levelled(residual: np.ndarray, sound: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the residual less its background, and the scatter that is left among the `sound` voxels.

    If that is more than noise, the fit is made again without the voxels that stray from it. They hold the
    blur of a surface beyond the box, or of a pore that was not called.
    """
    for _ in range(_REFITS + 1):
        height = residual - _background(residual, sound)
        scatter = float(np.sqrt(np.mean(height[sound] ** 2)))
        if scatter < _STRAY:
            break
        sound = sound & (np.abs(height) <= _STRAY * scatter)
    return height, scatter


def _background(residual: np.ndarray, sound: np.ndarray) -> np.ndarray:
    """Fit the sound voxels with a linear trend, plus an offset for each line along z to absorb rings."""
    axes = np.ogrid[tuple(map(slice, sound.shape))]
    step = max(sound.size // 200_000, 1)
    places, values = np.argwhere(sound)[::step], residual[sound][::step]
    centre = places.mean(axis=0)
    offsets = places - centre
    ridge = len(places) * np.eye(3) / 2
    slopes = np.linalg.solve(offsets.T @ offsets + ridge, offsets.T @ (values - values.mean()))
    plane = sum(
        np.float32(slope) * (axis - middle).astype(np.float32)
        for slope, axis, middle in zip(slopes, axes, centre, strict=True)
    )
    plane = plane + values.mean()
    # The extra voxels draw a line that has few sound voxels towards the plane.
    return plane + (((residual - plane) * sound).sum(axis=0) / (sound.sum(axis=0) + 12)).astype(np.float32)
