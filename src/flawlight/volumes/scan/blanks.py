"""Grey values that were not measured: padding, lost slices and chunks, and slices that were each rescaled."""

from functools import partial
from typing import Any

import numpy as np
from scipy import ndimage as ndi

from flawlight.arrays.blocks import BLOCK
from flawlight.arrays.boxes import Box, grown
from flawlight.arrays.filters import cell_mean, smoothed
from flawlight.arrays.morphology import cells_to_voxels, dilated, squared_distances
from flawlight.tiles.regions import Marked, Regions, find_regions
from flawlight.volumes.scan.scan import Scan

_PATCH = 4  # voxels along the side of a constant square, which noise does not make by chance
_UNBLURRED = 0.07  # of a step: the first voxel beyond a real surface still lacks more than this
_LEAST_CUT = 200  # voxels of a cut's face, which noise on a real surface does not add up to
_COPIES = 3  # of one slice in a row: resampling makes fewer, so more stand in for slices that were lost
_SLICES = 24


def is_padding(voxels: Any, value: float) -> bool:
    """Return whether a constant is padding, which ends in a step, and not clipped air, which fades out."""
    depth, height, width = voxels.shape
    planes = [voxels[z : z + 1, 0:height, 0:width][0] for z in np.arange(1, 4) * depth // 4]
    planes += [voxels[0:depth, y : y + 1, 0:width][:, 0] for y in np.arange(1, 4) * height // 4]
    steps = [np.zeros((0, 3))]
    for lines in (one for plane in planes for one in (plane, plane.T) if one.shape[1] >= 2 * 3):
        windows = np.lib.stride_tricks.sliding_window_view(lines, 2 * 3, axis=1)
        for view in (windows, windows[..., ::-1]):
            same = view == value
            steps.append(view[same[..., :3].all(axis=-1) & ~same[..., 3:].any(axis=-1)][:, 3:])
    first, _, third = (np.concatenate(steps) - value).T
    is_noisy = (first != third).sum() >= len(first) / 10  # segmented values end in a step too
    return bool(is_noisy and first.sum() >= (1 - 2 * _UNBLURRED) * third.sum())


def find_blanks(scan: Scan) -> tuple[Regions, np.ndarray]:
    """Return the regions of one constant value, and which of them stand where the part has no data.

    A region counts if it cuts the material with no blur, or passes for material. It must also reach a face of
    the scan or be a box, as a lost chunk is: any other is treated as the void that it looks like.
    """
    regions = find_regions(scan.work, "blanks", partial(_constant, scan), scan.shape, diagonal=False)
    lengths = regions.high - regions.low
    at_a_face = ((regions.low == 0) | (regions.high == scan.shape)).any(axis=1)
    is_chunk = (regions.sizes == lengths.prod(axis=1, dtype=np.int64)) & (np.median(lengths, axis=1) >= BLOCK)
    return regions, (regions.marked >= _LEAST_CUT) & (at_a_face | is_chunk)


def _constant(scan: Scan, box: Box) -> Marked:
    """Return the constant voxels, marked where they cut the material or pass for it."""
    outer, inner = grown(box, 2 * _PATCH, scan.shape)
    around = scan[outer]
    flat, is_copy = (
        _constant_squares(around.grey),
        np.r_[False, (around.grey[1:] == around.grey[:-1]).all(axis=(1, 2))],
    )
    flat[ndi.binary_opening(is_copy, np.ones(_COPIES))] = True
    if not flat.any():
        return None
    residual = around.residual()
    solid = ~scan.air[outer]
    like_material = solid & (np.abs(residual) < 6)
    if scan.noise < 2 * scan.grey_step:  # so coarsely rounded that sound material is constant in places
        flat &= ~like_material
    marks = flat & like_material & (around.grey < around.grey.max())  # the brightest value may be clipped
    solid &= ~flat
    if (dilated(flat) & solid).any():
        squares = squared_distances(flat, 4)
        layers = (squares == 1, (squares >= 8) & (squares < 16), flat & dilated(solid))
        first, third, blank = (
            smoothed(cell_mean(residual * layer), 2.5) / (smoothed(cell_mean(layer), 2.5) + 1e-6)
            for layer in layers
        )
        jump = np.abs(blank - third)
        is_cut = (np.abs(first - third) < _UNBLURRED * jump) & (jump > 6 * scan.grey_step / scan.noise)
        marks |= layers[2] & cells_to_voxels(is_cut, flat.shape)
    return flat[inner], marks[inner]


def _constant_squares(grey: np.ndarray) -> np.ndarray:
    """Return the voxels that lie in a constant square of their slice."""
    ends, flat = np.subtract(grey.shape[1:], _PATCH - 1), np.zeros(grey.shape, bool)
    shifts = [np.s_[:, y : y + ends[0], x : x + ends[1]] for y in range(_PATCH) for x in range(_PATCH)]
    same = np.ones(grey[shifts[0]].shape, bool)
    for shift in shifts[:0:-1]:
        if not np.logical_and(same, grey[shift] == grey[shifts[0]], out=same).any():
            return flat
    for shift in shifts:
        flat[shift] |= same
    return flat


def has_scaled_slices(voxels: Any) -> bool:
    """Return whether each slice was stretched to the same grey range.

    Clipping also gives every slice the same ends, but then chance decides how many voxels reach them.
    """
    depth, height, width = voxels.shape
    ends, counts = set(), []
    for z in np.unique(np.linspace(0, depth - 1, _SLICES).astype(int)):
        plane = voxels[z : z + 1, 0:height, 0:width]
        ends.add((plane.min(), plane.max()))
        if len(ends) > 1:
            return False
        counts.append([np.count_nonzero(plane == end) for end in (plane.min(), plane.max())])
    mean, variance = np.mean(counts, axis=0), np.var(counts, axis=0)
    return bool(mean.max() < 0.03 * height * width and (variance / mean).mean() < 0.5)
