"""The result of scoring photographs."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from flawlight.images.scoring import Scored
from flawlight.io.tables import write_csv
from flawlight.lots.files import EVIDENCE, PICTURES, REGIONS, lot_folder
from flawlight.lots.gathering import evidence_of, held_rows, packed_pictures
from flawlight.lots.lot import Lot, for_spreadsheet
from flawlight.lots.zones import placing_of
from flawlight.progress import Progress, silent
from flawlight.results.folder import REPORT
from flawlight.tiles.packs import Pack
from flawlight.volumes.verdicts.outcomes import Outcome
from flawlight.volumes.verdicts.rules import Rules


@dataclass(frozen=True)
class ImageScores(Scored):
    """What `ImageDetector.score` returns. The flaws are outlined and measured when they are first needed.

    Attributes:
        rules: Those that the images are judged by. With none, any flaw rejects its image.
        pixel_size: In millimetres, if it was given.
    """

    rules: Rules | None = None
    pixel_size: float | None = None

    @property
    def table(self) -> pl.DataFrame:
        """A Polars table with a row for each image, in the order given, with the columns of scores.csv."""
        return self._judged.table

    @property
    def scores(self) -> np.ndarray:
        """Each image's score, higher for a more anomalous one. It is NaN if the image could not be read."""
        return self.calls["score"].to_numpy()

    @property
    def verdict(self) -> Outcome:
        """The worst of the images' verdicts: accept, review or reject."""
        return self._judged.verdict

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The contents of summary.json."""
        evidence = self._judged.evidence.model_copy(update={"facts": self.facts})
        return replace(self._judged, evidence=evidence).summary

    def save(
        self, folder: str | os.PathLike[str], *, force: bool = False, progress: Progress = silent
    ) -> Path:
        """Write the gallery, the tables and the summary, and return the gallery's path.

        Args:
            folder: Where they go. `Lot.load` opens it again, to review and to sign.
            force: Whether to replace earlier scores, unless they hold an inspector's decisions.
            progress: Told each stage's name, and how much of it is done.

        Raises:
            InputError: If the folder may not be replaced, or cannot be written.
        """
        with lot_folder(folder, force).writing() as staging:
            content, rows = packed_pictures(self, progress)
            evidence = evidence_of(self, self.rules, self.pixel_size, {*rows, *held_rows(self)}, self.facts)
            (staging / EVIDENCE).write_bytes(evidence.content)
            (staging / PICTURES).write_bytes(content)
            pictures = Pack(staging / PICTURES, content)
            Lot(evidence, self.rules, placing_of(evidence, self.rules), pictures=pictures).write(staging)
            write_csv(staging / REGIONS, self._regions_for_csv())
        return Path(folder) / REPORT

    @cached_property
    def _judged(self) -> Lot:
        """With no rules, the scores alone give the verdicts."""
        evidence = evidence_of(self, self.rules, self.pixel_size, held_rows(self) if self.rules else (), {})
        return Lot(evidence, self.rules, placing_of(evidence, self.rules))

    def _regions_for_csv(self) -> pl.DataFrame:
        corners = (", ".join(f"{x:.1f} {y:.1f}" for x, y in one) for one in self.regions["outline"].to_list())
        return for_spreadsheet(self.regions).with_columns(
            pl.col(pl.Float64).round(2),
            outline=pl.Series([f"POLYGON (({one}))" for one in corners], dtype=pl.String),
        )
