"""A result in words, for the report, the PDF and the workbench. It is all made from the result's summary."""

from datetime import datetime
from pathlib import PurePath

from flawlight.report.rule_words import OF_SHAPE, kind_words
from flawlight.report.wording import Entry, Numbers, chance, count, figure, listed, moment, percent, share

FLAWS = {
    "pore": ("Smallest pore", "smallest_pore", "length", "a pore {} across"),
    "crack": ("Tightest crack", "tightest_crack", "length", "a crack that is open by {}"),
    "cloud": ("Faintest cloud", "faintest_cloud_percent", "%", "a cloud of fine pores with {} of void"),
}
"""The name of each map of sensitivity, its key in the summary, its unit, and its figure in words."""

_EFFECTS = {
    "leak": "It is a leak, which joins two spaces that the design keeps apart",
    "blockage": "It is a blockage, which closes or narrows a channel",
    "cut": "It is a cut, which parts a strut or a wall",
    "layer shift": "It is a layer shift: all that was built above this height lies to one side",
}
_SIGNED_FOR = {"part": "the part", "serial": "serial number"}


def scan_name(summary: Entry) -> str:
    """Return the scan's file name. A folder keeps its parent, since it is often just called "slices"."""
    path = PurePath(summary["scan"])
    return "/".join(path.parts[-1 if path.suffix else -2 :])


def title(summary: Entry) -> str:
    """Return the part's name in the rules, if it has one, and the scan's."""
    return ": ".join(filter(None, (summary["part"], scan_name(summary))))


def causes(summary: Entry) -> list[str]:
    """Return just the reasons that decide a verdict. What is merely in doubt does not reject a part."""
    failures = sum(check["outcome"] == "reject" for check in summary["rules"])
    return summary["reasons"][: failures or None]


def verdict_sentences(summary: Entry) -> list[str]:
    """Return what stands under the verdict."""
    if not summary["verdict"]:
        return ["No rules were given, so there is no verdict."]
    return summary["reasons"] or ["Every rule is met, even at the far end of each interval."]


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
    """Return who has signed the result as it stands, when, for which part, and with what remark."""
    return [
        f"Signed by {one['name']} on {moment(datetime.fromisoformat(one['time']))}"
        + f", at revision {one['revision']}"
        + "".join(f", for {noun} {one[key]}" for key, noun in _SIGNED_FOR.items() if one.get(key))
        + (f": {one['reason']}" if one["reason"] else ".")
        for one in summary["signatures"]
    ]


def key_figures(summary: Entry) -> list[tuple[str, str]]:
    """Return the few figures that describe a whole scan, each with its name."""
    numbers, (low, high) = Numbers.of(summary), summary["porosity_interval"] or (0, 0)
    figures = [(f"{summary['defects']:,}", "defect found" if summary["defects"] == 1 else "defects found")]
    if summary["defects"]:
        figures.append((numbers.size(summary["largest_diameter"]), "largest diameter"))
    interval = f" ({figure(low)} to {figure(high)})" if high else ""
    name = f"porosity{interval}" if summary["porosity_interval"] else "porosity could not be measured"
    figures.append((percent(summary["porosity_percent"]), name))
    if _has_coverage(summary):
        figures.append((share(summary["coverage"]["inspected_share"]), "of the material inspected"))
        figures.append(
            (numbers.size(summary["smallest_visible_diameter"]), "about the smallest visible void")
        )
    return figures


def _has_coverage(summary: Entry) -> bool:
    """Return whether a result is new enough to say what was not inspected."""
    return summary["format_version"] >= 3


def sensitivity_sentences(summary: Entry) -> list[str]:
    """Return the least that the scan would show in thick metal and in thin walls, if that is known."""
    if not (seen := summary.get("sensitivity")):
        return []

    def shown(figures: Entry) -> str:
        known = [
            words.format(Numbers.of(summary).measured(figures[key], unit))
            for _, key, unit, words in FLAWS.values()
            if figures[key] is not None
        ]
        unseen = [flaw for flaw, (_, key, *_) in FLAWS.items() if figures[key] is None]
        none = f"no {listed(unseen, 'or')}" if unseen else ""
        return ", but ".join(filter(None, (listed(known), none)))

    sentences = [f"In thick metal, this scan would show {shown(seen['thick'])}."]
    if thin := seen["thin_share"]:
        sentences.append(
            f"Thin walls are about {share(max(thin, 0.01))} of the map, and in nine tenths of them "
            f"it would show {shown(seen['thin'])}."
        )
    return [*sentences, "Anything smaller may be missed, and so may anything in what was not inspected."]


def kind_of(row: Entry) -> str:
    """Return what a row of `found.table` is taken for."""
    return "designed space" if row["excuse"] == "designed" and not row["called"] else row["kind"]


def defect_heading(row: Entry, number: int) -> str:
    """Return the number and the kind of a row of `found.table`, and its standing if it is no plain call."""
    standing = row["decision"] or ("" if row["called"] else "excused" if row["excuse"] else "doubtful")
    effect = f" ({row['effect']})" if row["effect"] and not row["excuse"] else ""
    return f"{number}. {kind_words(kind_of(row)).capitalize()}{effect}" + (
        f", {standing}" if standing else ""
    )


def defect_facts(row: Entry, numbers: Numbers) -> list[str]:
    """Return a few sentences about a row of `found.table`."""
    low, high = (numbers.length(row[f"diameter_{end}"]) for end in ("low", "high"))
    interval = "" if low == high else f" ({low} to {high})"
    nominal = "" if row["cad_x"] is None else f" ({numbers.point(row, 'cad_')} on the nominal shape)"
    facts = [f"It is {numbers.size(row['diameter'])} across{interval}, at {numbers.point(row)}{nominal}."]
    if row["effect"]:
        throat = f", with a throat of {numbers.size(row['throat'])}" if row["throat"] else ""
        facts.insert(0, f"{_EFFECTS[row['effect']]}{throat}.")
    if row["exposure"] == "opened by machining":
        facts.append("Machining will open it.")
    if row["deviation"] is not None:
        facts.append(f"It deviates by {numbers.size(row['deviation'], signed=True)}.")
    if row["kind"] == "cloud":
        facts.append(f"It holds {figure(row['volume'])} {numbers.cubic} of void.")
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
    if {*OF_SHAPE, "trapped powder"} & set(summary["kinds"]):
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
    """Return the SHA-256 of each input that has one, with its name.

    A file's is what `sha256sum` gives. Where the file is not known, it is that of what was read from it.
    """
    files, mesh = summary.get("files_sha256", {}), (summary["nominal"] or {}).get("sha256")
    sums = {
        "Scan's voxels": summary["scan_sha256"],
        "Model file": files.get("model"),
        "Model's contents": "model" not in files and summary["model"].get("sha256"),
        "Drawing file": files.get("drawing"),
        "Nominal shape's mesh": "drawing" not in files and mesh,
    }
    return [(name, value) for name, value in sums.items() if value]
