"""Let only the user's own page talk to the server."""

import secrets
from dataclasses import dataclass, field

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LOOPBACK = "127.0.0.1"

MOST_BYTES = 8 << 20
"""The longest body of a request. The largest that the page sends holds a logo."""

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_HEADERS = [
    (b"cache-control", b"no-store"),
    (b"content-security-policy", _POLICY.encode()),
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"same-origin"),  # the token is in the address
    (b"x-content-type-options", b"nosniff"),
]


@dataclass
class Guarded:
    """Serves an application under /TOKEN/, to requests that name this server and come from its own pages.

    The token is in the path because a browser sends its cookies to every port of a host.
    """

    app: ASGIApp
    port: int
    token: str = field(default_factory=secrets.token_urlsafe)
    ticket: str | None = field(default_factory=secrets.token_urlsafe)
    """Leads to the token once. A browser is started with it, since other users can read a command line."""

    @property
    def address(self) -> str:
        """The workbench's address, with its token."""
        return f"http://{LOOPBACK}:{self.port}/{self.token}/"

    @property
    def single_use_address(self) -> str:
        """An address that opens the workbench once, for handing to the browser."""
        return f"http://{LOOPBACK}:{self.port}/{self.ticket}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        app = self._intercept(scope) or self.app
        await app({**scope, "root_path": f"/{self.token}"}, receive, send_with_headers)

    def _intercept(self, scope: Scope) -> Response | None:
        """Return the answer to a request that must not reach the application."""
        headers, is_reading = Headers(scope=scope), scope["method"] in ("GET", "HEAD")
        host, given = headers.get("host"), scope["path"].removeprefix("/").partition("/")[0].encode()
        if host not in (f"{LOOPBACK}:{self.port}", f"localhost:{self.port}"):
            return PlainTextResponse("This server answers only under its own address.", 403)
        # A browser leaves the origin out when a page reads from its own server, but never when it writes.
        if headers.get("origin") != f"http://{host}" and ("origin" in headers or not is_reading):
            return PlainTextResponse("This server answers only its own pages.", 403)
        if self.ticket and secrets.compare_digest(given, self.ticket.encode()):
            self.ticket = None
            return RedirectResponse(f"/{self.token}/", 303)
        if not secrets.compare_digest(given, self.token.encode()):
            return PlainTextResponse("Open the address that Flawlight printed at its last start.", 403)
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > MOST_BYTES:
            return PlainTextResponse(
                f"A request must state its length, of at most {MOST_BYTES >> 20} MB.", 413
            )
        return None
