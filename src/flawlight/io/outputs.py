"""Write results whole or not at all, and never destroy a file that Flawlight did not write."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from flawlight.errors import InputError

_PARTIAL = ".flawlight-partial-"


@dataclass(frozen=True)
class OutputFolder:
    """A folder for one kind of result. A hidden manifest in it lists each file that was written."""

    path: Path
    kind: str
    names: tuple[str, ...]
    """What the result holds. The last name arrives last and leaves first, so it marks a whole result."""
    force: bool = False
    optional: tuple[str, ...] = ()
    """What an earlier result of this kind may also hold."""

    @property
    def _manifest(self) -> Path:
        return self.path / f".flawlight-{self.kind}"

    def check(self) -> None:
        """Refuse now what would be refused after the work is done."""
        check_writable(self.path)
        ours = self._ours()
        if self.path / self.names[-1] in ours and not self.force:
            raise InputError(f"{self.path}: already holds a result; choose another folder or use --force")
        for name in self.names:
            entry = self.path / name
            if os.path.lexists(entry) and not any(file == entry or entry in file.parents for file in ours):
                raise InputError(f"{entry}: is in the way and is not Flawlight's; choose another folder")

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Give a staging folder, and move its files into place once all are written."""
        self.check()
        for abandoned in self.path.glob(f"{_PARTIAL}*"):  # by a run that was killed
            shutil.rmtree(abandoned, ignore_errors=True)
        staging = (self.path if self.path.exists() else self.path.parent) / _temporary_name()
        with writing(self.path):
            staging.mkdir(parents=True)
            try:
                yield staging
                files = sorted(file.relative_to(staging) for file in staging.rglob("*") if file.is_file())
                listing = "".join(f"{file.as_posix()}\n" for file in files)
                (staging / self._manifest.name).write_text(listing, encoding="utf-8")
                if self.path.exists():
                    self._replace(staging, files)
                else:
                    staging.rename(self.path)
            finally:
                shutil.rmtree(staging, ignore_errors=True)

    def _ours(self) -> set[Path]:
        if not self._manifest.is_file():
            return set()
        listed = set(self._manifest.read_text(encoding="utf-8", errors="replace").splitlines())
        entries = [self.path / name for name in self.names + self.optional]
        present = entries + [file for entry in entries if not entry.is_symlink() for file in entry.rglob("*")]
        return {
            file for file in present if file.is_file() and file.relative_to(self.path).as_posix() in listed
        }

    def _replace(self, staging: Path, files: list[Path]) -> None:
        self.check()
        old, last = self._ours(), self.names[-1]
        for file in files:
            if os.path.lexists(self.path / file) and self.path / file not in old:
                raise InputError(f"{self.path / file}: is in the way and is not Flawlight's; move it")
        for file in sorted(old, key=lambda file: file != self.path / last):
            file.unlink()
        for folder in sorted({parent for file in old for parent in file.parents}, reverse=True):
            if self.path in folder.parents:
                with suppress(OSError):  # it also holds something of the user's
                    folder.rmdir()
        (staging / self._manifest.name).replace(self._manifest)
        for file in sorted(files, key=lambda file: file.name == last):
            (self.path / file).parent.mkdir(parents=True, exist_ok=True)
            (staging / file).replace(self.path / file)


def write_file(path: Path, content: bytes) -> None:
    temporary = path.with_name(_temporary_name())
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with temporary.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)


def check_writable(folder: Path) -> None:
    with writing(folder):
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"{nearest}: is a file, not a folder")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest}: permission to write there was denied")


def _temporary_name() -> str:
    return f"{_PARTIAL}{uuid.uuid4().hex[:12]}"


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({error.strerror or error})") from error
