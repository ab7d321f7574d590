"""Notice what a camera or a scanner writes into a folder, once it has stopped changing."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from natsort import natsorted

from flawlight.errors import InputError

_Stamp = tuple[int, int, int]


@dataclass(frozen=True)
class Arrival:
    """A photograph or a scan, as its files were at one time.

    Attributes:
        path: What it is opened by.
        stamp: The latest time of change among its files, their size, and their number.
        seen: When it was first seen with that stamp, by `time.monotonic`.
        stall: The longest time for which it has stood still before, and then changed again.
    """

    path: Path
    stamp: _Stamp
    seen: float
    stall: float = 0.0

    def unchanged(self) -> bool:
        """Return whether a single file is still there, and as it was."""
        return _stamp([self.path]) == self.stamp


@dataclass
class Arrivals:
    """What lies in a folder and has yet to be dealt with.

    Attributes:
        folder: The folder.
        listing: Gives the files of each thing in a folder, by the path that it is opened by.
        changed: When a new or changed thing was last seen, by `time.monotonic`.
    """

    folder: Path
    listing: Callable[[Path], Mapping[Path, Sequence[Path]]]
    changed: float = field(default_factory=time.monotonic)
    _present: dict[Path, Arrival] = field(default_factory=dict)
    _done: set[Arrival] = field(default_factory=set)

    def __post_init__(self) -> None:
        if not self.folder.is_dir():
            raise InputError(f"{self.folder}: is not a folder; give the one that the files will appear in")

    def look(self) -> list[Arrival]:
        """Return the things that are not done and are as they were at the last look, oldest first.

        Raises:
            InputError: If the folder has gone, as when a network share is lost.
        """
        if not self.folder.is_dir():
            raise InputError(f"{self.folder}: the folder has gone, so it can no longer be watched")
        before, self._present, ready = self._present, {}, []
        for path, files in self.listing(self.folder).items():
            known, stamp = before.get(path), _stamp(files)
            if known and known.stamp == stamp:
                self._present[path] = known
                ready += [] if known in self._done else [known]
            elif stamp:
                self.changed = time.monotonic()
                stall = (
                    max(known.stall, self.changed - known.seen) if known and known not in self._done else 0
                )
                self._present[path] = Arrival(path, stamp, self.changed, stall)
        self._done.intersection_update(self._present.values())
        return natsorted(ready, key=lambda arrival: (arrival.stamp[0], str(arrival.path)))

    def finish(self, arrival: Arrival) -> None:
        """Give this `arrival` no more, unless it is written again."""
        self._done.add(arrival)

    @property
    def waiting(self) -> list[Arrival]:
        """All that has been seen, and is not yet done."""
        return [one for one in self._present.values() if one not in self._done]


def _stamp(files: Iterable[Path]) -> _Stamp | None:
    with suppress(OSError, ValueError):  # it was moved away meanwhile
        statuses = [file.stat() for file in files]
        return max(one.st_mtime_ns for one in statuses), sum(one.st_size for one in statuses), len(statuses)
    return None
