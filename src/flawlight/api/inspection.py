"""An inspection and its folder."""

import json
import os
from pathlib import Path

import numpy as np
import polars as pl

from flawlight.io.omezarr import write_ome_zarr
from flawlight.io.outputs import OutputFolder
from flawlight.report.page import inspection_page
from flawlight.volumes.findings import Findings

_VOLUMES = ("labels", "probability", "uncertainty")
_NAMES = (
    *(f"{name}.ome.zarr" for name in _VOLUMES),
    "block_probability.npy",
    "defects.csv",
    "report.html",
    "summary.json",
)


def inspection_folder(path: str | os.PathLike[str], force: bool) -> OutputFolder:
    return OutputFolder(Path(path), "inspection", _NAMES, force)


class Inspection(Findings):
    """What `VolumeDetector.inspect` returns. `defects` is a Polars table, largest first."""

    def save(self, folder: str | os.PathLike[str], *, force: bool = False) -> Path:
        """Write the report, the table, the summary and the volumes. Returns the report's path."""
        with inspection_folder(folder, force).writing() as staging:
            for name in _VOLUMES:
                write_ome_zarr(staging / f"{name}.ome.zarr", getattr(self, name), self.scan.spacing)
            np.save(staging / "block_probability.npy", self.block_probability)
            self.defects.with_columns(unit=pl.lit(self.unit)).write_csv(staging / "defects.csv")
            (staging / "report.html").write_text(inspection_page(self), encoding="utf-8", errors="replace")
            (staging / "summary.json").write_text(json.dumps(self.summary, indent=2) + "\n", encoding="utf-8")
        return Path(folder) / "report.html"
