"""Measure each candidate by itself: its size with an interval, its shape and its kind."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from flawlight.arrays.boxes import corner
from flawlight.arrays.morphology import dilated, scan_faces
from flawlight.stats.calling import CALL, FAINTEST
from flawlight.tiles.regions import Regions
from flawlight.tiles.visiting import Visit, visit_with_points
from flawlight.tiles.work import Work
from flawlight.volumes.expected.effects import (
    CUT,
    WIDTH,
    Effect,
    chances_of,
    effect_of_void,
    effect_table,
    is_severed,
    is_slit,
)
from flawlight.volumes.expected.excess import EVEN
from flawlight.volumes.expected.findings import MISSING
from flawlight.volumes.explain.kinds import KINDS, VOIDS
from flawlight.volumes.explain.neighbours import Boundaries
from flawlight.volumes.explain.occupancy import MARGIN, Signal
from flawlight.volumes.explain.shape import SHAPELESS
from flawlight.volumes.explain.sizing import VOID_DOUBT, Z90, Optics, size_as_outlined, size_of, size_of_cloud
from flawlight.volumes.scan.scan import Scan

_EXPOSURES = ("closed", "open", "cut")
_SLIT = 4  # times as long as it is wide, which a pinhole through a thin wall is not
_CUT = 2.0  # a defect that the scan's face cuts may go on as far again beyond it
_WORTH_A_PROCESS = 1000  # defects, which take about three times as long as starting one
_OF_SIZE = (
    "volume_doubt",
    "edge_doubt",
    "lost",
    "sheet",
    "crack_likeness",
    "joined",
    "diameter",
    "sphericity",
)
_FIGURES = np.dtype(
    [(name, float) for name in ("kind", "exposure", "part", "filled", "contrast", "area", "tilt", *_OF_SIZE)]
    + [(name, float, 3) for name in ("centre", "sphere_centre", "extents", "axes")]
    + [("effect", float, WIDTH)]
)
"""What `_measure` gives. Three numbers under one name are (z, y, x)."""


def tabulate(
    work: Work, scan: Scan, regions: Regions, candidates: pl.DataFrame, directions: np.ndarray
) -> tuple[pl.DataFrame, Boundaries]:
    """Return the candidates' table with their measures added, and their boundaries.

    Args:
        work: Where to do it.
        scan: The scan that they are in.
        regions: The outlines of all the candidates.
        candidates: The rows of those that are to be measured.
        directions: For each part, the unit vectors of its load and of its build, along the array's axes.
    """
    spacing, rows, kinds = scan.spacing, candidates["row"].to_numpy(), np.full(len(regions), -1, np.int8)
    kinds[rows] = candidates["shape_kind"].replace_strict(KINDS, range(len(KINDS)), default=-1)
    counts = np.isin(np.arange(len(regions)), rows[candidates["excuse"].is_null().to_numpy()])
    function = partial(_measure, spacing, directions, kinds, counts)
    work = replace(work, processes=max(len(rows) // _WORTH_A_PROCESS, 1))
    figures, points, starts = visit_with_points(
        work, "measures", regions, rows, MARGIN, scan, function, _FIGURES.itemsize // 8
    )
    of = figures.view(_FIGURES)[:, 0]
    step, placement = np.cbrt(spacing.prod()), scan.volume.placement
    volume, factor = of["filled"] * spacing.prod(), np.exp(Z90 * of["volume_doubt"])
    equivalent, tips = np.cbrt(6 * volume / np.pi), Z90 * of["edge_doubt"] * step
    diameter, root_area = np.maximum(of["diameter"], equivalent), np.sqrt(of["area"])
    beyond = np.where(of["exposure"] == _EXPOSURES.index("cut"), _CUT, 1)
    shaped = np.where(of["filled"] >= SHAPELESS, 1, np.nan)
    elongated = np.where(of["axes"][:, 0] > 1.1 * of["axes"][:, 1], shaped, np.nan)
    # The tips of a tight crack may show to the detector and be too faint to measure.
    outlined = ((regions.high[rows] - regions.low[rows] - 2 * max(*scan.blur, 1)) * spacing).max(axis=1)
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
        "build_angle": elongated * np.degrees(np.arccos(of["tilt"].clip(0, 1))),
        "exposure": pl.Series(np.array(_EXPOSURES)[of["exposure"].astype(int)], dtype=pl.String),
        "volume_low": volume / factor,
        "volume_high": volume * factor * beyond**3,
        "equivalent_diameter_low": equivalent / np.cbrt(factor),
        "equivalent_diameter_high": equivalent * np.cbrt(factor) * beyond,
        "diameter_low": np.maximum(diameter - tips, equivalent / np.cbrt(factor)),
        "diameter_high": np.maximum(diameter + tips + of["lost"] * step, outlined * (of["lost"] > 0))
        * beyond,
        "sqrt_area_low": (root_area - tips * np.where(of["lost"], 0.5, 1)).clip(0),
        "sqrt_area_high": (root_area + tips * np.where(of["lost"], 0.5, 1)) * beyond,
        "part": pl.Series(of["part"].astype(int)).replace(0, None),
        "tips": tips,
        "own_doubt": of["volume_doubt"].copy(),
        "shared_doubt": np.full(len(of), VOID_DOUBT),
        **{name: of[name].copy() for name in ("sheet", "crack_likeness")},
    }
    for name in ("equivalent_diameter_low", "diameter_low", "sqrt_area_low"):
        columns[name] = columns[name] * of["joined"]
    effects = effect_table(of["effect"], placement)
    is_through = effects["effect"].is_not_null()
    table = candidates.hstack(pl.DataFrame(columns, nan_to_null=True)).with_columns(
        *(pl.coalesce(one.name, one) for one in effects),
        through=pl.col("through").fill_null(is_through),
        deviation=pl.col("deviation").fill_null(
            pl.when(is_through).then(-pl.col("minor_axis").fill_null(step))
        ),
    )
    # A pinhole takes less of a thin wall than the band allows for roughness, but it takes it otherwise.
    chances = pl.Series(chances_of(of["effect"]))
    is_leak = (
        (chances > pl.col("probability"))
        & (chances >= FAINTEST)
        & (pl.col("excuse").fill_null("band") == "band")
    )
    table = table.with_columns(
        probability=pl.when(is_leak).then(chances).otherwise("probability"),
        called=pl.col("called") | (is_leak & (chances >= CALL)),
        excuse=pl.when(~is_leak).then("excuse"),
    )
    return table, Boundaries(points, starts, of["sphere_centre"].copy(), diameter / 2, spacing)


def _measure(
    spacing: np.ndarray, directions: np.ndarray, kinds: np.ndarray, counts: np.ndarray, defect: Visit
) -> tuple[list[float], np.ndarray]:
    """Return a defect's `_FIGURES` and boundary. A very large one is measured on every few voxels.

    A finding of shape has its kind in `kinds` already, and every other candidate has -1. Only one that
    `counts` in a verdict is worth fitting a shape to.
    """
    mask, around, step, start = defect.mask, defect.surroundings, defect.step, corner(defect.box)
    scan, residual, others = around.scan, around.levelled(), (defect.labels > 0) & ~defect.mask
    if not mask.any():  # another outline covers it, or it fell between the voxels that were read
        mask[tuple(np.array(mask.shape) // 2)] = True
    part = scan.numbers[defect.box][dilated(mask, 2)].max() if scan.numbers else 1
    (load, build), optics = (
        directions[max(part, 1) - 1],
        Optics(np.divide(scan.blur, step), scan.void, spacing * step),
    )
    contrast, is_open, effect = float(np.median(residual[mask])), True, Effect()
    if (kind := int(kinds[defect.row])) >= 0:
        size = size_as_outlined(mask, KINDS[kind], optics.spacing)
    elif cloud := size_of_cloud(
        residual, mask, around.part & (around.low > EVEN) & ~dilated(others, 2), optics
    ):
        size, is_open = cloud, False
    else:
        signal = Signal.of(residual, mask, others, around.part, scan.full_contrast)
        size, is_open = size_of(signal, optics, build, counts[defect.row]), signal.is_open
        contrast = float(signal.height[mask].max()) * (1 if signal.bright else -1)
        if size.kind in VOIDS and not around.part[dilated(signal.outline, 4)].all():
            flaw, is_solid = dilated(signal.outline), around.part & ~around.voids
            effect = effect_of_void(flaw, is_solid, ~around.part, around)
            is_doubtful = effect.name == CUT and not (is_open or effect.sigmas)
            if is_doubtful and not is_severed(flaw, is_solid, around.shares()):  # it is a pore in a strut
                effect = Effect()
            if is_open and not effect.name and is_slit(flaw, ~around.part):
                effect = Effect(CUT)
            is_open |= bool(effect.name)
            if effect.name and size.kind == "pore":  # a hole, or else a slit that is no deeper than its wall
                long, _, short = size.shape.form.axes
                size = replace(size, kind="crack" if long > _SLIT * short else MISSING)
    exposure = (
        "cut" if (mask & scan_faces(defect.box, scan.shape, 1)).any() else "open" if is_open else "closed"
    )
    shape = size.shape
    figures = (vars(size) | vars(shape) | vars(shape.form)) | {
        "kind": KINDS.index(size.kind),
        "exposure": _EXPOSURES.index(exposure),
        "effect": effect.numbers(start, step),
        "part": part,
        "filled": size.voxels * step**3,
        "edge_doubt": size.edge_doubt * step,
        "contrast": round(contrast, 1),
        "area": shape.shadow(load, optics.spacing),
        "tilt": abs(shape.form.directions[0] @ build),
        "centre": shape.form.centre + start * spacing,
        "sphere_centre": shape.sphere_centre + start * spacing,
    }
    return np.hstack([figures[name] for name in _FIGURES.names or ()]).tolist(), shape.points * step + start
