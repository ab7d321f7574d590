"""The command that gives a saved result a new verdict."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from flawlight.cli.terminal import exit_code, print_summary, printable
from flawlight.errors import InputError


def judge(
    folder: Annotated[
        Path, Argument(metavar="DIR", help="The folder that inspect wrote, for one scan or for several.")
    ],
    rules: Annotated[Path, Option(metavar="TOML", help="The limits to judge by from now on.")],
    name: Annotated[str, Option(metavar="TEXT", help="Who changed the rules, for the record.")] = "",
    reason: Annotated[str, Option(metavar="TEXT", help="Why they were changed.")] = "",
) -> None:
    """Judge a saved result by other rules, without its scan. Exits 3 for reject and 4 for review."""
    from flawlight.results.folder import REPORT, is_result
    from flawlight.results.inspection import Inspection
    from flawlight.volumes.verdicts.rules import as_rules

    limits, verdicts = as_rules(rules), []
    batch = sorted(filter(is_result, folder.iterdir())) if folder.is_dir() and not is_result(folder) else []
    for one in batch or [folder]:
        try:
            result = Inspection.load(one).revise(limits, name, reason).latest()
        except InputError as error:
            print(f"error: {printable(error)}", file=sys.stderr)
            verdicts.append("error")
        else:
            print_summary(result.summary, one / REPORT)
            verdicts.append(result.verdict or "error")
    raise typer.Exit(exit_code(verdicts))
