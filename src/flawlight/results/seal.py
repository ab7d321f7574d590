"""A result's seal: the SHA-256 of each of its files, in the form that `sha256sum --check` reads."""

import hashlib
import os
import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from flawlight.errors import InputError
from flawlight.io.failures import reading
from flawlight.io.outputs import own_path

SEAL = "flawlight.sha256"

_VERSION = 1
_FIRST = "# Flawlight's checksums, format {}, kept since revision {}\n"
_LAST = "# The lines above: {}\n"
_LARGE = 1 << 20  # bytes, from which a file is not read again while its size and times stay the same


@dataclass(frozen=True)
class Seal:
    """What a result's files held when Flawlight wrote them."""

    sums: dict[str, str]
    """The checksum of each file, by its path within the result."""
    since: int = 1
    """The first revision that was sealed as it was written. It is later in a result of an earlier release."""

    @staticmethod
    def read(folder: Path) -> "Seal | None":
        """Return the seal of the result in `folder`, if it has one.

        Raises:
            InputError: If the seal has been changed, or is from a newer Flawlight.
        """
        if not os.path.lexists(path := own_path(folder, SEAL)):
            return None
        with reading(path, "it"):
            content = path.read_bytes()
        text = content.decode(errors="replace")
        if first := re.match(_FIRST.format(r"(\d{1,9})", r"(\d{1,9})"), text):
            if int(first[1]) > _VERSION:
                raise InputError(f"{path}: was written by a newer Flawlight; upgrade Flawlight")
            sums = {name: value for value, name in re.findall(r"(?m)^([0-9a-f]{64})  (.+)$", text)}
            if (seal := Seal(sums, int(first[2]))).content() == content:
                return seal
        raise InputError(f"{path}: has been changed since Flawlight wrote it; restore it from a copy")

    def content(self) -> bytes:
        """Return the file. Its last line is the checksum of the others."""
        lines = (f"{value}  {name}\n" for name, value in sorted(self.sums.items()))
        body = "".join([_FIRST.format(_VERSION, self.since), *lines]).encode()
        return body + _LAST.format(hashlib.sha256(body).hexdigest()).encode()


def file_checksum(path: Path) -> str:
    """Return the SHA-256 of the file at `path`, as `sha256sum` gives it.

    Raises:
        InputError: If the file cannot be read.
    """
    with reading(path, "it"):
        if (facts := path.stat()).st_size < _LARGE:
            return hashlib.sha256(path.read_bytes()).hexdigest()
        return _large_checksum(path, facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns)


@lru_cache(4096)
def _large_checksum(path: Path, *_: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
