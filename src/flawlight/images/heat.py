"""From the scores of an image's patches to a heat map over its pixels, and to flawed regions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import ndimage as ndi
from scipy.spatial.distance import pdist
from skimage import measure
from skimage.morphology import reconstruction

from flawlight.images.reading import Reading
from flawlight.images.tones import resized_map

_GAP = 5  # patches. A rim counts as closed across any gap that is narrower.
_INSIDE = 0.25  # points by which the inside of a rim is cooler than the rim, which is the better evidence
_SMOOTHING = 0.6  # patches: the Gaussian that calms the noise in whatever is below the threshold
_EDGE = 0.5  # points below the threshold, at which the outline of a region that passes it is drawn
_STEPS = 15  # to a patch's side, in which regions are traced. It is odd, so one lies on the patch's peak.


@dataclass(frozen=True)
class Region:
    """A flawed region. Lengths are in the image's pixels, and x and y count from its top left corner.

    Attributes:
        x: Its centre, across.
        y: Its centre, down.
        area: In square pixels.
        length: The greatest distance across it.
        peak: Its highest heat, on the score's scale.
        outline: Of shape (corners, 2): x and y around it, ending where they began.
    """

    x: float
    y: float
    area: float
    length: float
    peak: float
    outline: np.ndarray


def filled(reading: Reading, threshold: float) -> np.ndarray | None:
    """Return a reading's heat, raised wherever a hot rim cuts an area off from the rest of the image.

    A large flaw, such as a patch of the wrong finish, often looks sound inside and stands out only at its
    rim. Each patch therefore gets about the heat of the coolest way from it to the main sound area. In an
    image that scores below the threshold, that is lowered by as much as the score is. The map is then
    smoothed a little, without lowering any patch that is above the threshold.
    """
    if reading.heat is None:
        return None
    bridged = ndi.maximum_filter(reading.heat, _GAP)
    cool = ndi.label(bridged <= np.median(bridged))[0]
    main = cool == 1 + np.bincount(cool.ravel())[1:].argmax()
    cross = ndi.generate_binary_structure(2, 1)
    flooded = reconstruction(np.where(main, bridged, bridged.max()), bridged, "erosion", cross)
    inside = ndi.minimum_filter(flooded, _GAP) - _INSIDE - max(threshold - reading.score, 0)
    heat = np.maximum(reading.heat, inside, dtype=np.float32)
    smooth = ndi.gaussian_filter(heat, _SMOOTHING)
    return np.where(heat > threshold, np.maximum(heat, smooth), smooth)


def regions_of(reading: Reading, threshold: float) -> list[Region]:
    """Return where a flagged image's heat passes the threshold, hottest first. A sound image has none."""
    if reading.heat is None or reading.score <= threshold:
        return []
    grid = _STEPS * np.array(reading.heat.shape)
    heat, step = resized_map(reading.heat, *grid.tolist()), np.array(reading.shape) / grid
    regions = []
    for part in measure.regionprops(measure.label(heat > threshold - _EDGE), heat):
        if (peak := float(part.intensity_max)) > threshold:
            rim = max(measure.find_contours(np.pad(part.image_filled, 1), 0.5, "high"), key=len)
            outline = (measure.approximate_polygon(rim, 0.5) + part.bbox[:2] - 0.5) * step
            y, x = ((np.array(part.centroid) + 0.5) * step).tolist()
            area, length = float(part.area * math.prod(step)), float(pdist(outline).max())
            regions.append(Region(x, y, area, length, peak, outline[:, ::-1]))
    return sorted(regions, key=lambda region: -region.peak)


@dataclass(frozen=True)
class HeatMaps(Sequence[np.ndarray | None]):
    """Each image's heat map, at its own size. A map is made when it is asked for, to spare memory.

    An item is None if the image could not be read, or the detector makes no map.
    """

    readings: list[Reading | None]

    def __len__(self) -> int:
        return len(self.readings)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return HeatMaps(self.readings[index])
        reading = self.readings[index]
        return None if reading is None or reading.heat is None else resized_map(reading.heat, *reading.shape)
