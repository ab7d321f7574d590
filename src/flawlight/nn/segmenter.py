"""The default detector's encoder-decoder: one logit for each voxel."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from flawlight.nn.layers import Layers

STRIDE = 4
"""Each side of the input must be a multiple of this."""

HALO = 16
"""No voxel further away than this changes a logit."""


class Segmenter(nn.Module):
    """Maps (batch, 1, z, y, x) to logits of the same shape.

    The first layer is the paper's 2x2x2 convolution on 8 wires. At stride 2 it loses nothing, and
    lets every later layer work on an eighth of the voxels or fewer.
    """

    def __init__(self, layers: Layers, fine: int = 16, coarse: int = 32) -> None:
        super().__init__()
        self.first = layers.conv(1, 8, 2, stride=2, bias=False)
        self.skip = _Stage(layers, 8, fine, 3)
        self.deep = nn.Sequential(
            _Stage(layers, fine, coarse, 2, stride=2),
            _Stage(layers, coarse, coarse, 3),
            _Stage(layers, coarse, fine, 3),
        )
        self.merge = _Stage(layers, fine, fine, 3)
        self.head = layers.plain().conv(fine, 8, 1)

    def forward(self, x: Tensor) -> Tensor:
        skip = self.skip(self.first(x).contiguous(memory_format=torch.channels_last_3d))
        merged = self.merge(skip + F.interpolate(self.deep(skip), scale_factor=2))
        return unfold_channels(self.head(merged)) - 4  # defects are rare: start out saying so


class _Stage(nn.Module):
    """Convolution, gain, bias and ReLU. The gain is needed because an orthogonal layer cannot amplify."""

    def __init__(self, layers: Layers, inputs: int, outputs: int, size: int, stride: int = 1) -> None:
        super().__init__()
        self.conv = layers.conv(inputs, outputs, size, stride, bias=False)
        self.log_gain = nn.Parameter(torch.full((outputs, 1, 1, 1, 1), math.log(2) / 2))
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.stride, self.padding = [stride] * 3, [(size - 1) // 2] * 3

    def forward(self, x: Tensor) -> Tensor:
        weight = self.conv.weight * self.log_gain.exp()  # far cheaper than scaling the output
        if (
            not self.training
            and x.is_cpu
            and x.dtype == torch.float32
            and torch.backends.mkldnn.is_available()
        ):
            # Left to itself, torch takes a route ten times slower for one small tile.
            return torch.mkldnn_convolution(
                x, weight, self.bias, self.padding, self.stride, [1] * 3, 1
            ).relu_()
        return F.conv3d(x, weight, self.bias, self.stride, self.padding).relu_()


def unfold_channels(x: Tensor) -> Tensor:
    """Spread each 8 channels over 2x2x2 voxels: (batch, 8c, z, y, x) to (batch, c, 2z, 2y, 2x)."""
    batch, _, z, y, w = x.shape
    cells = x.reshape(batch, -1, 2, 2, 2, z, y, w).permute(0, 1, 5, 2, 6, 3, 7, 4)
    return cells.reshape(batch, -1, 2 * z, 2 * y, 2 * w)
