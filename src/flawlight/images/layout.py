"""What colours sound images have at each place, where they share a layout.

A component that is swapped with another looks like a sound patch, so only its place gives it away. A small
sketch of the image is aligned with those of the sound images, and compared with them cell by cell.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from flawlight.images.alignment import Pose, Template
from flawlight.images.tones import resized

_CELLS = 32  # along the side of a square image, so that a cell is as large as a patch of the default size
_CELL = 3  # pixels of the sketch along a cell's side
_SLENDEREST = 16  # the most that a sketch is longer than it is wide, which leaves it 8 cells across
_PLAY = 2  # pixels of the sketch, or 2 % of its side, by which an edge may move at no cost
_EXAMPLES = 32  # sound images that an image is compared with
_CLOSEST = 2  # of them count in each cell, so that one wrong assembly among them excuses no other
_STARTS = 3  # images that are tried as the first template, in case one is unusual
_SHARED = 0.5  # the match that 3 in 4 sound images must reach. Boards reach 0.85, and random textures 0.2.
_BEYOND = 1.5  # a part may be turned or shifted this many times as far as any example is
_SLACK = (math.radians(15), 0.15)  # and then this much further, in radians and in half sides
_LEAST_DISTANCE = 0.03  # of the range of brightness. Less is no evidence, even in images without noise.
_LEAST_RATIO = 0.5  # is added to each, since the logarithms of ratios near 0 scatter widely and mean nothing


def sketch_of(image: Tensor, shape: tuple[int, ...] | None = None) -> Tensor:
    """Return an image as a small colour picture, of shape (3, rows, columns).

    Args:
        image: Of shape (1, channels, rows, columns).
        shape: The sketch's rows and columns. By default they are in the image's own proportions.
    """
    stretch = math.sqrt(min(max(image.shape[2] / image.shape[3], 1 / _SLENDEREST), _SLENDEREST))
    rows, columns = shape or (_CELL * round(_CELLS * stretch), _CELL * round(_CELLS / stretch))
    return resized(image, rows, columns)[0].expand(3, -1, -1)


@dataclass(frozen=True)
class Layout:
    """The layout that the sound images share.

    Attributes:
        template: The mean of the aligned sound sketches.
        examples: The first sound images' sketches, in the template's position and light.
        usual: For each cell, the distance that is usual for a sound image.
    """

    template: Template
    examples: Tensor
    usual: Tensor

    def compare(self, sketch: Tensor) -> tuple[Pose, Tensor]:
        """Align a sketch of the template's shape, and measure it against each example.

        Two pixels are as far apart as each one's colour lies outside the range of those around the other.
        So an edge that has moved a little costs nothing, and a small thing that has come or gone counts.

        Returns:
            Where the layout lies in the image, and distances of shape (examples, rows, columns of cells).
        """
        pose = self.template.find(sketch)
        aligned = self.template.aligned(sketch, pose)
        added = aligned.clamp(*self._ranges).sub_(aligned).square_()
        gone = self.examples.clamp(*_ranges(aligned)).sub_(self.examples).square_()
        apart = F.avg_pool2d(added.add_(gone).sum(dim=1), _CELL).sqrt()
        return pose, apart * pose.in_view(apart.shape[1:])

    def ratios(self, apart: Tensor, usable: Tensor | None = None) -> Tensor:
        """Return each cell's distance from its closest examples, over the usual one there, plus a half.

        Args:
            apart: The distances from `compare`.
            usable: For each sound image, whether it may be used. By default all may.
        """
        return _closest(apart, usable) / self.usual + _LEAST_RATIO

    def knowing(self, sketch: Tensor) -> "Layout":
        """Return the layout with a `sketch` among its examples, often enough to excuse its like by itself."""
        aligned = self.template.aligned(sketch, self.template.find(sketch)).half().float()
        return Layout(
            self.template, torch.cat([self.examples, aligned.expand(_CLOSEST, -1, -1, -1)]), self.usual
        )

    def arrays(self) -> dict[str, Tensor]:
        """Return what `restore` needs, by name."""
        return {
            "layout/template": self.template.picture,
            "layout/reach": torch.tensor(self.template.reach),
            "layout/examples": self.examples.half(),
            "layout/usual": self.usual,
        }

    @staticmethod
    def restore(named: dict[str, Tensor]) -> "Layout":
        """Return the layout whose `arrays` are among these."""
        template = Template(named["layout/template"], tuple(named["layout/reach"].tolist()))
        return Layout(template, named["layout/examples"].float(), named["layout/usual"])

    @cached_property
    def _ranges(self) -> tuple[Tensor, Tensor]:
        return _ranges(self.examples)


def fit_layout(sketches: list[Tensor], strangers: Tensor) -> tuple[Layout, Tensor] | None:
    """Learn the layout of sound images.

    Args:
        sketches: Of the sound images in random order, all in one shape.
        strangers: (image, image): whether the one may be compared with the other.

    Returns:
        The layout, and each image's `ratios` as if it had not been learnt from. None if they share none.
    """
    first = [sketch.float() for sketch in sketches[:_EXAMPLES]]
    template = _template(first)
    poses = [template.find(sketch) for sketch in first]
    if torch.tensor([pose.match for pose in poses]).quantile(0.25) < _SHARED:
        return None
    examples = torch.stack(list(map(template.aligned, first, poses))).half().float()
    unscaled = Layout(template, examples, torch.ones(()))
    distances = torch.stack(
        [
            _closest(unscaled.compare(sketch.float())[1], usable)
            for sketch, usable in zip(sketches, strangers, strict=True)
        ]
    )
    shares = strangers / strangers.sum(dim=1, keepdim=True).clamp(min=1)
    among_others = _usual(torch.tensordot(shares, distances.square(), 1))
    among_all = _usual(distances.square().mean(dim=0, keepdim=True))[0]
    return Layout(template, examples, among_all), distances / among_others + _LEAST_RATIO


def _template(sketches: list[Tensor]) -> Template:
    """Return the mean of the sketches, aligned with whichever of the first few the others match best."""
    start = max(
        map(Template, sketches[:_STARTS]),
        key=lambda start: sum(start.find(sketch).match for sketch in sketches[: 2 * _STARTS]),
    )
    poses = [start.find(sketch) for sketch in sketches]
    moved = [pose.to_template(sketch) for pose, sketch in zip(poses, sketches, strict=True)]
    seen = torch.tensor([(abs(pose.turn), float(pose.matrix[:2, 2].abs().max())) for pose in poses])
    reach = _BEYOND * seen.amax(dim=0) + torch.tensor(_SLACK)
    return Template(torch.stack(moved).mean(dim=0), tuple(reach.tolist()))


def _ranges(pictures: Tensor) -> tuple[Tensor, Tensor]:
    """Return the least and the greatest value around each pixel."""
    extremes = F.pad(torch.stack([-pictures, pictures]), (_PLAY,) * 4, value=-torch.inf)
    for axis in (-1, -2):
        extremes = torch.stack(extremes.unfold(axis, 2 * _PLAY + 1, 1).unbind(-1)).amax(dim=0)
    return -extremes[0], extremes[1]


def _closest(apart: Tensor, usable: Tensor | None) -> Tensor:
    if usable is not None and usable[: len(apart)].any():
        apart = apart[F.pad(usable[: len(apart)], (0, max(len(apart) - len(usable), 0)), value=True)]
    return apart.topk(min(_CLOSEST, len(apart)), dim=0, largest=False).values.mean(dim=0)


def _usual(mean_squares: Tensor) -> Tensor:
    """A cell may vary as much as any beside it does, and a steady one as much as the typical cell."""
    varied = F.max_pool2d(mean_squares, 3, 1, 1)
    return (varied + varied.flatten(1).median(dim=1).values[:, None, None] + _LEAST_DISTANCE**2).sqrt()
