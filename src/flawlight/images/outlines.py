"""Look again at each hot place at the image's own resolution, and outline the flaw there.

A heat map's detail is a patch, which can be a hundred pixels. So what stands out from its surroundings in a
hot place is outlined at half its height. That could be the wrong thing, such as the edge of a component. So
it is painted out and the image is scored again, and the outline stands only if the place has then cooled.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage as ndi
from scipy.spatial import ConvexHull
from scipy.spatial.distance import pdist
from skimage import measure
from skimage.draw import polygon2mask
from torch import Tensor

from flawlight.images.heat import Region, regions_of
from flawlight.images.reading import Reading
from flawlight.images.tones import resized_map

_MOST = 12  # regions of one image that are looked at again. With more, it is plainly flawed.
_LONGEST = 1024  # pixels of a crop. A flaw that needs a larger one loses nothing by being seen smaller.
_WINDOW = 15  # cells along the side of the median that gives the surroundings
_REACHES = (1.0, 6.0)  # patches that such a window spans: for a hairline on a pattern, and for a blot
_BLURS = (0.7, 1.5, 3.0, 6.0)  # pixels
_CLEAR = 1.25  # times the highest peak around the hot place, which a flaw must reach
_NOISE = 8  # times the median height, which noise and grain do not reach, though a part's own edges do
_LEFT = 0.3  # of a place's heat: if no more is left, the outline is that of its main cause
_ROUGHNESS = 0.25  # of a measured length: its doubt either way
_BLEED = 6  # patches by which a hot region can be longer than its flaw


@dataclass(frozen=True)
class Flaw(Region):
    """A flawed region, which is outlined at full size if it is `measured`, and otherwise by its heat.

    Attributes:
        measured: If not, its sizes are those of its heat.
        score: The score that the image would have if its hot place were the only one.
        shortest: The least that its length may be.
        longest: The most.
    """

    measured: bool
    score: float
    shortest: float
    longest: float


@dataclass(frozen=True)
class Outlined:
    """An image's `flaws`, hottest first, and the reading of the `rest`, without the measured ones."""

    flaws: list[Flaw]
    rest: Reading


def outlined(
    reading: Reading, threshold: float, image: Tensor | None, read: Callable[[Tensor], Reading]
) -> Outlined:
    """Return the flaws of a flagged image.

    Args:
        reading: The image's.
        threshold: The score from which a place is hot.
        image: Scaled, with shape (1, channels, rows, columns). If it is None, no flaw is measured.
        read: Scores such an image.
    """
    if not (regions := regions_of(reading, threshold)):
        return Outlined([], reading)
    assert reading.heat is not None
    patch, rest = math.sqrt(math.prod(reading.shape) / reading.heat.size), reading
    places = [patches_under(region.outline, reading) for region in regions]
    elsewhere, found = ~np.any(places, axis=0), []
    # Sound images have warm places too. They count only if no place is enough by itself.
    if enough := [at for at, place in enumerate(places) if reading.score_of(place | elsewhere) > threshold]:
        regions, places = [regions[at] for at in enough], [places[at] for at in enough]
    if image is not None:
        image = image.clone()
        for region, place in zip(regions[:_MOST], places, strict=False):
            core = place & (reading.heat >= (reading.heat[place].max() + threshold) / 2)
            found.append(_painted_out(image[0].numpy(), region, patch, core))
        rest = read(image) if any(found) else reading
    flaws = []
    for index, (region, place) in enumerate(zip(regions, places, strict=True)):
        score = reading.score_of(place | elsewhere)
        left, before = (one.score_of(place) - threshold for one in (rest, reading))
        if index < len(found) and found[index] and left <= max(_LEFT * before, 0):
            for one in found[index]:
                least, most = one.length * (1 - _ROUGHNESS), one.length * (1 + _ROUGHNESS)
                most = most if left <= 0 else math.inf  # what is left could be a faint tail
                flaws.append(Flaw(**vars(one), measured=True, score=score, shortest=least, longest=most))
        elif rest is reading or rest.score_of(place | elsewhere) > threshold:  # else another flaw warmed it
            # Only a piece of a faint flaw may be hot, so its heat sets no upper bound.
            least, most = max(region.length - _BLEED * patch, 0), math.inf
            flaws.append(Flaw(**vars(region), measured=False, score=score, shortest=least, longest=most))
    return Outlined(flaws, rest)


def covered(outline: np.ndarray, shape: tuple[int, int], grid: tuple[int, ...]) -> np.ndarray:
    """Return the cells of a `grid` over an image of some `shape` that an `outline` encloses or passes."""
    corners = outline[:, ::-1] * grid / shape
    cells = polygon2mask(grid, corners - 0.5)
    rim = np.linspace(corners[:-1], corners[1:], 2 + int(np.abs(np.diff(corners, axis=0)).max())).reshape(
        -1, 2
    )
    cells[*rim.astype(int).clip(0, np.array(grid) - 1).T] = True
    return cells


def patches_under(outline: np.ndarray, reading: Reading) -> np.ndarray:
    """Return which of a `reading`'s patches an `outline` touches."""
    assert reading.heat is not None
    return covered(outline, reading.shape, reading.heat.shape)


def _painted_out(image: np.ndarray, region: Region, patch: float, core: np.ndarray) -> list[Region]:
    """Outline what stands out in a hot `region` of an `image`, and put its surroundings in its place.

    Beside an edge of the part, nothing stands out. Then only what lies in the `core` patches is taken.
    """
    low = np.maximum(region.outline.min(axis=0)[::-1] - 2 * patch, 0).astype(int)
    high = (region.outline.max(axis=0)[::-1] + 2 * patch).astype(int) + 1
    crop = image[:, low[0] : high[0], low[1] : high[1]]
    step = math.ceil(max(crop.shape[1:]) / _LONGEST)
    small = _pooled(crop, step)
    hot = covered(region.outline - low[::-1], crop.shape[1:], small.shape[1:])
    around = ~ndi.maximum_filter(hot, math.ceil(patch / step))
    if not around.any():
        return []
    best: tuple[float, np.ndarray, np.ndarray] | None = None
    rows, columns = (
        (low[axis] + step * np.arange(small.shape[1 + axis])) * core.shape[axis] // image.shape[1 + axis]
        for axis in (0, 1)
    )
    for is_beside_edges, reach in itertools.product((False, True), _REACHES):
        if best and is_beside_edges and reach == _REACHES[0]:
            break
        seeds = hot & core[np.ix_(rows, columns)] if is_beside_edges else hot
        cells = _pooled(small, max(round(reach * patch / step / _WINDOW), 1))
        surroundings = _resized(ndi.median_filter(cells, (1, _WINDOW, _WINDOW), mode="reflect"), small.shape)
        clearness, mask = _standing_out(small - surroundings, seeds, around, is_beside_edges)
        best = (clearness, mask, surroundings) if clearness > (best[0] if best else _CLEAR) else best
    if not best:
        return []
    _, mask, surroundings = best
    texture = crop - (surroundings := _resized(surroundings, crop.shape))
    wide = _resized(ndi.maximum_filter(mask, 7)[None].astype(np.float32), crop.shape)[0] > 0
    beside = np.roll(np.where(wide, 0, texture), [side // 3 for side in crop.shape[1:]], axis=(1, 2))
    crop[:, wide] = (surroundings + beside)[:, wide]
    # Pieces that lie close together are one flaw: a faint scratch is often broken.
    labels = measure.label(ndi.maximum_filter(mask, math.ceil(patch / step / 2))) * mask
    return sorted(
        (_region(one, step, low, region.peak) for one in measure.regionprops(labels)),
        key=lambda one: -one.length,
    )


def _standing_out(
    residual: np.ndarray, hot: np.ndarray, around: np.ndarray, is_beside_edges: bool
) -> tuple[float, np.ndarray]:
    """Return how many times the peaks `around` it the highest `hot` one is, and a mask of such peaks."""
    views = []
    for blur in _BLURS:
        height = np.linalg.norm(ndi.gaussian_filter(residual, (0, blur, blur)), axis=0)
        usual, highest = np.quantile(height[around], [0.5, 0.9995]).tolist()
        floor = max(min(highest, _NOISE * usual) if is_beside_edges else highest, 1e-3)
        views.append((float(height[hot].max(initial=0)) / floor, height, floor))
    clearness = max(view[0] for view in views)
    # A blur widens a small flaw, so take the finest in which its half height is clear of the noise.
    _, height, floor = next(view for view in views if view[0] >= min(clearness, 2 * _CLEAR))
    peak = float(height[hot].max(initial=0))
    labels = measure.label(height > min(max(0.4 * peak, 0.7 * floor), 2 * floor))
    seeds, mask = hot & (height >= min(_CLEAR * floor, peak)) & (height > peak / 4), np.zeros_like(hot)
    for piece in measure.regionprops(np.where(np.isin(labels, labels[seeds]), labels, 0), height):
        mask[piece.slice] |= piece.image_intensity > np.quantile(piece.image_intensity[piece.image], 0.9) / 2
    return clearness, mask


def _region(pieces: Any, step: int, low: np.ndarray, peak: float) -> Region:
    rims = measure.find_contours(np.pad(pieces.image_filled, 1), 0.5, "high")
    rim = rims[0]
    if len(rims) > 1:
        corners = ConvexHull(points := np.concatenate(rims)).vertices
        rim = points[[*corners, corners[0]]]
    length = float(pdist(rim[ConvexHull(rim).vertices]).max()) * step
    rim = measure.approximate_polygon(rim, 0.3) if len(rim) > 12 else rim
    y, x = ((np.array(pieces.centroid) + 0.5) * step + low).tolist()
    outline = (rim + pieces.bbox[:2] - 0.5) * step + low
    return Region(x, y, float(pieces.area_filled * step**2), length, peak, outline[:, ::-1])


def _pooled(planes: np.ndarray, step: int) -> np.ndarray:
    return F.avg_pool2d(torch.from_numpy(planes), step, ceil_mode=True).numpy()


def _resized(planes: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return np.stack([resized_map(plane, *shape[1:]) for plane in planes])
