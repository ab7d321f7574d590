"""Score the images nearest the threshold again, with their circuits on a back end."""

import math
from dataclasses import replace

import numpy as np
import torch

from flawlight.backends.mixing import Mix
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
    chosen = sorted(margins, key=margins.__getitem__)[: math.floor(mix.share(possible) * len(margins) + 1e-6)]
    mix.backend.expect(
        counting.seen * len(chosen) + REFERENCES * len(sphere.networks),
        len(sphere.networks) * math.ceil(len(chosen) / 500),
    )
    if chosen:
        inputs, overshoots = [], []
        for item in (scored.items[index] for index in chosen):
            image, overshoot = model.tones.apply(item.read(), item.name)
            inputs.append(sphere.prepared(image))
            overshoots.append(overshoot)
        with bound(sphere.networks, binding, mix.layers):
            draws = device_distances(sphere.networks, torch.cat(inputs), sphere.typical)[1] + np.array(
                overshoots
            )
        for index, scores in zip(chosen, draws.T, strict=True):
            readings[index] = Reading(float(scores.mean()), float(scores.std()))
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
