"""Swap some of a folder's files for others, in a way that can be undone until the last one has arrived.

All that a swap needs is in one hidden subfolder: the new files, the old ones once they have left, and a
journal of the renames. The journal is written before the first rename, so a later run can read it after a
kill. Undoing only renames, and so needs no room on the disk.
"""

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path

from flawlight.io.locking import writing

_JOURNAL = "journal.json"


def swap(staging: Path, leaving: list[Path], arriving: list[Path]) -> None:
    """Move files out of a folder, and then others in. Call `settle` afterwards, whatever happens.

    Args:
        staging: Holds the new files. Its parent is the hidden subfolder.
        leaving: The old files in order, relative to the folder.
        arriving: The new files in order, relative to `staging`.
    """
    hidden, folder = staging.parent, staging.parent.parent
    renames = [(file, Path(hidden.name, f"old-{number}")) for number, file in enumerate(leaving)]
    renames += [(staging.relative_to(folder) / file, file) for file in arriving]
    draft = hidden / "draft.json"
    draft.write_text(json.dumps(renames, default=Path.as_posix), encoding="utf-8")
    draft.rename(hidden / _JOURNAL)
    for parent in {file.parent for file in arriving}:
        (folder / parent).mkdir(parents=True, exist_ok=True)
    for file, (source, target) in zip(leaving + arriving, renames, strict=True):
        with writing(folder / file):
            (folder / source).rename(folder / target)


def is_within(folder: Path, name: Path | str) -> bool:
    """Return whether a name stays in a folder, once its links have been followed."""
    return Path(os.path.realpath(folder / name)).is_relative_to(os.path.realpath(folder))


def settle(hidden: Path) -> None:
    """Undo a swap unless it was finished, and then remove its hidden subfolder. This may be repeated."""
    folder, journal = hidden.parent, hidden / _JOURNAL
    if hidden.is_symlink() or journal.is_symlink():
        return
    if journal.is_file():
        renames = [(Path(source), Path(target)) for source, target in json.loads(journal.read_bytes())]
        files = [file for pair in renames for file in pair]
        are_within = all(is_within(folder, parent) for parent in {file.parent for file in files})
        if not are_within or any(file.name == ".." for file in files):
            return  # Flawlight writes no journal that leads out of its folder
        unfinished = os.path.lexists(folder / renames[-1][0])
        for source, target in reversed(renames) if unfinished else ():
            if os.path.lexists(folder / target) and not os.path.lexists(folder / source):
                with writing(folder / target):
                    (folder / target).rename(folder / source)
        for parent in sorted({parent for file in files for parent in file.parents[:-1]}, reverse=True):
            with suppress(OSError):  # it is not empty
                (folder / parent).rmdir()
        journal.unlink()  # before the new files go, or they would seem to have arrived
    shutil.rmtree(hidden, ignore_errors=True)
