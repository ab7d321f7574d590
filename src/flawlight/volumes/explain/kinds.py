"""The kinds of defect, which of them are porosity, and how they are told apart."""

import numpy as np
import polars as pl

from flawlight.volumes.expected.findings import EXTRA, MISSING
from flawlight.volumes.explain.shape import Form

CLOUD, POWDER = "cloud", "trapped powder"
VOIDS = ("pore", "lack of fusion", "crack")
SHAPE_KINDS = (MISSING, EXTRA)
KINDS = (*VOIDS, "inclusion", POWDER, *SHAPE_KINDS, CLOUD)
IS_VOID = pl.col("kind").is_in((*VOIDS, CLOUD))
"""Whether a row of a table of defects counts as porosity."""
_LOOSEST, _DENSEST = 0.3, 0.75  # of solid metal: poured powder has 0.4 to 0.65, and packed balls have 0.74
_FLAT = (1.6, 2.2)  # its width over its thickness: touching pores stay under the first, and plates pass both
_RAGGED = (0.7, 0.5)  # its sphericity over its ellipsoid's, likewise
_SHAPED = (3, 8)  # voxels of length, between which an outline comes to show a shape


def kind_by_density(emptiness: float) -> str | None:
    """Return the kind of a wide region from which this share of the metal is gone, unless it is a void."""
    return None if 1 - emptiness < _LOOSEST else POWDER if 1 - emptiness < _DENSEST else CLOUD


def sheet_odds(form: Form, spacing: np.ndarray) -> float:
    """Return the probability that a void of this form is flat or ragged. A pipe is neither."""
    long, middle, short = form.axes
    faces = np.array([long * middle, long * short, middle * short])
    area = np.mean(faces**1.6) ** (1 / 1.6)  # Thomsen's formula
    smoothness = form.sphericity * area / (long * middle * short) ** (2 / 3)
    odds = max(np.interp(middle / short, _FLAT, (0, 1)), np.interp(-smoothness, np.negative(_RAGGED), (0, 1)))
    return float(odds * np.interp(long / spacing.min(), _SHAPED, (0, 1)))


def kind_of_void(form: Form, sheet: float, build: np.ndarray) -> tuple[str, float]:
    """Return whether a void is a pore, a crack or lack of fusion, and its thinness. A crack is above 1.

    Lack of fusion lies between layers, square to the `build` direction, so a `sheet` that does must be
    thinner to count as a crack.
    """
    long, middle, short = form.axes
    slenderness = 9 if abs(form.normal @ build) > 0.95 else 5.5
    likeness = float(min(np.sqrt(long * middle) / (slenderness * form.thickness), middle / (2 * short)))
    return "pore" if sheet <= 0.5 else "crack" if likeness > 1 else "lack of fusion", likeness
