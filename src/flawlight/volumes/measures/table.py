"""Measure the candidates, and make the table of them."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from flawlight.arrays.boxes import Box, corner
from flawlight.arrays.morphology import dilated
from flawlight.io import Volume
from flawlight.tiles.regions import Regions
from flawlight.tiles.visiting import Visit, visit_with_points
from flawlight.tiles.work import Work
from flawlight.volumes.measures.neighbours import Bodies
from flawlight.volumes.measures.occupancy import MARGIN
from flawlight.volumes.measures.optics import signal_of
from flawlight.volumes.measures.shape import KINDS, SHAPELESS
from flawlight.volumes.measures.sizing import Z90, Optics, size_of
from flawlight.volumes.scan.scan import Scan

EXPOSURES = ("closed", "open", "cut")

_LOST_TIPS = np.array([0, 0.2, 1.4, 1])  # in blurs, of the diameter of each of KINDS
_CUT = 2.0  # a defect that the scan's face cuts may go on as far again beyond it

# What `_measure` gives. Three in a row are (z, y, x).
_FIGURES = {
    "kind": 1,
    "exposure": 1,
    "filled": 1,
    "own_doubt": 1,
    "shared_doubt": 1,
    "edge_doubt": 1,
    "contrast": 1,
}
_FIGURES |= {
    "diameter": 1,
    "sphericity": 1,
    "centre": 3,
    "sphere": 3,
    "extent": 3,
    "shadow": 3,
    "axes": 3,
    "direction": 3,
}


@dataclass(frozen=True)
class Measured:
    table: pl.DataFrame
    """A row for each candidate. Columns that start with an underscore are for the verdict alone."""
    bodies: Bodies

    def chosen(self, indices: np.ndarray) -> "Measured":
        return Measured(self.table[indices], self.bodies.chosen(indices))


def measure(
    work: Work,
    scan: Scan,
    regions: Regions,
    candidates: pl.DataFrame,
    optics: Optics,
    volume: Volume,
    axes: tuple[int, int],
) -> Measured:
    """Largest first.

    `candidates` has each one's `row` and `draw_spread`, and `axes` are the load's and the build's.
    """
    spacing, rows = np.array(volume.spacing or (1, 1, 1), float), candidates["row"].to_numpy()
    draw_spread = np.zeros(len(regions), np.float16)
    draw_spread[rows] = candidates["draw_spread"]
    function = partial(_measure, optics, spacing, axes[1], draw_spread)
    found, points, starts = visit_with_points(
        work, "measures", regions, rows, MARGIN, scan, function, sum(_FIGURES.values())
    )
    ends = np.cumsum(list(_FIGURES.values()))
    of = {
        name: found[:, end - width : end] if width > 1 else found[:, end - 1]
        for (name, width), end in zip(_FIGURES.items(), ends, strict=True)
    }
    size, doubt, step = (
        of["filled"] * spacing.prod(),
        np.hypot(of["own_doubt"], of["shared_doubt"]),
        np.cbrt(spacing.prod()),
    )
    equivalent, beyond = (
        np.cbrt(6 * size / np.pi),
        np.where(of["exposure"] == EXPOSURES.index("cut"), _CUT, 1),
    )
    diameter, tips = np.maximum(of["diameter"], equivalent), Z90 * of["edge_doubt"] * step
    root_area, factor = np.sqrt(of["shadow"][:, axes[0]]), np.exp(Z90 * doubt)
    shaped = np.where(of["filled"] >= SHAPELESS, 1, np.nan)
    pointed = _LOST_TIPS[of["kind"].astype(int)] * (shaped == 1) * optics.blur * step
    # The tips of a tight crack may show to the detector and be too faint to measure.
    outlined = ((regions.high[rows] - regions.low[rows] - 2 * max(optics.blur, 1)) * spacing).max(axis=1)
    sizes = {
        "volume": (size, size / factor, size * factor * beyond**3),
        "equivalent_diameter": (
            equivalent,
            equivalent / np.cbrt(factor),
            equivalent * np.cbrt(factor) * beyond,
        ),
        "diameter": (
            diameter,
            np.maximum(diameter - tips / 2, equivalent / np.cbrt(factor)),
            np.maximum(diameter + tips + pointed, outlined) * beyond,
        ),
        "sqrt_area": (root_area, (root_area - tips / 2).clip(0), (root_area + tips / 2) * beyond),
    }
    columns: dict[str, Any] = {"kind": pl.Series(np.array(KINDS)[of["kind"].astype(int)], dtype=pl.String)}
    columns |= dict(zip("xyz", (of["centre"] + volume.origin).T[::-1], strict=True)) | {
        "voxels": regions.sizes[rows]
    }
    columns |= {name: sizes[name][0] for name in ("volume", "equivalent_diameter")} | {
        "contrast": of["contrast"]
    }
    columns |= {name: candidates[name] for name in ("probability", "uncertainty")}
    columns |= {"diameter": diameter, "sqrt_area": root_area}
    columns |= {"compactness": shaped * (equivalent / diameter) ** 3, "sphericity": shaped * of["sphericity"]}
    columns |= dict(zip(("extent_x", "extent_y", "extent_z"), of["extent"].T[::-1], strict=True))
    columns |= dict(zip(("major_axis", "middle_axis", "minor_axis"), shaped * of["axes"].T, strict=True))
    elongated = np.where(of["axes"][:, 0] > 1.1 * of["axes"][:, 1], shaped, np.nan)
    columns |= {
        "build_angle": elongated * np.degrees(np.arccos(np.abs(of["direction"][:, axes[1]]).clip(0, 1)))
    }
    columns |= {"exposure": pl.Series(np.array(EXPOSURES)[of["exposure"].astype(int)], dtype=pl.String)}
    columns |= {
        f"{name}_{end}": values[k] for name, values in sizes.items() for k, end in ((1, "low"), (2, "high"))
    }
    columns |= {f"_{name}": of[name] for name in ("own_doubt", "shared_doubt")} | {"_tips": tips}
    columns |= {f"_{name}": candidates[name] for name in ("row", "score", "called")}
    measured = Measured(
        pl.DataFrame(columns, nan_to_null=True), Bodies(points, starts, of["sphere"], diameter / 2, spacing)
    )
    return measured.chosen(np.argsort(-size.astype(np.float32), kind="stable"))


def _measure(
    optics: Optics, spacing: np.ndarray, build_axis: int, draw_spread: np.ndarray, defect: Visit
) -> tuple[list[float], np.ndarray]:
    """A very large defect is measured on every few voxels, where the blur no longer matters."""
    mask, around, step, start = defect.mask, defect.surroundings, defect.step, corner(defect.box)
    signal = signal_of(defect)
    size = size_of(
        signal,
        mask,
        float(draw_spread[defect.row]),
        Optics(optics.blur / step, optics.void and optics.void * around.local_contrast(), optics.void_doubt),
        spacing * step,
        build_axis,
    )
    shape = size.shape
    exposure = (
        "cut"
        if _at_a_face(mask, defect.box, around.scan.shape)
        else "open"
        if (dilated(mask) & ~around.part).any()
        else "closed"
    )
    contrast = round(float(signal.height[mask].max()) * (1 if signal.bright else -1), 1)
    figures = [
        size.kind,
        EXPOSURES.index(exposure),
        size.voxels * step**3,
        size.own_doubt,
        size.shared_doubt,
        size.edge_doubt * step,
        contrast,
    ]
    places = [*(shape.centre + start * spacing), *(shape.sphere_centre + start * spacing)]
    return [
        *figures,
        shape.diameter,
        shape.sphericity,
        *places,
        *shape.extents,
        *shape.shadows,
        *shape.axes,
        *shape.direction,
    ], shape.points * step + start


def _at_a_face(mask: np.ndarray, box: Box, shape: tuple[int, ...]) -> bool:
    return any(
        (span.start == 0 and mask.take(0, axis).any()) or (span.stop == side and mask.take(-1, axis).any())
        for axis, (span, side) in enumerate(zip(box, shape, strict=True))
    )
