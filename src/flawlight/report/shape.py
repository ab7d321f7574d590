"""Pictures of how a part differs from its nominal shape."""

from pathlib import PurePath
from string import ascii_uppercase
from typing import Any

import numpy as np
import polars as pl
from matplotlib.colors import to_hex
from PIL.ImageColor import getrgb

from flawlight.arrays.boxes import grown
from flawlight.report.blocks import Block, Section, prose, section
from flawlight.report.plots import Plot, histogram
from flawlight.report.rendering import surface_pictures
from flawlight.report.views import GREY, shadow_step, tinted, views_of
from flawlight.results.result import Result
from flawlight.results.shape import COLOURS, scale_end
from flawlight.tiles.windows import absolute
from flawlight.volumes.expected.comparison import Comparison
from flawlight.volumes.expected.skin import Skin
from flawlight.wording import Entry, Numbers, isolated

_SIDES = {-1: "#3f7cf0", 1: "#e5392f"}  # the colours of missing and of extra material
_BINS = 41
_WALLS, _FINDINGS = 5, 12  # that are marked on the surface
_APART = 0.15  # of the part's diagonal: thin places that are nearer belong to one wall
_MARGIN = 4  # voxels around the part in a section


def shape_section(result: Result, summary: Entry, is_drawn: bool, with_stills: bool) -> Section:
    """Return how the part differs from its nominal shape. `with_stills` stands in for a view that turns."""
    if not (result.comparison and summary["surface"]):
        return section("shape", "")
    skin, numbers, nominal = result.comparison.skin, Numbers.of(summary), summary["nominal"]
    source = f"the drawing {isolated(PurePath(nominal['name']).name)}"
    source = source if nominal["source"] == "drawing" else "the mean shape of the reference scans"
    dismissed = result.found.table.filter(decision="dismissed").drop_nulls("deviation")
    text = prose(
        "text",
        f"The part was compared with {source}.",
        f"The greatest deviation is {numbers.size(summary['greatest_deviation'])}"
        + ", leaving out what an inspector has dismissed, which the pictures still show"
        * bool(len(dismissed))
        + f". The root mean square is {numbers.size(summary['surface']['rms_deviation'])}.",
    )
    if not is_drawn:
        return section("shape", "The shape", text)
    end, walls = scale_end(skin), _thinnest_walls(skin)
    places = [*result.defects.drop_nulls("deviation").head(_FINDINGS).to_dicts(), *walls]
    labels = [(np.array([one[axis] for axis in "zyx"]), str(one["id"])) for one in places]
    pictures = [*(surface_pictures(skin, labels) if with_stills else ()), _histogram(skin, numbers.unit, end)]
    key = (
        "These sections run through the greatest deviation. The nominal shape is grey, with a dashed "
        "outline. The real surface is the solid line, which is blue where it lies more than "
        f"{numbers.size(end / 2)} inside that shape, and red where it lies as far outside. Missing and "
        "extra material that was called is shaded in the same colours."
    )
    thinnest = "; ".join(
        f"{one['id']}, {numbers.size(one['thickness'])} at {numbers.point(one)}" for one in walls
    )
    return section(
        "shape",
        "The shape",
        text,
        Block("pictures", [(one, "") for one in pictures]),
        *[deviation_bar(skin, numbers)] * with_stills,
        Block("pictures", _sections(result, result.comparison, numbers, end), note=key),
        prose("note", thinnest and f"The thinnest walls are {thinnest}."),
    )


def deviation_bar(skin: Skin, numbers: Numbers) -> Block:
    """Return the colours of a `skin`'s deviation, from missing to extra material."""
    shares, end = np.linspace(0, 1, 5), scale_end(skin)
    values = [numbers.length(end * (2 * one - 1), signed=one != 0.5) for one in shares]
    return Block(
        "bar", [[f"Deviation ({numbers.unit})", *values]], columns=[to_hex(one) for one in COLOURS(shares)]
    )


def _histogram(skin: Skin, units: str, end: float) -> Plot:
    """Return how many of the surface's points have each deviation, in the colours that they have on it."""
    reach = 1.05 * max(np.abs(skin.deviation).max(), end)
    counts, edges = np.histogram(skin.deviation, _BINS, (-reach, reach))
    colours = [to_hex(0.9 * one[:3]) for one in COLOURS(0.5 + (edges[1:] + edges[:-1]) / (4 * end))]
    names = f"deviation ({units})", "points of the surface"
    return histogram("How much of the surface has each deviation", *names, edges, counts, colours)


def _thinnest_walls(skin: Skin) -> list[dict[str, Any]]:
    """Return the letter as `id`, `thickness`, x, y and z of the thinnest few places that lie well apart."""
    walls, thickness = [], np.nan_to_num(skin.thickness, nan=np.inf)
    for letter in ascii_uppercase[:_WALLS]:
        if np.isinf(least := thickness.min()):
            break
        place = skin.mesh.vertices[thickness.argmin()]
        walls.append({"id": letter, "thickness": float(least), **dict(zip("zyx", place, strict=True))})
        reach = max(_APART * skin.mesh.size, 1.5 * least)  # a wall's far face is the same wall
        thickness[np.linalg.norm(skin.mesh.vertices - place, axis=1) < reach] = np.inf
    return walls


def _sections(result: Result, comparison: Comparison, numbers: Numbers, end: float) -> list[tuple[Plot, str]]:
    """Return three sections through the greatest deviation, each with its place.

    The nominal shape and the findings are filled in, and the real surface is a line over them.
    """
    scan, skin, sections = result.scan, comparison.skin, []
    placement, step = scan.volume.placement, shadow_step(scan.volume)
    findings = result.defects.drop_nulls("deviation")
    through = placement.index(_worst_place(findings, skin)).round().clip(0, np.subtract(scan.shape, 1))
    heights = placement.index(skin.mesh.vertices) - through
    margin = _MARGIN + int((findings["deviation"].abs().to_numpy().max(initial=0)) / numbers.voxel)
    around = grown(scan.extent.box, margin, scan.shape)[0]
    for view in views_of(scan.volume):
        level = int(through[view.along])
        spans = (*around[: view.along], slice(level, level + 1), *around[view.along + 1 :])
        cut = tuple(slice(span.start, span.stop, step) for span in spans)
        place = f"{view.name(view.along)} = {numbers.place(float(view.depth(placement.position(through))))}"
        plot, shares = view.plot(f"The section at {place}", around), comparison.shape[absolute(cut, scan.roi)]
        picture, ids = tinted(0.3 * (shares > 0.5).squeeze(view.along), GREY), result.found.ids[cut]
        crossings = _crossings(skin, heights[:, view.along])
        lines, deviations = view.points(crossings[..., :3]), crossings[..., 3].mean(axis=1)
        for sign, colour in _SIDES.items():
            own = findings.filter(sign * pl.col("deviation") > 0)["id"].to_numpy()
            picture[np.isin(ids, own).squeeze(view.along)] = (*getrgb(colour), 150)
        plot.image(view.upright(picture), plot.ends)
        plot.lines(view.outlines(shares, cut), "#8a94a1", width=1, dashed=True)
        plot.lines(lines[np.abs(deviations) <= end / 2], "currentColor", width=1)
        for sign, colour in _SIDES.items():
            plot.lines(lines[sign * deviations > end / 2], colour, width=2.5)
        sections.append((plot, place))
    return sections


def _worst_place(findings: pl.DataFrame, skin: Skin) -> np.ndarray:
    """Return the centre of the finding that deviates most, or else the surface's farthest point."""
    if len(findings):
        return findings.select("z", "y", "x").to_numpy()[findings["deviation"].abs().arg_max()]
    return skin.mesh.vertices[np.abs(skin.deviation).argmax()]


def _crossings(skin: Skin, heights: np.ndarray) -> np.ndarray:
    """Return (z, y, x, deviation) at both ends of the line in which each face crosses the height 0."""
    above = (heights > 0)[skin.mesh.faces]
    faces = skin.mesh.faces[above.sum(axis=1) % 3 > 0]
    edges = np.stack([faces, np.roll(faces, 1, axis=1)], axis=2)
    first, second = edges[(heights[edges[..., 0]] > 0) != (heights[edges[..., 1]] > 0)].T
    values, along = (
        np.c_[skin.mesh.vertices, skin.deviation],
        heights[first] / (heights[first] - heights[second]),
    )
    return (values[first] + along[:, None] * (values[second] - values[first])).reshape(-1, 2, 4)
