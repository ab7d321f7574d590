"""The answers to the requests that need a loaded result."""

from collections.abc import Callable
from typing import Any

from pydantic import BaseModel, PositiveInt
from starlette.exceptions import HTTPException
from starlette.responses import Response

from flawlight.report import meshes
from flawlight.review import changes, faces, panels
from flawlight.review.responses import as_arrays, as_json
from flawlight.review.session import Session
from flawlight.settings import checked


class _Numbered(BaseModel):
    number: PositiveInt


_CHANGES: dict[str, tuple[Callable[[Session, Any], object], type[BaseModel]]] = {
    "decide": (changes.decide, changes.NewDecision),
    "read-rules": (changes.read_rules_file, changes.Upload),
    "try-rules": (changes.try_rules, changes.Trial),
    "apply-rules": (changes.apply_rules, changes.NewRules),
    "face": (faces.clicked_face, faces.Click),
    "locate": (changes.locate_scan, changes.ScanPath),
}


def answer(session: Session, method: str, name: str, values: dict[str, Any]) -> Response:
    """Answer a request, whose `values` are its query or its JSON body."""
    result, numbers = session.shown(values), session.glance.numbers
    match method, name:
        case "GET", "review":
            return as_json(panels.review(result))
        case "GET", "table":
            return as_json(panels.table(result, checked(panels.TablePage, **values), numbers))
        case "GET", "defect" | "gap" | "rule" | "part":
            return as_json(getattr(panels, name)(result, checked(_Numbered, **values).number, numbers))
        case "GET", "outcomes":
            return as_json(panels.outcomes(result, values.get("key", "")))
        case "GET", "marks":
            return as_arrays(meshes.marks(result))
        case "GET", "surface":
            return as_arrays(session.remembered(name, lambda: meshes.part_surface(result)))
        case "GET", "shapes":
            return as_arrays(session.remembered(name, lambda: meshes.largest_shapes(session.result)))
        case "GET", "shape":
            panels.row_of(result, number := checked(_Numbered, **values).number)
            return as_arrays(meshes.defect_shapes(result, [number]))
        case "POST", "pdf":
            content = changes.issue_pdf(session, checked(changes.Issue, **values))
            return Response(content, media_type="application/pdf")
        case "POST", _ if name in _CHANGES:
            change, form = _CHANGES[name]
            return as_json(change(session, checked(form, **values)))
    raise HTTPException(404)
