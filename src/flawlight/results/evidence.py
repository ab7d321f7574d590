"""All that the detector found in a scan, as one file: what a verdict and a report are made from."""

import io
from dataclasses import asdict, dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import polars as pl

from flawlight.arrays.boxes import Box, between, sides
from flawlight.io import Volume
from flawlight.io.placement import Placement
from flawlight.io.scans.lazy import Unopened, by_planes
from flawlight.results.closeups import CloseUps, coarse_copy
from flawlight.results.expected import shading_of, with_shading
from flawlight.results.folder import StoredVolume
from flawlight.results.scans import with_extents
from flawlight.results.whereabouts import Whereabouts
from flawlight.tiles.packs import Pack, Packer, all_below, are_starts, as_spans
from flawlight.tiles.regions import Painter, Regions
from flawlight.tiles.store import HeldStore, Store
from flawlight.tiles.work import temporary_work
from flawlight.volumes.expected.comparison import Comparison
from flawlight.volumes.expected.effects import EFFECT_COLUMNS
from flawlight.volumes.expected.skin import Skin
from flawlight.volumes.explain.depths import surface_points
from flawlight.volumes.explain.kinds import VOIDS
from flawlight.volumes.explain.neighbours import Boundaries
from flawlight.volumes.model import Model
from flawlight.volumes.nominal.alignment import Alignment
from flawlight.volumes.nominal.design import Design
from flawlight.volumes.nominal.references import References
from flawlight.volumes.nominal.shape import Nominal
from flawlight.volumes.propose.calibration import Calibration
from flawlight.volumes.propose.false_calls import FalseCalls
from flawlight.volumes.recipe import Recipe
from flawlight.volumes.scan.extent import Extent
from flawlight.volumes.scan.gaps import REASONS, Gap
from flawlight.volumes.scan.scan import Scan
from flawlight.volumes.sensitivity.limits import Sensitivity
from flawlight.volumes.verdicts.basis import Basis
from flawlight.volumes.verdicts.coverage import Coverage
from flawlight.volumes.verdicts.reviewed import Reviewed

NOT_KEPT: Any = None
"""Stands for what only the search for defects needs."""

_SURFACE_POINTS = 200_000
_OF_SCAN = ("noise", "contrast", "air_level", "parts", "air_in_view", "masked", "designed", "checksum")
_OF_VOLUME = ("spacing", "name", "origin", "direction")
_OF_FOUND = ("voxels", "least_score", "expected_defects")
_OF_REGIONS = ("low", "high", "sizes", "marked")
_OF_SKIN = ("deviation", "thickness", "parts")
_OF_NOMINAL = ("limits", "disputed")


@dataclass(frozen=True)
class Evidence:
    """The detector's output, before any rule or decision."""

    scan: Scan
    model: Model
    """It has no weights once it has been saved."""
    found: Reviewed
    coverage: Coverage
    design: Design | None
    comparison: Comparison | None
    basis: Basis
    facts: dict[str, Any]
    """The keys of `summary.json` that no rule or decision changes."""
    rules: dict[str, Any] | None
    """Those of the first revision, as they were given."""
    whereabouts: Whereabouts
    surface: Store | None = None
    """A sample of the part's outermost voxels, once it has been saved."""
    checksum: str = ""


def pack_evidence(evidence: Evidence) -> bytes:
    """Return the file."""
    packer, scan = Packer(), evidence.scan
    header = {
        "facts": evidence.facts,
        "rules": evidence.rules,
        "basis": asdict(evidence.basis),
        "whereabouts": evidence.whereabouts.model_dump(),
        "model": _described(evidence.model),
        "scan": _pack_scan(packer, scan),
        "found": _pack_found(packer, evidence.found),
        "coverage": _pack_coverage(packer, evidence.coverage),
        "design": evidence.design and _pack_design(packer, evidence.design, evidence.comparison),
    }
    packer.add_json("evidence", header)
    return packer.finished()


def unpack_evidence(pack: Pack) -> Evidence:
    """Return what a result's file holds. Its grey values and probabilities are read from beside it."""
    header = pack.json("evidence")
    scan = _unpack_scan(pack, header["scan"])
    design, comparison = _unpack_design(pack, header["design"], scan) if header["design"] else (None, None)
    points = pack.arrays("surface")["points"].reshape(-1, 3)
    return Evidence(
        scan=scan,
        model=_model_of(header["model"]),
        found=_unpack_found(pack, header["found"], scan),
        coverage=_unpack_coverage(pack, header["coverage"], scan),
        design=design,
        comparison=comparison,
        basis=Basis(**header["basis"]),
        facts=header["facts"],
        rules=header["rules"],
        whereabouts=Whereabouts(**header["whereabouts"]),
        surface=HeldStore.of(scan.shape, max(scan.shape), [{"points": points}]),
        checksum=pack.checksum,
    )


def _picked(source: object, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: getattr(source, name) for name in names}


def _box(spans: list[list[int]] | None) -> Box | None:
    return between(*np.reshape(spans, (3, 2)).T) if spans else None


def _described(model: Model) -> dict[str, Any]:
    parts = _picked(model, ("recipe", "calibration", "false_calls"))
    described = {name: part and part.model_dump(mode="json") for name, part in parts.items()}
    return described | {"references": model.references.names, **_picked(model, ("differences", "checksum"))}


def _model_of(entry: dict[str, Any]) -> Model:
    return Model(
        recipe=Recipe(**entry["recipe"]),
        posterior=NOT_KEPT,
        references=References(names=entry["references"]),
        calibration=Calibration(**entry["calibration"]),
        false_calls=entry["false_calls"] and FalseCalls(**entry["false_calls"]),
        differences=tuple(entry["differences"]),
        file_checksum=entry["checksum"],
    )


def _pack_scan(packer: Packer, scan: Scan) -> dict[str, Any]:
    entire, volume = scan.uncropped, scan.uncropped.volume
    packer.add_painter("part", entire.part)
    if entire.numbers:
        packer.add_painter("numbers", entire.numbers)
    for name, one in {"extent": entire, "roi-extent": scan.source and scan}.items():
        if one:
            arrays = {"blocks": one.extent.blocks, "buried": np.array([one.extent.buried])}
            packer.add_arrays(name, arrays | dict(zip("zyx", one.extent.thickness, strict=True)))
    packer.add_arrays("shading", shading_of(entire))
    packer.add_arrays("coarse", {"grey": coarse_copy(entire)})
    packer.add_arrays("surface", {"points": _sample_of(surface_points(scan))})
    return {
        "volume": _picked(volume, _OF_VOLUME),
        "header": volume.header and volume.header.as_json(),
        "shape": entire.shape,
        "roi": as_spans(scan.roi) if scan.source else None,
        **_picked(entire, _OF_SCAN),
    }


def _sample_of(surface: Store) -> np.ndarray:
    """Return a few of the surface's voxels, of which only one tile's are in memory at a time."""
    filled = {index: len(found["points"]) for index in range(len(surface)) if (found := surface[index])}
    rng, share = np.random.default_rng(0), _SURFACE_POINTS / max(sum(filled.values()), 1)
    chosen = (surface[index]["points"][rng.random(count) < share] for index, count in filled.items())
    return np.concatenate([np.zeros((0, 3), np.int32), *chosen])


def _unpack_scan(pack: Pack, entry: dict[str, Any]) -> Scan:
    folder, shape, roi = pack.path.parent, tuple(entry["shape"]), _box(entry["roi"])
    coarse = pack.arrays("coarse")["grey"]
    pack.require(coarse.ndim == 3 and coarse.size, "its grey values")
    voxels = CloseUps(shape, coarse, entry["checksum"], folder)
    header = entry["header"] and Placement.from_json(entry["header"])
    volume = volume_of(voxels, header=header, **entry["volume"])
    masks = {name: _painter(pack, name, shape) for name in ("part", "numbers") if pack.names(name)}
    pack.require(
        all_below(masks.get("numbers", masks["part"]).values.astype(int), 1 + entry["parts"]), "its parts"
    )
    figures: dict[str, Any] = {name: entry[name] for name in _OF_SCAN} | {
        "designed": tuple(entry["designed"])
    }
    entire = Scan(
        volume, temporary_work(), voxels, masks["part"], NOT_KEPT, numbers=masks.get("numbers"), **figures
    )
    entire = with_shading(entire, pack.arrays("shading") if pack.names("shading") else {})
    own = roi and _extent(pack, "roi-extent", tuple(span.stop - span.start for span in roi))
    return with_extents(entire, _extent(pack, "extent", shape), roi, own or None)


def volume_of(
    voxels: CloseUps, name: str, spacing: Any, origin: Any, direction: Any, header: Any = None
) -> Volume:
    """Return a volume of the grey values that were kept, from its placement as JSON holds it."""

    def planes(start: int, stop: int) -> np.ndarray:
        return voxels[between((start, 0, 0), (stop, *voxels.shape[1:]))]

    shape, dtype = voxels.shape, voxels.coarse.dtype
    data = Unopened(shape, dtype, partial(by_planes, name, planes, shape, dtype))
    turn = cast(Any, tuple(map(tuple, direction)))
    return Volume(
        data, spacing and tuple(spacing), name=name, origin=tuple(origin), direction=turn, header=header
    )


def _painter(pack: Pack, name: str, shape: tuple[int, ...]) -> Painter:
    painter = pack.painter(name)
    pack.require(painter.store.shape == shape, name)
    return painter


def _extent(pack: Pack, name: str, shape: tuple[int, ...]) -> Extent:
    arrays = pack.arrays(name)
    thickness = [arrays[letter].reshape(np.delete(shape, axis)) for axis, letter in enumerate("zyx")]
    return Extent(shape, arrays["blocks"], thickness, int(arrays["buried"].item()))


def _pack_found(packer: Packer, found: Reviewed) -> dict[str, Any]:
    found.table.write_parquet(table := io.BytesIO())
    packer.add_bytes("table.parquet", table.getvalue())
    packer.add_painter("labels", found.regions.labels)
    packer.add_arrays("regions", _picked(found.regions, _OF_REGIONS) | {"block_scores": found.block_scores})
    boundaries = _picked(found.boundaries, ("starts", "centres", "radii"))
    steps = np.diff(found.boundaries.points, axis=0, prepend=np.int32(0)).T
    packer.add_arrays("boundaries", boundaries | {"steps": steps})
    return _picked(found, _OF_FOUND)


def _unpack_found(pack: Pack, entry: dict[str, Any], scan: Scan) -> Reviewed:
    table = pl.read_parquet(io.BytesIO(pack.read("table.parquet")))
    arrays, edges = pack.arrays("regions"), pack.arrays("boundaries")
    regions = Regions(_painter(pack, "labels", scan.shape), *(arrays[name] for name in _OF_REGIONS))
    points, starts = np.ascontiguousarray(edges["steps"].cumsum(axis=1, dtype=np.int32).T), edges["starts"]
    is_sound = points.shape[1:] == (3,) and all_below(points, scan.shape)
    pack.require(is_sound and are_starts(starts, len(table), len(points)), "its outlines")
    pack.require(all_below(regions.labels.values - 1, len(regions)), "its labels")
    centres, radii = edges["centres"].reshape(len(table), 3), edges["radii"].reshape(len(table))
    return Reviewed(
        regions=regions,
        table=table if "sheet" in table.columns else with_todays_columns(table, scan.spacing.prod()),
        maps=NOT_KEPT,
        block_scores=arrays["block_scores"],
        probabilities=cast(Any, StoredProbabilities(pack.path.parent, scan.shape)),
        boundaries=Boundaries(points, starts, centres, radii, scan.spacing),
        **{name: entry[name] for name in _OF_FOUND},
    )


def with_todays_columns(table: pl.DataFrame, voxel: float) -> pl.DataFrame:
    """Return a table of format 3 or older with the columns that were added since, so that its verdict stands.

    Those formats took the kind of any void under 50 voxels for a guess, unless it was round or a mere trace.
    """
    is_flat, voxels = pl.col("kind").is_in(VOIDS[1:]), pl.col("volume") / voxel
    is_guess = (
        (voxels < 50)
        & (is_flat | (pl.col("elongation") > 1.7))
        & ((voxels >= 8) | (pl.col("probability") >= 0.99))
    )
    may_crack = pl.col("crack_likeness") > 0.8
    sheet = pl.when(is_guess | (~is_flat & may_crack)).then(0.5).otherwise(is_flat.cast(float))
    unknown = {name: pl.lit(None, kind) for name, kind in (EFFECT_COLUMNS | {"excuse": pl.String}).items()}
    return table.with_columns(sheet=sheet, **unknown)


class StoredProbabilities:
    """Gives the probability and the uncertainty in any box, from a result's volumes."""

    def __init__(self, folder: Path, shape: tuple[int, ...]) -> None:
        self.volumes = [StoredVolume(folder, name, shape) for name in ("probability", "uncertainty")]

    def __getitem__(self, box: Box) -> np.ndarray:
        return np.stack([volume[box] for volume in self.volumes])


def _pack_coverage(packer: Packer, coverage: Coverage) -> dict[str, Any]:
    masks = {id(gap.mask): gap.mask for gap in coverage.gaps if gap.mask}
    numbers = {key: number for number, key in enumerate(masks)}
    for key, mask in masks.items():
        packer.add_painter(f"gaps/{numbers[key]}", mask)
    gaps = [
        vars(gap) | {"box": as_spans(gap.box), "mask": numbers.get(id(gap.mask))} for gap in coverage.gaps
    ]
    assert coverage.sensitivity
    packer.add_arrays("sensitivity", {"slack": coverage.sensitivity.slack})
    seen = {one.name: getattr(coverage.sensitivity, one.name) for one in fields(Sensitivity)[1:]}
    return {
        "gaps": gaps,
        "sensitivity": seen,
        **_picked(coverage, ("inspected", "smallest_visible", "part_voxels")),
    }


def _unpack_coverage(pack: Pack, entry: dict[str, Any], scan: Scan) -> Coverage:
    masks = {int(name): pack.painter(f"gaps/{name}") for name in pack.names("gaps/")}
    gaps = tuple(
        Gap(**gap | {"box": _box(gap["box"]), "mask": masks.get(gap["mask"])}) for gap in entry["gaps"]
    )
    pack.require(all(gap.reason in REASONS for gap in gaps), "its gaps")
    if seen := entry.get("sensitivity"):
        seen = Sensitivity(pack.arrays("sensitivity")["slack"], **seen)
        is_whole = seen.slack.shape == tuple(sides(seen.voxels(scan.shape)))
        pack.require(is_whole and all_below(seen.slack + 1, 102), "its sensitivity")
    figures = entry["inspected"], entry["smallest_visible"], tuple(entry["part_voxels"])
    return Coverage(scan, gaps, *figures, sensitivity=seen)


def _pack_design(packer: Packer, design: Design, comparison: Comparison | None) -> dict[str, Any]:
    packer.add_mesh("nominal", design.nominal.mesh)
    packer.add_arrays("nominal-tables", _picked(design.nominal, _OF_NOMINAL))
    if comparison:
        packer.add_mesh("skin", comparison.skin.mesh)
        packer.add_arrays("skin-values", _picked(comparison.skin, _OF_SKIN))
    return {
        "nominal": _picked(design.nominal, ("name", "source", "unit")),
        "alignments": [_picked(one, tuple(f.name for f in fields(one))) for one in design.alignments],
        "blur": comparison and comparison.blur,
        **_picked(design, ("size", "cells")),
    }


def _unpack_design(pack: Pack, entry: dict[str, Any], scan: Scan) -> tuple[Design, Comparison | None]:
    tables = pack.arrays("nominal-tables")
    nominal = Nominal(
        mesh=pack.mesh("nominal"), **entry["nominal"] | {name: tables[name] for name in _OF_NOMINAL}
    )
    alignments = tuple(
        replace(one, fitted=np.reshape(one.fitted, (4, 4)), middle=np.reshape(one.middle, 3))
        for one in (Alignment(**values) for values in entry["alignments"])
    )
    design = Design(nominal, entry["size"], alignments, entry["cells"])
    if entry["blur"] is None:
        return design, None
    mesh, values = pack.mesh("skin"), pack.arrays("skin-values")
    values["deviation"] = values.get("greatest", values["deviation"])  # format 3 was judged by that
    skin = Skin(mesh, **{name: values[name].reshape(len(mesh.vertices)) for name in _OF_SKIN})
    shape = design.voxelised(scan.uncropped)
    return design, Comparison(design, shape, skin, entry["blur"])
