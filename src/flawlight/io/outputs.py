"""Write results whole or not at all, and never destroy a file that Flawlight did not write."""

import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from flawlight.errors import InputError, OutputExistsError
from flawlight.io.locking import check_writable, locked, writing
from flawlight.io.swapping import is_within, settle, swap

__all__ = ["Inputs", "OutputFolder", "check_writable", "locked", "own_path", "write_file", "writing"]

Inputs = Iterable[str | os.PathLike[str] | None]

_PARTIAL = ".flawlight-partial-"


@dataclass(frozen=True)
class OutputFolder:
    """A folder for one kind of result. A hidden manifest in it lists each file that was written.

    Each method locks the folder while it runs. To keep it for a whole run, wrap the run in `locked(path)`.
    """

    path: Path
    kind: str
    names: tuple[str, ...]
    """What the result holds. The last name arrives last and leaves first, so it marks a whole result."""
    force: bool = False
    optional: tuple[str, ...] = ()
    """What an earlier result of this kind may also hold."""

    def check(self, inputs: Inputs = ()) -> None:
        """Undo what a killed run left half done, and refuse now what would be refused after the work.

        Args:
            inputs: The files and folders that the run reads, none of which may be replaced.

        Raises:
            InputError: If a result is there and may not be replaced, or an input or another's file is in the
                way.
        """
        with self.settled():
            ours = self._ours()
            self._check_inputs(inputs, ours)
            if Path(self.names[-1]) in ours and not self.force:
                raise OutputExistsError(f"{self.path}: already holds a result; choose another folder")
            for name in set(self.names).difference(file.parts[0] for file in ours):
                if _holds_anything(entry := self.path / name):
                    raise InputError(f"{entry}: is in the way and is not Flawlight's; choose another folder")

    @contextmanager
    def settled(self, patience: float = 0) -> Iterator[None]:
        """Lock the folder, and undo what a killed run left half done."""
        with locked(self.path, patience), writing(self.path):
            for abandoned in self.path.glob(f"{_PARTIAL}*/"):
                settle(abandoned)
            yield

    @contextmanager
    def writing(self, inputs: Inputs = (), leaving: Iterable[str] = ()) -> Iterator[Path]:
        """Give a staging folder, and swap its files for the earlier result's once all are written.

        Args:
            inputs: As for `check`.
            leaving: Further files that go with the earlier result.

        Raises:
            InputError: If `check` refuses the `inputs` or the folder, or the files cannot be written.
        """
        with self._staging() as staging:
            self.check(inputs)
            staging.mkdir(parents=True)
            yield staging
            old, new = self._ours() | set(map(Path, leaving)), files_in(staging)
            for file in new - old:
                if os.path.lexists(self.path / file):
                    raise InputError(f"{self.path / file}: is in the way and is not Flawlight's; move it")
            self._swap(staging, old, new)

    @contextmanager
    def amending(self, leaving: Iterable[str] = ()) -> Iterator[Path]:
        """Give a staging folder, whose files join the result and replace those of the same names.

        They are flushed to the disk first, since they may hold what no run could make again.

        Args:
            leaving: Files that are taken out of the result in the same swap.
        """
        with self._staging() as staging:
            staging.mkdir(parents=True)
            yield staging
            new, gone = files_in(staging), set(map(Path, leaving))
            old = {file for file in new | gone if own_path(self.path, file).is_file()}
            self._swap(staging, old, {*map(Path, self._listed())} - gone | new, is_flushed=True)

    @contextmanager
    def _staging(self) -> Iterator[Path]:
        with self.settled():
            partial = self.path / _temporary_name()
            try:
                yield partial / "new"
            finally:
                settle(partial)

    @property
    def _manifest(self) -> Path:
        return Path(f".flawlight-{self.kind}")

    def _listed(self) -> set[str]:
        manifest = own_path(self.path, self._manifest)
        text = manifest.read_text(encoding="utf-8", errors="replace") if manifest.is_file() else ""
        return set(text.splitlines())

    def _ours(self) -> set[Path]:
        """Return the earlier result's files, relative to the folder."""
        if not (listed := self._listed()):
            return set()
        entries = [self.path / name for name in self.names + self.optional]
        present = entries + [file for entry in entries if not entry.is_symlink() for file in entry.rglob("*")]
        files = (file.relative_to(self.path) for file in present if file.is_file())
        return {file for file in files if file.as_posix() in listed}

    def _check_inputs(self, inputs: Inputs, ours: set[Path]) -> None:
        root = self.path.resolve()
        replaced = {root / part for file in ours for part in (file, *file.parents[:-1])}
        for given in inputs if ours else ():
            # Unlike Path.exists, this gives False for a name that cannot be a path.
            if given and os.path.exists(given) and Path(given).resolve() in replaced:  # noqa: PTH110
                raise InputError(
                    f"{given}: is an input of this run, and is part of the result in {self.path} that "
                    "the run would replace; choose another folder, or copy the input out of this one"
                )

    def _list(self, staging: Path, listed: set[Path]) -> None:
        """Stage the manifest of a result that will have the `listed` files."""
        listing = "".join(f"{file.as_posix()}\n" for file in sorted(listed))
        (staging / self._manifest).write_text(listing, encoding="utf-8")

    def _swap(self, staging: Path, old: set[Path], listed: set[Path], is_flushed: bool = False) -> None:
        """Swap the `old` files for those in `staging`, and the manifest for one of the `listed` files."""
        self._list(staging, listed)
        new, last = sorted(files_in(staging)), Path(self.names[-1])
        old = old | {file for file in new if (self.path / file).is_file()}
        for file in new if is_flushed else ():
            with (staging / file).open("ab") as staged:
                os.fsync(staged.fileno())
        swap(
            staging,
            leaving=sorted(old, key=lambda file: file != last),
            arriving=sorted(new, key=lambda file: file == last),
        )


def own_path(folder: Path, name: Path | str) -> Path:
    """Return the path of a file in a folder.

    Raises:
        InputError: If a link leads it out of the folder.
    """
    if not is_within(folder, name):
        raise InputError(f"{folder / name}: is a link out of the result's folder; copy the file itself there")
    return folder / name


def files_in(folder: Path) -> set[Path]:
    """Return every file in a `folder` and its subfolders, relative to it."""
    return {file.relative_to(folder) for file in folder.rglob("*") if file.is_file()}


def write_file(path: Path, content: bytes) -> None:
    """Write one file, which appears whole or not at all."""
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


def _holds_anything(entry: Path) -> bool:
    """Return whether there is more at a path than empty folders."""
    if entry.is_dir() and not entry.is_symlink():
        return any(map(_holds_anything, entry.iterdir()))
    return os.path.lexists(entry)


def _temporary_name() -> str:
    return f"{_PARTIAL}{uuid.uuid4().hex[:12]}"
