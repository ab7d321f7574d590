"""The PDFs that a result has issued: their register, and the signed ones that its folder keeps."""

import hashlib
import json
from pathlib import Path

from flawlight.errors import InputError
from flawlight.io.failures import expecting
from flawlight.io.outputs import OutputFolder
from flawlight.results.folder import ISSUED, SUPERSEDED, read_file

_VERSION = 1
_SIGNED = "signed-revision-{}.pdf"


def register(place: OutputFolder, revision: int, pdf: bytes, keep: bool) -> None:
    """Note the checksum of a `pdf` of a `revision`, and `keep` it in the result's `place` if asked."""
    folder = place.path
    earlier = read_file(folder, ISSUED) if (folder / ISSUED).exists() else b""
    entry = {"format_version": _VERSION, "revision": revision, "sha256": hashlib.sha256(pdf).hexdigest()}
    with place.amending() as staging:
        (staging / ISSUED).write_bytes(earlier + f"{json.dumps(entry)}\n".encode())
        if keep:
            (staging / _SIGNED.format(revision)).write_bytes(pdf)


def issued_at(folder: Path, pdf: bytes) -> int | None:
    """Return the revision at which the result in `folder` issued just this `pdf`, if it did.

    Release 0.3.0 had no register, so of its PDFs only the signed ones that the folder keeps are known.

    Raises:
        InputError: If the register is damaged, or is from a newer Flawlight.
    """
    checksum = hashlib.sha256(pdf).hexdigest()
    with expecting(folder / ISSUED, "it"):
        lines = read_file(folder, ISSUED).splitlines() if (folder / ISSUED).exists() else []
        for entry in map(json.loads, lines):
            if entry["format_version"] > _VERSION:
                raise InputError(f"{folder / ISSUED}: was written by a newer Flawlight; upgrade Flawlight")
            if entry["sha256"] == checksum:
                return int(entry["revision"])
    return next((at for name, at in signed_pdfs(folder).items() if read_file(folder, name) == pdf), None)


def signed_pdfs(folder: Path) -> dict[str, int]:
    """Return the name and the revision of each signed PDF in `folder` that has not been set aside."""
    revisions = {file.name: file.stem.rpartition("-")[2] for file in folder.glob(_SIGNED.format("*"))}
    return {name: int(revision) for name, revision in sorted(revisions.items()) if revision.isdecimal()}


def set_aside(folder: Path, names: list[str], staging: Path) -> None:
    """Stage the signed PDFs of these `names` for the subfolder of those that no longer hold."""
    for name in names:
        pdf = read_file(folder, name)
        place = Path(SUPERSEDED, f"{Path(name).stem}-{hashlib.sha256(pdf).hexdigest()[:8]}.pdf")
        if not (folder / place).exists():
            (staging / SUPERSEDED).mkdir(exist_ok=True)
            (staging / place).write_bytes(pdf)
