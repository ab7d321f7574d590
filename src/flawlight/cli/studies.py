"""The commands that reproduce the papers' results."""

from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from flawlight.cli import backends, options
from flawlight.cli.terminal import printable, progress_bars

app = typer.Typer(
    no_args_is_help=True,
    help="Reproduce a paper's tables and figures. Run it again to resume after an interruption.",
)

Out = Annotated[Path, Option(metavar="DIR", help="Where results.csv, the plots and the page go.")]
Quick = Annotated[bool, Option("--quick", help="Run everything briefly, to try it out.")]
Seeds = Annotated[
    int | None,
    Option(
        min=1,
        max=1000,
        help="Repeats: by default 6 for the first paper, 3 for the second, and 1 with --quick.",
    ),
]
Digits = Annotated[
    list[Path] | None,
    Option(
        metavar="DIR", help="A data set's four IDX files; repeat it for more. By default they are downloaded."
    ),
]


@app.command()
def autoencoders(
    out: Out,
    quick: Quick = False,
    data: Annotated[
        Path | None, Option(metavar="DIR", help="Your own scans/ and masks/, in place of the simulator's.")
    ] = None,
    seeds: Seeds = None,
    variational: options.Variational = None,
    force: options.Force = False,
) -> None:
    """The first paper's Tables 1 and 2 and Figures 3, 4 and 6."""
    seeds = seeds or (1 if quick else 6)
    _run("autoencoders", out, data=data, seeds=seeds, quick=quick, variational=bool(variational), force=force)


@app.command()
def deep_svdd(
    out: Out, quick: Quick = False, data: Digits = None, seeds: Seeds = None, force: options.Force = False
) -> None:
    """The second paper's Table 1 and Figure 5, and the geometric objective, on MNIST and Fashion-MNIST."""
    _run("deep_svdd", out, data=data or [], seeds=seeds or (1 if quick else 3), quick=quick, force=force)


@app.command()
def fidelity(
    out: Out,
    quick: Quick = False,
    backend: backends.Backend = None,
    yes: backends.Yes = False,
    force: options.Force = False,
) -> None:
    """The first paper's Figures 7 and 8: one layer on a device (default fake_brisbane)."""
    device = partial(backends.chosen_backend, backend or "fake_brisbane", yes=yes, out=out)
    _run("fidelity", out, device=device, quick=quick, force=force)


@app.command()
def hardware_fraction(
    out: Out,
    quick: Quick = False,
    backend: backends.Backend = None,
    shots: backends.Shots = None,
    yes: backends.Yes = False,
    force: options.Force = False,
) -> None:
    """The first paper's Figure 9: an autoencoder with 256 circuits on a device (default fake_brisbane)."""
    device = backends.chosen_backend(backend or "fake_brisbane", shots, yes, out)
    _run("hardware_fraction", out, backend=device, quick=quick, force=force)


@app.command()
def noisy_svdd(
    out: Out,
    quick: Quick = False,
    data: Digits = None,
    backend: backends.Backend = None,
    shots: backends.Shots = None,
    yes: backends.Yes = False,
    force: options.Force = False,
) -> None:
    """The second paper's hybrid on a device (default noisy), and trained with shots and through noise."""
    device = backends.chosen_backend(backend or "noisy", shots, yes, out)
    _run("noisy_svdd", out, backend=device, data=data or [], quick=quick, force=force)


def _run(module: str, out: Path, **settings: Any) -> None:
    from flawlight.io.outputs import locked

    with locked(out), progress_bars() as progress:
        page = import_module(f"flawlight.studies.{module}").run_study(out, progress=progress, **settings)
    print(f"Results: {printable(out / 'results.csv')}\nReport: {printable(page)}")
