"""The detector for photographs, and its results."""

import os
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from torch import nn

from flawlight.api.estimator import Detector
from flawlight.api.scores import ImageScores
from flawlight.backends.mixing import Mix
from flawlight.circuits.gates import Operation
from flawlight.errors import InputError, readable
from flawlight.images.fitting import fit_images
from flawlight.images.model import ImageModel
from flawlight.images.on_backend import check_recipe, circuit_detector, fitted_for, rescore
from flawlight.images.recipe import ImageRecipe
from flawlight.images.scoring import Scored, score_images
from flawlight.images.sphere import Sphere
from flawlight.images.strays import Stray
from flawlight.images.watching import watch_images
from flawlight.io.photos.sets import Listing, Photos
from flawlight.io.units import parse_length
from flawlight.lots.files import is_lot
from flawlight.lots.lessons import lessons_of
from flawlight.lots.lot import Lot
from flawlight.lots.zones import check_rules
from flawlight.progress import Progress, silent
from flawlight.settings import checked
from flawlight.volumes.machines import chosen_device
from flawlight.volumes.verdicts.rules import GivenRules, as_rules


class ImageDetector(Detector):
    """Learns what sound items look like in photographs, and flags those that differ.

    Images are a folder, a file, an array of one or many, or a list of any of those. The detector is a
    scikit-learn estimator, with `get_params`, `set_params`, `clone`, `predict` and `decision_function`.

    The options from `head` on belong to Deep SVDD. Giving one of those up to `objective` chooses that
    detector, and giving any of them to another detector is an error.

    Args:
        seed: Fixes every random choice.
        detector: "nearest" (the default), "edges", "svdd" or "pretrained-svdd".
        false_alarms: The share of sound images to flag. By default 0.05, if there are enough images.
        backbone: A DINOv2 model's name on the Hugging Face hub, a folder that holds one, or a module that
            maps (1, 3, rows, columns), from 0 to 1, to (1, features, rows, columns). It is not trained.
        size: The backbone sees about size x size pixels. By default 4 times the images' size, up to 448.
        head: "circuit" (the default), "linear", "orthogonal", "none", or a module that takes (batch, qubits).
        network: A module in place of the feature layers. It takes (batch, channels, 28, 28), or the
            backbone's features for "pretrained-svdd". Modules are copied, and start from their own weights.
        ansatz: "dressed" (the default), "real-amplitude", "bellman", "ladder", or one layer's list of gates.
        qubits: The head's width. By default 8.
        depth: The circuit's layers. By default as many as its qubits.
        placement: Whether the head is "last" (the default), or among the "features".
        objective: "one-class" (the default), "soft-boundary" or "geometric".
        nu: The share of sound images that the soft boundary leaves outside.
        method: "bayesian", "point", "low-rank", "dropout", "ensemble", "langevin" or "laplace".
        pretraining: Epochs as an autoencoder. The geometric objective has none.
        epochs: Epochs of fine-tuning.
        rate: Adam's learning rate. By default the one that suits the head and the objective.
        head_rate: Adam's learning rate for the head's own angles or weights, chosen likewise.
        start_angles: The standard deviation of a circuit's angles when training starts. By default 0.01.
        start_scale: The root mean square of the head's inputs when fine-tuning starts, chosen likewise.
        centre_margin: The least size of each of the centre's entries.
        shots: If given, the circuit is trained by parameter shift, with this many shots for each expectation.
        noise: Whether the circuit is trained through the gate noise of the "noisy" back end.
        draws: How many of the posterior's draws score each image.

    Raises:
        InputError: If an option cannot be used, alone or with the others.

    Examples:
        >>> images = np.random.default_rng(0).normal(0.2, 0.01, (41, 28, 28))
        >>> images[:40, 8:20, 8:20] += 0.5
        >>> detector = ImageDetector(detector="edges").fit(images[:39])
        >>> detector.score(images[39:]).table["is_anomaly"].to_list()
        [False, True]
        >>> detector, detector.predict(images[39:]).tolist()
        (ImageDetector(detector='edges'), [1, -1])
    """

    model: ImageModel | None = None
    notes: Sequence[str] = ()
    """Which subfolders and files the last `fit` left out."""
    strays: Sequence[Stray] = ()
    """The images that it left out because they look flawed, each with its `name`, `place` and `picture`."""

    def __init__(
        self,
        seed: int = 0,
        *,
        detector: str | None = None,
        false_alarms: float | None = None,
        backbone: str | os.PathLike[str] | nn.Module | None = None,
        size: int | None = None,
        head: str | nn.Module | None = None,
        network: nn.Module | None = None,
        ansatz: str | Sequence[Operation] | None = None,
        qubits: int | None = None,
        depth: int | None = None,
        placement: str | None = None,
        objective: str | None = None,
        nu: float = 0.1,
        method: str = "bayesian",
        pretraining: int = 10,
        epochs: int = 10,
        rate: float | None = None,
        head_rate: float | None = None,
        start_angles: float | None = None,
        start_scale: float | None = None,
        centre_margin: float = 0.5,
        shots: int | None = None,
        noise: bool = False,
        draws: int = 8,
    ) -> None:
        self._keep(locals())
        _ = self.recipe  # a mistake is reported at once

    @property
    def recipe(self) -> ImageRecipe:
        """The options, checked and with their defaults filled in."""
        given = self._given()
        if isinstance(given.get("backbone"), os.PathLike):
            given["backbone"] = os.fspath(given["backbone"])
        return checked(ImageRecipe, **given)

    def fit(
        self,
        images: Photos,
        y: object = None,
        *,
        label: int | None = None,
        backend: Any = None,
        shots: int | None = None,
        device: str = "cpu",
        progress: Progress = silent,
    ) -> Self:
        """Learn from sound images. One that looks flawed or is unreadable is left out, with a warning.

        Args:
            images: Of sound items. A list may also hold the folders of reviewed scores. The images that an
                inspector found sound there are learnt from, and those found flawed never are.
            y: Not used. It is there for scikit-learn's pipelines.
            label: The sound class of an IDX data set.
            backend: The back end that will score. Deep SVDD's centre and threshold are then also measured
                there, so that `score` on the same back end, with the same shots, keeps the false-alarm rate.
            shots: For each circuit on that back end.
            device: Where the backbone runs: cpu, cuda or auto.
            progress: Told each stage's name, and how much of it is done.

        Raises:
            InputError: If there are too few images, or an option cannot be used.
        """
        listing, recipe = Listing(training=True), self.recipe
        if mix := Mix.of(backend, shots, None, None, None):
            check_recipe(recipe, mix.backend)
        given: list[Any] = list(images) if isinstance(images, list | tuple) else [images]
        passed, decided, unlearnt = lessons_of(Lot.load(one) for one in given if is_lot(one))
        if not (sound := [one for one in given if not is_lot(one)]) and given:
            raise InputError("fit needs the sound images too, beside the folder of reviewed scores")
        items = listing.of(images if len(sound) == len(given) else sound, label)
        model, self.strays, lines = fit_images(
            items, recipe, progress, chosen_device(device), passed, decided
        )
        if mix:
            progress(f"Running circuits on {mix.backend.name}", 0, 1)
            model = fitted_for(model, mix.backend)
        self.model = model
        self.notes = listing.notes + [f"Learnt {one.name}, which an inspector found sound." for one in passed]
        for line in (*unlearnt, *lines):
            warnings.warn(line, stacklevel=2)
        return self

    def score(
        self,
        images: Photos,
        *,
        rules: GivenRules | None = None,
        pixel_size: float | str | None = None,
        false_alarms: float | None = None,
        label: int | None = None,
        backend: Any = None,
        shots: int | None = None,
        fraction: float | None = None,
        circuits: int | None = None,
        on_layers: Sequence[str] | None = None,
        progress: Progress = silent,
    ) -> ImageScores:
        """Return each image's score and verdict. Unlike scikit-learn's `score`, this is not one number.

        Args:
            images: The images to judge.
            rules: The limits on flaws: a TOML file's path, a dict or `Rules`. With none, any flaw rejects.
            pixel_size: That of a pixel on the part, in millimetres or as text such as "50um".
            false_alarms: The share of sound images to flag, in place of the one that it was fitted with.
            label: The sound class of an IDX data set.
            backend: A back end for the circuits. If the model was fitted for it, every image runs there.
                Otherwise those nearest the threshold do.
            shots: For each circuit.
            fraction: The share of the images to run there.
            circuits: The most circuits to run there.
            on_layers: The layers to run there. By default, all that fit.
            progress: Told each stage's name, and how much of it is done.

        Raises:
            InputError: If the detector is not fitted, or an option cannot be used.
        """
        if mix := Mix.of(backend, shots, fraction, circuits, on_layers):
            circuit_detector(self._fitted(), mix)
        listing, judging = (
            Listing(training=False, colour=self._fitted().tones.colour),
            _judging(rules, pixel_size),
        )
        scored = score_images(self._fitted().at_rate(false_alarms), listing.of(images, label), progress)
        if mix:
            progress(f"Running circuits on {mix.backend.name}", 0, 1)
            scored = rescore(scored, mix)
        return _result(replace(scored, notes=[readable(note) for note in listing.notes]), judging)

    def decision_function(self, images: Photos) -> np.ndarray:
        """Return the threshold less each image's score. As in scikit-learn, an anomaly's value is negative.

        An image that cannot be read gets minus infinity.
        """
        scores = self.score(images).scores
        return np.where(np.isnan(scores), -np.inf, self._fitted().rule.threshold - scores)

    def predict(self, images: Photos) -> np.ndarray:
        """Return 1 for each sound image, and -1 for each that is anomalous or cannot be read."""
        return np.where(self.score(images).calls["is_anomaly"], -1, 1)

    def watch(
        self,
        folder: str | os.PathLike[str],
        *,
        rules: GivenRules | None = None,
        pixel_size: float | str | None = None,
        false_alarms: float | None = None,
        patience: float | None = None,
    ) -> Iterator[ImageScores]:
        """Yield a result for each image file in a folder, and then for each that arrives there.

        Args:
            folder: Where the images appear, at any depth.
            rules: The limits on flaws: a TOML file's path, a dict or `Rules`. With none, any flaw rejects.
            pixel_size: That of a pixel on the part, in millimetres or as text such as "50um".
            false_alarms: The share of sound images to flag, in place of the one that it was fitted with.
            patience: Stop after this many seconds with no new file. By default the watch never ends.
        """
        model, judging = self._fitted().at_rate(false_alarms), _judging(rules, pixel_size)
        return (_result(one, judging) for one in watch_images(model, Path(folder), patience))

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write the model as one safetensors file, which holds no code.

        The backbone is named in it, not stored. Of a head or network of your own it holds the weights.

        Args:
            path: The file.
            force: Whether to replace an earlier model.

        Raises:
            InputError: If the detector is not fitted, or the file exists or cannot be written.
        """
        self._fitted().save(Path(path), force)

    def export(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write the model as one ONNX file, which goes from an image's pixels to its score and its map.

        Args:
            path: The file, whose name ends in .onnx.
            force: Whether to replace an earlier one.

        Raises:
            InputError: If the detector is not fitted or cannot be exported, or the file cannot be written.
        """
        from flawlight.images.exporting import write_onnx

        write_onnx(self._fitted(), Path(path), force)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        backbone: str | os.PathLike[str] | nn.Module | None = None,
        head: nn.Module | None = None,
        network: nn.Module | None = None,
        device: str = "cpu",
    ) -> Self:
        """Read a detector that `save` wrote.

        Args:
            path: The file.
            backbone: Where the pretrained model is now, if it has moved, or your own module again.
            head: If the model has a head of your own, a module like it. The file gives its weights.
            network: The same for feature layers of your own.
            device: Where the backbone runs: cpu, cuda or auto.

        Raises:
            InputError: If the file is not such a model, or a module is missing or does not fit its weights.
        """
        backbone = os.fspath(backbone) if isinstance(backbone, os.PathLike) else backbone
        model = ImageModel.load(Path(path), backbone, chosen_device(device))
        options: dict[str, Any] = model.recipe.model_dump(exclude_defaults=True) | model.recipe.modules
        for name, module in (("head", head), ("network", network)):
            if module is not None and options.get(name) != "own":
                raise InputError(f"{path}: was not fitted with a {name} of your own, so it takes no module")
            options |= {} if module is None else {name: module}
        detector = cls(**options)
        if isinstance(model.detector, Sphere):
            sphere = model.detector.with_recipe(detector.recipe, path)
            model = replace(model, recipe=sphere.recipe, detector=sphere)
        detector.model = model
        return detector

    def __sklearn_tags__(self) -> Any:
        return replace(super().__sklearn_tags__(), estimator_type="outlier_detector")

    def _fitted(self) -> ImageModel:
        if self.model is None:
            raise InputError("the detector has no model yet: call fit first")
        return self.model


def _judging(rules: GivenRules | None, pixel_size: float | str | None) -> dict[str, Any]:
    """Return the rules and the pixel size for a result, checked before any image is scored."""
    if pixel_size is not None:
        unit = "" if isinstance(pixel_size, str) else "mm"
        pixel_size = parse_length(str(pixel_size), "the pixel size", unit)
    if limits := None if rules is None else as_rules(rules):
        check_rules(limits, pixel_size)
    return {"rules": limits, "pixel_size": pixel_size}


def _result(scored: Scored, judging: dict[str, Any]) -> ImageScores:
    return ImageScores(**{one.name: getattr(scored, one.name) for one in fields(Scored)}, **judging)
