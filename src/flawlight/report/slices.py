"""Three slices through a defect, and beside one of them the expected scan and the difference from it."""

import numpy as np
from matplotlib import colormaps

from flawlight.arrays.boxes import Box, corner, sides
from flawlight.report.plots import Drawing
from flawlight.report.views import View, views_of
from flawlight.results.expected import expected_grey
from flawlight.results.result import Result
from flawlight.tiles.windows import absolute
from flawlight.wording import Numbers

MOST_UNCERTAIN = 0.25
"""The spread between the model's draws that is drawn brightest."""

DIFFERENCES = colormaps["RdBu_r"](np.linspace(0, 1, 33), bytes=True)
"""The RGBA of each step of difference, from blue for too dark to red for too bright."""

OUTLINE, NOMINAL, PATH = "#E69F00", "#1aa0ff", "#ff4fd8"

_SIDE = 160  # pixels
_SHADES = 64  # of grey: the eye tells no more apart in noise, and the file is smaller


def difference_steps(grey: np.ndarray, expected: np.ndarray, contrast: np.ndarray) -> np.ndarray:
    """Return the row of `DIFFERENCES` for each voxel. The deepest colours are half of a void's `contrast`."""
    shares = np.nan_to_num((grey - expected) / contrast).clip(-0.5, 0.5) + 0.5
    return np.rint(shares * (len(DIFFERENCES) - 1)).astype(np.uint8)


def defect_slices(result: Result, number: int, numbers: Numbers) -> list[tuple[Drawing, str]]:
    """Return the pictures of a defect with their captions, all to one scale and one range of grey.

    The slice that has most of it comes last, and is followed by the pictures that are compared with it.
    """
    scan, cuts = result.scan, result.cuts(number)
    greys = [scan.voxels[cut].astype(float) for cut in cuts]
    masks = [result.found.numbers[cut] == number for cut in cuts]
    darkest, brightest = min(map(np.min, greys)), max(map(np.max, greys))
    side, pictures = max((sides(cut) * scan.spacing).max() for cut in cuts), []

    def toned(grey: np.ndarray) -> np.ndarray:
        shares = ((grey - darkest) / (brightest - darkest or 1)).clip(0, 1)
        return np.rint((_SHADES - 1) * shares) * (256 // _SHADES)

    def add(view: View, cut: Box, pixels: np.ndarray, caption: str, outline: str = OUTLINE) -> Drawing:
        square = view.ends(cut).mean(axis=0) + np.array([[-side], [side]]) / 2
        drawing = Drawing(f"Defect {number}: {caption}", square, (_SIDE, _SIDE))
        drawing.image(view.upright(pixels.squeeze(view.along)), view.ends(cut))
        drawing.lines(view.outlines(masks[view.along], cut), outline, 1.5 if outline == OUTLINE else 1)
        pictures.append((drawing, caption))
        return drawing

    for view in sorted(views_of(scan.volume), key=lambda one: masks[one.along].sum()):
        cut, grey = cuts[view.along], greys[view.along]
        place = numbers.place(float(view.depth(scan.volume.placement.position(corner(cut)))))
        caption = f"{view.name(view.along)} = {place} · {view.name(view.right)} → {view.name(view.up)} ↑"
        drawing = add(view, cut, toned(grey), caption + " · from a coarse copy" * (not result.shows(cut)))
        if result.comparison:
            shape = result.comparison.shape[absolute(cut, scan.roi)]
            drawing.lines(view.outlines(shape, cut), NOMINAL, dashed=True)
        if (path := result.found.table["path"][number - 1]) is not None:
            drawing.lines([view.points(path.to_numpy().reshape(-1, 3))], PATH)
        drawing.scale_bar(numbers.unit)
    if expected := expected_grey(result, absolute(cut, scan.roi)):
        add(view, cut, toned(expected[0]), "Expected")
        add(view, cut, DIFFERENCES[difference_steps(grey, *expected), :3], "Difference", "black")
    if result.found.table["uncertainty"][number - 1]:
        spread = result.found.probabilities[cut][1] / MOST_UNCERTAIN
        add(view, cut, colormaps["magma"](spread, bytes=True)[..., :3], "Uncertainty", "white")
    return pictures


def slice_key(result: Result) -> str:
    """Return what the pictures of a `result`'s defects show."""
    nominal = ", and the nominal shape's in dashed blue" if result.comparison else ""
    key = f"Three slices run through each defect. Its outline is in orange{nominal}."
    key += (
        " Beside the third is what a sound part would show there, and the difference, which is blue where "
        "the scan is darker and red where it is brighter."
    )
    key += " Uncertainty is bright where the model is unsure." * bool(result.found.table["uncertainty"].max())
    if result.found.table["path"].is_not_null().any():
        key += " The path of a leak is in pink."
    if any("′" in view.name(view.along) for view in views_of(result.scan.volume)):
        key += " An axis with a prime is one of the scan's own, which is oblique to the table's."
    return key
