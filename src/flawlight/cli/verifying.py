"""The command that checks a saved result for an auditor."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from flawlight.cli.terminal import print_error, printable
from flawlight.errors import InputError


def _file(text: str) -> Any:
    return Option(metavar="FILE", help=text)


def verify(
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder that inspect or images score wrote.")],
    pdf: Annotated[Path | None, _file("A PDF that should belong to the result.")] = None,
    trust: Annotated[
        Path | None, _file("The signer's certificate or its issuer's, in PEM or DER form.")
    ] = None,
    scan: Annotated[Path | None, _file("The scan, if it is no longer where it was.")] = None,
    model: Annotated[Path | None, _file("The model that should have been used.")] = None,
    cad: Annotated[Path | None, _file("The drawing that should have been used.")] = None,
) -> None:
    """Check that a result, its record and a PDF are unaltered. Exits 0 if so, whatever the verdict, or 2."""
    from flawlight.lots.files import is_lot
    from flawlight.lots.verification import verify_lot
    from flawlight.results import verification
    from flawlight.results.batch import Batch, is_batch

    folders, problems = [folder], []
    if is_lot(folder) and (scan or model or cad):
        raise InputError(f"{folder}: holds the scores of images, so it takes no --scan, --model or --cad")
    if not is_lot(folder) and is_batch(folder):
        if pdf or scan:
            raise InputError(f"{folder}: is a batch; with --pdf or --scan, give the folder of one result")
        batch = Batch.read(folder).survey()
        folders = [folder / one.folder for one in batch.members if not one.problem]
        problems = [one.problem for one in batch.members if one.problem] or batch.index_problems()
    for one in folders:
        found = (
            verify_lot(one, pdf, trust)
            if is_lot(one)
            else verification.verify(one, pdf, trust=trust, scan=scan, model=model, cad=cad)
        )
        print(f"{printable(one)}: {'FAILED' if found.problems else 'no change was found'}")
        for title, sentences in (("Checked:", found.checked), ("Not proved:", found.unproved)):
            if sentences:
                print(title, *map(printable, dict.fromkeys(sentences)), sep="\n  ")
        problems += found.problems
    for problem in dict.fromkeys(problems):
        print_error(problem)
    raise typer.Exit(2 if problems else 0)
