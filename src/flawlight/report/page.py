"""The inspection report: one HTML file that needs no network."""

from datetime import UTC, datetime
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from flawlight.report.charts import defect_charts, scene
from flawlight.report.coverage import coverage_map
from flawlight.report.pictures import KINDS, defect_map
from flawlight.report.slices import MOST_UNCERTAIN, defect_slices

if TYPE_CHECKING:
    from flawlight.volumes.result import Inspection

PICTURED = 12
LISTED = 2000

TEMPLATES = Environment(
    loader=PackageLoader("flawlight.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)


def inspection_page(result: "Inspection", summary: dict[str, Any]) -> str:
    """Return the report. The defects that a rule names are pictured first, and then the largest."""
    verdict = result.judgement
    name, defects = PurePath(result.scan.volume.name), result.defects
    named = list(dict.fromkeys(one for check in (verdict.checks if verdict else ()) for one in check.defects))
    pictured = list(dict.fromkeys(named + defects["id"].head(PICTURED).to_list()))[
        : max(PICTURED, min(len(named), 3 * PICTURED))
    ]
    listed = sorted({*pictured, *defects["id"].head(LISTED)})
    return TEMPLATES.get_template("inspection.html").render(
        title="/".join(name.parts[-1 if name.suffix else -2 :]),  # a folder is often just called "slices"
        summary=summary,
        verdict=verdict,
        description=result.model.recipe.describe(),
        false_calls=result.model.false_calls.describe() if result.model.false_calls else [],
        date=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        unit=result.unit,
        kinds=KINDS,
        map=len(defects) and defect_map(result, PICTURED),
        gap_sentences=result.coverage.describe(result.coverage.gaps),
        coverage_map=coverage_map(result.coverage, summary["parts"]),
        charts=len(defects) and defect_charts(result),
        scene=scene(result),
        rows=defects[[one - 1 for one in listed]].to_dicts(),
        named=named,
        pictured=pictured,
        worst=[(defects.row(one - 1, named=True), defect_slices(result, one)) for one in pictured],
        most_uncertain=MOST_UNCERTAIN,
    )
