"""A description of an image's shape that needs no learning: where its edges are, and which way they run."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from flawlight.images.tones import resized

_SIDE, _CELL = 28, 4
_DIRECTIONS = torch.arange(8).view(-1, 1, 1) * math.pi / 4


def edge_features(images: Tensor) -> Tensor:
    """Describe images by the strength of their edges in 8 directions, in each of 7 x 7 cells.

    Args:
        images: Of shape (images, channels, rows, columns).

    Returns:
        Unit vectors, of shape (images, 392).
    """
    grey = F.pad(resized(images, _SIDE, _SIDE).mean(dim=1, keepdim=True), (1, 1, 1, 1), mode="replicate")
    across, down = grey[..., 1:-1, 2:] - grey[..., 1:-1, :-2], grey[..., 2:, 1:-1] - grey[..., :-2, 1:-1]
    strength = across.hypot(down) + 1e-6
    alignment = (across * _DIRECTIONS.cos() + down * _DIRECTIONS.sin()) / strength
    cells = F.avg_pool2d(F.avg_pool2d(strength * alignment.relu() ** 3, 3, 1, 1), _CELL + 2, _CELL, 1)
    return F.normalize(cells.sqrt().flatten(1))
