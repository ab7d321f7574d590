"""Score a set of images, and sum up."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from importlib.metadata import version
from itertools import accumulate
from typing import Any, Self

import imagecodecs
import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

from flawlight.errors import InputError, readable
from flawlight.images.heat import HeatMaps, Region, regions_of
from flawlight.images.model import ImageModel
from flawlight.images.reading import Reading
from flawlight.images.tones import preview, resized_map
from flawlight.io.photos.masks import read_mask
from flawlight.io.photos.sets import Item
from flawlight.io.tables import path_cell
from flawlight.progress import Progress

FORMAT_VERSION = 1

_MASK_SIDE = 128  # masks and heat maps are compared at this size, so that every image counts alike
_FLAGGED_SIDE, _OTHER_SIDE = 1024, 448  # pixels at most, which keeps a full gallery small enough to send
_QUALITY = 80  # of a picture's JPEG, at which a fine scratch still shows
_REGION_COLUMNS: dict[str, Any] = {
    "image": pl.Int64,
    "path": pl.String,
    "region": pl.Int64,
    **dict.fromkeys(("x", "y", "area", "length", "peak"), pl.Float64),
    "outline": pl.List(pl.List(pl.Float64)),
}


@dataclass(frozen=True)
class Scored:
    """The scores of a set of images.

    Attributes:
        model: What scored them.
        items: The images, in the order given.
        readings: One for each image, or None if it could not be read.
        unreadable: A line for each of those, with the cause.
        backend: What ran on a back end, if anything did.
        notes: Which subfolders and files were left out.
        pictures: By row, a JPEG of each image that was kept as it was scored, since its file may change.
    """

    model: ImageModel
    items: list[Item]
    readings: list[Reading | None]
    unreadable: list[str]
    backend: dict[str, Any] | None = None
    notes: list[str] = field(default_factory=list)
    pictures: dict[int, bytes] = field(default_factory=dict, repr=False)

    @cached_property
    def table(self) -> pl.DataFrame:
        """A row for each image, in the order given. An unreadable one has no score, and is an anomaly."""
        scores, doubts = (
            np.array([getattr(one, name, np.nan) for one in self.readings])
            for name in ("score", "uncertainty")
        )
        columns = {
            "path": [readable(item.name) for item in self.items],
            "score": scores,
            "p_value": np.where(np.isnan(scores), np.nan, self.model.rule.p_values(scores)),
            "uncertainty": doubts,
            "is_anomaly": ~(scores <= self.model.rule.threshold),
        }
        return pl.DataFrame(columns, nan_to_null=True)

    @property
    def heat_maps(self) -> HeatMaps:
        """For each image, a map of its own size on the score's scale, if the detector makes one."""
        return HeatMaps(self.readings)

    @cached_property
    def regions_by_image(self) -> list[list[Region]]:
        """For each image, its flawed regions, hottest first. Only a flagged image has any."""
        return [regions_of(one, self.model.rule.threshold) if one else [] for one in self.readings]

    @cached_property
    def regions(self) -> pl.DataFrame:
        """A row for each flawed region, with the fields of `Region`. `image` is its row in `table`."""
        rows = [
            vars(region)
            | {
                "image": index,
                "path": readable(item.name),
                "region": number,
                "outline": region.outline.tolist(),
            }
            for index, (item, regions) in enumerate(zip(self.items, self.regions_by_image, strict=True))
            for number, region in enumerate(regions, 1)
        ]
        return pl.DataFrame(rows, _REGION_COLUMNS)

    def followed_by(self, others: Sequence["Scored"]) -> Self:
        """Return one result that holds these images and then those of other results of the same model."""
        parts: list[Scored] = [self, *others]
        starts = accumulate((len(part.items) for part in parts), initial=0)
        return replace(
            self,
            items=[item for part in parts for item in part.items],
            readings=[reading for part in parts for reading in part.readings],
            unreadable=[line for part in parts for line in part.unreadable],
            pictures={
                start + row: picture
                for start, part in zip(starts, parts, strict=False)
                for row, picture in part.pictures.items()
            },
        )

    def table_for_csv(self) -> pl.DataFrame:
        """Return `table` with paths that are safe in a spreadsheet."""
        return self.table.with_columns(path=pl.Series([path_cell(item.name) for item in self.items]))

    def regions_for_csv(self) -> pl.DataFrame:
        """Return `regions` with paths that are safe in a spreadsheet, and outlines as well-known text."""
        corners = (", ".join(f"{x:.1f} {y:.1f}" for x, y in one) for one in self.regions["outline"].to_list())
        return self.regions.with_columns(
            pl.col(pl.Float64).round(2),
            path=pl.Series([path_cell(path) for path in self.regions["path"]], dtype=pl.String),
            outline=pl.Series([f"POLYGON (({one}))" for one in corners], dtype=pl.String),
        )

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The contents of summary.json."""
        return {
            "format_version": FORMAT_VERSION,
            "flawlight": version("flawlight"),
            "images": len(self.items),
            "flagged": int(self.table["is_anomaly"].sum()) - len(self.unreadable),
            "unreadable": self.unreadable,
            "notes": self.notes,
            "threshold": self.model.rule.threshold,
            "false_alarm_rate": self.model.rule.rate if self._threshold_holds() else None,
            "held_out_images": len(self.model.rule.sound),
            "model": self.model.recipe.stored(),
            "backend": self.backend,
            "labelled": self._against_labels(),
        }

    def _threshold_holds(self) -> bool:
        """Shots scatter the scores, so the false-alarm rate then needs a threshold that was set with them."""
        return not self.backend or not self.backend["shots"] or self.backend["threshold_set_there"]

    def _against_labels(self) -> dict[str, Any] | None:
        pairs = zip(self.items, self.readings, strict=True)
        known = [(item, reading) for item, reading in pairs if reading and item.flawed is not None]
        flawed = np.array([item.flawed for item, _ in known], bool)
        if flawed.all() or not flawed.any():
            return None
        scores = np.array([reading.score for _, reading in known])
        flagged = scores > self.model.rule.threshold
        return {
            "flawed": int(flawed.sum()),
            "found": int((flagged & flawed).sum()),
            "sound": int((~flawed).sum()),
            "false_alarms": int((flagged & ~flawed).sum()),
            "image_auroc": float(roc_auc_score(flawed, scores)),
            "pixel_auroc": _pixel_auroc(known),
        }


def score_images(model: ImageModel, items: list[Item], progress: Progress, keep: bool = False) -> Scored:
    """Score images one at a time, so that no score depends on the others.

    Args:
        model: The fitted model.
        items: The images. One that cannot be read is named in the result, and stops nothing.
        progress: Is told how far the work is.
        keep: Whether to keep a picture of each image.
    """
    readings: list[Reading | None] = []
    unreadable, pictures = [], {}
    for row, item in enumerate(items):
        read_once = replace(item, read=cache(item.read))
        try:
            reading = model.read(read_once)
            if keep:
                pictures[row] = picture_of(model, read_once, reading)
            readings.append(reading)
        except InputError as error:
            readings.append(None)
            unreadable.append(readable(str(error)))
        progress("Scoring", len(readings), len(items))
    return Scored(model, items, readings, unreadable, pictures=pictures)


def picture_of(model: ImageModel, item: Item, reading: Reading) -> bytes:
    """Return an image as a JPEG for the gallery, larger if flagged. Raises InputError if it is unreadable."""
    image = model.tones.apply(item.read(), item.name)[0]
    side = _FLAGGED_SIDE if reading.score > model.rule.threshold else _OTHER_SIDE
    return bytes(imagecodecs.jpeg8_encode(preview(image, side), _QUALITY))


def mask_of(item: Item, rows: int, columns: int) -> np.ndarray | None:
    """Return an image's labelled flaws at the given size. None if it has no mask, or that cannot be read."""
    if not item.mask:
        return None
    try:
        return resized_map(read_mask(item.mask).astype("f4"), rows, columns) > 0.3
    except InputError:
        return None


def _pixel_auroc(known: list[tuple[Item, Reading]]) -> float | None:
    heats, truths = [], []
    for item, reading in known:
        mask = mask_of(item, _MASK_SIDE, _MASK_SIDE) if item.flawed else np.zeros((_MASK_SIDE,) * 2, bool)
        if reading.heat is not None and mask is not None:
            heats.append(resized_map(reading.heat, *mask.shape).ravel())
            truths.append(mask.ravel())
    if not any(truth.any() for truth in truths):
        return None
    return float(roc_auc_score(np.concatenate(truths), np.concatenate(heats)))
