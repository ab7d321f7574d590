"""Teach the encoder-decoder to tell implanted defects from sound material."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from flawlight.learn import Method, Posterior, Schedule, learn
from flawlight.nn.layers import LayerKind, Layers
from flawlight.nn.segmenter import Segmenter
from flawlight.progress import Progress
from flawlight.volumes.blocks import Block
from flawlight.volumes.lessons import Lessons

_BATCH = 4


class ImplantObjective(nn.Module):
    """The weighted Bernoulli negative log-likelihood of the implants' outlines, per voxel."""

    def __init__(self, kind: LayerKind, generator: torch.Generator) -> None:
        super().__init__()
        self.network = Segmenter(Layers(kind, generator))

    def forward(self, crops: Tensor, target: Tensor, weight: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(self.network(crops), target, weight)


def teach(
    blocks: list[Block], kind: LayerKind, method: Method, steps: int, seed: int, progress: Progress
) -> Posterior:
    lessons = Lessons(blocks, _BATCH, np.random.default_rng(seed))

    def batches(rng: np.random.Generator) -> tuple[Tensor, ...]:
        return tuple(torch.from_numpy(array) for array in lessons(rng))

    # Every crop has fresh implants, so each voxel shown is a new observation.
    schedule = Schedule(steps, observations=steps * _BATCH * math.prod(lessons.shape), rate=6e-3)
    return learn(
        lambda generator: ImplantObjective(kind, generator), batches, method, schedule, seed, progress
    )
