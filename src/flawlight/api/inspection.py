"""An inspection and its folder."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from flawlight.errors import InputError
from flawlight.io.exports import EXPORTS
from flawlight.io.outputs import OutputFolder
from flawlight.report.page import inspection_page
from flawlight.volumes.findings import Findings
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


class Inspection(Findings):
    """What `VolumeDetector.inspect` returns. `defects` is a Polars table, largest first."""

    def save(
        self, folder: str | os.PathLike[str], *, force: bool = False, export: str | Sequence[str] = ()
    ) -> Path:
        """Write the report, the table, the summary and the volumes. Returns the report's path.

        `export` is tiff, nrrd or both, for the volumes in those formats too.
        """
        exports = [export] if isinstance(export, str) else list(export)
        with inspection_folder(folder, force, exports).writing() as staging:
            write_volumes(staging, self, exports)
            np.save(staging / "block_probability.npy", self.block_probability)
            self.defects.with_columns(unit=pl.lit(self.unit)).write_csv(staging / "defects.csv")
            (staging / "report.html").write_text(inspection_page(self), encoding="utf-8", errors="replace")
            (staging / "summary.json").write_text(json.dumps(self.summary, indent=2) + "\n", encoding="utf-8")
        return Path(folder) / "report.html"
