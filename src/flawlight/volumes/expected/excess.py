"""How far a scan leaves the expected band, in standard deviations of what sound material does."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage as ndi

from flawlight.arrays.boxes import Box, grown
from flawlight.arrays.filters import smoothed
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
_AROUND = 3.0  # voxels of smoothing, which give the level of the material around a place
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
    around, deep = _around(residual, is_even, scan.full_contrast), (is_even & ~skin)[inner]
    smooth = [smoothed(residual, scale, 3) for scale in SCALES]
    return [
        *(((one - around) * view.gain)[inner][deep][::3] for one in smooth),
        smooth[0][inner][skin[inner]][::3],
    ]


def _around(residual: np.ndarray, is_even: np.ndarray, contrast: float) -> np.ndarray:
    """Return the level of the material around each voxel. It is 0 where there is none."""
    is_plain = is_even & (np.abs(smoothed(residual, SCALES[0], 3)) < _STRONG * contrast)
    return smoothed(residual * is_plain, _AROUND, 2.5) / (smoothed(is_plain, _AROUND, 2.5) + np.float32(0.01))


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
    expected, full, is_even = view.scan.expected, np.float32(view.scan.full_contrast), view.low > EVEN
    around, found = _around(residual, is_even, float(full)), []
    skin = np.float32(0) if is_even.all() else np.minimum(_SKIN_REACH * smoothed(~is_even, 1.5, 3), 1)
    rings = np.float32(DRIFT) * ndi.maximum_filter(np.abs(view.rings()), 3)
    noisier = _noisier(view)
    for scale, spread in zip(SCALES, expected.spreads, strict=True):
        smooth, slack = smoothed(residual, scale, 3), 1 - smoothed(view.low, scale, 3) if skin.any() else 0
        dark = np.minimum(around, 0) - np.maximum(smooth, -full) - slack * full  # air can be no emptier
        height = np.maximum(dark, smooth - np.maximum(around, 0) - skin * np.float32(expected.rim) * full)
        # A bright misfit of the shading can be a narrow rim. Of a dark one, `around` leaves only its streaks.
        streaks = np.maximum(skin * view.misfit / 2, np.minimum(view.misfit / 2, _STREAKS * spread))
        drift = rings + np.where(height > dark, view.misfit / 2, streaks)
        doubt = drift * (dark < _AIR * full) + skin * np.float32(SKIN_DOUBT) * full
        found.append(Excess(height, height / (spread * noisier + doubt)))
    return found


def _noisier(view: ScanView) -> np.ndarray:
    """Return how much more noise smoothing leaves than usual.

    There is more on the rotation axis, at the scan's faces, and where a low gain was made up for.
    """
    (_, rows, columns), (row, column) = (places := np.ogrid[view.box]), view.scan.axis
    factor = np.float32(1 + _ON_AXIS / (1 + ((rows - row) ** 2 + (columns - column) ** 2) / 16))
    for place, side in zip(places, view.scan.shape, strict=True):
        factor = factor * np.float32(1 + _AT_A_FACE * np.exp(-np.minimum(place, side - 1 - place)))
    return factor / view.gain
