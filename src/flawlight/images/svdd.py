"""Deep SVDD: pretrain, fix the centre, and shrink the sphere around the sound images."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from flawlight.backends import Shots
from flawlight.errors import InputError
from flawlight.images.recipe import SvddRecipe
from flawlight.learn import Posterior, Schedule, frozen_copies, learn
from flawlight.nn.binding import fitting_layers
from flawlight.nn.running import Binding
from flawlight.nn.svdd import DeepSVDD, Pretraining, convolutions, linear, make_head, start
from flawlight.progress import Progress, silent

_BATCH = 25
_LEAST_BATCHES = 12  # in an epoch, so that a small set is learnt too
_PRECISION = (
    3000  # 1 / (2 variance) of an embedding around the centre, which weighs the data against the prior
)
_COLLAPSED = 1e-3
_SCORED_AT_ONCE = 500


def build_svdd(recipe: SvddRecipe, shape: tuple[int, ...], generator: torch.Generator) -> DeepSVDD:
    """For inputs of `shape`: (channels, 28, 28), or (features,)."""
    width = recipe.qubits
    head = make_head(recipe.head, width, width if recipe.depth is None else recipe.depth, recipe.ansatz)
    features: nn.Module
    if len(shape) == 1:
        features, count = nn.Sequential(linear(shape[0], 128), nn.LeakyReLU()), 128
    elif recipe.placement == "features":
        (features, count), head = convolutions(shape[0], head, width), linear(width, width)
    else:
        features, count = convolutions(shape[0])
    network = DeepSVDD(
        features, count, head, width, recipe.nu if recipe.objective == "soft-boundary" else None
    )
    start(network, generator)
    return network


def train_svdd(inputs: Tensor, recipe: SvddRecipe, seed: int, progress: Progress = silent) -> Posterior:
    steps = max(len(inputs) // _BATCH, _LEAST_BATCHES)
    schedule = Schedule(
        recipe.epochs * steps,
        _PRECISION * len(inputs),
        recipe.tuned("rate"),
        samples=recipe.draws,
        dropout=0.05,
    )
    try:
        posterior = learn(
            partial(_pretrained, inputs, recipe, steps),
            _batches(inputs),
            recipe.method,
            schedule,
            seed,
            progress,
        )
    except FloatingPointError as error:
        raise InputError(f"Deep SVDD {error}; lower its rate") from error
    _check_collapse(networks_of(posterior, recipe, inputs.shape[1:])[0], inputs[:32])
    return posterior


def networks_of(posterior: Posterior, recipe: SvddRecipe, shape: tuple[int, ...]) -> list[DeepSVDD]:
    return frozen_copies(build_svdd(recipe, shape, torch.Generator()), posterior.draws(recipe.draws))


@torch.no_grad()
def distances(networks: list[DeepSVDD], inputs: Tensor) -> np.ndarray:
    """Of shape (draws, images)."""
    chunks = inputs.split(_SCORED_AT_ONCE)
    return np.array(
        [torch.cat([network.distance(chunk) for chunk in chunks]).numpy() for network in networks]
    )


def _pretrained(inputs: Tensor, recipe: SvddRecipe, steps: int, generator: torch.Generator) -> DeepSVDD:
    """Only the feature layers are kept from the autoencoder.

    Its narrow layer keeps the ways in which sound images differ, and those say least about an anomaly.
    """
    network = build_svdd(recipe, inputs.shape[1:], generator)
    network.embed(inputs[:_BATCH])  # a batch too large for memory is refused now, not after the slow passes
    if recipe.pretraining:
        autoencoder = Pretraining(network.features, network.narrow.in_features, inputs[0].numel(), generator)
        schedule, seed = (
            Schedule(recipe.pretraining * steps, len(inputs), 1e-3),
            int(torch.randint(2**31, (), generator=generator)),
        )
        autoencoder.load_state_dict(
            learn(lambda _: autoencoder, _batches(inputs), "point", schedule, seed).draws(1)[0]
        )
    with torch.no_grad():
        size = network.head_input(inputs).square().mean().sqrt()
        network.narrow.weight *= recipe.tuned("start_scale") / size.clamp(min=1e-12)
        centre = network.embed(inputs).mean(dim=0)
        network.centre.copy_(centre.abs().clamp(min=recipe.centre_margin).copysign(centre))
    if recipe.shots:
        binding = Binding(Shots(recipe.shots, int(torch.randint(2**31, (), generator=generator))))
        for name in fitting_layers(network, binding.backend):
            network.get_submodule(name).binding = binding  # type: ignore[assignment]
    return network


def _batches(inputs: Tensor) -> Callable[[np.random.Generator], tuple[Tensor]]:
    """Every image comes once before any comes again."""
    waiting: Iterator[Tensor] = iter(())

    def batch(rng: np.random.Generator) -> tuple[Tensor]:
        nonlocal waiting
        if (chosen := next(waiting, None)) is None:
            chosen, *rest = torch.from_numpy(rng.permutation(len(inputs))).tensor_split(
                max(len(inputs) // _BATCH, 1)
            )
            waiting = iter(rest)
        return (inputs[chosen],)

    return batch


def _check_collapse(network: DeepSVDD, sound: Tensor) -> None:
    """Angles act as biases do, so a circuit can learn to ignore its input."""
    order = torch.randperm(sound[0].numel(), generator=torch.Generator().manual_seed(0))
    scrambled = sound.flatten(1)[:, order].view_as(sound)
    if network.embed(torch.cat([sound, scrambled])).std(dim=0).max() < _COLLAPSED:
        raise InputError(
            "Deep SVDD collapsed: it maps sound and scrambled images to one point, so its scores would mean "
            "nothing. Check that the images are not blank, or try fewer epochs, a lower rate or another head"
        )
