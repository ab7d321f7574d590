"""The inspection report: one HTML file that needs no network."""

from datetime import UTC, datetime
from pathlib import PurePath
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from flawlight.report.charts import defect_charts, scene
from flawlight.report.pictures import KINDS, defect_map
from flawlight.report.slices import MOST_UNCERTAIN, defect_slices
from flawlight.volumes.result import Findings
from flawlight.volumes.verdicts.judging import Verdict

PICTURED = 12
LISTED = 2000

TEMPLATES = Environment(
    loader=PackageLoader("flawlight.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)


def inspection_page(findings: Findings, summary: dict[str, Any], verdict: Verdict | None) -> str:
    """The defects that a rule names are pictured first, and then the largest."""
    name, defects = PurePath(findings.scan.name), findings.defects
    named = list(dict.fromkeys(one for check in (verdict.checks if verdict else ()) for one in check.defects))
    pictured = list(dict.fromkeys(named + defects["id"].head(PICTURED).to_list()))[
        : max(PICTURED, min(len(named), 3 * PICTURED))
    ]
    listed = sorted({*pictured, *defects["id"].head(LISTED)})
    return TEMPLATES.get_template("inspection.html").render(
        title="/".join(name.parts[-1 if name.suffix else -2 :]),  # a folder is often just called "slices"
        summary=summary,
        verdict=verdict,
        description=findings.recipe.describe(),
        false_calls=findings.false_calls.describe() if findings.false_calls else [],
        date=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        unit=findings.unit,
        kinds=KINDS,
        map=defect_map(findings, PICTURED),
        charts=len(defects) and defect_charts(findings),
        scene=scene(findings),
        rows=defects[[one - 1 for one in listed]].to_dicts(),
        named=named,
        pictured=pictured,
        worst=[(defects.row(one - 1, named=True), defect_slices(findings, one)) for one in pictured],
        most_uncertain=MOST_UNCERTAIN,
    )
