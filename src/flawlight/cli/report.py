"""The command that draws a saved result's reports."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from flawlight.cli.terminal import printable
from flawlight.errors import InputError


def _detail(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, rich_help_panel="For the PDF")


def report(
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder that inspect wrote for one scan.")],
    pdf: Annotated[Path | None, Option(metavar="FILE", help="Write the customer's report here.")] = None,
    part: Annotated[str, _detail("TEXT", "The part's name, in place of the one in the rules.")] = "",
    serial: Annotated[str, _detail("TEXT", "Its serial number.")] = "",
    build: Annotated[str, _detail("TEXT", "The build that it came from.")] = "",
    material: Annotated[str, _detail("TEXT", "What it is made of.")] = "",
    operator: Annotated[str, _detail("TEXT", "Who scanned it.")] = "",
    logo: Annotated[Path | None, _detail("FILE", "A PNG or JPEG for the first page.")] = None,
    paper: Annotated[str, _detail("SIZE", "The size of the paper: a4 or letter.")] = "a4",
    force: Annotated[bool, Option("--force", help="Replace an earlier PDF.")] = False,
) -> None:
    """Write a saved result's report as a PDF. Without --pdf, draw its report.html again. Needs no scan."""
    details = {"part": part, "serial": serial, "build": build, "material": material, "operator": operator}
    if not pdf and (logo or any(details.values())):
        raise InputError("the part's details and the logo are for the PDF; give --pdf FILE too")

    from flawlight.report.pdf import write_pdf
    from flawlight.results.inspection import Inspection

    result = Inspection.load(folder)
    if pdf:
        print(f"PDF: {printable(write_pdf(result, pdf, force=force, logo=logo, paper=paper, **details))}")
    else:
        print(f"Report: {printable(result.write_report())}")
