"""The default detector: an encoder-decoder taught to tell implanted defects from sound material."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from flawlight.learn import Posterior, Schedule, learn
from flawlight.nn.layers import Layers
from flawlight.progress import Progress
from flawlight.volumes.detectors.segmenter import Segmenter
from flawlight.volumes.recipe import Recipe
from flawlight.volumes.training.batches import Batches
from flawlight.volumes.training.crops import Crop

_BATCH = 4


class ImplantObjective(nn.Module):
    """Computes the weighted Bernoulli negative log-likelihood of the implants' outlines, per voxel."""

    def __init__(self, recipe: Recipe, generator: torch.Generator) -> None:
        super().__init__()
        self.network = Segmenter(Layers(recipe.layer_kind, generator), dropout=recipe.method == "dropout")

    def forward(self, crops: Tensor, target: Tensor, weight: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(self.network(crops), target, weight)


def teach(crops: list[Crop], recipe: Recipe, steps: int, progress: Progress) -> Posterior:
    """Train the network to find defects implanted in the crops, and return its posterior."""
    batches = Batches(crops, _BATCH, np.random.default_rng(recipe.seed))
    # Every crop has fresh implants, so each voxel shown is a new observation.
    voxels = steps * _BATCH * math.prod(batches.shape.tolist())
    return learn(
        lambda generator: ImplantObjective(recipe, generator),
        lambda rng: tuple(map(torch.from_numpy, batches(rng))),
        recipe.method,
        Schedule(steps, voxels, rate=4e-3, samples=recipe.draws, sparsity=1e-5),
        recipe.seed,
        progress,
    )
