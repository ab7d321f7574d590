"""The inspection report: one HTML file that needs no network."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined

from flawlight.report import result_words, rule_words, wording
from flawlight.report.cards import Card, deciding, excused_sentence, overrulings
from flawlight.report.charts import defect_charts, defect_maps
from flawlight.report.coverage import coverage_maps, gap_rows
from flawlight.report.pictures import KINDS
from flawlight.report.scene import scene
from flawlight.report.sensitivity import sensitivity_section
from flawlight.report.shape import Shape
from flawlight.report.slices import MOST_UNCERTAIN, slice_key
from flawlight.report.tables import table_sections

if TYPE_CHECKING:
    from flawlight.results.inspection import Inspection

PICTURED = 12
LISTED = 2000

_CHARTED = 5  # defects: a chart of fewer says less than the table

TEMPLATES = Environment(
    loader=PackageLoader("flawlight.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)
TEMPLATES.globals.update(words=wording, rule_words=rule_words, result_words=result_words)


def inspection_page(result: "Inspection", summary: dict[str, Any]) -> str:
    """Return the report. The defects that a rule names are pictured first, and then the largest."""
    defects, numbers, shape = result.defects, wording.Numbers.of(summary), Shape.of(result, summary)
    named = deciding(result)
    pictured = list(dict.fromkeys(named + defects["id"].head(PICTURED).to_list()))
    pictured = pictured[: max(PICTURED, min(len(named), 3 * PICTURED))]
    decided = [number for entry in result.decisions for number in entry.defects]
    pictured = list(dict.fromkeys(pictured + decided[:PICTURED]))
    listed = defects.filter((pl.int_range(pl.len()) < LISTED) | pl.col("id").is_in(named[:LISTED] + pictured))
    gap_maps, gap_colours = coverage_maps(result.coverage, summary["parts"])
    return TEMPLATES.get_template("inspection.html").render(
        title=result_words.title(summary),
        summary=summary,
        numbers=numbers,
        description=result.model.recipe.describe(),
        false_calls=result.model.false_calls.describe() if result.model.false_calls else [],
        date=wording.moment(datetime.now(UTC)),
        kinds=KINDS,
        overrulings=overrulings(result, numbers),
        excused=excused_sentence(result),
        sensitivity=sensitivity_section(result, summary),
        sections=table_sections(summary),
        shape=shape,
        gaps=gap_rows(result.coverage, numbers),
        gap_maps=gap_maps,
        gap_colours=gap_colours,
        maps=defect_maps(result, pictured[:PICTURED]),
        charts=len(defects) >= _CHARTED and defect_charts(result),
        scene=scene(result, pictured[:PICTURED], shape),
        rows=listed.to_dicts(),
        named=set(named),
        pictured=pictured,
        cards=[Card.of(result, number, numbers) for number in pictured],
        slice_key=slice_key(result),
        most_uncertain=MOST_UNCERTAIN,
    )
