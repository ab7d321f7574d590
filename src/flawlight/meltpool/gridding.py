"""One layer's signal over what the scan strategy alone would give, on a grid."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage as ndi

from flawlight.errors import InputError
from flawlight.kernels import tracks
from flawlight.meltpool.sources import Samples
from flawlight.tiles.grid import dilated, eroded, interpolated, whole

GAP = 2
"""Cells on each side of a track that still count as melted, so that hatch gaps are not a surface."""

LONGEST_SIDE = 8192

_OFF = 0.15  # of the usual signal
_DRIFT = 1.5  # millimetres between the samples of the slow drift
_RINGS = 4  # cells in from the edge that each have their own level
_FEW = 6  # samples: a class with about this many is half trusted


@dataclass(frozen=True)
class Layer:
    ratio: np.ndarray
    """(y, x). 1 is as expected within this layer, and NaN has no sample."""
    corner: np.ndarray
    """The first cell's (y, x), counted from the machine's origin."""
    level: float
    """The layer's usual signal."""


def melted(measured: np.ndarray) -> np.ndarray:
    """A layer's area, with its hatch gaps closed."""
    closed = eroded(dilated(np.pad(measured, GAP + 1)[None], GAP), GAP)
    return closed[0, GAP + 1 : -GAP - 1, GAP + 1 : -GAP - 1]


def grid_samples(samples: Samples, size: np.ndarray, name: str) -> Layer | None:
    """Each laser's contours, and the starts and ends of its tracks, are first brought to the level of
    its hatch."""
    x, y, signal = samples["x"], samples["y"], samples["signal"]
    few = slice(None, None, len(x) // 5000 + 1)
    on = (
        samples["on"] > 0
        if "on" in samples
        else signal > (_OFF * np.quantile(signal[few], 0.9) if len(x) else 0)
    )
    if not on.any():
        return None
    ends = tracks.span(x, y, on)
    low, high = np.floor(ends * (1 / size) + 0.5001).astype(int)
    if (high - low).max() >= LONGEST_SIDE:
        raise InputError(
            f"{name}: its samples span {np.ptp(ends, axis=0).max():g} mm, which is over "
            f"{LONGEST_SIDE} cells; check --unit, or use a larger --voxel-size"
        )
    seen = np.zeros(high - low + 2, bool)
    cells = tracks.cell_indices(x, y, on, low, size, seen)
    area = melted(seen)
    moves = (x[1:][few] - x[:-1][few] + 1j * (y[1:][few] - y[:-1][few]))[on[1:][few] & on[:-1][few]]
    step, hatch = (
        float(np.median(abs(moves))) if len(moves) else 0.0,
        np.angle((np.sign(moves) ** 4).sum()) / 4,
    )
    edge = ~eroded(np.pad(area, 1)[None], 2)[0, 1:-1, 1:-1]
    lasers, which = _lasers(samples.get("laser"))
    if len(lasers) > 64:
        raise InputError(f"{name}: its laser column has {len(lasers)} values, so it does not name lasers")
    classes = tracks.classify(x, y, cells, edge.ravel(), step, float(hatch))
    classes += which * np.int16(tracks.CLASSES)
    count = len(lasers) * tracks.CLASSES
    some = np.flatnonzero(on[:: (skip := len(x) // 20_000 + 1)]) * skip
    owners = np.broadcast_to(which, x.shape)[some]
    planes = np.array(
        [_tilt(x[own], y[own], signal[own]) for own in (some[owners == k] for k in range(len(lasers)))]
    )
    signal = tracks.untilted(x, y, signal, which, planes.astype(np.float32))
    gains = _gains(tracks.class_sums(signal, cells, classes, count), len(lasers))
    level = float(np.median(signal[few][on[few]])) if on[few].any() else float(signal[on].mean())
    if not level > 0:
        raise InputError(
            f"{name}: its signal is not positive, so it is not an "
            "emission; choose another with --column signal=NAME"
        )
    return level_cells(
        tracks.cell_means(signal, cells, classes, gains, seen.size).reshape(seen.shape),
        low,
        size,
        level,
        area,
    )


def level_cells(
    means: np.ndarray, corner: np.ndarray, size: np.ndarray, level: float, area: np.ndarray
) -> Layer:
    """Takes out the drift across the plate, and then what depends on the distance from the edge."""
    ratio = means / _drift(means, max(round(_DRIFT / size.max()), 6))
    for ring in _rings(area):
        values = ratio.take(ring)
        if len(known := values[values == values]) > 20:
            ratio.put(ring, values / np.median(known))
    return Layer(ratio, corner, level)


def _rings(area: np.ndarray) -> Iterator[np.ndarray]:
    """The flat indices of the outermost cells, then of those just within, and so on."""
    beyond = ~area[None]
    for depth in range(_RINGS):
        inner = dilated(beyond)
        inner[0, depth : depth + 1] = inner[0, :, depth : depth + 1] = True  # the grid's sides are edges too
        inner[0, -1 - depth :] = inner[0, :, -1 - depth :] = True
        yield np.flatnonzero(inner ^ beyond)
        beyond = inner


def _lasers(laser: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Their names, and which took each sample. They change seldom, so only the changes are sorted."""
    if laser is None:
        return np.zeros(1), np.zeros(1, np.int16)
    starts = np.r_[0, np.flatnonzero(laser[1:] != laser[:-1]) + 1]
    names, which = np.unique(laser[starts], return_inverse=True)
    return names, which.astype(np.int16).repeat(np.diff(starts, append=len(laser)))


def _tilt(x: np.ndarray, y: np.ndarray, signal: np.ndarray) -> np.ndarray:
    """One laser's drift as a plane that is 1 in its middle.

    Left in, it would become a step between lasers.
    """
    if len(x) < 500 or not (usual := np.median(signal)) > 0:
        return np.array([1.0, 0, 0])
    offsets, ratio = np.array([x - x.mean(), y - y.mean()], float), signal / usual
    slopes, spread = np.zeros(2), offsets @ offsets.T + 0.1 * len(x) * np.eye(2)
    for _ in range(3):  # clipped, so that faults and contours count for little
        slopes += np.linalg.solve(spread, offsets @ (ratio - 1 - slopes @ offsets).clip(-0.12, 0.12))
    return np.array([1 - slopes @ (x.mean(), y.mean()), *slopes])


def _gains(sums: np.ndarray, lasers: int) -> np.ndarray:
    """One over each class's level.

    A class is laser x (hatch or contour) x place from the start x place from the end.
    """
    sums = sums.reshape(lasers, 2, tracks.FIRST + 1, tracks.LAST + 1, 2)
    counts, totals = sums[..., 0], sums[..., 1]
    level = np.full(counts.shape, totals.sum() / counts.sum())
    for axes in ((1, 2, 3), (2, 3), (3,), (2,), (3,), (2, 3)):  # one factor at a time
        seen, expected = totals.sum(axis=axes, keepdims=True), (level * counts).sum(axis=axes, keepdims=True)
        prior = _FEW * level.mean(axis=axes, keepdims=True)
        level = level * (seen + prior) / (expected + prior)
    return (1 / level).astype(np.float32).ravel()


def _drift(means: np.ndarray, step: int) -> np.ndarray:
    """Medians of blocks, and then of their neighbours, so that a fault does not pull it."""
    skip = max(step // 8, 1)
    step -= step % skip
    blocks = np.pad(means, [(0, -side % step) for side in means.shape], constant_values=np.nan)[
        ::skip, ::skip
    ]
    rows, columns, side = len(blocks) * skip // step, blocks.shape[1] * skip // step, step // skip
    blocks = np.sort(
        blocks.reshape(rows, side, columns, side).transpose(0, 2, 1, 3).reshape(rows, columns, -1)
    )
    counts = np.count_nonzero(blocks == blocks, axis=-1)
    if not counts.any():
        return np.full(means.shape, np.nanmedian(means), np.float32)
    medians = np.take_along_axis(blocks, (counts // 2)[..., None].clip(0, side**2 - 1), axis=-1)[..., 0]
    nearest = ndi.distance_transform_edt(
        counts < counts.max() / 3, return_distances=False, return_indices=True
    )
    field = ndi.median_filter(medians[tuple(nearest)], 3, mode="nearest")
    return np.maximum(interpolated(field[None], step, whole((1, *means.shape)))[0], 1e-30)
