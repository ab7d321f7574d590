"""A batch's control charts."""

from collections.abc import Sequence

import numpy as np

from flawlight.report.blocks import Block, Section, prose, section
from flawlight.report.plots import Plot
from flawlight.results.control import Run
from flawlight.stats.control import BASELINE
from flawlight.wording import count

_FEWEST = 4  # parts: with fewer, no chart has any limits
_LATEST = 200  # parts that a chart shows
_NAMED = 5  # of the parts that one chart flags
_POINT, _FLAG, _LIMIT = "#1f83c4", "#D55E00", "#8a94a1"


def control_section(runs: Sequence[Run]) -> Section:
    """Return a chart of each of the `runs`, after a sentence on each that flags any part."""
    plots = [(_plot(run), run.name) for run in runs if len(run.values) >= _FEWEST]
    note = (
        f"The dashed limits are learnt from the first {BASELINE} parts that are not flagged, and are not the "
        "rules' limits. A part is flagged with a triangle if it lies beyond them, or ends a run to one side."
    )
    flags = [prose("strong", one) for one in flag_sentences(runs)] or [prose("text", "No part is flagged.")]
    return section("control", "Control charts", *flags * bool(plots), Block("pictures", plots, note=note))


def flag_sentences(runs: Sequence[Run], latest: int = 0) -> list[str]:
    """Return a sentence on each of the `runs` that flags any part, or any of so many `latest` parts."""
    return [
        f"{run.name} is flagged for {count(len(run.flagged), 'part')}: "
        + "…, " * (len(run.flagged) > _NAMED)
        + ", ".join(run.flagged[-_NAMED:])
        + (". The scanner may have drifted." if run.is_of_scanner else ".")
        for run in runs
        if run.chart.flags[-latest:].any()
    ]


def _plot(run: Run) -> Plot:
    chart, shown = run.chart, np.s_[-_LATEST:]
    numbers = np.arange(1, len(run.values) + 1)[shown]
    low, high = (
        np.nanmin([run.values[shown].min(), chart.low[-1]]),
        np.nanmax([run.values[shown].max(), chart.high[-1]]),
    )
    margin = (high - low) / 12 or 1
    plot = Plot(
        run.name, [(numbers[0] - 1, low - margin), (numbers[-1] + 1, high + margin)], ("part", run.unit)
    )
    for line, is_dashed in ((chart.centre, False), (chart.low, True), (chart.high, True)):
        if (is_known := np.isfinite(line[shown])).any():
            steps = np.c_[(numbers[is_known, None] + (-0.5, 0.5)).ravel(), line[shown][is_known].repeat(2)]
            plot.lines([steps], _LIMIT, 1, is_dashed)
    points, flags = np.c_[numbers, run.values[shown]], chart.flags[shown]
    plot.lines([points], _POINT, 0.7)
    plot.symbols(points[~flags], np.full((~flags).sum(), 8), "●", _POINT)
    plot.symbols(points[flags], np.full(flags.sum(), 13), "▲", _FLAG)
    return plot
