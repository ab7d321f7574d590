"""One defect's kind and size, from the shape that fits its grey values or else from its outline."""

import math
from dataclasses import dataclass, replace

import numpy as np

from flawlight.arrays.filters import local_mean
from flawlight.arrays.morphology import dilated, eroded, label, near
from flawlight.volumes.expected.blur import VOXEL_BLUR
from flawlight.volumes.explain.fitting import Fit, best_fit
from flawlight.volumes.explain.kinds import CLOUD, POWDER, kind_by_density, kind_of_void, sheet_odds
from flawlight.volumes.explain.occupancy import Signal, blurred
from flawlight.volumes.explain.shape import Shape, shape_of

Z90 = 1.645
"""Standard deviations on each side of a 90 % interval."""
VOID_DOUBT = 0.03
"""The standard deviation of the logarithm of an empty void's contrast, as the shading predicts it."""
_WIDE = 0.68  # of its power survives a smoothing over 2.5 voxels: a crack keeps 0.5, and a cloud 0.8
_FINE_NOISE = 1 / (8 * np.pi**1.5)  # the variance that a smoothing over one voxel leaves of the noise
_FAINT = 0.04  # of the contrast: a crack that is fainter is open by under a seventh of a voxel
_BESIDE = (0.04, 0.12)  # of a void: a rough pore has less than the first of these away from its body
_EDGE = 0.25  # voxels: the standard deviation of where an outline between two surfaces lies
_ROW = 1.4  # one axis over the next, from which a void is drawn out: a pair of pores has 2, and one has 1
_TOUCHING = 0.7  # of a voxel is void between pores that run together. Half a voxel of metal leaves less.
_HARDENED = 0.007  # of its diameter, by which beam hardening misleads the fit of a pore, whatever the noise
_LOST_TIPS = 1.4  # blurs, by which a crack or a sharp corner can outreach what is measured of it


@dataclass(frozen=True)
class Size:
    """One defect's measured volume, shape and kind. Its doubts are standard deviations."""

    shape: Shape
    kind: str
    voxels: float
    """The volume, in voxels. That of a cloud is the void in it."""
    volume_doubt: float
    """In the volume's logarithm."""
    edge_doubt: float
    """In where its tips are, in voxels."""
    lost: float = 0.0
    """The voxels by which it may outreach what was measured of it."""
    sheet: float = 0.0
    """The probability that it is a crack or lack of fusion, and not a pore."""
    crack_likeness: float = 0.0
    joined: float = 1.0
    """The share of its diameter that is surely one void. It is less for a row of pores that may not touch."""


@dataclass(frozen=True)
class Optics:
    """How a scan shows a defect."""

    blur: np.ndarray
    """The standard deviation along each axis, in voxels."""
    void: float | None
    """An empty void's full contrast, in units of the noise."""
    spacing: np.ndarray


def size_as_outlined(outline: np.ndarray, kind: str, spacing: np.ndarray) -> Size:
    """Measure something of this `kind` that fills its whole `outline`, as missing or extra material does."""
    voxels = float(outline.sum())
    doubt = _EDGE * np.count_nonzero(outline & ~eroded(outline)) / voxels
    return Size(shape_of(outline.astype(np.float32), spacing), kind, voxels, doubt, 2 * _EDGE)


def size_of_cloud(residual: np.ndarray, outline: np.ndarray, even: np.ndarray, optics: Optics) -> Size | None:
    """Measure a candidate that is wide and faint, or return None for any other.

    Args:
        residual: The levelled grey values around it. A cloud is too wide to be levelled again.
        outline: Its voxels.
        even: The voxels that lie beneath the skin, and in no other defect.
        optics: How the scan shows it.
    """
    inside = outline & even
    if not optics.void or not eroded(outline, 2).any() or not inside.any():
        return None
    around = near(outline, 4)
    fine, wide = (local_mean(residual, even, scale)[around & even] for scale in (1.0, 2.5))
    is_wide = wide @ wide > _WIDE * (fine @ fine - _FINE_NOISE * len(fine))
    if not (is_wide or np.quantile(np.abs(fine), 0.99) < _FAINT * optics.void + 3 * _FINE_NOISE**0.5):
        return None
    if (emptiness := -np.median(residual[inside]) / optics.void) < 0 or kind_by_density(emptiness) != CLOUD:
        return None
    voxels = -float(residual[around & even].sum() * outline.sum() / inside.sum()) / optics.void
    doubt = np.hypot(0.15, np.sqrt(len(fine)) / optics.void / max(voxels, 1))
    return replace(
        size_as_outlined(outline, CLOUD, optics.spacing),
        voxels=max(voxels, 1),
        volume_doubt=doubt,
        edge_doubt=2,
    )


def size_of(signal: Signal, optics: Optics, build: np.ndarray, is_fitted: bool = True) -> Size:
    """Measure a defect and name its kind. `build` is the direction in which the part was printed.

    Unless it `is_fitted` with a shape, it is only deconvolved, which is ten times as quick.
    """
    blur, void = np.sqrt((optics.blur**2 - VOXEL_BLUR**2).clip(0)), None if signal.bright else optics.void
    peak = max(float(blurred(signal.height, 0.7)[signal.outline].max()), 1)
    prior = (void, VOID_DOUBT) if void else (max(1.5 * peak, (optics.void or 0) / 2), 0.5)
    if is_fitted and not signal.is_open and (fit := best_fit(signal, blur, optics.spacing, prior)):
        size, amplitude = _as_fitted(fit, optics.spacing), fit.amplitude
        is_resolved = fit.axes[2] > 6 * optics.blur.max() * optics.spacing.max() / optics.spacing.min()
    else:
        core = _core_contrast(signal, float(optics.blur.mean()))
        amplitude, is_resolved = (
            core or void or max(peak, float(signal.height[signal.outline].max())),
            bool(core),
        )
        size = _as_deconvolved(signal, amplitude, optics, is_resolved)
    if signal.bright:
        return replace(size, kind="inclusion", sheet=0.0)
    emptiness = min(amplitude / void, 1) if void else 1.0
    if is_resolved and (kind := kind_by_density(emptiness)):
        return replace(size, kind=kind, sheet=0.0, voxels=size.voxels * (1 if kind == POWDER else emptiness))
    kind, likeness = kind_of_void(size.shape.form, size.sheet, build)
    if size.shape.form.thickness < 2 * optics.blur.max() * optics.spacing.min():
        likeness = max(likeness, 1)  # its opening is lost in the blur, so it may be as tight as a crack
    if kind == "pore" and size.shape.form.axes[0] > _ROW * size.shape.form.axes[1]:
        size = replace(size, joined=_joined(signal, amplitude, optics, size.shape.diameter))
    return replace(
        size, kind=kind, crack_likeness=likeness, voxels=size.voxels * (1 if is_resolved else emptiness)
    )


def _joined(signal: Signal, amplitude: float, optics: Optics, diameter: float) -> float:
    """Return the share of a pore's `diameter` that its largest piece has, once the blur is undone."""
    shares = signal.occupancy(amplitude, float(optics.blur.mean()))
    pieces, boxes = label(shares > _TOUCHING, diagonal=False)
    if len(boxes) < 2:
        return 1.0
    largest = dilated(pieces == np.bincount(pieces[pieces > 0]).argmax())
    return min(shape_of(shares * largest, optics.spacing).diameter / diameter, 1)


def _as_fitted(fit: Fit, spacing: np.ndarray) -> Size:
    """Return the size of the shape that was fitted."""
    voxels, axes = float(fit.shares.sum()), fit.axes * spacing.min()
    shape = shape_of(fit.shares, spacing, float(np.hypot(axes[0], axes[2])))
    if fit.sheet > 0.5:
        form = replace(shape.form, thickness=min(axes[2], shape.form.thickness))
        return Size(replace(shape, form=form), "", voxels, max(fit.doubt, 0.1), 0.5, 0.5, fit.sheet)
    # A ball of a few voxels fills them by more than its own volume. The truth lies between the two.
    excess = 6 / np.pi * voxels * spacing.prod() / axes.prod()
    axes, voxels = axes * excess ** (1 / 6), voxels / np.sqrt(excess)
    width, form = axes[0] / spacing.min(), replace(shape.form, axes=axes)
    shape = replace(
        shape, form=form, diameter=axes[0], extents=np.sqrt(axes**2 @ form.directions**2), is_ellipsoid=True
    )
    by_noise = min(fit.doubt * width, 1)  # its outline bounds it
    doubt = math.hypot(by_noise, width * np.log(excess) / 6, width * _HARDENED)
    return Size(shape, "", voxels, 3 * doubt / width, doubt, 0.0, fit.sheet)


def _core_contrast(signal: Signal, blur: float) -> float | None:
    """Return a defect's own contrast, if it is thick enough to have a core that the blur does not reach.

    That depth is taken from the grey values, because a thin crack in a wide outline is as faint as powder.
    """
    height = blurred(signal.height, 0.7)
    body = signal.reach & (height > np.quantile(height[signal.outline], 0.75) / 2)
    core = ~near(~body, 1 + 2 * blur)
    return max(float(np.median(signal.height[core])), 1) if core.sum() >= 8 else None


def _as_deconvolved(signal: Signal, amplitude: float, optics: Optics, is_resolved: bool) -> Size:
    blur = float(optics.blur.mean())
    shares = signal.occupancy(amplitude, blur if blur > 1.2 * VOXEL_BLUR else 0)
    if is_resolved:  # the background sinks into the middle of a wide region, which is therefore filled in
        shares = np.maximum(shares, eroded(signal.outline, 3))
    if not shares.any():
        shares = signal.outline * np.float32(max(signal.height[signal.outline].mean(), 1) / amplitude)
    seen, voxels = blurred(shares, blur), float(shares.sum())
    hidden_share = 1 - float(np.vdot(seen, signal.trusted) / seen.sum())
    noise = 3 * max(signal.scatter, 0.5) * np.sqrt(signal.trusted.sum()) / (amplitude * voxels)
    doubt = float(
        np.linalg.norm(
            [min(noise, 0.7), 0.05 if is_resolved or not signal.bright else 0.5, 0.3 * hidden_share]
        )
    )
    faintness = signal.scatter / (amplitude * max(float(seen.max()), 0.05))
    shape = shape_of(shares, optics.spacing)
    body, (long, middle, short) = eroded(shape.mask), shape.form.axes
    is_chain = long > _ROW * middle and middle < _ROW * short
    beside = float(shares[~near(body, 3)].sum()) * (body.any() and not is_chain)  # a crack that leaves a pore
    sheet = max(sheet_odds(shape.form, optics.spacing), float(np.interp(beside / voxels, _BESIDE, (0, 1))))
    return Size(shape, "", voxels, doubt, 0.35 + min(2 * faintness, 1), _LOST_TIPS * blur, sheet)
