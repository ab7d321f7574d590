"""Measure each candidate by itself: its size with an interval, its shape and its kind."""

from functools import partial

import numpy as np
import polars as pl

from flawlight.arrays.boxes import corner
from flawlight.arrays.morphology import dilated, scan_faces
from flawlight.tiles.regions import Regions
from flawlight.tiles.visiting import Visit, visit_with_points
from flawlight.tiles.work import Work
from flawlight.volumes.explain.kinds import KINDS
from flawlight.volumes.explain.neighbours import Boundaries
from flawlight.volumes.explain.occupancy import MARGIN
from flawlight.volumes.explain.optics import signal_of
from flawlight.volumes.explain.shape import SHAPELESS
from flawlight.volumes.explain.sizing import Z90, Optics, size_as_outlined, size_of
from flawlight.volumes.scan.scan import Scan

_EXPOSURES = ("closed", "open", "cut")
_LOST_TIPS = 1.4  # blurs, by which a crack or a sharp corner can outreach what is measured of it

# The standard deviations in a round defect's diameter, which were set on simulated balls:
_RIPPLE_DOUBT = 0.6  # of its excess over the equivalent diameter, which may be noise
_MOST_RIPPLE_DOUBT = 0.2  # voxels: a larger excess is the defect's own shape
_EDGE_SHIFT = 2.5  # blurs, for each unit of doubt in the contrast, since a blurred edge is this wide
_UNKNOWN_CONTRAST = 0.05  # that doubt, if neither air nor a round void shows the contrast
_SINKING = 0.003  # of the diameter for each voxel of blur, because the background sinks into a wide void

_CUT = 2.0  # a defect that the scan's face cuts may go on as far again beyond it

_NUMBERS = ("kind", "exposure", "part", "filled", "own_doubt", "shared_doubt", "edge_doubt", "contrast")
_OF_SHAPE = ("diameter", "sphericity", "centre", "sphere_centre", "extents", "shadows", "axes", "direction")
_FIGURES = np.dtype(
    [(name, float) for name in (*_NUMBERS, "crack_likeness", "pointedness", *_OF_SHAPE[:2])]
    + [(name, float, 3) for name in _OF_SHAPE[2:]]
)
"""What `_measure` gives. Three numbers under one name are (z, y, x)."""


def tabulate(
    work: Work,
    scan: Scan,
    regions: Regions,
    candidates: pl.DataFrame,
    optics: Optics,
    load_axis: int,
    build_axis: int,
) -> tuple[pl.DataFrame, Boundaries]:
    """Return the candidates' table with their measures added, and their boundaries.

    Args:
        work: Where to do it.
        scan: The scan that they are in.
        regions: The outlines of all the candidates.
        candidates: The rows of those that are to be measured.
        optics: The scan's blur and the contrast of a void.
        load_axis: The array's axis along which `sqrt_area` is projected.
        build_axis: The array's axis along which the part was printed.
    """
    spacing, rows = scan.spacing, candidates["row"].to_numpy()
    draw_spread = np.zeros(len(regions), np.float16)
    draw_spread[rows] = candidates["draw_spread"]
    kinds = np.full(len(regions), -1, np.int8)
    kinds[rows] = candidates["shape_kind"].replace_strict(KINDS, range(len(KINDS)), default=-1)
    function = partial(_measure, optics, spacing, build_axis, draw_spread, kinds)
    width = _FIGURES.itemsize // 8
    figures, points, starts = visit_with_points(
        work, "measures", regions, rows, MARGIN, scan, function, width
    )
    of = figures.view(_FIGURES)[:, 0]
    step, placement = np.cbrt(spacing.prod()), scan.volume.placement
    volume, factor = (
        of["filled"] * spacing.prod(),
        np.exp(Z90 * np.hypot(of["own_doubt"], of["shared_doubt"])),
    )
    equivalent, tips = np.cbrt(6 * volume / np.pi), Z90 * of["edge_doubt"] * step
    diameter, root_area = np.maximum(of["diameter"], equivalent), np.sqrt(of["shadows"][:, load_axis])
    beyond = np.where(of["exposure"] == _EXPOSURES.index("cut"), _CUT, 1)
    shaped = np.where(of["filled"] >= SHAPELESS, 1, np.nan)
    elongated = np.where(of["axes"][:, 0] > 1.1 * of["axes"][:, 1], shaped, np.nan)
    # A defect that is too small to have a shape may be pointed although it looks round.
    pointed = np.where(shaped == 1, of["pointedness"], 1)
    doubt = pointed * tips + (1 - pointed) * Z90 * _round_doubt(diameter, equivalent, optics, step)
    lost = np.where(shaped == 1, pointed, 1 - of["pointedness"]) * _LOST_TIPS * optics.blur * step
    # The tips of a tight crack may show to the detector and be too faint to measure.
    outlined = ((regions.high[rows] - regions.low[rows] - 2 * max(optics.blur, 1)) * spacing).max(axis=1)
    columns = {
        "kind": pl.Series(np.array(KINDS)[of["kind"].astype(int)], dtype=pl.String),
        **dict(zip("xyz", placement.position(of["centre"] / spacing).T[::-1], strict=True)),
        "voxels": regions.sizes[rows],
        "volume": volume,
        "equivalent_diameter": equivalent,
        "contrast": of["contrast"],
        "diameter": diameter,
        "sqrt_area": root_area,
        "compactness": shaped * (equivalent / diameter) ** 3,
        "sphericity": shaped * of["sphericity"],
        **{f"extent_{name}": of["extents"][:, placement.names.index(name)] for name in "xyz"},
        **dict(zip(("major_axis", "middle_axis", "minor_axis"), shaped * of["axes"].T, strict=True)),
        "build_angle": elongated * np.degrees(np.arccos(np.abs(of["direction"][:, build_axis]).clip(0, 1))),
        "exposure": pl.Series(np.array(_EXPOSURES)[of["exposure"].astype(int)], dtype=pl.String),
        "volume_low": volume / factor,
        "volume_high": volume * factor * beyond**3,
        "equivalent_diameter_low": equivalent / np.cbrt(factor),
        "equivalent_diameter_high": equivalent * np.cbrt(factor) * beyond,
        "diameter_low": np.maximum(diameter - doubt, equivalent / np.cbrt(factor)),
        "diameter_high": np.maximum(diameter + doubt + lost, outlined) * beyond,
        "sqrt_area_low": (root_area - tips / 2).clip(0),
        "sqrt_area_high": (root_area + tips / 2) * beyond,
        "part": pl.Series(of["part"].astype(int)).replace(0, None),
        "tips": tips,
        "elongation": of["axes"][:, 0] / of["axes"][:, 2],
        **{name: of[name].copy() for name in ("own_doubt", "shared_doubt", "crack_likeness")},
    }
    table = candidates.hstack(pl.DataFrame(columns, nan_to_null=True))
    return table, Boundaries(points, starts, of["sphere_centre"].copy(), diameter / 2, spacing)


def _round_doubt(diameter: np.ndarray, equivalent: np.ndarray, optics: Optics, step: float) -> np.ndarray:
    """Return the standard deviation of diameters that were measured on a smooth boundary."""
    ripple = np.minimum(_RIPPLE_DOUBT * (diameter - equivalent), _MOST_RIPPLE_DOUBT * step)
    contrast = optics.void_doubt if optics.void else _UNKNOWN_CONTRAST
    return np.hypot(ripple, optics.blur * np.hypot(_EDGE_SHIFT * contrast * step, _SINKING * diameter))


def _measure(
    optics: Optics,
    spacing: np.ndarray,
    build_axis: int,
    draw_spread: np.ndarray,
    kinds: np.ndarray,
    defect: Visit,
) -> tuple[list[float], np.ndarray]:
    """Return a defect's `_FIGURES` and boundary. A very large one is measured on every few voxels.

    A finding of shape has its kind in `kinds` already, and every other candidate has -1.
    """
    mask, around, step, start = defect.mask, defect.surroundings, defect.step, corner(defect.box)
    numbers = around.scan.numbers
    if (kind := int(kinds[defect.row])) >= 0:
        size, exposure = size_as_outlined(mask, kind, spacing * step), "open"
        contrast = float(np.median(around.residual()[mask]))
    else:
        signal, void = signal_of(defect), optics.void and optics.void * around.local_contrast()
        here = Optics(optics.blur / step, void, optics.void_doubt)
        size = size_of(signal, float(draw_spread[defect.row]), here, spacing * step, build_axis)
        exposure = "open" if signal.is_open else "closed"
        contrast = float(signal.height[mask].max()) * (1 if signal.bright else -1)
    if (mask & scan_faces(defect.box, around.scan.shape, 1)).any():
        exposure = "cut"
    figures = (
        vars(size)
        | vars(size.shape)
        | vars(size.shape.form)
        | {
            "exposure": _EXPOSURES.index(exposure),
            "part": numbers[defect.box][dilated(mask, 2 * (kind >= 0))].max() if numbers else 1,
            "filled": size.voxels * step**3,
            "edge_doubt": size.edge_doubt * step,
            "contrast": round(contrast, 1),
            "direction": size.shape.form.directions[0],
            "centre": size.shape.form.centre + start * spacing,
            "sphere_centre": size.shape.sphere_centre + start * spacing,
        }
    )
    return np.hstack(
        [figures[name] for name in _FIGURES.names or ()]
    ).tolist(), size.shape.points * step + start
