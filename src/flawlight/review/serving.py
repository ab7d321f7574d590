"""Run the workbench on this computer's loopback address."""

import socket
from typing import Protocol

import uvicorn
from starlette.applications import Starlette

from flawlight.errors import InputError
from flawlight.review.guards import LOOPBACK, Guarded


class Served(Protocol):
    """A workbench, or the station."""

    app: Starlette

    def close(self) -> None:
        """Finish its work."""


class Server(uvicorn.Server):
    """Listens as soon as it is made, and answers from `run` until it is interrupted or told it `should_exit`.

    Args:
        workbench: What it serves. It is closed when the server stops.
        port: 0 takes any that is free.

    Raises:
        InputError: If the port is taken.
    """

    def __init__(self, workbench: Served, port: int = 0) -> None:
        try:
            self.listener = socket.create_server((LOOPBACK, port))
        except OSError as error:
            raise InputError(f"cannot listen on port {port} ({error.strerror}); choose another") from error
        # Without this, the end of each answer waits 40 ms for the browser to acknowledge its start.
        self.listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self.workbench, self.guarded = workbench, Guarded(workbench.app, self.listener.getsockname()[1])
        # There is no access log, since each line of one would hold the token.
        options: dict = {
            "log_level": "error",
            "access_log": False,
            "proxy_headers": False,
            "server_header": False,
        }
        super().__init__(uvicorn.Config(self.guarded, ws="none", lifespan="off", **options))

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        """Start answering on the socket that is listening already."""
        await super().startup([self.listener])

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Stop answering, and close the workbench."""
        await super().shutdown([self.listener])
        self.workbench.close()
