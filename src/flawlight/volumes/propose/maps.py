"""Run a detector over a scan, tile by tile."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import expit, logit, ndtri

from flawlight.arrays.blocks import BLOCK, by_block
from flawlight.arrays.boxes import Box, bounds, coarser, corner, finer, grown, sides
from flawlight.arrays.filters import cell_mean, smoothed
from flawlight.arrays.kernels.excess import highest_near
from flawlight.arrays.morphology import dilated, places_of
from flawlight.tiles.regions import Painter
from flawlight.tiles.store import Arrays, Store
from flawlight.tiles.windows import absolute
from flawlight.volumes.detectors.scorer import Scorer
from flawlight.volumes.expected.excess import DRIFT, EVEN, NOISE_PEAK, Excess, excesses
from flawlight.volumes.propose.pinholes import pinholes
from flawlight.volumes.scan.scan import Scan, ScanView
from flawlight.volumes.training.crops import HALO, searched

FAINT = 0.1
"""An uncalibrated probability below this cannot become a call, and is not kept."""

OUTLINE = 0.35
"""A voxel belongs to a candidate above this uncalibrated probability."""
SKIN_SHARE = 0.95
"""A candidate lies in the skin if the band is lower than this at its peak. Haze alone lowers it less."""
CELL = 4
"""The voxels along a side of the cells in which clouds are sought."""
SOURCES = ("density", "detector", "wall", "void")
"""What can mark a voxel. A candidate that has several is put down to the last."""
_PER_SIGMA = 4.0  # in log odds. A lone candidate is then called from about 6 standard deviations.
_USUAL_DENT, _DENT_VOXELS = 3.5, 40  # the excess that sound dents reach, and the size of their outlines
_UNBACKED = 2.5  # the score that the detector gives by itself to what is left of rings
_BACKING = 1.5  # the score for each standard deviation more
WHOLE = 2 * NOISE_PEAK
"""From this excess, the finest scale outlines a defect all the way to half its height."""
_HALF = 0.45  # of the highest excess nearby is left at an outline


def to_score(probability: np.ndarray) -> np.ndarray:
    """Return the log odds, counted from those of the outline."""
    return logit(np.clip(probability, 1e-6, 1 - 1e-6).astype(float)) - logit(OUTLINE)


def score_of(peaks: np.ndarray, excess: np.ndarray, lows: np.ndarray, voxels: np.ndarray) -> np.ndarray:
    """Return candidates' scores from their highest probabilities and their greatest excess.

    The excess counts from what sound material reaches: by its dents in the skin, which the band's `lows`
    tell, and beneath that by noise. A tight cut through a strut leaves the band little further than a dent
    does, but over many more `voxels`, so those count too. In thick metal the detector needs no backing, for
    it tells a small pore from the rings and texture that widen the band.
    """
    pooled = excess * np.sqrt(voxels / _DENT_VOXELS).clip(1, 2)
    beyond = np.where(lows < SKIN_SHARE, pooled - _USUAL_DENT, excess - NOISE_PEAK)
    alone = np.where(lows < SKIN_SHARE, -np.inf, to_score(peaks) - _UNBACKED)
    return np.maximum(to_score(peaks) / 2 + _BACKING * beyond, alone).clip(None, to_score(np.ones(1)))


def excess_for(score: float) -> float:
    """Return the excess from which 9 in 10 flaws reach a `score` by that alone, whatever the noise adds."""
    return NOISE_PEAK + score / (_PER_SIGMA / 2 + _BACKING) + float(ndtri(0.9))


def by_excess(sigmas: np.ndarray) -> np.ndarray:
    """Return the uncalibrated probability that an excess of so many standard deviations gives by itself."""
    return expit(_PER_SIGMA * (sigmas - NOISE_PEAK) + np.float32(logit(OUTLINE)))


@dataclass(frozen=True)
class Maps:
    """Five values for each of the few voxels that may be in a defect.

    They are the mean and the spread of its probability, its excess in standard deviations, its source, and
    the least share of material that the band allows there.
    """

    store: Store

    def points(self, box: Box) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
        """Return where those voxels are in the box, and their values."""
        places, values = [np.zeros((0, 3), np.int32)], [np.zeros((0, 5), np.float32)]
        for found in filter(None, (self.store[index] for index in self.store.overlapping(box))):
            start, (z, y, x) = corner(box) - found["corner"], found["places"].T
            (front, top, left), (back, bottom, right) = start.tolist(), (start + sides(box)).tolist()
            is_inside = (front <= z) & (z < back) & (top <= y) & (y < bottom) & (left <= x) & (x < right)
            inside = np.flatnonzero(is_inside)
            places.append(found["places"][inside] - start.astype(np.int32))
            values.append(found["values"][inside])
        return tuple(np.concatenate(places).T), np.concatenate(values)

    def __getitem__(self, box: Box) -> np.ndarray:
        (places, values), maps = self.points(box), np.zeros((5, *sides(box)), np.float32)
        maps[:, places[0], places[1], places[2]] = values.T
        return maps


def sparse(places: np.ndarray, values: np.ndarray, box: Box) -> Arrays:
    """Return what the tile at `box` stores of the five `values` at each of some `places` in it."""
    is_kept = values[:, 0] > FAINT
    return {
        "corner": corner(box),
        "places": places[is_kept].astype(np.int16),
        "values": values[is_kept].astype(np.float32),
    }


def score_scan(scan: Scan, scorer: Scorer) -> Maps:
    """Return the maps of the whole scan, before any cloud is added."""
    return Maps(scan.work.titled("Inspecting").by_tile("scores", partial(_score, scan, scorer), scan.shape))


def _score(scan: Scan, scorer: Scorer, tile: Box) -> Arrays:
    """Score the blocks that hold some of the part, by the detector and by their excess."""
    rim, own_tile = grown(tile, 2, scan.shape)
    if not scan.part.may_hold(rim) or not (part := dilated(scan.part[rim], 2)[own_tile]).any():
        return {}
    local = finer(coarser(bounds(part), BLOCK), BLOCK, part.shape)
    box, part = absolute(local, tile), part[local]
    outer, inner = grown(box, HALO, scan.shape)
    view = scan[outer]
    residual = view.levelled()
    own, spread = scorer.maps(residual, floor := view.floor(), view.part, inner)
    if not np.isfinite(own.max()):
        raise FloatingPointError("the detector gave a score that is not a number")
    own *= searched(view.part, scorer.design.skin)[inner]
    fine, wide = excesses(view, residual)
    sigmas = np.maximum(fine.sigmas, wide.sigmas)
    lines = pinholes(view, residual)[inner]
    places = places_of(((own > FAINT) | (sigmas[inner] > NOISE_PEAK - 1 / 2) | lines) & part)
    here, there = tuple(places.T), tuple((places + corner(inner)).T)
    sources = np.select([view.voids[there], lines[here], own[here] > OUTLINE], [3, 2, 1])
    mean = _with_excess(own[here], fine, wide, places + corner(inner))
    own[here] = mean = np.maximum(mean, lines[here] * np.float32(OUTLINE + 0.01))  # just outlined
    values = np.stack([mean, spread[here], sigmas[there], sources, view.low[there]], axis=1)
    found = {"blocks": by_block(own, np.max), "cells": _cells(view, residual, floor, sigmas, inner)}
    return found | sparse(places, values, box)


def _cells(
    view: ScanView, residual: np.ndarray, floor: np.ndarray, sigmas: np.ndarray, inner: Box
) -> np.ndarray:
    """Return four values for each cell, for the search for clouds and for the sensitivity.

    They are the grey values that no plain defect explains, how much of the cell those stand for, the highest
    that the band's floor comes there, and how far wide rings and the misfit make sound material stray.
    """
    low, part, cells = view.low[inner], view.part[inner], np.s_[::CELL, ::CELL, ::CELL]
    is_left = (low > EVEN) & part & ~dilated(sigmas > WHOLE / 1.5, 3)[inner]
    means = [cell_mean(cell_mean(one)) for one in ((residual[inner] - floor[inner]) * is_left, is_left)]
    fullest = by_block(low.clip(0.01) * part, np.max, CELL)
    rings = DRIFT * np.sqrt(smoothed(view.rings()[None] ** 2, 1.5 * CELL, 2))
    strays = view.misfit[inner][cells] + rings[:, *inner[1:]][cells]
    return np.array([*means, fullest, strays]).clip(-1000, 1000).astype(np.float16)


def _with_excess(own: np.ndarray, fine: Excess, wide: Excess, places: np.ndarray) -> np.ndarray:
    """Return the detector's probabilities at some places, raised to what the excess gives.

    Both would outline a strong defect's whole blur, which joins it to its neighbours. So outlines end at half
    the height nearby.
    """
    at = tuple(places.T)
    is_whole = dilated(fine.sigmas > WHOLE, 3)[at]
    in_fine, in_wide = (
        is_whole | (fine.sigmas[at] > NOISE_PEAK - 1 / 2),
        ~is_whole & (wide.sigmas[at] > NOISE_PEAK - 1 / 2),
    )
    for height, is_in in ((fine.height, in_fine), (wide.height, in_wide)):
        is_in[is_in] = height[at][is_in] > _HALF * highest_near(height, places[is_in], 3)
    given = by_excess(np.maximum(fine.sigmas[at] * in_fine, wide.sigmas[at] * in_wide))
    return np.maximum(own * (in_fine | ~is_whole), given)


@dataclass(frozen=True)
class Probabilities:
    """A voxel's probability is its candidate's, times the chance that the outline takes the voxel in."""

    maps: Maps
    factors: Painter
    elsewhere: float

    def points(self, box: Box) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
        """Return where the probability may not be zero, and it and its uncertainty there, to three digits."""
        places, values = self.maps.points(box)
        factors = self.factors[box][places] if len(values) else np.zeros(0)
        scaled = np.minimum(values.T[:2] * np.where(factors > 0, factors, self.elsewhere), 1)
        return places, scaled.round(3).astype(np.float32)

    def __getitem__(self, box: Box) -> np.ndarray:
        both, (places, values) = np.zeros((2, *sides(box)), np.float32), self.points(box)
        both[0][places], both[1][places] = values
        return both
