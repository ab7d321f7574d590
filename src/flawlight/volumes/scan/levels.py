"""The grey values of air and material, or the finding that no air is in view.

A surface between two substances is steep, and each substance is flat, however cupped or textured it is. So
the mean gradient, as a function of the grey value, has a peak for each kind of surface. The lowest peak that
is a real surface separates air from the part, and a higher one separates two materials.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage as ndi
from skimage.morphology import convex_hull_image

from flawlight.arrays.boxes import sides
from flawlight.arrays.filters import smoothed
from flawlight.arrays.morphology import dilated, eroded, label, steepness
from flawlight.arrays.robust import robust_sd, sample

SMOOTHING = 0.7
"""The cells are smoothed by this many cells before they are split."""

_BINS = 96
_WIDEST_EDGE = 12.0  # cells: cupping and haze change far more slowly than any surface
_FAINTEST = 0.06  # of the tallest peak: a foam holder is fainter, and plastic beside steel is not
_SPECK = 0.005  # of the cells: less tungsten than this makes a tall peak, but is no measure for the others
_LEAST_AIR = 0.1  # of the cells below the tallest peak: the dark streaks beside a part are fewer
_CLEAR = 40  # times a cell's noise: anything thin that is fainter may be a ring artefact
_HOUSING = 0.25  # of a housing or a fixture lies outside the denser material's hull, at the least
_DENSER = 0.25  # of the contrast: a smaller step within the part is left to the detector


@dataclass(frozen=True)
class Levels:
    """The grey values of air and of material, as a sample of a scan's cells shows them."""

    air: float
    material: float
    """The grey value of the part's lightest material."""
    split: float
    """Cells above this are material."""
    noise: float
    """The spread of one cell's grey value about its neighbours'."""
    solid: np.ndarray
    """The cells that look like material."""
    dense_split: float = np.inf
    """Cells above this are a second, denser material."""

    @property
    def contrast(self) -> float:
        """The grey value of material less that of air."""
        return self.material - self.air


def find_levels(cells: np.ndarray, measured: np.ndarray, marked: np.ndarray | None = None) -> Levels | None:
    """Split a scan's 2x2x2 cell means into air and material.

    Args:
        cells: The cell means.
        measured: The cells to go by, which leaves out a reconstruction's padding.
        marked: The user's own mask of the part. Anything lighter than what fills it counts as air.

    Returns:
        The levels, or None if the cells show no surface.
    """
    smooth = smoothed(cells, SMOOTHING)
    slopes, used = steepness(smooth), sample(measured)
    values, rough = sample(smooth)[used], sample(cells - smooth)[used]
    peaks = _steepest_levels(values, sample(slopes)[used])
    if marked is not None and marked.any():
        lighter = sum(peak < np.quantile(sample(smooth[marked]), 0.2) for peak in peaks)
        peaks = peaks[max(lighter - 1, 0) :]
    for index, peak in enumerate(peaks):
        higher, dark = peaks[index + 1 :], values <= peak
        air = float(np.median(values[dark]))
        dense_split = next((one for one in higher if _is_interface(smooth, slopes, air, peak, one)), np.inf)
        highest = peak
        if np.isfinite(dense_split) and _is_within(smooth, peak, dense_split):
            highest, dense_split = dense_split, np.inf
        light = float(np.median(values[(values > highest) & (values <= dense_split)]))
        split, noise = min(highest, (air + light) / 2), 1.3 * robust_sd(rough[~dark])
        levels = Levels(air, light, split, noise, smooth > split, dense_split)
        _fill_soft_regions(smooth, smoothed(cells, 4, 2.5), levels)
        if _shows_a_surface(levels, measured, 1.3 * robust_sd(rough)):
            return levels
    return None


def _steepest_levels(values: np.ndarray, slopes: np.ndarray) -> list[float]:
    """Return the middle of each clear peak of the mean gradient against the grey value, darkest first."""
    if values.size < 8 or not np.ptp(ends := np.quantile(values, [1e-4, 1 - 1e-4]).astype(float)):
        return []
    # The bins are finest at the dark end, so that a very dense insert leaves enough of them for its housing.
    bins = (np.sqrt(((values - ends[0]) / np.ptp(ends)).clip(0, 1)) * (_BINS - 0.01)).astype(int)
    counts, totals = (
        ndi.gaussian_filter1d(np.bincount(bins, weights, _BINS).astype(float), 1.0)
        for weights in (None, slopes)
    )
    seen = np.flatnonzero(counts > 0.5)
    curve = np.interp(np.arange(_BINS), seen, totals[seen] / counts[seen])
    # A part that is all thin struts has no flat inside, so its curve does not fall again.
    if not (peaks := _clear_peaks(curve) or _clear_peaks(np.r_[curve[:-1], 0])):
        return []
    places, flanks = [place for place, *_ in peaks], (np.transpose(peaks)[1:] + 0.5) / _BINS
    middles, heights = ends[0] + np.ptp(ends) * (flanks**2).mean(axis=0), curve[places]
    darker = np.array([(values <= middle).mean() for middle in middles])
    tallest = (heights * (darker < 1 - _SPECK)).argmax()
    return middles[
        (heights > _FAINTEST * heights[tallest]) & (darker > _LEAST_AIR * darker[tallest])
    ].tolist()


def _clear_peaks(curve: np.ndarray) -> list[tuple[int, float, float]]:
    """Return each peak from which a curve falls to half on both sides, and its flanks halfway to its base.

    SciPy's `find_peaks` gives the same, but takes longer to import than a small scan takes to prepare.
    """
    peaks = []
    for place in 1 + np.flatnonzero((curve[1:-1] > curve[:-2]) & (curve[1:-1] >= curve[2:])):
        slopes = [
            side[: np.argmax(np.r_[side, np.inf] > side[0])] for side in (curve[place::-1], curve[place:])
        ]
        if (base := max(side.min() for side in slopes)) <= curve[place] / 2:
            level = (curve[place] + base) / 2
            ends = [(side, int(np.argmax(side <= level))) for side in slopes]
            left, right = (k - (level - side[k]) / (side[k - 1] - side[k]) for side, k in ends)
            peaks.append((int(place), place - left, place + right))
    return peaks


def _is_interface(smooth: np.ndarray, slopes: np.ndarray, air: float, split: float, level: float) -> bool:
    """Return whether `level` separates two thick materials by a sharp step, as a bright rim does not."""
    dense, solid = smooth > level, smooth > split
    core, light = eroded(dense, 2), solid & ~dense
    if not core.any() or not light.any():
        return False
    below, inner_border = np.median(sample(smooth[light])), dilated(dense) & light & eroded(solid, 2)
    step = np.median(sample(smooth[core])) - below
    slope = np.median(slopes[inner_border]) if inner_border.any() else np.inf  # the two may not touch
    return bool(step > _DENSER * (below - air) and slope > step / _WIDEST_EDGE)


def _is_within(smooth: np.ndarray, split: float, dense_split: float) -> bool:
    """Return whether the lighter of two materials lies within the hull of the denser, slice by slice.

    Then it is no material: it is powder in a void, or air in a bore that beam hardening has lifted.
    """
    light, outside = eroded((smooth > split) & (smooth <= dense_split)), 0
    planes = slice(None, None, len(smooth) // 32 + 1)
    for dense, plane in zip(smooth[planes] > dense_split, light[planes], strict=True):
        outside += int(np.sum(plane & ~convex_hull_image(dense) if dense.any() else plane))
    return outside <= _HOUSING * int(light[planes].sum())


def _fill_soft_regions(smooth: np.ndarray, blurred: np.ndarray, levels: Levels) -> None:
    """Count a dark region as material if it fades in, as cupping does, with no edge around it."""
    regions, boxes = label(~levels.solid, diagonal=False)
    count = len(boxes)
    sharp, total = np.zeros(count + 1), np.zeros(count + 1)
    for axis in range(3):
        region, solid, *greys = (
            np.moveaxis(one, axis, 0) for one in (regions, levels.solid, smooth, blurred)
        )
        border = solid[1:] != solid[:-1]
        owner = region[1:][border] + region[:-1][border]
        step, blurred_step = (np.abs(grey[1:][border] - grey[:-1][border]) for grey in greys)
        # Blurring flattens an edge but not a slope. Noise roughens both, so a step must exceed it too.
        least = np.maximum(levels.contrast / _WIDEST_EDGE, 1.4 * blurred_step) + 0.7 * levels.noise
        sharp += np.bincount(owner, step > least, count + 1)
        total += np.bincount(owner, minlength=count + 1)
    levels.solid[(sharp < total / 4)[regions]] = True


def _shows_a_surface(levels: Levels, measured: np.ndarray, noise: float) -> bool:
    """Return whether the split is more than noise, a ring artefact, or a crack or inclusion with no air."""
    solid, dark = levels.solid, measured & ~levels.solid
    if levels.contrast < 3 * levels.noise or not solid.any() or not (dark & eroded(~solid)).any():
        return False
    if levels.contrast < _CLEAR * noise and not (eroded(~solid, 2).any() and eroded(solid).any()):
        return False
    boxes = label(solid, diagonal=False)[1]
    return bool(solid.mean() > 0.2 or max(sides(box).max() for box in boxes) > max(solid.shape) / 4)
