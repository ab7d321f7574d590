"""The inspection report's charts, and the points of its 3D view."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure

from flawlight.report.pictures import KINDS, axis_label, data_uri

if TYPE_CHECKING:
    from flawlight.volumes.result import Inspection

_SURFACE_POINTS, _DRAWN = 9000, 5000
_LEVELS = 24


def defect_charts(result: "Inspection") -> str:
    """The size histogram, sphericity against size, and porosity by height."""
    defects, unit = result.defects, result.scan.volume.units
    figure = Figure((12.4, 2.9))
    sizes, shapes, heights = figure.subplots(1, 3, gridspec_kw={"wspace": 0.35})
    sizes.hist(defects["diameter"].to_numpy(), 20, color="#0072B2", log=len(defects) > 300)
    sizes.set(xlabel=f"diameter ({unit})", ylabel="defects", title="Sizes")
    for kind, (colour, marker) in KINDS.items():
        group = defects.head(_DRAWN).filter(kind=kind).drop_nulls("sphericity")
        shapes.scatter(
            group["diameter"], group["sphericity"], 22, colour, marker=marker, alpha=0.7, linewidths=0
        )
    shapes.set(xlabel=f"diameter ({unit})", ylabel="sphericity", ylim=(0, 1.1), title="Shapes")
    edges, porosity = porosity_by_height(result)
    heights.stairs(porosity, edges, orientation="horizontal", fill=True, color="#0072B2")
    heights.set(
        xlabel="porosity (%)",
        ylabel=axis_label(result.scan.volume, result.build_axis),
        title="Porosity by height",
    )
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=8)
        axes.title.set_fontsize(10)
    return data_uri(figure)


def porosity_by_height(result: "Inspection") -> tuple[np.ndarray, np.ndarray]:
    """The edges of the levels, and each one's percentage. A void is spread evenly over its own height."""
    axis, scan = result.build_axis, result.scan.volume
    where, voids = scan.placement, result.found.voids
    cuts = np.unique(np.linspace(0, scan.shape[axis], _LEVELS + 1).astype(int))
    edges = where.along_axes(where.position(np.outer(cuts - 0.5, np.eye(3)[axis])))[:, axis]
    centres = where.along_axes(voids.select("z", "y", "x").to_numpy())[:, axis]
    heights = np.maximum(voids[f"extent_{where.names[axis]}"].to_numpy(), 1e-9)
    below = [voids["volume"].to_numpy() @ ((edge - centres) / heights + 0.5).clip(0, 1) for edge in edges]
    material = np.add.reduceat(result.scan.extent.profile(axis), cuts[:-1]) * where.spacing.prod()
    return edges, 100 * np.abs(np.diff(below)) / np.where(material > 0, material, np.inf)


def scene(result: "Inspection") -> dict[str, Any]:
    """Positions are (x, y, z) in thousandths of the scan's diagonal, from its middle."""
    scan, store = result.scan.volume, result.surface
    where = scan.placement
    ends = where.around(np.array([(0, 0, 0), np.subtract(scan.shape, 1)]))
    middle, scale = ends.mean(axis=0), 1000 / np.linalg.norm(np.ptp(ends, axis=0) + where.spacing)
    counts = [len(store[index].get("points", ())) for index in range(len(store))]
    rng, share = np.random.default_rng(0), _SURFACE_POINTS / max(sum(counts), 1)
    points = [
        store[index]["points"][rng.random(count) < share] for index, count in enumerate(counts) if count
    ]
    drawn = result.defects.head(_DRAWN)
    places = (drawn.select("z", "y", "x").to_numpy() - middle) * scale
    return {
        "half": ((ends[1] - middle) * scale)[::-1].round().tolist(),
        "surface": ((where.position(np.concatenate([np.zeros((0, 3)), *points])) - middle) * scale)[:, ::-1]
        .round()
        .astype(int)
        .tolist(),
        "defects": [
            [*place[::-1].round().tolist(), round(size * scale / 2, 1), list(KINDS).index(kind)]
            for place, size, kind in zip(places, drawn["equivalent_diameter"], drawn["kind"], strict=True)
        ],
        "colours": [colour for colour, _ in KINDS.values()],
    }
