"""The report on a melt-pool build: where its indications lie, and a close-up of each."""

from pathlib import PurePath
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex

from flawlight.arrays.boxes import Box, between, grown, whole
from flawlight.meltpool.grid.doubts import name_layers
from flawlight.meltpool.losses import Losses
from flawlight.meltpool.maps import KINDS, LOST, maps_of
from flawlight.report.inspection import Inspection
from flawlight.report.page import TEMPLATES
from flawlight.report.plots import Drawing, Plot
from flawlight.report.views import shadow_step, views_of
from flawlight.wording import Numbers

_SHOWN = 500  # indications, whose close-ups come to about 3 MB
_RANGE = 0.4  # of the expected signal, above and below it
_COLOURS = colormaps["RdBu_r"].resampled(33).with_extremes(bad="#b8bec7")
_CELLS, _LAYERS = 8, 4  # around an indication in its close-ups
_SIDE = 160  # pixels


def build_page(result: Inspection, summary: dict[str, Any], losses: Losses) -> str:
    """Return the report. A build with no indications shows a few layers from bottom to top instead."""
    numbers, count = Numbers.of(summary), result.scan.shape[0]
    rows = [row | _close_ups(result, row) for row in result.defects.head(_SHOWN).to_dicts()]
    for row in rows:
        row["lost"] = (near := losses.beside(row["first"], row["last"])) and name_layers(near)
    judged = np.setdiff1d(range(count), np.subtract(losses.entire, result.scan.volume.first_layer or 0))
    layers = (
        [] if rows else sorted({int(some[len(some) // 2]) for some in np.array_split(judged, 3) if len(some)})
    )
    return TEMPLATES.get_template("build.html").render(
        title=PurePath(result.scan.volume.name).name,
        summary=summary,
        numbers=numbers,
        description=result.model.recipe.describe(),
        false_calls=result.model.false_calls.describe() if result.model.false_calls else [],
        rows=rows,
        kinds=KINDS,
        maps=maps_of(result, len(rows), losses) if rows else [],
        losses=losses,
        lost_colour=LOST,
        layers=[_layer_map(result, index) for index in layers],
        ramp=[to_hex(colour) for colour in _COLOURS(np.linspace(0, 1, 9))],
        reach=_RANGE,
    )


def _layer_map(result: Inspection, index: int) -> tuple[Plot, str]:
    build, step = result.scan.volume, shadow_step(result.scan.volume)
    view, name = views_of(build)[0], f"Layer {index + (build.first_layer or 0)}"
    cut = (slice(index, index + 1, step), *(slice(0, side, step) for side in build.shape[1:]))
    plot = view.plot(name)
    plot.image(view.upright(_coloured(_signal(result, cut)[0])), view.ends(whole(build.shape)))
    return plot, name


def _close_ups(result: Inspection, row: dict[str, Any]) -> dict[str, Any]:
    """Return an indication's `first` and `last` layer, and `pictures` of those two and from the side."""
    build, points = result.scan.volume, result.found.boundaries[row["id"] - 1]
    own = between(points.min(axis=0), points.max(axis=0) + 1)
    box = (grown(own, _LAYERS, build.shape)[0][0], *grown(own, _CELLS, build.shape)[0][1:])
    signal, outline = _signal(result, box), result.found.ids[box] == row["id"]
    footprint = outline[outline.sum(axis=(1, 2)).argmax()]
    first, last = _layers_of((signal - 1) * (1 if row["kind"] == "hot" else -1), footprint, outline)
    (above, side, _), start = views_of(build), box[0].start + (build.first_layer or 0)
    ends, pictures = above.ends(box), []
    square = ends.mean(axis=0) + np.array([[-0.5], [0.5]]) * np.ptp(ends, axis=0).max()
    for index in sorted({first, last}):
        name = f"Layer {start + index}"
        picture = Drawing(f"Indication {row['id']}: {name}", square, (_SIDE, _SIDE))
        picture.image(above.upright(_coloured(signal[index])), ends)
        picture.lines(above.outlines(footprint[None], box), "black", width=1)
        picture.scale_bar(build.units)
        pictures.append((picture, f"{name}\nx → y ↑"))
    picture = Drawing(f"Indication {row['id']} from the side", side.ends(box), (_SIDE, _SIDE))
    picture.image(side.upright(_coloured(signal[:, footprint.sum(axis=1).argmax()])), picture.ends)
    pictures.append((picture, f"Layers {start} to {start + len(signal) - 1}\nx → z ↑"))
    return {"first": start + first, "last": start + last, "pictures": pictures}


def _layers_of(departure: np.ndarray, footprint: np.ndarray, outline: np.ndarray) -> tuple[int, int]:
    """Return the first and the last layer in which an indication has half of its greatest strength.

    The detector's outline cannot tell, since it smooths across layers and so reaches into sound ones.
    """
    cells = departure[:, footprint]
    strength = np.nansum(cells, axis=1) / np.maximum(np.isfinite(cells).sum(axis=1), 1)
    peak = np.where(outline.any(axis=(1, 2)), strength, -np.inf).max()
    strong = strength >= min(peak / 2, peak)
    runs = np.cumsum(~strong)
    chosen = np.flatnonzero(strong & np.isin(runs, runs[strong & outline.any(axis=(1, 2))]))
    return int(chosen[0]), int(chosen[-1])


def _signal(result: Inspection, box: Box) -> np.ndarray:
    """Return the signal over the expected one, or NaN where nothing was melted or recorded."""
    return np.where(result.scan.part[box] & ~result.scan.blanks[box], result.scan.voxels[box], np.nan)


def _coloured(signal: np.ndarray) -> np.ndarray:
    return _COLOURS(0.5 + (signal - 1) / (2 * _RANGE), bytes=True)[..., :3]
