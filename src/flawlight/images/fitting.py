"""Learn an image model from sound images."""

import hashlib
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from flawlight.errors import InputError
from flawlight.images.album import Album
from flawlight.images.edges import edge_features
from flawlight.images.model import ImageModel, backbone_for
from flawlight.images.nearest import Nearest, fit_nearest
from flawlight.images.recipe import ImageRecipe
from flawlight.images.repeats import item_numbers, kinds
from flawlight.images.sphere import Sphere, fit_sphere, held_out
from flawlight.images.tones import Tones
from flawlight.io.photos.sets import Item
from flawlight.progress import Progress
from flawlight.stats.conformal import USUAL_RATE, Conformal, samples_needed, supported_rate

_ENOUGH = 1000  # images, unless the false-alarm rate needs more
_FEWEST = 3  # so that each image has two others to be compared with


def fit_images(
    items: list[Item], recipe: ImageRecipe, progress: Progress, device: str = "cpu"
) -> tuple[ImageModel, list[str]]:
    """Fit a model on sound images.

    Args:
        items: The sound images.
        recipe: The detector and its settings.
        progress: Is told how far the work is.
        device: Where the backbone and the search for neighbours run.

    Returns:
        The model, and what to warn of: unreadable images and repeated shots.

    Raises:
        InputError: If there are too few different images, or too few for the false-alarm rate.
    """
    chosen, tones, edges, warnings = _choose(items, recipe, progress)
    count, shown = len(chosen), item_numbers(edges)
    different = int(shown.max()) + 1
    repeats = f"the {count} sound images look like shots of {different} items, and each item counts once"
    try:
        rate = supported_rate(
            recipe.false_alarms, held_out(different, recipe.false_alarms) if recipe.is_svdd else different
        )
    except InputError as error:
        raise InputError(f"{error}; {repeats}") if different < count else error from None
    if 2 * different <= count:
        warnings.append(f"{repeats}; if those are kinds of product, fit a model for each, or flaws will pass")
    elif groups := kinds(edges):
        warnings.append(
            f"the sound images fall into {groups} tight groups, taken for kinds of product; if they are "
            f"repeated shots of {groups} items, the false-alarm rate will not hold for new items"
        )
    backbone = backbone_for(recipe, tones, device)
    album = Album()

    def images() -> Iterator[Tensor]:
        for index, item in enumerate(chosen):
            image = tones.apply(item.read(), item.name)[0]
            if not recipe.is_svdd:
                album.add(item.name, image)
            yield image
            progress("Describing the images", index + 1, count)

    detector: Nearest | Sphere
    if recipe.is_svdd:
        detector, scores = fit_sphere(images(), shown, tones.colour, backbone, recipe, progress)
    else:
        detector, scores = fit_nearest(images(), shown, tones.side, backbone, recipe.seed, progress)
    return ImageModel(recipe, tones, detector, Conformal(scores.astype(float), rate), count, album), warnings


def _choose(
    items: list[Item], recipe: ImageRecipe, progress: Progress
) -> tuple[list[Item], Tones, Tensor, list[str]]:
    """Readable images in random order, each once however many copies there are, and their edge features."""
    wanted = min(len(items), max(_ENOUGH, 2 * samples_needed(recipe.false_alarms or USUAL_RATE)))
    found: dict[bytes, tuple[Item, Tones, Tensor]] = {}
    unreadable = []
    for index in np.random.default_rng(recipe.seed).permutation(len(items)):
        try:
            photo = items[index].read()
        except InputError as error:
            unreadable.append(str(error))
            continue
        tones = Tones.of(photo)
        edges = edge_features(Tones.joined([tones]).apply(photo, items[index].name)[0])
        found[hashlib.sha256(np.ascontiguousarray(photo.pixels).data).digest()] = items[index], tones, edges
        progress("Reading the images", len(found), wanted)
        if len(found) == wanted:
            break
    if len(found) < _FEWEST:
        cause = f" ({unreadable[0]})" if unreadable else ""
        raise InputError(
            f"fit needs at least {_FEWEST} different sound images, and found {len(found)}{cause}"
        )
    chosen, each, features = zip(*found.values(), strict=True)
    left_out = [f"left out {line}" for line in sorted(unreadable)]
    return list(chosen), Tones.joined(list(each)), torch.cat(features), left_out
