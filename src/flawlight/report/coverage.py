"""The map of what an inspection did not cover."""

import itertools
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from skimage.transform import resize

from flawlight.arrays.boxes import coarser
from flawlight.report.pictures import VIEWS, data_uri, draw_part

if TYPE_CHECKING:
    from flawlight.volumes.verdicts.coverage import Coverage

_COLOURS = ("#D55E00", "#0072B2", "#CC79A7", "#009E73", "#E69F00", "#56B4E9")  # Okabe and Ito's
_SAMPLES = 256  # along the longest side


def coverage_map(coverage: "Coverage", parts: list[dict[str, Any]]) -> str:
    """Return a picture of the part along each axis, with the shadow of each gap that has a place.

    Several `parts` are numbered.
    """
    scan = coverage.scan.uncropped
    skip, figure = max(scan.shape) // _SAMPLES + 1, Figure((10, 3.4), layout="constrained")
    shadows = {
        gap.reason: [np.zeros(one[::skip, ::skip].shape, bool) for one in scan.extent.thickness]
        for gap in coverage.gaps
        if gap.mask or gap.reason == "outside the box"
    }
    for gap in {id(gap.mask): gap for gap in coverage.gaps if gap.mask}.values():
        assert gap.mask
        shape = gap.mask.store.shape
        stride = max(shape) // _SAMPLES + 1
        mask = gap.mask[tuple(slice(0, side, stride) for side in shape)]
        for axis, shadow in enumerate(shadows[gap.reason]):
            shadow |= resize(mask.any(axis=axis), shadow.shape, order=0)
    for axis, shadow in enumerate(shadows.get("outside the box", ())):
        shadow[:] = scan.extent.thickness[axis][::skip, ::skip] > 0
        shadow[coarser(coverage.scan.roi[:axis] + coverage.scan.roi[axis + 1 :], skip)] = False
    colours = dict(zip(shadows, itertools.cycle(_COLOURS), strict=False))
    for axes, view in zip(figure.subplots(1, 3), VIEWS, strict=True):
        extent = draw_part(axes, scan.volume, scan.extent.thickness[view[0]], view)
        for part in parts if len(parts) > 1 and not view[0] else ():
            _, row, column = scan.volume.placement.along_axes([part[name] for name in "zyx"])
            axes.text(column, row, part["part"], ha="center", va="center", weight="bold")
        for reason in reversed(shadows):  # the likeliest causes of a review go on top
            picture = shadows[reason][view[0]][..., None] * to_rgba(colours[reason], 0.7)
            axes.imshow(picture, extent=extent, interpolation="nearest")
    keys = [
        Patch(color=colour, alpha=0.7, label=name)
        for name, colour in ({"the part": "silver"} | colours).items()
    ]
    figure.legend(handles=keys, loc="outside upper center", ncols=5, frameon=False)
    return data_uri(figure)
