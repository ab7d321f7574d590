"""Where a result's scan lay, and how it is opened again. The workbench needs this before torch is loaded."""

import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from flawlight.errors import InputError
from flawlight.io import Volume, open_volume
from flawlight.io.failures import expecting
from flawlight.io.outputs import own_path

GivenScan = Volume | str | os.PathLike[str]


FOUND = "found-scan.json"
"""The file in which a result notes where its scan has been found since."""


def found_note(paths: tuple[str, ...]) -> str:
    """Return that file for a scan with these `paths`."""
    return json.dumps({"format_version": 1, "paths": paths}) + "\n"


def _found_paths(folder: Path) -> list[str]:
    with expecting(folder / FOUND, "it"):
        return (
            list(map(str, json.loads(own_path(folder, FOUND).read_bytes())["paths"]))
            if (folder / FOUND).is_file()
            else []
        )


class Whereabouts(BaseModel):
    """How the scan was opened. Only a request for the scan follows these paths."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    paths: tuple[str, ...] = ()
    """Its absolute path, and its path from the result's folder. A scan that was an array has none."""
    dataset: str | None = None
    raw: tuple[str, int] | None = None
    """The type and the offset of a file with no header."""
    is_inverted: bool = False

    def opened(self, given: GivenScan | None, folder: Path, like: Volume) -> Volume:
        """Return the scan, placed as it was when it was inspected.

        Raises:
            InputError: If it is not found, or has another shape.
        """
        if given is None:
            nearest_first = (folder / path for path in reversed((*self.paths, *_found_paths(folder))))
            given = next(filter(os.path.exists, nearest_first), None)
        if given is None:
            raise InputError(f"{folder}: its scan, {like.name}, is not where it was; say where it is now")
        if not isinstance(given, Volume):
            layout: dict[str, Any] = {}
            if self.raw:
                layout = {"shape": like.shape, "dtype": self.raw[0], "offset": self.raw[1]}
            given = open_volume(given, like.spacing, dataset=self.dataset, **layout)
        if given.shape != like.shape:
            raise InputError(
                f"{given.name}: has shape {given.shape}, but the scan that was inspected has {like.shape}"
            )
        return replace(like, data=given.data, valid=given.valid, name=given.name, sources=given.sources)
