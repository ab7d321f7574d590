"""The document that says how a model was validated for one part, one scanner and one set of rules."""

import json
import os
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from flawlight.io.outputs import OutputFolder
from flawlight.report.blocks import Block, Cell, Section, prose, section, table
from flawlight.report.document import Document, file_name
from flawlight.report.plots import Plot
from flawlight.report.quality import GUIDE, LINE
from flawlight.stats.pod import Pod
from flawlight.wording import BLANK, Entry, Numbers, count, figure, isolated, listed, moment, percent, share

PDF, JSON = "qualification.pdf", "qualification.json"

_SIZES = {"pore": "diameter", "crack": "opening", "cloud": "porosity"}
_SIZED = {"pore": "diameter", "crack": "diameter", "cloud": "volume of void"}
_LIMIT = "#a83c00"
_GROUPS = 6  # of trials of like size, each of which is a point beside the curve


def qualification_folder(path: str | os.PathLike[str], force: bool) -> OutputFolder:
    """Return the output folder for a qualification at `path`. `force` lets it replace an earlier one."""
    return OutputFolder(Path(path), "qualification", (PDF, JSON), force)


@dataclass(frozen=True)
class Qualification:
    """What `VolumeDetector.qualify` returns."""

    summary: dict[str, Any]
    """What `qualification.json` holds."""

    @property
    def supported(self) -> bool:
        """Whether the scans can support the rules."""
        return self.summary["supported"]

    def conclusion(self) -> list[str]:
        """Return sentences that say whether the scans support the rules, and if not, why and what would."""
        summary = self.summary
        cautions = []
        if summary["untried"]:
            cautions.append(f"Not tested, and so not covered: {'; '.join(summary['untried'])}.")
        if learnt := [file_name(one["scan"]) for one in summary["scans"] if one["is_reference"]]:
            cautions.append(f"The model may have learnt from {listed(learnt)}, which flatters the figures.")
        if self.supported:
            return ["These scans can support these rules.", *cautions]
        ways, would = [], summary["would_support"] or {}
        if noise := would.get("noise_percent"):
            now = percent(summary["scan_quality"]["noise_percent"])
            ways.append(f"the noise lowered from {now} to about {noise:.2g} % of the contrast")
        if voxel := would.get("voxel_size"):
            size = f"about {voxel:.2g} mm" if summary["spacing"] else f"about {voxel:.2g} times the size"
            ways.append(f"voxels of {size} that are no noisier")
        advice = (
            f"The flaws should be found with {', or with '.join(ways)}. Fit and qualify again on such scans."
        )
        if not ways:
            advice = "Neither less noise nor smaller voxels would be enough alone." if would else ""
        return [
            "These scans cannot support these rules.",
            *summary["reasons"],
            *filter(None, [advice]),
            *cautions,
        ]

    def save(self, folder: str | os.PathLike[str], *, force: bool = False, paper: str = "a4") -> Path:
        """Write `qualification.pdf` and `qualification.json`, and return the PDF's path.

        Args:
            folder: Where to write them.
            force: Whether to replace an earlier qualification there.
            paper: a4 or letter.

        Raises:
            InputError: If the folder cannot be written, or holds a result that may not be replaced.
        """
        from flawlight.report.pdf import typeset

        with qualification_folder(folder, force).writing() as staging:
            (staging / PDF).write_bytes(typeset(self.document(), "CT inspection qualification", paper))
            (staging / JSON).write_text(json.dumps(self.summary, indent=2) + "\n", encoding="utf-8")
        return Path(folder) / PDF

    def document(self) -> Document:
        """Return the content of the PDF."""
        summary, (outcome, *rest) = self.summary, self.conclusion()
        ending = [prose("strong", outcome), *(prose("text", one) for one in rest)]
        sections = [
            section(
                "job",
                "",
                prose("strong", outcome, "The conclusion is on the last page."),
                Block("facts", _job(summary)),
            ),
            _detection(summary),
            _sizing(summary),
            _sound_parts(summary),
            _repeatability(summary),
            _record(summary),
            section("signature", "Conclusion", *ending),
        ]
        first, more = file_name(summary["scans"][0]["scan"]), len(summary["scans"]) - 1
        scans = isolated(first) + f" and {count(more, 'other scan')}" * bool(more)
        title = ": ".join(filter(None, (isolated(summary["rules"]["as_given"].get("part") or ""), scans)))
        issue = f"Issued {moment(datetime.fromisoformat(summary['qualified_at']))}"
        return Document(title, issue, None, None, [one for one in sections if one.blocks], [])


def _job(summary: Entry) -> list[tuple[str, str]]:
    quality, numbers = summary["scan_quality"], Numbers.of(summary)
    spacing = " × ".join(f"{step:g}" for step in summary["spacing"] or ())
    facts = [
        ("Scans", count(len(summary["scans"]), "sound part")),
        ("Scanner", isolated(summary["scanner"]) or "not stated"),
        ("Voxel size", f"{spacing} mm" if spacing else "unknown"),
        ("Material inspected", share(min(one["inspected_share"] for one in summary["scans"]))),
    ]
    if quality["blur"]:
        facts.append(("Noise", f"{percent(quality['noise_percent'])} of the contrast"))
        facts.append(("Blur", f"{figure(quality['blur'])} {numbers.unit}"))
    return facts


def _size(value: float | None, entry: Entry, summary: Entry) -> str:
    unit = "%" if entry["flaw"] == "cloud" else Numbers.of(summary).unit
    return BLANK if value is None else f"{figure(value)} {unit}"


def _name(entry: Entry) -> list[str]:
    return [isolated(entry["zone"]), entry["flaw"].capitalize()]


def _detection(summary: Entry) -> Section:
    rows, entries = [], summary["detection"]
    for one in entries:
        hits, (zone, flaw) = sum(trial["found"] for trial in one["trials"]), _name(one)
        across = f" of one {_size(one['width'], {'flaw': ''}, summary)} across" if one["width"] else ""
        unmet = "No rule asks" if one["trials"] else "No room for one"
        rows.append(
            [zone, Cell(flaw, _SIZES[one["flaw"]] + across), f"{hits} of {len(one['trials'])}"]
            + [_size(one[key], one, summary) for key in ("a90", "a90_95")]
            + [
                Cell(
                    _size(one["limit"], one, summary),
                    (one["rule"] or "") + ", by default" * (one["is_stated"] is False),
                )
            ]
            + [{True: "Yes", False: "NO", None: unmet}[one["is_met"]]]
        )
    curves = [(_curve(one, summary), "{1}s: {0}".format(*_name(one))) for one in entries if one["a50"]]
    key = "The line is the fitted curve, and each dot is the share found among implants of like size. "
    key += "Grey dashes mark a90/95, and red dashes the limit if it is near."
    return section(
        "detection",
        "Probability of detection, from implants",
        prose(
            "text",
            "No real flaw was measured for these figures. Artificial ones were added to the grey values of",
            "the sound parts, with the scans' own blur and contrast, and each scan was inspected again from",
            "the start. a90 is the size that is found 9 times in 10, and a90/95 is its upper 95 % bound,",
            "which must not pass the limit. Many implants are made too small to find, to fix the curve.",
        ),
        table(["Zone", "Flaw", "Found", "a90", "a90/95", "Limit", "Met"], rows),
        *(
            Block("pictures", curves[start : start + 3], note=key * (start + 3 >= len(curves)))
            for start in range(0, len(curves), 3)
        ),
        prose(
            "note",
            "The curve is a hit/miss logistic regression on the logarithm of size, with a profile-likelihood",
            "bound. Pores are round and lie under the skin. Cracks are flat, face any way, and are tried in",
            "thin walls only if the rules state their opening. A forbidden crack counts only if it is",
            "given a forbidden kind. Inclusions, powder, faults of shape and dimensions were not tried.",
        ),
    )


def _curve(entry: Entry, summary: Entry) -> Plot:
    sizes, hits = (np.array([one[key] for one in entry["trials"]]) for key in ("size", "found"))
    end = 1.1 * max(np.quantile(sizes, 0.85), min(entry["a90_95"] or 0, sizes.max()))
    end = max(end, 1.1 * limit) if (limit := entry["limit"] or 0) < 3 * end else end
    unit = "%" if entry["flaw"] == "cloud" else Numbers.of(summary).unit
    names = f"{_SIZES[entry['flaw']]} ({unit})", "probability"
    plot = Plot("Probability of detection against size", [(0, -0.05), (end, 1.05)], names)
    for place, colour in ((entry["a90_95"], GUIDE), (limit, _LIMIT)):
        plot.lines([np.array([(place, -0.05), (place, 1.05)])] if place else [], colour, dashed=True)
    span = np.linspace(end / 200, end, 200)
    plot.lines([np.c_[span, Pod.fit(sizes, hits).probability(span)]], LINE)
    points = [(np.median(sizes[one]), hits[one].mean()) for one in np.array_split(sizes.argsort(), _GROUPS)]
    plot.symbols(np.array(points), np.full(_GROUPS, 10), "●", LINE)
    return plot


def _sizing(summary: Entry) -> Section:
    rows = [
        [
            *_name(one),
            _SIZED[one["flaw"]],
            str(sized["calls"]),
            f"{sized['bias_percent']:+z.0f} %",
            f"{sized['scatter_percent']:.0f} %",
            f"{sized['worst_percent']:+z.0f} %",
            share(sized["named_share"]),
        ]
        for one in summary["detection"]
        if (sized := one["sizing"])
    ]
    text = prose(
        "text",
        "These are the implants from a90 up that were found. The bias is the mean error as a share of the",
        "true size, and the scatter is its standard deviation. Lack of fusion is a right name for a crack.",
    )
    columns = ["Zone", "Flaw", "Measure", "Calls", "Bias", "Scatter", "Worst", "Named rightly"]
    return section("sizing", "Bias of sizes, from implants", *([text, table(columns, rows)] if rows else ()))


def _scans(scans: list[Entry], summary: Entry) -> Block:
    numbers = Numbers.of(summary)
    rows = [
        [
            Cell(
                isolated(file_name(one["scan"])), "named like a reference of the model" * one["is_reference"]
            ),
            Cell(outcome=one["verdict"]),
            str(one["calls"]),
            numbers.size(one["largest_diameter"]),
            percent(one["noise_percent"]),
            numbers.size(one["blur"]),
        ]
        for one in scans
    ]
    return table(["Scan", "Verdict", "Calls", "Largest", "Noise", "Blur"], rows)


def _sound_parts(summary: Entry) -> Section:
    found = summary["false_calls"]
    text = prose(
        "text",
        f"The inspection made {count(found['calls'], 'call')} in {count(found['parts'], 'part')} given as",
        f"sound, and accepted {count(found['verdicts']['accept'], 'part')}. With 95 % confidence, a sound",
        f"part gets at most {figure(found['calls_per_part_95'])} calls on average, and at most",
        f"{percent(100 * found['not_accepted_share_95'])} of sound parts are not accepted.",
        "More parts would narrow both bounds. A real pore that is within the rules counts as a call too.",
    )
    return section(
        "sound", "False calls, from the scans as they are", text, _scans(summary["scans"], summary)
    )


def _repeatability(summary: Entry) -> Section:
    if not (found := summary["repeatability"]):
        return section(
            "repeats", "Repeatability", prose("text", "It was not measured: no part was scanned again.")
        )
    numbers = Numbers.of(summary)
    rows = [
        [one["requirement"]]
        + [
            numbers.measured(one[key], one["unit"]) if one["unit"] else figure(one[key])
            for key in ("mean", "standard_deviation")
        ]
        + [listed([f"{one['outcomes'].count(name)} {name}" for name in sorted(set(one["outcomes"]))])]
        for one in found["rules"]
    ]
    return section(
        "repeats",
        f"Repeatability, from {len(found['scans'])} scans of one part",
        table(["Rule", "Mean", "Standard deviation", "Outcomes"], rows),
        _scans(found["scans"], summary),
    )


def _record(summary: Entry) -> Section:
    scans = [*summary["scans"], *(summary["repeatability"] or {}).get("scans", ())]
    sums = [(f"Voxels of {isolated(file_name(one['scan']))}", one["scan_sha256"]) for one in scans]
    sums += [
        ("Model's contents", summary["model"]["sha256"]),
        ("Nominal shape's mesh", summary["nominal_sha256"]),
    ]
    sums += [("Rules as given", summary["rules"]["sha256"])]
    sums += [(f"File of the {name}", value) for name, value in summary["files_sha256"].items()]
    sums += [("Flawlight's code", summary["code_sha256"])]
    given = summary["rules"]["as_given"]
    tables = {
        f"{key}.{name}": one for key in ("zones", "features") for name, one in given.get(key, {}).items()
    }
    tables = {"Rules": {key: one for key, one in given.items() if key not in ("zones", "features")}} | tables
    facts = [
        (name, "; ".join(f"{key} = {json.dumps(one, ensure_ascii=False)}" for key, one in entries.items()))
        for name, entries in tables.items()
        if entries
    ]
    facts += [
        ("Detector", summary["model"]["detector"]),
        ("Versions", ", ".join(f"{name}\xa0{one}" for name, one in summary["versions"].items())),
        ("Seed of the implants", str(summary["seed"])),
    ]
    checksums = Block("checksums", [one for one in sums if one[1]])
    return section("record", "Rules, versions and SHA-256 checksums", Block("facts", facts), checksums)
