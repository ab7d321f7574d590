"""A document as one HTML file that needs no network."""

from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from flawlight import wording
from flawlight.report.control import control_section
from flawlight.report.document import document
from flawlight.report.meshes import packed_scene
from flawlight.results.control import runs_of
from flawlight.results.index import Row, as_cells
from flawlight.results.result import Result
from flawlight.results.revisions import SHORT

VIEWER = Path(__file__).parent / "templates" / "viewer.js"

TEMPLATES = Environment(
    loader=PackageLoader("flawlight.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)
TEMPLATES.globals.update(words=wording)


def inspection_page(result: Result, summary: wording.Entry, is_short: bool, in_batch: bool) -> str:
    """Return a `result`'s report, which `Inspection.page` describes."""
    is_short = is_short or bool(result.lacks)
    content = document(result, summary, "words" if is_short else "page")
    return TEMPLATES.get_template("inspection.html").render(
        vars(content),
        mark=SHORT * is_short,
        lacks=result.lacks,
        in_batch=in_batch,
        viewer=VIEWER.read_text(encoding="utf-8"),
        scene=not is_short and packed_scene(result, content.pictured),
    )


def index_page(rows: list[Row]) -> str:
    """Return the index of a batch that has these `rows`."""
    verdicts = [row["verdict"] for row in rows]
    return TEMPLATES.get_template("index.html").render(
        title=wording.count(len(rows), "scan"),
        rows=as_cells(rows),
        control=control_section(runs_of(rows)),
        counts={name: verdicts.count(name) for name in wording.SEVERITY if name in verdicts},
    )
