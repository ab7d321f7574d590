"""One table of all that stands out in a scan. No row is ever deleted: what is excused says why."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from flawlight.arrays.boxes import Box, between
from flawlight.stats.calling import CALL, FAINTEST
from flawlight.tiles.regions import Marked, Painter, find_regions, side_by_side
from flawlight.tiles.windows import absolute
from flawlight.tiles.work import TILE
from flawlight.volumes.expected.comparison import Comparison
from flawlight.volumes.expected.effects import EFFECT_COLUMNS
from flawlight.volumes.explain.kinds import MISSING
from flawlight.volumes.explain.shape import SHAPELESS
from flawlight.volumes.propose.candidates import Candidates
from flawlight.volumes.propose.maps import Probabilities
from flawlight.volumes.scan.scan import Scan

EXCUSES = {
    "designed": ("designed", "The nominal shape, or every reference scan, has this space too."),
    "stock": ("designed", "It lies in stock that machining will take off."),
    "band": ("roughness", "It lies within what the roughness and the noise of a sound part can show."),
    "mount": ("artefact", "It is too light to be the part, and is not walled in as powder is."),
    "recurring": ("artefact", "Inspectors have dismissed others like it in the reference scans."),
}
"""Each `excuse` for not counting an indication, with its status and its reason."""
_OWN_PART = 1 / 4  # of all the material: an insert is a smaller share of the part that holds it
_DOUBTFUL = ("doubtful", "It is more likely sound material than a defect, so it can only ask for review.")
_DISMISSED = ("artefact", "An inspector has dismissed it.")


def status_and_reason() -> list[pl.Expr]:
    """Return the `status` and the `reason` of each row of a table that has an inspector's `decision`."""
    return [
        pl.when("called")
        .then(pl.lit(("defect", None)[index], pl.String))
        .when(decision="dismissed")
        .then(pl.lit(_DISMISSED[index]))
        .otherwise(
            pl.col("excuse").replace_strict(
                {key: one[index] for key, one in EXCUSES.items()}, default=_DOUBTFUL[index]
            )
        )
        .alias(name)
        for index, name in enumerate(("status", "reason"))
    ]


def gathered(scan: Scan, calls: Candidates, comparison: Comparison | None) -> Candidates:
    """Return the candidates, the missing and extra material, and the designed spaces, as one table."""
    work = replace(scan.work, tile=TILE).about(calls.regions.labels.store.folder.name)
    listed = (pl.col("probability") >= FAINTEST) | pl.col("excuse").is_not_null()
    lists = [(calls.regions, _beside_a_mount(scan, calls.table.filter(listed)))]
    for found in comparison.findings if comparison else ():
        is_rough = pl.when(pl.col("probability") < FAINTEST).then(pl.lit("band"))
        source = pl.lit(comparison.design.nominal.source if comparison else None)
        lists.append(
            (found.regions, found.table.with_columns(excuse=pl.coalesce("excuse", is_rough), source=source))
        )
    if scan.uncropped.hull not in (None, scan.uncropped.part):
        spaces = find_regions(work, "designed", partial(_designed, scan), scan.shape)
        table = pl.DataFrame({"row": np.flatnonzero(spaces.sizes >= SHAPELESS)})
        lists.append(
            (
                spaces,
                table.with_columns(
                    shape_kind=pl.lit(MISSING), excuse=pl.lit("designed"), source=pl.lit("void")
                ),
            )
        )
    firsts = np.cumsum([0, *(len(regions) for regions, _ in lists)])
    tables = (
        table.with_columns(pl.col("row") + int(first))
        for (_, table), first in zip(lists, firsts, strict=False)
    )
    columns = {"shape_kind": pl.String, "deviation": pl.Float64, "through": pl.Boolean} | EFFECT_COLUMNS
    table = pl.concat([*tables, pl.DataFrame(schema=columns)], how="diagonal_relaxed").with_columns(
        pl.col("uncertainty", "draw_spread").fill_null(0.0),
        pl.col("called").fill_null(pl.col("probability") >= CALL),
    )
    table = excused(table, pl.col("excuse"))
    if len(lists) == 1:
        return replace(calls, table=table)
    regions, chances = (
        side_by_side(work, "indications", [regions for regions, _ in lists]),
        np.zeros(firsts[-1], np.float32),
    )
    shapes = table.drop_nulls("shape_kind")
    chances[shapes["row"].to_numpy()] = shapes["probability"].to_numpy()
    probabilities = _WithFindings(**vars(calls.probabilities), findings=regions.painted(chances))
    return replace(calls, regions=regions, table=table, probabilities=probabilities)


def excused(table: pl.DataFrame, excuse: pl.Expr) -> pl.DataFrame:
    """Return the table with an `excuse` for some more rows, which then count in no verdict."""
    counts = pl.col("excuse").is_null()
    return table.with_columns(excuse=pl.coalesce("excuse", excuse)).with_columns(
        called=counts & pl.col("called"), probability=pl.when(counts).then("probability").otherwise(0.0)
    )


def _beside_a_mount(scan: Scan, table: pl.DataFrame) -> pl.DataFrame:
    """Make no sure call in a lighter material that may be the mount of a denser part, and not its body."""
    exposed = sum(gap.voxels for gap in scan.gaps if gap.reason == "second material")
    if not scan.inserts or exposed < _OWN_PART * scan.uncropped.extent.voxels:
        return table
    peaks = table.select("peak_z", "peak_y", "peak_x").to_numpy().astype(int)
    is_dense = pl.Series(
        [scan.inserts.mask[between(peak, peak + 1)].item() for peak in peaks], dtype=pl.Boolean
    )
    return table.with_columns(pl.col("probability").clip(None, pl.when(is_dense).then(1.0).otherwise(CALL)))


def _designed(scan: Scan, box: Box) -> Marked:
    entire, box = scan.uncropped, absolute(box, scan.roi)
    if not entire.hull.may_hold(box):
        return None
    spaces = entire.hull[box] & ~entire.part[box] & entire.air[box]
    return spaces & ~entire.spared[box] if entire.spared else spaces


@dataclass(frozen=True)
class _WithFindings(Probabilities):
    findings: Painter

    def points(self, box: Box) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
        places, values = super().points(box)
        if not self.findings.may_hold(box):
            return places, values
        chances = self.findings[box]
        is_free, where = chances[places] == 0, np.nonzero(chances)
        joined = tuple(np.r_[own[is_free], more] for own, more in zip(places, where, strict=True))
        return joined, np.c_[values[:, is_free], np.array([chances[where], 0 * chances[where]])]
