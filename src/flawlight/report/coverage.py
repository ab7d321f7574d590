"""What an inspection did not cover, in words and as maps."""

import itertools
from collections.abc import Sequence

import numpy as np
from PIL.ImageColor import getrgb

from flawlight.arrays.boxes import Box, corner, sides, whole
from flawlight.report.blocks import Block, Cell, Section, section, table
from flawlight.report.views import shadow_step, tinted, views_of
from flawlight.results.result import Result
from flawlight.tiles.regions import Painter
from flawlight.volumes.scan.gaps import Gap
from flawlight.volumes.scan.scan import Scan
from flawlight.wording import Entry, Numbers, figure

_COLOURS = ("#D55E00", "#0072B2", "#CC79A7", "#009E73", "#E69F00", "#56B4E9")  # Okabe and Ito's


def gap_section(result: Result, summary: Entry, is_drawn: bool) -> Section:
    """Return a row for each kind of gap, of which cleared ones come last, and perhaps their maps."""
    coverage, rows, cubic = result.coverage, [], Numbers.of(summary).cubic
    cleared = [coverage.gaps[number - 1] for number in sorted(coverage.cleared)]
    for gaps, start in ((coverage.standing, ""), (cleared, "Cleared by an inspector. ")):
        for reason, sentence in coverage.describe(gaps).items():
            volume = result.scan.spacing.prod() * sum(gap.voxels for gap in gaps if gap.reason == reason)
            rows.append([Cell(reason, f"{figure(volume)} {cubic}" if volume else ""), Cell(start + sentence)])
    maps = _maps(result.scan, coverage.standing, summary["parts"]) if is_drawn else []
    return section("gaps", "What was not inspected", *maps, table(["Gap", "Why and where"], rows))


def _maps(scan: Scan, gaps: Sequence[Gap], parts: Sequence[Entry]) -> list[Block]:
    """Return the part along each axis, with the shadow of each gap. Several parts are numbered."""
    entire, step, shadows = scan.uncropped, shadow_step(scan.uncropped.volume), {}
    for reason in dict.fromkeys(gap.reason for gap in gaps if gap.mask or gap.reason == "outside the box"):
        box = tuple(slice(0, side, step) for side in entire.shape)
        voxels = gap_voxels(scan, [gap for gap in gaps if gap.reason == reason], box)
        shadows[reason] = [voxels.any(axis) for axis in range(3)]
    colours, maps = dict(zip(shadows, itertools.cycle(_COLOURS), strict=False)), []
    for view in views_of(entire.volume) if shadows or len(parts) > 1 else ():
        maps.append(plot := view.shadow("What was not inspected", entire.extent.thickness))
        for reason in reversed(shadows):  # the likeliest causes of a review go on top
            plot.image(
                view.upright(tinted(np.where(shadows[reason][view.along], 0.7, 0), getrgb(colours[reason]))),
                plot.ends,
            )
        for part in parts if len(parts) > 1 and len(maps) == 1 else ():
            plot.label(view.points([part[name] for name in "zyx"]), part["part"])
    key = [("■", colour, reason) for reason, colour in colours.items()]
    return [Block("key", key), Block("pictures", [(one, "") for one in maps])]


def gap_voxels(scan: Scan, gaps: Sequence[Gap], box: Box) -> np.ndarray:
    """Return the voxels of a `box` of the uncropped `scan` that are in some `gaps`.

    A gap's mask also has others like it that are no gaps, so only its own box of that counts.
    """
    marked, shape = np.zeros(sides(box), bool), scan.uncropped.shape
    masks: dict[int, np.ndarray] = {}
    for gap in gaps:
        if gap.mask and sides(here := shared(box, gap.box or whole(shape))[0]).all():
            if id(gap.mask) not in masks:
                masks[id(gap.mask)] = _enlarged(gap.mask, box, shape)
            marked[here] |= masks[id(gap.mask)][here]
        elif gap.reason == "outside the box":
            outside = scan.uncropped.part[box]
            outside[shared(box, scan.roi)[0]] = False
            marked |= outside
    return marked


def shared(box: Box, other: Box) -> tuple[Box, Box]:
    """Return the voxels of a strided `box` that lie in an `other`: as indices into it, and into the other."""
    here, there = [], []
    for span, bounds in zip(box, other, strict=True):
        places = range(span.start, span.stop, span.step)
        first, stop = (
            len(range(span.start, min(end, span.stop), span.step)) for end in (bounds.start, bounds.stop)
        )
        inside = places[first:stop]
        here.append(slice(first, stop))
        there.append(
            slice(
                inside.start - bounds.start,
                min(inside.stop, span.stop, bounds.stop) - bounds.start,
                span.step,
            )
        )
    return tuple(here), tuple(there)


def _enlarged(mask: Painter, box: Box, shape: tuple[int, ...]) -> np.ndarray:
    """Return a box of a mask that may lie on a coarser grid than the scan."""
    factor = round(max(shape) / max(mask.store.shape))
    if factor == 1:
        return mask[box] != 0
    cells = [
        np.minimum(np.arange(span.start, span.stop, span.step) // factor, side - 1)
        for span, side in zip(box, mask.store.shape, strict=True)
    ]
    skip = max((box[0].step or 1) // factor, 1)  # so that no more cells are read than are wanted
    around = tuple(slice(int(one[0]), int(one[-1]) + 1, skip) for one in cells)
    return (
        mask[around][
            np.ix_(*((one - start) // skip for one, start in zip(cells, corner(around), strict=True)))
        ]
        != 0
    )
