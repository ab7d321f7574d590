"""A rule and its check in words, for the verdict's reasons, the report, the PDF and the workbench.

A `check` is an entry of `rules` in a result's summary.

>>> requirement({"rule": "max_diameter", "limit": "0.4 mm"})
'No defect may be more than 0.4 mm across.'
"""

from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from flawlight.report.wording import Entry, Numbers, count, listed

if TYPE_CHECKING:
    from flawlight.volumes.verdicts.outcomes import Breach, Check, Point

OF_SHAPE = {"missing material", "extra material"}
"""The kinds that the rules of shape judge."""

_WHOLE_PART = "whole part"
_EFFECTS = ("leak", "blockage", "cut", "layer shift")
_WITH_ARTICLE = {"pore": "a pore", "crack": "a crack", "inclusion": "an inclusion", "cloud": "a cloud"}
_WITH_ARTICLE |= {effect: f"a {effect}" for effect in _EFFECTS}

# What each rule asks for, and how its figure is told.
_RULES = {
    "max_diameter": ("No defect may be more than {limit} across", "The largest is {} across"),
    "max_equivalent_diameter": (
        "No defect may have more volume than a ball {limit} across",
        "The largest has the volume of a ball {} across",
    ),
    "max_sqrt_area": ("No defect may have a √area above {limit}", "The greatest is {}"),
    "max_porosity": ("Voids may fill at most {limit} of the volume", "They fill {}"),
    "max_local_porosity": (
        "Voids may fill at most {limit} of any window",
        "They fill {} of the worst window",
    ),
    "max_count": ("The number of defects may be at most {limit}", "The count is {}"),
    "min_surface_distance": (
        "No defect may lie less than {limit} below the surface",
        "The shallowest lies {} below it",
    ),
    "forbidden": ("No {kinds} is allowed", "The scan shows {}"),
    "max_deviation": (
        "The surface may lie at most {limit} from its nominal shape",
        "The greatest deviation is {}",
    ),
    "min_wall": ("No wall may be thinner than {limit}", "The thinnest is {} thick"),
    "min_fatigue_limit": ("No defect may have a fatigue limit below {limit}", "The lowest is {}"),
    "max_stress_intensity": ("No defect may have a stress intensity above {limit}", "The greatest is {}"),
    "shape": ("No fault of shape is allowed, unless a tolerance covers it", "One deviates by {}"),
    "diameter": ("The diameter of “{feature}” must be {limit}", "It is {}"),
    "distance": ("The distance from “{feature}” to “{to}” must be {limit}", "It is {}"),
    "flatness": ("“{feature}” must be flat to within {limit}", "Its flatness is {}"),
    "roundness": ("“{feature}” must be round to within {limit}", "Its roundness is {}"),
    "position": (
        "“{feature}” must lie in a zone {limit} wide about its drawn place",
        "It needs a zone of {}",
    ),
}
_SETTINGS = {
    "window": "A window is a cube with a side of {}.",
    "count_above": "Only those more than {} across are counted.",
    "load_axis": "The area is that of its shadow along {}, the axis of the load.",
    "hardness": "The hardness is {}.",
    "stress_ratio": "The stress ratio is {}.",
    "stress_range": "The range of stress is {}, unless a zone has its own.",
    "merge_within": "Defects within {} of each other are judged as one.",
    "crack_opening": "The scan must be able to show a crack that is open by {}.",
    "ignore_below": "Defects under {} across are left out.",
}
_BOUNDS = {"depth": "within {} of the surface", "mask": "in the mask {}", "mesh": "inside the mesh {}"}

# What can set a rule's figure apart from the one that is given for the whole scan.
_CAUSES = {
    "ignore_below": "leaves out defects under {} across",
    "count_above": "counts only defects more than {} across",
    "merge_within": "joins defects within {} of each other",
}


def kind_words(kind: str) -> str:
    """Return a kind as a sentence names it."""
    return kind.replace("cloud", "cloud of fine pores")


def requirement(check: Entry) -> str:
    """Return what a check's rule asks for."""
    kinds = kind_words(listed(check["limit"].split(", "), "or"))
    return (
        _RULES[check["rule"]][0].format(**check.get("settings", {}), limit=check["limit"], kinds=kinds) + "."
    )


def conditions(check: Entry) -> list[str]:
    """Return a sentence for each setting that shapes a check's rule."""
    settings = check["settings"]
    sentences = [text.format(settings[name]) for name, text in _SETTINGS.items() if name in settings]
    if check["rule"] == "forbidden" and "ignore_below" in settings:
        sentences.append("A defect counts however small it is if an inspector has vouched for its kind.")
        if set(check["limit"].split(", ")) & set(_EFFECTS):
            sentences.append(f"So does {listed([f'a {one}' for one in _EFFECTS], 'or')}.")
    return sentences


def scope(check: Entry) -> str:
    """Return the name of the part and the zone that a check covers."""
    if check["zone"] == _WHOLE_PART:
        return f"Part {check['part']}" if check["part"] else "Whole part"
    return f"Part {check['part']}, zone “{check['zone']}”" if check["part"] else f"Zone “{check['zone']}”"


def scoped_requirement(check: Entry) -> str:
    """Return what a check's rule asks for, after its part and its zone unless it covers everything."""
    return requirement(check) if scope(check) == "Whole part" else f"{scope(check)}: {requirement(check)}"


def bounds(check: Entry) -> str:
    """Return where a check's zone lies, or nothing for the whole part."""
    settings = check["settings"]
    places = [f"from {axis} = {low} to {high}" for axis, (low, high) in settings.get("box", {}).items()]
    places += [
        text.format(settings[name] if name == "depth" else PurePath(settings[name]).name)
        for name, text in _BOUNDS.items()
        if name in settings
    ]
    if not places:
        return ""
    is_in_part = settings.get("frame", "part" if "mesh" in settings else "scan") == "part"
    frame = ", in the coordinates of the nominal shape" if is_in_part else ""
    return f"This is the material {listed(places)}{frame}."


def finding(check: "Check", numbers: Numbers) -> str:
    """Return a sentence on what a check measured, which defects are to blame, and what is in doubt."""
    if not check.is_measured:
        return f"That could not be measured: {check.doubt}."
    found = _with_breach(check, check.breach, numbers) if check.breach else _measured(check, numbers)
    if "feature" in check.settings:
        found += f" ({numbers.length(check.low)} to {numbers.size(check.high)})"
        found += ", which is too near the limit to tell" * (check.outcome == "review" and not check.doubt)
    if not check.doubt:
        return f"{found}."
    return f"{found}. However, {check.doubt}." if check.breach else f"{found}, but {check.doubt}."


def _measured(check: "Check", numbers: Numbers) -> str:
    rule, value = check.rule, check.value
    if value is None or (rule == "forbidden" and not value):
        none = "None that counts" if "ignore_below" in check.settings else "None"
        return f"{'No such fault' if rule == 'shape' else none} was found"
    amount = count(int(value), "such defect") if rule == "forbidden" else numbers.measured(value, check.unit)
    return _RULES[rule][1].format(amount)


def _with_breach(check: "Check", breach: "Breach", numbers: Numbers) -> str:
    measured = _measured(check, numbers)
    cause = f" around {_place(breach.place, numbers)}" if breach.place else ""
    if breach.kind:
        kinds = [_WITH_ARTICLE.get(one, one) for one in breach.kind.split(", ")]
        cause += f" because of {kind_words(listed(kinds))}"
    if breach.culprits:
        cause += f" ({_culprits(breach, numbers)})"
    if breach.standing == "certain":
        return measured + cause
    if breach.standing == "possible":
        harsh = numbers.measured(breach.harsh, check.unit)
        possible = f"{harsh} is possible" if check.unit else f"there may be {harsh}"
        measured = "None is certain" if check.rule == "forbidden" else measured
        return f"{measured}, but {possible}{cause}"
    if breach.lenient is None:
        return f"{measured}{cause}, but the call is uncertain and may not be real"
    lenient = numbers.measured(breach.lenient, check.unit)
    return f"{measured}{cause}, but that is uncertain, and the true figure may be {lenient}"


def _place(point: "Point", numbers: Numbers) -> str:
    """Return a (z, y, x) place with ordinary spaces, so that a terminal prints it as it is."""
    z, y, x = map(numbers.place, point)
    return f"x {x}, y {y}, z {z}"


def _culprits(breach: "Breach", numbers: Numbers) -> str:
    """Return a list such as "defects 1, 2+3 and 4 more", in which 2 and 3 are judged as one."""
    ids = ["+".join(map(str, one.ids)) for one in breach.culprits]
    more = f" and {breach.unnamed:,} more" if breach.unnamed else ""
    if len(ids) > 1 and all(ids):
        return f"defects {', '.join(ids)}{more}"
    names = (
        f"defect {own}" if own else f"an uncalled candidate at {_place(one.place, numbers)}"
        for own, one in zip(ids, breach.culprits, strict=True)
    )
    return "; ".join(names) + more


def difference(check: Entry, summary: Entry) -> str:
    """Return why a check's figure is not the one that is given for the whole scan, if it is not."""
    rule, kinds, settings = check["rule"], summary["kinds"] | summary.get("effects", {}), check["settings"]
    overall = {
        "max_porosity": ("porosity", summary["porosity_percent"]),
        "max_diameter": ("largest diameter", summary["largest_diameter"]),
        "max_count": ("number of defects", summary["defects"]),
        "forbidden": ("number of such defects", sum(kinds.get(one, 0) for one in check["limit"].split(", "))),
    }
    name, value = overall.get(rule, ("", check["value"]))
    own, whole = (Numbers.of(summary).measured(one, check["unit"]) for one in (check["value"], value))
    why = [text.format(settings[setting]) for setting, text in _CAUSES.items() if setting in settings]
    if scope(check) != "Whole part":
        why.insert(0, f"covers only this {'part' if check['zone'] == _WHOLE_PART else 'zone'}")
    if rule in ("max_diameter", "max_count") and OF_SHAPE & set(kinds):
        why.append("leaves missing and extra material to the rules of shape")
    if rule == "max_diameter" and "cloud" in kinds:
        why.append("leaves clouds of fine pores to the rules of porosity")
    return (
        f"The whole scan's {name} is {whole}, but this rule {listed(why)}."
        if why and value is not None and own != whole
        else ""
    )


def rule_table(summary: Entry) -> list[dict[str, Any]]:
    """Return the checks in words, zone by zone. Those of features have a table of their own.

    Returns:
        For each zone its `scope`, its `notes` (its bounds and the settings that all its rules share) and its
        `checks`. Each of those is a row of the summary's `rules`, and has a `requirement`, `conditions`, a
        `range` and a `difference` too.
    """
    numbers = Numbers.of(summary)
    zones: dict[str, list[Entry]] = {}
    for check in summary["rules"]:
        if "feature" not in check["settings"]:
            zones.setdefault(scope(check), []).append(check)
    table = []
    for name, checks in zones.items():
        own = [conditions(check) for check in checks]
        shared = [one for one in own[0] if len(checks) > 1 and all(one in others for others in own)]
        rows = [
            {
                **check,
                "requirement": requirement(check),
                "conditions": [one for one in sentences if one not in shared],
                "range": _range(check, numbers),
                "difference": difference(check, summary),
            }
            for check, sentences in zip(checks, own, strict=True)
        ]
        table.append(
            {"scope": name, "notes": list(filter(None, [bounds(checks[0]), *shared])), "checks": rows}
        )
    return table


def _range(check: Entry, numbers: Numbers) -> str:
    low, high = (numbers.measured(check[end], check["unit"]) for end in ("low", "high"))
    return "" if low == high else f"The possible range is {low} to {high}."
