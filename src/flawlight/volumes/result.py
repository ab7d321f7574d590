"""Everything that one inspection found."""

from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import polars as pl

from flawlight.arrays.boxes import Box
from flawlight.io import Volume
from flawlight.io.volume import check_fits

if TYPE_CHECKING:  # reading a saved inspection must not load torch
    from flawlight.tiles.regions import Painter
    from flawlight.tiles.store import Store
    from flawlight.tiles.work import Work
    from flawlight.volumes.calls.calling import Probabilities
    from flawlight.volumes.calls.false_calls import FalseCalls
    from flawlight.volumes.measures.defects import Defects
    from flawlight.volumes.measures.sizing import Optics
    from flawlight.volumes.recipe import Recipe
    from flawlight.volumes.scan.extent import Extent
    from flawlight.volumes.scan.scan import Scan

FORMAT_VERSION = 2

_VISIBLE = 30.0  # signal over noise
_ASSUMED_CONTRAST = 20.0  # over the noise, where neither air nor a void shows the real one


@dataclass(frozen=True, repr=False, eq=False)
class Findings:
    scan: Volume
    checksum: str
    """SHA-256 of the scan's voxels."""
    surveyed: "Scan"
    extent: "Extent"
    surface: "Store"
    """The part's outermost voxels."""
    optics: "Optics"
    build_axis: int
    probabilities: "Probabilities"
    work: "Work"
    """Its folder holds the volumes, which are read a box at a time."""
    found: "Defects"
    least_score: float
    """That is called in this scan."""
    model_checksum: str | None
    false_calls: "FalseCalls | None"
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
    unseen: tuple[str, ...]
    """Why a defect could be hidden from this inspection. Each keeps the part from being accepted."""
    unmasked_share: float | None
    """Of the scan's material, how much a user's mask leaves out."""
    surface_expected: bool
    """Whether every training scan had one in view."""
    backend: dict[str, Any] | None = None
    """What ran on a back end, if anything did."""

    @property
    def warnings(self) -> list[str]:
        found = list(self.unseen)
        if (self.unmasked_share or 0) > 0.05:
            found.append(f"The mask leaves out {self.unmasked_share:.0%} of the material in the scan.")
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

    @property
    def defects(self) -> pl.DataFrame:
        """A build's are indications: hot or cold, with a layer, and without the measures that suppose a
        void."""
        table, scan = self.found.table, self.scan
        if scan.first_layer is None or not scan.spacing:
            return table
        return table.select(
            "id",
            pl.when(kind="inclusion").then(pl.lit("hot")).otherwise(pl.lit("cold")).alias("kind"),
            *table.columns[2:11],
            ((pl.col("z") - scan.origin[0]) / scan.spacing[0] + scan.first_layer)
            .round()
            .cast(int)
            .alias("layer"),
            "diameter",
            "^extent_.$",
        )

    @cached_property
    def ids(self) -> "Painter":
        return self.found.ids

    @property
    def void_contrast(self) -> float:
        return self.optics.void or _ASSUMED_CONTRAST

    @property
    def smallest_visible(self) -> float:
        """The diameter of the smallest void that should be found, going by the blur, the noise and the
        voxels."""
        spread = np.sqrt(
            8 * np.pi**1.5 * max(self.optics.blur, 0.5) ** 3
        )  # of a point, under a matched filter
        voxels = max(_VISIBLE * spread / self.void_contrast, (_VISIBLE / self.void_contrast) ** 2)
        return float(max(np.cbrt(6 * voxels / np.pi), 2.5) * max(self.scan.spacing or (1,)))

    @property
    def skin_share(self) -> float:
        return 1 - self.extent.buried / self.extent.voxels

    @cached_property
    def part(self) -> np.ndarray:
        """True in the part, its defects included. This and the next three are whole volumes in memory."""
        return self.surveyed[self._whole].part

    @cached_property
    def labels(self) -> np.ndarray:
        """0, or the `id` of the defect that holds the voxel."""
        return self.ids[self._whole]

    @cached_property
    def probability(self) -> np.ndarray:
        return self.probabilities[self._whole][0]

    @cached_property
    def uncertainty(self) -> np.ndarray:
        """The standard deviation of the probability between posterior draws."""
        return self.probabilities[self._whole][1]

    @property
    def _whole(self) -> Box:
        check_fits(self.scan.name, self.scan.shape)
        return tuple(slice(0, side) for side in self.scan.shape)

    @property
    def unit(self) -> str:
        return "mm" if self.scan.spacing else "voxel"

    @property
    def summary(self) -> dict[str, Any]:
        """What `summary.json` holds."""
        part_voxels, voxel = self.extent.voxels, float(np.prod(self.scan.spacing or 1))
        porosity, *interval = (100 * void / (part_voxels * voxel) for void in self.found.void_volume())
        is_build = self.scan.first_layer is not None
        missing = self.surveyed.missing.count() if self.surveyed.missing else 0
        return {
            "format_version": FORMAT_VERSION,
            "flawlight_version": version("flawlight"),
            "scan": self.scan.name,
            "data": "meltpool" if is_build else "ct",
            "scan_sha256": self.checksum,
            "shape": list(self.scan.shape),
            "spacing": self.scan.spacing and [float(step) for step in self.scan.spacing],
            "origin": [float(start) for start in self.scan.origin],
            "unit": self.unit,
            "largest_diameter": self.defects["diameter"].max(),
            "defects": len(self.defects),
            "kinds": dict(self.defects["kind"].value_counts().sort("kind").iter_rows()),
            "largest_equivalent_diameter": self.defects["equivalent_diameter"].max(),
            "part_voxels": part_voxels,
            "part_volume": part_voxels * voxel,
            "leaves_scan": bool(self.extent.cut_faces.any()),
            "inspected_volume": self.extent.buried * voxel,
            "uninspected_volume": (part_voxels - self.extent.buried + missing) * voxel,
            "defect_volume": float(self.defects["volume"].sum()),
            "porosity_percent": None if is_build else porosity,
            "porosity_interval": None if is_build else interval,
            "blur_voxels": round(self.optics.blur, 3),
            "smallest_visible_diameter": self.smallest_visible,
            "air_in_view": self.air_in_view,
            "masked": self.unmasked_share is not None,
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
                "sha256": self.model_checksum,
                "false_calls": self.false_calls and self.false_calls.model_dump(),
            },
            "backend": self.backend,
            "unlike_training": bool(self.differences),
            "warnings": self.warnings,
        }

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.scan.name}: {len(self.defects)} defects>"
