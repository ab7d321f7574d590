"""The station's routes. Each job's results are served by a workbench of their own."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, NonNegativeInt
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.types import Receive, Scope, Send

from flawlight.errors import InputError, readable
from flawlight.io.confinement import allowed
from flawlight.review.app import Workbench, body_of, file_route, refusal, static_routes
from flawlight.review.changes import Upload, rules_in
from flawlight.review.responses import as_json
from flawlight.settings import checked
from flawlight.station.forms import Form, choices, save_job
from flawlight.station.job import RESULTS, SETTINGS, Job
from flawlight.station.overview import overview
from flawlight.station.uploads import Uploads
from flawlight.station.workers import Worker
from flawlight.volumes.verdicts.rules import Rules
from flawlight.volumes.verdicts.words import key_words

_HERE = Path(__file__).parent


class _Piece(BaseModel):
    upload: str
    name: str
    offset: NonNegativeInt


class _Order(BaseModel):
    name: str
    upload: str = ""


class Station:
    """The application that serves the jobs in a folder, and keeps each one's work going.

    Args:
        folder: Where the jobs are kept. The caller holds its lock.
        others: Further folders, in which scans, drawings and inboxes may lie.
    """

    def __init__(self, folder: Path, others: Sequence[Path] = ()) -> None:
        self.roots = [one.resolve() for one in (folder, *others)]
        self.folder, self.uploads = self.roots[0], Uploads(self.roots[0])
        self._jobs: dict[str, Job] = {}
        self._problems: dict[str, str] = {}
        self._workers: dict[str, Worker] = {}
        self._benches: dict[str, Workbench] = {}
        self._changing = threading.RLock()
        routes = [
            file_route("/", _HERE / "station.html"),
            *static_routes(_HERE / "static"),
            Route("/upload", self._upload, methods=["POST"]),
            Route("/{name}", self._route, methods=["GET", "POST"]),
            Mount("/jobs/{job}", self._workbench),
        ]
        self.app = Starlette(routes=routes, exception_handlers={InputError: refusal})
        self.catch_up()

    def catch_up(self) -> None:
        """Read the jobs, whose files anyone may have changed, and give each that is not paused its worker."""
        with self._changing:
            jobs, problems = {}, {}
            for folder in sorted(file.parent for file in self.folder.glob(f"*/{SETTINGS}")):
                try:
                    jobs[folder.name] = Job.read(folder)
                except InputError as error:
                    problems[folder.name] = str(error)
            for name in [name for name, worker in self._workers.items() if worker.job != jobs.get(name)]:
                self._workers.pop(name).stop()
            for name, job in jobs.items():
                if name not in self._workers and not job.settings.is_paused:
                    self._workers[name] = Worker(job, self.roots)
                    self._workers[name].start()
            self._jobs, self._problems = jobs, problems

    def close(self) -> None:
        """Stop the jobs' work, and close their workbenches."""
        with self._changing:
            while self._workers:
                self._workers.popitem()[1].stop()
            while self._benches:
                self._benches.popitem()[1].close()
            self.uploads.clear()

    async def _upload(self, request: Request) -> Response:
        piece = checked(_Piece, **request.query_params)
        await run_in_threadpool(
            self.uploads.add, piece.upload, piece.name, piece.offset, await request.body()
        )
        return as_json(None)

    async def _route(self, request: Request) -> Response:
        values = await body_of(request) if request.method == "POST" else {}
        return as_json(
            await run_in_threadpool(self._answer, request.method, request.path_params["name"], values)
        )

    def _answer(self, method: str, name: str, values: dict[str, Any]) -> Any:
        match method, name:
            case "GET", "state":
                self.catch_up()
                jobs = [overview(job, self._workers.get(name)) for name, job in self._jobs.items()]
                return {
                    "folder": str(self.folder),
                    "jobs": jobs,
                    "problems": list(map(readable, self._problems.values())),
                }
            case "GET", "choices":
                return choices(self.roots) | {"labels": {key: key_words(key) for key in Rules.model_fields}}
            case "POST", "read-rules":
                return rules_in(checked(Upload, **values)).as_given()
            case "POST", "save":
                with self._changing:
                    save_job(self.folder, checked(Form, **values), self.uploads, list(self._jobs.values()))
            case "POST", "drop":
                job = self._job((order := checked(_Order, **values)).name)
                self.uploads.move(order.upload, allowed(job.folder / job.settings.inbox))
            case "POST", "pause" | "start":
                with self._changing:
                    job = self._job(checked(_Order, **values).name)
                    if worker := self._workers.pop(job.folder.name, None):
                        worker.stop()
                    replace(
                        job, settings=job.settings.model_copy(update={"is_paused": name == "pause"})
                    ).write()
            case _:
                raise HTTPException(404)
        return self.catch_up()

    def _job(self, name: str) -> Job:
        with suppress(KeyError):
            return self._jobs[name]
        raise HTTPException(404, "There is no such job.")

    def _bench(self, name: str) -> Workbench:
        with self._changing:
            if name not in self._benches:
                self._benches[name] = Workbench(allowed(self._job(name).folder / RESULTS), "../../", name)
            return self._benches[name]

    async def _workbench(self, scope: Scope, receive: Receive, send: Send) -> None:
        name = scope["path_params"]["job"]
        bench = self._benches.get(name) or await run_in_threadpool(self._bench, name)
        await bench.app({**scope, "path_params": {}}, receive, send)
