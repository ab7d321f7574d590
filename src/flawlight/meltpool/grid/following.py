"""Grid a build's layer files as they are finished."""

import json
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import numpy as np

from flawlight.errors import InputError
from flawlight.io import Volume
from flawlight.io.outputs import write_file
from flawlight.meltpool.grid.building import Gridding
from flawlight.meltpool.grid.keeping import Kept
from flawlight.meltpool.grid.stacking import stacked
from flawlight.meltpool.read.images import read_image
from flawlight.meltpool.read.naming import Key, is_image, layer_files, named_layers
from flawlight.meltpool.read.sources import as_samples, by_layer, key_column, read_layer

_FULL = 0.95  # of the smallest of the three layers before it: a last layer with fewer bytes may yet grow


class Follower:
    """Grids the layer files of a running build, each once it is complete.

    Args:
        source: The folder that the files appear in.
        how: The settings for gridding.
        folder: Where the gridded layers are kept. A new follower carries on from those that are there.
        warn: Told of whatever was left out.
    """

    def __init__(self, source: Path, how: Gridding, folder: Path, warn: Callable[[str], None]) -> None:
        self.source, self.how, self.folder, self.warn = source, how, folder, warn
        self.layers: dict[Key, Kept] = {}
        self.stamps: dict[Key, list[tuple[str, int, int]]] = {}
        """The name, size and time of each layer's files at the last look."""
        self._taken: dict[Key, list[tuple[str, int, int]]] = {}

    @property
    def last_is_short(self) -> bool:
        """Whether the newest layer's files are smaller than those of the layers before it."""
        sizes = [sum(size for _, size, _ in stamp) for stamp in list(self.stamps.values())[-4:]]
        return len(sizes) > 1 and sizes[-1] < _FULL * min(sizes[:-1])

    @property
    def pace(self) -> float:
        """Seconds from one layer to the next."""
        times = [max(time for _, _, time in stamp) for stamp in list(self.stamps.values())[-9:]]
        return float(np.median(np.diff(times))) / 1e9 if len(times) > 1 else 0.0

    def look(self, finished: bool) -> bool:
        """Take the layers that are complete, and say whether there were any.

        A layer is complete when a later one has begun and its own files did not change since the last
        look, or when the build is `finished`. One whose files change after all is taken again.

        Raises:
            InputError: If a complete layer cannot be read. A damaged last layer only gets a warning.
        """
        files, earlier = named_layers(layer_files(self.source, self.how.reading, self.warn)), self.stamps
        try:
            self.stamps = {
                key: [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
                for key, paths in files.items()
            }
        except FileNotFoundError:  # it was renamed just now, and the next look will find it
            return False
        last, fresh = next(reversed(files), None), False
        for key, stamp in self.stamps.items():
            if not (finished or (key != last and earlier.get(key) == stamp)):
                break  # each is gridded after the one below it
            if self._taken.get(key) != stamp:
                try:
                    self._take(key, files[key])
                except InputError as error:
                    if key != last or not self.layers:
                        raise
                    self.warn(f"The last layer is left out. {error}")
                self._taken[key], fresh = stamp, True
        if finished and last and self.last_is_short:
            self.warn(f"{files[last][0].name} is smaller than the layers before it, and may be cut short.")
        return fresh

    def stacked(self) -> tuple[Volume, dict[int, Kept]]:
        """Return the layers so far as a lazy volume, and by their numbers."""
        return stacked(self.layers, self.how.size, self.how.thickness, str(self.source))

    def _take(self, key: Key, paths: list[Path]) -> None:
        note, values = self.folder / f"layer-{key.value}.json", self.folder / f"layer-{key.value}"
        stamp = repr([self.how, self.stamps[key]])
        if note.is_file() and (known := json.loads(note.read_bytes()))["stamp"] == stamp:
            self.layers[Key(**known["key"])] = Kept(**known["kept"] | {"path": values})
            return
        if is_image(paths[0]):
            layer = self.how.of_image(lambda: read_image(paths), str(paths[0]))
        else:
            table = read_layer(paths, self.how.reading)
            if not len(table):
                self.warn(f"{paths[0].name} holds no samples.")
                return
            if column := key_column(table):
                if len(found := by_layer(table, column, paths[0])) > 1:
                    raise InputError(
                        f"{paths[0]}: holds more than one layer, and watching needs a file for each"
                    )
                key = Key(found[0][0], column == "z", place=key.place)
            layer = self.how.of_samples(lambda: as_samples(table), str(paths[0]))
        note.unlink(missing_ok=True)
        under = [one for one, kept in self.layers.items() if one.value < key.value and not kept.is_empty]
        below = self.layers[max(under, key=lambda one: one.value)] if under else None
        self.layers[key] = Kept.of(layer, values).over(below)
        facts = {"stamp": stamp, "key": asdict(key), "kept": asdict(self.layers[key]) | {"path": None}}
        write_file(note, json.dumps(facts).encode())
