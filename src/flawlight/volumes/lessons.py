"""What an inspector's review of one scan has to teach a new model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from flawlight.arrays.morphology import dilated
from flawlight.tiles.regions import Painter
from flawlight.volumes.nominal.design import Design
from flawlight.volumes.propose.artefacts import (
    MAY_BE_AN_ARTEFACT,
    Artefact,
    Sightings,
    implanted_looks,
    recurring,
)
from flawlight.volumes.propose.candidates import Candidates
from flawlight.volumes.recipe import Recipe
from flawlight.volumes.scan.scan import Scan, ScanView
from flawlight.volumes.training.crops import Crop

_CLEAR = 3.0  # times the noise: a confirmed defect is taught where its grey values stand out by this much

_DISMISSED = pl.col("decision").eq_missing("dismissed")
_CONFIRMED = pl.col("decision").is_not_null() & pl.col("called")
_STANDING = pl.col("decision").is_null() & pl.col("called")


@dataclass(frozen=True)
class Lesson:
    """The candidates of a reviewed result, whose table has the inspector's `decision`."""

    found: Candidates
    design: Design | None = None
    """The new model's nominal shape, as it lies in the scan."""

    @property
    def defects(self) -> Painter:
        """Gives the voxels of every call that was not dismissed."""
        return self._painted(pl.col("called"))

    def unsound(self, piece: ScanView, suspects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return what may not be taught as sound for certain, and the `suspects` that were not dismissed."""
        defects, dismissed = self.defects[piece.box], self._painted(_DISMISSED)[piece.box]
        known = dilated(defects | piece.cavities, 2)
        return known, known | (suspects & ~dilated(dismissed, 3))

    def confirmed(self, piece: ScanView) -> np.ndarray:
        """Return the voxels to be taught as defects."""
        mask = self._painted(_CONFIRMED)[piece.box] & piece.part
        return mask & (np.abs(piece.levelled()) >= _CLEAR) if mask.any() else mask

    def sightings(self, scan: Scan, wanted: pl.Expr) -> Sightings:
        """Return how the `wanted` rows that may be artefacts look in the `scan`."""
        return Sightings.of(
            scan, self.design, self.found.regions, self.found.table.filter(wanted, MAY_BE_AN_ARTEFACT)
        )

    def _painted(self, wanted: pl.Expr) -> Painter:
        return self.found.painted(self.found.table.select(wanted).to_series().to_numpy())


def artefacts_in(
    taught: Sequence[tuple[Scan, Lesson]], crops: list[Crop], recipe: Recipe
) -> tuple[Artefact, ...]:
    """Return the artefacts that were dismissed in more than one of the scans."""
    distinct = {scan.checksum: (scan, lesson) for scan, lesson in taught}.values()
    dismissed = [lesson.sightings(scan, _DISMISSED) for scan, lesson in distinct]
    if sum(len(one.looks) > 0 for one in dismissed) < 2:
        return ()
    standing, confirmed = (
        np.concatenate([lesson.sightings(scan, wanted).looks for scan, lesson in distinct])
        for wanted in (_STANDING, _CONFIRMED)
    )
    defects = np.concatenate([implanted_looks(crops, not recipe.design.skin, recipe.seed), standing])
    return recurring(dismissed, *(looks[np.isfinite(looks[:, 0])] for looks in (defects, confirmed)))
