"""The report on a melt-pool build: indications, and maps of the layers that they lie in."""

from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from flawlight.report.page import LISTED, TEMPLATES
from flawlight.report.pictures import data_uri

if TYPE_CHECKING:
    from flawlight.volumes.result import Inspection

_MAPS = 12
_RANGE = 0.4


def build_page(result: "Inspection", summary: dict[str, Any]) -> str:
    """The layers of the largest indications, or with none, a few from bottom to top."""
    first, table = result.scan.volume.first_layer or 0, result.defects
    spread = first + np.linspace(0, result.scan.volume.shape[0] - 1, 5)[1:-1].astype(int)
    layers = sorted(
        table["layer"].unique(maintain_order=True).head(_MAPS) if len(table) else set(spread.tolist())
    )
    return TEMPLATES.get_template("build.html").render(
        title=PurePath(result.scan.volume.name).name,
        summary=summary,
        description=result.model.recipe.describe(),
        false_calls=result.model.false_calls.describe() if result.model.false_calls else [],
        rows=table.head(LISTED).to_dicts(),
        maps={layer: _layer_map(result, layer) for layer in layers},
    )


def _layer_map(result: "Inspection", layer: int) -> str:
    scan = result.scan.volume
    place, skip = layer - (scan.first_layer or 0), max(scan.shape[1:]) // 1000 + 1
    values = np.asarray(scan.data[place, ::skip, ::skip])
    (_, bottom, left), (_, tall, wide) = (
        np.subtract(scan.origin, np.divide(scan.spacing or 1, 2)),
        np.multiply(scan.shape, scan.spacing or 1),
    )
    figure = Figure((5.2, 1 + 3.8 * min(tall / wide, 1.2)))
    axes, colours = figure.subplots(), colormaps["RdBu_r"].with_extremes(bad="#b8bec7")
    shown = axes.imshow(
        values,
        colours,
        vmin=1 - _RANGE,
        vmax=1 + _RANGE,
        origin="lower",
        extent=(left, left + wide, bottom, bottom + tall),
        interpolation="nearest",
    )
    for row in result.defects.filter(layer=layer).head(40).iter_rows(named=True):
        axes.plot(row["x"], row["y"], "o", markersize=22, fillstyle="none", color="#1b2430")
        axes.annotate(row["id"], (row["x"], row["y"]), (11, 8), textcoords="offset points", weight="bold")
    axes.set(title=f"Layer {layer}", xlabel="x (mm)", ylabel="y (mm)")
    figure.colorbar(shown, label="signal over expected", shrink=0.7, extend="both")
    return data_uri(figure)
