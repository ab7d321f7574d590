"""The page of a POD study."""

from typing import Any

import numpy as np

from flawlight.report.page import TEMPLATES
from flawlight.report.pictures import data_uri
from flawlight.stats.pod import Pod


def pod_page(pod: Pod, summary: dict[str, Any]) -> str:
    """Return the page that shows a curve of the probability of detection, with its `summary`."""
    from matplotlib.figure import Figure

    unit, sizes = "mm" if summary["unit"] == "mm" else "voxels", np.exp(pod.logs)
    figure = Figure((10, 4.4), layout="constrained")
    axes, span = (
        figure.subplots(),
        np.geomspace(0.8 * sizes.min(), 1.1 * max(sizes.max(), summary["a90_95"] or 0), 200),
    )
    axes.plot(span, pod.probability(span), color="#0072B2", label="probability of detection")
    levels = np.r_[0.02, np.linspace(0.1, 0.9, 9), 0.95, 0.98, 0.995]
    axes.plot(
        [pod.bound(level) or np.nan for level in levels],
        levels,
        "--",
        color="#D55E00",
        label="lower 95 % bound",
    )
    axes.plot(sizes, pod.hits, "|", color="#1b2430", alpha=0.4, markersize=12, label="hits and misses")
    groups = np.array_split(sizes.argsort(), 10)
    axes.plot(
        [np.median(sizes[one]) for one in groups],
        [pod.hits[one].mean() for one in groups],
        "o",
        color="#0072B2",
        label="share found, by tenths",
    )
    axes.axhline(0.9, color="#999999", linewidth=0.8)
    axes.set(xscale="log", xlim=span[[0, -1]], xlabel=f"equivalent diameter ({unit})", ylabel="probability")
    ticks = [float(f"{tick:.2g}") for tick in np.geomspace(span[0] * 1.1, span[-1] / 1.1, 7)]
    axes.set_xticks(ticks, map(str, ticks))
    axes.minorticks_off()
    axes.legend(frameon=False, loc="center right")
    return TEMPLATES.get_template("pod.html").render(
        title="Probability of detection", summary=summary, unit=unit, picture=data_uri(figure)
    )
