"""Fit a blurred ball, ellipsoid and plate to a defect's grey values, and say which explains them best."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from flawlight.arrays.boxes import Box, bounds
from flawlight.arrays.filters import smoothed
from flawlight.arrays.kernels import fitting as kernel
from flawlight.arrays.kernels.fitting import NARROWEST, THICKEST
from flawlight.volumes.explain.occupancy import Signal, blurred

_LARGEST = 48  # voxels along a side: a larger defect's outline measures it as well
_BLUR_DOUBT = 0.1  # voxels, by which the blur here may differ from the surface's
_MODEL_ERROR = 0.012  # of a defect's height: no real blur is Gaussian, and no real pore is a ball
_STRETCH = 0.15  # the logarithm of a pore's axes over their mean, as a rule
_SKEWED = 9.0  # in chi-squared, which five free numbers reach by chance once in ten
# A plate's widths, and its log odds at those: noise flattens a small pore to under 4 voxels.
_PLATE_ODDS = (3.5, 5.0), (-9.0, -4.0)
_LOOSE = 4.0  # the standard deviation of a number of which nothing is known
_STRAY, _MISFIT = 7.0, 0.13  # a shape that fits leaves less over than so many sigmas, or this of its height
_PAIRS, _UPRIGHT = np.triu_indices(3), np.eye(3)


@dataclass(frozen=True)
class Fit:
    """One shape as it fits best."""

    shares: np.ndarray
    """Of each voxel in the signal's box, without the blur."""
    amplitude: float
    """Its full contrast, in units of the noise."""
    axes: np.ndarray
    """Its length, width and thickness, in voxels of the finest spacing."""
    doubt: float
    """The standard deviation of the logarithm of its length."""
    cost: float
    """Its chi-squared."""
    misfit: np.ndarray
    """What it leaves of the grey values, in standard deviations."""
    sheet: float = 0.0
    """The probability that the defect is a plate, and not round."""


class _Fitter:
    """Fits shapes to one signal. Each has a centre, a contrast, a blur, a level and its own numbers."""

    def __init__(
        self, signal: Signal, blur: np.ndarray, steps: np.ndarray, prior: tuple[float, float]
    ) -> None:
        self.box: Box = bounds(signal.known)
        self.signal, self.blur, self.steps, self.prior = signal, blur, steps, prior
        self.known, self.height = signal.known[self.box], signal.height[self.box]
        self.values, smooth = self.height[self.known], blurred(self.height * self.known, 0.7)
        self.weights = smooth.clip(0) * signal.reach[self.box] + 1e-9 * self.known
        self.peak = float(self.weights.max())
        self.noise = float(np.hypot(max(signal.scatter, 1), _MODEL_ERROR * self.peak))
        self.places = np.ascontiguousarray(np.argwhere(self.known))
        self.centre = np.average(self.places, axis=0, weights=self.weights[self.known] ** 2)
        self.voxels = max(float(self.weights.sum()) / prior[0], 0.5)

    def ball(self) -> Fit:
        return self._fitted([np.log(np.cbrt(self.voxels * self.steps.prod() * 3 / 4 / np.pi))])

    def ellipsoid(self, radius: float) -> Fit:
        return self._fitted([np.log(radius), *[0.01] * 5])

    def plate(self, frame: np.ndarray, radius: float) -> Fit:
        share = np.clip(self.voxels * self.steps.prod() / (np.pi * THICKEST * radius**3), 0.02, 0.8)
        return self._fitted([np.log(radius - NARROWEST), np.log(share / (1 - share)), 0.01, 0.01], frame)

    def _fitted(self, own: list[float], frame: np.ndarray = _UPRIGHT) -> Fit:
        """Fit the solid that starts from its `own` numbers."""
        (contrast, dimming), frame = self.prior, np.ascontiguousarray(frame)
        stretches = [_STRETCH if len(own) == kernel.ELLIPSOID else _LOOSE] * (len(own) - 1)
        doubts = np.array([*[_LOOSE] * 3, dimming, *[_BLUR_DOUBT] * 3, np.inf, _LOOSE, *stretches])
        best, left, curvature = kernel.fitted(
            np.array([0.0] * 8 + own),
            self.known.shape,
            (self.places, self.values.astype(np.float32), self.noise),
            (self.centre, self.steps, frame, self.blur, float(contrast), doubts),
        )
        shares = np.zeros(self.signal.height.shape, np.float32)
        shares[self.box] = kernel.solid(self.known.shape, self.centre + best[:3], best[8:], self.steps, frame)
        if len(own) == kernel.PLATE:
            radius, opening = kernel.plate_of(best[8:])
            axes = np.array([2 * radius, 2 * radius, opening])
        else:
            axes = 2 * kernel.ellipsoid_of(best[8:])[0][::-1]
        doubt = min(np.sqrt(abs(np.linalg.inv(curvature)[8, 8])), 0.5)
        amplitude = kernel.amplitude_of(best, float(contrast))
        return Fit(shares, amplitude, axes, doubt, float(left @ left), -left[: len(self.values)])

    def stretching(self, ball: Fit) -> tuple[float, np.ndarray]:
        """Return how much of a ball's misfit stretching would explain, and the directions, flattest first."""
        offsets, seen = (
            (self.places - self.centre) * self.steps,
            smoothed(ball.shares[self.box], self.blur + 0.5, 3),
        )
        terms = seen[self.known, None] * offsets[:, _PAIRS[0]] * offsets[:, _PAIRS[1]]
        factors, form = np.linalg.lstsq(terms, ball.misfit)[0], np.zeros((3, 3))
        form[_PAIRS] = factors
        return float(np.square(terms @ factors).sum()), np.linalg.eigh(form + form.T)[1]

    def explains(self, fit: Fit) -> bool:
        """Return whether a shape leaves no corner, tip or neighbour over."""
        left = np.zeros(self.known.shape, np.float32)
        left[self.known] = fit.misfit * self.noise
        noise = max(self.signal.scatter, 1) / 4  # what this smoothing leaves of it
        return bool(
            np.abs(smoothed(left, 0.7))[self.signal.trusted[self.box] > 0].max()
            < max(_STRAY * noise, _MISFIT * self.peak)
        )


def best_fit(signal: Signal, blur: np.ndarray, spacing: np.ndarray, prior: tuple[float, float]) -> Fit | None:
    """Return the shape that explains a closed defect best, or None if it is too large or none does.

    Args:
        signal: The grey values in and around the defect.
        blur: The scan's along each axis, in voxels, without a voxel's own width.
        spacing: The voxel size.
        prior: The defect's likely full contrast, and the standard deviation of that one's logarithm.
    """
    if max(signal.height.shape) > _LARGEST or signal.known.sum() < 30:
        return None
    fitter = _Fitter(signal, blur, spacing / spacing.min(), prior)
    best = fitter.ball()
    gain, frame = fitter.stretching(best)
    if gain > _SKEWED:
        oval = fitter.ellipsoid(best.axes[0] / 2)
        flat = fitter.plate(frame, max(oval.axes[:2].mean() / 2, NARROWEST + 0.5))
        # Each shape's evidence pays for its free numbers, and a misfit that is not noise weakens it all.
        misfit = max(min(oval.cost, flat.cost) / len(best.misfit), 1)
        is_flat = oval.axes[1] > 2 * oval.axes[2] and oval.axes[1] > 2 * NARROWEST
        rounded, flattened = [(best.cost, best)], [(flat.cost, flat)]
        (flattened if is_flat else rounded).append(
            (oval.cost + (1 if is_flat else 2) * _SKEWED * misfit, oval)
        )
        (round_cost, round_fit), (flat_cost, flat_fit) = (
            min(some, key=lambda one: one[0]) for some in (rounded, flattened)
        )
        sheet = float(
            expit((round_cost - flat_cost) / 2 / misfit + np.interp(flat_fit.axes[1], *_PLATE_ODDS))
        )
        best = replace(flat_fit if sheet > 0.5 else round_fit, sheet=sheet)
    return best if best.shares.any() and fitter.explains(best) else None
