"""The options that choose a quantum back end, and the question before a paid one."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

_PANEL = "Quantum back end"


def _option(*names: str, **settings: Any) -> Any:
    return Option(*names, **settings, rich_help_panel=_PANEL)


Backend = Annotated[
    str | None,
    _option(
        metavar="NAME",
        help="Where circuits run: exact, shots, noisy, fake_brisbane, or a device such as ibm_fez.",
    ),
]
ScoringBackend = Annotated[
    str | None,
    _option(
        metavar="NAME", help="The back end that will score. The centre and threshold are also set there."
    ),
]
Shots = Annotated[int | None, _option(min=1, metavar="N", help="The shots for each circuit (default 5000).")]
Fraction = Annotated[
    str | None,
    _option(metavar="SHARE", help="The share of the circuits to run on the back end. The rest are exact."),
]
Circuits = Annotated[
    int | None,
    _option(
        min=1,
        max=10**12,
        metavar="N",
        help="The most circuits to run on the back end. With no fraction, the default on Qiskit is 256.",
    ),
]
Layers = Annotated[
    list[str] | None,
    _option(
        metavar="NAME", help="A layer to run on the back end. Repeat it for more. By default, all that fit."
    ),
]
Yes = Annotated[bool, _option("--yes", help="Use a real device without asking.")]


def chosen_backend(name: str, shots: int | None, yes: bool, out: Path) -> Any:
    """Return the back end that the options choose.

    Args:
        name: The back end's name.
        shots: The shots for each circuit, or None for the default.
        yes: Whether a paid device may be used without asking.
        out: The output folder, in which a paid device's jobs are kept.
    """
    from flawlight.backends import get_backend

    return get_backend(name, shots, confirm=yes or _ask, jobs=out / ".flawlight-jobs")


def place_settings(name: str | None, shots: int | None, yes: bool, out: Path) -> dict[str, Any]:
    """Return the back end as a detector's keyword argument. Shots alone mean native sampling."""
    return {"backend": chosen_backend(name, shots, yes, out)} if name else {"shots": shots}


def mix_settings(
    name: str | None,
    shots: int | None,
    fraction: str | None,
    circuits: int | None,
    layers: list[str] | None,
    yes: bool,
    out: Path,
) -> dict[str, Any]:
    """Return the options for a back end as the keyword arguments that `inspect` and `score` take."""
    from flawlight.io.units import parse_share

    share = None if fraction is None else parse_share(fraction, "--fraction")
    return place_settings(name, shots, yes, out) | {
        "fraction": share,
        "circuits": circuits,
        "on_layers": layers,
    }


def _ask(device: str, circuits: int, shots: int) -> bool:
    from flawlight.cli.terminal import bars_paused

    with bars_paused():
        question = (
            f"Run up to {circuits:,} circuits of {shots:,} shots on {device}? This uses paid device time."
        )
        return sys.stdin.isatty() and typer.confirm(question, err=True)
