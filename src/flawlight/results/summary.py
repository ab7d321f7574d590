"""What `summary.json` holds: the facts of an inspection, and the figures that rules and decisions change."""

from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np

from flawlight.results.shape import shape_summary
from flawlight.results.tables import HAS_A_SIZE, fatigue_summary
from flawlight.tiles.packs import as_spans
from flawlight.volumes.verdicts.basis import FORMAT_VERSION
from flawlight.volumes.verdicts.judging import part_figures
from flawlight.volumes.verdicts.memory import Memory
from flawlight.volumes.verdicts.rules import Rules
from flawlight.volumes.verdicts.shape import ShapeJudge
from flawlight.volumes.verdicts.zones import WHOLE_PART, Placed

if TYPE_CHECKING:
    from flawlight.results.result import Result


def facts_of(result: "Result") -> dict[str, Any]:
    """Return the keys that the scan and the detector settle, from a fresh inspection."""
    scan, model, coverage = result.scan, result.model, result.coverage
    volume, entire, voxel = scan.volume, scan.uncropped.volume, float(scan.spacing.prod())
    return {
        "format_version": FORMAT_VERSION,
        "flawlight_version": version("flawlight"),
        "scan": volume.name,
        "data": "ct",
        "scan_sha256": scan.checksum,
        "shape": list(scan.shape),
        "spacing": volume.spacing and [float(step) for step in volume.spacing],
        "origin": [float(start) for start in volume.origin],
        "direction": np.array(volume.direction, float).tolist(),
        "scan_shape": list(entire.shape),
        "scan_header": entire.header and entire.header.as_json(),
        "roi": scan.source and as_spans(scan.roi),
        "unit": result.unit,
        **shape_summary(result.design, result.comparison),
        "part_voxels": scan.extent.voxels,
        "part_volume": scan.extent.voxels * voxel,
        "leaves_scan": bool(scan.extent.cut_faces.any()),
        "inspected_volume": coverage.inspected * voxel,
        "uninspected_volume": (coverage.material - coverage.inspected) * voxel,
        "blur_voxels": round(float(np.mean(scan.blur)), 3),
        "smallest_visible_diameter": coverage.smallest_visible,
        "sensitivity": coverage.sensitivity and coverage.sensitivity.summary(),
        "scan_quality": result.quality,
        "air_in_view": scan.air_in_view,
        "masked": scan.masked,
        "designed_cavities": list(scan.designed),
        "artefacts": list(result.artefacts),
        "calibration": {
            "source": model.calibration.blocks.source,
            "expected_defects": round(result.found.expected_defects, 1),
            "block_prevalence": round(result.block_prevalence, 6),
        },
        "model": {
            **model.recipe.model_dump(),
            "references": list(model.references.names),
            "pruned_share": model.pruned_share,
            "sha256": model.checksum if model.references.names else None,
            "false_calls": model.false_calls and model.false_calls.model_dump(),
        },
        "files_sha256": result.files,
        "backend": result.backend,
        "unlike_training": bool(model.differences),
    }


def figures_of(result: "Result") -> dict[str, Any]:
    """Return the keys that follow the rules and the decisions."""
    scan, defects = result.scan, result.defects
    material = scan.extent.voxels * float(scan.spacing.prod())
    porosity, *interval = (100 * void / material for void in result.found.void_volume())
    if result.judgement:
        judged = result.judgement.summary()
    else:
        judged = {"verdict": None, "part": None, "reasons": [], "notes": [], "rules": []}
        judged["parts"] = part_figures(result.coverage, result.found.defects)
    is_measured = _shows_porosity(result)
    if not is_measured:
        judged["parts"] = [part | {"porosity_percent": None} for part in judged["parts"]]
    return {
        "revision": result.revision,
        **judged,
        "features": result.features.to_dicts(),
        "rules_as_given": result.rules and result.rules.as_given(),
        "decisions": [entry.summary(scan.volume.units) for entry in result.decisions],
        "signatures": [entry.summary(scan.volume.units) for entry in result.signatures],
        "coverage": result.coverage.summary(),
        "largest_diameter": defects["diameter"].max(),
        "largest_void_or_inclusion": defects.filter(HAS_A_SIZE)["diameter"].max(),
        "greatest_deviation": _greatest_deviation(result),
        "defects": len(defects),
        "kinds": dict(defects["kind"].value_counts().sort("kind").iter_rows()),
        "largest_equivalent_diameter": defects["equivalent_diameter"].max(),
        "defect_volume": float(defects["volume"].sum()),
        "porosity_percent": porosity if is_measured else None,
        "porosity_interval": interval if is_measured else None,
        "effects": dict(
            result.found.defects["effect"].drop_nulls().value_counts().sort("effect").iter_rows()
        ),
        **fatigue_summary(result),
        "warnings": result.warnings,
    }


def _greatest_deviation(result: "Result") -> float | None:
    """Return the figure that a `max_deviation` for the whole part has, which leaves out what is dismissed."""
    if not result.comparison:
        return None
    whole = Placed.of(WHOLE_PART, Rules(), result.scan.volume, Memory())
    return ShapeJudge(result.found, result.coverage, result.comparison, whole).greatest_deviation()


def _shows_porosity(result: "Result") -> bool:
    """Return whether there is a porosity to give.

    If no material counts as inspected, it takes voids that were called, and more in them than in those that
    were too small to call.
    """
    if result.lacks or result.coverage.inspected:
        return True
    uncalled = sum(gap.voxels for gap in result.coverage.of("small pores")) * result.scan.spacing.prod()
    return bool(result.found.void_volume()[0] > uncalled)
