"""The defects as a rule sees them, read three ways: as kindly as the doubt allows, as measured, and as
harshly."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from flawlight.volumes.measures.table import Measured
from flawlight.volumes.verdicts.zones import Placed

LENIENT, MEASURED, HARSH = -1, 0, 1

SURE = 0.9
"""A call that is less likely than this cannot reject a part by itself."""

SIZES = ("diameter", "equivalent_diameter", "sqrt_area")

_ENDS = {LENIENT: "_low", MEASURED: "", HARSH: "_high"}
_KIND_KNOWN = 50  # voxels


@dataclass(frozen=True)
class Reading:
    voids: np.ndarray
    """For each measured candidate, the void volume that counts."""
    defects: pl.DataFrame
    """Those in the zone, with near ones merged: the sizes, `surface_distance`, `kinds`, `ids` and a place."""


def read(
    measured: Measured, zone: Placed, way: int, ignore_below: float, merge_within: float | None
) -> Reading:
    """Near defects are merged before small ones are ignored, so that a cluster of specks still counts."""
    table = measured.table
    real = {
        LENIENT: pl.col("_called") & (pl.col("probability") >= SURE),
        MEASURED: pl.col("_called"),
        HARSH: pl.lit(True),
    }[way]
    guessed = (pl.col("kind") != "inclusion") & (
        pl.col("volume") < _KIND_KNOWN * measured.bodies.spacing.prod()
    )
    sized = (
        table.select(
            "id",
            "x",
            "y",
            "z",
            *(pl.col(name + _ENDS[way]).alias(name) for name in (*SIZES, "volume")),
            surface_distance=(pl.col("surface_distance") - way * pl.col("_tips") / 2).clip(0),
            kind=pl.when(guessed & (way == LENIENT) & (pl.col("kind") != "pore"))
            .then(None)
            .otherwise("kind"),
            void=pl.col("kind") != "inclusion",
            real=real,
            added=pl.col("diameter" + _ENDS[way]) - pl.col("diameter"),
            inside=zone.holds(measured, way),
        )
        .with_row_index("row")
        .filter("real")
    )
    rows = sized["row"].to_numpy().astype(int)
    bodies = measured.bodies.chosen(rows)
    groups = np.arange(len(rows))
    if merge_within is not None:
        groups = bodies.groups((merge_within + way * table["_tips"].to_numpy()[rows] / 2).clip(0))
    merged = (
        sized.with_columns(group=groups)
        .with_row_index("member")
        .group_by("group", maintain_order=True)
        .agg(
            pl.col("x", "y", "z").first(),
            pl.col("diameter", "added", "inside").max(),
            pl.col("surface_distance").min(),
            "member",
            "row",
            ids="id",
            kinds="kind",
            equivalent_diameter=(pl.col("equivalent_diameter") ** 3).sum().cbrt(),
            sqrt_area=(pl.col("sqrt_area") ** 2).sum().sqrt(),
        )
    )
    diameters = merged["diameter"].to_numpy().copy()
    for index in np.flatnonzero(merged["member"].list.len() > 1).tolist():
        diameters[index] = max(
            diameters[index],
            bodies.joint_diameter(merged["member"][index].to_numpy()) + merged["added"][index],
        )
    merged = merged.with_columns(diameter=diameters).filter(pl.col("diameter") >= ignore_below)
    voids = np.zeros(len(table))
    voids[rows] = (sized["volume"] * sized["void"]).to_numpy()
    counted = np.isin(np.arange(len(table)), merged["row"].explode().drop_nulls().to_numpy())
    return Reading(voids * counted, merged.filter("inside"))
