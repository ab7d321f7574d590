"""Notice photographs as a camera writes them into a folder."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from natsort import natsorted

from flawlight.errors import InputError
from flawlight.io.photos.roles import is_photo, role_of

_Stamp = tuple[int, int]


@dataclass(frozen=True)
class Arrival:
    """A file that has stopped changing.

    Attributes:
        path: The file.
        stamp: Its time of change and its size.
        seen: When it was first seen with that stamp, by `time.monotonic`.
    """

    path: Path
    stamp: _Stamp
    seen: float

    def unchanged(self) -> bool:
        """Return whether the file is still there, and as it was."""
        return _stamp(self.path) == self.stamp


@dataclass
class Arrivals:
    """The photographs in a folder, at any depth, that have yet to be dealt with.

    Hidden files are passed over, as are folders of masks and of training images.

    Attributes:
        folder: The folder.
        changed: When a new or changed file was last seen, by `time.monotonic`.
    """

    folder: Path
    changed: float = field(default_factory=time.monotonic)
    _present: dict[Path, Arrival] = field(default_factory=dict)
    _done: set[Arrival] = field(default_factory=set)

    def __post_init__(self) -> None:
        if not self.folder.is_dir():
            raise InputError(f"{self.folder}: is not a folder; give the one that the images will appear in")

    def look(self) -> list[Arrival]:
        """Return the files that are not done and are as they were at the last look, oldest first.

        Raises:
            InputError: If the folder has gone, as when a network share is lost.
        """
        if not self.folder.is_dir():
            raise InputError(f"{self.folder}: the folder has gone, so no more images can be scored")
        before, self._present, ready = self._present, {}, []
        for path, stamp in self._stamps().items():
            if (known := before.get(path)) and known.stamp == stamp:
                self._present[path] = known
                ready += [] if known in self._done else [known]
            else:
                self.changed = time.monotonic()
                self._present[path] = Arrival(path, stamp, self.changed)
        return natsorted(ready, key=lambda arrival: (arrival.stamp[0], str(arrival.path)))

    def finish(self, arrival: Arrival) -> None:
        """Give this file no more, unless it is written again."""
        self._done.add(arrival)

    @property
    def waiting(self) -> bool:
        """Whether any file that has been seen is not yet done."""
        return not self._done.issuperset(self._present.values())

    def _stamps(self) -> dict[Path, _Stamp]:
        found = {}
        for above, folders, names in os.walk(self.folder):
            folders[:] = [
                name for name in folders if name[0] != "." and role_of(name) not in ("masks", "train")
            ]
            for path in filter(is_photo, (Path(above, name) for name in names)):
                if stamp := _stamp(path):
                    found[path] = stamp
        return found


def _stamp(path: Path) -> _Stamp | None:
    with suppress(OSError):  # it was moved away meanwhile
        status = path.stat()
        return status.st_mtime_ns, status.st_size
    return None
