"""What a result's folder holds of the comparison with a nominal shape."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps

from flawlight.io.meshes.ply import write_ply
from flawlight.volumes.expected.comparison import Comparison
from flawlight.volumes.expected.skin import Skin
from flawlight.volumes.nominal.alignment import Alignment
from flawlight.volumes.nominal.design import Design
from flawlight.volumes.nominal.shape import UNITS
from flawlight.volumes.nominal.start import XYZ

SURFACE = "deviation.ply"
COLOURS = colormaps["coolwarm"]


def shape_summary(design: Design | None, comparison: Comparison | None) -> dict[str, Any]:
    """Return `nominal`, `alignment` and `surface` in `summary.json`. Each is None where there is none."""
    summary: dict[str, Any] = dict.fromkeys(("nominal", "alignment", "surface"))
    if design:
        nominal, units = design.nominal, {size: name for name, size in UNITS.items()}
        summary["nominal"] = {"name": nominal.name, "source": nominal.source, "sha256": nominal.checksum}
        summary["nominal"]["unit"] = units.get(design.size) if design.matches else None
    if design and design.matches:
        parts = [_alignment(one) for one in design.alignments]
        summary["alignment"] = parts[0] | {"parts": parts}
    if comparison and len((skin := comparison.skin).deviation):
        walls = skin.thickness[~np.isnan(skin.thickness)]
        figures = {
            "least_deviation": skin.deviation.min(),
            "greatest_deviation": skin.deviation.max(),
            "median_deviation": np.median(skin.deviation),
            "rms_deviation": np.sqrt(np.square(skin.deviation).mean()),
            "thinnest_wall": walls.min() if len(walls) else None,
        }
        summary["surface"] = {name: value and float(f"{value:.4g}") for name, value in figures.items()}
    return summary


def _alignment(one: Alignment) -> dict[str, Any]:
    return {
        "matrix": one.matrix[XYZ].round(9).tolist(),
        "on_datums": one.on_datums is not None,
        "scale": round(one.scale, 5),
        "matched_share": round(one.share, 3),
        "symmetric": one.is_symmetric,
        "ambiguous": one.is_ambiguous,
    }


def write_surface(path: Path, skin: Skin) -> None:
    """Write the real surface in the table's coordinates, with its colours, deviation and thickness."""
    colours = deviation_colours(skin.deviation, scale_end(skin))
    write_ply(path, skin.mesh, colours, deviation=skin.deviation, thickness=skin.thickness)


def scale_end(skin: Skin) -> float:
    """Return the deviation that has the deepest colour. It is about six times the surface's own scatter."""
    return float(f"{6 * np.quantile(np.abs(skin.deviation), 0.68):.1g}") or 1.0


def deviation_colours(deviations: np.ndarray, end: float) -> np.ndarray:
    """Return the RGBA bytes of some `deviations`, from blue for missing to red for extra at the `end`."""
    return COLOURS(0.5 + deviations / (2 * end), bytes=True)
