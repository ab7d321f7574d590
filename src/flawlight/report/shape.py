"""Pictures of how a part differs from its nominal shape."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib import colormaps

if TYPE_CHECKING:
    from flawlight.volumes.nominal.skin import Skin


def deviation_colours(skin: "Skin") -> tuple[np.ndarray, float]:
    """Return each vertex's RGBA colour, from blue for missing to red for extra, and the scale's end."""
    sizes = np.abs(skin.deviation)
    end = float(f"{6 * np.quantile(sizes, 0.68):.1g}") if sizes.any() else 1.0
    return colormaps["coolwarm"](0.5 + skin.deviation / (2 * end), bytes=True), end
