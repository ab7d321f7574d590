"""How far a scan leaves the expected band, in standard deviations of what sound material does."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage as ndi

from flawlight.arrays.boxes import Box, grown, whole
from flawlight.arrays.filters import cell_mean, interpolated, smoothed
from flawlight.arrays.kernels.excess import beyond_band
from flawlight.arrays.morphology import dilated
from flawlight.volumes.scan.scan import Expected, Scan, ScanView

SCALES = (0.75, 1.4)
"""The smoothings, in voxels, that suit the smallest pores and the tightest cracks. Clouds have wider ones."""
EVEN = 0.98
"""A voxel whose least share is above this lies beneath the skin."""
NOISE_PEAK = 4.5
"""The standard deviations that sound material reaches about once in a small part."""
REACH = 12
"""The voxels around a place on which its excess depends."""
_AROUND = 1.45  # cells of 2 voxels, of smoothing, which give the level of the material around a place
_TAIL, _TAIL_SDS = 0.999, 3.09  # real texture has longer tails than noise, so its spread is read far out
_STRONG = 0.25  # of the contrast: neither shading nor a cloud reaches this
_AIR = 0.45  # of the contrast: what is left of a ring or of the shading is never so dark, and a void is
_STREAKS = 0.25  # more texture where the shading is not fitted: its darkest streaks otherwise reach 5.5
_SKIN_REACH = 5.0  # which carries the skin's doubt about a voxel beyond the band's end
_ON_AXIS = 0.6  # more noise on the rotation axis, which the same few pixels see in every view
_AT_A_FACE = 0.5  # more noise, since smoothing repeats the last voxel there
DRIFT = 0.25
"""The standard deviation of what is left of a ring, as a share of what was taken off."""
SKIN_DOUBT = 0.04  # of the contrast: the roughest dents leave the band by about four times this
_LEAST_RIM = 0.1  # of the contrast: beam hardening brightens a sharp corner by this, beyond what is predicted
_BOXES, _SIDE = 16, 48


def with_texture(scan: Scan, low: Any) -> Expected:
    """Return what is expected of a scan that has this band, with the texture of a sample of its material.

    Defects are nearly all dark, so the bright side shows what sound material does, however porous the part.
    """
    boxes = scan.extent.occupied(_SIDE)
    chosen = np.random.default_rng(0).permutation(len(boxes))[:_BOXES]
    *details, skin = map(
        np.concatenate,
        zip(*scan.work.map(partial(_sample, scan, low), [boxes[k] for k in chosen]), strict=True),
    )
    spreads = []
    for scale, detail in zip(SCALES, details, strict=True):
        white = (8 * np.pi**1.5 * scale**3) ** -0.5  # what this smoothing leaves of white noise
        middle, near, far = np.quantile(detail, [0.5, 0.841, _TAIL]) if len(detail) else (0, white, white)
        # Bright inclusions, however many, must not pass for texture.
        spreads.append(float(max(np.clip((far - middle) / _TAIL_SDS, 0, 2 * (near - middle)), white / 2)))
    brightest = np.quantile(skin, 0.99) - 2 * spreads[0] if len(skin) else 0
    return Expected(low, tuple(spreads), max(1.5 * float(brightest) / scan.full_contrast, _LEAST_RIM))


def _sample(scan: Scan, low: Any, box: Box) -> list[np.ndarray]:
    """Return each scale's detail beneath the skin, and the finest scale's grey values in the skin."""
    outer, inner = grown(box, 4, scan.shape)
    view, is_even = scan[outer], low[outer] > EVEN
    residual, skin = view.levelled(), view.part & dilated(~is_even, 2)
    is_even &= ~dilated(view.cavities, 2)
    smooth = [smoothed(residual, scale, 3) for scale in SCALES]
    around, deep = _around(residual, smooth[0], is_even, scan.full_contrast), (is_even & ~skin)[inner]
    return [
        *(((one - around) * view.gain)[inner][deep][::3] for one in smooth),
        smooth[0][inner][skin[inner]][::3],
    ]


def _around(residual: np.ndarray, fine: np.ndarray, is_even: np.ndarray, contrast: float) -> np.ndarray:
    """Return the level of the material around each voxel. It is 0 where there is none."""
    is_plain = is_even & (fine < _STRONG * contrast) & (fine > -_STRONG * contrast)
    total, weight = (smoothed(cell_mean(one), _AROUND, 2) for one in (residual * is_plain, is_plain))
    return interpolated(total / (weight + np.float32(0.01)), 2, whole(residual.shape))


class Excess(NamedTuple):
    """How far each voxel of a box lies outside the band, at one scale."""

    height: np.ndarray
    """By how much it is too dark or too bright, in units of the noise. It is negative within the band."""
    sigmas: np.ndarray
    """The same, in standard deviations of what sound material does there."""


def excesses(view: ScanView, residual: np.ndarray) -> list[Excess]:
    """Return the excess of a box's levelled `residual` at each of the `SCALES`.

    A voxel must stand out from the material around it too, unless it is too strong to be shading or a cloud.
    """
    expected, full, is_even = view.scan.expected, view.scan.full_contrast, view.low > EVEN
    smooth, has_skin = [smoothed(residual, scale, 3) for scale in SCALES], not is_even.all()
    around, found = _around(residual, smooth[0], is_even, full), []
    skin = smoothed(~is_even * np.float32(_SKIN_REACH), 1.5, 3) if has_skin else np.zeros_like(around)
    misfit, gain, (slices, plane) = view.misfit, view.gain, _noisier(view)
    planes = np.array([DRIFT * ndi.maximum_filter(np.abs(view.rings()), 3), plane], np.float32).reshape(2, -1)
    for scale, values, spread in zip(SCALES, smooth, expected.spreads, strict=True):
        low = smoothed(view.low, scale, 3) if has_skin else np.ones_like(around)
        rows = tuple(one.reshape(len(one), -1) for one in (values, around, low, skin, misfit, gain))
        figures = [full, spread, expected.rim * full, SKIN_DOUBT * full, _STREAKS * spread, _AIR * full]
        both = beyond_band(rows, planes, slices, np.array(figures, np.float32))
        found.append(Excess(*(one.reshape(view.shape) for one in both)))
    return found


def _noisier(view: ScanView) -> tuple[np.ndarray, np.ndarray]:
    """Return how much more noise than usual smoothing leaves in each slice, and at each place in a slice.

    There is more on the rotation axis, and at the scan's faces.
    """
    (_, rows, columns), (row, column) = (places := np.ogrid[view.box]), view.scan.axis
    z, y, x = (
        1 + _AT_A_FACE * np.exp(-np.minimum(place, side - 1 - place))
        for place, side in zip(places, view.scan.shape, strict=True)
    )
    on_axis = 1 + _ON_AXIS / (1 + ((rows - row) ** 2 + (columns - column) ** 2) / 16)
    return z.ravel().astype(np.float32), (on_axis * y * x)[0]
