"""Rounds of implants, whose sizes close in on where each kind of flaw begins to be found in each zone."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import cycle

import numpy as np

from flawlight.errors import InputError
from flawlight.io import Volume
from flawlight.progress import Progress
from flawlight.stats.calling import CALL
from flawlight.stats.pod import Pod
from flawlight.volumes.inspected import Inspected
from flawlight.volumes.propose.candidates import Candidates, find_candidates
from flawlight.volumes.propose.maps import SKIN_SHARE
from flawlight.volumes.validation.implanting import Implant, Sites, with_implants
from flawlight.volumes.validation.needs import FLAWS, Demands, Need, demands_of

CRACK_WIDTH = 16
"""The diameter of an implanted crack, in voxels. A verdict's sensitivity is for the same crack."""

# Voxels of material for each implant. More would change the noise and the shading that the inspection finds.
_ROOM = {"pore": 20_000, "crack": 50_000, "cloud": 200_000}
# The factor in size between seldom and nearly always found. A pore's signal goes as the cube of its size.
_SPREAD = {"pore": 1.5, "crack": 2.2, "cloud": 2.2}
_LARGEST = {"pore": 12.0, "crack": 4.0, "cloud": 40.0}  # voxels, voxels and percent: beyond is another flaw
_SKIN, _THICK = 2.0, 4.0  # voxels of material over a pore or a wall's crack, and over a crack in thick metal
_APART = 6  # voxels between implants, so that none is called for its neighbour's sake
_LARGE = 0.25  # of the implants are larger than the curve needs, to show how they are sized
_MOST = 3  # times the trials that are wanted, which pores get while cracks catch up
_LARGER = {"pore": 3.0, "crack": 2.0, "cloud": 2.0}  # times as large, which reaches the usual limits
_ROUNDS = 5  # at the least, in which the sizes can close in


@dataclass
class Series:
    """The trials of one kind of flaw in one zone."""

    zone: str
    flaw: str
    need: Need | None
    guess: float
    """The size that the scan's own sensitivity foresees."""
    largest: float
    width: float | None
    """The diameter of each crack or cloud."""
    trials: list[dict] = field(default_factory=list)
    """Each implant's `size`, whether it was `found`, and the `kind` and relative `error` of its call."""

    def curve(self) -> Pod | None:
        """Return the probability of detection, if the trials give one."""
        with suppress(InputError):
            return Pod.fit(*(np.array([one[key] for one in self.trials]) for key in ("size", "found")))
        return None

    def sizes(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return a `count` of sizes to try next, which `rng` draws around those that are found by chance."""
        spread, hits = _SPREAD[self.flaw], [one["size"] for one in self.trials if one["found"]]
        misses = [one["size"] for one in self.trials if not one["found"]]
        if curve := self.curve():
            low, high = curve.size_at(0.5) / spread**0.5, curve.size_at(0.9) * spread**0.5
        else:
            usual = min(hits, default=spread * max(misses, default=self.guess / spread))
            low, high = usual / spread, max(usual, *misses, 0) * spread**0.5
        high = min(high, self.largest)
        low = min(max(low, high / spread**3), high / spread)
        is_large = rng.random(count) < _LARGE
        ends = np.where(is_large[:, None], (high, min(_LARGER[self.flaw] * high, self.largest)), (low, high))
        return np.exp(rng.uniform(*np.log(ends).T))


def run_campaign(
    results: Sequence[Inspected],
    search: Callable[[Volume, Inspected], Inspected],
    wanted: int,
    seed: int,
    progress: Progress,
) -> list[Series]:
    """Return the trials of each kind of flaw in each zone. One that the zone has no room for has none.

    Args:
        results: The inspections of the untouched scans, with their rules.
        search: Inspects a scan that has implants, as its untouched result was inspected.
        wanted: The least number of each kind of flaw in each zone.
        seed: Decides the implants.
        progress: Told how many are done.
    """
    rng, demands = np.random.default_rng([seed, 4]), [demands_of(one) for one in results]
    every = [_begun(results[0], zone, flaw) for zone in demands[0] for flaw in FLAWS]
    sites: dict[int, dict[str, Sites]] = {}
    others, done = [find_candidates(one.scan, one.model.scorer()) for one in results], 0
    total = wanted * len(every)
    # A cloud widens the spread that the inspection allows sound material, which would hide the other flaws.
    for flaws in (("pore", "crack"), ("cloud",)):
        batch, idle = [one for one in every if one.flaw in flaws], Counter[tuple[str, str]]()
        for index in cycle(range(len(results))):
            progress("Implants", done + sum(min(len(one.trials), wanted) for one in batch), total)
            # A series is given up once it has found no room in any scan, twice over.
            left = [one for one in batch if idle[one.zone, one.flaw] < 2 * len(results)]
            if all(len(one.trials) >= wanted for one in left):
                break
            result = results[index]
            sites[index] = sites.get(index) or {
                one.zone.name: Sites.of(result, one.zone, rng) for one in demands[index]
            }
            planned = _planned(result, left, sites[index], wanted, idle, rng)
            again = (
                search(with_implants(result.scan, [one for _, one in planned]), result) if planned else result
            )
            for series, implant in planned:
                calls = (
                    one
                    for one in implant.calls_in(again)
                    if (not series.need or series.need.is_met_by(one["kinds"]))
                    and _is_called_alone(one, result, others[index])
                )
                series.trials.append(_trial(implant, next(calls, None), result))
        done += wanted * len(batch)
    progress("Implants", total, total)
    return every


def _planned(
    result: Inspected,
    batch: list[Series],
    sites: dict[str, Sites],
    least: int,
    idle: Counter,
    rng: np.random.Generator,
) -> list[tuple[Series, Implant]]:
    """Return one round's implants. The widest flaws choose first, and `idle` counts rounds with no room."""
    room = {flaw: max(result.scan.extent.voxels // one, 1) for flaw, one in _ROOM.items()}
    planned: list[tuple[Series, Implant]] = []
    for series in sorted(batch, key=lambda one: (-FLAWS.index(one.flaw), len(one.trials))):
        count = min(_MOST * least - len(series.trials), room[series.flaw], math.ceil(least / _ROUNDS))
        idle[series.zone, series.flaw] += bool(count)
        for size in series.sizes(count, rng).tolist():
            if implant := _placed(result, series, size, sites[series.zone], [one for _, one in planned], rng):
                planned.append((series, implant))
                room[series.flaw] -= 1
                idle[series.zone, series.flaw] = 0
    return planned


def _begun(result: Inspected, demands: Demands, flaw: str) -> Series:
    seen, voxel = result.coverage.sensitivity, float(result.scan.spacing.max())
    assert seen
    guess = seen.faintest if flaw == "cloud" else float(seen.widths(flaw)[0])
    largest = _LARGEST[flaw] * (1 if flaw == "cloud" else voxel)
    width = {"crack": CRACK_WIDTH * voxel, "cloud": demands.cloud_width}.get(flaw)
    return Series(demands.zone.name, flaw, demands.needs.get(flaw), min(guess, largest), largest, width)


def _placed(
    result: Inspected,
    series: Series,
    size: float,
    sites: Sites,
    others: list[Implant],
    rng: np.random.Generator,
) -> Implant | None:
    """Return an implant at a random site that has room for it, if there is one.

    As for a verdict, a crack must show in thin walls only if the rules state its opening.
    """
    voxel, width = result.scan.spacing.max(), series.width or size
    depth = {"pore": width / 2 + _SKIN * voxel, "crack": _SKIN * voxel, "cloud": 0.9 * width / 2}[series.flaw]
    if series.flaw == "crack" and not (series.need and series.need.is_stated):
        depth = min(_THICK * voxel, sites.depths.max(initial=depth))
    free = sites.voxels[sites.depths >= depth]
    for site in free[rng.integers(len(free), size=100)] if len(free) else ():
        gaps = (np.linalg.norm((site - one.site) * result.scan.spacing) - one.width / 2 for one in others)
        if min(gaps, default=np.inf) > width / 2 + _APART * voxel:
            return Implant.drawn(result.scan, series.flaw, size, width, site, rng)
    return None


def _is_called_alone(call: dict, untouched: Inspected, others: Candidates) -> bool:
    """Return whether a call would stand with no other implant beside it, among the scan's own candidates.

    An inspection believes a faint flaw more readily when it finds many, which would flatter the curve.
    """
    if call["score"] is None:  # the comparison with the nominal shape made it
        return True
    is_alike = (others.table["peak_low"].to_numpy() < SKIN_SHARE) == (call["peak_low"] < SKIN_SHARE)
    scores = np.r_[others.scores[is_alike], call["score"]]
    return bool(
        untouched.model.calibration.calls.for_scan(scores.round(2), others.voxels)(scores)[-1] >= CALL
    )


def _trial(implant: Implant, call: dict | None, result: Inspected) -> dict:
    """A rule reads the diameter of a pore or a crack, and the void in a cloud."""
    trial = {"size": implant.size, "found": bool(call), "kind": call and call["kind"], "error": None}
    if call and implant.flaw == "cloud":
        trial["error"] = call["volume"] / float(implant.voids.sum() * result.scan.spacing.prod()) - 1
    elif call:
        trial["error"] = call["diameter"] / implant.width - 1
    return trial
