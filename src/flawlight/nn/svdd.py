"""The Deep SVDD network: an encoder, a head, and the distance to a fixed centre. No layer has a bias."""

import math
from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn

from flawlight.circuits.ansatz import AnsatzName
from flawlight.circuits.gates import Operation
from flawlight.nn.orthogonal import OrthoLinear
from flawlight.nn.stages import DropoutSite
from flawlight.nn.variational import VariationalCircuit

Head = Literal["circuit", "linear", "orthogonal", "none"]

SIDE = 28
"""Of the images that the convolutions take."""

_DECAY = 5e-7


class Squash(nn.Module):
    """What the dressed circuit computes when its CNOTs cancel and its angles are zero."""

    def forward(self, x: Tensor) -> Tensor:
        """Return -sin(pi/2 tanh `x`)."""
        return -(math.pi / 2 * x.tanh()).sin()


class AtEachPixel(nn.Module):
    """A layer on the channels of each position, which makes it a 1x1 convolution."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Tensor) -> Tensor:
        """Return the layer applied to the channels of each pixel of `x`."""
        return self.layer(x.movedim(1, -1)).movedim(-1, 1)


def make_head(kind: Head, width: int, depth: int, ansatz: AnsatzName | Sequence[Operation]) -> nn.Module:
    """Return a head of `width` inputs and outputs on the meta device. Only a circuit has a depth."""
    if kind == "circuit":
        return VariationalCircuit(width, depth, ansatz, device="meta")
    if kind == "orthogonal":
        return OrthoLinear(width, width, "pyramid", device="meta")
    return linear(width, width) if kind == "linear" else Squash()


def linear(inputs: int, outputs: int) -> nn.Linear:
    """Return a linear layer with no bias, on the meta device."""
    return nn.Linear(inputs, outputs, bias=False, device="meta")


def convolutions(channels: int, second: nn.Module | None = None, width: int = 8) -> tuple[nn.Module, int]:
    """Return Deep SVDD's two blocks for 28x28 images, and how many features they give.

    `second`, a layer of `width` inputs and outputs, takes the place of the second convolution.
    """
    first = nn.Conv2d(channels, width if second else 8, 5, padding=2, bias=False, device="meta")
    if second:
        rest, features = [nn.MaxPool2d(2), AtEachPixel(second)], width
    else:
        rest = [nn.Conv2d(8, 4, 5, padding=2, bias=False, device="meta"), nn.MaxPool2d(2), nn.LeakyReLU()]
        features = 4
    return nn.Sequential(first, nn.MaxPool2d(2), nn.LeakyReLU(), *rest, nn.Flatten()), features * (
        SIDE // 4
    ) ** 2


@torch.no_grad()
def start(network: nn.Module, generator: torch.Generator, angles: float = 0.01) -> nn.Module:
    """Give the layers that were built on the meta device their starting values, from `generator` alone.

    A variational circuit's angles start with the standard deviation `angles`.
    """
    for layer in network.modules():
        if any(value.is_meta for value in layer.parameters(recurse=False)):
            layer.to_empty(device="cpu", recurse=False)
            if isinstance(layer, VariationalCircuit):
                layer.angles.copy_(angles * torch.randn(layer.angles.shape, generator=generator))
            elif isinstance(layer, OrthoLinear):
                layer.reset_parameters(generator)
            elif isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.orthogonal_(layer.weight, math.sqrt(1 / 3), generator)
    return network


class HeadedNetwork(nn.Module):
    """Feature layers that give `count` numbers, a linear layer down to `width`, and then the head."""

    def __init__(self, features: nn.Module, count: int, head: nn.Module, width: int) -> None:
        super().__init__()
        self.features, self.site, self.narrow = features, DropoutSite(count), linear(count, width)
        self.head = head

    def head_input(self, x: Tensor) -> Tensor:
        """Return what the head is given for a batch."""
        return self.narrow(self.site(self.features(x)))

    def embed(self, x: Tensor) -> Tensor:
        """Return what the head gives for a batch."""
        return self.head(self.head_input(x))

    def distance(self, x: Tensor) -> Tensor:
        """Return each item's anomaly score."""
        raise NotImplementedError


class DeepSVDD(HeadedNetwork):
    """Called on a batch, gives the paper's Eq. 2, or its Eq. 1 if a share `outside` may leave the sphere.

    The head gives `outputs` numbers, by default as many as it takes.
    """

    centre: Tensor

    def __init__(
        self,
        features: nn.Module,
        count: int,
        head: nn.Module,
        width: int,
        outside: float | None = None,
        outputs: int | None = None,
    ) -> None:
        super().__init__(features, count, head, width)
        self.outside = outside
        self.register_buffer("centre", torch.zeros(outputs or width))

    def distance(self, x: Tensor) -> Tensor:
        """Return the anomaly score, Eq. 3: the squared distance to the centre."""
        return (self.embed(x) - self.centre).square().sum(dim=1)

    def forward(self, x: Tensor) -> Tensor:
        """Return the loss for a batch of sound images."""
        distance = self.distance(x)
        decay = _DECAY / 2 * sum(value.square().sum() for value in self.parameters())
        if self.outside is None:
            return distance.mean() + decay
        radius = distance.detach().quantile(1 - self.outside)  # squared; the best one for this batch
        return radius + (distance - radius).relu().mean() / self.outside + decay


class Pretraining(nn.Module):
    """An autoencoder around the feature layers. Called on a batch, gives the squared error of an image."""

    def __init__(self, features: nn.Module, count: int, values: int, generator: torch.Generator) -> None:
        super().__init__()
        self.features = features
        layers = linear(count, 32), linear(32, 128), nn.LeakyReLU(), linear(128, values)
        self.rest = start(nn.Sequential(*layers), generator)

    def forward(self, x: Tensor) -> Tensor:
        """Return the squared error with which a batch of images is reconstructed."""
        return (self.rest(self.features(x)) - x.flatten(1)).square().sum(dim=1).mean()
