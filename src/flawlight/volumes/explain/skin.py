"""Tell a defect from the blur of the part's surface, and follow it into the skin."""

import numpy as np

from flawlight.arrays.filters import smoothed
from flawlight.arrays.morphology import closed, dilated, eroded, near

SKIN = 4
"""The depth in voxels to which the surface's blur and bright rim can hide a defect from a detector."""

_WIDTHS = (0.8, 1.6)  # voxels: a mixture of these two blurs can stand for any that a scan has
_RIM = 3.0  # voxels, over which beam hardening brightens the material under the surface
_SAMPLES = 4000  # voxels are enough to fit seven numbers
_MOUTH = 2  # voxels: half the width of a notch that the blur of a tight crack makes
_OWN = 0.5  # of a defect's height is left at its boundary
_OUTERMOST = 1.5  # voxels: one that shares a face or an edge with the air is under a voxel deep
_ROBUST = 1.48  # standard deviations in a median absolute deviation
_FAINTEST = 0.12  # of the contrast: the haze and the rim of a sound skin stray by less
_SURE = 3  # standard deviations of the sound skin


def bridged(part: np.ndarray, where: np.ndarray) -> np.ndarray:
    """Return the part with its narrow notches filled in `where`: a crack's mouth is as dark as air."""
    return part | (where & closed(part, _MOUTH))


def sound_skin(residual: np.ndarray, part: np.ndarray, sound: np.ndarray) -> np.ndarray:
    """Return the residual that the `part` would have with no defect, as its `sound` voxels show it.

    The fit finds the air's contrast, the width of the blur, how far the surface lies from the mask's,
    the bright rim, and a linear trend.
    """
    sharp, *wide = (smoothed((~part).astype(np.float32), width) for width in (*_WIDTHS, _RIM))
    terms = np.stack([sharp, *wide, sharp * (1 - sharp), *np.indices(part.shape, np.float32)]).reshape(7, -1)
    chosen = np.flatnonzero(sound)
    chosen = chosen[:: len(chosen) // _SAMPLES + 1]
    terms -= terms[:, chosen].mean(axis=1, keepdims=True)
    known, values = terms[:, chosen].astype(float), residual.ravel()[chosen]
    ridge = 0.01 * np.eye(7)  # leaves a term out if no sound voxel shows it
    weights = np.linalg.solve(known @ known.T + ridge, known @ values)
    return (weights.astype(np.float32) @ terms + values.mean()).reshape(part.shape)


def followed(
    height: np.ndarray,
    outline: np.ndarray,
    part: np.ndarray,
    free: np.ndarray,
    sound: np.ndarray,
    contrast: float,
) -> tuple[np.ndarray, bool]:
    """Return an outline with what it has left out in the skin, and whether the defect reaches the surface.

    It does if it keeps half of its height all the way to an outermost voxel of the part. Metal over a pore
    interrupts that, even where the detector has outlined it.

    Args:
        height: The departure from the `sound_skin`, which is positive in the defect.
        outline: The detector's.
        part: The part, with its voids filled in.
        free: The voxels that belong to no other defect.
        sound: The voxels that are far from every defect.
        contrast: That of an empty void.
    """
    outermost, skin = near(~part, _OUTERMOST), part & ~eroded(part, SKIN + 1)
    own = part & (height > _OWN * _strongest(height[outline]))
    plain = height[sound & skin & ~outermost]
    roughness = _ROBUST * np.median(np.abs(plain)) if len(plain) else 1
    clear = own & skin & free & (height > max(_SURE * roughness, _FAINTEST * contrast))
    outline = dilated(outline, SKIN + 1, within=outline | clear)
    return outline, bool((outline & own & outermost).any())


def _strongest(heights: np.ndarray) -> float:
    """Return the height that a tenth of the voxels exceed, which holds however wide the outline is."""
    return float(np.sort(heights)[9 * len(heights) // 10])
