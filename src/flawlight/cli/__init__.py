"""The `flawlight` command. Each command imports what it needs when it runs, so that help is quick."""

import atexit
import gc
import io
import logging
import os
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from flawlight.allocator import keep_freed_memory
from flawlight.cli import (
    builds,
    comparing,
    images,
    info,
    inspecting,
    judging,
    qualifying,
    report,
    review,
    scans,
    simulation,
    studies,
    verifying,
)
from flawlight.cli.terminal import print_error
from flawlight.errors import InputError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (
    simulation.demo,
    review.serve,
    inspecting.inspect,
    review.review,
    judging.judge,
    report.report,
    verifying.verify,
    comparing.compare,
    scans.fit,
    scans.evaluate,
    scans.pod,
    qualifying.qualify,
    info.info,
    builds.meltpool,
    simulation.simulate,
):
    app.command()(command)
app.add_typer(images.app, name="images")
app.add_typer(studies.app, name="study")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"flawlight {version('flawlight')}")
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Find the defects in CT scans, melt-pool data and photographs, and say how sure each call is."""


def _collect_seldom() -> None:
    """Spare the modules, none of which is garbage, from being searched for it at the start and the end.

    The imports of an inspection make about 140 collections of the middle generation. By default every tenth
    may be followed by a full one, and those take a second in all. Young garbage is freed as often as ever.
    """
    gc.set_threshold(*gc.get_threshold()[:2], 200)
    atexit.register(gc.freeze)


def _spell_out_missing_letters() -> None:
    """Windows redirects output in a code page that may lack a letter of a name. That must not end the run."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def main() -> None:
    """Run the command. An `InputError` is printed as one line, and exits with code 2."""
    keep_freed_memory()
    _spell_out_missing_letters()
    _collect_seldom()
    logging.getLogger("tifffile").disabled = True  # what matters of its complaints becomes an InputError
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    try:
        app(prog_name="flawlight")
    except InputError as error:
        print_error(error.for_command())
        sys.exit(2)
