"""Pictures as data URIs, so that a page needs no other file."""

import base64
import io
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

if TYPE_CHECKING:
    from matplotlib.figure import Figure

KINDS = {
    "pore": ("#1f83c4", "●"),
    "lack of fusion": ("#D55E00", "■"),
    "crack": ("#CC79A7", "✘"),
    "inclusion": ("#009E73", "◆"),
    "trapped powder": ("#E69F00", "▲"),
    "missing material": ("#56B4E9", "▼"),
    "extra material": ("#a05cb5", "✚"),
    "cloud": ("#7f7f2a", "✱"),
}
"""Each kind's colour, after Okabe and Ito, and its symbol, so that kinds differ without colour too."""


def data_uri(figure: "Figure") -> str:
    """Return a figure as a PNG that can stand in a page's `src`."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110, metadata={"Software": None}, bbox_inches="tight")
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def image_uri(pixels: np.ndarray, kind: str) -> str:
    """Return 8-bit `pixels` as an image of this `kind`, such as "PNG", that can stand in a page's `src`."""
    buffer = io.BytesIO()
    Image.fromarray(pixels.astype(np.uint8)).save(buffer, kind, quality=80)
    return f"data:image/{kind.lower()};base64," + base64.b64encode(buffer.getvalue()).decode()
