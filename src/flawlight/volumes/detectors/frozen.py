"""A trained `Segmenter` rewritten for speed. It gives the same logits.

The circuits become plain weights once. The gains, dropout masks, mirror and first layer are folded into
them, and each convolution covers only what the next one needs.
"""

import copy
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from flawlight.volumes.detectors.segmenter import LOGIT_OFFSET, Segmenter

MARGIN = 7
"""Cells of 2x2x2 voxels that the input needs around the output."""


def as_cells(volume: Tensor) -> Tensor:
    """Regroup (z, y, x) voxels into cells of 2x2x2, with shape (z/2, y/2, x/2, 8)."""
    z, y, x = (side // 2 for side in volume.shape)
    pairs = _pairs(volume).view(z, 2, y, 2, x).permute(0, 2, 4, 1, 3).contiguous()
    return pairs.view(volume.dtype).view(z, y, x, 8)


def as_voxels(cells: Tensor) -> Tensor:
    """Undo `as_cells`."""
    z, y, x, _ = cells.shape
    pairs = _pairs(cells).view(z, y, x, 2, 2).permute(0, 3, 1, 4, 2).contiguous()
    return pairs.view(cells.dtype).view(2 * z, 2 * y, 2 * x)


def _pairs(values: Tensor) -> Tensor:
    """View each two neighbours along x as one number of twice the width, so that they are copied together."""
    return values.contiguous().view({torch.float32: torch.int64, torch.bool: torch.int16}[values.dtype])


class FrozenSegmenter:
    """One draw of the network, folded into plain convolutions so that it scores quickly."""

    def __init__(self, network: Segmenter, mirror: list[int]) -> None:
        """Fold the network into plain weights, flipped along the axes in `mirror` (z, y, x are 2, 3, 4)."""
        down, first_deep, deep_site, second_deep = network.deep
        head_site, head, _ = network.head
        stages: list[Any] = [network.skip, down, first_deep, second_deep, network.merge]
        gains, biases = zip(*(stage.gain_and_bias() for stage in stages), strict=True)
        weights = [(stage.conv.weight * gain).flip(mirror) for stage, gain in zip(stages, gains, strict=True)]
        weights[0] = torch.einsum("oczyx,ci->oizyx", weights[0], network.first.weight.flip(mirror).flatten(1))
        weights[3] = deep_site(weights[3])
        self.weights = [weight.contiguous(memory_format=torch.channels_last_3d) for weight in weights]
        self.biases: list[Tensor] = [bias.detach() for bias in biases]
        self.band, self.band_bias = network.band.weight.flip(mirror).flatten(1), network.band.bias.detach()
        order = torch.arange(8).view(1, 1, 2, 2, 2).flip(mirror).flatten()
        self.head = head_site(head.weight).flatten(1)[order]
        self.head_bias = head.bias[order] - LOGIT_OFFSET  # type: ignore[index]

    def to(self, device: torch.device) -> "FrozenSegmenter":
        """Return a copy whose weights are on the `device`."""
        moved = copy.copy(self)
        moved.weights = [weight.to(device) for weight in self.weights]
        moved.biases = [bias.to(device) for bias in self.biases]
        moved.head, moved.head_bias = self.head.to(device), self.head_bias.to(device)
        moved.band, moved.band_bias = self.band.to(device), self.band_bias.to(device)
        return moved

    def __call__(self, cells: Tensor, beyond: Tensor) -> Tensor:
        """Return the logits of (batch, z, y, x, 24) cells, as cells of 8 without the margin.

        `beyond` (batch, axis, side) counts the cells of the margin that lie outside the scan, where the
        network pads every layer with zeros.
        """
        faces = [(*index, int(beyond[index])) for index in map(tuple, beyond.nonzero().tolist())]

        def cleared(x: Tensor, margin: int, scale: int) -> Tensor:
            """Zero the cells of a layer's output that lie outside the scan."""
            for item, axis, side, cells_out in faces:
                if (count := margin - (MARGIN - cells_out) // scale) > 0:
                    x[item].narrow(axis + 1, -count if side else 0, count).zero_()
            return x

        band = F.linear(cells[:, 1:-1, 1:-1, 1:-1, 8:], self.band, self.band_bias).relu_()
        skip = cleared(self._conv(0, cells[..., :8].movedim(-1, 1)).add_(band.movedim(-1, 1)), 6, 1)
        deep = cleared(self._conv(1, skip, stride=2), 3, 2)
        deep = self._conv(3, cleared(self._conv(2, deep), 2, 2))
        merged = F.interpolate(deep, scale_factor=2)[..., 1:-1, 1:-1, 1:-1] + skip[..., 5:-5, 5:-5, 5:-5]
        return F.linear(self._conv(4, cleared(merged, 1, 1)).movedim(1, -1), self.head, self.head_bias)

    def _conv(self, layer: int, x: Tensor, stride: int = 1) -> Tensor:
        x = x.contiguous(memory_format=torch.channels_last_3d)
        weight, bias = self.weights[layer], self.biases[layer]
        if x.is_cpu and torch.backends.mkldnn.is_available():  # torch alone takes a slow route for one tile
            return torch.mkldnn_convolution(x, weight, bias, [0] * 3, [stride] * 3, [1] * 3, 1).relu_()
        return F.conv3d(x, weight, bias, stride).relu_()
