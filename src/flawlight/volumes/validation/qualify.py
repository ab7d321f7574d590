"""The figures of a qualification, and whether the scans can support the rules."""

from collections import Counter
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

import numpy as np
from scipy.special import betaincinv, gammaincinv

from flawlight.volumes.inspected import Inspected
from flawlight.volumes.sensitivity.limits import Sensitivity
from flawlight.volumes.validation.campaign import Series
from flawlight.volumes.validation.needs import remedy, untried
from flawlight.volumes.verdicts.outcomes import HIDDEN
from flawlight.volumes.verdicts.words import scoped_requirement
from flawlight.wording import Numbers, count, listed

FORMAT_VERSION = 1

_FEWEST = 5  # calls, from which a bias is given
_RIGHT = {"pore": ("pore",), "crack": ("crack", "lack of fusion"), "cloud": ("cloud",)}
_WORDS = {"pore": "pores {} across", "crack": "cracks that are open by {}", "cloud": "clouds with {} of void"}


def figures_of(
    results: Sequence[Inspected], every: Sequence[Series], repeats: Sequence[Inspected]
) -> dict[str, Any]:
    """Return the measured part of `qualification.json`.

    Args:
        results: The inspections of the sound parts.
        every: The trials of implants in them.
        repeats: The inspections of one part that was scanned several times, if there is one.
    """
    first, detection = results[0], [_detection(one) for one in every]
    numbers, qualities = Numbers.for_voxels(first.scan.volume.spacing), [one.quality for one in results]
    quality = {
        key: float(np.median([one[key] for one in qualities if one])) if any(qualities) else None
        for key in ("contrast_to_noise", "noise_percent", "blur", "mtf50")
    }
    failed = [(series, one) for series, one in zip(every, detection, strict=True) if one["is_met"] is False]
    reasons = [_shortfall(one, numbers) for _, one in failed] + _objections(results)
    assert first.coverage.sensitivity and first.placed
    return {
        "format_version": FORMAT_VERSION,
        "supported": not reasons,
        "reasons": reasons,
        "would_support": _remedies(failed, first.coverage.sensitivity, quality["noise_percent"]),
        "untried": untried(first.placed.rules)
        + [
            f"max_local_porosity in “{one.zone}”, which has no room for a cloud"
            for one in every
            if one.flaw == "cloud" and one.need and not one.trials
        ],
        "unit": "mm" if first.scan.volume.spacing else "voxel",
        "spacing": first.scan.volume.spacing and first.scan.spacing.tolist(),
        "scan_quality": quality,
        "detection": detection,
        "false_calls": _false_calls(results),
        "repeatability": _repeatability(repeats) if repeats else None,
        "scans": [_scan(one) for one in results],
    }


def _detection(series: Series) -> dict[str, Any]:
    curve, need = series.curve(), series.need
    a90, bound = (curve.size_at(0.9), curve.bound(0.9)) if curve else (None, None)
    if a90 and a90 > max(one["size"] for one in series.trials):  # the curve may never get there
        a90 = bound = None
    sized = [one for one in series.trials if one["found"] and one["size"] >= (a90 or 0)]
    errors = 100 * np.array([one["error"] for one in sized])
    is_met = bool(bound and bound <= need.size) if need else None
    return {
        "zone": series.zone,
        "flaw": series.flaw,
        "source": "implants",
        "width": series.width,
        "a50": curve and curve.size_at(0.5),
        "a90": a90,
        "a90_95": bound,
        "limit": need and need.size,
        "rule": need and need.rule,
        "is_stated": need and need.is_stated,
        # Thin walls have no room for a cloud however well they are scanned, so that is only `untried`.
        "is_met": None if series.flaw == "cloud" and not series.trials else is_met,
        "sizing": {
            "calls": len(sized),
            "bias_percent": float(errors.mean()),
            "scatter_percent": float(errors.std(ddof=1)),
            "worst_percent": float(errors[np.abs(errors).argmax()]),
            "named_share": float(np.mean([one["kind"] in _RIGHT[series.flaw] for one in sized])),
        }
        if len(sized) >= _FEWEST
        else None,
        "trials": series.trials,
    }


def _shortfall(entry: dict[str, Any], numbers: Numbers) -> str:
    unit, words = "%" if entry["flaw"] == "cloud" else "length", _WORDS[entry["flaw"]]
    place = "The whole part" if entry["zone"] == "whole part" else f"The zone “{entry['zone']}”"
    hits, trials = sum(one["found"] for one in entry["trials"]), len(entry["trials"])
    if entry["a90_95"]:
        cause = f"they are reliably found only from {numbers.measured(entry['a90_95'], unit)}"
        if entry["a90"] <= entry["limit"]:
            cause += ". Only the 95 % bound misses the limit, so more trials may do"
    elif trials:
        cause = f"no size was shown to be found reliably: {hits} of {count(trials, 'implant')} were found"
    else:
        cause = "the scans show no material in it that has room for one"
    return f"{place} needs {words.format(numbers.measured(entry['limit'], unit))} to be found, but {cause}."


def _objections(results: Sequence[Inspected]) -> list[str]:
    """Return what the sound parts' own inspections have against the job."""
    reasons, judged = [], [(PurePath(one.scan.volume.name).name, one) for one in results]
    unsettled: dict[str, list[str]] = {}
    for name, one in judged:
        assert one.judgement
        if one.model.differences:
            reasons.append(
                f"{name} is unlike the model's reference scans: {'; '.join(one.model.differences)}."
            )
        for check in (check for check in one.judgement.checks if check.outcome == "reject"):
            reasons.append(f"{name} was given as sound, but is rejected. {scoped_requirement(vars(check))}")
        # Implants are pooled over a zone and over the scans, so they can hide one thin wall or one bad scan.
        for check in (check for check in one.judgement.checks if check.doubt not in ("", HIDDEN)):
            unsettled.setdefault(check.doubt, []).append(name)
    reasons += [
        f"A rule cannot be settled in {listed(list(dict.fromkeys(names)))}, by the verdict's own estimate: "
        f"{doubt}."
        for doubt, names in unsettled.items()
    ]
    held = [one.judgement for one in results if one.judgement and one.judgement.outcome == "review"]
    # A real pore near its limit may send one part to review, but not every other one.
    if not unsettled and 2 * len(held) >= len(results):
        usual = Counter(reason for one in held for reason in one.reasons).most_common(1)[0][0]
        reasons.append(f"Review is needed for {len(held)} of {count(len(results), 'sound part')}. {usual}")
    return reasons


def _remedies(
    failed: Sequence[tuple[Series, dict[str, Any]]], seen: Sensitivity, noise: float | None
) -> dict[str, float | None] | None:
    """Return the noise, and the voxel size, either of which would meet every need that is not met."""
    shares = [
        remedy(series.flaw, series.need, max(entry["a90_95"] or series.largest, series.need.size), seen)
        for series, entry in failed
        if series.need and not all(one["found"] for one in series.trials)
    ]
    if not shares:
        return None
    now = {"noise_percent": noise, "voxel_size": seen.voxel}
    return {
        key: value * min(filter(None, own)) if value and all(own) else None
        for (key, value), own in zip(now.items(), zip(*shares, strict=True), strict=True)
    }


def _false_calls(results: Sequence[Inspected]) -> dict[str, Any]:
    """A call that breaks no rule may be a real, harmless pore, so these are upper bounds."""
    calls = sum(len(one.found.defects) for one in results)
    verdicts = Counter(one.judgement.outcome for one in results if one.judgement)
    parts, refused = len(results), len(results) - verdicts["accept"]
    return {
        "source": "scans",
        "parts": parts,
        "calls": calls,
        "calls_per_part_95": float(gammaincinv(calls + 1, 0.95)) / parts,
        "verdicts": {name: verdicts[name] for name in ("accept", "review", "reject")},
        "not_accepted_share_95": float(betaincinv(refused + 1, parts - refused, 0.95))
        if parts > refused
        else 1.0,
    }


def _repeatability(repeats: Sequence[Inspected]) -> dict[str, Any]:
    by_rule: dict[tuple[str, str], list] = {}
    for check in (check for one in repeats if one.judgement for check in one.judgement.checks):
        by_rule.setdefault((check.zone, check.rule), []).append(check)
    rules = []
    for (zone, rule), checks in by_rule.items():
        values = [one.value for one in checks if one.value is not None]
        rules.append(
            {"zone": zone, "rule": rule, "requirement": scoped_requirement(vars(checks[0]))}
            | {"unit": checks[0].unit, "values": [one.value for one in checks]}
            | {"mean": float(np.mean(values)) if values else None}
            | {"standard_deviation": float(np.std(values, ddof=1)) if len(values) > 1 else None}
            | {"outcomes": [one.outcome for one in checks]}
        )
    return {"source": "scans", "scans": [_scan(one) for one in repeats], "rules": rules}


def _scan(result: Inspected) -> dict[str, Any]:
    name, defects = result.scan.volume.name, result.found.defects
    return {
        "scan": name,
        "scan_sha256": result.scan.checksum,
        "is_reference": PurePath(name).name in result.model.references.names,
        "verdict": result.judgement and result.judgement.outcome,
        "inspected_share": result.coverage.inspected_share,
        "calls": len(defects),
        "largest_diameter": defects["diameter"].max(),
        "noise_percent": result.quality and result.quality["noise_percent"],
        "blur": result.quality and result.quality["blur"],
    }
