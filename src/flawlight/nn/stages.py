"""The pieces from which the networks are built."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from flawlight.nn.layers import Layers


class ConvStage(nn.Module):
    """Convolution, gain, bias and ReLU. The gain is needed because an orthogonal layer cannot amplify."""

    def __init__(
        self, layers: Layers, inputs: int, outputs: int, size: int, stride: int = 1, relu: bool = True
    ) -> None:
        super().__init__()
        self.conv = layers.conv(inputs, outputs, size, stride, bias=False)
        self.log_gain = nn.Parameter(torch.full((outputs, 1, 1, 1, 1), math.log(2) / 2 if relu else 0.0))
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.stride, self.padding, self.relu = [stride] * 3, [(size - 1) // 2] * 3, relu

    def forward(self, x: Tensor) -> Tensor:
        if getattr(self.conv, "binding", None):
            x = self.conv(x) * self.log_gain.exp()[..., 0] + self.bias.view(-1, 1, 1, 1)
            return x.relu_() if self.relu else x
        weight = self.conv.weight * self.log_gain.exp()  # far cheaper than scaling the output
        x = x.contiguous(memory_format=torch.channels_last_3d)
        if (
            not self.training
            and x.is_cpu
            and x.dtype == torch.float32
            and torch.backends.mkldnn.is_available()
        ):
            # Left to itself, torch takes a route ten times slower for one small tile.
            x = torch.mkldnn_convolution(x, weight, self.bias, self.padding, self.stride, [1] * 3, 1)
        else:
            x = F.conv3d(x, weight, self.bias, self.stride, self.padding)
        return x.relu_() if self.relu else x


class DropoutSite(nn.Module):
    """Scales each channel by `keep`. That is all ones, unless a dropout posterior draws it."""

    keep: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("keep", torch.ones(channels))

    def forward(self, x: Tensor) -> Tensor:
        return x * self.keep.view(-1, *[1] * (x.dim() - 2))


class Unfold(nn.Module):
    """Spreads each 8 channels over 2x2x2 voxels: (batch, 8c, z, y, x) to (batch, c, 2z, 2y, 2x)."""

    def forward(self, x: Tensor) -> Tensor:
        batch, _, z, y, w = x.shape
        cells = x.reshape(batch, -1, 2, 2, 2, z, y, w).permute(0, 1, 5, 2, 6, 3, 7, 4)
        return cells.reshape(batch, -1, 2 * z, 2 * y, 2 * w)
