"""Learn an image model from sound images."""

import hashlib
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import cycle
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from flawlight.errors import InputError
from flawlight.images.album import Album
from flawlight.images.conditions import Conditions
from flawlight.images.edges import edge_features
from flawlight.images.model import ImageModel, backbone_for
from flawlight.images.nearest import Fitted, fit_nearest
from flawlight.images.recipe import ImageRecipe
from flawlight.images.repeats import item_numbers, kinds
from flawlight.images.sphere import fit_sphere, held_out
from flawlight.images.strays import Stray
from flawlight.images.tones import Tones
from flawlight.images.trials import Trials, implanted
from flawlight.io.photos.reading import Photo
from flawlight.io.photos.sets import Item
from flawlight.progress import Progress
from flawlight.stats.conformal import USUAL_RATE, Conformal, samples_needed, supported_rate

_ENOUGH = 1000  # images, unless the false-alarm rate needs more
_FEWEST = 3  # so that each image has two others to be compared with


def fit_images(
    items: list[Item],
    recipe: ImageRecipe,
    progress: Progress,
    device: str = "cpu",
    passed: Sequence[Item] = (),
    decided: Collection[int] = (),
) -> tuple[ImageModel, list[Stray], list[str]]:
    """Fit a model on sound images.

    Args:
        items: The sound images.
        recipe: The detector and its settings.
        progress: Is told how far the work is.
        device: Where the backbone and the search for neighbours run.
        passed: Further images, which an inspector has found sound.
        decided: The checksums of images that an inspector has decided on. They are left out of the `items`.

    Returns:
        The model, the images that look flawed and were left out, and what to warn of: those, unreadable
        images and repeated shots.

    Raises:
        InputError: If there are too few different images, or too few for the false-alarm rate.
    """
    chosen, warnings = _choose(items, recipe, progress, decided)
    shown = item_numbers(edges := torch.cat([one.edges for one in chosen]))
    count, different = len(chosen), int(shown.max()) + 1
    repeats = f"the {count} sound images look like shots of {different} items, and each item counts once"
    _rate(
        recipe,
        held_out(different, recipe.false_alarms) if recipe.is_svdd else different,
        repeats * (different < count),
    )
    if 2 * different <= count:
        warnings.append(f"{repeats}; if those are kinds of product, fit a model for each, or flaws will pass")
    elif groups := kinds(edges):
        warnings.append(
            f"the sound images fall into {groups} tight groups, taken for kinds of product; if they are "
            f"repeated shots of {groups} items, the false-alarm rate will not hold for new items"
        )
    chosen += [_Seen.of(item, item.read()) for item in passed]
    shown, tones = (
        np.r_[shown, different + np.arange(len(passed))],
        Tones.joined([one.tones for one in chosen]),
    )
    backbone, album = backbone_for(recipe, tones, device), Album()

    def scaled(index: int) -> Tensor:
        return tones.apply(chosen[index].item.read(), chosen[index].item.name)[0]

    def images() -> Iterator[Tensor]:
        for index, one in enumerate(chosen):
            image = scaled(index)
            if not recipe.is_svdd:
                album.add(one.item.name, image)
            yield image
            progress("Describing the images", index + 1, len(chosen))

    if recipe.is_svdd:
        sphere, scores = fit_sphere(images(), shown, tones.colour, backbone, recipe, progress)
        rule, conditions = Conformal(scores.astype(float), _rate(recipe, len(scores))), _conditions(chosen)
        return ImageModel(recipe, tones, sphere, rule, len(chosen), conditions=conditions), [], warnings
    fitted = fit_nearest(images(), shown, tones.side, backbone, recipe.seed, progress, len(passed))
    strays = [Stray.of(chosen[index].item.name, scaled(index), heat) for index, heat in fitted.strays.items()]
    left_out = sorted(stray.describe() for stray in strays)
    rule = Conformal(fitted.scores.astype(float), _rate(recipe, len(fitted.scores), "; ".join(left_out)))
    kept = [chosen[index] for index in fitted.kept]
    album = Album([album.names[at] for at in fitted.kept], [album.pictures[at] for at in fitted.kept])
    trials = _trials(fitted, scaled, tones.side, recipe.seed) if backbone else None
    # The scale stays, since the detector has learnt on it, but a blank stray must not excuse blank images.
    tones = tones.model_copy(update={"contrast": Tones.joined([one.tones for one in kept]).contrast})
    model = ImageModel(recipe, tones, fitted.detector, rule, len(kept), album, _conditions(kept), trials)
    return model, strays, warnings + left_out


class _Seen(NamedTuple):
    """What is kept of a sound image from its first reading."""

    item: Item
    tones: Tones
    conditions: Conditions
    edges: Tensor

    @staticmethod
    def of(item: Item, photo: Photo) -> "_Seen":
        tones = Tones.of(photo)
        return _Seen(
            item, tones, Conditions.of(photo), edge_features(Tones.joined([tones]).apply(photo, item.name)[0])
        )


def _conditions(images: list[_Seen]) -> Conditions:
    return Conditions.joined([one.conditions for one in images])


def _rate(recipe: ImageRecipe, samples: int, why_so_few: str = "") -> float:
    try:
        return supported_rate(recipe.false_alarms, samples)
    except InputError as error:
        raise InputError(f"{error}; {why_so_few}") if why_so_few else error from None


def _trials(fitted: Fitted, scaled: Callable[[int], Tensor], side: float, seed: int) -> Trials:
    heats = [partial(fitted.detector.patch_heat, usable=usable) for usable in fitted.usable]
    examples = ((scaled(index), heat) for index, heat in cycle(zip(fitted.kept, heats, strict=True)))
    image, heat = next(examples)
    return implanted(examples, heat(image).shape, side, seed)


def _choose(
    items: list[Item], recipe: ImageRecipe, progress: Progress, decided: Collection[int]
) -> tuple[list[_Seen], list[str]]:
    """Readable images in random order, each once however many copies there are, and lines on the others."""
    wanted = min(len(items), max(_ENOUGH, 2 * samples_needed(recipe.false_alarms or USUAL_RATE)))
    found: dict[bytes, _Seen] = {}
    unreadable = []
    for index in np.random.default_rng(recipe.seed).permutation(len(items)):
        try:
            photo = items[index].read()
        except InputError as error:
            unreadable.append(str(error))
            continue
        if decided and photo.checksum in decided:
            continue
        found[hashlib.sha256(np.ascontiguousarray(photo.pixels).data).digest()] = _Seen.of(
            items[index], photo
        )
        progress("Reading the images", len(found), wanted)
        if len(found) == wanted:
            break
    if len(found) < _FEWEST:
        cause = f" ({unreadable[0]})" if unreadable else ""
        raise InputError(
            f"fit needs at least {_FEWEST} different sound images, and found {len(found)}{cause}"
        )
    return list(found.values()), [f"left out {line}" for line in sorted(unreadable)]
