"""The files of a lot's folder."""

import os
from pathlib import Path

from flawlight.io.outputs import OutputFolder
from flawlight.results.folder import ISSUED, RECORD, REPORT, REVISIONS, SUMMARY, ResultFolder
from flawlight.results.seal import SEAL

EVIDENCE, PICTURES, ZONES = "images.json", "pictures.zip", "zones.json"
SCORES, REGIONS = "scores.csv", "regions.csv"

_NAMES = (EVIDENCE, PICTURES, RECORD, REVISIONS, ISSUED, SEAL, SCORES, REGIONS, REPORT, SUMMARY)


def lot_folder(path: str | os.PathLike[str], force: bool = False) -> OutputFolder:
    """Return the folder for a lot, which can be checked before the scoring is done."""
    return ResultFolder(Path(path), "images", _NAMES, force)


def is_lot(path: object) -> bool:
    """Return whether something is the path of a folder that `images score` wrote."""
    names = ".flawlight-images", EVIDENCE
    return isinstance(path, str | os.PathLike) and any(os.path.lexists(Path(path, one)) for one in names)
