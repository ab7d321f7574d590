"""What an inspector's decisions on a lot teach the next fit."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from flawlight.errors import InputError
from flawlight.io.photos.reading import read_photo
from flawlight.io.photos.sets import Item
from flawlight.lots.lot import Lot


def lessons_of(lots: Iterable[Lot]) -> tuple[list[Item], set[int], list[str]]:
    """Return what some reviewed `lots` teach.

    Returns:
        The images that were found sound; the checksums of those and of all that were found flawed, so that a
        copy among the sound images can be left out; and what to warn of.
    """
    passed: dict[int, Item] = {}
    failed, warnings = set(), []
    for lot in lots:
        evidence = lot.evidence
        if not lot.answers:
            warnings.append(f"left out {lot.folder}: no inspector has decided on any of its images")
        for number, entry in lot.answers.items():
            if not (shot := evidence.shots.get(row := number - 1)):
                continue
            if entry.action == "confirm":
                failed.add(shot.checksum)
            elif entry.action == "dismiss":
                path = Path(evidence.base, evidence.calls["path"][row])
                if row in evidence.doubts:
                    warnings.append(f"left out {path}: it would teach the model bad focus or light")
                elif _checksum(path) == shot.checksum:
                    passed[shot.checksum] = Item(str(path), partial(read_photo, path))
                else:
                    warnings.append(f"left out {path}: it has been moved or replaced since it was reviewed")
    return [item for key, item in passed.items() if key not in failed], {*passed, *failed}, warnings


def _checksum(path: Path) -> int | None:
    try:
        return read_photo(path).checksum
    except InputError:
        return None
