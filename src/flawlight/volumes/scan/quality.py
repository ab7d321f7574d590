"""How good a scan is: its contrast over noise, its sharpness, and the contrast that a detail needs.

It is measured in a few bricks of the grey values, with NumPy alone, so that `flawlight info` can afford it.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from flawlight.arrays.blocks import BLOCK, by_block
from flawlight.arrays.boxes import Box, between
from flawlight.arrays.robust import robust_sd
from flawlight.io.failures import reading
from flawlight.io.volume import Volume
from flawlight.volumes.scan.edges import modulation

_BRICK, _THINNEST = 2 * BLOCK, 10  # voxels along a sampled box, and along one that has no room for an edge
_PADDING = 0.002  # of a brick's cells: noise never leaves so many at the darkest value
_BRICKS = 40  # which is most of a small part, and takes a few hundredths of a second
_SLABS, _READ = 4, 1 << 26  # the most slabs, and the voxels beyond which `info` reads only one
_FREQUENCIES = np.linspace(0, 0.8, 81)  # line pairs a voxel: a scan with no blur is at half height by 0.6
_LISTED = slice(0, 51, 2)  # of those: up to the Nyquist frequency
_DETAILS = (1, 2, 3, 4, 6, 8)  # voxels: few walls have room for wider cubes side by side
_CUBES, _FEWEST = 4000, 50  # pairs of cubes along each axis: the most, and the least that give a spread
_APART = 2  # voxels between two cubes, over which a reconstruction's noise has forgotten itself
_CLEANEST = 1e-5  # of the contrast: a simulated scan may have no noise at all
_TOLD = 3.0  # standard deviations by which a detail must stand out
_FAINTEST = 0.1  # modulation, below which the MTF is mostly its own error
_CLEAR = 3.0  # times the noise of a cell: splitting noise alone gives a contrast of 1.3
_HALF_HEIGHT = math.sqrt(math.log(2) / 2) / math.pi  # a Gaussian's half-height frequency times its width


def quality_in(voxels: Any, blocks: np.ndarray, spacing: Sequence[float]) -> dict[str, Any] | None:
    """Return `scan_quality` in `summary.json`, or None if there is too little plain surface.

    Args:
        voxels: The grey values, with material brighter than air. Only a few boxes of them are read.
        blocks: The part's voxels in each block of 16 a side.
        spacing: The voxel size, in the table's unit.
    """
    return _unpadded([voxels[box] for box in _bricks(blocks, voxels.shape, _BRICKS)], spacing)


def quality_of(volume: Volume) -> dict[str, Any] | None:
    """Return the same for a `volume` whose part has not been found, from a few slabs of it.

    Raises:
        InputError: If its voxels cannot be read.
    """
    depth, plane = volume.shape[0], math.prod(volume.shape[1:])
    count = min(max(_READ // (_BRICK * plane), 1), _SLABS, -(-depth // _BRICK))
    thick, bricks = min(_BRICK, depth), []
    for middle in (np.arange(count) + 0.5) / count * depth:
        start = int(np.clip(middle - thick / 2, 0, depth - thick))
        with reading(volume.name, "its voxels"):
            slab = volume.data[start : start + thick, :, :]
            slab = slab if isinstance(slab, np.ndarray) else np.asarray(slab)
            few = np.nan_to_num(slab[::4, ::4, ::4].astype(np.float32), posinf=0, neginf=0)
        if (above := few[few > few.min()]).size:  # the darkest value may be a reconstruction's padding
            blocks = 4**3 * by_block(few >= _split(above), np.sum, BLOCK // 4)
            bricks += [np.array(slab[box]) for box in _bricks(blocks, slab.shape, _BRICKS // count)]
    return _unpadded(bricks, volume.spacing or (1, 1, 1))


def _bricks(blocks: np.ndarray, shape: Sequence[int], most: int) -> list[Box]:
    """Return a few boxes of 2x2x2 blocks: most on the surface, for its edges, and the rest for the noise."""
    for axis in range(3):
        along = np.moveaxis(blocks, axis, 0)
        blocks = np.moveaxis(along[1:] + along[:-1] if len(along) > 1 else along, 0, axis)
    full, rng = np.minimum(shape, _BRICK).prod(), np.random.default_rng(0)
    kinds = (blocks > 0.1 * full) & (blocks < 0.9 * full), blocks >= 0.9 * full
    if not kinds[0].any():  # a small part, or a thin lattice
        kinds = (blocks > blocks.max() / 4, kinds[1])
    chosen = [
        rng.choice(some := np.flatnonzero(kind), min(len(some), wanted), replace=False)
        for kind, wanted in zip(kinds, (most - most // 5, most // 5), strict=True)
    ]
    corners = BLOCK * np.transpose(np.unravel_index(np.sort(np.concatenate(chosen)), blocks.shape))
    return [between((end - _BRICK).clip(0), end) for end in (corners + _BRICK).clip(max=shape)]


def _unpadded(read: Sequence[np.ndarray], spacing: Sequence[float]) -> dict[str, Any] | None:
    """Measure the bricks that hold no padding, whose edge has no blur. If air is that flat, take them all."""
    kept = [one for one in read if min(one.shape) > _THINNEST and np.isfinite(one).all()]
    if not kept:
        return None
    bricks = np.array(kept, np.result_type(kept[0], np.float32))
    bricks -= bricks.min()
    bricks = (bricks / (bricks.max() or 1)).astype(np.float32, copy=False)
    is_padded = (_halved(bricks) == 0).mean(axis=(1, 2, 3)) > _PADDING
    unpadded = _measured(bricks[~is_padded], spacing) if 0 < is_padded.mean() < 1 else None
    return unpadded or _measured(bricks, spacing)


def _split(greys: np.ndarray) -> float:
    """Return the grey value halfway between the usual dark one and the usual bright one."""
    greys = greys.ravel()[:: greys.size // 20_000 | 1]
    split = float(np.minimum(greys, np.quantile(greys, 0.9)).mean())  # a dense insert must not lift it
    for _ in range(4):
        if 0 < (is_bright := greys > split).mean() < 1:
            split = float(np.median(greys[is_bright]) + np.median(greys[~is_bright])) / 2
    return split


def _measured(bricks: np.ndarray, spacing: Sequence[float]) -> dict[str, Any] | None:
    cells, rng = _halved(bricks), np.random.default_rng(0)
    solid = cells > _split(cells)
    core, air = _inner(_inner(solid)), _inner(_inner(~solid))
    core, air = (one if one.sum() > _FEWEST else _inner(rest) for one, rest in ((core, solid), (air, ~solid)))
    if not (core.any() and air.any()):
        return None
    contrast = float(np.median(cells[core]) - np.median(cells[air]))
    spreads = _spreads(bricks, core, rng)
    if 1 not in spreads or contrast < _CLEAR * spreads.get(2, 0):
        return None
    voxel = float(min(spacing))
    curve = modulation(bricks, _on_surface(solid, rng), contrast, np.divide(spacing, voxel), _FREQUENCIES)
    if curve is None:
        return None
    after = int(np.argmax(np.r_[curve[:-1], 0] < 0.5))
    mtf50 = float(np.interp(0.5, curve[[after, after - 1]], _FREQUENCIES[[after, after - 1]])) / voxel
    noise, side = max(spreads[1] / contrast, _CLEANEST), float(np.cbrt(np.prod(spacing)))
    passed = {size: np.interp(voxel / (2 * size * side), _FREQUENCIES, curve) for size in spreads}
    details = [size for size in spreads if passed[size] > _FAINTEST]
    return {
        "contrast_to_noise": _rounded(1 / noise),
        "noise_percent": _rounded(100 * noise),
        "blur": _rounded(_HALF_HEIGHT / mtf50),
        "mtf50": _rounded(mtf50),
        "mtf": {
            "frequency": [_rounded(one / voxel) for one in _FREQUENCIES[_LISTED]],
            "modulation": [round(float(one), 3) for one in curve[_LISTED]],
        },
        "contrast_detail": {
            "size": [_rounded(size * side) for size in details],
            "contrast_percent": [
                _rounded(100 * _TOLD * max(spreads[size] / contrast, _CLEANEST) / passed[size])
                for size in details
            ],
        },
    }


def _halved(bricks: np.ndarray) -> np.ndarray:
    """Return the means of the bricks' 2x2x2 cells."""
    bricks = bricks[:, :-1:2] + bricks[:, 1::2]
    bricks = bricks[:, :, :-1:2] + bricks[:, :, 1::2]
    return (bricks[..., :-1:2] + bricks[..., 1::2]) / 8


def _inner(marked: np.ndarray) -> np.ndarray:
    """Return the marked cells whose six neighbours in the brick are marked too."""
    inner = marked.copy()
    for axis in (1, 2, 3):
        kept, given = np.moveaxis(inner, axis, 0), np.moveaxis(marked, axis, 0)
        kept[1:] &= given[:-1]
        kept[:-1] &= given[1:]
    return inner


def _on_surface(solid: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the brick and the voxel of places between a solid cell and an empty one, in random order."""
    places = [
        np.argwhere(np.diff(solid, axis=axis)) * (1, 2, 2, 2) + (0, 1, 1, 1) + np.eye(4, dtype=int)[axis]
        for axis in (1, 2, 3)
    ]
    every = np.concatenate(places)
    return every[rng.permutation(len(every))]


def _spreads(bricks: np.ndarray, core: np.ndarray, rng: np.random.Generator) -> dict[int, float]:
    """Return the standard deviation of the mean of a cube of material, for each size that there is room for.

    It is taken from the differences of cubes side by side, which cupping hardly changes. Rings and streaks
    run on along one axis, so the quietest axis counts.
    """
    spreads, strides = {}, np.cumprod((1, *bricks.shape[:0:-1]))[::-1]
    starts = np.argwhere(core)
    starts = starts[rng.permutation(len(starts))[: 4 * _CUBES]]
    for size in _DETAILS:
        cube, found = np.argwhere(np.ones((size,) * 3)) @ strides[1:], []
        for axis in np.eye(4, dtype=int)[1:]:
            last = starts + (axis * (size + _APART) + np.array([0, 1, 1, 1]) * (size - 1)) // 2
            fits = np.flatnonzero((last < np.subtract(core.shape, (0, 1, 1, 1))).all(axis=1))
            firsts = starts[fits[core[*last[fits].T]][: 4 * _CUBES // size**2]] * (1, 2, 2, 2) @ strides
            if len(firsts) >= _FEWEST:
                near, far = (
                    bricks.ravel()[firsts[:, None] + cube + step]
                    for step in (0, axis @ strides * (size + _APART))
                )
                found.append(_spread((far - near).mean(axis=1)) / math.sqrt(2))
        if found:
            spreads[size] = min(found)
    return spreads


def _spread(steps: np.ndarray) -> float:
    """Return a standard deviation that neither a few pores nor coarse grey values can move."""
    steps = steps - np.median(steps)
    return float(steps[np.abs(steps) <= 4 * (robust_sd(steps) or steps.std())].std())


def _rounded(value: float) -> float:
    return float(f"{value:.5g}")
