"""A scan's blur, and the contrast of an empty void in it."""

from functools import partial

import numpy as np

from flawlight.io.volume import Box
from flawlight.measures.occupancy import MARGIN, Signal
from flawlight.measures.shape import DIRECTIONS
from flawlight.measures.sizing import Optics
from flawlight.tiles.grid import eroded, smoothed
from flawlight.tiles.regions import Regions
from flawlight.tiles.visiting import Visit, visit
from flawlight.tiles.work import Work
from flawlight.volumes.extent import Extent
from flawlight.volumes.survey import Scan

_BLURS = np.array([0.05, 0.4, 0.55, 0.7, 0.85, 1.0, 1.2, 1.5, 1.9, 2.4])
_USUAL_BLUR = 0.9
_FINE, _COARSE = 0.8, 1.4
_STENCIL = 0.28  # the variance that a central difference adds
_WITNESSES = 24  # large, compact defects
_SHARE, _SHARE_DOUBT = 0.88, 0.07  # of air's contrast that a void has, before any is seen
_EDGE_WEIGHT = 2  # the surface counts as this many defects


def signal_of(defect: Visit) -> Signal:
    mask, around = defect.mask, defect.surroundings
    return Signal.of(around.residual(), mask, (defect.labels > 0) & ~mask, around.part)


def find_optics(work: Work, scan: Scan, extent: Extent, regions: Regions, rows: np.ndarray) -> Optics:
    """From the part's surface, and from those of the defects in `rows` that are wider than the blur."""
    sides, sizes = regions.high[rows] - regions.low[rows], regions.sizes[rows]
    longest = sides.max(axis=1, initial=0)
    compact = (
        (sizes >= 30)
        & (longest <= 1.5 * sides.min(axis=1, initial=1000))
        & (sizes > 0.3 * sides.prod(axis=1, dtype=float))
    )
    usable = (longest <= 48) & (compact | ~(compact & (longest <= 48)).any())  # any shape, if none is compact
    chosen = rows[usable][np.argsort(-sizes[usable], kind="stable")[:_WITNESSES]]
    fits = visit(work, "witnesses", regions, chosen, MARGIN, scan, _fits, 3 * len(_BLURS)).reshape(
        -1, len(_BLURS), 3
    )
    edge = _edge_blur(work, scan, extent)
    guess = edge or (_best_blur(fits[:3]) if len(fits) else _USUAL_BLUR)
    fits = fits[
        [
            bool(compact.any() or not edge)
            and np.interp(guess, _BLURS, fit[:, 1]) > 0.93
            and fit[:, 2].min() < 0.3
            for fit in fits
        ]
    ]
    blur = (
        (_EDGE_WEIGHT * guess * bool(edge) + len(fits) * _best_blur(fits))
        / (_EDGE_WEIGHT * bool(edge) + len(fits))
        if len(fits)
        else guess
    )
    amplitudes, peaks = (np.array([np.interp(blur, _BLURS, fit[:, k]) for fit in fits]) for k in (0, 1))
    return Optics(
        blur,
        *_void_contrast(scan, np.log(amplitudes[amplitudes > 0]), 0.04 + 0.7 * (1 - peaks[amplitudes > 0])),
    )


def _void_contrast(scan: Scan, logs: np.ndarray, doubts: np.ndarray) -> tuple[float | None, float]:
    """A weighted mean of the voids' own log contrasts and of what air suggests, and the doubt in it."""
    expected = np.log(_SHARE * scan.contrast / scan.noise) if scan.contrast else None
    if expected is None and not len(logs):
        return None, _SHARE_DOUBT
    # One dim void may hold powder, and says nothing of the others.
    usual = np.sort(logs)[len(logs) // 2] if expected is None or len(logs) >= 3 else expected
    logs, doubts = logs[near := np.abs(logs - usual) < 0.3], doubts[near]
    if expected is not None and abs(usual - expected) < 0.3:
        logs, doubts = np.append(logs, expected), np.append(doubts, _SHARE_DOUBT)
    return float(np.exp(np.average(logs, weights=doubts**-2))), float(
        np.hypot(np.sum(doubts**-2) ** -0.5, 0.02)
    )


def _fits(defect: Visit) -> list[float]:
    """For each blur: the contrast, which is negative for an inclusion, its surviving share, and the
    misfit."""
    signal = signal_of(defect)
    return (
        (
            np.array([signal.own_amplitude(blur) for blur in _BLURS])
            * ((-1 if signal.bright else 1) / defect.surroundings.local_contrast(), 1, 1)
        )
        .ravel()
        .tolist()
    )


def _best_blur(fits: np.ndarray) -> float:
    misfit = fits[:, :, 2].mean(axis=0)
    best = int(misfit.argmin())
    if best in (0, len(_BLURS) - 1):
        return float(_BLURS[best])
    curve = np.polyfit(_BLURS[best - 1 : best + 2], misfit[best - 1 : best + 2], 2)
    return float(-curve[1] / (2 * curve[0]))


def _edge_blur(work: Work, scan: Scan, extent: Extent) -> float | None:
    """An edge's steepest slope goes as 1 / sqrt(blur^2 + smoothing^2), so two smoothings give the blur."""
    boxes = extent.on_surface(48) if scan.contrast else []
    ratios = np.concatenate([[], *work.map(partial(_slope_ratios, scan), boxes[:: max(len(boxes) // 6, 1)])])
    if len(ratios) < 100:
        return None
    ratio = max(float(np.median(ratios)) ** 2, 1.05)
    return float(
        np.sqrt(np.clip((_COARSE**2 - ratio * _FINE**2) / (ratio - 1) - _STENCIL, 0.01, _BLURS[-1] ** 2))
    )


def _slope_ratios(scan: Scan, box: Box) -> np.ndarray:
    around = scan[box]
    skin = around.part & ~eroded(around.part)
    if min(around.shape) < 4:
        return np.zeros(0)
    residual = around.residual()
    slopes = (np.square(np.gradient(smoothed(residual, sigma))).sum(axis=0) for sigma in (_FINE, _COARSE))
    fine, coarse = (_highest_near(slope, skin) for slope in slopes)
    return np.sqrt(fine / np.maximum(coarse, 1e-12))


def _highest_near(values: np.ndarray, where: np.ndarray) -> np.ndarray:
    places = (np.argwhere(where)[::5, None] + np.r_[DIRECTIONS, [[0, 0, 0]]]).clip(
        0, np.array(values.shape) - 1
    )
    return values[tuple(places.T)].max(axis=0)
