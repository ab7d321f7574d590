"""Each photograph's verdict.

A rule is read leniently, with only the sure flaws at their least sizes, and harshly, with every flaw at its
most. It rejects if even the lenient reading breaks it, and asks for review if only the harsh one does.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from flawlight.lots.evidence import Evidence, Shot, Spot
from flawlight.lots.zones import Overlap, Placing, pixels
from flawlight.volumes.verdicts.outcomes import Outcome
from flawlight.volumes.verdicts.rules import Limits, Rules
from flawlight.wording import SEVERITY, count, figure

_NEAR = "Its score is near the threshold."


class Finding(NamedTuple):
    """An image's `verdict`, and the `reason` for any that does not accept."""

    verdict: Outcome
    reason: str = ""


@dataclass(frozen=True)
class _Suspect:
    """A flaw as the rules see it. With no `spot`, it is whatever makes a whole image differ."""

    spot: Spot | None
    is_sure: bool

    def ends(self, rule: str = "max_diameter") -> tuple[float, float]:
        """Return the least and the most that its size may be, as a `rule` measures it."""
        if not (spot := self.spot):
            return 0, math.inf
        if rule == "max_diameter":
            return spot.shortest, spot.longest
        share = 2 * math.sqrt(spot.area / math.pi) / spot.length
        return share * spot.shortest * spot.measured, share * spot.longest


def findings(evidence: Evidence, rules: Rules | None, placing: Placing) -> list[Finding]:
    """Return the finding for each image in some `evidence`. With no `rules`, any flaw rejects.

    The `placing` is that of its flaws among the rules' zones.
    """
    low, high = evidence.facts["review_band"]
    clean, found = _clean(evidence, rules), []
    for row, score in enumerate(evidence.calls["score"]):
        if score is None or row in evidence.doubts:
            found.append(Finding("review", evidence.doubts.get(row, "It could not be read.")))
        elif row in placing.misfits:
            found.append(Finding("review", placing.misfits[row]))
        elif score <= low:
            found.append(clean)
        elif not rules:
            clearly = Finding("reject", "It differs clearly from the sound images.")
            found.append(clearly if score > high else Finding("review", _NEAR))
        else:
            own = {name: rows[row] for name, rows in placing.overlaps.items()}
            each = _by_rule(evidence.shots[row], score > high, rules, own, evidence.pixel_size)
            found.append(min((*each, clean), key=lambda one: SEVERITY.index(one.verdict)))
    return found


def length_words(length: float, pixel_size: float | None) -> str:
    """Return a `length` in pixels with its unit, which is millimetres if the size of a pixel is known."""
    return f"{figure(length * pixel_size)} mm" if pixel_size else f"{length:.0f} pixels"


def spot_words(spot: Spot, pixel_size: float | None) -> str:
    """Return a phrase for a `spot`'s place and length."""
    length = length_words(spot.length, pixel_size)
    size = ("at least " * math.isinf(spot.longest) + f"{length} long") if spot.measured else "not measured"
    return f"at x {spot.x:.0f}, y {spot.y:.0f}, {size}"


def _clean(evidence: Evidence, rules: Rules | None) -> Finding:
    """Return the finding for an image in which nothing was seen, which proves no limit finer than sight."""
    every: list[Limits] = [rules, *rules.zones.values()] if rules else []
    for limits in every:
        for limit in (limits.max_diameter, limits.max_equivalent_diameter, limits.count_above):
            if limit and 0 < pixels(limit, evidence.pixel_size) < evidence.missed:
                missed = length_words(evidence.missed, evidence.pixel_size)
                return Finding(
                    "review",
                    f"The limit of {limit.text} is finer than the model sees: it missed implanted spots "
                    f"{missed} across. Crop the images, or fit with a larger size.",
                )
    return Finding("accept")


def _by_rule(
    shot: Shot, is_sure: bool, rules: Rules, overlaps: dict[str, list[Overlap]], size: float | None
) -> Iterator[Finding]:
    suspects = {at: _Suspect(spot, spot.is_sure) for at, spot in enumerate(shot.spots)}
    for name in (name for name, zone in rules.zones.items() if zone.ignore):
        for at, overlap in enumerate(overlaps[name]):
            if overlap == Overlap.ALL:
                suspects.pop(at, None)
            elif overlap == Overlap.MOST and at in suspects:
                suspects[at] = replace(suspects[at], is_sure=False)
    whole = [_Suspect(None, is_sure and not any(one.is_sure for one in shot.spots))] * shot.is_whole
    yield from _breaches(rules, rules, [*suspects.values(), *whole], "", size)
    for name, zone in rules.zones.items():
        inside = [
            # Heat spreads beyond a flaw, so its edge may be all that is in the zone.
            replace(
                one, is_sure=one.is_sure and (shot.spots[at].measured or overlaps[name][at] == Overlap.ALL)
            )
            for at, one in suspects.items()
            if overlaps[name][at]
        ]
        inside += [_Suspect(None, False)] * shot.is_whole
        yield from _breaches(zone, rules, inside, f" in zone “{name}”", size)


def _breaches(
    limits: Limits, rules: Rules, suspects: list[_Suspect], where: str, size: float | None
) -> Iterator[Finding]:
    for rule in limits.names:
        is_count, limit = rule == "max_count", getattr(limits, rule)
        floors = limits.ignore_below or rules.ignore_below, limits.count_above if is_count else None
        floor = max((pixels(one, size) for one in floors if one), default=-1)
        readings = []
        for is_harsh in (False, True):
            seen = [one for one in suspects if (is_harsh or one.is_sure) and one.ends()[is_harsh] > floor]
            if is_count:
                # What was not measured whole may be several flaws.
                is_open = is_harsh and any(math.isinf(one.ends()[1]) for one in seen)
                readings.append(seen if len(seen) > limit or is_open else [])
            else:
                readings.append([one for one in seen if one.ends(rule)[is_harsh] > pixels(limit, size)])
        if blamed := readings[0] or readings[1]:
            worst = max(blamed, key=lambda one: (one.is_sure, bool(one.spot), one.ends()[1]))
            text = f"{count(limit, 'flaw')}" if is_count else limit.text
            yield _breach(bool(readings[0]), worst, len(blamed) if is_count else 1, text + where, size)


def _breach(is_certain: bool, worst: _Suspect, number: int, limit: str, size: float | None) -> Finding:
    if not worst.spot:
        start = "It differs from the sound images as a whole"
    else:
        many = f"{number} flaws, with the worst" if number > 1 else "a flaw"
        start = f"It {'has' if worst.is_sure else 'may have'} {many} {spot_words(worst.spot, size)}"
    return Finding(
        "reject" if is_certain else "review",
        f"{start}, which {'breaks' if is_certain else 'may break'} the limit of {limit}.",
    )
