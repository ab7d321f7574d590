"""As much of a result as its first slice needs. Loading all of it imports torch, which takes seconds."""

import json
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from flawlight.errors import InputError
from flawlight.io.failures import expecting
from flawlight.io.outputs import own_path
from flawlight.io.volume import UPRIGHT, Volume, triple
from flawlight.results.whereabouts import Whereabouts
from flawlight.wording import Numbers


@dataclass(frozen=True)
class Glance:
    """The grid of a result's uncropped scan, and where that scan lay."""

    layout: Volume
    """It is placed as the scan is, and holds no grey values."""
    whereabouts: Whereabouts
    numbers: Numbers

    @staticmethod
    def at(folder: Path) -> "Glance":
        """Read a result's summary and the header of its evidence.

        Raises:
            InputError: If the folder holds no inspection of a scan.
        """
        with expecting(folder, "the inspection"):
            summary = json.loads(own_path(folder, "summary.json").read_bytes())
            if "part_voxels" not in summary or summary.get("data") == "meltpool":
                raise InputError(f"{folder}: holds another kind of result than the inspection of a CT scan")
            if summary["format_version"] < 3:
                placed = {"name": summary["scan"], "origin": (0, 0, 0), "direction": UPRIGHT} | summary
                return Glance._of(summary["shape"], placed, {"paths": [summary["scan"]]})
            with zipfile.ZipFile(own_path(folder, "evidence.zip")) as pack:
                header = json.loads(pack.read("evidence.json"))
            scan = header["scan"]
            return Glance._of(scan["shape"], scan["volume"], header["whereabouts"])

    @staticmethod
    def _of(shape: list[int], placed: dict[str, Any], whereabouts: dict[str, Any]) -> "Glance":
        z, y, x = (triple(axis, 17) for axis in placed["direction"])
        layout = Volume(
            np.broadcast_to(0, shape),
            placed["spacing"] and triple(placed["spacing"], 17),
            name=placed["name"],
            origin=triple(placed["origin"], 17),
            direction=(z, y, x),
        )
        return Glance(layout, Whereabouts(**whereabouts), Numbers.of(placed))

    def scan(self, folder: Path) -> Volume | None:
        """Return the scan if it opens where it was. If it does not, `Inspection.open_scan` says why."""
        with suppress(InputError), expecting(folder, "where its scan lay"):
            return self.whereabouts.opened(None, folder, self.layout)
        return None

    def grid(self) -> dict[str, Any]:
        """Return what the page needs to lay voxels on the screen, and to give their places."""
        where = self.layout.placement
        is_oblique = ~np.isclose(np.abs(where.direction).max(axis=1), 1)
        return {
            "shape": self.layout.shape,
            "spacing": where.spacing.tolist(),
            "steps": where.steps.tolist(),
            "origin": where.origin.tolist(),
            "names": [name + "′" * int(prime) for name, prime in zip(where.names, is_oblique, strict=True)],
            "signs": np.sign(where.along_axes(where.steps).diagonal()).tolist(),
            "starts": where.along_axes(where.origin).tolist(),
            "unit": self.numbers.unit,
            "digits": self.numbers.digits,
        }
