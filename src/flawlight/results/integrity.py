"""Whether a result's files are as Flawlight wrote them, and say what its evidence and its record come to."""

import io
import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from flawlight.errors import InputError
from flawlight.io.failures import expecting
from flawlight.io.outputs import own_path
from flawlight.results.folder import (
    EXPORTED,
    INDICATIONS,
    MANIFEST,
    RECORD,
    REPORT,
    SUMMARY,
    TABLE,
    read_file,
    read_summary,
    steadily,
)
from flawlight.results.seal import SEAL, Seal, file_checksum
from flawlight.results.tables import FURTHER_TABLES

if TYPE_CHECKING:
    from flawlight.results.result import Result

REDRAWN = (TABLE, INDICATIONS, *FURTHER_TABLES, REPORT, MANIFEST)
"""The files that can be written again from the others."""

SEALED_SINCE = 4  # the format from which every result has a seal
_RESTORE = "restore it from a copy"


def seal_of(folder: Path) -> Seal | None:
    """Return the seal of the result in `folder`. One that an earlier release wrote last has none.

    Raises:
        InputError: If the seal has been changed or removed.
    """
    if seal := Seal.read(folder):
        return seal
    version = read_summary(folder)["format_version"]  # which first undoes a swap that was killed
    is_listed = (folder / MANIFEST).is_file() and SEAL.encode() in read_file(folder, MANIFEST)
    if not (seal := Seal.read(folder)) and (is_listed or version >= SEALED_SINCE):
        raise InputError(f"{folder / SEAL}: is missing; {_RESTORE}")
    return seal


def altered(folder: Path, seal: Seal, names: Iterable[str]) -> list[str]:
    """Return a sentence for each file in `folder`, of those `names`, that is not as its `seal` has it."""
    problems = []
    for name in names:
        path = own_path(folder, name)
        if (file_checksum(path) if path.is_file() else None) != seal.sums.get(name):
            problem = "has been changed since Flawlight wrote it" if path.exists() else "is missing"
            problem = problem if name in seal.sums else "was not written by Flawlight"
            problems.append(f"{path}: {problem}; {_remedy(name) if name in seal.sums else 'move it away'}")
    return problems


def _remedy(name: str) -> str:
    again = ", or run flawlight report with it out of the way, which writes it again"
    return _RESTORE + again * (name in REDRAWN) + ", or move it out of the result" * name.endswith(".pdf")


def check_files(folder: Path, names: Iterable[str] | None = None) -> None:
    """Check a result's files against its seal, if it has one.

    Args:
        folder: The result's.
        names: The files to check. By default that is all but the exports, and but any PDF or any of
            `REDRAWN` that has been taken away, since no verdict rests on those.

    Raises:
        InputError: If one has been changed, added or removed.
    """

    def check() -> None:
        if seal := seal_of(folder):
            is_spare = {name for name in seal.sums if name in REDRAWN or name.endswith(".pdf")}
            needed = {RECORD, *seal.sums} - {*EXPORTED, *(n for n in is_spare if not (folder / n).exists())}
            for problem in altered(folder, seal, names or sorted(needed)):
                raise InputError(problem)

    steadily(folder, check)


def check_agreement(folder: Path, result: "Result") -> None:
    """Check that the summary and the table in `folder` repeat the `result` that was loaded from it.

    That is all that shows a change in a result with no seal. Only what every release gives alike is compared.

    Raises:
        InputError: If they do not.
    """
    stored, made = read_summary(folder), json.loads(json.dumps(result.summary))
    with expecting(folder / SUMMARY, "it"):
        keys = ("revision", "decisions", "signatures", "rules_as_given", "part", "defects", "scan_sha256")
        differing = [key for key in keys if key in stored and _facts(stored[key]) != _facts(made[key])]
    if result.record and result.record[-1].verdict != stored.get("verdict"):
        differing.append("verdict")
    if differing:
        raise InputError(
            f"{folder / SUMMARY}: differs in its {' and '.join(differing)} from {RECORD} and the evidence, "
            "so one of them has been changed; restore them from a copy"
        )
    if (folder / TABLE).exists():
        content, rows = read_file(folder, TABLE), None
        with suppress(pl.exceptions.PolarsError):
            table = pl.read_csv(io.BytesIO(content), infer_schema=False)
            rows = table.select(pl.col("id").cast(int), "kind").rows()
        if rows != result.defects.select("id", "kind").rows() or not content.endswith(b"\n"):
            raise InputError(f"{folder / TABLE}: does not list the result's defects; {_remedy(TABLE)}")


def _facts(value: Any) -> Any:
    """Return a value of the summary without the wording of its decisions."""
    return [entry | {"description": ""} for entry in value] if isinstance(value, list) else value


def check_verdict(folder: Path, verdict: str | None) -> None:
    """Check that a `verdict` which has just been made again is the one that is stored in `folder`.

    Raises:
        InputError: If it is not.
    """
    if (stored := read_summary(folder).get("verdict")) != verdict:
        raise InputError(
            f"{folder / SUMMARY}: gives the verdict {stored}, but the evidence and the record give "
            f"{verdict}. It has been changed, or an earlier Flawlight judged otherwise; give the "
            "rules to flawlight judge again"
        )
