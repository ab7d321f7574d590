"""The defects of one inspection: measured, numbered, placed among each other, and summed."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from flawlight.stats.calling import FAINTEST
from flawlight.tiles.regions import Painter
from flawlight.volumes.explain.depths import surface_distances
from flawlight.volumes.explain.findings import on_the_nominal
from flawlight.volumes.explain.kinds import IS_VOID
from flawlight.volumes.explain.neighbours import Boundaries
from flawlight.volumes.explain.optics import find_optics
from flawlight.volumes.explain.sizing import Z90, Optics
from flawlight.volumes.explain.table import tabulate
from flawlight.volumes.nominal.comparison import Comparison
from flawlight.volumes.propose.candidates import Candidates
from flawlight.volumes.scan.blur import edge_blur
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
    *("deviation", "deviation_low", "deviation_high", "cad_x", "cad_y", "cad_z"),
)
"""The columns that users get. The table's others are for the verdict."""

POSSIBLE = 0.4
"""A verdict must allow for a candidate this likely being real. A weaker one counts by its probability."""

_MOST_UNCALLED = 150  # of them, which would be far more than enough to do so
_OVERLAP = 0.85  # these doubts partly count the same errors; set on simulated scans
_BIAS = 0.02  # in every volume, from the blur and the background
_VISIBLE = 30.0  # signal over noise
_ASSUMED_CONTRAST = 20.0  # over the noise, where neither air nor a void shows the real one


@dataclass(frozen=True, kw_only=True)
class MeasuredCandidates(Candidates):
    """The table has the calls by `id`, and after them the uncalled candidates that could still be real."""

    boundaries: Boundaries
    optics: Optics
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

    @property
    def void_contrast(self) -> float:
        """An empty void's contrast over the noise, which is assumed if nothing shows it."""
        return self.optics.void or _ASSUMED_CONTRAST

    @property
    def smallest_visible(self) -> float:
        """The diameter of the smallest void that should be found, going by the blur, noise and voxel size."""
        spread = np.sqrt(
            8 * np.pi**1.5 * max(self.optics.blur, 0.5) ** 3
        )  # of a point, under a matched filter
        voxels = max(_VISIBLE * spread / self.void_contrast, (_VISIBLE / self.void_contrast) ** 2)
        return float(max(np.cbrt(6 * voxels / np.pi), 2.5) * self.boundaries.spacing.max())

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


def measure(
    scan: Scan,
    calls: Candidates,
    load_axis: int = 0,
    build_axis: int = 0,
    comparison: Comparison | None = None,
) -> MeasuredCandidates:
    """Measure the candidates that could be real, and number the calls, largest first.

    Args:
        scan: The scan that they are in.
        calls: The candidates, with their probabilities.
        load_axis: The array's axis along which `sqrt_area` is projected.
        build_axis: The array's axis along which the part was printed.
        comparison: The comparison with a nominal shape, if there is one. Its findings then join the table,
            and each row gets its place on that shape.
    """
    rank = pl.col("probability").rank("ordinal", descending=True).cast(int) - pl.col("called").sum()
    wanted = calls.table.filter(
        pl.col("probability") >= pl.when(rank <= _MOST_UNCALLED).then(FAINTEST).otherwise(POSSIBLE)
    )
    work = scan.work.titled("Measuring defects").about(
        calls.regions.labels.store.folder.name, load_axis, build_axis
    )
    witnesses = wanted.filter("called", pl.col("shape_kind").is_null())["row"].to_numpy()
    edge = comparison.edge_blur if comparison and not scan.source else edge_blur(scan)
    optics = find_optics(work, scan, calls.regions, witnesses, edge)
    table, boundaries = tabulate(work, scan, calls.regions, wanted, optics, load_axis, build_axis)
    order = np.lexsort((-table["volume"].to_numpy().astype(np.float32), ~table["called"].to_numpy()))
    table, boundaries = table[order], boundaries.chosen(order)
    depths = pl.Series(surface_distances(scan, boundaries), nan_to_null=True).clip(scan.spacing.min())
    placed = _placed(table.filter("called"), boundaries)
    table = table.hstack(placed.vstack(placed.clear(len(table) - len(placed)))).with_columns(
        surface_distance=pl.when(exposure="open").then(0.0).otherwise(depths)
    )
    table = on_the_nominal(table, scan, comparison)
    expected = float(calls.table["probability"].sum())
    return MeasuredCandidates(
        **vars(replace(calls, table=table)), boundaries=boundaries, optics=optics, expected_defects=expected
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
