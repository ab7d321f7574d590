"""The three ways in which every picture looks at a scan: z is always up, or else y is."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from skimage.measure import find_contours

from flawlight.arrays.boxes import Box, corner, sides, whole
from flawlight.io.volume import Volume
from flawlight.report.plots import Plot

_VIEWS = ("zxy", "yxz", "xyz")  # the axis looked along, the one to the right, and the one upwards
_SHADOW_SAMPLES = 256  # along the longest side
_SHADES = 12  # of the part's thickness: more would only make the file larger
GREY = (128, 138, 150)
"""Shows on a white page and on a black one."""


@dataclass(frozen=True)
class View:
    """A look along one axis of a volume's array. Its other two run to the right and upwards."""

    volume: Volume
    along: int
    right: int
    up: int

    def name(self, axis: int) -> str:
        """Return the table's name for an axis of the array, with a prime if it only lies near that axis."""
        where = self.volume.placement
        return where.names[axis] + ("" if np.isclose(np.abs(where.direction[axis]).max(), 1) else "′")

    def points(self, positions: Any) -> np.ndarray:
        """Return where the table's (z, y, x) positions lie in the picture."""
        return self.volume.placement.along_axes(positions)[..., [self.right, self.up]]

    def depth(self, positions: Any) -> np.ndarray:
        """Return how far they lie along the line of sight."""
        return self.volume.placement.along_axes(positions)[..., self.along]

    def ends(self, box: Box) -> np.ndarray:
        """Return the low and the high corner of a box of voxels in the picture."""
        ends = np.array([(span.start, span.stop) for span in box]).T - 0.5
        return np.sort(self.points(self.volume.placement.position(ends)), axis=0)

    def upright(self, plane: np.ndarray) -> np.ndarray:
        """Return a plane of the array, which may have colours as its last axis, with its top row first."""
        right, up = np.sign(self.points(self.volume.placement.steps[[self.right, self.up]]).diagonal())
        return (plane if self.up < self.right else plane.swapaxes(0, 1))[:: -int(up), :: int(right)]

    def outlines(self, shares: np.ndarray, box: Box) -> Iterator[np.ndarray]:
        """Yield the lines around the voxels that are over half full, in a box that is one voxel thick."""
        plane = shares.squeeze(self.along)
        for line in find_contours(plane.astype(float), 0.5) if sides(box).prod() > sides(box).max() else ():
            indices = corner(box) + np.insert(line, self.along, 0, axis=1) * (box[0].step or 1)
            yield self.points(self.volume.placement.position(indices))

    def plot(self, title: str, box: Box | None = None) -> Plot:
        """Return an empty plot of a box of the volume, or of all of it."""
        names = [f"{self.name(axis)} ({self.volume.units})" for axis in (self.right, self.up)]
        return Plot(title, self.ends(box or whole(self.volume.shape)), names, to_scale=True)

    def shadow(self, title: str, thickness: list[np.ndarray]) -> Plot:
        """Return a plot of the part, which is darker where it is thicker."""
        skip, plot = shadow_step(self.volume), self.plot(f"{title}, seen along {self.name(self.along)}")
        plane = thickness[self.along][::skip, ::skip]
        shades = np.ceil(_SHADES * plane / max(plane.max(), 1)) / _SHADES
        plot.image(self.upright(tinted(np.where(plane, 0.2 + 0.35 * shades, 0), GREY)), plot.ends)
        return plot


def views_of(volume: Volume) -> list[View]:
    """Return the views along z, y and x."""
    return [View(volume, *(volume.placement.names.index(name) for name in view)) for view in _VIEWS]


def shadow_step(volume: Volume) -> int:
    """Return how many voxels apart a picture of the whole volume takes its samples."""
    return max(volume.shape) // _SHADOW_SAMPLES + 1


def tinted(opacity: np.ndarray, colour: tuple[int, ...]) -> np.ndarray:
    """Return an image of one colour, through which the page shows."""
    return np.dstack([np.broadcast_to(colour, (*opacity.shape, 3)), 255 * opacity])
