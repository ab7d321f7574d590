"""The defects as a rule sees them, read three ways: leniently, as measured, and harshly."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from flawlight.volumes.expected.effects import CUT, LEAK
from flawlight.volumes.explain.defects import POSSIBLE
from flawlight.volumes.explain.kinds import CLOUD, IS_VOID, SHAPE_KINDS, VOIDS
from flawlight.volumes.verdicts.merging import groups, joint_diameters
from flawlight.volumes.verdicts.reviewed import IS_VOUCHED_FOR, Reviewed
from flawlight.volumes.verdicts.zones import Placed

LENIENT, MEASURED, HARSH = -1, 0, 1

SURE = 0.9
"""A call that is less likely than this cannot reject a part by itself."""


SIZES = ("diameter", "equivalent_diameter", "sqrt_area")

_ENDS = {LENIENT: "_low", MEASURED: "", HARSH: "_high"}
# Scatter and beam hardening can leave a closed void as bright as powder.
_MAY_BE_VOID = (
    (pl.col("kind") == "trapped powder") & (pl.col("exposure") != "open") & ~pl.col("kind_is_stated")
)
# A cut through a tube has a throat, and is a leak too.
_EFFECTS = pl.col("effect"), pl.when(pl.col("throat").is_not_null(), effect=CUT).then(pl.lit(LEAK))
_NEARLY_A_CRACK = 0.8  # of the thinness that makes one


@dataclass(frozen=True)
class Reading:
    """The defects in one zone, as one of the three readings takes them."""

    voids: np.ndarray
    """For each measured candidate, the void volume that counts."""
    defects: pl.DataFrame
    """Those in the zone, with near ones merged: the sizes, `surface_distance`, `kinds`, `ids`, `numbers`,
    a place, and the `weight` from 0 to 1 with which each counts. Missing or extra material `is_shape`. A
    cloud is not one void, so it `is_cloud` and has no size, except in the harsh reading."""
    vouched_for: pl.DataFrame
    """Likewise, those under `ignore_below` that an inspector has added, confirmed or reclassified. Their
    `kinds` are only the ones that were vouched for."""


def read(found: Reviewed, zone: Placed, way: int, ignore_below: float, merge_within: float | None) -> Reading:
    """Return one reading of the defects in a zone.

    Near defects are merged before small ones are ignored, so that a cluster of small ones counts.

    Args:
        found: The measured candidates, after any decisions.
        zone: The zone.
        way: `LENIENT`, `MEASURED` or `HARSH`.
        ignore_below: The diameter below which a defect does not count.
        merge_within: The distance within which defects are one, or None.
    """
    table, probability = found.table, pl.col("probability")
    weight = {
        LENIENT: pl.col("called") & (probability >= SURE),
        MEASURED: pl.col("called"),
        HARSH: pl.when(probability >= POSSIBLE).then(1.0).otherwise(probability),
    }[way]
    kinds = kinds_in(way)
    sized = (
        table.select(
            *("id", "x", "y", "z", "tips", "stress"),
            *(pl.col(name + _ENDS[way]).alias(name) for name in (*SIZES, "volume")),
            surface_distance=(pl.col("surface_distance") - way * pl.col("tips") / 2).clip(0),
            has_effect=pl.col("effect").is_not_null(),
            is_open=pl.col("surface_distance") == 0,
            kinds=pl.concat_list(kinds, *_EFFECTS),
            vouched_kind=pl.when(IS_VOUCHED_FOR & kinds.list.contains(pl.col("kind"))).then("kind"),
            void=IS_VOID | _MAY_BE_VOID if way == HARSH else IS_VOID,
            is_shape=pl.col("kind").is_in(SHAPE_KINDS),
            is_cloud=(pl.col("kind") == CLOUD) & (way != HARSH),
            weight=weight.cast(float),
            added=pl.col("diameter" + _ENDS[way]) - pl.col("diameter"),
            inside=zone.holds(found, way),
        )
        .with_row_index("row")
        .filter(pl.col("weight") > 0)
    )
    rows = sized["row"].to_numpy().astype(int)
    together = rows
    if merge_within is not None:
        joining = rows[((sized["weight"] == 1) & ~sized["is_shape"] & ~sized["is_cloud"]).to_numpy()]
        together = groups(found, zone.memory, merge_within, way, joining)[rows]
    merged = (
        sized.with_columns(group=together)
        .group_by("group", maintain_order=True)
        .agg(
            pl.col("x", "y", "z", "weight", "is_shape", "is_cloud").first(),
            pl.col("diameter", "added", "inside", "stress", "is_open", "has_effect").max(),
            pl.col("surface_distance").min(),
            pl.col("kinds").explode(),
            pl.col("vouched_kind").drop_nulls(),
            "row",
            ids="id",
            numbers=pl.col("row") + 1,
            equivalent_diameter=(pl.col("equivalent_diameter") ** 3).sum().cbrt(),
            sqrt_area=(pl.col("sqrt_area") ** 2).sum().sqrt(),
        )
    )
    diameters = merged["diameter"].to_numpy().copy()
    if (several := (merged["row"].list.len() > 1).to_numpy()).any():
        joint = joint_diameters(found, zone.memory, merged["row"].filter(several))
        diameters[several] = np.maximum(diameters[several], joint + merged["added"].to_numpy()[several])
    merged, counts = (
        merged.with_columns(diameter=diameters),
        (pl.col("diameter") >= ignore_below) | pl.col("has_effect"),
    )
    vouched_for = merged.filter("inside", ~counts, pl.col("vouched_kind").list.len() > 0)
    merged = merged.filter(counts)
    voids = np.zeros(len(table))
    voids[rows] = (sized["volume"] * sized["void"] * sized["weight"]).to_numpy()
    counted = np.isin(np.arange(len(table)), merged["row"].explode().drop_nulls().to_numpy())
    return Reading(voids * counted, merged.filter("inside"), vouched_for.with_columns(kinds="vouched_kind"))


def kinds_in(way: int) -> pl.Expr:
    """Return each defect's kinds. A guessed one is none in the lenient `way`, and any in the harsh."""
    kind, is_told = pl.col("kind"), pl.col("kind").is_in(VOIDS) & ~pl.col("kind_is_stated")
    guessed = is_told & pl.col("sheet").is_between(POSSIBLE, SURE, "none")
    if way == HARSH:
        could_crack = pl.when(is_told & (kind != "pore") & (pl.col("crack_likeness") > _NEARLY_A_CRACK))
        return (
            pl.when(guessed)
            .then(pl.lit(list(VOIDS)))
            .when(_MAY_BE_VOID)
            .then(pl.concat_list(kind, pl.lit("pore"), pl.lit("lack of fusion")))
            .otherwise(pl.concat_list(kind, could_crack.then(pl.lit("crack"))))
        )
    return pl.concat_list(pl.when(~guessed | (way == MEASURED)).then(kind))
