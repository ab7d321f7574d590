"""The default detector's encoder-decoder: one logit for each voxel."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from flawlight.nn.convolving import convolve
from flawlight.nn.layers import Layers
from flawlight.nn.stages import ConvStage, DropoutSite, NormalisedStage

LOGIT_OFFSET = 4  # subtracted from every logit, so that an untrained network takes defects to be rare


def blind_to_the_band() -> dict[str, Tensor]:
    """Return the weights that a stored network lacks if it is older than the band. They change nothing."""
    return {"network.band.weight": torch.zeros(16, 2, 2, 2, 2), "network.band.bias": torch.zeros(16)}


def as_cells(volume: Tensor) -> Tensor:
    """Regroup (batch, z, y, x) voxels into cells of 2x2x2, with shape (batch, z/2, y/2, x/2, 8)."""
    volume = volume if volume.stride(-1) == 1 else volume.contiguous()
    # Two neighbours along x are copied together, as one number of twice the width.
    pairs = torch.view_as_complex(volume.unflatten(-1, (-1, 2)))
    rows = [pairs[:, z::2, y::2] for z in range(2) for y in range(2)]
    return torch.view_as_real(torch.stack(rows, dim=-1)).flatten(-2)


def as_voxels(cells: Tensor) -> Tensor:
    """Undo `as_cells`."""
    pairs = torch.view_as_complex(cells.unflatten(-1, (2, 2, 2))).permute(0, 1, 4, 2, 5, 3).contiguous()
    return torch.view_as_real(pairs).reshape(len(cells), *(2 * side for side in cells.shape[1:4]))


class Segmenter(nn.Module):
    """Maps the three channels of `network_input` to a logit for each voxel.

    The first layer is the paper's 2x2x2 convolution on 8 wires. At stride 2 it loses nothing, and
    lets every later layer work on an eighth of the voxels or fewer. The two channels of the expected band
    join after the second layer.
    """

    def __init__(
        self,
        layers: Layers,
        dropout: bool = False,
        normalised: bool = False,
        fine: int = 16,
        coarse: int = 32,
    ) -> None:
        super().__init__()
        site = DropoutSite if dropout else nn.Identity
        stage = NormalisedStage if normalised else ConvStage
        self.first = layers.conv(1, 8, 2, stride=2, bias=False)
        self.skip = stage(layers, 8, fine, 3)
        self.deep = nn.Sequential(
            stage(layers, fine, coarse, 2, stride=2),
            stage(layers, coarse, coarse, 3),
            site(coarse),
            stage(layers, coarse, fine, 3),
        )
        self.band = layers.plain().conv(2, fine, 2, stride=2)
        self.merge = stage(layers, fine, fine, 3)
        self.head: Any = nn.Sequential(site(fine), layers.plain().conv(fine, 8, 1))

    def forward(self, x: Tensor) -> Tensor:
        """Return the log odds that each voxel of a batch of crops is in a defect."""
        if getattr(self.first, "binding", None):
            skip = self.skip(self.first(x[:, :1]))
        else:  # folded into the next layer, it needs no pass over the voxels, forward or backward
            skip = self.skip(as_cells(x[:, 0]).movedim(-1, 1), self.first.weight.flatten(1))
        skip = skip + convolve(x[:, 1:], self.band.weight, self.band.bias, stride=2, padding=0)
        site, last = self.head
        merged = site(self.merge(skip + F.interpolate(self.deep(skip), scale_factor=2)))
        cells = F.linear(merged.movedim(1, -1), last.weight.flatten(1), last.bias - LOGIT_OFFSET)
        return as_voxels(cells)[:, None]
