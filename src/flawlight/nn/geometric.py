"""The geometric-transformation objective: learn which flip, shift and turn was applied to a sound image.

The method is that of "Deep Anomaly Detection Using Geometric Transformations", which the second paper names
as its first next step.
"""

import itertools
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from flawlight.nn.svdd import SIDE, HeadedNetwork

TRANSFORMATIONS = 72
"""Mirrored or not, shifted either way or not along each axis, and turned by 0 to 3 right angles."""

_SHIFT = SIDE // 4
_SHOWN = 4  # transformations of each image in a training batch
_LOGIT_SCALE = (
    8  # a circuit's outputs lie within 1 of zero, and 72 classes need logits that are further apart
)
_AT_ONCE = 8  # images, each in all its transformations


@cache
def _source_pixels() -> Tensor:
    """For each transformation, where every pixel comes from. A shift fills in by reflection."""
    plain, tables = torch.arange(SIDE * SIDE, device="cpu").view(1, SIDE, SIDE), []
    for mirrored, top, left, turns in itertools.product((0, 1), *[(_SHIFT, 0, 2 * _SHIFT)] * 2, range(4)):
        padded = F.pad(plain.flip(-1) if mirrored else plain, [_SHIFT] * 4, "reflect")[0]
        tables.append(padded[top : top + SIDE, left : left + SIDE].rot90(turns).flatten())
    return torch.stack(tables)


def transformed(images: Tensor, chosen: Tensor) -> Tensor:
    """Return each of the (batch, channels, 28, 28) images under its row of `chosen` transformations.

    The result has shape (batch * transformations, channels, 28, 28). Transformation 0 changes nothing.
    """
    sources = _source_pixels().to(images.device)[chosen][:, :, None].expand(-1, -1, images.shape[1], -1)
    pixels = images.flatten(2)[:, None].expand(sources.shape)
    return pixels.gather(3, sources).view(-1, *images.shape[1:])


class TransformationClassifier(HeadedNetwork):
    """Called on a batch, gives the cross-entropy of telling random transformations of its images apart."""

    def __init__(self, features: nn.Module, count: int, head: nn.Module, width: int, outputs: int) -> None:
        """The features give `count` numbers, and the head maps `width` numbers to `outputs`."""
        super().__init__(features, count, head, width)
        self.classes = nn.Linear(outputs, TRANSFORMATIONS, bias=False, device="meta")

    def logits(self, images: Tensor, chosen: Tensor) -> Tensor:
        """Return the logits for each image under each of its chosen transformations."""
        return _LOGIT_SCALE * self.classes(self.embed(transformed(images, chosen)))

    def distance(self, x: Tensor) -> Tensor:
        """Return the anomaly score: 1 less the mean probability given to each right transformation."""
        scores = []
        for images in x.split(_AT_ONCE):
            every = torch.arange(TRANSFORMATIONS, device=x.device).expand(len(images), -1)
            probabilities = self.logits(images, every).softmax(dim=1).unflatten(0, every.shape)
            scores.append(1 - probabilities.diagonal(dim1=1, dim2=2).mean(dim=1))
        return torch.cat(scores)

    def forward(self, x: Tensor) -> Tensor:
        """Return the loss on a batch. The transformations are drawn from torch's global generator."""
        chosen = torch.randint(TRANSFORMATIONS, (len(x), _SHOWN), device=x.device)
        return F.cross_entropy(self.logits(x, chosen), chosen.flatten())
