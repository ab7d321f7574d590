"""The calls that an inspector has dismissed in part after part, and how later ones like them are known.

This works on candidates, whatever their source, because training reaches only the network's. The less that
an artefact keeps to one place, the less like any real defect it must look.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict, Field
from scipy.spatial.distance import cdist

from flawlight.arrays.boxes import bounds, corner, grown
from flawlight.stats.calling import FAINTEST
from flawlight.tiles.regions import Regions
from flawlight.tiles.visiting import Visit, visit
from flawlight.volumes.nominal.design import Design
from flawlight.volumes.propose.candidates import Candidates
from flawlight.volumes.propose.looks import LOOK_LENGTH, MARGIN, length_of, look_of
from flawlight.volumes.scan.scan import Scan
from flawlight.volumes.training.crops import Crop
from flawlight.volumes.training.implanting import implant
from flawlight.volumes.training.implants import Bank

Anchor = Literal["part", "scan", "axis", "anywhere"]
"""What an artefact keeps to: a place on the part or in the scan, a distance from the axis, or nothing."""

MAY_BE_AN_ARTEFACT = pl.col("score").is_not_null()
"""A finding of shape is never taken for one."""

_ALIKE = 0.3  # the greatest distance between the looks of two dismissed calls that are one artefact
# Noise moves a look by less; from about 0.17 on, lack of fusion looks like a piece of a ring.
_SAME_LOOK = 0.12
_SAME_PLACE = 3.0  # voxels
_STRETCH, _SLACK = 0.15, 1.0  # of its length, and voxels more: a longer call may have a crack running from it
_CLEAR_OF = 0.8  # of the distance to the look of a confirmed defect
_IMPLANTS, _ATTEMPTS = 1500, 20  # in all, and for each crop
# The share of real defects that may look like an artefact. About a tenth of a part is at one artefact's
# distance from the axis, so each of these loses 0.3 % of the defects.
_MISTAKEN: dict[Anchor, float] = {"axis": 0.03, "anywhere": 0.003}


class Artefact(BaseModel):
    """One dismissed call that had its like in another part. Lengths are in voxels."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    look: tuple[float, ...] = Field(min_length=LOOK_LENGTH, max_length=LOOK_LENGTH)
    tolerance: float
    """How far the look of a call may be from this."""
    length: float
    anchor: Anchor
    place: tuple[float, float, float]


@dataclass(frozen=True)
class Sightings:
    """Some regions of a scan."""

    looks: np.ndarray
    lengths: np.ndarray
    places: dict[Anchor, np.ndarray]
    """Each one's place by each anchor, or NaN where it has none."""

    @staticmethod
    def of(scan: Scan, design: Design | None, regions: Regions, table: pl.DataFrame) -> "Sightings":
        """Look at the regions that a table has in `row`, and whose `source` it gives.

        A void that is as dark as air is never taken for an artefact unless it is in that one's very place.
        """
        rows = table["row"].to_numpy()
        work = scan.work.titled("Looking for known artefacts").about(
            regions.labels.store.folder, rows.tolist()
        )
        figures = visit(work, "looks", regions, rows, MARGIN, scan, _sighting, LOOK_LENGTH + 5)
        indices, (lengths, parts) = figures[:, -5:-2], figures[:, -2:].T
        on_part, voxel = np.full_like(indices, np.nan), scan.spacing.max()
        for number, alignment in enumerate(design.alignments if design and design.matches else (), 1):
            # The datums are left out, since another inspection's rules may name others.
            frame = replace(alignment, on_datums=None).on_nominal(scan.volume.placement)
            on_part[parts == number] = frame.position(indices[parts == number]) / voxel
        nowhere = np.where((table["source"] == "void").to_numpy()[:, None], np.nan, np.zeros_like(indices))
        from_axis = np.linalg.norm(indices[:, 1:] - scan.axis, axis=1)
        places: dict[Anchor, np.ndarray] = {
            "part": on_part,
            "scan": indices + corner(scan.roi),
            "axis": nowhere + np.outer(from_axis, [1, 0, 0]),
            "anywhere": nowhere,
        }
        return Sightings(figures[:, :LOOK_LENGTH], lengths, places)


def _sighting(region: Visit) -> list[float]:
    """Return a region's look, place, length and part. One so large that it is only sampled has none."""
    if region.step > 1:
        return [np.nan] * (LOOK_LENGTH + 5)
    around = region.surroundings
    seen = around.levelled(), around.part, region.mask
    (look, place), length = look_of(*seen), length_of(*seen)
    numbers = around.scan.numbers
    return [*look, *(place + corner(region.box)), length, numbers[region.box].max() if numbers else 1]


def with_artefacts_excused(
    scan: Scan, design: Design | None, found: Candidates, artefacts: Sequence[Artefact]
) -> tuple[Candidates, list[dict[str, float]]]:
    """Return the candidates with the known artefacts excused, and the place of each that was a call."""
    if not artefacts:
        return found, []
    table = found.table.filter(MAY_BE_AN_ARTEFACT, pl.col("probability") >= FAINTEST)
    seen, is_known = Sightings.of(scan, design, found.regions, table), np.zeros(len(table), bool)
    for one in artefacts:
        is_known |= (
            (np.linalg.norm(seen.looks - one.look, axis=1) <= one.tolerance)
            & (np.linalg.norm(seen.places[one.anchor] - one.place, axis=1) <= _SAME_PLACE)
            & (np.abs(seen.lengths - one.length) <= _STRETCH * one.length + _SLACK)
        )
    known = replace(found, table=table.filter(pl.Series(is_known)))
    excuse = pl.when(pl.col("row").is_in(known.table["row"].to_list())).then(pl.lit("recurring"))
    kept = replace(found, table=found.table.with_columns(excuse=pl.coalesce(excuse, "excuse")))
    peaks = known.peaks[known.table["called"].to_numpy()]
    places = scan.volume.placement.position(peaks)[:, ::-1].round(6).tolist()
    return kept, [dict(zip("xyz", place, strict=True)) for place in places]


def recurring(
    dismissed: Sequence[Sightings], defects: np.ndarray, confirmed: np.ndarray
) -> tuple[Artefact, ...]:
    """Return the artefacts among the calls that were dismissed in several scans.

    Args:
        dismissed: Those of each scan.
        defects: The looks of implanted defects, and of the calls that were left standing.
        confirmed: The looks of those that an inspector confirmed.
    """
    looks, lengths = (
        np.concatenate([getattr(one, name) for one in dismissed]) for name in ("looks", "lengths")
    )
    scans = np.repeat(np.arange(len(dismissed)), [len(one.looks) for one in dismissed])
    are_alike = (cdist(looks, looks) <= _ALIKE) & (scans[:, None] != scans)
    artefacts, in_place = [], np.zeros_like(are_alike)
    for anchor in get_args(Anchor):
        places = np.concatenate([one.places[anchor] for one in dismissed])
        mates = are_alike & (cdist(places, places) <= _SAME_PLACE)
        if anchor in _MISTAKEN:  # only for the likenesses that no one place explains
            rows = np.flatnonzero((mates & ~in_place).any(axis=1))
            tolerances = _tolerances(looks[rows], defects, confirmed, _MISTAKEN[anchor]) if len(rows) else ()
        else:
            rows = np.flatnonzero(mates.any(axis=1))
            tolerances = np.full(len(rows), _SAME_LOOK)
            in_place |= mates
        for row, tolerance in zip(rows, tolerances, strict=True):
            values: dict[str, Any] = {"look": looks[row].round(4), "place": places[row].round(2)}
            artefacts.append(Artefact(**values, tolerance=tolerance, length=lengths[row], anchor=anchor))
    return tuple(artefacts)


def _tolerances(looks: np.ndarray, defects: np.ndarray, confirmed: np.ndarray, mistaken: float) -> np.ndarray:
    """Return how far each look may reach, so that together they take in only that share of the defects."""
    apart = cdist(looks, defects)
    reach = np.clip(np.quantile(apart, mistaken, axis=1), 1e-9, _SAME_LOOK)
    reach *= min(np.quantile((apart / reach[:, None]).min(axis=0), mistaken), 1)
    return np.minimum(reach, _CLEAR_OF * cdist(looks, confirmed).min(axis=1, initial=np.inf))


def implanted_looks(crops: Sequence[Crop], at_surface: bool, seed: int) -> np.ndarray:
    """Return the looks of defects of every kind and size, implanted in sound material."""
    rng = np.random.default_rng([seed, 2])
    bank, looks = Bank.drawn(rng, compact=400, extended=100), []
    for index in rng.integers(len(crops), size=_IMPLANTS):
        crop = crops[index]
        made, part = implant(crop, bank, _ATTEMPTS, rng, at_surface), crop.part
        for number in np.unique(made.labels)[1:]:
            box = grown(bounds(mask := made.labels == number), MARGIN, mask.shape)[0]
            looks.append(look_of(made.residual[box], part[box], mask[box])[0])
        if len(looks) >= _IMPLANTS:
            break
    return np.reshape(looks, (-1, LOOK_LENGTH))
