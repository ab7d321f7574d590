"""Deep SVDD: pretrain, fix the centre, and shrink the sphere around the sound images."""

import copy
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from flawlight.backends import Exact, Shots
from flawlight.errors import InputError
from flawlight.images.recipe import SvddRecipe
from flawlight.learn import Posterior, Schedule, frozen_copies, learn
from flawlight.learn.posteriors import State, updated
from flawlight.nn.binding import fitting_layers
from flawlight.nn.geometric import TransformationClassifier
from flawlight.nn.noise import NoiseBinding, variational_layers
from flawlight.nn.running import Binding
from flawlight.nn.svdd import DeepSVDD, HeadedNetwork, Pretraining, convolutions, linear, make_head, start
from flawlight.progress import Progress, silent

_BATCH = 25
_LEAST_BATCHES = 12  # in an epoch, so that a small set is learnt too
_PRECISION = (
    3000  # 1 / (2 variance) of an embedding around the centre, which weighs the data against the prior
)
_COLLAPSED = 1e-3

SCORED_AT_ONCE = 500
"""Images in one pass of the network, which bounds its memory."""


def build_svdd(recipe: SvddRecipe, shape: tuple[int, ...], generator: torch.Generator) -> HeadedNetwork:
    """Return a new network for inputs of `shape`: (channels, 28, 28), or (features,).

    Raises:
        InputError: If a module of the user's own is missing, or does not take what it would be given.
    """
    width = outputs = recipe.qubits
    if recipe.head == "own":
        head, outputs = _own_part(recipe, "head", (width,))
    else:
        head = make_head(recipe.head, width, width if recipe.depth is None else recipe.depth, recipe.ansatz)
    features: nn.Module
    if recipe.network:
        features, count = _own_part(recipe, "network", shape)
        features = nn.Sequential(features, nn.Flatten())
    elif len(shape) == 1:
        features, count = nn.Sequential(linear(shape[0], 128), nn.LeakyReLU()), 128
    elif recipe.placement == "features":
        if outputs != width:
            raise InputError(
                f"a head among the features must give {width} numbers, as it takes, not {outputs}"
            )
        (features, count), head = convolutions(shape[0], head, width), linear(width, width)
    else:
        features, count = convolutions(shape[0])
    network: HeadedNetwork
    if recipe.objective == "geometric":
        network = TransformationClassifier(features, count, head, width, outputs)
    else:
        outside = recipe.nu if recipe.objective == "soft-boundary" else None
        network = DeepSVDD(features, count, head, width, outside, outputs)
    start(network, generator, recipe.tuned("start_angles"))
    return network


@torch.no_grad()
def _own_part(recipe: SvddRecipe, name: str, shape: tuple[int, ...]) -> tuple[nn.Module, int]:
    """Return a copy of the user's module, and how many numbers it gives for one input of `shape`."""
    if name not in recipe.modules:
        raise InputError(
            f"the model has a {name} of your own, and its file holds the weights but not the code; "
            f"load it in Python, with ImageDetector.load(path, {name}=module)"
        )
    module = copy.deepcopy(recipe.modules[name]).float().cpu()
    try:
        outputs = copy.deepcopy(module).eval()(torch.zeros(2, *shape))[0].numel()
    except (RuntimeError, ValueError) as error:
        sizes = ", ".join(map(str, shape))
        raise InputError(f"your {name} must take a batch of shape (batch, {sizes}): {error}") from error
    return module, outputs


def train_svdd(inputs: Tensor, recipe: SvddRecipe, seed: int, progress: Progress = silent) -> Posterior:
    """Return the posterior that the recipe learns from sound inputs.

    Raises:
        InputError: If training diverges, or the network maps every input to one point.
    """
    steps = max(len(inputs) // _BATCH, _LEAST_BATCHES)
    head, boost = (
        "head." if recipe.placement == "last" else "features.3.",
        recipe.tuned("head_rate") / recipe.tuned("rate"),
    )
    schedule = Schedule(
        recipe.epochs * steps,
        _PRECISION * len(inputs),
        recipe.tuned("rate"),
        samples=recipe.draws,
        dropout=0.05,
        boost=lambda name: boost if name.startswith(head) else 1,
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
    if recipe.noise and recipe.objective != "geometric":
        posterior = updated(posterior, partial(_exact_centre, inputs, recipe))
    _check_collapse(networks_of(posterior, recipe, inputs.shape[1:])[0], inputs[:32])
    return posterior


def networks_of(posterior: Posterior, recipe: SvddRecipe, shape: tuple[int, ...]) -> list[HeadedNetwork]:
    """Return a network for each of the recipe's draws."""
    return frozen_copies(build_svdd(recipe, shape, torch.Generator()), posterior.draws(recipe.draws))


@torch.no_grad()
def distances(networks: list[HeadedNetwork], inputs: Tensor) -> np.ndarray:
    """Return the anomaly scores, with shape (draws, images)."""
    chunks = inputs.split(SCORED_AT_ONCE)
    return np.array(
        [torch.cat([network.distance(chunk) for chunk in chunks]).numpy() for network in networks]
    )


def _pretrained(inputs: Tensor, recipe: SvddRecipe, steps: int, generator: torch.Generator) -> HeadedNetwork:
    """Only the feature layers are kept from the autoencoder.

    Its narrow layer keeps the ways in which sound images differ, and those say least about an anomaly.
    """
    network = build_svdd(recipe, inputs.shape[1:], generator)
    network.embed(inputs[:_BATCH])  # a batch too large for memory is refused now, not after the slow passes
    if recipe.pretraining and isinstance(network, DeepSVDD):  # the classifier did worse for it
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
        if recipe.noise:
            _put_on(network, NoiseBinding(Exact()), variational_layers(network))
        if isinstance(network, DeepSVDD):
            centre = network.embed(inputs).mean(dim=0)
            network.centre.copy_(centre.abs().clamp(min=recipe.centre_margin).copysign(centre))
    if recipe.shots:
        binding = Binding(Shots(recipe.shots, int(torch.randint(2**31, (), generator=generator))))
        _put_on(network, binding, fitting_layers(network, binding.backend))
    return network


def _put_on(network: nn.Module, binding: Binding, layers: Sequence[str]) -> None:
    for name in layers:
        network.get_submodule(name).binding = binding  # type: ignore[assignment]


def _exact_centre(inputs: Tensor, recipe: SvddRecipe, state: State) -> State:
    """A network that was trained through noise gives larger outputs without it, and so has another centre."""
    (network,) = frozen_copies(build_svdd(recipe, inputs.shape[1:], torch.Generator()), [state])
    return {"centre": network.embed(inputs).mean(dim=0)}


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


def _check_collapse(network: HeadedNetwork, sound: Tensor) -> None:
    """Angles act as biases do, so a circuit can learn to ignore its input."""
    order = torch.randperm(sound[0].numel(), generator=torch.Generator().manual_seed(0))
    scrambled = sound.flatten(1)[:, order].view_as(sound)
    if network.embed(torch.cat([sound, scrambled])).std(dim=0).max() < _COLLAPSED:
        raise InputError(
            "Deep SVDD collapsed: it maps sound and scrambled images to one point, so its scores would mean "
            "nothing. Check that the images are not blank, or try fewer epochs, a lower rate or another head"
        )
