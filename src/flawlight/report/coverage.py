"""The maps of what an inspection did not cover."""

import itertools
from typing import TYPE_CHECKING, Any

import numpy as np
import skimage  # which loads each of its packages on first use
from PIL.ImageColor import getrgb

from flawlight.arrays.boxes import coarser
from flawlight.report.plots import Plot
from flawlight.report.views import shadow_step, tinted, views_of
from flawlight.report.wording import Numbers, figure

if TYPE_CHECKING:
    from flawlight.volumes.verdicts.coverage import Coverage

_COLOURS = ("#D55E00", "#0072B2", "#CC79A7", "#009E73", "#E69F00", "#56B4E9")  # Okabe and Ito's
_SAMPLES = 256  # along the longest side


def coverage_maps(coverage: "Coverage", parts: list[dict[str, Any]]) -> tuple[list[Plot], dict[str, str]]:
    """Return the part along each axis with the shadow of each gap that has a place, and each one's colour.

    Several `parts` are numbered. With one part and no such gap there is nothing to show, and so no map.
    """
    scan, shadows = coverage.scan.uncropped, _shadows(coverage)
    colours, maps = dict(zip(shadows, itertools.cycle(_COLOURS), strict=False)), []
    for view in views_of(scan.volume) if shadows or len(parts) > 1 else ():
        maps.append(plot := view.shadow("What was not inspected", scan.extent.thickness))
        for reason in reversed(shadows):  # the likeliest causes of a review go on top
            picture = tinted(0.7 * shadows[reason][view.along], getrgb(colours[reason]))
            plot.image(view.upright(picture), plot.ends)
        for part in parts if len(parts) > 1 and len(maps) == 1 else ():
            plot.label(view.points([part[name] for name in "zyx"]), part["part"])
    return maps, colours


def gap_rows(coverage: "Coverage", numbers: Numbers) -> list[dict[str, str]]:
    """Return the `reason`, the `volume` and the `sentence` of each kind of gap. Cleared ones come last."""
    rows, voxel = [], float(coverage.scan.spacing.prod())
    cleared = [coverage.gaps[number - 1] for number in sorted(coverage.cleared)]
    for gaps, start in ((coverage.standing, ""), (cleared, "Cleared by an inspector. ")):
        for reason, sentence in coverage.describe(gaps).items():
            volume = voxel * sum(gap.voxels for gap in gaps if gap.reason == reason)
            amount = f"{figure(volume)} {numbers.cubic}" if volume else ""
            rows.append({"reason": reason, "volume": amount, "sentence": start + sentence})
    return rows


def _shadows(coverage: "Coverage") -> dict[str, list[np.ndarray]]:
    """Return what each reason's gaps cover, seen along each axis of the array."""
    scan = coverage.scan.uncropped
    skip = shadow_step(scan.volume)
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
            shadow |= skimage.transform.resize(mask.any(axis=axis), shadow.shape, order=0)
    for axis, shadow in enumerate(shadows.get("outside the box", ())):
        shadow[:] = scan.extent.thickness[axis][::skip, ::skip] > 0
        shadow[coarser(coverage.scan.roi[:axis] + coverage.scan.roi[axis + 1 :], skip)] = False
    return shadows
