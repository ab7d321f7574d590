"""The cupping, streaks and cone-beam haze that a part casts on its own scan.

Beam hardening and scatter bend the relation between a ray's length in the part and what the detector reads.
So a coarse copy of the part is projected, a few functions of those lengths are reconstructed, and the scan is
fitted as their sum. None of these terms can take the form of a defect, so even a wide, faint one is left.
"""

import math
import operator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import fft
from scipy import ndimage as ndi

from flawlight.arrays.boxes import Box, coarser, grown, sides, tiles, whole
from flawlight.arrays.filters import cell_mean, interpolated, local_mean, smoothed
from flawlight.arrays.kernels.projection import back_project, project
from flawlight.arrays.morphology import cell_all, dilated, eroded
from flawlight.arrays.robust import robust_sd
from flawlight.tiles.store import Arrays
from flawlight.tiles.work import TILE, Work
from flawlight.volumes.scan.gaps import Gap
from flawlight.volumes.scan.scan import FIELD_STEP, Scan

# The cells in the coarse copy, and along a slice, with which the fit takes a second or two.
_MOST_CELLS, _WIDEST = 700_000, 160
_ANGLES = np.arange(75) * 2 * np.pi / 75  # an odd number, so that no view mirrors another
# The cones' slopes at the scan's edge. Their sum stands for any cone up to about 12 degrees.
_CONES = np.tan(np.radians([3.5, 7, 10.5]))
# Tenths of the detector, across and along it, over which photons stray.
_SCATTER = np.array([[2, 2], [10, 3]])
_PLAIN = 0.35  # a share within this of 0 or 1 is air or metal under shading. Powder is further from both.
_NEARBY = 5  # cells of air around the part, which are fitted too
_FEWEST = 200  # cells of metal, for a dozen terms
_MISFIT = 0.01  # of the contrast: a part that is whole in its scan leaves a third of this
# This share of an outside simulator's haze is mispredicted. A misfit's dark side has up to twice as much.
_DOUBT = 0.3
_SLIPPED = 0.035  # of the contrast: sound scans stay under 0.015, and a slip of 3 voxels gives 0.045


def with_shading(scan: Scan) -> Scan:
    """Return the scan with the background and the gain that its part explains, and a gap if it moved."""
    if not scan.contrast:
        return scan
    step = 2
    while (
        math.prod(cells := sides(coarser(whole(scan.shape), step))) > _MOST_CELLS or max(cells[1:]) > _WIDEST
    ):
        step *= 2
    work = scan.work.titled("Predicting the shading")
    fitted = work.once("shading", partial(_fitted, scan, step))
    if not fitted:
        return scan
    usual, lopsided = fitted["figures"].tolist()
    scan = replace(
        scan,
        background=work.shared("metal", lambda: scan.air_level + scan.contrast * fitted["metal"]),
        gain=work.shared("gain", lambda: fitted["gain"] / np.float32(usual)),
        haze=work.shared("haze", lambda: fitted["haze"]) if fitted["haze"].any() else None,
        misfit=work.shared("misfit", lambda: fitted["misfit"]) if fitted["misfit"].any() else None,
        field_step=step,
        void=usual * scan.contrast / scan.noise,
    )
    gaps = (Gap("motion", scan.extent.voxels),) if lopsided > _SLIPPED else ()
    return replace(scan, gaps=scan.gaps + gaps)


def _cells(scan: Scan, step: int, tile: Box) -> np.ndarray:
    """Return the cells' density, their grey value, its first background, and how plain they are."""
    if not (scan.masked or scan.part.may_hold(grown(tile, (_NEARBY + 1) * step, scan.shape)[0])):
        return np.zeros((4, 1, 1, 1), np.float32)
    outer, inner = grown(tile, 4, scan.shape)
    view, contrast, inner = scan[outer], np.float32(scan.contrast or 1), coarser(inner, 2)
    assert scan.background
    metal = interpolated(scan.background.array, FIELD_STEP // 2, coarser(outer, 2))
    grey = cell_mean(view.grey) - np.float32(scan.noise) * cell_mean(view.rings()[None])
    metal, grey = ((one - np.float32(scan.air_level)) / contrast for one in (metal, grey))
    shares = smoothed(grey / np.maximum(metal, 1 / 4), min(3 * scan.noise / float(contrast), 0.7), 2.5)
    solid, part = cell_mean(view.part & ~view.voids), cell_mean(view.part) > 0
    is_plain = (eroded(solid == 1) | eroded(solid == 0)) & (np.abs(shares - solid) < _PLAIN)
    is_matter = dilated(part) | (scan.masked & (shares > _PLAIN / 3))  # a fixture casts shading too
    is_plain &= part | ~is_matter
    density = np.where(is_plain, solid, shares.clip(0) * (is_matter & cell_all(~view.blanks)))
    if scan.inserts:
        is_dense = cell_mean(scan.inserts.mask[outer]) > 0
        density, is_plain = np.maximum(density, grey * is_dense), is_plain & ~is_dense
    is_plain &= cell_all(
        ~view.blanks if np.isnan(scan.padding) else (view.grey != scan.padding) & ~view.blanks
    )
    cells = [one[inner] for one in (density, grey, metal, is_plain)]
    for _ in range(step.bit_length() - 2):
        cells = [cell_mean(one) for one in cells]
    return np.array(cells)


def _fitted(scan: Scan, step: int) -> Arrays:
    boxes, cells = (
        tiles(scan.shape, TILE),
        np.zeros((4, *sides(coarser(whole(scan.shape), step))), np.float32),
    )
    for box, piece in zip(boxes, scan.work.map(partial(_cells, scan, step), boxes), strict=True):
        cells[:, *coarser(box, step)] = piece
    density, grey, blind, plain = cells
    solid = density > 0.5
    plain = (plain > 0.9) & dilated(solid, _NEARBY)
    metal, air = plain & solid, plain & ~solid
    if metal.sum() < _FEWEST or not air.any():
        return {}
    terms = _terms(scan.work, density)
    offset, gain, haze = _fit(terms, density, grey, plain)
    left, left_blind = (local_mean(grey - one * density, metal, 1.5)[metal] for one in (offset + gain, blind))
    is_cut = solid[:, [0, -1]].any() or solid[..., [0, -1]].any()
    if is_cut or scan.masked or robust_sd(left) > max(_MISFIT, 1.5 * robust_sd(left_blind)):
        # The rays met more than the part that is known, so the lengths are wrong. The scan's own medians
        # fill in, with a bowl and a rim for the cupping.
        _, y, x = np.indices(blind.shape, np.float32) / max(blind.shape)
        rims = [smoothed(~solid, width, 3) for width in (1, 3, 9)]
        terms += [(blind, 0 * x), *((0 * x, one) for one in (blind, y, x, y * y, y * x, x * x, *rims))]
        offset, gain, haze = _fit(terms, density, grey, plain)
    if np.median(gain[metal]) < 1 / 4:  # the air was clipped, and has not told a void's contrast
        offset, gain = 0 * offset, offset + gain
    # Hardening and scatter only brighten a void, so it is as a rule no darker than the air.
    excess = np.float32(max(min(np.median(offset[air]), 0) - np.median(offset[metal]), 0))
    gain, offset = gain - excess, offset + excess
    usual = float(np.median(gain[metal]))
    figures = np.array([usual, _lopsidedness(grey / usual, (offset - excess) / usual, air, solid)])
    # A fit that is too dark in one place is too bright nearby. A cloud has no such bright side.
    bright = local_mean(grey - offset - gain * density, metal, max(3 / step, 0.5)) * metal / usual
    return {
        "misfit": 2 * _DOUBT * ndi.maximum_filter(bright - _MISFIT, max(solid.shape) // 4).clip(0),
        "metal": smoothed(offset + gain, 0.5),
        "gain": gain.clip(usual / 2, 2 * usual),
        "haze": (_DOUBT * ndi.maximum_filter(np.abs(haze), (5, 7, 7)) / usual - _MISFIT / 2).clip(0),
        "figures": figures,
    }


def _lopsidedness(grey: np.ndarray, offset: np.ndarray, air: np.ndarray, solid: np.ndarray) -> float:
    """Return how much darker than predicted the air is on one side of the part, while brighter on the other.

    The streaks of a part that has moved are so. Those of beam hardening are alike on both sides, and a
    fixture darkens no air.
    """
    dark, bright = (local_mean(one, air, 1.0) * air for one in (offset.clip(max=0) - grey, grey - offset))
    places = np.argwhere(air)
    across = places.copy()
    across[:, 1:] = (
        (2 * np.argwhere(solid)[:, 1:].mean(axis=0) - places[:, 1:])
        .round()
        .clip(0, np.subtract(air.shape[1:], 1))
    )
    return float(np.quantile(np.minimum(dark[*places.T], bright[*across.T]), 0.9))


def _terms(work: Work, density: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the offset that each term adds to the grey values, and the gain that it gives the density."""
    columns = np.ascontiguousarray(np.moveaxis(density, 0, 2))
    wanted, pixels = dilated(density > 0.5, 2 * _NEARBY).any(axis=0), int(np.hypot(*columns.shape[:2])) + 4
    length = 2 * fft.next_fast_len(pixels)
    offsets = np.minimum(np.arange(length), length - np.arange(length))
    ramp = np.pi * fft.rfft(np.where(offsets, -(offsets % 2) / (np.pi * offsets.clip(1)) ** 2, 1 / 4)).real

    def smeared(views: np.ndarray, cone: float = 0.0) -> np.ndarray:
        return np.moveaxis(back_project(np.ascontiguousarray(views, np.float32), _ANGLES, wanted, cone), 2, 0)

    def reconstructed(views: np.ndarray, cone: float = 0.0) -> np.ndarray:
        return smeared(fft.irfft(fft.rfft(views, length, 1) * ramp[:, None], length, 1)[:, :pixels], cone)

    lengths = project(columns, _ANGLES, pixels, 0.0)
    ideal, shares, none = reconstructed(lengths), lengths / lengths.max(), np.zeros_like(density)
    lit = shares * np.exp(-2 * shares)
    scatters = [
        ndi.uniform_filter(lit, (0, *reach)) * np.exp(2 * shares) for reach in _SCATTER * pixels // 10
    ]

    def hazy(cone: float) -> tuple[np.ndarray, np.ndarray]:
        return reconstructed(project(columns, _ANGLES, pixels, cone), cone) - ideal, none

    def hardened(bent: np.ndarray, slope: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gain = smeared(slope)
        return reconstructed(lengths.max() * bent) - gain * ideal, gain

    bends = (shares**2, 2 * shares), (shares**3, 3 * shares**2), *((one, one) for one in scatters)
    tasks = [partial(hazy, cone) for cone in _CONES * 2 / max(density.shape)] + [
        partial(hardened, *one) for one in bends
    ]
    heel = none + np.linspace(-1, 1, len(density))[:, None, None]  # the tube's heel effect
    return [
        *replace(work, client=None).map(operator.call, tasks),
        (none + 1, none),
        (none, none + 1),
        (none, heel),
    ]


def _fit(terms: list, density: np.ndarray, grey: np.ndarray, plain: np.ndarray) -> list[np.ndarray]:
    """Return the offset and the gain that fit the plain cells best, and the cones' share of that offset."""
    columns = np.stack([(offset + gain * density)[plain] for offset, gain in terms], axis=1).astype(float)
    weights, left = np.ones(len(columns)), np.zeros_like(grey)
    for _ in range(6):
        weighted = columns.T * weights
        ridge = 1e-6 * weights.sum() * np.eye(len(terms))  # leaves out a term that the cells do not show
        factors = np.linalg.solve(weighted @ columns + ridge, weighted @ grey[plain])
        left[plain] = grey[plain] - columns @ factors
        broad = local_mean(left, plain, 1.5)[plain]
        usual = (3 * robust_sd(broad) + 1e-3) * np.where(
            broad * density[plain] > 0, 2, 1
        )  # wide defects are nearly all dark
        weights = 1 / (1 + (broad / usual) ** 4) ** 2
    scaled = factors.astype(np.float32)[:, None, None, None, None] * np.array(terms, np.float32)
    return [*scaled.sum(axis=0), scaled[: len(_CONES), 0].sum(axis=0)]
