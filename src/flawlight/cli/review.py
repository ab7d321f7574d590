"""The command that opens a result in the workbench."""

import signal
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def review(
    folder: Annotated[Path, Argument(metavar="DIR", help="What inspect wrote, for one scan or for several.")],
    port: Annotated[
        int, Option(metavar="N", min=0, max=65535, help="On this computer. By default, any that is free.")
    ] = 0,
    browser: Annotated[bool, Option(help="Open the page, as well as printing its address.")] = True,
) -> None:
    """Look through a result's slices in a browser, overrule its calls, and sign its report."""
    from flawlight.review.app import Workbench
    from flawlight.review.serving import Server

    server = Server(Workbench(folder), port)
    for stop in signal.Signals:  # so that a closed terminal leaves no copy of the scan behind
        if stop.name in ("SIGTERM", "SIGHUP"):
            signal.signal(stop, server.handle_exit)
    print(f"Workbench: {server.guarded.address}")
    print("Each decision is saved as it is made. Press Ctrl+C to stop.", flush=True)
    if browser:  # some browsers do not return until their page has come
        threading.Thread(
            target=webbrowser.open, args=[server.guarded.single_use_address], daemon=True
        ).start()
    with suppress(KeyboardInterrupt):
        server.run()
