"""An inspection: all that it found, its verdict, and its folder."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from flawlight.arrays.boxes import Box, whole
from flawlight.errors import InputError
from flawlight.io.outputs import OutputFolder
from flawlight.io.scans.exports import EXPORTS
from flawlight.io.tables import text_cell, write_csv
from flawlight.io.volume import check_fits
from flawlight.learn import pruned_share
from flawlight.report.page import inspection_page
from flawlight.tiles.store import Store
from flawlight.volumes.measures.defects import MeasuredCandidates
from flawlight.volumes.measures.depths import surface_points
from flawlight.volumes.model import Model
from flawlight.volumes.nominal.comparison import Comparison
from flawlight.volumes.nominal.design import Design
from flawlight.volumes.nominal.outputs import SURFACE, shape_summary, write_surface
from flawlight.volumes.scan.scan import Scan
from flawlight.volumes.verdicts.coverage import Coverage
from flawlight.volumes.verdicts.judging import Verdict, part_figures
from flawlight.volumes.writing import VOLUMES, write_volumes

FORMAT_VERSION = 3

_FILES = (
    *(f"{name}.ome.zarr" for name in VOLUMES),
    "block_probability.npy",
    "defects.csv",
    "report.html",
    "summary.json",
)


def inspection_folder(path: str | os.PathLike[str], force: bool, exports: Sequence[str] = ()) -> OutputFolder:
    for kind in set(exports).difference(EXPORTS):
        raise InputError(f"cannot export as {kind!r}: choose {' or '.join(EXPORTS)}")
    files = {kind: tuple(name + suffix for name in VOLUMES) for kind, (suffix, _) in EXPORTS.items()}
    asked = tuple(name for kind in exports for name in files[kind])
    return OutputFolder(Path(path), "inspection", asked + _FILES, force, sum(files.values(), (SURFACE,)))


@dataclass(frozen=True, repr=False, eq=False)
class Inspection:
    """What `VolumeDetector.inspect` returns."""

    scan: Scan
    model: Model
    found: MeasuredCandidates
    coverage: Coverage
    judgement: Verdict | None = None
    """The outcome of each rule, if there were any."""
    build_axis: int = 0
    backend: dict[str, Any] | None = None
    """What ran on a back end, if anything did."""
    design: Design | None = None
    """The nominal shape and where it lies, if there was one."""
    comparison: Comparison | None = None
    """How the part differs from that shape, if it is that part."""

    @property
    def verdict(self) -> str | None:
        """accept, reject or review, if there were rules."""
        return self.judgement.outcome if self.judgement else None

    @property
    def defects(self) -> pl.DataFrame:
        """A row for each defect, largest first."""
        table, zones = self.found.defects, self.judgement.zones if self.judgement else None
        return table if zones is None else table.with_columns(zones=pl.Series(zones, dtype=pl.String))

    @property
    def warnings(self) -> list[str]:
        """A sentence for each kind of gap, besides those that every scan has."""
        return list(self.coverage.describe(self.coverage.unusual).values())

    @cached_property
    def part(self) -> np.ndarray:
        """True in the part, its defects included. This and the next three are whole volumes in memory."""
        return self.scan[self._whole].part

    @cached_property
    def labels(self) -> np.ndarray:
        """0, or the `id` of the defect that holds the voxel."""
        return self.found.ids[self._whole]

    @cached_property
    def probability(self) -> np.ndarray:
        return self.found.probabilities[self._whole][0]

    @cached_property
    def uncertainty(self) -> np.ndarray:
        """The standard deviation of the probability between posterior draws."""
        return self.found.probabilities[self._whole][1]

    @cached_property
    def block_prevalence(self) -> float:
        """The share of anomalous blocks, among those in the part, that `block_probability` assumes."""
        return self.model.calibration.blocks.prevalence_in(
            self.found.block_scores[self.scan.extent.blocks > 0]
        )

    @cached_property
    def block_probability(self) -> np.ndarray:
        """That a block of 16x16x16 voxels holds any of a defect. It is 0 outside the part."""
        probability = self.model.calibration.blocks.probability(
            self.found.block_scores, self.block_prevalence
        )
        return (probability * (self.scan.extent.blocks > 0)).astype(np.float32)

    @property
    def surface(self) -> Store:
        """The part's outermost voxels, tile by tile."""
        return surface_points(self.scan)

    @property
    def unit(self) -> str:
        return "mm" if self.scan.volume.spacing else "voxel"

    @property
    def summary(self) -> dict[str, Any]:
        """What `summary.json` holds."""
        scan, model, defects, coverage = self.scan, self.model, self.defects, self.coverage
        volume, entire, voxel = scan.volume, scan.uncropped.volume, float(scan.spacing.prod())
        porosity, *interval = (100 * void / (scan.extent.voxels * voxel) for void in self.found.void_volume())
        if self.judgement:
            judged = self.judgement.summary()
        else:
            judged = {"verdict": None, "part": None, "reasons": [], "notes": [], "rules": []}
            judged["parts"] = part_figures(scan, self.found.defects)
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
            "roi": scan.source and [[span.start, span.stop] for span in scan.roi],
            "unit": self.unit,
            **judged,
            "coverage": coverage.summary(),
            **shape_summary(self.design, self.comparison),
            "largest_diameter": defects["diameter"].max(),
            "defects": len(defects),
            "kinds": dict(defects["kind"].value_counts().sort("kind").iter_rows()),
            "largest_equivalent_diameter": defects["equivalent_diameter"].max(),
            "part_voxels": scan.extent.voxels,
            "part_volume": scan.extent.voxels * voxel,
            "leaves_scan": bool(scan.extent.cut_faces.any()),
            "inspected_volume": coverage.inspected * voxel,
            "uninspected_volume": (coverage.material - coverage.inspected) * voxel,
            "defect_volume": float(defects["volume"].sum()),
            "porosity_percent": porosity,
            "porosity_interval": interval,
            "blur_voxels": round(self.found.optics.blur, 3),
            "smallest_visible_diameter": coverage.smallest_visible,
            "air_in_view": scan.air_in_view,
            "masked": scan.masked,
            "designed_cavities": list(scan.designed),
            "calibration": {
                "source": self.model.calibration.blocks.source,
                "expected_defects": round(self.found.expected_defects, 1),
                "block_prevalence": round(self.block_prevalence, 6),
            },
            "model": {
                **model.recipe.model_dump(),
                "references": list(model.references.names),
                "pruned_share": pruned_share(model.posterior) if model.recipe.method == "laplace" else None,
                "sha256": model.checksum if model.references.names else None,
                "false_calls": model.false_calls and model.false_calls.model_dump(),
            },
            "backend": self.backend,
            "unlike_training": bool(model.differences),
            "warnings": self.warnings,
        }

    def page(self, summary: dict[str, Any]) -> str:
        """Return the report as HTML."""
        return inspection_page(self, summary)

    def save(
        self, folder: str | os.PathLike[str], *, force: bool = False, export: str | Sequence[str] = ()
    ) -> Path:
        """Write the report, the table, the summary and the volumes.

        Args:
            folder: Where to write them.
            force: Whether to replace an earlier result there. One that holds the scan is never replaced.
            export: tiff, nrrd or both, for the volumes in those formats too.

        Returns:
            The report's path.
        """
        exports, summary, table = (
            [export] if isinstance(export, str) else list(export),
            self.summary,
            self.defects,
        )
        if "zones" in table.columns:
            table = table.with_columns(zones=pl.Series(map(text_cell, table["zones"]), dtype=pl.String))
        with inspection_folder(folder, force, exports).writing([self.scan.volume.name]) as staging:
            write_volumes(staging, self.scan, self.found, exports)
            if self.comparison:
                write_surface(staging / SURFACE, self.comparison.skin)
            np.save(staging / "block_probability.npy", self.block_probability)
            columns: tuple = (*table.columns[:11], pl.lit(self.unit).alias("unit"), *table.columns[11:])
            write_csv(staging / "defects.csv", table.select(columns))
            (staging / "report.html").write_text(self.page(summary), encoding="utf-8", errors="replace")
            (staging / "summary.json").write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")
        return Path(folder) / "report.html"

    @property
    def _whole(self) -> Box:
        check_fits(self.scan.volume.name, self.scan.shape)
        return whole(self.scan.shape)

    def __repr__(self) -> str:
        return f"<Inspection of {self.scan.volume.name}: {len(self.defects)} defects>"
