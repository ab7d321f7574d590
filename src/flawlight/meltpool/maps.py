"""The maps in a build's report, on which every indication that it lists has its number."""

import numpy as np

from flawlight.arrays.boxes import whole
from flawlight.meltpool.losses import Losses
from flawlight.report.inspection import Inspection
from flawlight.report.plots import Plot
from flawlight.report.views import View, views_of

KINDS = {"hot": ("#d6404a", "▲"), "cold": ("#1f83c4", "▼")}
"""The colour and the symbol of each kind of indication."""
LOST = "#e69f00"
"""The colour of a layer that was not judged, which is that of the page's warnings."""

_MOST = 20  # numbers on one map, among which the eye still finds one at once
_SYMBOL = 9  # pixels
_THINNEST = 1.5  # pixels, so that one lost layer shows in a tall build


def maps_of(result: Inspection, listed: int, losses: Losses) -> list[tuple[Plot, str]]:
    """Return maps of all the indications from above and from the side, each with its caption.

    If the numbers of the first `listed` do not fit there, further maps from above take a few each.
    """
    above, side, _ = views_of(result.scan.volume)
    places, kinds = result.defects.select("z", "y", "x").to_numpy(), result.defects["kind"].to_numpy()

    def drawn(view: View, start: int, stop: int) -> Plot:
        plot = view.shadow("The indications", result.scan.extent.thickness)
        if view is side:
            _mark_losses(plot, view, losses)
        for kind, (colour, symbol) in KINDS.items():
            points = view.points(places[start:stop][kinds[start:stop] == kind])
            plot.symbols(points, np.full(len(points), _SYMBOL), symbol, colour)
        return plot

    maps = [
        (drawn(view, 0, len(places)), f"All, from {name}")
        for view, name in ((above, "above"), (side, "the side"))
    ]
    fits = [len(places) <= _MOST and _number(view.plot(""), view.points(places)) for view in (above, side)]
    for view, (plot, _), has_room in zip((above, side), maps, fits, strict=True):
        if has_room:
            _number(plot, view.points(places))
    start, points = listed * fits[0], above.points(places)
    while start < listed:
        stops = range(min(start + _MOST, listed), start + 1, -1)
        stop = next((end for end in stops if _number(above.plot(""), points[start:end], start)), start + 1)
        _number(plot := drawn(above, start, stop), points[start:stop], start)
        maps.append(
            (plot, f"Indications {start + 1} to {stop}" if stop > start + 1 else f"Indication {stop}")
        )
        start = stop
    return maps


def _number(plot: Plot, points: np.ndarray, before: int = 0) -> bool:
    """Number the points, going on from the number `before`, and return whether there was room for all."""
    return all(
        plot.label(point, before + index + 1, np.delete(points, index, axis=0))
        for index, point in enumerate(points)
    )


def _mark_losses(plot: Plot, side: View, losses: Losses) -> None:
    """Draw a band across a map from the `side` for each layer that was not judged in full."""
    build = side.volume
    least = _THINNEST * np.ptp(plot.ends[:, 1]) / plot.size[1]
    for number in losses.entire + losses.partial:
        index = number - (build.first_layer or 0)
        low, high = side.ends((slice(index, index + 1), *whole(build.shape)[1:]))
        more = np.array([0, max(least - (high - low)[1], 0) / 2])
        plot.box(low - more, high + more, LOST)
