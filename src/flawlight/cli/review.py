"""The commands that serve pages: the workbench, and the station."""

import signal
import sys
import threading
import webbrowser
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from flawlight.allocator import return_freed_memory
from flawlight.cli.terminal import plain_warnings
from flawlight.errors import InputError

_TURN = 0.0005  # seconds for each thread; with Python's 0.005, slices lag while the result loads


Port = Annotated[
    int, Option(metavar="N", min=0, max=65535, help="The port to listen on. By default, any that is free.")
]
Browser = Annotated[bool, Option(help="Open the page, as well as printing its address.")]


def review(
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder that inspect or images score wrote.")],
    port: Port = 0,
    browser: Browser = True,
) -> None:
    """Look through a result's slices or images in a browser, overrule its calls, and sign its report."""
    from flawlight.review.app import workbench_for

    _serve("Workbench", lambda: workbench_for(folder), port, browser)


def serve(
    folder: Annotated[
        Path, Argument(metavar="FOLDER", help="Where the jobs are kept. It may be new or empty.")
    ],
    others: Annotated[
        list[Path] | None,
        Option(
            "--folder",
            metavar="DIR",
            help="A further folder that holds scans or drawings, such as the scanner's.",
        ),
    ] = None,
    port: Port = 0,
    browser: Browser = True,
) -> None:
    """Set up jobs in a browser, inspect each scan that arrives for them, and review and sign the results."""
    from flawlight.io.confinement import confined
    from flawlight.io.locking import locked
    from flawlight.station.app import Station

    for other in (one for one in others or () if not one.is_dir()):
        raise InputError(f"{other}: is not a folder")
    with locked(folder), confined([folder.resolve(), *(one.resolve() for one in others or ())]):
        _serve("Station", lambda: Station(folder, others or ()), port, browser)


def _serve(name: str, opened: Callable[[], Any], port: int, browser: bool) -> None:
    return_freed_memory()
    sys.setswitchinterval(_TURN)
    from flawlight.review.serving import Server

    server = Server(opened(), port)
    for stop in signal.Signals:  # so that a closed terminal leaves no copy of the scan behind
        if stop.name in ("SIGTERM", "SIGHUP"):
            signal.signal(stop, server.handle_exit)
    print(f"{name}: {server.guarded.address}")
    print("Each decision is saved as it is made. Press Ctrl-C to stop.", flush=True)
    if browser:  # some browsers do not return until their page has come
        threading.Thread(
            target=webbrowser.open, args=[server.guarded.single_use_address], daemon=True
        ).start()
    with suppress(KeyboardInterrupt), plain_warnings():
        server.run()
