"""The first paper's autoencoders on 16x16x16 blocks. Orthogonal layers make the quantum variants."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from flawlight.arrays.blocks import BLOCK
from flawlight.nn.layers import Layers
from flawlight.nn.stages import ConvStage, DropoutSite, Unfold


class Reconstruction(NamedTuple):
    """What an autoencoder gives for a batch of blocks."""

    mean: Tensor
    log_scale: Tensor
    """Of the smoothed residual at each voxel. The paper has no such output."""
    latent_kl: Tensor
    """For each block, KL(latent || N(0, 1)). Zero unless the latent space is variational."""


class Autoencoder(nn.Module):
    """Maps blocks (batch, 1, 16, 16, 16) to a `Reconstruction`."""

    def __init__(
        self, encoder: nn.Module, latent: nn.Module, latent_sd: nn.Module | None, decoder: nn.Module
    ) -> None:
        """`latent` and `latent_sd` both read the encoder's output. The decoder gives two channels."""
        super().__init__()
        self.encoder, self.latent, self.latent_sd, self.decoder = encoder, latent, latent_sd, decoder

    def forward(self, blocks: Tensor, generator: torch.Generator | None = None) -> Reconstruction:
        """Return the reconstruction of a batch of `blocks`.

        A variational latent is drawn from `generator`. Without one, its mean is decoded.
        """
        features = self.encoder(blocks)
        code, kl = self.latent(features), blocks.new_zeros(len(blocks))
        if self.latent_sd is not None:
            log_sd = self.latent_sd(features).clamp(-6, 6) - 3
            kl = ((2 * log_sd).exp() + code.square() - 2 * log_sd - 1).flatten(1).sum(dim=1) / 2
            if generator is not None:
                code = code + log_sd.exp() * torch.randn(code.shape, generator=generator).to(code)
        mean, log_scale = self.decoder(code).chunk(2, dim=1)
        return Reconstruction(mean, log_scale, kl)


def feed_forward(layers: Layers, variational: bool = False) -> Autoencoder:
    """Return the 4096-128-64-128-4096 network of section 4.3. Only its two inner layers can be orthogonal."""
    plain = layers.plain()
    encoder = nn.Sequential(nn.Flatten(), plain.linear(BLOCK**3, 128), nn.ReLU())
    decoder = nn.Sequential(
        DropoutSite(64),
        nn.ReLU(),
        layers.linear(64, 128),
        nn.Tanh(),
        DropoutSite(128),
        _DenseOutput(plain, 128),
    )
    return Autoencoder(
        encoder, layers.linear(128, 64), plain.linear(128, 64) if variational else None, decoder
    )


def convolutional(layers: Layers, variational: bool = False) -> Autoencoder:
    """Return three halvings to a 2x2x2x32 latent space, and back. Only the last layer must be plain."""
    plain = layers.plain()
    encoder = nn.Sequential(
        ConvStage(layers, 1, 8, 2, stride=2, relu=False), ConvStage(layers, 8, 32, 2, stride=2)
    )
    latent = ConvStage(layers, 32, 32, 2, stride=2, relu=False)
    decoder = nn.Sequential(
        DropoutSite(32),
        ConvStage(layers, 32, 32 * 8, 1),
        Unfold(),
        ConvStage(layers, 32, 8 * 8, 1),
        Unfold(),
        DropoutSite(8),
        ConvStage(plain, 8, 2 * 8, 3, relu=False),
        Unfold(),
    )
    return Autoencoder(encoder, latent, plain.conv(32, 32, 2, stride=2) if variational else None, decoder)


class _DenseOutput(nn.Module):
    """The scale varies slowly, so it is made at half the resolution, for an eighth of the weights."""

    def __init__(self, layers: Layers, width: int) -> None:
        super().__init__()
        self.mean, self.scale = layers.linear(width, BLOCK**3), layers.linear(width, (BLOCK // 2) ** 3)

    def forward(self, x: Tensor) -> Tensor:
        scale = F.interpolate(self.scale(x).unflatten(1, (1, *[BLOCK // 2] * 3)), scale_factor=2)
        return torch.cat([self.mean(x).view_as(scale), scale], dim=1)
