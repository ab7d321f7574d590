"""Score a set of images, and sum up."""

from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from typing import Any

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

from flawlight.errors import InputError, readable
from flawlight.images.model import ImageModel
from flawlight.images.reading import Reading
from flawlight.images.tones import resized_map
from flawlight.io.photos.reading import read_photo
from flawlight.io.photos.sets import Item
from flawlight.progress import Progress

FORMAT_VERSION = 1

_MASK_SIDE = 128


@dataclass(frozen=True)
class Scored:
    model: ImageModel
    items: list[Item]
    readings: list[Reading | None]
    """None for an image that could not be read."""
    unreadable: list[str]
    """A line for each, with the cause."""
    backend: dict[str, Any] | None = None
    """What ran on a back end, if anything did."""
    notes: list[str] = field(default_factory=list)
    """Which subfolders and files were left out."""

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

    @cached_property
    def summary(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "flawlight": version("flawlight"),
            "images": len(self.items),
            "flagged": int(self.table["is_anomaly"].sum()) - len(self.unreadable),
            "unreadable": self.unreadable,
            "notes": self.notes,
            "threshold": self.model.rule.threshold,
            "false_alarm_rate": None if self.backend and self.backend["shots"] else self.model.rule.rate,
            "held_out_images": len(self.model.rule.sound),
            "model": self.model.recipe.stored(),
            "backend": self.backend,
            "labelled": self._against_labels(),
        }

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


def score_images(model: ImageModel, items: list[Item], progress: Progress) -> Scored:
    """One image at a time, so that no score depends on the others."""
    readings: list[Reading | None] = []
    unreadable = []
    for item in items:
        try:
            readings.append(model.read(item))
        except InputError as error:
            readings.append(None)
            unreadable.append(readable(str(error)))
        progress("Scoring", len(readings), len(items))
    return Scored(model, items, readings, unreadable)


def mask_of(item: Item, rows: int, columns: int) -> np.ndarray | None:
    """The labelled defects at the given size. None if there is no mask, or it cannot be read."""
    try:
        pixels = read_photo(item.mask).pixels.max(axis=2) if item.mask else None
    except InputError:
        return None
    return (
        None if pixels is None else resized_map((pixels > pixels.max() / 2).astype("f4"), rows, columns) > 0.3
    )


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
