"""One layer's signal over what the scan strategy alone would give, on a grid."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import ndimage as ndi

from flawlight.arrays.boxes import whole
from flawlight.arrays.filters import interpolated
from flawlight.arrays.morphology import dilated, eroded
from flawlight.errors import InputError
from flawlight.kernels import tracks
from flawlight.meltpool.grid.cells import grid_over, melted
from flawlight.meltpool.grid.darkness import NO_CELLS, dark_cells, dark_stretches
from flawlight.meltpool.read.sources import Samples

OFF = 0.15
"""The share of the usual signal below which the laser is taken to be off."""

_IDLE = 0.05  # of the full power, which a meter may read with the laser off
_LONGEST_STEP = 0.5  # millimetres between samples that follow a track
_DRIFT = 1.5  # millimetres between the samples of the slow drift
_RINGS = 4  # cells in from the edge that each have their own level
_FEW = 6  # samples: a class with about this many is half trusted


@dataclass(frozen=True)
class Layer:
    """One gridded layer: each cell's signal over what is expected there."""

    ratio: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))
    """(y, x). 1 is as expected within this layer, and NaN has no sample."""
    corner: np.ndarray = field(default_factory=lambda: np.zeros(2, int))
    """The first cell's (y, x), counted from the machine's origin."""
    levels: dict[str, float] = field(default_factory=dict)
    """Each laser's usual signal, or NaN if it did too little to tell."""
    owners: np.ndarray = field(default_factory=NO_CELLS.copy)
    """Rows of (y, x, index into `levels`) for a scattering of cells, counted as `corner` is."""
    dark: np.ndarray = field(default_factory=NO_CELLS.copy)
    """Rows of (y, x, ratio) for the cells that were marked with no light, as far as this layer shows."""
    in_order: bool = True
    """False if dark samples were dropped and their path could not be followed."""
    constant: float | None = None
    """The one value of a signal that never changes while the laser is on."""


def grid_samples(samples: Samples, size: np.ndarray, name: str) -> Layer:
    """Grid one layer's samples.

    With no power column, the laser is taken to be off where there is hardly any light.

    Args:
        samples: The layer's samples.
        size: A cell's (y, x) size in millimetres.
        name: The layer's name, for a message.

    Raises:
        InputError: If the signal is negative, the samples span too many cells, or there are over 64 lasers.
    """
    x, y, signal = samples["x"], samples["y"], samples["signal"]
    if not len(x):
        return Layer()
    few, power = slice(None, None, len(x) // 5000 + 1), samples.get("on")
    if (usual := np.quantile(signal[few], 0.9)) < 0:
        raise InputError(
            f"{name}: its signal is not positive, so it is not an "
            "emission; choose another with --column signal=NAME"
        )
    on = signal > OFF * usual if power is None else power > _IDLE * max(np.quantile(power[few], 0.99), 0)
    (ends, off), pairs = tracks.span(x, y, on), on[1:][few] & on[:-1][few]
    moves = (x[1:][few] - x[:-1][few] + 1j * (y[1:][few] - y[:-1][few]))[pairs if pairs.any() else ...]
    step = _middle(abs(moves)) if len(moves) else 0.0
    hatch = float(np.angle((np.sign(moves) ** 4).sum()) / 4)
    layer = _lit(samples, on, ends, size, step, hatch, name) if len(off) < len(x) else Layer()
    if power is not None or not len(off):
        return layer
    if not 0 < step < _LONGEST_STEP:
        return replace(layer, in_order=False)
    dark = dark_cells(samples, on, *dark_stretches(samples, off, step), size, name)
    return replace(layer, dark=dark / (1, 1, usual or 1))


def _lit(
    samples: Samples, on: np.ndarray, ends: np.ndarray, size: np.ndarray, step: float, hatch: float, name: str
) -> Layer:
    """Each laser's contours, and the starts and ends of its tracks, are first brought to the level of
    its hatch."""
    x, y, signal = samples["x"], samples["y"], samples["signal"]
    low, seen = grid_over(ends, size, name)
    cells = tracks.cell_indices(x, y, on, low, size, seen)
    area = melted(seen)
    edge = ~eroded(np.pad(area, 1)[None], 2)[0, 1:-1, 1:-1]
    lasers, which = _lasers(samples.get("laser"))
    if len(lasers) > 64:
        raise InputError(
            f"{name}: its laser column has {len(lasers)} values, which is too many to be lasers; "
            "choose another with --column laser=NAME"
        )
    classes = tracks.classify(x, y, cells, edge.ravel(), step, hatch)
    classes += which * np.int16(tracks.CLASSES)
    count = len(lasers) * tracks.CLASSES
    some = np.flatnonzero(on[:: (skip := len(x) // 20_000 + 1)]) * skip
    owners = np.broadcast_to(which, x.shape)[some]
    shares = [some[owners == k] for k in range(len(lasers))]
    constant = constant_value(signal[some])
    planes = np.array([_tilt(x[own], y[own], signal[own]) for own in shares])
    signal = tracks.untilted(x, y, signal, which, planes.astype(np.float32))
    gains = _gains(tracks.class_sums(signal, cells, classes, count), len(lasers))
    means = tracks.cell_means(signal, cells, classes, gains, seen.size).reshape(seen.shape)
    levels = {
        str(laser): _level(signal[own], classes[own] % tracks.CLASSES)
        for laser, own in zip(lasers, shares, strict=True)
        if len(own)
    }
    if len(levels) < 2:
        return Layer(level_cells(means, size, area), low, levels, constant=constant)
    places = np.cumsum([len(own) > 0 for own in shares])[owners] - 1
    rows, columns = np.divmod(cells[some], seen.shape[1])
    witnesses = np.stack([rows + low[0], columns + low[1], places], axis=1, dtype=np.int32)
    return Layer(level_cells(means, size, area), low, levels, witnesses, constant=constant)


def constant_value(signal: np.ndarray) -> float | None:
    """Return the signal's value if it has only one."""
    return float(signal[0]) if len(signal) and signal.min() == signal.max() else None


def _middle(values: np.ndarray) -> float:
    """The upper median, for which NumPy has a far quicker path than for its own."""
    return float(np.partition(values, len(values) // 2)[len(values) // 2])


def _level(signal: np.ndarray, classes: np.ndarray) -> float:
    """From the middles of the hatch tracks where there are enough, as the part's shape affects them least."""
    middle = tracks.CLASSES // 2 - 1
    choices = (signal[chosen] for chosen in (classes == middle, classes <= middle))
    return next((_middle(values) for values in choices if len(values) > 100), np.nan)


def level_cells(means: np.ndarray, size: np.ndarray, area: np.ndarray) -> np.ndarray:
    """Return each cell's signal over what the drift across the plate and the nearest edge explain.

    Args:
        means: Each cell's mean signal, or NaN if it has no sample.
        size: A cell's (y, x) size in millimetres.
        area: The melted area, from whose edge the distances are taken.
    """
    ratio = means / _drift(means, max(round(_DRIFT / size.max()), 6))
    for ring in _rings(area):
        values = ratio.take(ring)
        if len(known := values[values == values]) > 20 and (level := _middle(known)) > 0:
            ratio.put(ring, values / level)
    return ratio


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
    if len(x) < 500 or not (usual := _middle(signal)) > 0:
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
    counts, totals = sums[..., 0], sums[..., 1].clip(0)
    if not totals.sum() > 0:
        return np.ones(counts.size, np.float32)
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
