"""The gallery of scored images: worst first, with every heat map on one colour scale."""

import os
from pathlib import PurePath
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from skimage.segmentation import find_boundaries

from flawlight.errors import InputError
from flawlight.images.reading import Reading
from flawlight.images.scoring import Scored, mask_of
from flawlight.images.tones import resized, resized_map
from flawlight.io.photos.sets import Item
from flawlight.report.page import TEMPLATES
from flawlight.report.pictures import data_uri, image_uri

PICTURED = 300

_SIDE = 256
_REACH = 3.0  # the colours run this far below and above the threshold
_COLOURS = colormaps["YlOrRd"]
_OUTLINE = (0.34, 0.71, 0.91)


def gallery_page(scored: Scored) -> str:
    rows = scored.table.with_row_index().drop_nulls().sort("score", descending=True, maintain_order=True)
    names = scored.table["path"].to_list()
    above = (f"{parent}{os.sep}" for parent in PurePath(names[0]).parents)
    folder = next((one for one in above if all(name.startswith(one) for name in names)), "")
    cards = [
        row | {"name": row["path"].removeprefix(folder)} | _card(scored, scored.items[row["index"]], reading)
        for row in rows.head(PICTURED).to_dicts()
        if (reading := scored.readings[row["index"]])
    ]
    return TEMPLATES.get_template("gallery.html").render(
        title="/".join(PurePath(folder).parts[-2:]) or "Images",
        summary=scored.summary,
        description=scored.model.recipe.describe(),
        cards=cards,
        histogram=_histogram(rows["score"].to_numpy(), scored),
        scale=[f"{scored.model.rule.threshold + step:.1f}" for step in (-_REACH, 0, _REACH)],
        gradient=", ".join(
            "rgba({:.0f}, {:.0f}, {:.0f}, {:.2f})".format(*colour * (255, 255, 255, 1))
            for colour in heat_colours(np.linspace(-_REACH, _REACH, 13))
        ),
        masks=any(item.mask for item in scored.items),
    )


def heat_colours(above: np.ndarray) -> np.ndarray:
    """RGBA for heat by how far it is above the threshold. Far below it, the image shows through."""
    share = np.clip((above + _REACH) / (2 * _REACH), 0, 1)
    colours = _COLOURS(share)
    colours[..., 3] = 0.7 * np.clip(2 * share, 0, 1) ** 2
    return colours


def _card(scored: Scored, item: Item, reading: Reading) -> dict[str, Any]:
    card: dict[str, Any] = {"flawed": item.flawed, "whole": reading.whole, "photo": None, "heat": None}
    try:
        image = scored.model.tones.apply(item.read(), item.name)[0]
    except InputError:  # it was moved after it was scored
        return card
    rows, columns = (max(1, round(side * _SIDE / max(image.shape[-2:]))) for side in image.shape[-2:])
    pixels = resized(image, rows, columns)[0].expand(3, -1, -1).permute(1, 2, 0).numpy()
    card["photo"] = _jpeg(pixels)
    if reading.heat is not None:
        colours = heat_colours(resized_map(reading.heat, rows, columns) - scored.model.rule.threshold)
        pixels = pixels * (1 - colours[..., 3:]) + colours[..., :3] * colours[..., 3:]
        if (mask := mask_of(item, rows, columns)) is not None:
            pixels[find_boundaries(mask, mode="outer", connectivity=2)] = _OUTLINE
        card["heat"] = _jpeg(pixels)
    return card


def _jpeg(pixels: np.ndarray) -> str:
    return image_uri((255 * pixels.clip(0, 1)).round(), "JPEG")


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
