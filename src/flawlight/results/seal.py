"""A result's seal: the SHA-256 of each of its files, in the form that `sha256sum --check` reads."""

import hashlib
import os
import re
import time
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
_SETTLED = 3  # seconds: a disk's clock may not tell two changes of a file apart that are closer than this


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
        facts = path.stat()
        is_fresh = time.time() - max(facts.st_mtime, facts.st_ctime) < _SETTLED
        checksum = _remembered.__wrapped__ if is_fresh else _remembered
        return checksum(path.absolute(), facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns)


@lru_cache(1 << 16)
def _remembered(path: Path, *_: int) -> str:
    """Each decision checks all of its result, so a file is read again only if its size or times differ."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
