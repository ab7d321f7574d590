"""The command that draws a saved result's reports."""

import getpass
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from flawlight.cli.terminal import plain_warnings, printable
from flawlight.errors import InputError

_PASSWORD = "FLAWLIGHT_CERTIFICATE_PASSWORD"


def _detail(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, rich_help_panel="For the PDF")


def report(
    folder: Annotated[
        Path, Argument(metavar="DIR", help="The folder that inspect wrote for one scan, or images score.")
    ],
    pdf: Annotated[Path | None, Option(metavar="FILE", help="Write the customer's report here.")] = None,
    part: Annotated[str, _detail("TEXT", "The part's name, in place of the one in the rules.")] = "",
    serial: Annotated[str, _detail("TEXT", "Its serial number.")] = "",
    build: Annotated[str, _detail("TEXT", "The build that it came from.")] = "",
    material: Annotated[str, _detail("TEXT", "What it is made of.")] = "",
    operator: Annotated[str, _detail("TEXT", "Who scanned it.")] = "",
    logo: Annotated[Path | None, _detail("FILE", "A PNG or JPEG for the first page.")] = None,
    paper: Annotated[str, _detail("SIZE", "The size of the paper: a4 or letter.")] = "a4",
    certificate: Annotated[
        Path | None,
        _detail(
            "FILE", f"A .p12 or .pfx file, to sign digitally. Its password is asked for, or is {_PASSWORD}."
        ),
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace an earlier PDF.")] = False,
) -> None:
    """Write a saved result's report as a PDF. Without --pdf, draw its report.html again. Needs no scan."""
    details = {"part": part, "serial": serial, "build": build, "material": material, "operator": operator}
    if not pdf and (logo or certificate or any(details.values())):
        raise InputError(
            "the part's details, the logo and the certificate are for the PDF; give --pdf FILE too"
        )

    from flawlight.io.outputs import locked
    from flawlight.lots.files import is_lot
    from flawlight.lots.lot import Lot
    from flawlight.report.inspection import Inspection
    from flawlight.report.pdf import write_pdf
    from flawlight.results.batch import Batch, has_list

    if has_list(folder):
        if pdf:
            raise InputError(f"{folder}: is a batch; with --pdf, give the folder of one result")
        with locked(folder), plain_warnings():
            Batch.read(folder).survey().write(Inspection.index_page)
        print(f"Index: {printable(folder / 'index.html')}")
        return
    result = Lot.load(folder) if is_lot(folder) else Inspection.load(folder)
    if not pdf:
        print(f"Report: {printable(result.write_report())}")
        return
    extras = {"logo": logo, "paper": paper, "certificate": certificate and _opened(certificate)}
    with plain_warnings():
        print(f"PDF: {printable(write_pdf(result, pdf, force=force, **extras, **details))}")


def _opened(file: Path) -> Any:
    """Return the certificate in a file. Its password is no option, since others can read those."""
    from flawlight.io.certificates import Certificate

    if _PASSWORD in os.environ or not (sys.stdin.isatty() and file.is_file()):
        return Certificate(file, os.environ.get(_PASSWORD, ""))
    with suppress(InputError):
        return Certificate(file)
    return Certificate(file, getpass.getpass(f"Password for {printable(file)}: "))
