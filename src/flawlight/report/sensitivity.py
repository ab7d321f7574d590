"""The map of the least that a scan would show, in a few bands of colour."""

from collections.abc import Sequence

import numpy as np
from PIL.ImageColor import getrgb

from flawlight.arrays.boxes import whole
from flawlight.report.blocks import Block, Section, prose, section
from flawlight.report.views import views_of
from flawlight.results.result import Result
from flawlight.wording import Entry, Numbers, listed, share

FLAWS = {
    "pore": ("Smallest pore", "smallest_pore", "length", "a pore {} across"),
    "crack": ("Tightest crack", "tightest_crack", "length", "a crack that is open by {}"),
    "cloud": ("Faintest cloud", "faintest_cloud_percent", "%", "a cloud of fine pores with {} of void"),
}
"""The name of each map of sensitivity, its key in the summary, its unit, and its figure in words."""

_COLOURS = ("#00000000", "#3b75afff", "#5fb7b0ff", "#b8dd8cff", "#fbd95bff", "#f08c2eff", "#a3195bff")
PALETTE = np.array([getrgb(colour) for colour in _COLOURS], np.uint8)
"""The RGBA of each band. The first lies outside the part, and in the last nothing would show."""


def bands_of(values: np.ndarray) -> np.ndarray:
    """Return the band of each cell of a map. The best value has one to itself, and the others rise evenly."""
    known = values[np.isfinite(values)]
    best, worst = (known.min(), known.max()) if known.size else (0, 0)
    edges = np.linspace(best, worst, len(PALETTE) - 2)
    return np.where(np.isnan(values), 0, 1 + np.searchsorted(edges, values)).astype(np.uint8)


def colour_bar(result: Result, flaws: Sequence[str], bands: np.ndarray) -> Block:
    """Return the colour of each of some `bands`, with the worst value in it for each of the `flaws`."""
    numbers, shown, rows = Numbers.for_voxels(result.scan.volume.spacing), np.unique(bands[bands > 0]), []
    for flaw in flaws:
        name, _, unit, _ = FLAWS[flaw]
        worst = (getattr(result.sensitivity, flaw)[bands == band].max() for band in shown)
        rows.append([name, *(numbers.measured(one, unit) if np.isfinite(one) else "none" for one in worst)])
    return Block("bar", rows, columns=[_COLOURS[band] for band in shown])


def sensitivity_section(result: Result, summary: Entry, is_drawn: bool) -> Section:
    """Return the least that the scan would show, if that is known, and perhaps its maps.

    All flaws grow harder to see as a wall grows thinner, so one set of maps serves the three.
    """
    seen, heading = result.sensitivity, "What this scan can show"
    if not (seen and is_drawn):
        return section("sensitivity", heading, prose("text", *(_sentences(summary) if seen else ())))
    bands, maps = bands_of(seen.crack), []
    for view in views_of(result.scan.volume):
        plot = view.plot(f"The least that would show, seen along {view.name(view.along)}")
        ends = view.ends(whole([seen.step * side for side in bands.shape]))
        plot.image(view.upright(PALETTE[bands.max(axis=view.along)]), ends)
        maps.append((plot, ""))
    text = prose("text", *_sentences(summary), "The maps give the worst place along each line of sight.")
    return section(
        "sensitivity", heading, text, Block("pictures", maps), colour_bar(result, list(FLAWS), bands)
    )


def _sentences(summary: Entry) -> list[str]:
    """Return the least that the scan would show in thick metal and in thin walls."""
    seen = summary["sensitivity"]

    def shown(figures: Entry) -> str:
        known = [
            words.format(Numbers.of(summary).measured(figures[key], unit))
            for _, key, unit, words in FLAWS.values()
            if figures[key] is not None
        ]
        unseen = [flaw for flaw, (_, key, *_) in FLAWS.items() if figures[key] is None]
        none = f"no {listed(unseen, 'or')}" if unseen else ""
        return ", but ".join(filter(None, (listed(known), none)))

    sentences = [f"In thick metal, this scan would show {shown(seen['thick'])}."]
    if thin := seen["thin_share"]:
        sentences.append(
            f"Thin walls are about {share(max(thin, 0.01))} of the map, and in nine tenths of them "
            f"it would show {shown(seen['thin'])}."
        )
    return [*sentences, "Anything smaller may be missed, and so may anything in what was not inspected."]
