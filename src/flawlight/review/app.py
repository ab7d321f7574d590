"""The workbench's routes. What is slow to import waits until it is called for, after the first slice."""

import threading
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from flawlight.errors import InputError, readable
from flawlight.review.planes import Plane, plane_arrays
from flawlight.review.responses import as_arrays, as_json
from flawlight.review.session import Session
from flawlight.settings import checked

_HERE = Path(__file__).parent
# Windows may guess other types, and a browser runs no module that has the wrong one.
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_MOST_OPEN = 2  # results, each of which has its copies of a scan on the disk


class Workbench:
    """The application that serves a result, or the results in a batch's folder.

    Args:
        folder: What `flawlight inspect` wrote.

    Raises:
        InputError: If the folder holds no inspection.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.is_batch = not (folder / "summary.json").is_file() and _is_batch(folder)
        self.results = [] if self.is_batch else [self.folder]
        """The folders in the order of their addresses. One keeps its address while a batch grows."""
        self._open: dict[int, Session] = {}
        self._opening = threading.Lock()
        if self.is_batch:
            self._batch(None)
        else:
            self.session(0)
        self.app = Starlette(routes=self._routes(), exception_handlers={InputError: _refusal})

    def session(self, index: int) -> Session:
        """Return the session of a result. Opening one closes the one that was used longest ago."""
        if index >= len(self.results):
            raise HTTPException(404)
        with self._opening:
            session = self._open.pop(index, None) or Session(self.results[index])
            self._open[index] = session
            if len(self._open) > _MOST_OPEN:
                threading.Thread(target=self._open.pop(next(iter(self._open))).close).start()
        return session

    def close(self) -> None:
        """Finish the reports, and delete the copies of the scans."""
        while self._open:
            self._open.popitem()[1].close()

    def _routes(self) -> list[Route]:
        def file(address: str, path: Path) -> Route:
            return Route(address, lambda _: FileResponse(path, media_type=_TYPES[path.suffix]))

        routes = [
            *(
                file(f"/static/{one.name}", one)
                for one in (_HERE / "static").iterdir()
                if one.suffix in _TYPES
            ),
            file("/static/viewer.js", _HERE.parent / "report" / "templates" / "viewer.js"),
            file("/parts/{index:int}/", _HERE / "pages" / "result.html"),
            Route("/parts/{index:int}/{name}", self._part, methods=["GET", "POST"]),
        ]
        if not self.is_batch:
            return [Route("/", lambda _: RedirectResponse("parts/0/")), *routes]
        return [file("/", _HERE / "pages" / "batch.html"), Route("/batch", self._batch), *routes]

    async def _part(self, request: Request) -> Response:
        values = await _body(request) if request.method == "POST" else dict(request.query_params)
        return await run_in_threadpool(self._answer, request.method, values, **request.path_params)

    def _answer(self, method: str, values: dict[str, Any], index: int, name: str) -> Response:
        session = self.session(index)
        session.notice_move()
        match method, name:
            case "GET", "grid":
                return as_json(
                    session.glance.grid() | {"name": session.folder.name, "in_batch": self.is_batch}
                )
            case "GET", "status":
                return as_json(session.status())
            case "GET", "plane":
                response = as_arrays(plane_arrays(session, checked(Plane, **values)))
                response.background = BackgroundTask(session.start)
                return response
        session.start().result()
        from flawlight.review.answers import answer

        return answer(session, method, name, values)

    def _batch(self, request: Request | None) -> Response:
        """Answer with the batch, or with null if it is as the page's `unless` says that it last saw it."""
        files = [self.folder, self.folder / "index.csv", *(one / "summary.json" for one in self.results)]
        stamp = str(hash(tuple(file.stat().st_mtime_ns for file in files if file.exists())))
        if request and request.query_params.get("unless") == stamp:
            return as_json(None)

        from flawlight.results.batch import Batch
        from flawlight.review.batch import overview

        batch = Batch.read(self.folder).survey()
        with self._opening:
            folders = (self.folder / one.folder for one in batch.members if not one.problem)
            self.results += [one for one in folders if one not in self.results]
        return as_json(overview(batch, self.results) | {"stamp": stamp})


def _is_batch(folder: Path) -> bool:
    """Return whether a folder with no summary is a batch. If it is a result that was cut short, mend that."""
    from flawlight.results.batch import is_batch
    from flawlight.results.folder import holds_result, read_summary

    if holds_result(folder):
        read_summary(folder)
    elif not is_batch(folder):
        raise InputError(f"{folder}: holds no result; give the folder that flawlight inspect wrote")
    return not holds_result(folder)


async def _body(request: Request) -> dict[str, Any]:
    try:
        if isinstance(values := await request.json(), dict):
            return values
    except (ValueError, RecursionError):
        pass
    raise InputError("the request must be a JSON object")


def _refusal(_: Request, error: Exception) -> Response:
    return PlainTextResponse(readable(str(error)), 400)
