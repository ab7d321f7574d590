"""Maps and charts of all the defects together."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from flawlight.report.pictures import KINDS
from flawlight.report.plots import Plot, histogram
from flawlight.report.views import views_of

if TYPE_CHECKING:
    from flawlight.results.inspection import Inspection

DRAWN = 5000
"""The most defects that a picture marks, largest first."""

_LEVELS = 24
_BINS = 20
_BAR = "#1f83c4"
_SPARSE = 60  # defects, beyond which their symbols shrink so as not to cover each other


def defect_maps(result: "Inspection", numbered: Sequence[int]) -> list[Plot]:
    """Return the part seen along each axis, with a symbol for each defect. Some are `numbered` too."""
    defects, maps = result.defects.head(DRAWN), []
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


def defect_charts(result: "Inspection") -> list[Plot]:
    """Return the size histogram, sphericity against size, and porosity by height."""
    defects, volume = result.defects, result.scan.volume
    diameters, name = defects["diameter"].to_numpy(), f"diameter ({volume.units})"
    counts, edges = np.histogram(diameters, _BINS, (0, 1.05 * diameters.max()))
    sizes = histogram("How many defects have each size", name, "defects", edges, counts, [_BAR] * _BINS)
    shapes = Plot("Sphericity against size", [(0, 0), (edges[-1], 1.1)], (name, "sphericity"))
    shaped = defects.head(DRAWN).drop_nulls("sphericity")
    _mark(shapes, shaped, shaped.select("diameter", "sphericity").to_numpy(), np.full(len(shaped), 9))
    edges, porosity = porosity_by_height(result)
    names = "porosity (%)", f"{views_of(volume)[0].name(result.build_axis)} ({volume.units})"
    heights = Plot("Porosity by height", [(0, edges.min()), (1.05 * porosity.max() or 1, edges.max())], names)
    for level in np.flatnonzero(porosity):
        heights.box((0, edges[level]), (porosity[level], edges[level + 1]), _BAR)
    return [sizes, shapes, heights]


def _mark(plot: Plot, defects: pl.DataFrame, points: np.ndarray, heights: np.ndarray) -> None:
    for kind, (colour, symbol) in KINDS.items():
        chosen = (defects["kind"] == kind).to_numpy()
        plot.symbols(points[chosen], heights[chosen], symbol, colour)


def porosity_by_height(result: "Inspection") -> tuple[np.ndarray, np.ndarray]:
    """Return the edges of levels along the build direction, and each level's porosity in percent.

    A void is spread evenly over its own height.
    """
    axis, scan = result.build_axis, result.scan.volume
    where, voids = scan.placement, result.found.voids
    cuts = np.unique(np.linspace(0, scan.shape[axis], _LEVELS + 1).astype(int))
    edges = where.along_axes(where.position(np.outer(cuts - 0.5, np.eye(3)[axis])))[:, axis]
    centres = where.along_axes(voids.select("z", "y", "x").to_numpy())[:, axis]
    heights = np.maximum(voids[f"extent_{where.names[axis]}"].to_numpy(), 1e-9)
    below = [voids["volume"].to_numpy() @ ((edge - centres) / heights + 0.5).clip(0, 1) for edge in edges]
    material = np.add.reduceat(result.scan.extent.profile(axis), cuts[:-1]) * where.spacing.prod()
    return edges, 100 * np.abs(np.diff(below)) / np.where(material > 0, material, np.inf)
