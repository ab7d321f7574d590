"""The record of decisions: a line of JSON for each revision after the first, which is only ever added to.

Each line holds the checksum of the one before it, and the first holds that of the detector's output. So a
line that was changed or taken out, and a record from another result, are both noticed. The result's seal
covers the last line.
"""

import codecs
import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from flawlight.errors import InputError
from flawlight.io.failures import expecting
from flawlight.results.folder import RECORD, read_file, steadily
from flawlight.results.integrity import seal_of
from flawlight.volumes.verdicts.decisions import RECORD_VERSION, Decision


class Evidence(Protocol):
    """The detector's output, at which a record's chain begins."""

    @property
    def checksum(self) -> str:
        """Its SHA-256."""

    @property
    def rules(self) -> dict[str, Any] | None:
        """Those that it was first judged by."""


@dataclass(frozen=True)
class Record:
    """The record as it was on the disk when it was read."""

    entries: tuple[Decision, ...]
    checksums: tuple[str, ...]
    """One for each revision: that of the detector's output, and then that of each line."""
    content: bytes
    """The file, without a last line that a crash of release 0.3.0 has torn."""

    @staticmethod
    def read(folder: Path, evidence: Evidence) -> "Record":
        """Read the record in `folder`, of the result that has this `evidence`.

        Raises:
            InputError: If the record is damaged, has been changed, or is from a newer Flawlight.
        """
        content = steadily(folder, lambda: _sealed_content(folder))
        if _is_torn(tail := content.rpartition(b"\n")[2]):
            content = content.removesuffix(tail)
        entries: list[Decision] = []
        checksums, rules = [evidence.checksum], evidence.rules
        for line in filter(None, map(bytes.strip, content.removeprefix(codecs.BOM_UTF8).splitlines())):
            revision = len(entries) + 2
            with expecting(folder / RECORD, f"revision {revision}"):
                values = json.loads(line)
                if values["format_version"] > RECORD_VERSION:
                    raise InputError(f"{folder}: was reviewed with a newer Flawlight; upgrade Flawlight")
                if values.pop("follows") != checksums[-1] or values["revision"] != revision:
                    raise InputError(
                        f"{folder / RECORD}: revision {revision} does not follow from what is before it, so "
                        "the record has been changed or belongs to another result; restore it from a copy"
                    )
                if values["format_version"] == 1 and "rules" in values:
                    values |= {
                        "earlier_rules": rules,
                        "earlier_verdict": entries[-1].verdict if entries else None,
                    }
                entries.append(Decision(**values))
            checksums.append(hashlib.sha256(line).hexdigest())
            rules = entries[-1].rules or rules
        return Record(tuple(entries), tuple(checksums), content)

    def followed_by(self, entry: Decision) -> bytes:
        """Return the file with one more `entry`."""
        values = entry.model_dump(mode="json", exclude_defaults=True) | {"follows": self.checksums[-1]}
        start = b"\n" if self.content[-1:] not in (b"", b"\n") else b""
        return self.content + start + f"{json.dumps(values)}\n".encode()


def _sealed_content(folder: Path) -> bytes:
    content = read_file(folder, RECORD) if os.path.lexists(folder / RECORD) else b""
    if (seal := seal_of(folder)) and seal.sums.get(RECORD) != (
        hashlib.sha256(content).hexdigest() if content else None
    ):
        raise InputError(
            f"{folder / RECORD}: has been changed since Flawlight wrote it; restore it from a copy"
        )
    return content


def _is_torn(line: bytes) -> bool:
    try:
        json.loads(line)
    except ValueError:
        return True
    return False
