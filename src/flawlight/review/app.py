"""The workbench's routes. What is slow to import waits until it is called for, after the first slice."""

import threading
from pathlib import Path
from typing import TYPE_CHECKING, Any

from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from flawlight.errors import InputError, readable
from flawlight.review.planes import Plane, plane_arrays
from flawlight.review.responses import as_arrays, as_json
from flawlight.review.session import Session
from flawlight.settings import checked

if TYPE_CHECKING:
    from flawlight.review.lots import LotBench

_HERE = Path(__file__).parent
# Windows may guess other types, and a browser runs no module that has the wrong one.
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_MOST_OPEN = 2  # results, each of which has its copies of a scan on the disk


class Workbench:
    """The application that serves a result, or the results in a batch's folder.

    Args:
        folder: What `flawlight inspect` wrote.
        home: The address of a page that a batch's page links back to.
        name: What that page calls the batch, in place of its folder's name.

    Raises:
        InputError: If the folder holds no inspection.
    """

    def __init__(self, folder: Path, home: str = "", name: str = "") -> None:
        self.folder = folder.resolve()
        self._heading = {"home": home, "name": readable(name or self.folder.name)}
        self.is_batch = not (folder / "summary.json").is_file() and _is_batch(folder)
        self.results = [] if self.is_batch else [self.folder]
        """The folders in the order of their addresses. One keeps its address while a batch grows."""
        self._open: dict[int, Session] = {}
        self._opening = threading.Lock()
        self._charts: list[str] = []
        if self.is_batch:
            self._batch(None)
        else:
            self.session(0)
        self.app = Starlette(routes=self._routes(), exception_handlers={InputError: refusal})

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
        routes = [
            *static_routes(),
            signing_route("/parts/{index:int}/", "result.html"),
            Route("/parts/{index:int}/{name}", self._part, methods=["GET", "POST"]),
        ]
        if not self.is_batch:
            return [Route("/", lambda _: RedirectResponse("parts/0/")), *routes]
        return [
            file_route("/", _HERE / "pages" / "batch.html"),
            Route("/batch", self._batch),
            Route("/charts/{index:int}", self._chart),
            Route("/named/{name}", self._named),
            *routes,
        ]

    def _named(self, request: Request) -> Response:
        """Lead to the part whose folder has a name."""
        if (folder := self.folder / request.path_params["name"]) not in self.results:
            self._batch(None)
        if folder not in self.results:
            raise HTTPException(404, "That part has no result now.")
        return RedirectResponse(f"../parts/{self.results.index(folder)}/")

    def _chart(self, request: Request) -> Response:
        """Answer with a control chart of the batch as the page was last sent it."""
        for chart in self._charts[request.path_params["index"] :][:1]:
            return Response(chart, media_type=_TYPES[".svg"])
        raise HTTPException(404)

    async def _part(self, request: Request) -> Response:
        values = await body_of(request) if request.method == "POST" else dict(request.query_params)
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

        from flawlight.report.blocks import as_data
        from flawlight.report.control import control_section
        from flawlight.results.batch import Batch
        from flawlight.results.control import runs_of
        from flawlight.review.batch import overview

        batch = Batch.read(self.folder).survey()
        with self._opening:
            folders = (self.folder / one.folder for one in batch.members if not one.problem)
            self.results += [one for one in folders if one not in self.results]
        blocks = as_data(control_section(runs_of(batch.rows())).blocks)
        charts = [item for block in blocks if block["kind"] == "pictures" for item in block["items"]]
        self._charts = [str(svg).replace("<svg ", '<svg font-family="sans-serif" ', 1) for svg, _ in charts]
        control = {
            "charts": [title for _, title in charts],
            "sentences": [block["note"] or " ".join(block["items"]) for block in blocks],
        }
        return as_json(overview(batch, self.results) | control | self._heading | {"stamp": stamp})


def workbench_for(folder: Path) -> "Workbench | LotBench":
    """Return the application that serves a `folder` of scans' results, or of the scores of images."""
    if not any((folder / name).exists() for name in (".flawlight-images", "images.json")):
        return Workbench(folder)
    from flawlight.review.lots import LotBench

    return LotBench(folder)


def _is_batch(folder: Path) -> bool:
    """Return whether a folder with no summary is a batch. If it is a result that was cut short, mend that."""
    from flawlight.results.batch import is_batch
    from flawlight.results.folder import holds_result, read_summary

    if holds_result(folder):
        read_summary(folder)
    elif not is_batch(folder):
        raise InputError(f"{folder}: holds no result; give the folder that flawlight inspect wrote")
    return not holds_result(folder)


def file_route(address: str, path: Path) -> Route:
    """Return the route that answers an `address` with the file at a `path`."""
    return Route(address, lambda _: FileResponse(path, media_type=_TYPES[path.suffix]))


def signing_route(address: str, name: str) -> Route:
    """Return the route that answers an `address` with the page of this `name`, and the dialog that signs."""
    page, dialog = ((_HERE / "pages" / one).read_text(encoding="utf-8") for one in (name, "signing.html"))
    return Route(address, lambda _: HTMLResponse(page.replace("</body>", f"{dialog}</body>")))


def static_routes(*folders: Path) -> list[Route]:
    """Return the routes of the pages' scripts and styles, and of those in any further `folders`."""
    files = [
        one for folder in (_HERE / "static", *folders) for one in folder.iterdir() if one.suffix in _TYPES
    ]
    files.append(_HERE.parent / "report" / "templates" / "viewer.js")
    return [file_route(f"/static/{one.name}", one) for one in files]


async def body_of(request: Request) -> dict[str, Any]:
    """Return the JSON object in a `request`, or raise an `InputError`."""
    try:
        if isinstance(values := await request.json(), dict):
            return values
    except (ValueError, RecursionError):
        pass
    raise InputError("the request must be a JSON object")


def refusal(_: Request, error: Exception) -> Response:
    """Answer with the message of an `error` that the user can act on."""
    return PlainTextResponse(readable(str(error)), 400)
