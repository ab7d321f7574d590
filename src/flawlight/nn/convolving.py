"""Convolutions of volumes with few channels, by the fastest route that the device has."""

import math
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from flawlight.kernels import cells, winograd
from flawlight.kernels.simd import LANES

_FILTER_MIX = torch.from_numpy(winograd.FILTER_MIX)


def convolve(x: Tensor, weight: Tensor, bias: Tensor, stride: int, padding: int, relu: bool = True) -> Tensor:
    """Return what `F.conv3d` does, with any ReLU applied and with the channels last in memory.

    A negative `padding` crops. Winograd's method serves only results that are whole bundles of 4x4 rows, for
    the rounding in a partial one would depend on where the tile ends.
    """
    x = x.contiguous(memory_format=torch.channels_last_3d)
    is_whole = all(side + 2 * padding > 2 and (side + 2 * padding) % 4 == 2 for side in x.shape[2:4])
    if _fits_kernels(x, weight, 3) and stride == 1 and is_whole and x.shape[1] % 4 == 0:
        return _Winograd.apply(x.movedim(1, -1), weight, bias, padding, relu).movedim(-1, 1)
    if padding < 0:
        x, padding = F.pad(x, [padding] * 6), 0
    if (
        x.is_cpu
        and x.dtype == torch.float32
        and not weight.requires_grad
        and torch.backends.mkldnn.is_available()
    ):
        # Left to itself, torch takes a route ten times slower for one small tile.
        x = torch.mkldnn_convolution(x, weight, bias, [padding] * 3, [stride] * 3, [1] * 3, 1)
    else:
        x = F.conv3d(x, weight, bias, stride, padding)
    return x.relu_() if relu else x


def add_halved(total: Tensor, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Add to `total`, in place and with no gradient, the ReLU of a 2x2x2 convolution of `x` at stride 2."""
    result, shape = total.movedim(1, -1), (len(x), len(weight), *(side // 2 for side in x.shape[2:]))
    if not (_fits_kernels(x, weight, 2) and result.is_contiguous() and total.shape == shape):
        return total.add_(convolve(x, weight, bias, stride=2, padding=0))
    filters = weight.permute(2, 3, 4, 1, 0).contiguous()
    cells.add_halved(x.movedim(1, -1).numpy(), filters.numpy(), bias.contiguous().numpy(), result.numpy())
    return total


def _fits_kernels(x: Tensor, weight: Tensor, size: int) -> bool:
    """The kernels check no index, so any mistake in the shapes is left for torch to report."""
    is_usual = x.is_cpu and x.dtype == weight.dtype == torch.float32
    return is_usual and weight.shape[1:] == (x.shape[1], size, size, size) and len(weight) % LANES == 0


class _Winograd(torch.autograd.Function):
    """A 3x3x3 convolution of (batch, z, y, x, channel) by the compiled kernel."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor, padding: int, relu: bool) -> Tensor:
        y = _convolved(x, weight, bias, padding, 0 if relu else -math.inf)
        context.save_for_backward(x, weight, y if relu else None)
        context.padding = padding
        return y

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, y = context.saved_tensors
        grad = (grad if y is None else torch.ops.aten.threshold_backward(grad, y, 0)).contiguous()
        outputs, inputs = weight.shape[:2]
        mixed = x.new_zeros(36, 3 * inputs, outputs)
        winograd.add_filter_gradient(x.detach().numpy(), grad.numpy(), mixed.numpy())
        for_weight = (_FILTER_MIX.T @ mixed.flatten(1)).view(3, 3, 3, inputs, outputs).permute(4, 3, 0, 1, 2)
        for_x = None
        if context.needs_input_grad[0]:
            turned = F.pad(weight.flip(2, 3, 4).transpose(0, 1), [0] * 9 + [-inputs % LANES])
            for_x = _convolved(grad, turned, grad.new_zeros(len(turned)), 2 - context.padding, -math.inf)
            for_x = for_x[..., :inputs]
        return for_x, for_weight, grad.flatten(0, 3).sum(dim=0), None, None


def _convolved(x: Tensor, weight: Tensor, bias: Tensor, padding: int, least: float) -> Tensor:
    filters = (_FILTER_MIX @ weight.permute(2, 3, 4, 1, 0).reshape(9, -1)).view(36, -1, len(weight))
    # NumPy asks for huge pages. A tile's worth of torch's small ones takes as long to touch as to fill.
    y = np.empty((len(x), *(side + 2 * padding - 2 for side in x.shape[1:4]), len(weight)), np.float32)
    arrays = (one.detach().numpy() for one in (x, filters, bias.expand(len(weight)).contiguous()))
    winograd.convolve(*arrays, y, np.float32(least))
    return torch.from_numpy(y)
