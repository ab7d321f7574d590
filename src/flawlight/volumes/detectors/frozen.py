"""A trained `Segmenter` rewritten for speed. It gives the same logits.

The circuits become plain weights once. The gains, dropout masks, mirror and first layer are folded into
them, and each convolution covers only what the next one needs.
"""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from flawlight.nn.convolving import add_halved, convolve
from flawlight.volumes.detectors.segmenter import LOGIT_OFFSET, Segmenter, as_voxels

MARGIN = 14
"""Voxels that the input needs around the output."""


class FrozenSegmenter:
    """One draw of the network, folded into plain convolutions so that it scores quickly."""

    def __init__(self, network: Segmenter, mirror: list[int], device: str) -> None:
        """Fold the network into plain weights, flipped along the axes in `mirror` (z, y, x are 2, 3, 4)."""
        down, first_deep, deep_site, second_deep = network.deep
        head_site, head = network.head
        stages: list[Any] = [network.skip, down, first_deep, second_deep, network.merge]
        gains, biases = zip(*(stage.gain_and_bias() for stage in stages), strict=True)
        weights = [network.skip.filters(network.first.weight.flip(mirror).flatten(1))]
        weights += [stage.filters() for stage in stages[1:]]
        weights[3] = deep_site(weights[3])
        layers = [((w * gain).flip(mirror), b) for w, gain, b in zip(weights, gains, biases, strict=True)]
        order = torch.arange(8).view(1, 1, 2, 2, 2).flip(mirror).flatten()
        layers.append((network.band.weight.flip(mirror), network.band.bias))
        layers.append((head_site(head.weight).flatten(1)[order], head.bias[order] - LOGIT_OFFSET))
        self.layers = [(weight.to(device), bias.detach().to(device)) for weight, bias in layers]

    def __call__(self, cells: Tensor, bands: Tensor, beyond: np.ndarray) -> Tensor:
        """Return the logits of a batch, as (batch, z, y, x) without the margin.

        Args:
            cells: The first channel, from `as_cells`.
            bands: The other channels, as (batch, channel, z, y, x).
            beyond: For each item, axis and side, the voxels of the margin that lie outside the scan, where
                the network pads every layer with zeros.
        """

        def cleared(y: Tensor, margin: int, scale: int) -> Tensor:
            """Zero what lies outside the scan of an output whose cells are `scale` voxels wide."""
            for item, axis, side in np.argwhere(beyond > 0).tolist():
                if (count := margin - (MARGIN - int(beyond[item, axis, side])) // scale) > 0:
                    y[item].narrow(axis + 1, -count if side else 0, count).zero_()
            return y

        first, down, first_deep, second_deep, merge, band, head = self.layers
        skip = convolve(cells.movedim(-1, 1), *first, stride=1, padding=0)
        cleared(add_halved(skip, bands[:, :, 2:-2, 2:-2, 2:-2], *band), 6, 2)
        deep = cleared(convolve(skip, *down, stride=2, padding=0), 3, 4)
        deep = cleared(convolve(deep, *first_deep, stride=1, padding=0), 2, 4)
        deep = convolve(deep, *second_deep, stride=1, padding=0).movedim(1, -1).repeat_interleave(2, dim=3)
        pairs = skip.movedim(1, -1)[:, 4:-4, 4:-4, 4:-4].unflatten(2, (-1, 2)).unflatten(1, (-1, 2))
        pairs += deep[:, :, None, :, None]
        merged = convolve(cleared(skip, 6, 2), *merge, stride=1, padding=-5)
        return as_voxels(F.linear(merged.movedim(1, -1), *head))
