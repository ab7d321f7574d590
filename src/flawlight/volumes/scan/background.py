"""The slowly varying grey values of material and of air, and the noise around them."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import ndimage as ndi

from flawlight.arrays.boxes import Box, between, coarser, finer, grown, tiles, whole
from flawlight.arrays.morphology import cell_all
from flawlight.arrays.robust import sample
from flawlight.tiles.store import Arrays, Store
from flawlight.tiles.work import Shared, Work
from flawlight.volumes.scan.noise import noise_and_grey_step
from flawlight.volumes.scan.overview import WHOLE_CELLS, Overview
from flawlight.volumes.scan.scan import FIELD_STEP

_BLOCK = FIELD_STEP // 2  # cells
_COUNTED = ("solid", "core", "bright", "dark", "air")
_BRICKS, _BRICK = 16, 48  # of cells, in which a large scan's noise is measured
_GAP = 6  # cells between bricks, which no filter reaches across


@dataclass(frozen=True)
class Fields:
    """The grey levels that vary slowly across a scan, with its noise and its contrast."""

    background: Shared
    threshold: Shared | None
    """The grey value at the surface, if any air is in view."""
    noise: float
    contrast: float | None
    grey_step: float
    air: float
    """The grey value of air, if any is in view."""
    dense: Shared | None
    """The grey value of a second, denser material."""


def find_fields(work: Work, overview: Overview, valid: Any) -> Fields:
    """Measure the background, the contrast and the noise. The noise is taken where `valid` is set."""
    depths = (2, 2)
    while True:  # stay as far from the surface as the walls and gaps allow
        store = work.by_tile(
            f"medians-{depths[0]}-{depths[1]}", partial(_medians, overview, depths), overview.cells
        )
        solid, core, bright, dark, air = sum(store[index]["counts"] for index in range(len(store)))  # type: ignore[misc]
        if core > 0.03 * solid and air >= 0.03 * dark:
            break
        depths = depths[0] - int(core <= 0.03 * solid), depths[1] - int(air < 0.03 * dark)
    material = "bright" if bright else "core"
    background = work.shared("background", partial(_field, work, store, material))
    if not (overview.contrast and air):
        threshold, contrast = None, None
    else:
        medians, counts = _gathered(store, "air")
        contrast = overview.material - float(np.median(sample(medians[counts >= min(8, counts.max())])))
        # A surface lies where it is steepest. That is halfway up, unless the air has been clipped.
        height = np.float32(np.clip(1 - (overview.material - overview.split) / contrast, 0.25, 0.5))
        threshold = work.shared(
            "threshold", lambda: height * background.array + (1 - height) * _field(work, store, "air")
        )
    figures = work.once(
        "noise", partial(_noise, overview, depths, _gathered(store, material)[1], contrast, valid)
    )
    noise, grey_step = figures["figures"].tolist()
    dense = None
    if np.isfinite(overview.dense_split):
        dense = work.shared("dense", partial(_field, work, store, "dense"))
    return Fields(
        background, threshold, noise, contrast, grey_step, overview.material - (contrast or 0), dense
    )


def _medians(overview: Overview, depths: tuple[int, int], box: Box) -> Arrays:
    classes = overview.classes(box, depths)
    found = {"counts": np.array([np.count_nonzero(classes[name]) for name in _COUNTED])}
    names = ["bright", "air"]
    if not classes["bright"].any():
        names.append("core")
    if np.isfinite(overview.dense_split):
        names.append("dense")
    for name in names:
        blocks = np.where(classes[name], classes["cells"], np.nan)
        blocks = np.pad(blocks, [(0, -side % _BLOCK) for side in blocks.shape], constant_values=np.nan)
        z, y, x = (side // _BLOCK for side in blocks.shape)
        blocks = (
            blocks.reshape(z, _BLOCK, y, _BLOCK, x, _BLOCK).transpose(0, 2, 4, 1, 3, 5).reshape(z, y, x, -1)
        )
        blocks.sort()  # NaN sorts last
        counts = np.count_nonzero(blocks == blocks, axis=-1)
        found[name] = np.take_along_axis(blocks, np.maximum(counts - 1, 0)[..., None] // 2, axis=-1)[..., 0]
        found[f"{name}-counts"] = counts.astype(np.uint8)
    return found


def _gathered(store: Store, name: str) -> tuple[np.ndarray, np.ndarray]:
    shape = [span.stop for span in coarser(whole(store.shape), _BLOCK)]
    medians, counts = np.empty(shape, np.float32), np.empty(shape, np.uint8)
    for index, box in enumerate(tiles(store.shape, store.tile)):
        tile = store[index]
        medians[coarser(box, _BLOCK)], counts[coarser(box, _BLOCK)] = tile[name], tile[f"{name}-counts"]
    return medians, counts


def _field(work: Work, store: Store, name: str) -> np.ndarray:
    """Return the blocks' medians, carried on beyond where they are known, and smoothed."""
    medians, counts = _gathered(store, name)
    nearest = ndi.distance_transform_edt(
        counts < min(8, counts.max()), return_distances=False, return_indices=True
    )
    filled = np.stack([medians[tuple(plane)] for plane in nearest.swapaxes(0, 1)])
    del nearest
    boxes = tiles(filled.shape, 64)
    outers = [grown(box, 5, filled.shape) for box in boxes]
    for box, piece in zip(
        boxes, work.map(_smooth, [(filled[outer], inner) for outer, inner in outers]), strict=True
    ):
        medians[box] = piece
    return medians


def _smooth(piece: tuple[np.ndarray, Box]) -> np.ndarray:
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(piece[0], 2, "reflect"), (5, 5, 5))
    # NumPy's vectorised sort is several times faster here than SciPy's median filter.
    medians = np.array([np.sort(plane.reshape(*plane.shape[:2], -1))[..., 62].copy() for plane in windows])
    return ndi.gaussian_filter(medians, 0.8, mode="nearest")[piece[1]].copy()


def _noise(
    overview: Overview, depths: tuple[int, int], counts: np.ndarray, contrast: float | None, valid: Any
) -> Arrays:
    shape = np.array(overview.cells)
    if math.prod(overview.cells) <= WHOLE_CELLS:
        boxes = [whole(overview.cells)]
    else:
        known, side = np.flatnonzero(counts >= min(8, counts.max())), np.minimum(shape, _BRICK)
        centres = _BLOCK * np.transpose(
            np.unravel_index(np.random.RandomState(0).choice(known, _BRICKS), counts.shape)
        )
        boxes = [between(low, low + side) for low in np.clip(centres - side // 2, 0, shape - side)]
    cells, cores, greys = [], [], []
    for box in boxes:
        classes, voxels = overview.classes(box, depths), finer(box, 2, overview.voxels.shape)
        gap = [(0, _GAP if len(boxes) > 1 else 0), (0, 0), (0, 0)]
        cells.append(np.pad(classes["cells"], gap, "edge"))
        cores.append(
            [
                np.pad(one, gap)
                for one in (classes["core"], classes["core"] & (valid is None or cell_all(valid[voxels])))
            ]
        )
        greys.append(sample(overview.voxels[voxels]))
    core, measured = np.concatenate(cores, axis=1)
    figures = noise_and_grey_step(
        sample(np.concatenate(greys)),
        np.concatenate(cells),
        measured if measured.any() else core,
        overview.span,
        contrast,
    )
    return {"figures": np.array(figures)}
