"""The command that gives a saved result a new verdict."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from flawlight.cli.terminal import exit_code, plain_warnings, print_error, print_summary
from flawlight.errors import InputError

if TYPE_CHECKING:
    from flawlight.volumes.verdicts.rules import Rules


def judge(
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder that inspect or images score wrote.")],
    rules: Annotated[Path, Option(metavar="TOML", help="The limits to judge by from now on.")],
    name: Annotated[
        str, Option(metavar="TEXT", help="Who changed the rules, for the record. By default, the login name.")
    ] = "",
    reason: Annotated[str, Option(metavar="TEXT", help="Why they were changed.")] = "",
) -> None:
    """Judge a saved result by other rules, without its scan. Exits 3 for reject and 4 for review."""
    from flawlight.io.outputs import locked
    from flawlight.lots.files import is_lot
    from flawlight.report.inspection import Inspection
    from flawlight.results.batch import Batch, has_list, is_batch
    from flawlight.results.folder import REPORT
    from flawlight.volumes.verdicts.rules import as_rules

    limits = as_rules(rules)

    def verdict_of(one: Path, problem: str = "") -> str | None:
        try:
            if problem:
                raise InputError(problem)
            result = Inspection.load(one).revise(limits, name, reason).latest()
        except InputError as error:
            print_error(error.for_command())
            return "error"
        print_summary(result.summary, one / REPORT)
        return result.verdict

    with plain_warnings():
        if is_lot(folder):
            raise typer.Exit(exit_code([_judge_images(folder, limits, name, reason)]))
        if not is_batch(folder):
            raise typer.Exit(exit_code([verdict_of(folder)]))
        with locked(folder):
            batch = Batch.read(folder).survey()
            if has_list(folder):
                batch.write(Inspection.index_page)
            verdicts = [verdict_of(folder / one.folder, one.problem) for one in batch.members]
            if has_list(folder):
                batch.write(Inspection.index_page)
    raise typer.Exit(exit_code(verdicts or ["error"]))


def _judge_images(folder: Path, rules: "Rules", name: str, reason: str) -> str:
    from flawlight.lots.document import tally_words
    from flawlight.lots.lot import Lot

    lot = Lot.load(folder).revise(rules, name, reason)
    print(f"Verdict: {lot.verdict}. {tally_words(lot.summary)}")
    return lot.verdict
