"""Convolutions of volumes with few channels, by the fastest route that the device has."""

import math
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from flawlight.kernels import winograd
from flawlight.kernels.simd import LANES


def convolve(x: Tensor, weight: Tensor, bias: Tensor, stride: int, padding: int, relu: bool) -> Tensor:
    """Return what `F.conv3d` does, with any ReLU applied and with the channels last in memory."""
    x = x.contiguous(memory_format=torch.channels_last_3d)
    is_usual = x.is_cpu and x.dtype == weight.dtype == torch.float32
    outputs, inputs, *size = weight.shape
    if is_usual and size == [3, 3, 3] and stride == 1 and outputs % LANES == inputs % 4 == 0:
        return _Winograd.apply(x.movedim(1, -1), weight, bias, padding, relu).movedim(-1, 1)
    if is_usual and not weight.requires_grad and torch.backends.mkldnn.is_available():
        # Left to itself, torch takes a route ten times slower for one small tile.
        x = torch.mkldnn_convolution(x, weight, bias, [padding] * 3, [stride] * 3, [1] * 3, 1)
    else:
        x = F.conv3d(x, weight, bias, stride, padding)
    return x.relu_() if relu else x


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
        for_weight = (torch.from_numpy(winograd.FILTER_MIX).T @ mixed.flatten(1)).view(3, 3, 3, inputs, outputs)
        for_x = None
        if context.needs_input_grad[0]:
            turned = F.pad(weight.flip(2, 3, 4).transpose(0, 1), [0] * 9 + [-inputs % LANES])
            for_x = _convolved(grad, turned, grad.new_zeros(len(turned)), 2 - context.padding, -math.inf)
            for_x = for_x[..., :inputs]
        return for_x, for_weight.permute(4, 3, 0, 1, 2), grad.flatten(0, 3).sum(dim=0), None, None


def _convolved(x: Tensor, weight: Tensor, bias: Tensor, padding: int, least: float) -> Tensor:
    if x.shape[-1] != weight.shape[1] or bias.shape != weight.shape[:1]:  # the kernel checks no index
        raise ValueError(f"filters of shape {tuple(weight.shape)} do not fit {x.shape[-1]} channels")
    filters = torch.from_numpy(winograd.FILTER_MIX) @ weight.permute(2, 3, 4, 1, 0).reshape(9, -1)
    y = x.new_empty(len(x), *(side + 2 * padding - 2 for side in x.shape[1:4]), len(weight))
    arrays = (one.detach().numpy() for one in (x, filters.view(36, -1, len(weight)), bias.contiguous(), y))
    winograd.convolve(*arrays, np.float32(least))
    return y
