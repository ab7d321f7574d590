"""A rule and its check in words, for the verdict's reasons, the report, the PDF and the workbench.

A `check` is an entry of `rules` in a result's summary.

>>> requirement({"rule": "max_diameter", "limit": "0.4 mm"})
'No defect may be more than 0.4 mm across.'
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath

from flawlight.volumes.verdicts.outcomes import Breach, Check, Point
from flawlight.wording import Entry, Numbers, count, listed

_WHOLE_PART = "whole part"
_EFFECTS = ("leak", "blockage", "cut", "layer shift")
_WITH_ARTICLE = {"pore": "a pore", "crack": "a crack", "inclusion": "an inclusion", "cloud": "a cloud"}
_WITH_ARTICLE |= {effect: f"a {effect}" for effect in _EFFECTS}

# What each rule asks for, and how its figure is told.
_RULES = {
    "max_diameter": (
        "No defect may be more than {limit} across",
        "The largest void or inclusion is {} across",
    ),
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
    "max_count": ("The number of defects may be at most {limit}", "The count of voids and inclusions is {}"),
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
    "shape": ("No fault of shape is allowed, unless a tolerance covers it", "The worst deviates by {}"),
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

# How a figure is told under a setting that makes it another than the whole scan's of that name.
_NARROWED = {
    ("max_diameter", "merge_within"): "The largest, taken with its near neighbours, is {} across",
    ("max_porosity", "ignore_below"): "Those that are large enough to count fill {}",
    ("max_count", "ignore_below"): "The count of voids and inclusions that are large enough is {}",
    ("max_count", "count_above"): "The count of voids and inclusions that are large enough is {}",
    ("max_count", "merge_within"): "The count, with near neighbours taken as one, is {}",
}
_KEYS = {
    "max_sqrt_area": "limit on √area",
    "min_wall": "least wall thickness",
    "min_surface_distance": "least depth below the surface",
    "forbidden": "forbidden kinds",
    "window": "window for local porosity",
    "ignore_below": "size below which defects are left out",
    "count_above": "size above which defects are counted",
    "merge_within": "distance within which defects are joined",
    "crack_opening": "tightest crack that must show",
    "part": "part's name",
    "at": "point",
    "to": "far end of the distance",
}


def key_words(key: str) -> str:
    """Return a `key` of a rules file in plain words, such as "limit on diameter"."""
    return _KEYS.get(key) or key.replace("max_", "limit on ").replace("min_", "least ").replace("_", " ")


def kinds_listed(kinds: Sequence[str], last: str = "and") -> str:
    """Return some `kinds` or effects as a list in a sentence, such as "a crack or lack of fusion"."""
    return kind_words(listed([_WITH_ARTICLE.get(one, one) for one in kinds], last))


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


def finding(check: Check, numbers: Numbers) -> str:
    """Return a sentence on what a check measured, which defects are to blame, and what is in doubt."""
    if check.ruled:
        return (
            f"{finding(replace(check, ruled=None), numbers)} An inspector has ruled that it is {check.ruled}."
        )
    if not check.is_measured:
        return f"That could not be measured: {check.doubt}."
    found = _with_breach(check, check.breach, numbers) if check.breach else _measured(check, numbers)
    if "feature" in check.settings:
        found += f" ({numbers.length(check.low)} to {numbers.size(check.high)})"
        found += ", which is too near the limit to tell" * (check.outcome == "review" and not check.doubt)
    if not check.doubt:
        return f"{found}."
    return f"{found}. However, {check.doubt}." if check.breach else f"{found}, but {check.doubt}."


def _measured(check: Check, numbers: Numbers) -> str:
    rule, value = check.rule, check.value
    if value is None or (rule == "forbidden" and not value):
        none = "None that counts" if "ignore_below" in check.settings else "None"
        return "None was found where no tolerance applies" if rule == "shape" else f"{none} was found"
    amount = count(int(value), "such defect") if rule == "forbidden" else numbers.measured(value, check.unit)
    narrowed = (_NARROWED.get((rule, setting)) for setting in check.settings)
    return next(filter(None, narrowed), _RULES[rule][1]).format(amount)


def _with_breach(check: Check, breach: Breach, numbers: Numbers) -> str:
    measured = _measured(check, numbers)
    cause = f" around {_place(breach.place, numbers)}" if breach.place else ""
    if breach.kind:
        cause += f", namely {kinds_listed(breach.kind.split(', '))}"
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


def _place(point: Point, numbers: Numbers) -> str:
    """Return a (z, y, x) place with ordinary spaces, so that a terminal prints it as it is."""
    z, y, x = map(numbers.place, point)
    return f"x {x}, y {y}, z {z}"


def _culprits(breach: Breach, numbers: Numbers) -> str:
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
