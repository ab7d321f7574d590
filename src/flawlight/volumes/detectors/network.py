"""The default detector: an encoder-decoder taught to tell implanted defects from sound material."""

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from flawlight.arrays.morphology import dilated
from flawlight.errors import InputError
from flawlight.learn import Posterior, Schedule, learn
from flawlight.nn.layers import Layers
from flawlight.progress import Progress
from flawlight.volumes.detectors.segmenter import Segmenter
from flawlight.volumes.recipe import NetworkDesign, Recipe
from flawlight.volumes.training.batches import Batches
from flawlight.volumes.training.crops import Crop

_BATCH, _HELD_OUT = 4, 6  # crops in a batch, and batches that show whether learning still helps
_RATE = 6e-3
_BOOST = 5  # at the angles' rate, the gains and biases take twice the steps to find as many implants
_STEPS_PER_CROP = 8
_FEWEST_STEPS = 400  # with the band to go by, a small part has then learnt all but its faintest defects
_ENOUGH_STEPS = 1400  # for the one scan that is learnt from: larger ones gain nothing from more
_OWN_CALL = math.log(0.995 / 0.005)  # sound material that looks this much like an implant is a real defect
_NEARLY_CALLED = -1.0  # the log odds from which sound material counts as a mistake
_WARM_UP = 0.25  # of the steps, after which the network's own calls replace the suspects at the surface


def design_for(crops: list[Crop]) -> NetworkDesign:
    """Return the design of a new network. It learns to see into the skin only if it is shown a surface."""
    has_surface = any(crop.contrast and not crop.part.all() for crop in crops)
    return NetworkDesign(normalised=True, high_pass=0.92, skin=0 if has_surface else 2)


def most_steps(crops: list[Crop], is_kept: bool) -> int:
    """Return how long training may go on. A model that `is_kept` for other scans may take twice as long."""
    return min(max(_STEPS_PER_CROP * len(crops), _FEWEST_STEPS), _ENOUGH_STEPS * (2 if is_kept else 1))


class ImplantObjective(nn.Module):
    """Computes the weighted Bernoulli negative log-likelihood of the implants' outlines, per voxel.

    What the network is sure of in the scan's own material is left out, so that a real defect is not taught
    as sound. While it trains, it tells `heed` which crop had the worst of the other false calls.
    """

    def __init__(
        self, recipe: Recipe, generator: torch.Generator, heed: Callable[[int], None] | None = None
    ) -> None:
        super().__init__()
        layers = Layers(recipe.layer_kind, generator)
        self.network: Any
        if recipe.module is None:
            self.network = Segmenter(layers, recipe.method == "dropout", recipe.design.normalised)
        else:
            self.network = copy.deepcopy(recipe.module).float().cpu()
        self.heed, self.channels = heed, 3 if recipe.module is None else 1

    def forward(self, inputs: Tensor, target: Tensor, weight: Tensor, untouched: Tensor) -> Tensor:
        """Return the loss for a batch of crops.

        Args:
            inputs: The crops, with their implants.
            target: Which voxels are implants.
            weight: How much each voxel counts.
            untouched: Which voxels are the scan's own. What the network is sure of there is left out.
        """
        logits = self.network(inputs[:, : self.channels])
        if logits.shape != target.shape:
            raise InputError(
                f"your network must give a logit for each voxel, with the shape {tuple(target.shape)} of its "
                f"input, not {tuple(logits.shape)}"
            )
        own = logits.detach().sub(_NEARLY_CALLED).relu_().mul_(untouched)
        if (sure := (own[:, 0] > _OWN_CALL - _NEARLY_CALLED).numpy(force=True)).any():
            around = torch.from_numpy(np.stack([dilated(one, 2) for one in sure]))[:, None].to(own)
            weight = weight * (1 - untouched * around)
        if self.heed and self.training:
            self.heed(int(own.square_().mul_(weight).flatten(1).sum(dim=1).argmax()))
        return F.binary_cross_entropy_with_logits(logits, target, weight)


def teach(crops: list[Crop], recipe: Recipe, steps: int, progress: Progress, device: str) -> Posterior:
    """Train the network to find defects implanted in the crops, and return its posterior.

    Unless the recipe itself gives the steps, training ends early once held-out implants stop improving.
    """
    rng, batches = np.random.default_rng(recipe.seed).spawn(1)[0], Batches(crops, _BATCH, recipe.design)

    def build(generator: torch.Generator) -> ImplantObjective:
        nonlocal batches
        batches = Batches(crops, _BATCH, recipe.design)  # each member of an ensemble starts afresh
        return ImplantObjective(recipe, generator, batches.remember).to(device)

    def next_batch(rng: np.random.Generator) -> tuple[Tensor, ...]:
        batch = batches(rng, with_suspects=batches.made >= _WARM_UP * steps)
        return tuple(torch.from_numpy(array).to(device) for array in batch)

    held_out = [next_batch(rng) for _ in range(0 if recipe.steps else _HELD_OUT)]
    # Every crop has fresh implants, so each voxel shown is a new observation.
    voxels = steps * _BATCH * math.prod(batches.shape.tolist())
    boost = None if recipe.own_network or recipe.layer_kind == "plain" else _boost
    schedule = Schedule(steps, recipe.tempering * voxels, _RATE, samples=recipe.draws, boost=boost)
    return learn(build, next_batch, recipe.method, schedule, recipe.seed, progress, held_out)


def _boost(name: str) -> float:
    """A matrix is turned by many angles at once, so those need a lower rate than the other parameters."""
    return 1 if name.endswith("angles") else _BOOST
