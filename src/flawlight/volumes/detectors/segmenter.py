"""The default detector's encoder-decoder: one logit for each voxel."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from flawlight.nn.layers import Layers
from flawlight.nn.stages import ConvStage, DropoutSite, NormalisedStage, Unfold

LOGIT_OFFSET = 4  # subtracted from every logit, so that an untrained network takes defects to be rare


def blind_to_the_band() -> dict[str, Tensor]:
    """Return the weights that a stored network lacks if it is older than the band. They change nothing."""
    return {"network.band.weight": torch.zeros(16, 2, 2, 2, 2), "network.band.bias": torch.zeros(16)}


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
        self.head = nn.Sequential(site(fine), layers.plain().conv(fine, 8, 1), Unfold())

    def forward(self, x: Tensor) -> Tensor:
        """Return the log odds that each voxel of a batch of crops is in a defect."""
        band = x[:, 1:].contiguous(memory_format=torch.channels_last_3d)  # as the stages are, or it is slow
        skip = self.skip(self.first(x[:, :1])) + self.band(band).relu()
        merged = self.merge(skip + F.interpolate(self.deep(skip), scale_factor=2))
        return self.head(merged) - LOGIT_OFFSET
