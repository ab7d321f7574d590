"""The workbench for a lot of photographs."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from flawlight.errors import InputError
from flawlight.lots.document import cards_of, lot_document
from flawlight.lots.lot import Lot
from flawlight.report.blocks import as_data
from flawlight.review.app import body_of, refusal, signing_route, static_routes
from flawlight.review.changes import Issue, issue_pdf
from flawlight.review.responses import as_json
from flawlight.settings import checked
from flawlight.volumes.verdicts.decisions import in_force


class _Answer(BaseModel):
    model_config = ConfigDict(extra="forbid")

    revision: int
    action: Literal["dismiss", "confirm", "clear", "undo"]
    name: str
    reason: str
    images: list[int] = []
    undoes: int | None = None


class LotBench:
    """The application that serves the `folder` that `flawlight images score` wrote.

    Raises:
        InputError: If the folder holds no lot that can be reviewed.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self._changing = folder, threading.Lock()
        self.lot = Lot.load(folder)
        routes = [
            *static_routes(),
            signing_route("/", "lot.html"),
            Route("/lot", self._lot),
            Route("/pictures/{name}", self._picture),
            Route("/{name}", self._post, methods=["POST"]),
        ]
        self.app = Starlette(routes=routes, exception_handlers={InputError: refusal})

    def change(self, make: Callable[[Lot], Lot], seen: int) -> Lot:
        """Return what `make` gives for the latest revision, if that is the one that the inspector has `seen`.

        Raises:
            InputError: If it is not, or `make` refuses.
        """
        with self._changing:
            if seen != self.lot.revision:
                raise InputError(
                    "This has changed since the page was drawn, so nothing was recorded. Reload it."
                )
            self.lot = make(self.lot)
            return self.lot

    def close(self) -> None:
        """Wait for any decision that is being written."""
        with self._changing:
            pass

    def _lot(self, _: Request) -> Response:
        with self._changing:
            self.lot = lot = Lot.load(self.folder)
        content, cards, standing = lot_document(lot, "words"), cards_of(lot), in_force(lot.record)
        signed = lot.signatures[-1] if lot.signatures else None
        return as_json(
            as_data(content)
            | {
                "cards": cards,
                "queue": [one["number"] for one in cards if one["verdict"] == "review"],
                "names": {"part": lot.signed_for()[0], "serial": signed and signed.serial},
                "signed": [one.name for one in lot.signatures],
                "last": {"revision": standing[-1].revision, "what": lot.describe(standing[-1])}
                if standing
                else None,
            }
        )

    def _picture(self, request: Request) -> Response:
        name, pictures = request.path_params["name"], self.lot.pictures
        if not pictures or name not in pictures.names(""):
            raise HTTPException(404)
        return Response(
            pictures.read(name), media_type="image/png" if name.endswith(".png") else "image/jpeg"
        )

    async def _post(self, request: Request) -> Response:
        return await run_in_threadpool(self._answer, request.path_params["name"], await body_of(request))

    def _answer(self, name: str, values: dict[str, Any]) -> Response:
        if name == "pdf":
            return Response(issue_pdf(self, checked(Issue, **values)), media_type="application/pdf")
        if name != "decide":
            raise HTTPException(404)
        answer = checked(_Answer, **values)
        self.change(lambda lot: lot.decide(**answer.model_dump(exclude={"revision"})), answer.revision)
        return as_json(None)
