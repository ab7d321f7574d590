"""Hits and misses for a POD curve: on labelled defects, or on voids implanted in the user's own scan."""

import numpy as np
from scipy.spatial.transform import Rotation

from flawlight.arrays.boxes import between, whole
from flawlight.arrays.morphology import dilated, eroded, label
from flawlight.io import Volume
from flawlight.io.scans.masks import load_truth
from flawlight.volumes.explain.occupancy import blurred
from flawlight.volumes.inspected import Inspected
from flawlight.volumes.propose.candidates import find_candidates
from flawlight.volumes.training.crops import tile_of

Trials = list[tuple[float, bool]]
"""The equivalent diameter of each defect, and whether it was found."""

_PIECE = 128
_ROOM = 9000  # voxels of material for each implant
_AT_ONCE = 100
_SIZES = (0.5, 2.5)  # times the smallest void that should be visible
_FINE = 3  # samples along a voxel's side


def labelled_trials(result: Inspected, truth: Volume) -> Trials:
    """Return the size of each defect in the mask `truth`, and whether a call in `result` touches it."""
    labels, _ = label(load_truth(truth, result.scan.volume, result.scan.extent.voxels))
    marked = labels[labels > 0]
    sizes, touched = (
        np.bincount(marked)[1:],
        np.bincount(marked, result.found.ids[whole(labels.shape)][labels > 0] > 0)[1:],
    )
    diameters = np.cbrt(6 * sizes * np.prod(result.scan.spacing) / np.pi)
    return list(zip(diameters.tolist(), (touched > 0).tolist(), strict=True))


def implanted_trials(result: Inspected, rng: np.random.Generator) -> Trials:
    """Implant voids in one piece of the scan, and search it again.

    They are smooth ellipsoids at the scan's own blur and void contrast, so they share nothing with the
    training implants. Each must reach the score that the scan needed without them: among many defects,
    a faint one would be believed more readily than it is alone.

    Args:
        result: The inspection of the untouched scan.
        rng: Chooses the piece, and the voids' places and shapes.

    Returns:
        The size of each void, and whether it was found. There are none if the piece has no room.
    """
    boxes, spacing, blur = (
        result.scan.extent.occupied(_PIECE),
        result.scan.spacing,
        float(np.mean(result.scan.blur)),
    )
    piece = result.scan[boxes[rng.integers(len(boxes))]]
    piece = piece.scan[
        between([max(span.stop - _PIECE, 0) for span in piece.box], [span.stop for span in piece.box])
    ]
    free = eroded(piece.part, 2) & ~dilated(result.found.probabilities[piece.box][0] > 0.05, 3)
    grey, sites, placed = piece.levelled(), np.argwhere(free), []
    for site in rng.permutation(sites[rng.integers(len(sites), size=3 * _AT_ONCE)]) if len(sites) else ():
        diameter = result.coverage.smallest_visible * np.exp(rng.uniform(*np.log(_SIZES)))
        void = _ellipsoid(diameter, spacing, blur, rng)
        low, core = site - np.array(void.shape) // 2, void >= void.max() / 2
        box = between(low, low + void.shape)
        if low.min() < 0 or free[box].shape != void.shape or not free[box][void > 0].all():
            continue
        grey[box] -= blurred(void, blur) * result.scan.full_contrast * piece.part[box]
        free[box] &= ~dilated(void > 0, 5)
        placed.append((float(np.cbrt(6 * void.sum() * spacing.prod() / np.pi)), box, core))
        if len(placed) >= min(len(sites) // _ROOM + 1, _AT_ONCE):
            break
    if not placed:
        return []
    scan = tile_of(piece).as_scan(grey)
    again = find_candidates(scan, result.model.scorer())
    clear = again.painted(again.scores >= result.found.least_score)
    return [(size, bool(clear[box][core].any())) for size, box, core in placed]


def _ellipsoid(diameter: float, spacing: np.ndarray, blur: float, rng: np.random.Generator) -> np.ndarray:
    """Return the share of each voxel that a void fills, with room around it for the blur."""
    stretch = np.exp(rng.normal(0, 0.2, 3))
    radii = np.maximum(diameter / 2 * stretch / np.cbrt(stretch.prod()), spacing.max() / _FINE)
    reach = np.ceil(radii.max() / spacing + 1 + 2.5 * blur).astype(int)
    axes = [
        ((np.arange(_FINE * (2 * side + 1)) + 0.5) / _FINE - side - rng.random()) * step
        for side, step in zip(reach, spacing, strict=True)
    ]
    points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1) @ (
        Rotation.random(rng=rng).as_matrix() / radii
    )
    inside = (points**2).sum(axis=-1) <= 1
    return inside.reshape([count for side in 2 * reach + 1 for count in (side, _FINE)]).mean(
        axis=(1, 3, 5), dtype=np.float32
    )
