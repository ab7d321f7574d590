"""The record of decisions: a line of JSON for each revision after the first, which is only ever added to.

Each line holds the checksum of the one before it, and the first holds that of the detector's output. So a
line that was changed or taken out, and a record from another result, are both noticed.
"""

import codecs
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from flawlight.errors import InputError
from flawlight.io.failures import expecting
from flawlight.io.outputs import own_path, writing
from flawlight.results.folder import RECORD, read_file
from flawlight.volumes.verdicts.decisions import Decision

_VERSION = 1


@dataclass(frozen=True)
class Record:
    """The record as it was on the disk when it was read."""

    entries: tuple[Decision, ...]
    checksum: str
    """That of the last line, for the next one to hold."""
    content: bytes
    """The file, without a last line that a crash has torn."""

    @staticmethod
    def read(folder: Path, checksum: str) -> "Record":
        """Read the record of the result whose detector's output has this checksum.

        Raises:
            InputError: If the record is damaged, has been changed, or is from a newer Flawlight.
        """
        content = read_file(folder, RECORD) if os.path.lexists(folder / RECORD) else b""
        if _is_torn(tail := content.rpartition(b"\n")[2]):
            content = content.removesuffix(tail)
        entries: list[Decision] = []
        for line in filter(None, map(bytes.strip, content.removeprefix(codecs.BOM_UTF8).splitlines())):
            revision = len(entries) + 2
            with expecting(folder / RECORD, f"revision {revision}"):
                values = json.loads(line)
                if values.pop("format_version") > _VERSION:
                    raise InputError(f"{folder}: was reviewed with a newer Flawlight; upgrade Flawlight")
                if values.pop("follows") != checksum or values["revision"] != revision:
                    raise InputError(
                        f"{folder / RECORD}: revision {revision} does not follow from what is before it, so "
                        "the record has been changed or belongs to another result; restore it from a copy"
                    )
                entries.append(Decision(**values))
            checksum = hashlib.sha256(line).hexdigest()
        return Record(tuple(entries), checksum, content)

    @contextmanager
    def adding(self, folder: Path, entry: Decision) -> Iterator[None]:
        """Put an entry on the disk, and take it back if what is done next is refused. Hold the lock first."""
        values = {"format_version": _VERSION, **entry.model_dump(mode="json", exclude_defaults=True)}
        line = json.dumps(values | {"follows": self.checksum}) + "\n"
        start = b"\n" if self.content[-1:] not in (b"", b"\n") else b""
        path = own_path(folder, RECORD)
        with writing(path), path.open("ab", buffering=0) as file:
            file.truncate(len(self.content))
            try:
                with writing(path):
                    file.write(start + line.encode())
                    os.fsync(file.fileno())
                yield
            except InputError:
                file.truncate(len(self.content))
                raise


def _is_torn(line: bytes) -> bool:
    try:
        json.loads(line)
    except ValueError:
        return True
    return False
