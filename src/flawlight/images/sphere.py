"""Deep SVDD as a detector of photographs: its inputs, its held-out images and its stored form."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from flawlight.images.backbone import Backbone
from flawlight.images.device_fit import DeviceFit
from flawlight.images.mitigation import typical_input
from flawlight.images.reading import Reading
from flawlight.images.recipe import ImageRecipe
from flawlight.images.repeats import first_shots
from flawlight.images.svdd import distances, networks_of, train_svdd
from flawlight.images.tones import resized
from flawlight.learn import Posterior
from flawlight.learn.posteriors import from_arrays, to_arrays
from flawlight.nn.own import fitting_weights
from flawlight.nn.svdd import SIDE, HeadedNetwork
from flawlight.progress import Progress
from flawlight.stats.conformal import USUAL_RATE, samples_needed


def contrast_normalised(images: Tensor) -> Tensor:
    """Return each image less its mean, over its mean absolute deviation. A blank image stays at zero."""
    centred = images - images.mean(dim=(1, 2, 3), keepdim=True)
    spread = centred.abs().mean(dim=(1, 2, 3), keepdim=True)
    return (centred / spread).where(spread > 1e-5, 0)


def held_out(count: int, rate: float | None) -> int:
    """Return how many sound images to hold out: a quarter, or up to half if the rate needs them."""
    return min(max(count // 4, samples_needed(rate or USUAL_RATE)), count // 2)


@dataclass(frozen=True)
class Sphere:
    """A trained network as a detector of photographs."""

    recipe: ImageRecipe
    backbone: Backbone | None
    posterior: Posterior
    shape: tuple[int, ...]
    span: tuple[float, float]
    """Of the training inputs. The network sees it as 0 to 1."""
    typical: Tensor
    """What the head is given for the average sound image."""
    device: DeviceFit | None = None
    """How it scores on the back end that it was fitted for, if there is one."""
    examples: tuple[Tensor, Tensor] | None = None
    """The training and the held-out inputs, from which `device` is set. A model file does not hold them."""

    @cached_property
    def networks(self) -> list[HeadedNetwork]:
        """One for each draw."""
        return networks_of(self.posterior, self.recipe, self.shape)

    def with_recipe(self, recipe: ImageRecipe, source: object) -> "Sphere":
        """Return the detector with its own recipe, completed by the user's modules.

        Raises:
            InputError: If a module is missing, or does not fit the weights that were read from `source`.
        """
        sphere = replace(self, recipe=recipe)
        with fitting_weights(source):
            _ = sphere.networks
        return sphere

    def prepared(self, image: Tensor) -> Tensor:
        """Return an image as the network's input."""
        low, high = self.span
        return (_input(image, self.backbone, self.shape[0] == 3) - low) / (high - low)

    def read(self, image: Tensor) -> Reading:
        """Return the mean and the standard deviation of the draws' scores."""
        draws = distances(self.networks, self.prepared(image))
        return Reading(float(draws.mean()), float(draws.std()))

    def arrays(self) -> dict[str, np.ndarray]:
        """Return the detector as named arrays for a model file."""
        facts = {"shape": self.shape, "span": self.span, "typical": self.typical.numpy()}
        device = self.device.arrays() if self.device else {}
        return to_arrays(self.posterior) | device | {name: np.array(value) for name, value in facts.items()}

    @staticmethod
    def restore(arrays: dict[str, np.ndarray], backbone: Backbone | None, recipe: ImageRecipe) -> "Sphere":
        """Undo `arrays`."""
        posterior = from_arrays({name: array for name, array in arrays.items() if "/" in name})
        shape, span = tuple(arrays["shape"].tolist()), tuple(arrays["span"].tolist())
        typical = torch.tensor(arrays["typical"])
        return Sphere(recipe, backbone, posterior, shape, span, typical, DeviceFit.restore(arrays))


def fit_sphere(
    images: Iterable[Tensor],
    items: np.ndarray,
    colour: bool,
    backbone: Backbone | None,
    recipe: ImageRecipe,
    progress: Progress,
) -> tuple[Sphere, np.ndarray]:
    """Fit Deep SVDD on sound images.

    Args:
        images: The images, in random order.
        items: The number of the item that each shows.
        colour: Whether they are in colour.
        backbone: The pretrained model whose features are used in place of pixels, if any.
        recipe: The detector's settings.
        progress: Told how much is done.

    Returns:
        The detector, and a score for each of the first items, whose shots were all held out.
    """
    inputs, firsts = torch.cat([_input(image, backbone, colour) for image in images]), first_shots(items)
    held = firsts[: held_out(len(firsts), recipe.false_alarms)]
    rest = torch.from_numpy(items >= len(held))
    low, high = (0.0, 1.0) if backbone else (float(inputs[rest].min()), float(inputs[rest].max()) + 1e-6)
    inputs = (inputs - low) / (high - low)
    posterior = train_svdd(inputs[rest], recipe, recipe.seed, progress)
    typical = typical_input(networks_of(posterior, recipe, inputs.shape[1:])[0], inputs[rest])
    shape, examples = tuple(inputs.shape[1:]), (inputs[rest], inputs[held])
    sphere = Sphere(recipe, backbone, posterior, shape, (low, high), typical, examples=examples)
    return sphere, distances(sphere.networks, inputs[held]).mean(axis=0)


def _input(image: Tensor, backbone: Backbone | None, colour: bool) -> Tensor:
    if backbone:
        return backbone(image)[1][None]
    small = resized(image, SIDE, SIDE)
    return contrast_normalised(small.expand(-1, 3, -1, -1) if colour else small.mean(dim=1, keepdim=True))
