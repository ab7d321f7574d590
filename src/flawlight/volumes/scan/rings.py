"""Ring artefacts: the axis that they circle, and the pattern that is taken off what a detector is shown.

A ring runs on along z and around the axis. A pore does neither, and a pipe or a seam ends or does not
circle, so none of them is removed. Rings that lie in only a few slices stay, and are learnt as sound.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import fft
from scipy import ndimage as ndi
from scipy.optimize import minimize

from flawlight.arrays.boxes import Box, between, grown, tiles, whole
from flawlight.arrays.filters import smoothed
from flawlight.arrays.morphology import eroded
from flawlight.volumes.scan.scan import Scan

_SLABS = 32  # pairs of slices that are sampled
_TILE = 384
_WIDTH = 4  # voxels on each side, whose mean is taken off: rings are narrower, and cupping is wider
_SKIN = 2  # slices between a slab and any surface
_SLACK = 1.5  # times the noise, by which the faintest of many slabs falls short of its ring
_DRIFT = 2  # times its faintest stretch: a detector's gain varies by less along a column
_REACH = 24  # voxels from the axis, within which rings are strongest
_CIRCULAR = 0.35  # the least share of the slopes there that must face the axis, beyond what chance gives
_ARC = np.radians(range(-60, 61, 20))  # under a half turn, which is all that some rings go round
_CENTRE = 4  # voxels from the axis, within which an arc is too short to tell a ring from a line
_FEWEST = 3  # samples along z or along an arc, of which one may be a defect


def with_rings(scan: Scan) -> Scan:
    """Return the scan with its `axis` and its `rings`, if it shows any."""
    columns = scan.work.shared("columns", partial(_columns, scan))
    axis = scan.work.once("axis", lambda: {"place": _axis_of(np.nan_to_num(columns.array))})["place"]
    if not len(axis):
        return scan
    rings = scan.work.shared("rings", lambda: _around(columns.array, axis))
    return replace(scan, axis=tuple(axis.tolist()), rings=rings)


def _columns(scan: Scan) -> np.ndarray:
    """Return the (y, x) image of the fine detail that runs on along z. It is NaN where that is unknown."""
    image, boxes = np.zeros(scan.shape[1:], np.float32), tiles(scan.shape[1:], _TILE)
    for box, piece in zip(boxes, scan.work.map(partial(_lasting_detail, scan), boxes), strict=True):
        image[box] = piece
    return image


def _lasting_detail(scan: Scan, box: Box) -> np.ndarray:
    """Return each column's median detail, limited by its faintest slab so that a line which ends is kept."""
    outer, inner = grown(box, _WIDTH, scan.shape[1:])
    starts = np.unique(np.linspace(0, scan.shape[0] // 2 - 1, _SLABS).astype(int)) * 2
    low, middle, high = _least_median_most([_detail(scan, start, outer)[inner] for start in starts.tolist()])
    return middle.clip(_DRIFT * np.minimum(high - _SLACK, 0), _DRIFT * np.maximum(low + _SLACK, 0))


def _least_median_most(images: list[np.ndarray]) -> list[np.ndarray]:
    """Return those three of each pixel's values that are not NaN, or NaN where it has too few."""
    values = np.stack(images, axis=-1)
    values.sort()  # NaN sorts last
    counts = np.count_nonzero(values == values, axis=-1)[..., None]
    values[counts[..., 0] < _FEWEST] = np.nan
    return [np.take_along_axis(values, (counts - 1) * half // 2, -1)[..., 0] for half in range(3)]


def _detail(scan: Scan, start: int, box: Box) -> np.ndarray:
    """Return the fine detail of two slices, in the material and in the air. It is NaN near a surface."""
    slab = (slice(start, start + 2), *box)
    around = scan[(*grown(slab[:1], _SKIN, scan.shape[:1])[0], *box)]
    material = around.part & ~around.cavities
    solid, empty = material.all(axis=0, keepdims=True), ~material.any(axis=0, keepdims=True)
    values = scan[slab].levelled().mean(axis=0, keepdims=True)
    values -= smoothed(values, _WIDTH, truncate=1)
    return np.where(eroded(solid, _WIDTH) | eroded(empty, _WIDTH), values, np.nan)[0]


def _axis_of(image: np.ndarray) -> np.ndarray:
    """Return the (y, x) that the image's slopes face, or an empty array if they face no one place.

    As complex numbers, the square of a slope turns twice as fast as the slope, so that both sides of a ring
    count alike. Matching those squares to every centre is one convolution. Each is scaled back to the size of
    its slope, or one strong ring would outvote all the others.
    """
    rising, falling = image[1:, 1:] - image[:-1, :-1], image[1:, :-1] - image[:-1, 1:]
    slopes = rising - falling + 1j * (rising + falling)
    squares = slopes * np.sign(slopes)
    y, x = np.ogrid[-_REACH : _REACH + 1, -_REACH : _REACH + 1]
    radius = np.hypot(y, x)
    weights = ((radius > 0) & (radius <= _REACH)) / np.sqrt(radius + 1)  # the nearest place it best
    pattern = (weights * np.exp(-2j * np.arctan2(y, x))).astype(np.complex64)
    size = [fft.next_fast_len(side + 2 * _REACH) for side in squares.shape]
    votes = fft.ifft2(fft.fft2(squares, size) * fft.fft2(pattern, size)).real[_REACH:, _REACH:][
        whole(squares.shape)
    ]
    peak = np.unravel_index(votes.argmax(), votes.shape)
    window = tuple(slice(at, at + 2 * _REACH + 1) for at in peak)
    if votes[peak] <= _CIRCULAR * np.abs(weights * np.pad(squares, _REACH)[window]).sum():
        return np.zeros(0)
    return _refined(squares, np.array(peak)) + 0.5


def _refined(squares: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Return the place near `start` that the slopes face best.

    Here each slope keeps its weight as the place moves. The votes lean towards a ring that goes half round.
    """
    box = grown(between(start, start + 1), 2 * _REACH, squares.shape)[0]
    y, x = np.ogrid[box]
    near = squares[box] * (np.hypot(y - start[0], x - start[1]) > 2)  # nearer ones make the misfit jagged
    total = np.abs(near).sum() or 1

    def misfit(place: np.ndarray) -> float:
        return -float((near * np.exp(-2j * np.arctan2(y - place[0], x - place[1]))).real.sum() / total)

    options = {"initial_simplex": start + np.array([[0, 0], [1, 0], [0, 1]]), "xatol": 0.02}
    bounds = [(at - _REACH, at + _REACH) for at in start]
    return minimize(misfit, start, method="Nelder-Mead", bounds=bounds, options=options).x


def _around(image: np.ndarray, axis: np.ndarray) -> np.ndarray:
    """Return the image's median along arcs about the axis, which carries rings on up to the surface."""
    unknown, filled = np.isnan(image), np.nan_to_num(image)
    y, x = np.ogrid[whole(image.shape)]
    offsets = (x - axis[1] + 1j * (y - axis[0])).astype(np.complex64)
    spline, arcs = ndi.spline_filter(filled, 2, np.float32), []
    for angle in _ARC:
        turned = offsets * np.exp(1j * angle)
        places = np.stack([turned.imag + axis[0], turned.real + axis[1]])
        values = ndi.map_coordinates(spline, places, order=2, prefilter=False)
        arcs.append(np.where(ndi.map_coordinates(unknown, places, order=0, cval=1), np.nan, values))
    return np.where(np.abs(offsets) < _CENTRE, filled, np.nan_to_num(_least_median_most(arcs)[1]))
