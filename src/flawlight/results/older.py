"""A result of format 1 or 2, made into today's evidence as far as its table and its labels go.

It has no mask of the part, so the blocks that hold some of the part stand in for one. `Basis` keeps a verdict
from resting on that, or on anything else that is filled in here.
"""

import hashlib
import io
import json
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import polars as pl

from flawlight.arrays.blocks import BLOCK
from flawlight.arrays.boxes import Box, between, coarser, corner, grown, sides, tiles, whole
from flawlight.arrays.kernels.geometry import enclosing_sphere
from flawlight.arrays.morphology import eroded
from flawlight.errors import InputError
from flawlight.io.volume import UPRIGHT
from flawlight.results.closeups import CloseUps
from flawlight.results.evidence import NOT_KEPT, Evidence, StoredProbabilities, volume_of, with_todays_columns
from flawlight.results.folder import SUMMARY, TABLE, StoredVolume, in_revision, read_file
from flawlight.results.scans import with_extents
from flawlight.results.whereabouts import Whereabouts
from flawlight.tiles.regions import Regions, as_runs, join_regions
from flawlight.tiles.store import HeldStore
from flawlight.tiles.work import TILE, temporary_work
from flawlight.volumes.explain.defects import Indications
from flawlight.volumes.explain.neighbours import Boundaries
from flawlight.volumes.explain.sizing import Z90
from flawlight.volumes.model import Model
from flawlight.volumes.nominal.references import References
from flawlight.volumes.propose.false_calls import FalseCalls
from flawlight.volumes.recipe import Recipe
from flawlight.volumes.scan.extent import Extent
from flawlight.volumes.scan.scan import Scan
from flawlight.volumes.verdicts.basis import Basis
from flawlight.volumes.verdicts.coverage import UNSIZED, Coverage
from flawlight.volumes.verdicts.judging import Verdict, part_figures
from flawlight.volumes.verdicts.outcomes import Check
from flawlight.volumes.verdicts.reviewed import Reviewed
from flawlight.volumes.verdicts.words import finding
from flawlight.wording import Numbers

_SIZES = ("volume", "equivalent_diameter", "diameter", "sqrt_area")
_NUMBERS = (
    *("x", "y", "z", "contrast", "probability", "uncertainty"),
    *(name + end for name in _SIZES for end in ("", "_low", "_high")),
    *("compactness", "sphericity", "extent_x", "extent_y", "extent_z", "major_axis", "middle_axis"),
    *("minor_axis", "build_angle", "surface_distance", "ligament", "gap", "crack_likeness"),
    *("deviation", "deviation_low", "deviation_high", "cad_x", "cad_y", "cad_z"),
)
_COLUMNS: dict[str, Any] = (
    dict.fromkeys(_NUMBERS, pl.Float64)
    | dict.fromkeys(("id", "voxels", "cluster"), pl.Int64)
    | dict.fromkeys(("kind", "exposure", "source", "shape_kind"), pl.String)
    | {"through": pl.Boolean}
)
_SINCE_ADDED = {"data": "ct", "scan_sha256": None, "origin": [0.0] * 3, "backend": None, "roi": None}
_SINCE_ADDED |= dict.fromkeys(("nominal", "alignment", "surface"))


def read_older(folder: Path, is_revised: bool) -> Evidence:
    """Return the evidence in an older result. One that `is_revised` has its own files in revision 1."""
    texts = [read_file(folder, in_revision(1, name) if is_revised else name) for name in (SUMMARY, TABLE)]
    summary = _SINCE_ADDED | json.loads(texts[0])
    scan, stated = _scan(folder, summary), summary["model"]
    table = _table(pl.read_csv(io.BytesIO(texts[1]), infer_schema=False), scan.spacing.max())
    regions, rows, boundaries = _outlines(StoredVolume(folder, "labels", scan.shape), scan, table)
    found = Indications(
        regions=regions,
        table=with_todays_columns(table.with_columns(row=rows), scan.spacing.prod()),
        maps=NOT_KEPT,
        block_scores=NOT_KEPT,
        voxels=summary["part_voxels"],
        probabilities=cast(Any, StoredProbabilities(folder, scan.shape)),
        boundaries=boundaries,
        expected_defects=summary["calibration"]["expected_defects"],
    )
    recipe = Recipe(**{name: stated[name] for name in Recipe.model_fields if name in stated})
    false_calls = FalseCalls(**stated["false_calls"]) if stated.get("false_calls") else None
    inspected = round(summary.get("inspected_volume", 0) / scan.spacing.prod())
    smallest = summary.get("smallest_visible_diameter", UNSIZED * scan.spacing.max())
    return Evidence(
        scan=scan,
        model=Model(recipe, NOT_KEPT, References(names=stated["references"]), NOT_KEPT, false_calls),
        found=Reviewed.of(found),
        coverage=Coverage(scan, (), inspected, smallest, (summary["part_voxels"],)),
        design=None,
        comparison=None,
        basis=Basis(format_version=summary["format_version"]),
        facts=summary,
        rules=None,
        whereabouts=Whereabouts(paths=(summary["scan"],)),
        surface=HeldStore.of(scan.shape, max(scan.shape), [{}]),
        checksum=hashlib.sha256(b"".join(texts)).hexdigest(),
    )


def issued_verdict(evidence: Evidence) -> Verdict | None:
    """Return the verdict that an older result was given. It cannot be made again without its rules."""
    facts = evidence.facts
    if not facts.get("verdict"):
        return None
    checks = [_issued_check(entry, Numbers.of(facts)) for entry in facts["rules"]]
    doubts = [
        reason for reason in facts["reasons"] if not reason.startswith(tuple(one.rule for one in checks))
    ]
    note = f"This verdict was given by Flawlight {facts['flawlight_version']}, and has not been made again."
    verdict = Verdict(facts["verdict"], checks, doubts, [note], facts["part"], [], None)
    part = part_figures(evidence.coverage, evidence.found.defects)[0]
    return replace(verdict, parts=[part | {"verdict": verdict.outcome, "reasons": verdict.reasons}])


def _issued_check(entry: dict[str, Any], numbers: Numbers) -> Check:
    """Return a stored check. Its reason was kept only as text, so that is quoted after its figure."""
    check = Check(**{key: value for key, value in entry.items() if key != "reason"}, numbers=entry["defects"])
    quoted = f" The reason that was recorded is “{entry['reason']}”." if entry["reason"] else ""
    return replace(check, finding=finding(check, numbers) + quoted)


class _Everywhere:
    def __getitem__(self, box: Box) -> np.ndarray:
        return np.ones(sides(box), bool)

    def may_hold(self, box: Box) -> bool:
        return True


def _scan(folder: Path, summary: dict[str, Any]) -> Scan:
    shape = tuple(summary["shape"])
    voxels = CloseUps(shape, np.zeros((1, 1, 1), np.uint8))
    volume = volume_of(voxels, summary["scan"], summary["spacing"], summary["origin"], UPRIGHT)
    filled = np.load(io.BytesIO(read_file(folder, "block_probability.npy"))) > 0
    filled = filled.reshape(sides(coarser(whole(shape), BLOCK)))
    each, rest = divmod(summary["part_voxels"], int(filled.sum()) or 1)
    blocks = each * filled + (filled.cumsum().reshape(filled.shape) <= rest) * filled
    thickness = [
        np.kron(filled.sum(axis), np.full((BLOCK, BLOCK), BLOCK))[whole(shape[:axis] + shape[axis + 1 :])]
        for axis in range(3)
    ]
    scan = Scan(
        *(volume, temporary_work(), voxels, _Everywhere(), NOT_KEPT),
        air_in_view=summary["air_in_view"],
        checksum=summary["scan_sha256"] or "",
    )
    return with_extents(scan, Extent(shape, blocks, thickness, summary["part_voxels"]))


def _table(stored: pl.DataFrame, voxel: float) -> pl.DataFrame:
    """Return the table with today's columns.

    Format 1 has only an equivalent diameter, with no interval. That is taken to be good to a voxel, and to be
    the least that the diameter can be.
    """
    table = stored.select(
        (pl.col(name) if name in stored.columns else pl.lit(None)).cast(kind).alias(name)
        for name, kind in _COLUMNS.items()
    )
    if "diameter" not in stored.columns:
        middle = pl.col("equivalent_diameter")
        ends = {"": middle, "_low": (middle - voxel).clip(0), "_high": middle + voxel}
        table = table.with_columns(
            **{
                name + end: size for name in ("diameter", "equivalent_diameter") for end, size in ends.items()
            },
            **{f"volume{end}": np.pi / 6 * ends[end] ** 3 for end in ("_low", "_high")},
        )
    return table.with_columns(
        called=True,
        part=pl.lit(1, pl.Int64),
        tips=(2 * (pl.col("sqrt_area") - pl.col("sqrt_area_low"))).fill_null(voxel),
        elongation=pl.col("major_axis") / pl.col("minor_axis"),
        own_doubt=(pl.col("volume_high") / pl.col("volume")).log() / Z90,
        shared_doubt=0.0,
    )


def _outlines(
    labels: StoredVolume, scan: Scan, table: pl.DataFrame
) -> tuple[Regions, np.ndarray, Boundaries]:
    """Return the labels as regions, each defect's row among those, and the boundaries."""
    found, points, owners = [], [np.zeros((0, 3), np.int32)], [np.zeros(0, int)]
    for box in tiles(scan.shape, TILE):
        outer, inner = grown(box, 1, scan.shape)
        ids = labels[box]
        found.append(as_runs(ids > 0, box))
        if ids.any():
            around = np.pad(labels[outer] > 0, 1)
            rim = (ids > 0) & ~eroded(around)[1:-1, 1:-1, 1:-1][inner]
            points.append((np.argwhere(rim) + corner(box)).astype(np.int32))
            owners.append(ids[rim])
    regions = join_regions(scan.work, HeldStore.of(scan.shape, TILE, found))
    numbers, counts = np.unique(np.concatenate(owners), return_counts=True)
    if not numbers.tolist() == table["id"].to_list() == list(range(1, len(table) + 1)):
        raise InputError(f"{labels.folder}: its table does not list the defects in its labels; copy it again")
    rims, starts = (
        np.concatenate(points)[np.concatenate(owners).argsort(kind="stable")],
        np.r_[0, counts.cumsum()],
    )
    pieces = np.split(rims, starts[1:])[:-1]
    rows = np.array([regions.labels[between(one[0], one[0] + 1)].item() - 1 for one in pieces], int)
    centres = np.reshape([enclosing_sphere(one * scan.spacing)[0] for one in pieces], (-1, 3))
    return regions, rows, Boundaries(rims, starts, centres, table["diameter"].to_numpy() / 2, scan.spacing)
