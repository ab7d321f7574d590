"""The report's pictures, as data URIs."""

import base64
import io
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from PIL import Image

from flawlight.io.volume import Volume

if TYPE_CHECKING:
    from flawlight.volumes.result import Inspection

# Okabe and Ito's colours, each with its own marker, so that kinds differ without colour too.
KINDS = {
    "pore": ("#0072B2", "o"),
    "lack of fusion": ("#D55E00", "s"),
    "crack": ("#CC79A7", "X"),
    "inclusion": ("#009E73", "D"),
    "trapped powder": ("#E69F00", "^"),
    "missing material": ("#56B4E9", "v"),
    "extra material": ("#7F3C8D", "P"),
}
VIEWS = ((0, 1, 2), (1, 0, 2), (2, 0, 1))  # the axis looked along, then the picture's rows and columns


def data_uri(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110, metadata={"Software": None}, bbox_inches="tight")
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def image_uri(pixels: np.ndarray, kind: str) -> str:
    buffer = io.BytesIO()
    Image.fromarray(pixels.astype(np.uint8)).save(buffer, kind, quality=80)
    return f"data:image/{kind.lower()};base64," + base64.b64encode(buffer.getvalue()).decode()


def defect_map(result: "Inspection", numbered: int) -> str:
    """Return the part's thickness seen along each axis, with a marker for each defect."""
    defects, lengths = result.defects.head(5000), result.scan.spacing * result.scan.shape
    places = result.scan.volume.placement.along_axes(defects.select("z", "y", "x").to_numpy())
    if lengths[0] < 0.45 * lengths[1]:  # a slab: its two thin side views go above each other
        figure = Figure((10, 5.2), layout="constrained")
        panels = figure.subplot_mosaic("ab;ac")
    else:
        figure = Figure((10, 3.9), layout="constrained")
        panels = figure.subplot_mosaic("abc")
    largest = defects["equivalent_diameter"].to_numpy().max(initial=1e-9)
    scale = 110 * min(1, np.sqrt(60 / max(len(defects), 1)))
    for axes, (along, rows, columns) in zip(panels.values(), VIEWS, strict=True):
        extent = draw_part(
            axes, result.scan.volume, result.scan.extent.thickness[along], (along, rows, columns)
        )
        for kind, (colour, marker) in KINDS.items():
            if (chosen := (defects["kind"] == kind).to_numpy()).any():
                sizes = 2 + scale * defects["equivalent_diameter"].to_numpy()[chosen] / largest
                position = places[chosen, columns], places[chosen, rows]
                axes.scatter(*position, sizes, colour, marker=marker, alpha=0.8, linewidths=0, label=kind)
        for number, place in zip(defects["id"].head(numbered), places, strict=False):
            position = place[columns], place[rows]
            halo = [withStroke(linewidth=2, foreground="white")]
            axes.annotate(number, position, (5, 4), textcoords="offset points", size=8, path_effects=halo)
        axes.set(xlim=extent[:2], ylim=extent[2:])
    if len(defects):
        legend = figure.legend(
            *axes.get_legend_handles_labels(), loc="outside upper center", ncols=len(KINDS)
        )
        legend.set_frame_on(False)
        for handle in legend.legend_handles:
            handle.set(sizes=[45])  # type: ignore[union-attr]
    return data_uri(figure)


def draw_part(axes: Axes, volume: Volume, thickness: np.ndarray, view: tuple[int, int, int]) -> Any:
    """Draw the part's thickness in one of `VIEWS`, and return the picture's extent."""
    (_, rows, columns), skip = view, max(volume.shape) // 600 + 1
    where = volume.placement
    low, high = where.along_axes(where.position(np.array([(0, 0, 0), volume.shape]) - 0.5))
    extent = (low[columns], high[columns], high[rows], low[rows])
    axes.imshow(thickness[::skip, ::skip], cmap="Greys", vmin=0, vmax=4 * thickness.max(), extent=extent)
    axes.set(xlabel=axis_label(volume, columns), ylabel=axis_label(volume, rows))
    axes.tick_params(labelsize=8)
    return extent


def axis_name(volume: Volume, axis: int) -> str:
    """Return the table's name for an axis of the array, with a prime if it only lies near that axis."""
    where = volume.placement
    return where.names[axis] + ("" if np.isclose(np.abs(where.direction[axis]).max(), 1) else "′")


def axis_label(volume: Volume, axis: int) -> str:
    return f"{axis_name(volume, axis)} ({volume.units})"
