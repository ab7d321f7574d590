"""The default detector: an encoder-decoder taught to tell implanted defects from sound material."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from flawlight.learn import Posterior, Schedule, frozen_copies, learn
from flawlight.nn.layers import Layers
from flawlight.nn.segmenter import STRIDE, Segmenter
from flawlight.progress import Progress
from flawlight.volumes.blocks import Block
from flawlight.volumes.grid import padded
from flawlight.volumes.lessons import Lessons, network_input
from flawlight.volumes.recipe import Recipe

_BATCH = 4
_MIRRORS: tuple[list[int], ...] = ([], [2, 3, 4], [2], [3, 4], [3], [2, 4], [4], [2, 3])


class ImplantObjective(nn.Module):
    """The weighted Bernoulli negative log-likelihood of the implants' outlines, for each voxel."""

    def __init__(self, recipe: Recipe, generator: torch.Generator) -> None:
        super().__init__()
        self.network = Segmenter(Layers(recipe.layer_kind, generator), dropout=recipe.method == "dropout")

    def forward(self, crops: Tensor, target: Tensor, weight: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(self.network(crops), target, weight)


def teach(blocks: list[Block], recipe: Recipe, steps: int, progress: Progress) -> Posterior:
    lessons = Lessons(blocks, _BATCH, np.random.default_rng(recipe.seed))
    # Every crop has fresh implants, so each voxel shown is a new observation.
    voxels = steps * _BATCH * math.prod(lessons.shape.tolist())
    return learn(
        lambda generator: ImplantObjective(recipe, generator),
        lambda rng: tuple(map(torch.from_numpy, lessons(rng))),
        recipe.method,
        Schedule(steps, voxels, rate=6e-3, samples=recipe.draws, sparsity=1e-5),
        recipe.seed,
        progress,
    )


class NetworkScorer:
    """The same draws serve every tile, so that no seam shows.

    Training treats the 8 mirror images of a crop alike, so a mirrored network is as good a draw as
    the original. Each draw takes its own mirror image, or shares out all 8 if there are fewer draws.
    """

    stride = STRIDE

    def __init__(self, posterior: Posterior, recipe: Recipe) -> None:
        draws = frozen_copies(
            ImplantObjective(recipe, torch.Generator()), posterior.draws(recipe.draws, recipe.seed)
        )
        self.networks = [draw.network for draw in draws]

    def __call__(self, residual: np.ndarray, part: np.ndarray) -> np.ndarray:
        x = torch.from_numpy(padded(network_input(residual), STRIDE))[None, None]
        draws = np.zeros((len(self.networks), *residual.shape), np.float32)
        for index, network in enumerate(self.networks):
            mirrors = _MIRRORS[index % len(_MIRRORS) :: len(self.networks)]
            for axes in mirrors:
                probability = network(x.flip(axes)).flip(axes).sigmoid_()[0, 0].numpy()
                draws[index] += probability[tuple(map(slice, residual.shape))] / len(mirrors)
        return draws
