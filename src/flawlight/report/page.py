"""The inspection report: one HTML file that needs no network."""

from pathlib import PurePath

from jinja2 import Environment, PackageLoader, StrictUndefined

from flawlight.report.pictures import KINDS, defect_map, defect_slices
from flawlight.volumes.findings import Findings

PICTURED = 12
LISTED = 2000

TEMPLATES = Environment(
    loader=PackageLoader("flawlight.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)


def inspection_page(findings: Findings) -> str:
    name = PurePath(findings.scan.name)
    worst = findings.defects.head(PICTURED).to_dicts()
    return TEMPLATES.get_template("inspection.html").render(
        title="/".join(name.parts[-1 if name.suffix else -2 :]),  # a folder is often just called "slices"
        summary=findings.summary,
        description=findings.recipe.describe(),
        unit=findings.unit,
        colours={kind: colour for kind, (colour, _) in KINDS.items()},
        map=defect_map(findings, PICTURED),
        rows=findings.defects.head(LISTED).to_dicts(),
        worst=[(row, defect_slices(findings, row["id"])) for row in worst],
    )
