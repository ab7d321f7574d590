"""The report's pictures, as data URIs."""

import base64
import io

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from flawlight.io.volume import Box, Volume
from flawlight.tiles.grid import corner
from flawlight.tiles.visiting import sampled
from flawlight.volumes.findings import Findings

# Okabe and Ito's colours, each with its own marker, so that kinds differ without colour too.
KINDS = {
    "pore": ("#0072B2", "o"),
    "lack of fusion": ("#D55E00", "s"),
    "crack": ("#CC79A7", "X"),
    "inclusion": ("#009E73", "D"),
}
_VIEWS = ((0, 1, 2), (1, 0, 2), (2, 0, 1))  # the axis looked along, then the picture's rows and columns
_AXES = "zyx"
_MOST_UNCERTAIN = 0.25


def data_uri(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110, metadata={"Software": None}, bbox_inches="tight")
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def defect_map(findings: Findings, numbered: int) -> str:
    """The part's thickness seen along each axis, with a marker for each defect."""
    spacing, defects = np.array(findings.scan.spacing or (1, 1, 1)), findings.defects
    lengths = spacing * findings.scan.shape
    if lengths[0] < 0.45 * lengths[1]:  # a slab: its two thin side views go above each other
        figure = Figure((10, 5.2), layout="constrained")
        panels = figure.subplot_mosaic("ab;ac")
    else:
        figure = Figure((10, 3.9), layout="constrained")
        panels = figure.subplot_mosaic("abc")
    whole = tuple(slice(0, side) for side in findings.scan.shape)
    largest = defects["equivalent_diameter"].to_numpy().max(initial=1e-9)
    scale = 110 * min(1, np.sqrt(60 / max(len(defects), 1)))
    for axes, (along, rows, columns) in zip(panels.values(), _VIEWS, strict=True):
        thickness = findings.extent.thickness[along]
        extent = _extent(whole, findings.scan, rows, columns)
        axes.imshow(thickness, cmap="Greys", vmin=0, vmax=4 * thickness.max(), extent=extent)
        for kind, (colour, marker) in KINDS.items():
            group = defects.filter(pl.col("kind") == kind)
            if len(group):
                sizes = 2 + scale * group["equivalent_diameter"].to_numpy() / largest
                position = group[_AXES[columns]], group[_AXES[rows]]
                axes.scatter(*position, sizes, colour, marker=marker, alpha=0.8, linewidths=0, label=kind)
        for defect in defects.head(numbered).iter_rows(named=True):
            position = defect[_AXES[columns]], defect[_AXES[rows]]
            halo = [withStroke(linewidth=2, foreground="white")]
            axes.annotate(
                defect["id"], position, (5, 4), textcoords="offset points", size=8, path_effects=halo
            )
        axes.set(
            xlabel=f"{_AXES[columns]} ({_units(findings)})", ylabel=f"{_AXES[rows]} ({_units(findings)})"
        )
        axes.set(xlim=extent[:2], ylim=extent[2:])
        axes.tick_params(labelsize=8)
    if len(defects):
        legend = figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4)
        legend.set_frame_on(False)
        for handle in legend.legend_handles:
            handle.set(sizes=[45])  # type: ignore[union-attr]
    return data_uri(figure)


def defect_slices(findings: Findings, defect_id: int) -> str:
    """Three slices through a defect with its outline, and the same three of the uncertainty."""
    spacing, shape = np.array(findings.scan.spacing or (1, 1, 1)), findings.scan.shape
    tight = findings.ids.box_of(defect_id)
    voxels = np.argwhere(findings.ids[sampled(tight)] == defect_id) * (sampled(tight)[0].step or 1)
    middle = voxels[np.linalg.norm(voxels - voxels.mean(axis=0), axis=1).argmin()]
    middle = middle + corner(tight)
    reach = max((0.7 * (np.ptp(voxels, axis=0) + 1) * spacing).max(), 12 * spacing.min())
    box = tuple(
        slice(
            max(int((span.start + span.stop) / 2 - margin), 0),
            min(int((span.start + span.stop) / 2 + margin), side),
        )
        for span, margin, side in zip(tight, np.maximum(reach / spacing, 2), shape, strict=True)
    )
    cuts = [
        (*box[:along], slice(middle[along], middle[along] + 1), *box[along + 1 :]) for along, _, _ in _VIEWS
    ]
    low, high = np.nanquantile(
        np.concatenate([findings.surveyed.voxels[cut].ravel() for cut in cuts]), [0, 1]
    )
    figure = Figure((10, 1.95), layout="constrained")
    panels = figure.subplots(1, 6)
    for view, (cut, (along, rows, columns)) in enumerate(zip(cuts, _VIEWS, strict=True)):
        extent = _extent(box, findings.scan, rows, columns)
        grey, doubt = panels[view], panels[view + 3]
        grey.imshow(
            findings.surveyed.voxels[cut].squeeze(along), cmap="gray", vmin=low, vmax=high, extent=extent
        )
        heat = doubt.imshow(
            findings.probabilities[cut][1].squeeze(along),
            cmap="magma",
            vmin=0,
            vmax=_MOST_UNCERTAIN,
            extent=extent,
        )
        for axes, colour, width in ((grey, "#E69F00", 1), (doubt, "#56B4E9", 0.4)):
            _outline(axes, findings.ids[cut].squeeze(along) == defect_id, extent, colour, width)
            axes.set(xticks=[], yticks=[], xlim=extent[:2], ylim=extent[2:])
        grey.set_title(
            f"{_AXES[along]} = {middle[along] * spacing[along] + findings.scan.origin[along]:.4g}", size=9
        )
        doubt.set_title(f"uncertainty, {_AXES[along]}", size=9)
        grey.set_xlabel(f"{extent[1] - extent[0]:.3g} {_units(findings)} wide", size=8)
    figure.colorbar(heat, ax=panels[-1], shrink=0.9, extend="max").ax.tick_params(labelsize=8)
    return data_uri(figure)


def _units(findings: Findings) -> str:
    return "mm" if findings.scan.spacing else "voxels"


def _extent(box: Box, scan: Volume, rows: int, columns: int) -> tuple[float, float, float, float]:
    low, high = (
        (np.array([getattr(span, end) for span in box]) - 0.5) * (scan.spacing or 1) + scan.origin
        for end in ("start", "stop")
    )
    return low[columns], high[columns], high[rows], low[rows]


def _outline(
    axes: Axes, mask: np.ndarray, extent: tuple[float, float, float, float], colour: str, width: float
) -> None:
    if mask.any() and not mask.all():
        fine = mask.repeat(2, axis=0).repeat(2, axis=1)
        axes.contour(fine, [0.5], colors=colour, linewidths=width, extent=extent, origin="upper")
