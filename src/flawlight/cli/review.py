"""The command that opens a result in the workbench."""

import ctypes
import platform
import signal
import sys
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from flawlight.cli.terminal import plain_warnings

_TURN = 0.0005  # seconds for each thread; with Python's 0.005, slices lag while the result loads
_MALLOC_SETTINGS = (-1, -2, -3)  # M_TRIM_THRESHOLD, M_TOP_PAD and M_MMAP_THRESHOLD in malloc.h


def review(
    folder: Annotated[
        Path, Argument(metavar="DIR", help="The folder that inspect wrote, for one scan or for several.")
    ],
    port: Annotated[
        int,
        Option(metavar="N", min=0, max=65535, help="The port to listen on. By default, any that is free."),
    ] = 0,
    browser: Annotated[bool, Option(help="Open the page, as well as printing its address.")] = True,
) -> None:
    """Look through a result's slices in a browser, overrule its calls, and sign its report."""
    _return_freed_memory()
    sys.setswitchinterval(_TURN)
    from flawlight.review.app import Workbench
    from flawlight.review.serving import Server

    server = Server(Workbench(folder), port)
    for stop in signal.Signals:  # so that a closed terminal leaves no copy of the scan behind
        if stop.name in ("SIGTERM", "SIGHUP"):
            signal.signal(stop, server.handle_exit)
    print(f"Workbench: {server.guarded.address}")
    print("Each decision is saved as it is made. Press Ctrl-C to stop.", flush=True)
    if browser:  # some browsers do not return until their page has come
        threading.Thread(
            target=webbrowser.open, args=[server.guarded.single_use_address], daemon=True
        ).start()
    with suppress(KeyboardInterrupt), plain_warnings():
        server.run()


def _return_freed_memory() -> None:
    """Undo the other commands' hoarding of freed memory, since each of a server's threads would hoard."""
    if platform.libc_ver()[0] == "glibc":
        for setting in _MALLOC_SETTINGS:
            ctypes.CDLL(None).mallopt(setting, 1 << 20)
