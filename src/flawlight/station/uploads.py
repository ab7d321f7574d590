"""Files that the page sends piece by piece, and that are moved into place once they are whole."""

import filecmp
import re
import shutil
from pathlib import Path, PurePosixPath

from flawlight.errors import InputError
from flawlight.io.locking import writing

_FOLDER = ".flawlight-uploads"
_ID = re.compile(r"[0-9a-f-]{8,40}")
_UNFIT = re.compile(r'[<>:"/\\|?*\x00-\x1f]|^\.|[. ]$|^$|^(con|prn|aux|nul|com\d|lpt\d)(\.|$)', re.IGNORECASE)
_LONGEST = 200  # bytes in a name, which leaves room for what is added to a result's


def checked_name(name: str) -> str:
    """Return a `name` once it is seen that every system can give it to a file.

    Raises:
        InputError: If it cannot be one.
    """
    if _UNFIT.search(name) or not name.isprintable() or len(name.encode()) > _LONGEST:
        raise InputError(
            f'“{name[:80]}” cannot be a name here. Keep it short, leave out < > : " / \\ | ? *, and put '
            "no dot at its start or its end"
        )
    return name


class Uploads:
    """The uploads that are on their way into a station's `folder`. Those of an earlier start are dropped."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder / _FOLDER
        self.clear()

    def clear(self) -> None:
        """Drop whatever has not been moved into place."""
        shutil.rmtree(self.folder, ignore_errors=True)

    def path(self, upload: str) -> Path:
        """Return the folder of the `upload` with this id."""
        if not _ID.fullmatch(upload):
            raise InputError("there is no such upload")
        return self.folder / upload

    def add(self, upload: str, name: str, offset: int, content: bytes) -> None:
        """Add some `content` at an `offset` to the file of this `name`, which may lie in a folder.

        Raises:
            InputError: If the name cannot be used, a piece is missing, or the disk is full.
        """
        path = self.path(upload).joinpath(*map(checked_name, PurePosixPath(name).parts or [""]))
        with writing(Path(name)):
            if offset != (path.stat().st_size if path.exists() else 0):
                raise InputError(f"{name}: a piece of it was lost on the way; send it again")
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab") as file:
                file.write(content)

    def move(self, upload: str, target: Path) -> Path:
        """Move the files of an `upload` into a `target` folder, and return where they then lie.

        If a name is taken there, they all go into a numbered folder, so that a header stays with its voxels.
        Files that are all there already, byte for byte, are dropped.
        """
        source, place = self.path(upload), target
        with writing(target):
            entries, number = list(source.iterdir()), 1
            while any((place / one.name).exists() for one in entries):
                if _are_copies(source, place):
                    shutil.rmtree(source)
                    return place
                place = target / f"again {(number := number + 1)}"
            place.mkdir(parents=True, exist_ok=True)
            for entry in entries:
                shutil.move(entry, place)
            source.rmdir()
        return place


def _are_copies(source: Path, place: Path) -> bool:
    names = [file.relative_to(source) for file in source.rglob("*") if file.is_file()]
    return len(filecmp.cmpfiles(source, place, names, shallow=False)[0]) == len(names)
