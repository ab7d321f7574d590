"""What a defect means in fatigue, by Murakami's √area model, and the largest to expect in more material."""

from typing import Any

import numpy as np
import polars as pl

from flawlight.volumes.explain.kinds import CLOUD, SHAPE_KINDS
from flawlight.volumes.explain.sizing import Z90
from flawlight.volumes.verdicts.rules import Rules

FATIGUE_COLUMNS = [
    name + end for name in ("stress_intensity", "fatigue_limit") for end in ("", "_low", "_high")
]
FATIGUE_UNITS = {"max_stress_intensity": "MPa √m", "min_fatigue_limit": "MPa"}
"""The unit of each rule of fatigue."""

# Murakami's factors for a defect at the surface, and for one inside.
_LIMIT_FACTORS, _SHAPE_FACTORS = (1.43, 1.56), (0.65, 0.5)
_NEAR = 0.8  # its radius over its centre's depth, from which a defect counts as at the surface
_CELLS, _FEWEST = 24, 12  # of equal volume, as is usual, and those with a defect that a fit needs


def _at_surface() -> pl.Expr:
    """Return whether a row with `sqrt_area` and `surface_distance` counts as at the surface."""
    radius = pl.col("sqrt_area") / np.sqrt(np.pi)
    return (radius > _NEAR * (radius + pl.col("surface_distance"))).fill_null(False)


def with_fatigue(rows: pl.DataFrame, rules: Rules) -> pl.DataFrame:
    """Add both figures to rows with `sqrt_area` and `surface_distance` in mm, `stress` in MPa, and `is_open`.

    The ligament over a defect near the surface soon breaks, so its area runs on to the surface, as wide as
    the defect is.
    """
    size, depth, is_near = (
        pl.col("sqrt_area"),
        pl.col("surface_distance"),
        _at_surface() | pl.col("is_open").fill_null(False),
    )
    radius = size / np.sqrt(np.pi)
    with_ligament = (size**2 / 2 + 2 * radius * (radius + depth)).sqrt()
    micrometres = 1000 * pl.when(is_near & ~pl.col("is_open")).then(with_ligament).otherwise(size).clip(1e-6)
    shape, factor = (
        pl.when(is_near).then(near).otherwise(inner) for near, inner in (_SHAPE_FACTORS, _LIMIT_FACTORS)
    )
    return rows.with_columns(
        stress_intensity=shape * pl.col("stress") * (np.pi * 1e-6 * micrometres).sqrt(),
        fatigue_limit=factor * pl.lit(_strength(rules), pl.Float64) / micrometres ** (1 / 6),
    )


def _strength(rules: Rules) -> float | None:
    """Return the share of the fatigue limit's formula that the material and the stress ratio decide."""
    if not rules.hardness:
        return None
    vickers, ratio = rules.hardness.value, rules.stress_ratio.value if rules.stress_ratio else -1
    return (vickers + 120) * ((1 - ratio) / 2) ** (0.226 + vickers / 10_000)


def least_breach(rule: str, limit: float, rules: Rules, stress: float) -> float:
    """Return the diameter in mm of the smallest pore that breaks a rule, as one does under the surface."""
    shallow = (1 / _NEAR - 1) / 2 - 1e-6
    pore = pl.DataFrame(
        {"sqrt_area": np.sqrt(np.pi) / 2, "surface_distance": shallow, "stress": stress, "is_open": False}
    )
    figure = with_fatigue(pore, rules)[rule[4:]].item()
    return (figure / limit) ** 6 if rule.startswith("min") else (limit / max(figure, 1e-9)) ** 2


def fatigue_of(table: pl.DataFrame, rules: Rules) -> pl.DataFrame:
    """Return the `FATIGUE_COLUMNS` for each row of a table of defects."""
    columns, doubt = {}, pl.col("tips") / 2
    is_rated = ~pl.col("kind").is_in((CLOUD, *SHAPE_KINDS))
    for end, sign in (("", 0), ("_low", -1), ("_high", 1)):
        sized = table.with_columns(
            sqrt_area=pl.when(is_rated).then(f"sqrt_area{end}"),
            surface_distance=(pl.col("surface_distance") - sign * doubt).clip(0),
            is_open=pl.col("surface_distance") == 0,
        )
        figures = with_fatigue(sized, rules)
        columns[f"stress_intensity{end}"] = figures["stress_intensity"]
        columns["fatigue_limit" + {0: "", -1: "_high", 1: "_low"}[sign]] = figures["fatigue_limit"]
    return pl.DataFrame(columns).select(pl.col(FATIGUE_COLUMNS).round_sig_figs(4))


def extreme_value(
    places: np.ndarray, sizes: np.ndarray, profile: np.ndarray, smallest: float, factors: list[float]
) -> dict[str, Any] | None:
    """Fit Gumbel's distribution to the largest √area in each of some equal slabs of the material.

    Args:
        places: Each defect's place along one axis, in voxels.
        sizes: Its √area.
        profile: The material in each slice across that axis.
        smallest: The least √area that would be called. A slab with no defect has only smaller ones.
        factors: The volumes to foresee the largest defect in, over the inspected one.

    Returns:
        The distribution's `location` and `scale`, and for each volume the `sqrt_area` to expect with the
        `low` and `high` ends of its 90 % interval. None if too few slabs hold a defect.
    """
    below = np.interp(places, np.arange(len(profile) + 1) - 0.5, np.r_[0, profile.cumsum()] / profile.sum())
    largest = np.zeros(_CELLS)
    np.maximum.at(largest, (below * _CELLS).astype(int).clip(0, _CELLS - 1), sizes)
    if len(seen := largest[largest > 0]) < _FEWEST or not np.ptp(seen):
        return None
    from scipy.stats import CensoredData, gumbel_r

    unit, unseen = seen.mean(), np.full(_CELLS - len(seen), min(smallest, seen.min()))
    location, scale = unit * np.array(gumbel_r.fit(CensoredData(seen / unit, left=unseen / unit)))
    reduced = -np.log(-np.log1p(-1 / np.maximum(_CELLS * np.array(factors), 2)))
    expected = location + scale * reduced
    # The large-sample variance of a quantile of Gumbel's distribution, fitted by maximum likelihood.
    reach = Z90 * scale * np.sqrt((1.109 + 0.514 * reduced + 0.608 * reduced**2) / len(seen))
    rows = np.c_[factors, expected, (expected - reach).clip(0), expected + reach].tolist()
    names = ("factor", "sqrt_area", "low", "high")
    return {
        "cells": _CELLS,
        "location": float(location),
        "scale": float(scale),
        "expected": [dict(zip(names, row, strict=True)) for row in rows],
    }
