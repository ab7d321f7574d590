"""A gridded build as the detector takes it, and its indications."""

from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy import ndimage as ndi

from flawlight.arrays.boxes import sides
from flawlight.arrays.filters import smoothed
from flawlight.arrays.morphology import dilated, label
from flawlight.arrays.robust import robust_sd, sample
from flawlight.errors import InputError
from flawlight.io import Volume
from flawlight.io.scans.lazy import by_planes
from flawlight.meltpool.grid.cells import melted
from flawlight.meltpool.grid.doubts import EMPTY
from flawlight.meltpool.losses import Bridged, Losses
from flawlight.meltpool.page import build_page
from flawlight.report.inspection import Inspection
from flawlight.tiles.regions import less, store_mask
from flawlight.tiles.staging import stage_mask
from flawlight.tiles.work import Work
from flawlight.volumes.scan.prepare import prepare
from flawlight.volumes.scan.scan import Scan, ScanView
from flawlight.volumes.verdicts.judging import Verdict
from flawlight.volumes.verdicts.rules import GivenRules

_SPOT, _SPOT_EDGE = 5.0, 2.5  # standard deviations
_LONGEST = 32  # layers: what runs on for longer belongs to the shape or to the machine


def prepare_build(build: Volume, work: Work, mask: Volume | None = None) -> Scan:
    """Return a build as a scan whose part is what was melted. It has no air, and no rims.

    The part goes on through lost layers, whose cells are the scan's `blanks`.
    """
    filled, lazy = _for_detector(build)
    recorded = stage_mask(work, lazy, build.name)
    bridged = by_planes(build.name, Bridged.of(recorded.voxels, build.name).planes, build.shape, bool)
    scan = prepare(filled, work, mask or Volume(bridged, name=build.name), airless=True)
    work = scan.work.about(recorded.checksum)
    blanks = store_mask(work, "blanks", partial(less, scan.part, recorded.voxels), scan.shape)
    return replace(
        scan, volume=build, work=work, blanks=blanks, gaps=(), air_in_view=True, suspects=_hot_and_cold
    )


class BuildInspection(Inspection):
    """An inspection of a build. Its rows are indications, which are reasons to look and not defects."""

    @property
    def defects(self) -> pl.DataFrame:
        """The indications: hot or cold, with a layer, and without the measures that suppose a void."""
        table, build = super().defects, self.scan.volume
        layer = (pl.col("z") - build.origin[0]) / self.scan.spacing[0] + build.first_layer
        return table.select(
            "id",
            pl.when(kind="inclusion").then(pl.lit("hot")).otherwise(pl.lit("cold")).alias("kind"),
            *table.columns[2:11],
            layer.round().cast(int).alias("layer"),
            "diameter",
            "^extent_.$",
            "source",
        )

    @property
    def indications(self) -> pl.DataFrame:
        """All that stood out, with its status and its place."""
        return super().indications.select("number", "status", "reason", "id", *"xyz", "voxels", "probability")

    @cached_property
    def losses(self) -> Losses:
        """The layers that were not judged, or only in part."""
        return Losses.of(self.scan)

    @property
    def warnings(self) -> list[str]:
        """What was left out or could not be judged, and whether the build is unlike the references."""
        gridding = [text for text in self.scan.volume.warnings if not text.startswith(EMPTY)]
        unlike = self.coverage.describe(self.coverage.of("unlike the references"))
        return [*self.losses.describe(), *gridding, *unlike.values()]

    @property
    def summary(self) -> dict[str, Any]:
        """What `summary.json` holds. A build has no porosity."""
        return super().summary | {"data": "meltpool", "porosity_percent": None, "porosity_interval": None}

    def page(self, summary: dict[str, Any], *, is_short: bool = False, in_batch: bool = False) -> str:
        """Return the build's report as HTML. It has only one form."""
        return build_page(self, summary, self.losses)

    def judge(self, rules: GivenRules) -> Verdict:
        """Refuse to judge, because indications are not defects.

        Raises:
            InputError: Always.
        """
        raise cannot_judge(self.scan.volume)

    def _keep_evidence(self, staging: Path, folder: Path) -> None:
        """Keep nothing, since a build is never judged again."""


def cannot_judge(build: Volume) -> InputError:
    """Return the error for rules that are given with a build."""
    return InputError(
        f"{build.name}: is melt-pool data, whose indications are not defects that rules can judge"
    )


def _for_detector(build: Volume) -> tuple[Volume, Any]:
    """Return the values with no gaps, and the mask of what was melted.

    A missing cell takes the mean of its measured neighbours in the same layer, or else the expected 1.
    """

    def planes(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        values = np.asarray(build.data[start:stop], np.float32)
        return values, np.isfinite(values)

    def filled(start: int, stop: int) -> np.ndarray:
        return np.array([_filled(*pair) for pair in zip(*planes(start, stop), strict=True)])

    def part(start: int, stop: int) -> np.ndarray:
        return np.array([melted(measured) for measured in planes(start, stop)[1]])

    data, mask = (
        by_planes(build.name, read, build.shape, kind) for read, kind in ((filled, np.float32), (part, bool))
    )
    return replace(build, data=data, valid=None), mask


def _filled(values: np.ndarray, measured: np.ndarray) -> np.ndarray:
    total, weight = (smoothed(one[None], 0.8)[0] for one in (np.where(measured, values - 1, 0), measured))
    return np.where(measured, values, 1 + melted(measured) * total / np.maximum(weight, 0.1))


def _hot_and_cold(build: ScanView) -> np.ndarray:
    """Return the likely faults, which may reach the surface and may be one layer thin.

    One that is taught as sound hides all the others, because they share a shape that no implant has.
    """
    found, residual = np.zeros(build.shape, bool), build.residual() * build.part
    for sigma in ((0, 0.8, 0.8), (0, 1.6, 1.6), (1, 1, 1)):
        smooth = ndi.gaussian_filter(residual, sigma)
        smooth /= max(robust_sd(sample(smooth[build.part])), 0.01)
        for height in (smooth, -smooth):
            blobs, boxes = label(height > _SPOT_EDGE, diagonal=False)
            brief = np.array([False] + [sides(box)[0] <= _LONGEST for box in boxes])
            found |= (brief & (np.bincount(blobs[height > _SPOT], minlength=len(brief)) > 0))[blobs]
    return dilated(found)
