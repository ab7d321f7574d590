"""Three slices through a defect, with its outline and that of the nominal shape."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from matplotlib import colormaps

from flawlight.arrays.boxes import corner, sides
from flawlight.report.plots import Drawing
from flawlight.report.views import views_of
from flawlight.report.wording import Numbers
from flawlight.tiles.windows import absolute

if TYPE_CHECKING:
    from flawlight.results.inspection import Inspection

MOST_UNCERTAIN = 0.25
"""The spread between the model's draws that is drawn brightest."""

OUTLINE, NOMINAL, PATH = "#E69F00", "#1aa0ff", "#ff4fd8"

_SIDE = 160  # pixels
_SHADES = 64  # of grey: the eye tells no more apart in noise, and the file is smaller


@dataclass(frozen=True)
class Slice:
    """One slice through a defect, drawn in grey values and in uncertainty."""

    grey: Drawing
    doubt: Drawing
    """Where the model's draws disagree."""
    caption: str
    """Its place, and which way its axes run."""


def defect_slices(result: "Inspection", number: int, numbers: Numbers) -> list[Slice]:
    """Return the slices through a defect across z, y and x, all to one scale and one range of grey."""
    scan, cuts = result.scan, result.cuts(number)
    greys = [scan.voxels[cut].astype(float) for cut in cuts]
    darkest, brightest = min(map(np.min, greys)), max(map(np.max, greys))
    side, slices = max((sides(cut) * scan.spacing).max() for cut in cuts), []
    for view in views_of(scan.volume):
        cut, ends = cuts[view.along], view.ends(cuts[view.along])
        depth = view.depth(scan.volume.placement.position(corner(cut)))
        place = f"{view.name(view.along)} = {numbers.place(float(depth))}"
        square = ends.mean(axis=0) + np.array([[-side], [side]]) / 2
        grey, doubt = (Drawing(f"Defect {number} at {place}", square, (_SIDE, _SIDE)) for _ in range(2))
        shades = (_SHADES - 1) * (greys[view.along] - darkest) / (brightest - darkest or 1)
        grey.image(view.upright(shades.round().squeeze(view.along) * (256 // _SHADES)), ends)
        spread = result.found.probabilities[cut][1].squeeze(view.along) / MOST_UNCERTAIN
        doubt.image(view.upright(colormaps["magma"](spread, bytes=True)[..., :3]), ends)
        outline = list(view.outlines(result.found.numbers[cut] == number, cut))
        grey.lines(outline, OUTLINE)
        doubt.lines(outline, "white", width=1)
        if result.comparison:
            shape = result.comparison.shape[absolute(cut, scan.roi)]
            grey.lines(view.outlines(shape, cut), NOMINAL, dashed=True)
        if (path := result.found.table["path"][number - 1]) is not None:
            grey.lines([view.points(path.to_numpy().reshape(-1, 3))], PATH)
        grey.scale_bar(numbers.unit)
        coarse = "" if result.shows(cut) else " · from a coarse copy"
        slices.append(
            Slice(grey, doubt, f"{place} · {view.name(view.right)} → {view.name(view.up)} ↑{coarse}")
        )
    return slices


def slice_key(result: "Inspection") -> str:
    """Return what the lines on the slices mean."""
    nominal = ", and the nominal shape's in dashed blue" if result.comparison else ""
    key = f"Three slices run through each defect. Its outline is in orange{nominal}."
    if result.found.table["path"].is_not_null().any():
        key += " The path of a leak is in pink."
    if any("′" in view.name(view.along) for view in views_of(result.scan.volume)):
        key += " An axis with a prime is one of the scan's own, which is oblique to the table's."
    return key
