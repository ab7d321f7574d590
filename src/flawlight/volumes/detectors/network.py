"""The default detector: an encoder-decoder taught to tell implanted defects from sound material."""

import copy
import math
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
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
from flawlight.volumes.training.batches import Batch, Batches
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


class _Feed:
    """Gives one training its batches, each made a step ahead so that a `helper` thread can do it meanwhile.

    They are the same with no helper, because the maker hears of false calls only between two batches.
    """

    def __init__(
        self, batches: Batches, rng: np.random.Generator, steps: int, helper: Executor | None
    ) -> None:
        self.batches, self.rng, self.steps, self.helper = batches, rng, steps, helper
        self.shown, self.places, self.hardest = 0, batches.places, 0
        self.coming = self._ordered()

    def __call__(self) -> Batch:
        batch = self.coming()
        self.batches.hard.extend(self.places[self.hardest : self.hardest + 1])
        self.shown, self.places = self.shown + 1, self.batches.places
        self.coming = self._ordered()
        return batch

    def heed(self, hardest: int) -> None:
        """Note which crop of the last batch had the worst false calls."""
        self.hardest = hardest

    def _ordered(self) -> Callable[[], Batch]:
        make = partial(self.batches, self.rng, with_suspects=self.shown > _WARM_UP * self.steps)
        return self.helper.submit(make).result if self.helper else make


def teach(
    crops: list[Crop], recipe: Recipe, steps: int, progress: Progress, device: str, threads: int
) -> Posterior:
    """Train the network to find defects implanted in the crops, and return its posterior.

    Unless the recipe itself gives the steps, training ends early once held-out implants stop improving.
    """
    rng, feeds = np.random.default_rng(recipe.seed), []

    def build(generator: torch.Generator) -> ImplantObjective:  # each member of an ensemble starts afresh
        feeds.append(_Feed(Batches(crops, _BATCH, recipe.design), rng.spawn(1)[0], steps, helper))
        return ImplantObjective(recipe, generator, feeds[-1].heed).to(device)

    def on_device(batch: Batch) -> tuple[Tensor, ...]:
        return tuple(torch.from_numpy(array).to(device) for array in batch)

    checks = Batches(crops, _BATCH, recipe.design)
    held_out = [on_device(checks(rng)) for _ in range(0 if recipe.steps else _HELD_OUT)]
    # Every crop has fresh implants, so each voxel shown is a new observation.
    voxels = steps * _BATCH * math.prod(checks.shape.tolist())
    boost = 1 if recipe.own_network else _BOOST
    schedule = Schedule(steps, voxels, _RATE, samples=recipe.draws, classical_boost=boost)
    with ThreadPoolExecutor(1) if threads > 1 else nullcontext() as helper:
        return learn(
            build, lambda _: on_device(feeds[-1]()), recipe.method, schedule, recipe.seed, progress, held_out
        )
