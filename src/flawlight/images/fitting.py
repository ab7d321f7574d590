"""Learn an image model from sound images."""

import hashlib
from collections.abc import Iterator

import numpy as np
from torch import Tensor

from flawlight.errors import InputError
from flawlight.images.model import ImageModel, backbone_for
from flawlight.images.nearest import Nearest, fit_nearest
from flawlight.images.recipe import ImageRecipe
from flawlight.images.sphere import Sphere, fit_sphere, held_out
from flawlight.images.tones import Tones
from flawlight.io.photo_sets import Item
from flawlight.progress import Progress
from flawlight.stats.conformal import USUAL_RATE, Conformal, samples_needed, supported_rate

_ENOUGH = 1000  # images, unless the false-alarm rate needs more
_FEWEST = 3


def fit_images(items: list[Item], recipe: ImageRecipe, progress: Progress) -> tuple[ImageModel, list[str]]:
    """The model, and a line for each image that could not be read."""
    chosen, tones, unreadable = _choose(items, recipe, progress)
    count = len(chosen)
    rate = supported_rate(
        recipe.false_alarms, held_out(count, recipe.false_alarms) if recipe.is_svdd else count
    )
    backbone = backbone_for(recipe, tones)

    def images() -> Iterator[Tensor]:
        for index, item in enumerate(chosen):
            yield tones.apply(item.read(), item.name)[0]
            progress("Describing the images", index + 1, count)

    detector: Nearest | Sphere
    if recipe.is_svdd:
        detector, scores = fit_sphere(images(), tones.colour, backbone, recipe, progress)
    else:
        detector, scores = fit_nearest(images(), count, tones.side, backbone, recipe.seed, progress)
    return ImageModel(recipe, tones, detector, Conformal(scores.astype(float), rate), count), unreadable


def _choose(
    items: list[Item], recipe: ImageRecipe, progress: Progress
) -> tuple[list[Item], Tones, list[str]]:
    """Readable images in random order, each once however many copies there are."""
    wanted = min(len(items), max(_ENOUGH, 2 * samples_needed(recipe.false_alarms or USUAL_RATE)))
    found: dict[bytes, tuple[Item, Tones]] = {}
    unreadable = []
    for index in np.random.default_rng(recipe.seed).permutation(len(items)):
        try:
            photo = items[index].read()
        except InputError as error:
            unreadable.append(str(error))
            continue
        found[hashlib.sha256(photo.pixels.tobytes()).digest()] = items[index], Tones.of(photo)
        progress("Reading the images", len(found), wanted)
        if len(found) == wanted:
            break
    if len(found) < _FEWEST:
        cause = f" ({unreadable[0]})" if unreadable else ""
        raise InputError(
            f"fit needs at least {_FEWEST} different sound images, and found {len(found)}{cause}"
        )
    return (
        [item for item, _ in found.values()],
        Tones.joined([one for _, one in found.values()]),
        sorted(unreadable),
    )
