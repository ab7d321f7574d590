"""Everything that one inspection found."""

from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import polars as pl

from flawlight.io import Volume
from flawlight.volumes.grid import eroded

if TYPE_CHECKING:  # reading a saved inspection must not load torch
    from flawlight.volumes.recipe import Recipe

FORMAT_VERSION = 1


@dataclass(frozen=True, repr=False, eq=False)
class Findings:
    scan: Volume
    part: np.ndarray
    """True in the part, its defects included."""
    labels: np.ndarray
    """0, or the `id` of the defect that holds the voxel."""
    probability: np.ndarray
    uncertainty: np.ndarray
    """The standard deviation of the probability between posterior draws."""
    defects: pl.DataFrame
    block_scores: np.ndarray
    """The uncalibrated score of each 16x16x16 block."""
    block_probability: np.ndarray
    """That a block holds any voxel of a defect."""
    calibrated_on: Literal["labels", "implants"]
    expected_defects: float
    """The sum of every candidate's probability: the prevalence that the calls' probabilities assume."""
    block_prevalence: float
    """The share of anomalous blocks, among those in the part, that `block_probability` assumes."""
    designed_cavities: list[dict[str, float]]
    """Cavities that were not called, because every reference scan has one like them."""
    air_in_view: bool
    recipe: "Recipe"
    pruned_share: float | None
    """Of the gates, under a Laplace prior."""
    references: tuple[str, ...]
    """The scans that the model learnt from. Empty if it learnt from the inspected scan."""
    differences: tuple[str, ...]
    """How the scan is unlike those."""
    backend: dict[str, Any] | None = None
    """What ran on a back end, if anything did."""

    @property
    def warnings(self) -> list[str]:
        found = []
        if self.differences:
            found.append(
                f"This scan is unlike the training scans: {'; '.join(self.differences)}. The probabilities "
                "were recalibrated on it, but calls may still be missed or false. Fit on scans like this "
                "one, or inspect it with no model."
            )
        if self.skin_share > 0.5:
            found.append(
                f"{self.skin_share:.0%} of the part lies within 2 voxels of its surface, where defects "
                "cannot be told from rough skin. Scan it with smaller voxels."
            )
        return found

    @cached_property
    def skin_share(self) -> float:
        return 1 - np.count_nonzero(eroded(self.part, 2)) / np.count_nonzero(self.part)

    @property
    def unit(self) -> str:
        return "mm" if self.scan.spacing else "voxel"

    @property
    def summary(self) -> dict[str, Any]:
        """What `summary.json` holds."""
        part_voxels, defect_voxels = int(self.part.sum()), int(self.defects["voxels"].sum())
        voxel = float(np.prod(self.scan.spacing or 1))
        return {
            "format_version": FORMAT_VERSION,
            "flawlight_version": version("flawlight"),
            "scan": self.scan.name,
            "shape": list(self.scan.shape),
            "spacing": self.scan.spacing and [float(step) for step in self.scan.spacing],
            "unit": self.unit,
            "defects": len(self.defects),
            "kinds": dict(self.defects["kind"].value_counts().sort("kind").iter_rows()),
            "largest_equivalent_diameter": self.defects["equivalent_diameter"].max(),
            "part_voxels": part_voxels,
            "part_volume": part_voxels * voxel,
            "defect_volume": defect_voxels * voxel,
            "porosity_percent": 100 * self._void_voxels / max(part_voxels, 1),
            "air_in_view": self.air_in_view,
            "designed_cavities": self.designed_cavities,
            "calibration": {
                "source": self.calibrated_on,
                "expected_defects": round(self.expected_defects, 1),
                "block_prevalence": round(self.block_prevalence, 6),
            },
            "model": {
                **self.recipe.model_dump(),
                "references": list(self.references),
                "pruned_share": self.pruned_share,
            },
            "backend": self.backend,
            "unlike_training": bool(self.differences),
            "warnings": self.warnings,
        }

    @property
    def _void_voxels(self) -> int:
        return int(self.defects.filter(pl.col("kind") != "inclusion")["voxels"].sum())

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.scan.name}: {len(self.defects)} defects>"
