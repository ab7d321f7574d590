"""The defects of one inspection: measured, numbered, placed among each other, and summed."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from flawlight.arrays.boxes import corner
from flawlight.tiles.regions import Painter
from flawlight.tiles.visiting import beside
from flawlight.volumes.expected.comparison import Comparison
from flawlight.volumes.explain.depths import surface_distances
from flawlight.volumes.explain.indications import excused
from flawlight.volumes.explain.kinds import IS_VOID
from flawlight.volumes.explain.neighbours import Boundaries
from flawlight.volumes.explain.sizing import Z90
from flawlight.volumes.explain.table import tabulate
from flawlight.volumes.propose.candidates import Candidates
from flawlight.volumes.scan.scan import Scan

COLUMNS = (
    *("id", "kind", "x", "y", "z", "voxels", "volume", "equivalent_diameter", "contrast", "probability"),
    *("uncertainty", "diameter", "sqrt_area", "compactness", "sphericity", "^extent_.$", "^.*_axis$"),
    *(
        "build_angle",
        "exposure",
        "surface_distance",
        "ligament",
        "gap",
        "cluster",
        "^(volume|.*diameter|sqrt_area)_(low|high)$",
        "part",
        "source",
    ),
    *("deviation", "deviation_low", "deviation_high", "cad_x", "cad_y", "cad_z", "effect", "throat"),
)
"""The columns that users get. The table's others are for the verdict."""

POSSIBLE = 0.4
"""A verdict must allow for a candidate this likely being real. A weaker one counts by its probability."""

OPENED = "opened by machining"
"""The `exposure` of a defect that reaches from the finished part into the stock."""
SURFACE_DOUBT = 0.3
"""The half width of a 90 % interval for where a surface lies, in voxels."""
_OVERLAP = 0.85  # these doubts partly count the same errors; set on simulated scans
_BIAS = 0.02  # in every volume, from the blur and the background


@dataclass(frozen=True, kw_only=True)
class Indications(Candidates):
    """The table has the calls by `id`, and after them all that is doubtful or excused."""

    boundaries: Boundaries
    expected_defects: float
    """The sum of every candidate's probability: the prevalence that those probabilities assume."""

    @cached_property
    def defects(self) -> pl.DataFrame:
        """The calls, with the columns that users get."""
        return self.table.filter("called").select(COLUMNS).with_columns(pl.col(pl.Float64).round_sig_figs(6))

    @property
    def voids(self) -> pl.DataFrame:
        """The `defects` that count as porosity."""
        return self.defects.filter(IS_VOID)

    @cached_property
    def ids(self) -> Painter:
        """The labels volume: each call's `id` in its voxels, and 0 elsewhere."""
        return self.painted(self.defects["id"].to_numpy().astype(np.uint32))

    def void_volume(self) -> tuple[float, float, float]:
        """Return the volume of the calls that are porosity, and its 90 % interval.

        The interval joins each one's own doubt, the doubt that they share, and whether each is real.
        """
        voids = self.table.filter(IS_VOID)
        size, real, own, shared = (
            voids.select("volume", "probability", "own_doubt", "shared_doubt").to_numpy().T
        )
        apart = (real * (size * own) ** 2 + real * (1 - real) * size**2).sum()
        reach = Z90 * _OVERLAP * float(np.sqrt(apart + (real * size @ np.hypot(shared, _BIAS)) ** 2))
        total, expected = float(voids.filter("called")["volume"].sum()), float(real @ size)
        return total, max(min(total, expected) - reach, 0), max(total, expected) + reach


def explain(
    scan: Scan, calls: Candidates, directions: np.ndarray, comparison: Comparison | None = None
) -> Indications:
    """Say what each candidate is and how large, and number the calls, largest first.

    Args:
        scan: The scan that they are in.
        calls: From `gathered`.
        directions: For each part, the unit vectors of its load and of its build, along the array's axes.
        comparison: The comparison with a nominal shape, if there is one. It gives each row a place.
    """
    work = scan.work.titled("Measuring defects").about(
        calls.regions.labels.store.folder, calls.table["row"].to_list(), directions.tolist()
    )
    table, boundaries = tabulate(work, scan, calls.regions, calls.table, directions)
    if scan.stock:
        table = _machined(table, boundaries, scan)
        scan = scan.without(scan.stock)
    order = np.lexsort(
        (
            -table["volume"].to_numpy().astype(np.float32),
            table["excuse"].is_not_null().to_numpy(),
            ~table["called"].to_numpy(),
        )
    )
    table, boundaries = table[order], boundaries.chosen(order)
    depths = pl.Series(surface_distances(scan, boundaries), nan_to_null=True).clip(scan.spacing.min())
    placed = _placed(table.filter("called"), boundaries)
    table = table.hstack(placed.vstack(placed.clear(len(table) - len(placed)))).with_columns(
        surface_distance=pl.when(pl.col("exposure").is_in(("open", OPENED))).then(0.0).otherwise(depths)
    )
    table = _on_the_nominal(table, scan, comparison)
    expected = float(calls.table["probability"].sum())
    return Indications(**vars(replace(calls, table=table)), boundaries=boundaries, expected_defects=expected)


def _machined(table: pl.DataFrame, boundaries: Boundaries, scan: Scan) -> pl.DataFrame:
    """Excuse the rows that lie wholly in the stock, and mark those that machining will open."""
    if not len(table):
        return table
    entire, points = scan.uncropped, boundaries.points + corner(scan.roi)
    is_kept, is_cut = (
        pl.Series(np.logical_or.reduceat(beside(mask, points, entire.shape), boundaries.starts[:-1]))
        for mask in (entire.without(scan.stock).part, scan.stock)
    )
    is_closed = pl.col("shape_kind").is_null() & (pl.col("exposure") != "cut")
    exposure = pl.when(is_closed & is_cut & is_kept).then(pl.lit(OPENED)).otherwise("exposure")
    return excused(table.with_columns(exposure=exposure), pl.when(is_cut & ~is_kept).then(pl.lit("stock")))


def _on_the_nominal(table: pl.DataFrame, scan: Scan, comparison: Comparison | None) -> pl.DataFrame:
    """Add each deviation's interval, and each place in the frame of the nominal shape."""
    places, doubt = np.full((len(table), 3), np.nan), SURFACE_DOUBT * scan.spacing.max()
    for number, alignment in enumerate(comparison.design.alignments if comparison else (), 1):
        is_own = table["part"].eq_missing(number).to_numpy()
        places[is_own] = alignment.motion.position(table.select("z", "y", "x").to_numpy()[is_own])
    return table.with_columns(
        *(
            pl.Series(f"cad_{name}", along, nan_to_null=True)
            for name, along in zip("zyx", places.T, strict=True)
        ),
        deviation_low=pl.col("deviation") - doubt,
        deviation_high=pl.col("deviation") + doubt,
    )


def _placed(called: pl.DataFrame, boundaries: Boundaries) -> pl.DataFrame:
    """Return the calls' ids, and their neighbours in the same part.

    Those of a cluster are nearer than the smaller one's equivalent diameter.
    """
    (ligaments, gaps), first = np.empty((2, len(called))), np.empty(len(called), int)
    parts, sizes = called["part"].fill_null(0).to_numpy(), called["equivalent_diameter"].to_numpy()
    for rows in (np.flatnonzero(parts == part) for part in np.unique(parts)):
        own = boundaries.chosen(rows)
        ligaments[rows], gaps[rows] = own.nearest()
        groups = own.groups(sizes[rows])
        first[rows] = rows[np.unique(groups, return_index=True)[1][groups]]
    columns = {"id": np.arange(1, len(called) + 1), "ligament": ligaments, "gap": gaps, "cluster": first + 1}
    return pl.DataFrame(columns, nan_to_null=True)
