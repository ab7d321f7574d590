"""The command that sets batches side by side."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from flawlight.cli import options
from flawlight.cli.terminal import printable


def compare(
    batches: Annotated[
        list[Path],
        Argument(metavar="BATCH BATCH...", help="Folders that inspect wrote, each for several scans."),
    ],
    out: Annotated[Path, Option(metavar="DIR", help="Where the page and the tables go.")],
    force: options.Force = False,
) -> None:
    """Set batches side by side, and say which differences are beyond chance."""
    from flawlight.api.comparing import compare_batches
    from flawlight.report.batches import difference_sentences

    comparison = compare_batches(*batches)
    page = comparison.save(out, force=force)
    for sentence in difference_sentences(comparison.differences.filter("beyond_chance").to_dicts()):
        print(printable(sentence))
    for warning in comparison.warnings:
        print(f"Warning: {printable(warning)}")
    print(f"Report: {printable(page)}")
