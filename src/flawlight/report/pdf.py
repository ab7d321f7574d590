"""The customer's report: a few pages of PDF/A, set by Typst.

Users' text reaches Typst only as values in a JSON file, so none of it is ever read as markup.
"""

import io
import json
import os
import re
import shutil
import tempfile
import unicodedata
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import matplotlib
import typst
from matplotlib.ft2font import FT2Font
from PIL import Image, ImageOps, UnidentifiedImageError

from flawlight.errors import InputError, OutputExistsError
from flawlight.io.failures import reading
from flawlight.io.outputs import check_writable, write_file
from flawlight.report.blocks import as_data
from flawlight.report.document import Document, document
from flawlight.results.result import Result
from flawlight.wording import SIGNS, isolated

if TYPE_CHECKING:
    from flawlight.io.certificates import Certificate

Logo = str | os.PathLike[str] | bytes

PAPERS = {"a4": "a4", "letter": "us-letter"}

_LONGEST_DETAIL = 200  # letters, which is two lines of the heading
_LOGO_PIXELS = 800  # along its longer side, which is 450 to the inch as it is printed
_MOST_LOGO_PIXELS = 50_000_000  # a large photograph
_TEMPLATE = Path(__file__).parent / "templates" / "report.typ"
# They come with Matplotlib, whose own folder also has a font that draws every missing letter as a box.
_FONTS = [
    Path(matplotlib.get_data_path(), "fonts", "ttf", f"DejaVuSans{style}.ttf") for style in ("", "-Bold")
]
# The invisible letters that text needs: a new line, Persian's and Hindi's joiners, and those of `isolated`.
_KEPT = "\n\u200c\u200d\u2068\u2069"
_QUOTED = re.compile("(?<=“)[^“”\u2068\u2069]+(?=”)")  # the name of a zone or a feature


class _Photographs(Protocol):
    """A result that is not a scan's, and so draws its own document."""

    @property
    def folder(self) -> Path | None: ...
    @property
    def signatures(self) -> Sequence[object]: ...
    @property
    def fingerprint(self) -> str: ...
    def check(self) -> None: ...
    def signed_for(self, part: str, serial: str) -> tuple[str, str]: ...
    def register(self, pdf: bytes) -> None: ...
    def on_paper(self, details: Mapping[str, str], proof: str) -> Document: ...


def write_pdf(
    result: Result | _Photographs, path: str | os.PathLike[str], *, force: bool = False, **details: Any
) -> Path:
    """Write the customer's report, and return its path.

    A loaded result notes the PDF's checksum, which is how `flawlight verify` knows the PDF later.

    Args:
        result: A fresh or a loaded inspection, or a `Lot` of photographs. A loaded one needs no scan.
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
    result: Result | _Photographs,
    *,
    part: str = "",
    serial: str = "",
    build: str = "",
    material: str = "",
    operator: str = "",
    logo: Logo | None = None,
    paper: str = "a4",
    certificate: "Certificate | None" = None,
) -> bytes:
    """Return the customer's report as PDF/A. It uses no network, and needs no font from the system.

    A loaded result is checked first. Nothing is written, so `flawlight verify` knows these bytes only once
    they have been given to `Inspection.register`.

    Args:
        result: A fresh or a loaded inspection, or a `Lot` of photographs. A loaded one needs no scan.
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
    given = {
        "Part": part,
        "Serial number": serial,
        "Build": build,
        "Material": material,
        "Operator": operator,
    }
    details = {name: text.strip() for name, text in given.items() if text and text.strip()}
    for name, text in details.items():
        if len(text) > _LONGEST_DETAIL:
            raise InputError(f"the {name.lower()} has {len(text):,} letters, and {_LONGEST_DETAIL} fit")
    proof = [
        result.signatures and "A signature covers the revision, the part's name and the serial number.",
        f"This file is signed digitally, with the certificate of {isolated(certificate.holder)}."
        if certificate
        else "This file has no digital signature, so it does not prove who made it.",
        result.folder and "With the result's folder, flawlight verify checks this file and its checksums.",
    ]
    proved = " ".join(one for one in proof if isinstance(one, str))
    if not isinstance(result, Result):
        content, kind = result.on_paper(details, proved), "Image inspection report"
    elif (summary := result.summary)["data"] == "ct":
        content, kind = document(result, summary, "paper", details, proved), "CT inspection report"
    else:
        raise InputError(f"{summary['scan']}: is melt-pool data, which has no verdict to hand to a customer")
    keywords = [f"flawlight:1:{result.fingerprint}"] if result.folder else []
    made = typeset(content, kind, paper, logo, keywords)
    return certificate.sign(made) if certificate else made


def typeset(
    content: Document, kind: str, paper: str = "a4", logo: Logo | None = None, keywords: Sequence[str] = ()
) -> bytes:
    """Return a document as PDF/A. It is set in a folder of its own, beyond which Typst can read nothing.

    PDF/A refuses a letter that no font has. Such a letter is spelt out, with a warning.

    Args:
        content: The document.
        kind: What it is, for the line above its title.
        paper: a4 or letter.
        logo: A picture for the top of the first page.
        keywords: Those of the file.

    Raises:
        InputError: If the paper or the logo cannot be used.
    """
    if paper.lower() not in PAPERS:
        raise InputError(f"the paper is {' or '.join(PAPERS)}, not {paper!r}")
    letters: set[str] = set()
    as_data(content, letters.update)
    if lacking := fontless("".join(letters)):
        warnings.warn(fontless_warning(lacking), stacklevel=3)

    def shown(text: str) -> str:
        text = _QUOTED.sub(lambda name: isolated(name[0]), text.replace("\r\n", "\n").replace("\t", " "))
        is_spelt = (
            one in lacking or (unicodedata.category(one)[0] == "C" and one not in _KEPT) for one in text
        )
        return "".join(
            f"[U+{ord(one):04X}]" if spelt else one for one, spelt in zip(text, is_spelt, strict=True)
        )

    settings = {"kind": kind, "paper": PAPERS[paper.lower()], "logo": logo is not None, "keywords": keywords}
    with tempfile.TemporaryDirectory() as name:
        for file in (_TEMPLATE, *_FONTS):
            shutil.copyfile(file, Path(name, file.name))
        if logo is not None:
            _logo(logo).save(Path(name, "logo.png"))
        data = as_data(content, shown) | settings | {"signs": SIGNS}
        Path(name, "data.json").write_text(json.dumps(data), encoding="utf-8")
        return typst.compile(
            str(Path(name, _TEMPLATE.name)), root=name, font_paths=[name], pdf_standards="a-2b"
        )


def fontless(text: str) -> str:
    """Return the visible letters of a `text` that neither Flawlight's fonts nor the system's can draw."""
    ours = set.intersection(*(set(FT2Font(str(font)).get_charmap()) for font in _FONTS))
    others = [
        one for one in sorted(set(text)) if ord(one) not in ours and unicodedata.category(one)[0] != "C"
    ]
    if not others:
        return ""
    fonts, lacking = typst.Fonts(), ""
    for letter in others:
        try:
            typst.compile(b"#sys.inputs.a", font_paths=fonts, sys_inputs={"a": letter}, pdf_standards="a-2b")
        except typst.TypstError:
            lacking += letter
    return lacking


def fontless_warning(letters: str) -> str:
    """Return what becomes of some `letters` that have no font."""
    return (
        f"No font on this computer has the letters {' '.join(letters[:20])}, so the PDF gives their Unicode "
        "numbers. To have them drawn, install a font for their script, such as one of the Noto fonts."
    )


def _logo(logo: Logo) -> Image.Image:
    name, source = ("the logo", io.BytesIO(logo)) if isinstance(logo, bytes) else (logo, Path(logo))
    if isinstance(source, Path) and not source.is_file():
        raise InputError(f"{name}: no such picture")
    with reading(name, "it"):
        try:
            picture = Image.open(source)
        except UnidentifiedImageError:
            raise InputError(f"{name}: is not a PNG, a JPEG or another picture made of pixels") from None
    with reading(name, "it"), picture:
        if picture.width * picture.height > _MOST_LOGO_PIXELS:
            raise InputError(f"{name}: has {picture.width} x {picture.height} pixels, too many for a logo")
        upright = ImageOps.exif_transpose(picture).convert("RGBA")
    upright.thumbnail((_LOGO_PIXELS, _LOGO_PIXELS))
    upright.info.clear()
    return upright
