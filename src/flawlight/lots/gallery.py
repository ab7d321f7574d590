"""The gallery of scored images: worst first, with every heat map on one colour scale."""

import base64
import io
from typing import TYPE_CHECKING

import numpy as np
from matplotlib import colormaps

from flawlight.lots.document import cards_of, lot_document
from flawlight.lots.evidence import Outline
from flawlight.report.page import TEMPLATES
from flawlight.stats.conformal import Conformal

if TYPE_CHECKING:
    from flawlight.lots.lot import Lot

PICTURED = 300
"""The most images that a gallery shows."""

_REACH = 3.0  # the colours run this far below and above the threshold
_REDDEST = 0.75  # of their map, whose darker end would black out the image
_OPACITY = 0.35  # at most, so that a flaw can be seen through the hottest colour


def gallery_page(lot: "Lot") -> str:
    """Return the report on a `lot`, as one HTML page that needs no network."""
    cards = [one for one in cards_of(lot) if one["score"] is not None][:PICTURED]

    def uri(name: str) -> str:
        assert lot.pictures
        kind = "png" if name.endswith(".png") else "jpeg"
        return f"data:image/{kind};base64,{base64.b64encode(lot.pictures.read(name)).decode()}"

    return TEMPLATES.get_template("gallery.html").render(
        vars(lot_document(lot, "page")),
        summary=lot.summary,
        cards=cards,
        uri=uri,
        path=_path,
        sound={one["sound"]: one["sound_name"] for one in cards if one["sound"]},
        scale=[f"{lot.summary['threshold'] + step:.1f}" for step in (-_REACH, 0, _REACH)],
        gradient=", ".join(
            "rgba({:.0f}, {:.0f}, {:.0f}, {:.2f})".format(*colour * (255, 255, 255, 1))
            for colour in heat_colours(np.linspace(-_REACH, _REACH, 13))
        ),
        has_heat=any(card["heat"] for card in cards),
        masks=any(card["labelled"] for card in cards),
    )


def heat_colours(above: np.ndarray) -> np.ndarray:
    """Return RGBA for heat by how far it is `above` the threshold. Far below it, the image shows through."""
    share = np.clip((above + _REACH) / (2 * _REACH), 0, 1)
    colours = colormaps["YlOrRd"](_REDDEST * share)
    colours[..., 3] = _OPACITY * np.clip(2 * share, 0, 1) ** 3
    return colours


def histogram(scores: np.ndarray, rule: Conformal) -> bytes:
    """Return a PNG of some images' `scores` beside those of the sound images that set a `rule`."""
    from matplotlib.figure import Figure

    figure, file = Figure((10, 2), layout="constrained"), io.BytesIO()
    axes, edges = figure.subplots(), np.histogram_bin_edges(np.concatenate([scores, rule.sound]), 50)
    axes.axvspan(*rule.band, color="#E69F00", alpha=0.2, linewidth=0, label="review band")
    for values, colour, label in (
        (rule.sound, "#999999", "held-out sound"),
        (scores, "#0072B2", "these images"),
    ):
        shares = np.histogram(values, edges)[0] / max(len(values), 1)
        axes.stairs(shares, edges, fill=True, alpha=0.6, color=colour, label=label)
    axes.axvline(rule.threshold, color="#D55E00", label="threshold")
    axes.set(xlabel="score", ylabel="share")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(file, format="png", dpi=110, metadata={"Software": None})
    return file.getvalue()


def _path(outlines: list[Outline]) -> str:
    """Return closed outlines as the data of one SVG path."""
    return "".join("M" + " ".join(f"{x:g},{y:g}" for x, y in outline) + "Z" for outline in outlines)
