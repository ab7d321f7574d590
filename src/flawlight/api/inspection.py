"""An inspection, its verdict and its folder."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from flawlight.arrays.boxes import Box
from flawlight.errors import InputError
from flawlight.io.outputs import OutputFolder
from flawlight.io.scans.exports import EXPORTS
from flawlight.io.tables import text_cell, write_csv
from flawlight.meltpool.page import build_page
from flawlight.report.page import inspection_page
from flawlight.volumes.result import Findings
from flawlight.volumes.verdicts.judging import Verdict
from flawlight.volumes.writing import VOLUMES, write_volumes

_NAMES = (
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
    return OutputFolder(Path(path), "inspection", asked + _NAMES, force, sum(files.values(), ()))


@dataclass(frozen=True, repr=False, eq=False)
class Inspection(Findings):
    """What `VolumeDetector.inspect` returns. `defects` is a Polars table, largest first."""

    judgement: Verdict | None = None
    roi: Box | None = None

    @property
    def verdict(self) -> str | None:
        """accept, reject or review, if there were rules. `judgement` has the outcome of each."""
        return self.judgement.outcome if self.judgement else None

    @property
    def defects(self) -> pl.DataFrame:
        table, zones = super().defects, self.judgement.zones if self.judgement else None
        return table.with_columns(zones=pl.Series(zones, dtype=pl.String)) if zones is not None else table

    @property
    def summary(self) -> dict[str, Any]:
        judged = (
            self.judgement.summary()
            if self.judgement
            else {"verdict": None, "part": None, "reasons": [], "rules": []}
        )
        return super().summary | judged | {"roi": self.roi and [[span.start, span.stop] for span in self.roi]}

    def save(
        self, folder: str | os.PathLike[str], *, force: bool = False, export: str | Sequence[str] = ()
    ) -> Path:
        """Write the report, the table, the summary and the volumes. Returns the report's path.

        `export` is tiff, nrrd or both, for the volumes in those formats too.
        """
        exports, summary, table = (
            [export] if isinstance(export, str) else list(export),
            self.summary,
            self.defects,
        )
        if "zones" in table.columns:
            table = table.with_columns(zones=pl.Series(map(text_cell, table["zones"]), dtype=pl.String))
        with inspection_folder(folder, force, exports).writing() as staging:
            write_volumes(staging, self, exports)
            np.save(staging / "block_probability.npy", self.block_probability)
            columns: tuple = (*table.columns[:11], pl.lit(self.unit).alias("unit"), *table.columns[11:])
            write_csv(staging / "defects.csv", table.select(columns))
            page = (
                inspection_page(self, summary, self.judgement)
                if summary["data"] == "ct"
                else build_page(self, summary)
            )
            (staging / "report.html").write_text(page, encoding="utf-8", errors="replace")
            (staging / "summary.json").write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")
        return Path(folder) / "report.html"
