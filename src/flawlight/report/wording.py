"""The words and the number formats that the report, the PDF and the workbench share.

Everything here is made from a result's `summary`, in which each row of `rules` is a check.

>>> check = {"rule": "max_diameter", "limit": "0.4 mm", "zone": "whole part", "part": None, "unit": "mm"}
>>> check |= {"outcome": "reject", "value": 0.8381, "low": 0.81, "high": 0.87}
>>> check |= {"reason": "0.838 mm, from defect 1, defect 4"}
>>> requirement(check)
'No defect may be more than 0.4 mm across.'
>>> finding(check, Numbers("mm", 0.05))
'The largest is 0.838 mm across (defects 1, 4).'
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import PurePath
from typing import Any, Self

Entry = Mapping[str, Any]

BLANK = "–"
"""Stands for a figure that does not exist."""

SEVERITY = ("error", "reject", "review", "accept")
"""The outcomes, worst first."""

SIGNS = {"accept": "✓", "reject": "✕", "review": "?", "error": "!"}

_WHOLE_PART = "whole part"
_OF_SHAPE = {"missing material", "extra material"}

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
    "shape": ("No fault of shape is allowed, unless a tolerance covers it", "One deviates by {}"),
}
_SETTINGS = {
    "window": "A window is a cube with a side of {}.",
    "count_above": "Only those more than {} across are counted.",
    "load_axis": "The area is that of its shadow along {}, the axis of the load.",
    "merge_within": "Defects within {} of each other are judged as one.",
    "ignore_below": "Defects under {} across are left out.",
}
_BOUNDS = {"depth": "within {} of the surface", "mask": "in the mask {}", "mesh": "inside the mesh {}"}

# What can set a rule's figure apart from the one that is given for the whole scan.
_CAUSES = {
    "ignore_below": "leaves out defects under {} across",
    "count_above": "counts only defects more than {} across",
    "merge_within": "joins defects within {} of each other",
}

# A check's `reason` starts with a figure if some reading of the defects breaks the rule.
_BREACH = re.compile(
    r"(nothing|\d).*?(?P<place> (around x|of \w+ (material|powder)).*?)?( is possible)?"
    r"(, from (?P<blamed>.*?))?(?P<uncertain>; but that is uncertain.*)?"
)


@dataclass(frozen=True)
class Numbers:
    """Writes places to the voxel, and lengths to a tenth of a voxel or to the micrometre, if that is finer.

    >>> numbers = Numbers("mm", 0.02)
    >>> numbers.place(-210.137), numbers.size(0.41234), numbers.length(None)
    ('-210.14', '0.412 mm', '–')
    """

    unit: str
    """mm, or voxels if their size is unknown."""
    voxel: float
    """The shortest side of a voxel, in that unit."""

    @classmethod
    def of(cls, summary: Entry) -> Self:
        """Return the formats that suit a result's voxel size."""
        return cls("mm", min(summary["spacing"])) if summary["spacing"] else cls("voxels", 1)

    @property
    def cubic(self) -> str:
        """The unit of volumes."""
        return "mm³" if self.unit == "mm" else "voxels"

    @property
    def digits(self) -> int:
        """The decimals that tell one voxel's place from the next."""
        return max(-math.floor(math.log10(self.voxel) + 1e-6), 0)

    def place(self, value: float | None) -> str:
        """Return a coordinate to the voxel, without its unit."""
        return BLANK if value is None else f"{value:z.{self.digits}f}"

    def point(self, row: Entry, prefix: str = "") -> str:
        """Return the place in a row's x, y and z, or in its columns with a `prefix` such as "cad_"."""
        return ", ".join(f"{axis}\xa0{self.place(row[prefix + axis])}" for axis in "xyz")

    def length(self, value: float | None, signed: bool = False) -> str:
        """Return a length without its unit. One that is `signed` shows a plus sign too."""
        digits = max(self.digits + 1, 3 * (self.unit == "mm"))
        return BLANK if value is None else f"{value:{'+' if signed else ''}z.{digits}f}"

    def size(self, value: float | None, signed: bool = False) -> str:
        """Return a length with its unit."""
        return BLANK if value is None else f"{self.length(value, signed)} {self.unit}"

    def measured(self, value: float | None, unit: str) -> str:
        """Return a check's figure, whose unit is a length, a percentage, or none for a count."""
        if value is None:
            return BLANK
        return percent(value) if unit == "%" else self.size(value) if unit else f"{value:,.0f}"


def figure(value: float | None) -> str:
    """Return a number to three significant digits, or whole if it is larger, and never with an exponent."""
    if value is None:
        return BLANK
    digits = max(2 - math.floor(math.log10(abs(value))), 0) if value else 0
    return f"{value:,.{digits}f}"


def percent(value: float | None) -> str:
    """Return a percentage with its sign."""
    return BLANK if value is None else f"{figure(value)} %"


def chance(probability: float) -> str:
    """Return a probability as a percentage, which never claims certainty."""
    return f"{min(100 * probability, 99.9):.1f} %"


def share(fraction: float) -> str:
    """Return a share of the material as a percentage, rounded down so that it never claims too much."""
    return f"{int(100 * fraction)} %"


def count(number: int, noun: str) -> str:
    """Return a `number` with its `noun`, which takes an s unless the number is 1."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def moment(time: datetime) -> str:
    """Return a time to the minute, in UTC."""
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def listed(items: Sequence[str], last: str = "and") -> str:
    """Return words as a list in a sentence.

    >>> listed(["pore", "crack", "inclusion"], "or")
    'pore, crack or inclusion'
    """
    return f" {last} ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def scan_name(summary: Entry) -> str:
    """Return the scan's file name. A folder keeps its parent, since it is often just called "slices"."""
    path = PurePath(summary["scan"])
    return "/".join(path.parts[-1 if path.suffix else -2 :])


def title(summary: Entry) -> str:
    """Return the part's name in the rules, if it has one, and the scan's."""
    return ": ".join(filter(None, (summary["part"], scan_name(summary))))


def requirement(check: Entry) -> str:
    """Return what a check's rule asks for."""
    kinds = listed(check["limit"].split(", "), "or")
    return _RULES[check["rule"]][0].format(limit=check["limit"], kinds=kinds) + "."


def conditions(check: Entry) -> list[str]:
    """Return a sentence for each setting that shapes a check's rule."""
    settings = check["settings"]
    sentences = [text.format(settings[name]) for name, text in _SETTINGS.items() if name in settings]
    if check["rule"] == "forbidden" and "ignore_below" in settings:
        sentences.append("One that an inspector has vouched for counts, however small it is.")
    return sentences


def scope(check: Entry) -> str:
    """Return the name of the part and the zone that a check covers."""
    if check["zone"] == _WHOLE_PART:
        return f"Part {check['part']}" if check["part"] else "Whole part"
    return f"Part {check['part']}, zone “{check['zone']}”" if check["part"] else f"Zone “{check['zone']}”"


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


def finding(check: Entry, numbers: Numbers) -> str:
    """Return what a check measured, which defects are to blame, and what is in doubt."""
    rule, reason, value = check["rule"], check["reason"], check["value"]
    breach = _BREACH.fullmatch(reason)
    if value is None and rule in ("max_deviation", "min_wall") and not breach:
        return f"That could not be measured: {reason}."
    if value is None or (rule == "forbidden" and not value):
        none = "None that counts" if "ignore_below" in check["settings"] else "None"
        measured = f"{'No such fault' if rule == 'shape' else none} was found"
    else:
        amount = (
            count(value, "such defect") if rule == "forbidden" else numbers.measured(value, check["unit"])
        )
        measured = _RULES[rule][1].format(amount)
    if not breach:
        return f"{measured}, but {reason}." if reason else f"{measured}."
    place = (breach["place"] or "").replace(" of ", " because of ")
    blamed = f" ({_grouped(breach['blamed'])})" if breach["blamed"] else ""
    ends = ("high", "low") if rule.startswith("min") else ("low", "high")
    lenient, harsh = (numbers.measured(check[end], check["unit"]) for end in ends)
    if " was measured, but " in reason:
        possible = f"{harsh} is possible" if check["unit"] else f"there may be {harsh}"
        measured = "None is certain" if rule == "forbidden" and not value else measured
        return f"{measured}, but {possible}{place}{blamed}."
    if not breach["uncertain"]:
        return f"{measured}{place}{blamed}."
    if reason.endswith("may not be real"):
        return f"{measured}{place}{blamed}, but the call is uncertain and may not be real."
    return f"{measured}{place}{blamed}, but that is uncertain, and the true figure may be {lenient}."


def _grouped(blamed: str) -> str:
    """Return "defects 1, 2" for "defect 1, defect 2"."""
    if blamed.count("defect ") < 2 or "candidate" in blamed:
        return blamed
    return "defects " + blamed.replace("defect ", "")


def difference(check: Entry, summary: Entry) -> str:
    """Return why a check's figure is not the one that is given for the whole scan, if it is not."""
    rule, kinds, settings = check["rule"], summary["kinds"], check["settings"]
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
    if rule in ("max_diameter", "max_count") and _OF_SHAPE & set(kinds):
        why.append("leaves missing and extra material to the rules of shape")
    return f"The whole scan's {name} is {whole}, but this rule {listed(why)}." if why and own != whole else ""


def reasons(summary: Entry) -> list[str]:
    """Return the reasons for a verdict as plain sentences, with the certain failures first."""
    numbers, sentences = Numbers.of(summary), []
    checks = sorted(summary["rules"], key=lambda check: SEVERITY.index(check["outcome"]))
    for line in summary["reasons"]:
        if check := next((one for one in checks if _is_about(line, one)), None):
            checks.remove(check)
            where = "" if scope(check) == "Whole part" else f"{scope(check)}: "
            sentences.append(f"{where}{requirement(check)} {finding(check, numbers)}")
        else:
            sentences.append(line)
    return sentences


def _is_about(line: str, check: Entry) -> bool:
    return line.startswith(f"{check['rule']} = {check['limit']} in ") and line.endswith(
        f": {check['reason']}"
    )


def causes(summary: Entry) -> list[str]:
    """Return just the reasons that decide a verdict. What is merely in doubt does not reject a part."""
    failures = sum(check["outcome"] == "reject" for check in summary["rules"])
    return reasons(summary)[: failures or None]


def verdict_sentences(summary: Entry) -> list[str]:
    """Return what stands under the verdict."""
    if not summary["verdict"]:
        return ["No rules were given, so there is no verdict."]
    return reasons(summary) or ["Every rule is met, even at the far end of each interval."]


def verdict_notes(summary: Entry) -> list[str]:
    """Return what a verdict rests on, and what it does not cover."""
    notes = list(summary["notes"])
    if _has_coverage(summary):
        notes.insert(0, f"{share(summary['coverage']['inspected_share'])} of the material was inspected.")
    if decisions := summary["decisions"]:
        notes.append(
            f"This result follows {count(len(decisions), 'decision')} by an inspector, listed below."
        )
    if not summary["spacing"]:
        notes.append("The voxel size is unknown, so every length is in voxels.")
    return notes


def signature_sentences(summary: Entry) -> list[str]:
    """Return who has signed the result as it stands, when, and with what remark."""
    return [
        f"Signed by {one['name']} on {moment(datetime.fromisoformat(one['time']))}"
        + (f": {one['reason']}" if one["reason"] else ".")
        for one in summary["signatures"]
    ]


def rule_table(summary: Entry) -> list[dict[str, Any]]:
    """Return the checks in words, zone by zone.

    Returns:
        For each zone its `scope`, its `notes` (its bounds and the settings that all its rules share) and its
        `checks`. Each of those is a row of the summary's `rules`, and has a `requirement`, `conditions`, a
        `finding`, a `range` and a `difference` too.
    """
    numbers = Numbers.of(summary)
    zones: dict[str, list[Entry]] = {}
    for check in summary["rules"]:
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
                "finding": finding(check, numbers),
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


def key_figures(summary: Entry) -> list[tuple[str, str]]:
    """Return the few figures that describe a whole scan, each with its name."""
    numbers, (low, high) = Numbers.of(summary), summary["porosity_interval"]
    figures = [(f"{summary['defects']:,}", "defect found" if summary["defects"] == 1 else "defects found")]
    if summary["defects"]:
        figures.append((numbers.size(summary["largest_diameter"]), "largest diameter"))
    interval = f" ({figure(low)} to {figure(high)})" if high else ""
    figures.append((percent(summary["porosity_percent"]), f"porosity{interval}"))
    if _has_coverage(summary):
        figures.append((share(summary["coverage"]["inspected_share"]), "of the material inspected"))
        figures.append(
            (numbers.size(summary["smallest_visible_diameter"]), "about the smallest visible void")
        )
    return figures


def _has_coverage(summary: Entry) -> bool:
    """Return whether a result is new enough to say what was not inspected."""
    return summary["format_version"] >= 3


def defect_heading(row: Entry, number: int) -> str:
    """Return the number and the kind of a row of `found.table`, and its standing if it is no plain call."""
    standing = row["decision"] or ("" if row["called"] else "a faint candidate that was not called")
    return f"{number}. {row['kind'].capitalize()}" + (f", {standing}" if standing else "")


def defect_facts(row: Entry, numbers: Numbers) -> list[str]:
    """Return a few sentences about a row of `found.table`."""
    low, high = (numbers.length(row[f"diameter_{end}"]) for end in ("low", "high"))
    interval = "" if low == high else f" ({low} to {high})"
    nominal = "" if row["cad_x"] is None else f" ({numbers.point(row, 'cad_')} on the nominal shape)"
    facts = [f"It is {numbers.size(row['diameter'])} across{interval}, at {numbers.point(row)}{nominal}."]
    if row["deviation"] is not None:
        facts.append(f"It deviates by {numbers.size(row['deviation'], signed=True)}.")
    if not row["decision"]:
        facts.append(f"Its probability is {chance(row['probability'])}.")
    return facts


def shape_sentences(summary: Entry) -> list[str]:
    """Return what the part's shape was compared with, and how it differs."""
    numbers, nominal, surface = Numbers.of(summary), summary["nominal"], summary["surface"]
    source = f"the drawing {nominal['name']}"
    if nominal["source"] != "drawing":
        source = "the mean shape of the reference scans"
    least, greatest = (
        numbers.size(surface[f"{end}_deviation"], signed=True) for end in ("least", "greatest")
    )
    sentences = [
        f"The part was compared with {source}.",
        f"Its surface deviates by {least} to {greatest}, with a root mean square of "
        f"{numbers.size(surface['rms_deviation'])}. Above 0 there is too much material.",
    ]
    if {*_OF_SHAPE, "trapped powder"} & set(summary["kinds"]):
        sentences.append(
            "A defect's own deviation can be greater, since it is also measured from where the surface "
            "should have been."
        )
    return sentences


def scan_facts(summary: Entry) -> list[tuple[str, str]]:
    """Return what was scanned and what it was held against, each fact with its name."""
    voxels = " × ".join(map(str, summary["shape"])) + (", a box within the scan" if summary["roi"] else "")
    spacing = " × ".join(f"{step:g}" for step in summary["spacing"] or ())
    return [
        ("Scan", summary["scan"]),
        ("Voxels (z, y, x)", voxels),
        ("Voxel size", f"{spacing} mm" if spacing else "unknown"),
        *(_coverage_facts(summary) if _has_coverage(summary) else ()),
        ("Learnt from", ", ".join(summary["model"]["references"]) or "this scan"),
        ("Flawlight", summary["flawlight_version"]),
    ]


def _coverage_facts(summary: Entry) -> list[tuple[str, str]]:
    surface = "in view" if summary["air_in_view"] else "none in view: the whole scan counts as the part"
    surface = "from the mask that was given" if summary["masked"] else surface
    if summary["leaves_scan"]:
        surface += ". The part goes on beyond the scan, and only what the scan shows is judged."
    inspected, rest = (
        f"{figure(summary[f'{name}_volume'])} {Numbers.of(summary).cubic}"
        for name in ("inspected", "uninspected")
    )
    return [("Surface", surface), ("Inspected", f"{inspected}, which leaves {rest}")]


def checksums(summary: Entry) -> list[tuple[str, str]]:
    """Return the SHA-256 of each input that has one, with its name."""
    sums = {
        "Scan's voxels": summary["scan_sha256"],
        "Model": summary["model"].get("sha256"),
        "Nominal shape": (summary["nominal"] or {}).get("sha256"),
    }
    return [(name, value) for name, value in sums.items() if value]
