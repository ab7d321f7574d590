"""A scan's noise and sharpness, and the contrast that a detail needs in it."""

import math

import numpy as np

from flawlight.report.blocks import Block, Section, section
from flawlight.report.plots import Plot
from flawlight.wording import Entry, Numbers, figure, percent

LINE, GUIDE = "#1f83c4", "#8a94a1"
"""The colours of a curve, and of the lines that read a figure off it."""

_KEY = (
    "The MTF is measured on the part's own edges. In the diagram, a detail above the line stands out from "
    "the noise by 3 standard deviations. Both describe the scan, whatever the detector makes of it."
)


def quality_section(summary: Entry, is_drawn: bool) -> Section:
    """Return the scan quality in a `summary`, with its curves if it `is_drawn`. It may be empty."""
    quality, heading = summary.get("scan_quality"), "Scan quality"
    if not quality:
        return section("quality", heading)
    numbers, unit = Numbers.of(summary), "mm" if summary["spacing"] else "voxel"
    facts = [
        ("Contrast over noise", figure(quality["contrast_to_noise"])),
        ("Noise", f"{percent(quality['noise_percent'])} of the contrast between air and material"),
        ("Half-height frequency", f"{figure(quality['mtf50'])} line pairs per {unit}"),
        ("Blur", f"{figure(quality['blur'])} {numbers.unit}, as the standard deviation of a Gaussian"),
    ]
    plots = [(_mtf(quality, unit), "Modulation transfer function (MTF)")]
    if len(quality["contrast_detail"]["size"]) > 1:
        plots.append((_contrast_detail(quality["contrast_detail"], numbers.unit), "Contrast-detail diagram"))
    return section(
        "quality",
        heading,
        Block("facts", facts),
        Block("pictures", plots if is_drawn else [], note=_KEY),
    )


def _mtf(quality: Entry, unit: str) -> Plot:
    points, half = np.c_[quality["mtf"]["frequency"], quality["mtf"]["modulation"]], quality["mtf50"]
    ends = [(0, 0), (points[-1, 0], 1.05 * points[:, 1].max())]
    plot = Plot("Modulation against frequency", ends, (f"line pairs per {unit}", "modulation"))
    plot.lines([np.array([(0, 0.5), (half, 0.5), (half, 0)])], GUIDE, 1, dashed=True)
    plot.lines([points], LINE)
    return plot


def _contrast_detail(curve: Entry, unit: str) -> Plot:
    points = np.c_[curve["size"], np.log10(curve["contrast_percent"])]
    low, high = math.floor(points[:, 1].min() - 0.05), math.ceil(points[:, 1].max() + 0.05)
    ticks = {float(power): f"{10.0**power:g}" for power in range(low, high + 1)}
    ends, names = [(0, low), (1.05 * points[-1, 0], high)], (f"size of the detail ({unit})", "contrast (%)")
    plot = Plot("The contrast that a detail needs, against its size", ends, names, ticks=ticks)
    plot.lines([points], LINE)
    plot.symbols(points, np.full(len(points), 8), "●", LINE)
    return plot
