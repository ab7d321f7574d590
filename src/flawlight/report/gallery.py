"""The gallery of scored images: worst first, with every heat map on one colour scale."""

import base64
import os
from pathlib import PurePath
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from skimage import measure

from flawlight.errors import InputError
from flawlight.images.reading import Reading
from flawlight.images.scoring import Scored, mask_of, picture_of
from flawlight.io.photos.sets import Item
from flawlight.report.page import TEMPLATES
from flawlight.report.pictures import data_uri, image_uri

PICTURED = 300
"""The most images that a gallery shows."""

_LABEL_SIDE = 256  # pixels, at which a mask is traced
_REACH = 3.0  # the colours run this far below and above the threshold
_COLOURS = colormaps["YlOrRd"]
_REDDEST = 0.75  # of that map, whose darker end would black out the image
_OPACITY = 0.35  # at most, so that a flaw can be seen through the hottest colour


def gallery_page(scored: Scored) -> str:
    """Return the report on a set of images, as one HTML page that needs no network."""
    rows = scored.table.with_row_index().drop_nulls().sort("score", descending=True, maintain_order=True)
    names = scored.table["path"].to_list()
    above = (f"{parent}{os.sep}" for parent in PurePath(names[0]).parents)
    folder = next((one for one in above if all(name.startswith(one) for name in names)), "")
    cards = [
        row | {"name": row["path"].removeprefix(folder)} | _card(scored, row["index"], reading)
        for row in rows.head(PICTURED).to_dicts()
        if (reading := scored.readings[row["index"]])
    ]
    album, nearest = scored.model.album, {card["nearest"] for card in cards}
    return TEMPLATES.get_template("gallery.html").render(
        title="/".join(PurePath(folder).parts[-2:]) or "Images",
        summary=scored.summary,
        description=scored.model.recipe.describe(),
        cards=cards,
        sound={
            index: (name, _jpeg_uri(picture))
            for index, (name, picture) in enumerate(zip(album.names, album.pictures, strict=True))
            if index in nearest
        },
        histogram=_histogram(rows["score"].to_numpy(), scored),
        scale=[f"{scored.model.rule.threshold + step:.1f}" for step in (-_REACH, 0, _REACH)],
        gradient=", ".join(
            "rgba({:.0f}, {:.0f}, {:.0f}, {:.2f})".format(*colour * (255, 255, 255, 1))
            for colour in heat_colours(np.linspace(-_REACH, _REACH, 13))
        ),
        has_heat=any(card["heat"] for card in cards),
        masks=any(item.mask for item in scored.items),
    )


def heat_colours(above: np.ndarray) -> np.ndarray:
    """Return RGBA for heat by how far it is above the threshold. Far below it, the image shows through."""
    share = np.clip((above + _REACH) / (2 * _REACH), 0, 1)
    colours = _COLOURS(_REDDEST * share)
    colours[..., 3] = _OPACITY * np.clip(2 * share, 0, 1) ** 3
    return colours


def _card(scored: Scored, index: int, reading: Reading) -> dict[str, Any]:
    item, threshold, regions = (
        scored.items[index],
        scored.model.rule.threshold,
        scored.regions_by_image[index],
    )
    card: dict[str, Any] = {
        "flawed": item.flawed,
        "whole": reading.whole or not regions,
        "nearest": reading.nearest,
        "regions": regions,
        "outlines": _path([region.outline for region in regions]),
        "labelled": "",
        "photo": None,
        "heat": None,
    }
    try:
        card["photo"] = _jpeg_uri(scored.pictures.get(index) or picture_of(scored.model, item, reading))
    except InputError:  # it was moved after it was scored
        return card
    card["shape"] = reading.shape
    if reading.heat is not None:
        card["heat"] = image_uri((255 * heat_colours(reading.heat - threshold)).round(), "PNG")
        card["labelled"] = _path(_labelled_outlines(item, reading.shape))
    return card


def _jpeg_uri(picture: bytes) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(picture).decode()}"


def _labelled_outlines(item: Item, shape: tuple[int, int]) -> list[np.ndarray]:
    if (mask := mask_of(item, _LABEL_SIDE, _LABEL_SIDE)) is None:
        return []
    rims = (measure.approximate_polygon(rim, 0.5) for rim in measure.find_contours(np.pad(mask, 1), 0.5))
    return [((rim - 0.5) * shape / _LABEL_SIDE)[:, ::-1] for rim in rims]


def _path(outlines: list[np.ndarray]) -> str:
    """Return closed outlines of x and y as the data of one SVG path."""
    return "".join("M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in outline) + "Z" for outline in outlines)


def _histogram(scores: np.ndarray, scored: Scored) -> str:
    figure, rule = Figure((10, 2), layout="constrained"), scored.model.rule
    axes, edges = figure.subplots(), np.histogram_bin_edges(np.concatenate([scores, rule.sound]), 50)
    for values, colour, label in (
        (rule.sound, "#999999", "held-out sound"),
        (scores, "#0072B2", "these images"),
    ):
        axes.stairs(
            np.histogram(values, edges)[0] / max(len(values), 1),
            edges,
            fill=True,
            alpha=0.6,
            color=colour,
            label=label,
        )
    axes.axvline(rule.threshold, color="#D55E00", label="threshold")
    axes.set(xlabel="score", ylabel="share")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    return data_uri(figure)
