"""Maps and charts of all the defects together."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from flawlight.report.blocks import Block, Section, section
from flawlight.report.pictures import KINDS
from flawlight.report.plots import Plot, histogram
from flawlight.report.views import views_of
from flawlight.results.heights import porosity_by_height
from flawlight.results.result import Result
from flawlight.wording import Entry

_DRAWN = 5000  # defects that a picture marks, largest first
_NUMBERED = 12
_CHARTED = 5  # defects: a chart of fewer says less than the table
_BINS = 20
_BAR = "#1f83c4"
_SPARSE = 60  # defects, beyond which their symbols shrink so as not to cover each other


def map_section(result: Result, summary: Entry, numbered: Sequence[int], with_charts: bool) -> Section:
    """Return where the defects lie, with the first few `numbered`, and perhaps their charts."""
    charts = _charts(result) if with_charts and summary["defects"] >= _CHARTED else []
    return section(
        "where",
        "Where the defects lie" if summary["defects"] else "The part",
        Block(
            "key", [(*KINDS[kind][::-1], f"{kind}: {count:,}") for kind, count in summary["kinds"].items()]
        ),
        Block("pictures", [(one, "") for one in _maps(result, numbered[:_NUMBERED])]),
        Block("pictures", [(one, "") for one in charts]),
    )


def _maps(result: Result, numbered: Sequence[int]) -> list[Plot]:
    """Return the part seen along each axis, with a symbol for each defect. Some are `numbered` too."""
    defects, maps = result.defects.head(_DRAWN), []
    labelled = result.found.table[[number - 1 for number in numbered]].select("z", "y", "x").rows()
    sizes = defects["equivalent_diameter"].to_numpy()
    heights = 4 + 10 * np.sqrt(
        sizes / sizes.max(initial=1e-9) * min(1, np.sqrt(_SPARSE / max(len(sizes), 1)))
    )
    for view in views_of(result.scan.volume):
        maps.append(plot := view.shadow("The defects", result.scan.extent.thickness))
        _mark(plot, defects, view.points(defects.select("z", "y", "x").to_numpy()), heights)
        for number, position in zip(numbered, labelled, strict=True):
            plot.label(view.points(position), number)
    return maps


def _charts(result: Result) -> list[Plot]:
    """Return the size histogram, sphericity against size, and porosity by height."""
    defects, volume = result.defects, result.scan.volume
    diameters, name = defects["diameter"].to_numpy(), f"diameter ({volume.units})"
    counts, edges = np.histogram(diameters, _BINS, (0, 1.05 * diameters.max()))
    sizes = histogram("How many defects have each size", name, "defects", edges, counts, [_BAR] * _BINS)
    shapes = Plot("Sphericity against size", [(0, 0), (edges[-1], 1.1)], (name, "sphericity"))
    shaped = defects.head(_DRAWN).drop_nulls("sphericity")
    _mark(shapes, shaped, shaped.select("diameter", "sphericity").to_numpy(), np.full(len(shaped), 9))
    edges, porosity = porosity_by_height(result)
    axis = views_of(volume)[0].name(result.build_axis)
    if result.design and result.design.has_frame:
        axis = f"{volume.placement.names[result.build_axis]} on the drawing"
    names = "porosity (%)", f"{axis} ({volume.units})"
    heights = Plot("Porosity by height", [(0, edges.min()), (1.05 * porosity.max() or 1, edges.max())], names)
    for level in np.flatnonzero(porosity):
        heights.box((0, edges[level]), (porosity[level], edges[level + 1]), _BAR)
    return [sizes, shapes, heights]


def _mark(plot: Plot, defects: pl.DataFrame, points: np.ndarray, heights: np.ndarray) -> None:
    for kind, (colour, symbol) in KINDS.items():
        chosen = (defects["kind"] == kind).to_numpy()
        plot.symbols(points[chosen], heights[chosen], symbol, colour)
