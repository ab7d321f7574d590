"""Places in a training scan that may be real defects, and so must not be taught as sound."""

import numpy as np
from scipy import ndimage as ndi

from flawlight.arrays.boxes import grown, sides, tiles
from flawlight.arrays.filters import cell_mean, local_mean, smoothed
from flawlight.arrays.morphology import cell_all, cells_to_voxels, dilated, eroded, label
from flawlight.arrays.robust import robust_sd, sample
from flawlight.volumes.scan.scan import ScanView

# In standard deviations. A pore on a ring is compact only at a level above the ring's.
_LEVELS = (4.5, 6, 10, 18)
_SPECK = 6  # times the 90th percentile of the spot height, which noise alone never reaches
_LARGEST = 16  # cells: rims, rings and streaks run on for longer than this


def find_suspects(scan: ScanView) -> np.ndarray:
    """Return the cavities, and the compact blobs of high local contrast.

    Leaving out all high contrast would also hide the rims and rings, which must be learnt as sound.
    """
    if scan.scan.suspects:
        return scan.scan.suspects(scan)
    noise, contrast = scan.scan.noise, scan.scan.contrast
    cells = cell_mean(scan.levelled() * noise if scan.scan.inserts else scan.grey)
    inside = eroded(cell_all(scan.part))
    found = ~cell_all(~scan.cavities)
    for _ in range(2):  # in a porous scan the first background is itself darkened by the pores
        sound = inside & ~dilated(found)
        if not sound.any():
            break
        deviation = local_mean(cells, inside, 0.6) - local_mean(cells, sound, 2.5)
        spread = max(robust_sd(sample(deviation[sound])), noise / 10)
        skin = inside & ~eroded(inside)
        for level in _LEVELS:
            dark, bright = (_compact((sign * deviation > level * spread) & inside, skin) for sign in (-1, 1))
            if level > _LEVELS[0]:
                found |= dark | bright
            elif dark.sum() > 5 * bright.sum():  # noise reaches the lowest level too, but equally both ways
                found |= dark
        if contrast:  # a long crack is not compact, but no artefact is this dark
            found |= eroded(inside, 2) & (deviation < -max(8 * spread, 0.12 * contrast))
    return cells_to_voxels(dilated(found), scan.part.shape) | dilated(_specks(scan), 2)


def _specks(scan: ScanView) -> np.ndarray:
    """Return spots of a few voxels, which averaging into cells would lose among the material's texture."""
    height = np.empty(scan.part.shape, np.float32)
    for box in tiles(height.shape, 128):
        outer, inner = grown(box, 4, height.shape)
        smooth = smoothed(scan[outer].levelled(), 0.6, 3)
        # A spot curves the same way along every axis. An edge, ring or streak is flat along one.
        curves = [ndi.correlate1d(smooth, [-0.5, 0, 1, 0, -0.5], axis)[inner] for axis in range(3)]
        height[box] = np.maximum(np.minimum.reduce(curves), -np.maximum.reduce(curves))
    deep = eroded(scan.part, 2)
    typical = np.quantile(sample(height[deep]), 0.9) if deep.any() else np.inf
    return deep & (height > max(_SPECK * typical, 0.5))


def _compact(mask: np.ndarray, skin: np.ndarray) -> np.ndarray:
    blobs, boxes = label(mask, diagonal=False)
    count = len(boxes)
    small = np.array([False] + [sides(box).max() <= _LARGEST for box in boxes])
    sizes = np.bincount(blobs[mask], minlength=count + 1)
    buried = np.bincount(blobs[mask & skin], minlength=count + 1) <= sizes / 2
    return (small & buried)[blobs]
