"""The detector for photographs, and its results."""

import json
import os
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from flawlight.backends.mixing import Mix
from flawlight.errors import InputError, readable
from flawlight.images.fitting import fit_images
from flawlight.images.model import ImageModel
from flawlight.images.on_backend import circuit_detector, rescore
from flawlight.images.recipe import ImageRecipe
from flawlight.images.scoring import Scored, score_images
from flawlight.images.watching import watch_images
from flawlight.io.outputs import OutputFolder
from flawlight.io.photos.sets import Listing, Photos
from flawlight.io.tables import write_csv
from flawlight.progress import Progress, silent
from flawlight.report.gallery import gallery_page
from flawlight.settings import checked
from flawlight.volumes.machines import chosen_device


def scores_folder(path: str | os.PathLike[str], force: bool) -> OutputFolder:
    return OutputFolder(
        Path(path), "images", ("scores.csv", "regions.csv", "report.html", "summary.json"), force
    )


class ImageScores(Scored):
    """What `ImageDetector.score` returns. `table` is a Polars table with a row for each image."""

    @property
    def scores(self) -> np.ndarray:
        """NaN for an image that could not be read."""
        return self.table["score"].to_numpy()

    def save(self, folder: str | os.PathLike[str], *, force: bool = False) -> Path:
        """Write the gallery, the table and the summary. Returns the gallery's path."""
        with scores_folder(folder, force).writing() as staging:
            write_csv(staging / "scores.csv", self.table_for_csv())
            write_csv(staging / "regions.csv", self.regions_for_csv())
            (staging / "report.html").write_text(gallery_page(self), encoding="utf-8")
            (staging / "summary.json").write_text(json.dumps(self.summary, indent=2) + "\n", encoding="utf-8")
        return Path(folder) / "report.html"


class ImageDetector:
    """Learns what sound items look like in photographs, and flags those that differ.

    The keyword arguments are the fields of `flawlight.images.recipe.ImageRecipe`. Images are a folder,
    a file, an array of one or many, or a list of any of those.

    >>> images = np.random.default_rng(0).normal(0.2, 0.01, (41, 28, 28))
    >>> images[:40, 8:20, 8:20] += 0.5
    >>> detector = ImageDetector(detector="edges").fit(images[:39])
    >>> detector.score(images[39:]).table["is_anomaly"].to_list()
    [False, True]
    """

    def __init__(self, seed: int = 0, **recipe: Any) -> None:
        if isinstance(recipe.get("backbone"), os.PathLike):
            recipe["backbone"] = os.fspath(recipe["backbone"])
        self.recipe = checked(ImageRecipe, seed=seed, **recipe)
        self.model: ImageModel | None = None
        self.notes: list[str] = []

    def fit(
        self, images: Photos, *, label: int | None = None, device: str = "cpu", progress: Progress = silent
    ) -> Self:
        """Learn from sound images. One that cannot be read is left out, with a warning that names it.

        `label` is the sound class of an IDX data set. `notes` then says which subfolders were left out.
        """
        listing = Listing(training=True)
        self.model, lines = fit_images(
            listing.of(images, label), self.recipe, progress, chosen_device(device)
        )
        self.notes = listing.notes
        for line in lines:
            warnings.warn(line, stacklevel=2)
        return self

    def score(
        self,
        images: Photos,
        *,
        label: int | None = None,
        backend: Any = None,
        shots: int | None = None,
        fraction: float | None = None,
        circuits: int | None = None,
        on_layers: Sequence[str] | None = None,
        progress: Progress = silent,
    ) -> ImageScores:
        """With a `backend`, the images nearest the threshold run there: a `fraction`, or up to `circuits`."""
        if mix := Mix.of(backend, shots, fraction, circuits, on_layers):
            circuit_detector(self._fitted(), mix)
        listing = Listing(training=False, colour=self._fitted().tones.colour)
        scored = score_images(self._fitted(), listing.of(images, label), progress)
        if mix:
            progress(f"Running circuits on {mix.backend.name}", 0, 1)
            scored = rescore(scored, mix)
        return ImageScores(**vars(replace(scored, notes=[readable(note) for note in listing.notes])))

    def watch(
        self, folder: str | os.PathLike[str], *, patience: float | None = None
    ) -> Iterator[ImageScores]:
        """Yield a result for each image file in a folder, and then for each that arrives there.

        Args:
            folder: Where the images appear, at any depth.
            patience: Stop after this many seconds with no new file. By default the watch never ends.
        """
        return (ImageScores(**vars(one)) for one in watch_images(self._fitted(), Path(folder), patience))

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write the model as one safetensors file. The backbone is named in it, not stored."""
        self._fitted().save(Path(path), force)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        backbone: str | os.PathLike[str] | None = None,
        device: str = "cpu",
    ) -> Self:
        """`backbone` says where the pretrained model is now, if it has moved."""
        model = ImageModel.load(Path(path), os.fspath(backbone) if backbone else None, chosen_device(device))
        detector = cls(**model.recipe.model_dump())
        detector.model = model
        return detector

    def _fitted(self) -> ImageModel:
        if self.model is None:
            raise InputError("the detector has no model yet: call fit first")
        return self.model
