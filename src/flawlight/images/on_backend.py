"""Score the images nearest the threshold again, with their circuits on a back end."""

from bisect import bisect_right
from dataclasses import replace

import torch

from flawlight.backends.mixing import Mix
from flawlight.backends.native import Exact
from flawlight.errors import InputError
from flawlight.images.mitigation import REFERENCES, device_distances
from flawlight.images.model import ImageModel
from flawlight.images.reading import Reading
from flawlight.images.scoring import Scored
from flawlight.images.sphere import Sphere
from flawlight.images.svdd import distances
from flawlight.nn.binding import bound, fitting_layers
from flawlight.nn.running import Binding


def circuit_detector(model: ImageModel, mix: Mix) -> Sphere:
    if not isinstance(model.detector, Sphere):
        raise InputError(
            f"the {model.recipe.detector} detector has no circuit layer, so there is nothing to run on "
            f"{mix.backend.name}; fit with --detector svdd"
        )
    fitting_layers(model.detector.networks[0], mix.backend, mix.layers)
    return model.detector


def rescore(scored: Scored, mix: Mix) -> Scored:
    """An image runs there whole or not at all. The threshold stays the one that exact scores gave."""
    model, readings = scored.model, list(scored.readings)
    sphere, threshold = circuit_detector(model, mix), model.rule.threshold
    margins = {index: abs(one.score - threshold) for index, one in enumerate(readings) if one}
    counting, binding = Binding(mix.backend, 0), Binding(mix.backend)
    with bound(sphere.networks, counting, mix.layers):
        distances(sphere.networks, torch.rand(1, *sphere.shape, generator=torch.Generator()))
    possible = counting.seen * len(margins)
    typical = (
        None if isinstance(mix.backend, Exact) else sphere.typical
    )  # a perfect device needs no correction
    draws = len(sphere.networks)
    extra = 0 if typical is None else REFERENCES * draws

    def sent(images: int) -> int:
        return mix.backend.cost(counting.seen * images + extra, draws)

    allowed = mix.portion(len(margins), "image")
    count = bisect_right(range(1, allowed + 1), mix.cap, key=sent)
    if allowed and not count:
        raise InputError(
            f"one image takes {sent(1):,} circuits on {mix.backend.name}, and the cap is {mix.cap:,}; "
            f"give --circuits {sent(1)} or more"
        )
    if chosen := sorted(margins, key=margins.__getitem__)[:count]:
        mix.backend.expect(counting.seen * count + extra, draws)
        inputs, lights = [], []
        for item in (scored.items[index] for index in chosen):
            image, overshoot = model.tones.apply(photo := item.read(), item.name)
            inputs.append(sphere.prepared(image))
            lights.append((overshoot, model.tones.faintness(photo)))
        with bound(sphere.networks, binding, mix.layers):
            found = device_distances(sphere.networks, torch.cat(inputs), typical, mix.backend.shots)[1]
        for index, scores, light in zip(chosen, found.T, lights, strict=True):
            readings[index] = model.lit(Reading(float(scores.mean()), float(scores.std())), *light)
    mixed = replace(scored, readings=readings)
    changed = int((mixed.table["is_anomaly"] != scored.table["is_anomaly"]).sum())
    account = {
        "layers": list(counting.layers),
        "circuits": counting.seen * len(chosen),
        "of_circuits": possible,
        "around": len(chosen),
        "changed": changed,
    }
    return replace(mixed, backend=binding.account() | account)
