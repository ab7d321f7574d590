"""The customer's report: a few pages of PDF/A, set by Typst.

Users' text reaches Typst only as values in a JSON file, so none of it is ever read as markup.
"""

import io
import json
import os
import shutil
import tempfile
import unicodedata
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import matplotlib
import typst
from matplotlib.ft2font import FT2Font
from PIL import Image, ImageOps

from flawlight.errors import InputError, OutputExistsError
from flawlight.io.failures import reading
from flawlight.io.outputs import check_writable, write_file
from flawlight.report import result_words, rule_words, wording
from flawlight.report.cards import Card, deciding, excused_sentence, overrulings
from flawlight.report.charts import defect_maps
from flawlight.report.coverage import coverage_maps, gap_rows
from flawlight.report.pictures import KINDS
from flawlight.report.plots import Drawing
from flawlight.report.rendering import surface_pictures
from flawlight.report.sensitivity import sensitivity_section
from flawlight.report.shape import Shape
from flawlight.report.slices import slice_key
from flawlight.report.tables import table_sections

if TYPE_CHECKING:
    from flawlight.report.certificates import Certificate
    from flawlight.results.inspection import Inspection

PAPERS = {"a4": "a4", "letter": "us-letter"}

_PICTURED, _LARGEST = 8, 2  # the deciding defects with slices, and the largest ones if none decides
_LONGEST_DETAIL = 200  # letters, which is two lines of the heading
_LOGO_PIXELS = 800  # along its longer side, which is 450 to the inch as it is printed
_MOST_LOGO_PIXELS = 50_000_000  # a large photograph
_TEMPLATE = Path(__file__).parent / "templates" / "report.typ"
# They come with Matplotlib, whose own folder also has a font that draws every missing letter as a box.
_FONTS = [
    Path(matplotlib.get_data_path(), "fonts", "ttf", f"DejaVuSans{style}.ttf") for style in ("", "-Bold")
]
_KEPT = (
    "\n\u200c\u200d"  # the invisible letters that text needs: a new line, and Persian's and Hindi's joiners
)


def write_pdf(
    result: "Inspection", path: str | os.PathLike[str], *, force: bool = False, **details: Any
) -> Path:
    """Write the customer's report, and return its path.

    A loaded result notes the PDF's checksum, which is how `flawlight verify` knows the PDF later.

    Args:
        result: A fresh or a loaded inspection. A loaded one needs no scan.
        path: The file to write.
        force: Whether to replace a PDF that is there. No other kind of file is ever replaced.
        **details: `part`, `serial`, `build`, `material`, `operator`, `logo`, `paper` and `certificate`, as
            for `pdf_bytes`.

    Raises:
        InputError: If the file is in the way or cannot be written, a detail cannot be used, or the result
            has changed since it was loaded.
    """
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path}: is a folder; give the PDF's own name, such as {path / 'report.pdf'}")
    if result.folder and path.resolve().parent == result.folder.resolve() and path.match("signed-revision-*"):
        raise InputError(f"{path}: is a name that the result keeps for its signed PDFs; choose another")
    if path.exists():
        with reading(path, "the file that is in the way"), path.open("rb") as file:
            if file.read(5) != b"%PDF-":
                raise InputError(f"{path}: is in the way and is not a PDF; choose another name")
        if not force:
            raise OutputExistsError(f"{path}: already exists; choose another name")
    check_writable(path.parent)
    content = pdf_bytes(result, **details)
    if result.folder:
        result.register(content)
    write_file(path, content)
    return path


def pdf_bytes(
    result: "Inspection",
    *,
    part: str = "",
    serial: str = "",
    build: str = "",
    material: str = "",
    operator: str = "",
    logo: str | os.PathLike[str] | bytes | None = None,
    paper: str = "a4",
    certificate: "Certificate | None" = None,
) -> bytes:
    """Return the customer's report as PDF/A. It uses no network, and needs no font from the system.

    A loaded result is checked first. Nothing is written, so `flawlight verify` knows these bytes only once
    they have been given to `Inspection.register`.

    Args:
        result: A fresh or a loaded inspection. A loaded one needs no scan.
        part: The part's name, in place of the one in the rules. A signed result takes only the signed one.
        serial: Its serial number. Likewise, a signed result has the one that it was signed for.
        build: The build that it came from.
        material: What it is made of.
        operator: Who scanned it.
        logo: A picture for the top of the first page, such as a PNG or a JPEG: its path, or its bytes.
        paper: a4 or letter.
        certificate: With this, the PDF is signed digitally.

    Raises:
        InputError: If the result is of melt-pool data or fails its check, or a detail cannot be used.

    >>> import numpy as np
    >>> from flawlight import VolumeDetector
    >>> scan = np.random.default_rng(0).normal(100, 2, (32, 32, 32))
    >>> pdf_bytes(VolumeDetector(detector="contrast").inspect(scan), serial="0042")[:5]
    b'%PDF-'
    """
    result.check()
    part, serial = result.signed_for(part, serial)
    summary = result.summary | ({"part": part} if part else {})
    given = {"Part": part, "Serial number": serial, "Build": build}
    given |= {"Material": material, "Operator": operator}
    details = {name: text.strip() for name, text in given.items() if text and text.strip()}
    if summary["data"] != "ct":
        raise InputError(f"{summary['scan']}: is melt-pool data, which has no verdict to hand to a customer")
    if paper.lower() not in PAPERS:
        raise InputError(f"the paper is {' or '.join(PAPERS)}, not {paper!r}")
    for name, text in details.items():
        if len(text) > _LONGEST_DETAIL:
            raise InputError(f"the {name.lower()} has {len(text):,} letters, and {_LONGEST_DETAIL} fit")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if logo is not None:
            _logo(logo).save(folder / "logo.png")
        data = _words(result, summary, details) | _pictures(result, summary)
        data |= _proof(result, certificate) | {"logo": logo is not None, "paper": PAPERS[paper.lower()]}
        content = _typeset(folder, data)
    return certificate.sign(content) if certificate else content


def _proof(result: "Inspection", certificate: "Certificate | None") -> dict[str, Any]:
    """Return what ties the PDF to its result, and what a reader may take it to prove."""
    sums = result_words.checksums(result.summary)
    sentences = ["A signature covers the revision, the part's name and the serial number."] * bool(
        result.signatures
    )
    if certificate:
        sentences.append(f"This file is signed digitally, with the certificate of {certificate.holder}.")
    else:
        sentences.append("This file has no digital signature, so it does not prove who made it.")
    if not result.folder:
        return {"checksums": sums, "proof": " ".join(sentences), "keywords": []}
    sentences.append("With the result's folder, flawlight verify checks this file and its checksums.")
    return {
        "checksums": [*sums, ("Result's fingerprint", fingerprint := result.fingerprint)],
        "proof": " ".join(sentences),
        "keywords": [f"flawlight:1:{fingerprint}"],
    }


def _words(result: "Inspection", summary: dict[str, Any], details: dict[str, str]) -> dict[str, Any]:
    numbers = wording.Numbers.of(summary)
    names = [details[name] for name in ("Part", "Serial number") if name in details]
    return {
        "title": ", serial number ".join(names) if "Part" in details else result_words.scan_name(summary),
        "subject": " · ".join([*names, result_words.scan_name(summary)]),
        "details": [*details.items(), ("Scan", result_words.scan_name(summary))],
        "issue": f"Revision {result.revision}, issued {wording.moment(datetime.now(UTC))}",
        "revision": result.revision,
        "verdict": summary["verdict"],
        "signs": wording.SIGNS,
        "reasons": result_words.verdict_sentences(summary),
        "notes": " ".join([*result_words.verdict_notes(summary), excused_sentence(result), result.lacks]),
        "warnings": [] if summary["verdict"] else summary["warnings"],
        "figures": result_words.key_figures(summary),
        "parts": [
            (
                str(one["part"]),
                numbers.point(one),
                f"{one['defects']:,}",
                wording.percent(one["porosity_percent"]),
                one["verdict"],
            )
            for one in summary["parts"]
        ],
        "zones": rule_words.rule_table(summary),
        "sections": table_sections(summary),
        "overrulings": overrulings(result, numbers),
        "gaps": gap_rows(result.coverage, numbers),
        "facts": [*result_words.scan_facts(summary), ("Detector", result.model.recipe.describe())],
        "signatures": result_words.signature_sentences(summary),
    }


def _pictures(result: "Inspection", summary: dict[str, Any]) -> dict[str, Any]:
    numbers, blamed = wording.Numbers.of(summary), deciding(result)
    pictured = blamed[:_PICTURED] or result.defects["id"].head(_LARGEST).to_list()
    cards = [Card.of(result, number, numbers) for number in pictured]
    is_drawn, shape = not result.lacks, Shape.of(result, summary)
    gap_maps, gap_colours = coverage_maps(result.coverage, summary["parts"]) if is_drawn else ([], {})
    more = len(blamed) - len(pictured)
    return {
        "sensitivity": sensitivity_section(result, summary),
        "gap_maps": gap_maps,
        "gap_key": [("■", colour, reason) for reason, colour in gap_colours.items()],
        "maps": defect_maps(result, pictured) if is_drawn and summary["defects"] else [],
        "map_key": [(*KINDS[kind][::-1], f"{kind}: {count:,}") for kind, count in summary["kinds"].items()],
        "cards_heading": "The defects that decide the verdict" if blamed else "The largest defects",
        "slice_key": slice_key(result) if is_drawn else "",
        "cards": [
            {"heading": one.heading, "facts": one.facts, "slices": [(s.grey, s.caption) for s in one.slices]}
            for one in cards
        ],
        "more": f"The rules also name {more:,} more, which the result's report.html lists." * (more > 0),
        "shape": shape
        and {
            "sentences": " ".join(result_words.shape_sentences(summary)),
            "pictures": [*surface_pictures(shape), shape.histogram],
            "ramp": shape.ramp,
            "ends": [numbers.size(sign * shape.end, signed=True) for sign in (-1, 1)],
            "walls": [
                (one["letter"], numbers.size(one["thickness"]), numbers.point(one)) for one in shape.walls
            ],
            "sections": shape.sections,
            "key": shape.key,
        },
    }


def _logo(logo: str | os.PathLike[str] | bytes) -> Image.Image:
    name, source = ("the logo", io.BytesIO(logo)) if isinstance(logo, bytes) else (logo, Path(logo))
    if isinstance(source, Path) and not source.is_file():
        raise InputError(f"{name}: no such picture")
    with reading(name, "it as a PNG, a JPEG or the like"), Image.open(source) as picture:
        if picture.width * picture.height > _MOST_LOGO_PIXELS:
            raise InputError(f"{name}: has {picture.width} x {picture.height} pixels, too many for a logo")
        upright = ImageOps.exif_transpose(picture).convert("RGBA")
    upright.thumbnail((_LOGO_PIXELS, _LOGO_PIXELS))
    upright.info.clear()
    return upright


def _typeset(folder: Path, data: dict[str, Any]) -> bytes:
    """Set the report in a folder of its own, beyond which Typst can read nothing.

    The system's fonts draw the scripts that ours lack. PDF/A refuses a letter that no font has, and such
    letters are then spelt out, so that a name is never silently lost.
    """
    for file in (_TEMPLATE, *_FONTS):
        shutil.copyfile(file, folder / file.name)

    def compiled(letters: set[int] | None) -> bytes:
        values = _as_data(data, letters) | {"is_spelt": letters is not None}
        (folder / "data.json").write_text(json.dumps(values), encoding="utf-8")
        main = str(folder / _TEMPLATE.name)
        return typst.compile(main, root=str(folder), font_paths=[str(folder)], pdf_standards="a-2b")

    try:
        return compiled(None)
    except typst.TypstError as error:
        if "font" not in error.message:
            raise
    return compiled(set.intersection(*(set(FT2Font(str(font)).get_charmap()) for font in _FONTS)))


def _as_data(value: Any, letters: set[int] | None) -> Any:
    """Return plain data, in which drawings are SVG and every letter can be shown."""
    if isinstance(value, Drawing):
        return str(value.svg())
    if isinstance(value, dict):
        return {name: _as_data(one, letters) for name, one in value.items()}
    if isinstance(value, list | tuple):
        return [_as_data(one, letters) for one in value]
    if not isinstance(value, str):
        return value
    return "".join(_shown(letter, letters) for letter in value.replace("\r\n", "\n").replace("\t", " "))


def _shown(letter: str, letters: set[int] | None) -> str:
    """Return a letter, or its code if it is invisible or is not among the `letters` that can be drawn."""
    can_draw = unicodedata.category(letter)[0] != "C" and (letters is None or ord(letter) in letters)
    return letter if can_draw or letter in _KEPT else f"[U+{ord(letter):04X}]"
