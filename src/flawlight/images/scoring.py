"""Score a set of images, and sum up."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import accumulate
from typing import Any, Self

import numpy as np
import polars as pl
from scipy import ndimage as ndi

from flawlight.errors import InputError, readable
from flawlight.images.heat import HeatMaps
from flawlight.images.looks import Look, image_again, look_at, pictures_of
from flawlight.images.model import ImageModel
from flawlight.images.outlines import Flaw, covered
from flawlight.images.reading import Reading
from flawlight.images.tones import resized_map
from flawlight.io.photos.masks import read_mask
from flawlight.io.photos.sets import Item
from flawlight.progress import Progress

_MASK_SIDE = 128  # masks and heat maps are compared at this size, so that every image counts alike
_REGION_COLUMNS: dict[str, Any] = {
    "image": pl.Int64,
    "path": pl.String,
    "region": pl.Int64,
    **dict.fromkeys(("x", "y", "area", "length", "peak"), pl.Float64),
    "outline": pl.List(pl.List(pl.Float64)),
    "measured": pl.Boolean,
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
        pictures: By row, what `pictures_of` gave as the image was scored, since its file may change.
        looks: By row, the second looks that have been taken.
    """

    model: ImageModel
    items: list[Item]
    readings: list[Reading | None]
    unreadable: list[str]
    backend: dict[str, Any] | None = None
    notes: list[str] = field(default_factory=list)
    pictures: dict[int, list[bytes]] = field(default_factory=dict, repr=False)
    looks: dict[int, Look] = field(default_factory=dict, repr=False)

    @cached_property
    def calls(self) -> pl.DataFrame:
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
    def regions_by_image(self) -> list[Sequence[Flaw]]:
        """For each image, its flawed regions, hottest first. Only a flagged image has any."""
        return [self.look(row).flaws if flag else [] for row, flag in enumerate(self.calls["is_anomaly"])]

    def is_near_or_above(self, row: int) -> bool:
        """Return whether the image in a `row` scores in the review band or above it."""
        return bool((reading := self.readings[row]) and reading.score > self.model.rule.band[0])

    def look(self, row: int) -> Look:
        """Return the second look at the image in a `row`, which takes about as long as its score did."""
        if row not in self.looks and self.is_near_or_above(row) and (reading := self.readings[row]):
            image = image_again(self.model, self.items[row], reading)
            self.looks[row] = look_at(self.model, reading, image)
        return self.looks.get(row, Look())

    def pictured(self, row: int) -> list[bytes]:
        """Return JPEGs of the image in a `row` and of its flaws, or none if its file has gone."""
        if row in self.pictures or not (reading := self.readings[row]):
            return self.pictures.get(row, [])
        if (image := image_again(self.model, self.items[row], reading)) is None:
            return []
        if row not in self.looks and self.is_near_or_above(row):
            self.looks[row] = look_at(self.model, reading, image)
        return pictures_of(image, self.looks.get(row))

    def rank(self, row: int) -> tuple[bool, float]:
        """Return what orders the images by their need of a picture: being held back, and then the score."""
        reading = self.readings[row]
        return (
            (bool(reading.doubt) or self.is_near_or_above(row), reading.score)
            if reading
            else (False, -np.inf)
        )

    @cached_property
    def regions(self) -> pl.DataFrame:
        """A row for each flawed region, with its place and its size. `image` is its row in `calls`."""
        rows = [
            {name: value for name, value in vars(region).items() if name in _REGION_COLUMNS}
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
        starts = list(accumulate((len(part.items) for part in parts), initial=0))

        def by_row(name: str) -> dict[int, Any]:
            pairs = zip(starts, parts, strict=False)
            return {start + row: one for start, part in pairs for row, one in getattr(part, name).items()}

        return replace(
            self,
            items=[item for part in parts for item in part.items],
            readings=[reading for part in parts for reading in part.readings],
            unreadable=[line for part in parts for line in part.unreadable],
            pictures=by_row("pictures"),
            looks=by_row("looks"),
        )

    @cached_property
    def facts(self) -> dict[str, Any]:
        """What summary.json says of the scores, which no decision changes."""
        rule, trials = self.model.rule, self.model.trials
        return {
            "images": len(self.items),
            "flagged": int(self.calls["is_anomaly"].sum()) - len(self.unreadable),
            "unreadable": self.unreadable,
            "notes": self.notes,
            "threshold": self.model.rule.threshold,
            "review_band": list(rule.band),
            "sensitivity": trials and trials.describe(rule.band[0]),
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
        from sklearn.metrics import roc_auc_score  # it is slow to import

        scores = np.array([reading.score for _, reading in known])
        flagged = scores > self.model.rule.threshold
        return {
            "flawed": int(flawed.sum()),
            "found": int((flagged & flawed).sum()),
            "sound": int((~flawed).sum()),
            "false_alarms": int((flagged & ~flawed).sum()),
            "image_auroc": float(roc_auc_score(flawed, scores)),
            "pixel_auroc": roc_auc_score(*pixels) if (pixels := _pixels(known)) else None,
            "flaws": len(outlined := self._labelled_flaws()),
            "flaws_outlined": sum(outlined),
        }

    def _labelled_flaws(self) -> list[bool]:
        """Return, for each connected flaw in the masks, whether one of `regions` touches it."""
        found: list[bool] = []
        for row, (item, reading) in enumerate(zip(self.items, self.readings, strict=True)):
            if reading and (mask := mask_of(item, *reading.shape)) is not None:
                labels, count = ndi.label(mask, np.ones((3, 3)))
                under = (
                    covered(one.outline, reading.shape, mask.shape) for one in self.regions_by_image[row]
                )
                touched = {label for cells in under for label in np.unique(labels[cells])}
                found += [label in touched for label in range(1, count + 1)]
        return found


def score_images(model: ImageModel, items: list[Item], progress: Progress, keep: bool = False) -> Scored:
    """Score images one at a time, so that no score depends on the others.

    Args:
        model: The fitted model.
        items: The images. One that cannot be read is named in the result, and stops nothing.
        progress: Is told how far the work is.
        keep: Whether to take each second look at once, and to keep the pictures.
    """
    scored = Scored(model, list(items), [], [])
    for row, item in enumerate(items):
        scored.items[row] = replace(item, read=cache(item.read))
        try:
            scored.readings.append(model.read(scored.items[row]))
            if keep:
                scored.pictures[row] = scored.pictured(row)
        except InputError as error:
            scored.readings.append(None)
            scored.unreadable.append(readable(str(error)))
        scored.items[row] = item
        progress("Scoring", row + 1, len(items))
    return scored


def mask_of(item: Item, rows: int, columns: int) -> np.ndarray | None:
    """Return an image's labelled flaws at the given size. None if it has no mask, or that cannot be read."""
    if not item.mask:
        return None
    try:
        return resized_map(read_mask(item.mask).astype("f4"), rows, columns) > 0.3
    except InputError:
        return None


def _pixels(known: list[tuple[Item, Reading]]) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the labels and the heat of all the pixels, if any is labelled as flawed."""
    heats, truths = [], []
    for item, reading in known:
        mask = mask_of(item, _MASK_SIDE, _MASK_SIDE) if item.flawed else np.zeros((_MASK_SIDE,) * 2, bool)
        if reading.heat is not None and mask is not None:
            heats.append(resized_map(reading.heat, *mask.shape).ravel())
            truths.append(mask.ravel())
    if not any(truth.any() for truth in truths):
        return None
    return np.concatenate(truths), np.concatenate(heats)
