"""A result's further tables: its sizes, its porosity by height, and its defects' standing in fatigue."""

from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from flawlight.results.heights import porosity_by_height
from flawlight.volumes.explain.kinds import CLOUD, SHAPE_KINDS
from flawlight.volumes.verdicts.fatigue import FATIGUE_COLUMNS, extreme_value

if TYPE_CHECKING:
    from flawlight.results.result import Result

SIZES, HEIGHTS, FEATURES = FURTHER_TABLES = (
    "size_distribution.csv",
    "porosity_by_height.csv",
    "features.csv",
)

_PER_DECADE = 10  # classes of size, whose edges are then the same in every result
_RANKED = 10
_FACTORS = [1.0, 10.0, 100.0]
HAS_A_SIZE = ~pl.col("kind").is_in((CLOUD, *SHAPE_KINDS))


def further_tables(result: "Result") -> dict[str, pl.DataFrame]:
    """Return the tables by the names of their files. A build, and a result of format 1 or 2, has none."""
    if not _has_measures(result):
        return {}
    tables = {SIZES: _size_distribution(result), HEIGHTS: _heights(result)}
    rounded = {
        name: table.with_columns(pl.col(pl.Float64).round_sig_figs(6)) for name, table in tables.items()
    }
    return rounded | {FEATURES: result.features}


def _has_measures(result: "Result") -> bool:
    return not result.lacks and result.scan.volume.first_layer is None


def _size_distribution(result: "Result") -> pl.DataFrame:
    sizes, volumes = result.defects.filter(HAS_A_SIZE).select("equivalent_diameter", "volume").to_numpy().T
    classes = np.floor(_PER_DECADE * np.log10(sizes)).astype(int)
    first, material = min(classes, default=0), result.scan.extent.voxels * result.scan.spacing.prod()
    counts, summed = (np.bincount(classes - first, weights) for weights in (None, volumes))
    edges = 10 ** ((first + np.arange(len(counts) + 1)) / _PER_DECADE)
    columns = {"from": edges[:-1], "to": edges[1:], "count": counts, "per_volume": counts / material}
    shares = {"count_below": counts.cumsum() / max(len(sizes), 1), "volume": summed.astype(float)}
    return pl.DataFrame(columns | shares)


def _heights(result: "Result") -> pl.DataFrame:
    edges, porosity = porosity_by_height(result)
    ends = np.sort([edges[:-1], edges[1:]], axis=0)
    return pl.DataFrame({"from": ends[0], "to": ends[1], "porosity_percent": porosity}).sort("from")


def fatigue_summary(result: "Result") -> dict[str, Any]:
    """Return `fatigue` and `extreme_value` in `summary.json`. Each is None where there is none."""
    summary: dict[str, Any] = dict.fromkeys(("fatigue", "extreme_value"))
    if not _has_measures(result):
        return summary
    defects, rules, scan = result.defects.filter(HAS_A_SIZE), result.rules, result.scan
    if result.judgement and result.judgement.fatigue is not None:
        ranked = defects.sort(-pl.col("stress_intensity"), "fatigue_limit", nulls_last=True)
        summary["fatigue"] = (
            ranked.head(_RANKED)
            .select("id", "kind", "sqrt_area", "surface_distance", *FATIGUE_COLUMNS)
            .to_dicts()
        )
    if len(defects):
        volume = scan.extent.voxels * float(scan.spacing.prod())
        factors = _FACTORS + ([rules.service_volume.value / volume] if rules and rules.service_volume else [])
        axis = int(np.argmax([span.stop - span.start for span in scan.extent.box]))
        places = scan.volume.placement.index(defects.select("z", "y", "x").to_numpy())[:, axis]
        sizes, smallest = defects["sqrt_area"].to_numpy(), result.coverage.smallest_visible
        if fit := extreme_value(places, sizes, scan.extent.profile(axis), smallest, sorted(factors)):
            fit["expected"] = [{"volume": one["factor"] * volume} | one for one in fit["expected"]]
            summary["extreme_value"] = fit
    return summary
