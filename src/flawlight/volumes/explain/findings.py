"""Make one list of the detector's candidates and the findings of shape."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from flawlight.arrays.boxes import Box, corner
from flawlight.arrays.morphology import dilated, eroded
from flawlight.stats.calling import CALL, FAINTEST
from flawlight.tiles.regions import Painter, Regions, side_by_side
from flawlight.tiles.visiting import Visit, visit, visit_with_points
from flawlight.volumes.nominal.comparison import Comparison
from flawlight.volumes.nominal.findings import MISSING
from flawlight.volumes.nominal.scatter import DEEPEST_DENT, facing_of
from flawlight.volumes.nominal.search import dot
from flawlight.volumes.propose.candidates import Candidates
from flawlight.volumes.propose.maps import Probabilities
from flawlight.volumes.scan.scan import Scan

SURFACE_DOUBT = 0.3
"""The half width of a 90 % interval for where a surface lies, in voxels."""

_LONGEST_DENT = 24  # standard deviations of the roughness: a longer groove may be a crack
_BENEATH = 2  # of a candidate's voxels may lie deeper, since its outline takes in some of the blur
_DIMMED = 4  # voxels from the core of missing material, within which the blur darkens what is left
_SAME = 0.5  # of its voxels must lie in or beside another, for two outlines to be of one flaw


def with_findings(scan: Scan, calls: Candidates, comparison: Comparison | None) -> Candidates:
    """Return the candidates with the missing and extra material among them, and without what that explains.

    A dent in rough skin is no defect, and powder is found once. A call that outlines a piece of missing
    material, as a crack through a wall does, keeps its row and gains that finding's deviation.

    Args:
        scan: The scan that they are in.
        calls: The detector's candidates.
        comparison: The comparison with a nominal shape. With None, the table only gains empty columns.
    """
    if not comparison:
        blank = {"shape_kind": pl.String, "deviation": pl.Float64, "through": pl.Boolean}
        columns = (pl.lit(None, dtype).alias(name) for name, dtype in blank.items())
        return replace(calls, table=calls.table.with_columns(columns))
    work = scan.work.under("shape").about(calls.regions.labels.store.folder.name)
    scan, missing, extra = replace(scan, work=work), comparison.missing, comparison.extra
    table = calls.table.filter(~pl.col("row").is_in(_explained(scan, calls, comparison)))
    ids = np.zeros(len(calls.regions), np.int64)
    ids[table.filter("called")["row"].to_numpy()] = table.filter("called")["row"].to_numpy() + 1
    owners = _overlaps(
        scan, "outlined", missing.regions, missing.table["row"].to_numpy(), calls.regions.painted(ids)
    )
    outlined = (
        missing.table.with_columns(row=owners - 1)
        .filter(pl.col("row") >= 0)
        .group_by("row")
        .agg(pl.col("deviation").min(), pl.col("through").any(), found=pl.col("probability").max())
    )
    table = table.join(outlined, "row", "left", maintain_order="left").with_columns(
        probability=pl.max_horizontal("probability", "found")
    )
    rows = (
        _as_rows(missing.table.filter(owners == 0), len(calls.regions), comparison),
        _as_rows(extra.table, len(calls.regions) + len(missing.regions), comparison),
    )
    table = pl.concat([table.drop("found"), *rows], how="diagonal_relaxed")
    regions = side_by_side(work, "candidates", [calls.regions, missing.regions, extra.regions])
    chances = np.zeros(len(regions), np.float32)
    for found in rows:
        chances[found["row"].to_numpy()] = found["probability"].to_numpy()
    probabilities = _WithFindings(**vars(calls.probabilities), findings=regions.painted(chances))
    return replace(calls, regions=regions, table=table, probabilities=probabilities)


def on_the_nominal(table: pl.DataFrame, scan: Scan, comparison: Comparison | None) -> pl.DataFrame:
    """Add each deviation's interval, and each defect's place in the frame of the nominal shape.

    What looked like a pore is missing material if it goes right through a wall or strut.

    Args:
        table: The measured candidates.
        scan: The scan that they are in.
        comparison: The comparison with a nominal shape. With None, the new columns are empty.
    """
    places, doubt = np.full((len(table), 3), np.nan), SURFACE_DOUBT * scan.spacing.max()
    for number, alignment in enumerate(comparison.design.alignments if comparison else (), 1):
        is_own = table["part"].eq_missing(number).to_numpy()
        places[is_own] = alignment.motion.position(table.select("z", "y", "x").to_numpy()[is_own])
    return table.with_columns(
        *(
            pl.Series(f"cad_{name}", along, nan_to_null=True)
            for name, along in zip("zyx", places.T, strict=True)
        ),
        kind=pl.when("through", kind="pore").then(pl.lit(MISSING)).otherwise("kind"),
        deviation_low=pl.col("deviation") - doubt,
        deviation_high=pl.col("deviation") + doubt,
    )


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


def _as_rows(findings: pl.DataFrame, first: int, comparison: Comparison) -> pl.DataFrame:
    return findings.select(
        *("probability", "deviation", "through"),
        row=pl.col("row") + first,
        shape_kind="kind",
        source=pl.lit(comparison.design.nominal.source),
        called=pl.col("probability") >= CALL,
        uncertainty=0.0,
        draw_spread=0.0,
    )


def _explained(scan: Scan, calls: Candidates, comparison: Comparison) -> list[int]:
    """Return the rows of the dark candidates that are dents, or that a finding explains."""
    rows = calls.table.filter(pl.col("probability") >= FAINTEST)["row"].to_numpy()
    describe = partial(_surroundings, comparison.missing.mask, comparison.extra.mask)
    figures, points, starts = visit_with_points(
        scan.work, "explained", calls.regions, rows, _DIMMED + 1, scan, describe, 3
    )
    is_dark, in_findings, parts = figures.T
    explained, scatter = (is_dark > 0) & (in_findings > _SAME), comparison.scatter
    for index in np.flatnonzero(np.diff(starts)):
        places = scan.volume.placement.position(points[starts[index] : starts[index + 1]])
        nearest, normals = comparison.design.nearest(places, int(parts[index]))
        facings = facing_of(normals)
        depths, spreads = scatter.centres[facings] - dot(places - nearest, normals), scatter.spreads[facings]
        is_short = np.linalg.norm(np.ptp(places, axis=0)) < _LONGEST_DENT * spreads.max()
        explained[index] |= is_short and (depths > DEEPEST_DENT * spreads).sum() <= _BENEATH
    return rows[explained].tolist()


def _surroundings(missing: Painter, extra: Painter, candidate: Visit) -> tuple[list[float], np.ndarray]:
    """Return whether a candidate is dark, the share of it that findings explain, and its part.

    The voxels that come with those are its own, if it is dark and lies at the surface.
    """
    mask, around, numbers = candidate.mask, candidate.surroundings, candidate.surroundings.scan.numbers
    if not mask.any():
        return [0, 0, 1], np.zeros((0, 3))
    is_dark = around.residual()[mask].mean() < 0
    at_surface = is_dark and candidate.step == 1 and not around.part[dilated(mask, 2)].all()
    part = max(numbers[candidate.box].max(), 1) if numbers else 1
    # What is left of a wall that is far too thin looks dark, though it holds no void.
    # A crack's outline lies in the missing material itself, and is kept.
    gone = missing[candidate.box]
    dimmed = dilated(eroded(gone), _DIMMED) & ~around.voids & (gone[mask].mean() < _SAME)
    figures = [is_dark, (dilated(extra[candidate.box], 2) | dimmed)[mask].mean(), part]
    return figures, np.argwhere(mask & at_surface) + corner(candidate.box)


def _overlaps(scan: Scan, stage: str, regions: Regions, rows: np.ndarray, others: Painter) -> np.ndarray:
    """Return for each of the regions in `rows` the value of the other region that outlines it, or 0."""
    return visit(scan.work, stage, regions, rows, 2, others, _outlining, 1)[:, 0].astype(int)


def _outlining(finding: Visit) -> list[float]:
    beside = finding.surroundings[dilated(finding.mask)]
    values, counts = np.unique(beside[beside > 0], return_counts=True)
    owner = values[counts.argmax()] if len(values) else -1
    return [
        owner if owner > 0 and dilated(finding.surroundings == owner, 2)[finding.mask].mean() > _SAME else 0
    ]
