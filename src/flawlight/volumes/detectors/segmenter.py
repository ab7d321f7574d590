"""The default detector's encoder-decoder: one logit for each voxel."""

import torch.nn.functional as F
from torch import Tensor, nn

from flawlight.nn.layers import Layers
from flawlight.nn.stages import ConvStage, DropoutSite, NormalisedStage, Unfold

LOGIT_OFFSET = 4  # subtracted from every logit, so that an untrained network takes defects to be rare


class Segmenter(nn.Module):
    """Maps (batch, 1, z, y, x) to logits of the same shape.

    The first layer is the paper's 2x2x2 convolution on 8 wires. At stride 2 it loses nothing, and
    lets every later layer work on an eighth of the voxels or fewer.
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
        self.merge = stage(layers, fine, fine, 3)
        self.head = nn.Sequential(site(fine), layers.plain().conv(fine, 8, 1), Unfold())

    def forward(self, x: Tensor) -> Tensor:
        """Return the log odds that each voxel of a batch of crops is in a defect."""
        skip = self.skip(self.first(x))
        merged = self.merge(skip + F.interpolate(self.deep(skip), scale_factor=2))
        return self.head(merged) - LOGIT_OFFSET
