"""The command that reproduces the papers' results."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from flawlight.cli import options
from flawlight.cli.terminal import printable, progress_bars
from flawlight.errors import InputError


def study(
    name: Annotated[
        str, Argument(help="autoencoders: the first paper's Tables 1 and 2 and Figures 3, 4 and 6.")
    ],
    out: Annotated[Path, Option(metavar="DIR", help="Where results.csv, the plots and the page go.")],
    quick: Annotated[
        bool, Option("--quick", help="Run every model and method briefly, to try it out.")
    ] = False,
    data: Annotated[
        Path | None, Option(metavar="DIR", help="Your own scans/ and masks/, in place of the simulator's.")
    ] = None,
    seeds: Annotated[int | None, Option(min=1, help="How many. By default 3, or 1 with --quick.")] = None,
    variational: options.Variational = None,
    force: options.Force = False,
) -> None:
    """Reproduce a paper's tables and figures. Run it again to resume after an interruption."""
    if name != "autoencoders":
        raise InputError(f"unknown study {name!r}: choose autoencoders")

    from flawlight.studies.autoencoders import run_study

    with progress_bars() as progress:
        seeds = seeds or (1 if quick else 3)
        page = run_study(
            out,
            data=data,
            seeds=seeds,
            quick=quick,
            variational=bool(variational),
            force=force,
            progress=progress,
        )
    print(f"Results: {printable(out / 'results.csv')}\nReport: {printable(page)}")
