"""All that is said of a lot of photographs, as the blocks that the page, the PDF and the workbench draw."""

import io
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from flawlight.lots.evidence import Shot
from flawlight.lots.judging import spot_words
from flawlight.report.blocks import Block, Cell, Section, prose, section, table
from flawlight.report.document import Document, Medium
from flawlight.report.plots import Drawing
from flawlight.report.tables import isolating
from flawlight.volumes.verdicts.rule_changes import in_words
from flawlight.wording import SEVERITY, Entry, count, figure, isolated, moment

if TYPE_CHECKING:
    from flawlight.lots.lot import Lot

_LISTED, _PICTURED = 200, 12  # of the images that are held back, in the PDF
_WIDTH = 240  # of a picture there


def lot_document(
    lot: "Lot", medium: Medium, details: Mapping[str, str] | None = None, proof: str = ""
) -> Document:
    """Return the content of a lot's report.

    Args:
        lot: The lot.
        medium: What it will be drawn on. Only paper gets the images here, since a page has its gallery.
        details: Facts about the part by their names, such as its "Serial number".
        proof: What a reader may take the document to prove.
    """
    summary, folder = lot.summary, "/".join(PurePath(lot.evidence.common).parts[-2:]) or "Images"
    given = {"Part": lot.rules and lot.rules.part, **(details or {}), "Images": folder}
    named = {name: isolated(text) for name, text in given.items() if text}
    subject = ", ".join(named[one] for one in ("Part", "Serial number") if one in named)
    title = ": ".join(filter(None, (subject, named["Images"])))
    limits = in_words({key: one for key, one in (summary["rules_as_given"] or {}).items() if key != "part"})
    standing = {one.revision for one in lot.answers.values()}
    ended = {one.revision for one in lot.record if one.defects or one.gaps} - standing
    rows = [
        [
            str(one.revision),
            Cell(lot.describe(one), "This no longer holds." * (one.revision in ended)),
            Cell(one.name, moment(one.time)),
            one.reason,
        ]
        for one in map(isolating, lot.record)
        if one.action != "sign"
    ]
    sections = [
        section(
            "verdict", "", Block("facts", list(named.items()) * (len(named) > 1)), *_outcome(lot, medium)
        ),
        section(
            "rules",
            "The rules",
            Block("facts", [(name.removeprefix("the ").capitalize(), one) for name, one in limits.items()]),
            prose("text", None if limits else "No rules were given, so any flaw rejects its image."),
        ),
        section(
            "decisions", "The inspector's decisions", table(["Revision", "Decision", "By", "Reason"], rows)
        ),
        *([_held_section(lot)] if medium == "paper" else ()),
        section("model", "The model", Block("facts", _model_facts(lot))),
        section(
            "signature",
            "Signature",
            *(
                [
                    Block(
                        "facts",
                        [
                            ("This report is about", title),
                            ("Verdict", f"{lot.verdict.capitalize()}, at revision {lot.revision}"),
                        ],
                    ),
                    Block("checksums", [("Result's fingerprint, SHA-256", lot.fingerprint)]),
                ]
                if medium == "paper"
                else ()
            ),
            *(prose("strong", isolating(one).describe_signature()) for one in lot.signatures),
            prose("note", proof),
        ),
    ]
    issue = f"Revision {lot.revision}, issued {moment(datetime.now(UTC))}"
    return Document(title, issue, lot.verdict, lot.revision, [one for one in sections if one.blocks], [])


def labelled_words(known: Entry) -> str:
    """Return sentences on how the calls agree with the labels, from what the summary has `known`."""
    flaws = f"{known['flaws_outlined']:,} of {count(known['flaws'], 'flaw')} in the masks are outlined. "
    pixels = f", pixel AUROC {known['pixel_auroc']:.3f}" if known["pixel_auroc"] is not None else ""
    return (
        f"Labelled: {known['found']:,} of {known['flawed']:,} flawed and {known['false_alarms']:,} of "
        f"{known['sound']:,} sound images are flagged. {flaws * bool(known['flaws'])}"
        f"Image AUROC {known['image_auroc']:.3f}{pixels}."
    )


def tally_words(summary: Entry) -> str:
    """Return a sentence on how many images have each verdict."""
    accept, review, reject = summary["verdicts"].values()
    images = count(summary["images"], "image")
    return f"Of {images}: {accept:,} accepted, {reject:,} rejected, {review:,} for review."


def cards_of(lot: "Lot") -> list[dict[str, Any]]:
    """Return all that is shown of each image that is held back or pictured, worst first."""
    evidence, kept, cards = lot.evidence, set(lot.pictures.names("") if lot.pictures else ()), []
    unread = lot.table["score"].is_null().arg_true().to_list()
    for row in (*evidence.shots, *unread):
        shot, size = evidence.shots.get(row) or Shot(shape=(1, 1), checksum=0), evidence.pixel_size
        files = {"photo": f"{row}-0.jpg", "heat": f"{row}-heat.png", "sound": f"sound-{shot.nearest}.jpg"}
        spots = [
            {"words": spot_words(one, size), "picture": name if (name := f"{row}-{at}.jpg") in kept else None}
            | one.model_dump(include={"x", "y", "outline", "crop"})
            for at, one in enumerate(shot.spots, 1)
        ]
        cards.append(
            lot.table.row(row, named=True)
            | shot.model_dump(include={"shape", "is_whole", "flawed", "labelled"})
            | {key: name if name in kept else None for key, name in files.items()}
            | {"number": row + 1, "name": evidence.names[row], "spots": spots}
            | {"sound_name": evidence.sound_names.get(-1 if shot.nearest is None else shot.nearest)}
        )
    return sorted(cards, key=lambda one: (SEVERITY.index(one["verdict"]), -(one["score"] or np.inf)))


def _outcome(lot: "Lot", medium: Medium) -> list[Block]:
    """A customer's copy leaves out the notes on the folders, and gives no image's whole path."""
    summary, known = lot.summary, lot.summary["labelled"]
    unread = [line.removeprefix(lot.evidence.common) for line in summary["unreadable"]]
    reasons = [tally_words(summary), *(f"Not inspected: {line}" for line in unread[:_PICTURED])]
    figures = [
        *zip(("Accepted", "For review", "Rejected"), summary["verdicts"].values(), strict=True),
        ("Above the threshold", summary["flagged"]),
        *[("Could not be read", len(unread))] * bool(unread),
    ]
    return [
        Block("verdict", reasons, summary["verdict"], " ".join(summary["notes"]) * (medium != "paper")),
        Block("figures", [(name, f"{number:,}") for name, number in figures]),
        prose("text", known and labelled_words(known)),
    ]


def _model_facts(lot: "Lot") -> list[tuple[str, str]]:
    summary = lot.summary
    rate, (low, high) = summary["false_alarm_rate"], summary["review_band"]
    facts = {
        "Detector": lot.evidence.detector,
        "Threshold": f"{summary['threshold']:.3g}, from {summary['held_out_images']} held-out sound images",
        "False-alarm rate": f"{100 * rate:.3g} %" if rate else "Not known: shots and noise raise it",
        "Review band": f"Scores from {low:.3g} to {high:.3g}",
        "Sensitivity": summary["sensitivity"],
        "Pixel size": summary["pixel_size"] and f"{figure(summary['pixel_size'])} mm",
        "Flawlight": summary["flawlight"],
    }
    return [(name, text) for name, text in facts.items() if text]


def _held_section(lot: "Lot") -> Section:
    held = [one for one in cards_of(lot) if one["verdict"] != "accept"]
    rows = [[Cell(outcome=one["verdict"]), isolated(one["name"]), one["reason"]] for one in held[:_LISTED]]
    pictures = []
    for card in [one for one in held if one["photo"]][:_PICTURED]:
        name, outlines = isolated(card["name"]), [one["outline"] for one in card["spots"]]
        whole = _drawing(lot, card["photo"], (0, 0, *card["shape"][::-1]), outlines)
        crops = [
            (_drawing(lot, one["picture"], one["crop"], outlines), f"{name}, {one['words']}")
            for one in card["spots"][:2]
            if one["picture"]
        ]
        pictures.append(Block("pictures", [(whole, name), *crops]))
    is_cut = len(rows) < lot.summary["images"] - lot.summary["verdicts"]["accept"]
    return section(
        "held",
        "The images that are not accepted",
        table(["Verdict", "Image", "Reason"], rows),
        prose("note", "These are the worst. scores.csv lists every image." * is_cut),
        *pictures,
    )


def _drawing(lot: "Lot", name: str, box: tuple[int, ...], outlines: list[list]) -> Drawing:
    """Return a picture of this `name` in a square, which shows a `box` of its image."""
    assert lot.pictures
    ends = np.array([[box[0], -box[3]], [box[2], -box[1]]])  # a drawing's y grows upwards
    reach = np.ptp(ends, axis=0).max() / 2
    drawing = Drawing("An image and its flaws", ends.mean(axis=0) + reach * np.c_[[-1, 1]], (_WIDTH, _WIDTH))
    drawing.image(np.array(Image.open(io.BytesIO(lot.pictures.read(name)))), ends)
    inside = [
        one
        for one in (np.array(one) * (1, -1) for one in outlines)
        if ((one >= ends[0] - 1) & (one <= ends[1] + 1)).all()
    ]
    drawing.lines(inside, "#ff8a2b", 0.8)
    return drawing
