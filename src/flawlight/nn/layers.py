"""One factory for classical and orthogonal layers, so that a network is written once for both."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from flawlight.circuits.layouts import LayerKind
from flawlight.nn.orthogonal import OrthoConv3d, OrthoLayer, OrthoLinear


@dataclass(frozen=True)
class Layers:
    """Makes layers of one kind, drawing their starting values from `generator` alone."""

    kind: LayerKind
    generator: torch.Generator

    def plain(self) -> "Layers":
        """Return a factory of classical layers with the same generator."""
        return Layers("plain", self.generator)

    def conv(self, inputs: int, outputs: int, size: int, stride: int = 1, bias: bool = True) -> Any:
        """Return a convolution that keeps the volume's shape, divided by `stride`."""
        shape = (inputs, outputs, size, stride, (size - 1) // 2)
        if self.kind == "plain":
            return self._started(nn.Conv3d(*shape, bias=bias, device="meta"))
        return self._started(OrthoConv3d(*shape, layout=self.kind, bias=bias, device="meta"))

    def linear(self, inputs: int, outputs: int) -> nn.Module:
        """Return a linear layer with a bias."""
        if self.kind == "plain":
            return self._started(nn.Linear(inputs, outputs, device="meta"))
        return self._started(OrthoLinear(inputs, outputs, self.kind, bias=True, device="meta"))

    @torch.no_grad()
    def _started(self, layer: nn.Conv3d | nn.Linear | OrthoLayer) -> nn.Module:
        layer.to_empty(device="cpu")
        if isinstance(layer, OrthoLayer):
            layer.reset_parameters(self.generator)
        else:  # rows of unit length on average, as in an orthogonal layer
            layer.weight.normal_(std=1 / math.sqrt(layer.weight[0].numel()), generator=self.generator)
            if layer.bias is not None:
                layer.bias.zero_()
        return layer
