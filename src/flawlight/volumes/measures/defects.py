"""The defects of one inspection: numbered, placed among each other, and summed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from flawlight.tiles.regions import Painter, Regions
from flawlight.volumes.measures.sizing import Z90
from flawlight.volumes.measures.table import Measured

_OVERLAP = 0.85  # these doubts partly count the same errors; set on simulated scans
_BIAS = 0.02  # in every volume, from the blur and the background


@dataclass(frozen=True)
class Defects:
    measured: Measured
    """The calls by `id`, and after them the doubtful candidates, which have none."""
    regions: Regions

    @cached_property
    def called(self) -> pl.DataFrame:
        return self.measured.table.filter("_called")

    @cached_property
    def table(self) -> pl.DataFrame:
        return self.called.drop("^_.*$").with_columns(pl.col(pl.Float64).round_sig_figs(6))

    def painted(self, values: np.ndarray) -> Painter:
        """With a value for each of the first rows of the table."""
        every = np.zeros(len(self.regions), values.dtype)
        every[self.measured.table["_row"].to_numpy()[: len(values)]] = values
        return self.regions.painted(every)

    @property
    def ids(self) -> Painter:
        return self.painted(self.called["id"].to_numpy().astype(np.uint32))

    def void_volume(self) -> tuple[float, float, float]:
        """Of all the calls but inclusions, and its 90 % interval.

        The interval joins each one's own doubt, the doubt that they share, and whether each is real.
        """
        voids = self.measured.table.filter(pl.col("kind") != "inclusion")
        size, real, own, shared, called = (
            voids[name].to_numpy()
            for name in ("volume", "probability", "_own_doubt", "_shared_doubt", "_called")
        )
        variance = (real * (size * own) ** 2 + real * (1 - real) * size**2).sum() + (
            real * size @ np.hypot(shared, _BIAS)
        ) ** 2
        total, expected, reach = (
            float(size[called].sum()),
            float(real @ size),
            Z90 * _OVERLAP * float(np.sqrt(variance)),
        )
        return total, max(min(total, expected) - reach, 0), max(total, expected) + reach


def number_defects(measured: Measured, regions: Regions, depths: np.ndarray) -> Defects:
    """Defects are in one cluster if they are nearer than the smaller one's equivalent diameter."""
    table = measured.table.with_columns(surface_distance=pl.Series(depths, nan_to_null=True))
    measured = Measured(table, measured.bodies).chosen(
        np.argsort(~table["_called"].to_numpy(), kind="stable")
    )
    count = int(table["_called"].sum())
    calls = measured.chosen(np.arange(count))
    (ligaments, gaps), groups = (
        calls.bodies.nearest(),
        calls.bodies.groups(calls.table["equivalent_diameter"].to_numpy()),
    )
    first = np.unique(groups, return_index=True)[1][groups]
    placed = pl.DataFrame(
        {"id": np.arange(1, count + 1), "ligament": ligaments, "gap": gaps, "cluster": first + 1},
        nan_to_null=True,
    )
    table = pl.concat([measured.table, placed.vstack(placed.clear(len(table) - count))], how="horizontal")
    table = table.with_columns(
        surface_distance=pl.when(exposure="open")
        .then(0.0)
        .otherwise(pl.col("surface_distance").clip(measured.bodies.spacing.min()))
    )
    ends = ["^.*_(low|high)$", "^_.*$"]
    return Defects(
        Measured(
            table.select("id", pl.exclude("id", *ends), pl.col(ends[0]), pl.col(ends[1])), measured.bodies
        ),
        regions,
    )
