"""The pieces from which the networks are built."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from flawlight.nn.convolving import convolve
from flawlight.nn.layers import Layers

_NORMALISED_BATCHES = 200  # by which the scales have settled; going on for longer gave no better network
_MOMENTUM, _EPSILON = 0.02, 1e-5


class ConvStage(nn.Module):
    """Convolution, gain, bias and ReLU. The gain is needed because an orthogonal layer cannot amplify."""

    def __init__(
        self, layers: Layers, inputs: int, outputs: int, size: int, stride: int = 1, relu: bool = True
    ) -> None:
        super().__init__()
        self.conv = layers.conv(inputs, outputs, size, stride, bias=False)
        self.log_gain = nn.Parameter(torch.full((outputs, 1, 1, 1, 1), math.log(2) / 2 if relu else 0.0))
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.stride, self.padding, self.relu = stride, (size - 1) // 2, relu

    def gain_and_bias(self) -> tuple[Tensor, Tensor]:
        """Return what each channel of the convolution is multiplied by, and what is then added."""
        return self.log_gain.exp(), self.bias

    def filters(self, mix: Tensor | None = None) -> Tensor:
        """Return the convolution's filters. With a `mix`, they first multiply the channels by that matrix."""
        return self.conv.weight if mix is None else torch.einsum("oczyx,ci->oizyx", self.conv.weight, mix)

    def forward(self, x: Tensor, mix: Tensor | None = None) -> Tensor:
        """Return the convolution of `x`, with the gain, the bias and any ReLU. See `filters` for `mix`."""
        gain, bias = self.gain_and_bias()
        if getattr(self.conv, "binding", None):
            x = x if mix is None else F.linear(x.movedim(1, -1), mix).movedim(-1, 1)
            x = self.conv(x) * gain[..., 0] + bias.view(-1, 1, 1, 1)
            return x.relu_() if self.relu else x
        weight = self.filters(mix) * gain  # far cheaper than scaling the output
        return convolve(x, weight, bias, self.stride, self.padding, self.relu)


class NormalisedStage(ConvStage):
    """A stage with batch normalisation for its first batches, whose statistics then stay as they are.

    Without it, a short training is slow and can lose most of its channels. Once the statistics are fixed,
    they are part of the gain and the bias, so the stage costs nothing more and does not depend on its batch.
    """

    mean: Tensor
    variance: Tensor
    batches: Tensor

    def __init__(self, layers: Layers, inputs: int, outputs: int, size: int, stride: int = 1) -> None:
        super().__init__(layers, inputs, outputs, size, stride)
        nn.init.zeros_(self.log_gain)
        self.register_buffer("mean", torch.zeros(outputs))
        self.register_buffer("variance", torch.ones(outputs))
        self.register_buffer("batches", torch.zeros(1))

    def gain_and_bias(self) -> tuple[Tensor, Tensor]:
        """Return each channel's gain and bias, with the normalisation folded in."""
        gain = self.log_gain.exp() * (self.variance + _EPSILON).rsqrt().view_as(self.log_gain)
        return gain, self.bias - self.mean * gain.flatten()

    def forward(self, x: Tensor, mix: Tensor | None = None) -> Tensor:
        """Return the stage's output. Early in training, it is normalised over the batch."""
        if not self.training or self.batches.item() >= _NORMALISED_BATCHES:
            return super().forward(x, mix)
        momentum = max(1 / self.batches.add_(1).item(), _MOMENTUM)
        x = convolve(x, self.filters(mix), torch.zeros_like(self.bias), self.stride, self.padding, relu=False)
        gain = self.log_gain.exp().flatten()
        return F.batch_norm(x, self.mean, self.variance, gain, self.bias, True, momentum, _EPSILON).relu_()


class DropoutSite(nn.Module):
    """Marks where `learn` drops channels, if its method is "dropout". Otherwise it changes nothing.

    It scales each channel by the buffer `keep`, which is all ones unless a posterior's draw sets it.

    Args:
        channels: The number of channels or features.
        dim: Their axis. By default it is axis 1, as in (batch, channels, ...), or the last axis if only that
            has the right size, as in (batch, time, features).
    """

    keep: Tensor

    def __init__(self, channels: int, dim: int | None = None) -> None:
        super().__init__()
        self.dim = dim
        self.register_buffer("keep", torch.ones(channels))

    def forward(self, x: Tensor) -> Tensor:
        """Return `x` with each channel scaled.

        Raises:
            ValueError: If the channels' axis has another size, or could be either of a sequence's two axes.
        """
        channels, dim = len(self.keep), self.dim
        if dim is None:
            if x.dim() == 3 and x.shape[1] == x.shape[2] == channels > 1:
                raise ValueError(
                    f"either axis of shape {tuple(x.shape)} could hold the channels: use "
                    f"DropoutSite({channels}, dim=-1) if they are last, or dim=1 if they follow the batch"
                )
            dim = 1 if x.dim() > 1 and x.shape[1] == channels else -1
        if x.shape[dim] != channels:
            raise ValueError(f"the dropout site has {channels} channels, which shape {tuple(x.shape)} lacks")
        return x * self.keep.view(-1, *[1] * (x.dim() - 1 - dim % x.dim()))


class Unfold(nn.Module):
    """Spreads each 8 channels over 2x2x2 voxels: (batch, 8c, z, y, x) to (batch, c, 2z, 2y, 2x)."""

    def forward(self, x: Tensor) -> Tensor:
        """Return `x` at twice the size, with each eight channels spread over 2x2x2 voxels."""
        batch, _, z, y, w = x.shape
        cells = x.reshape(batch, -1, 2, 2, 2, z, y, w).permute(0, 1, 5, 2, 6, 3, 7, 4)
        return cells.reshape(batch, -1, 2 * z, 2 * y, 2 * w)
