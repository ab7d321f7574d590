"""Score photographs as they arrive in a folder."""

import heapq
import math
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from flawlight.errors import InputError
from flawlight.images.model import ImageModel
from flawlight.images.scoring import Scored, score_images
from flawlight.io.arrivals import Arrival, Arrivals
from flawlight.io.photos.reading import Photo
from flawlight.io.photos.roles import is_photo, role_of
from flawlight.io.photos.sets import Item, Listing
from flawlight.progress import silent

Result = TypeVar("Result", bound=Scored)

_PAUSE = 0.1  # seconds between looks at the folder
_GRACE = 5.0  # seconds for which an unreadable file is taken to be half written. A network copy can stall.


def watch_images(model: ImageModel, folder: Path, patience: float | None = None) -> Iterator[Scored]:
    """Score the images that are in a folder, and then each that arrives or is written again.

    Args:
        model: The fitted model.
        folder: Where the images appear, at any depth.
        patience: Stop after this many seconds with no new file. By default the watch never ends.

    Returns:
        A result for each file, once it has stopped changing.

    Raises:
        InputError: If the folder is not there.
    """
    return _results(model, Arrivals(folder, _photographs), math.inf if patience is None else patience)


def keeping_worst_pictures(results: Iterator[Result], most: int) -> Iterator[Result]:
    """Pass results on, and take from them every picture but those of the `most` worst images so far.

    Of equal scores the earlier is kept, as it comes first in the gallery.
    """
    kept: list[tuple[tuple[bool, float], int, int, Result]] = []
    for order, result in enumerate(results):
        for row in result.pictures:
            heapq.heappush(kept, (result.rank(row), -order, -row, result))
        while len(kept) > most:
            *_, negated_row, mildest = heapq.heappop(kept)
            del mildest.pictures[-negated_row]
        yield result


def _photographs(folder: Path) -> dict[Path, list[Path]]:
    """Hidden files are passed over, as are folders of masks and of training images."""
    found: dict[Path, list[Path]] = {}
    for above, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name[0] != "." and role_of(name) not in ("masks", "train")]
        found |= {path: [path] for path in filter(is_photo, (Path(above, name) for name in names))}
    return found


def _results(model: ImageModel, arrivals: Arrivals, patience: float) -> Iterator[Scored]:
    while True:
        looked, ready = time.monotonic(), arrivals.look()
        if not arrivals.waiting and looked - arrivals.changed > patience:
            return
        for arrival in ready:
            scored = score_images(model, _items(arrival, model), silent, keep=True)
            if scored.unreadable and time.monotonic() - arrival.seen < _GRACE and arrival.path.exists():
                continue
            arrivals.finish(arrival)
            yield scored
        time.sleep(max(looked + _PAUSE - time.monotonic(), 0))


def _items(arrival: Arrival, model: ImageModel) -> list[Item]:
    try:
        items = Listing(training=False, colour=model.tones.colour).of(arrival.path)
    except InputError as error:
        return [Item(str(arrival.path), partial(_refuse, error))]
    return [replace(item, read=partial(_read_unchanged, item.read, arrival)) for item in items]


def _refuse(error: InputError) -> Photo:
    raise error


def _read_unchanged(read: Callable[[], Photo], arrival: Arrival) -> Photo:
    """A camera may use a name again, and the gallery must not show a later image beside this score."""
    photo = read()
    if not arrival.unchanged():
        raise InputError(f"{arrival.path}: was replaced or moved before it could be read")
    return photo
