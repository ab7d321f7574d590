"""The map of the least that a scan would show, in a few bands of colour."""

from typing import TYPE_CHECKING, Any

import numpy as np
from PIL.ImageColor import getrgb

from flawlight.arrays.boxes import whole
from flawlight.report.result_words import FLAWS, sensitivity_sentences
from flawlight.report.views import views_of
from flawlight.report.wording import Entry, Numbers

if TYPE_CHECKING:
    from flawlight.results.inspection import Inspection

_COLOURS = ("#00000000", "#3b75afff", "#5fb7b0ff", "#b8dd8cff", "#fbd95bff", "#f08c2eff", "#a3195bff")
PALETTE = np.array([getrgb(colour) for colour in _COLOURS], np.uint8)
"""The RGBA of each band. The first lies outside the part, and in the last nothing would show."""


def bands_of(values: np.ndarray) -> np.ndarray:
    """Return the band of each cell of a map. The best value has one to itself, and the others rise evenly."""
    known = values[np.isfinite(values)]
    best, worst = (known.min(), known.max()) if known.size else (0, 0)
    edges = np.linspace(best, worst, len(PALETTE) - 2)
    return np.where(np.isnan(values), 0, 1 + np.searchsorted(edges, values)).astype(np.uint8)


def colour_bar(result: "Inspection", flaw: str, bands: np.ndarray, numbers: Numbers) -> dict[str, Any]:
    """Return a flaw's `name`, and as `steps` the colour of each band with the worst value in it."""
    name, _, unit, _ = FLAWS[flaw]
    values = getattr(result.sensitivity, flaw)
    worst = {_COLOURS[band]: values[bands == band].max() for band in np.unique(bands[bands > 0])}
    return {
        "name": name,
        "steps": [
            (colour, numbers.measured(value, unit) if np.isfinite(value) else "none")
            for colour, value in worst.items()
        ],
    }


def sensitivity_section(result: "Inspection", summary: Entry) -> dict[str, Any] | None:
    """Return the `sentences`, the `maps` and the `bars` of a report, if the result has a sensitivity.

    All flaws grow harder to see as a wall grows thinner, so one set of maps serves the three bars.
    """
    if not (seen := result.sensitivity):
        return None
    bands, maps = bands_of(seen.crack), []
    for view in views_of(result.scan.volume):
        maps.append(plot := view.plot(f"The least that would show, seen along {view.name(view.along)}"))
        ends = view.ends(whole([seen.step * side for side in bands.shape]))
        plot.image(view.upright(PALETTE[bands.max(axis=view.along)]), ends)
    return {
        "sentences": " ".join(sensitivity_sentences(summary))
        + " The maps give the worst place along each line of sight.",
        "maps": maps,
        "bars": [colour_bar(result, flaw, bands, Numbers.of(summary)) for flaw in FLAWS],
    }
