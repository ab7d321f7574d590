"""Fit an image model for a back end, and score images with their circuits there."""

from bisect import bisect_right
from dataclasses import replace

import torch

from flawlight.backends.mixing import Mix
from flawlight.backends.native import Backend, Exact, check_width
from flawlight.errors import InputError
from flawlight.images.device_fit import count_circuits, fit_device
from flawlight.images.mitigation import REFERENCES, device_distances
from flawlight.images.model import ImageModel
from flawlight.images.recipe import ImageRecipe
from flawlight.images.scoring import Scored
from flawlight.images.sphere import Sphere
from flawlight.nn.binding import bound, fitting_layers
from flawlight.nn.running import Binding
from flawlight.nn.svdd import DeepSVDD
from flawlight.stats.conformal import Conformal, samples_needed


def check_recipe(recipe: ImageRecipe, backend: Backend) -> None:
    """Raise InputError if a model of this recipe would have nothing to run on the back end."""
    if not recipe.is_svdd or (recipe.head in ("linear", "none") and not recipe.network):
        what = f"the {recipe.head} head" if recipe.is_svdd else f"the {recipe.detector} detector"
        raise InputError(
            f"{what} has no circuit layer, so there is nothing to run on {backend.name}; fit with "
            "--detector svdd and the circuit or orthogonal head"
        )
    if recipe.head in ("circuit", "orthogonal"):
        check_width(backend, recipe.qubits + (recipe.head == "orthogonal"), "the head")


def circuit_detector(model: ImageModel, mix: Mix) -> Sphere:
    """Return the model's detector, or raise InputError if none of it can run on the back end."""
    check_recipe(model.recipe, mix.backend)
    assert isinstance(model.detector, Sphere)
    fitting_layers(model.detector.networks[0], mix.backend, mix.layers)
    return model.detector


def fitted_for(model: ImageModel, backend: Backend) -> ImageModel:
    """Return a model that has just been fitted, with a centre and a threshold measured on the back end."""
    sphere = circuit_detector(model, Mix(backend))
    assert sphere.examples
    training, held = sphere.examples
    enough = 2 * samples_needed(model.rule.rate) + 1  # so that one odd image does not set the threshold
    device = fit_device(sphere.networks, training, held[:enough], backend)
    return replace(model, detector=replace(sphere, device=device))


def rescore(scored: Scored, mix: Mix) -> Scored:
    """Return the scores again, with circuits on the back end. An image runs there whole or not at all.

    If the model was fitted for this back end, every image runs there and is judged by the threshold that was
    set there. Otherwise, or if the mix does not allow that many, the images nearest the exact threshold do.
    """
    model, readings = scored.model, list(scored.readings)
    sphere = circuit_detector(model, mix)
    networks, backend = sphere.networks, mix.backend
    exact = {index: reading for index, reading in enumerate(readings) if reading}
    margins = {index: abs(reading.score - model.rule.threshold) for index, reading in exact.items()}
    counting = count_circuits(networks, sphere.shape, backend, mix.layers)
    allowed = mix.portion(len(margins), "image")
    can_run_all = (
        allowed == len(margins)
        and counting.layers == fitting_layers(networks[0], backend)
        and (not mix.circuits or backend.cost(counting.seen * allowed, len(networks)) <= mix.circuits)
    )
    device = sphere.device if sphere.device and sphere.device.is_for(backend) and can_run_all else None
    needs_references = isinstance(networks[0], DeepSVDD) and not (device or isinstance(backend, Exact))
    extra = REFERENCES * len(networks) if needs_references else 0
    count = allowed if device else _affordable(mix, allowed, counting.seen, extra, len(networks))
    binding = Binding(backend)
    if device:
        model = replace(model, rule=Conformal(device.sound, model.rule.rate))
    if chosen := sorted(margins, key=margins.__getitem__)[:count]:
        backend.expect(counting.seen * count + extra, len(networks))
        inputs, lights = [], []
        for item in (scored.items[index] for index in chosen):
            image, overshoot = model.tones.apply(photo := item.read(), item.name)
            inputs.append(sphere.prepared(image))
            lights.append((overshoot, model.tones.faintness(photo)))
        with bound(networks, binding, mix.layers):
            if device:
                found = device.distances(networks, torch.cat(inputs))
            else:
                typical = sphere.typical if needs_references else None
                found = device_distances(networks, torch.cat(inputs), typical, backend.shots)[1]
        for index, scores, light in zip(chosen, found.T, lights, strict=True):
            reading = replace(exact[index], score=float(scores.mean()), uncertainty=float(scores.std()))
            readings[index] = model.lit(reading, *light)
    mixed = replace(scored, model=model, readings=readings)
    account = {
        "layers": list(counting.layers),
        "circuits": counting.seen * len(chosen),
        "of_circuits": counting.seen * len(margins),
        "around": len(chosen),
        "changed": int((mixed.calls["is_anomaly"] != scored.calls["is_anomaly"]).sum()),
        "threshold_set_there": device is not None,
    }
    return replace(mixed, backend=binding.account() | account)


def _affordable(mix: Mix, images: int, each: int, extra: int, tasks: int) -> int:
    """Return how many of the images fit under the cap, at `each` circuits an image and `extra` besides."""

    def sent(count: int) -> int:
        return mix.backend.cost(each * count + extra, tasks)

    count = bisect_right(range(1, images + 1), mix.cap, key=sent)
    if images and not count:
        raise InputError(
            f"one image takes {sent(1):,} circuits on {mix.backend.name}, and the cap is {mix.cap:,}; "
            f"give --circuits {sent(1)} or more"
        )
    return count
