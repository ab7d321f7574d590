"""Grid a build's layer files as they are finished."""

import json
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from flawlight.errors import InputError
from flawlight.io import Volume
from flawlight.io.outputs import write_file
from flawlight.meltpool.building import Gridding, is_image
from flawlight.meltpool.sources import Key, as_samples, key_column, layer_files, named_layers, read_layer
from flawlight.meltpool.stacking import Kept, stacked


class Follower:
    """What it has gridded stays in `folder`, so that a new one carries on from there."""

    def __init__(self, source: Path, how: Gridding, folder: Path) -> None:
        self.source, self.how, self.folder = source, how, folder
        self.layers: dict[Key, Kept | None] = {}
        self.stamps: dict[Key, str] = {}
        """Of each layer's files at the last look."""
        self._taken: dict[Key, str] = {}

    def look(self, finished: bool) -> bool:
        """Take the layers that are complete, and say whether there were any.

        A layer is complete when a later one has begun and its own files did not change since the last
        look, or when the build is `finished`. One whose files change after all is taken again.
        """
        files, earlier = named_layers(layer_files(self.source)), self.stamps
        self.stamps = {
            key: repr(
                [self.how, *((path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in paths)]
            )
            for key, paths in files.items()
        }
        ready = [
            key
            for key in files
            if finished or (key != next(reversed(files)) and earlier.get(key) == self.stamps[key])
        ]
        fresh = [key for key in ready if self._taken.get(key) != self.stamps[key]]
        for key in fresh:
            placed, kept = self._gridded(key, files[key])
            self.layers[placed], self._taken[key] = kept, self.stamps[key]
        return bool(fresh)

    def volume(self) -> Volume:
        return stacked(self.layers, self.how.size, self.how.thickness, str(self.source))

    def _gridded(self, key: Key, paths: list[Path]) -> tuple[Key, Kept | None]:
        note, values = self.folder / f"layer-{key.value}.json", self.folder / f"layer-{key.value}"
        if note.is_file() and (known := json.loads(note.read_bytes()))["stamp"] == self.stamps[key]:
            kept = known["kept"] and Kept(
                values, np.array(known["kept"][0]), tuple(known["kept"][1]), known["kept"][2]
            )
            return Key(**known["key"]), kept
        placed = key
        if is_image(paths[0]):
            layer = self.how.of_image(paths)
        else:
            table = read_layer(paths, self.how.reading)
            if (column := key_column(table)) and len(table):
                if table[column].round(5).n_unique() > 1:
                    raise InputError(
                        f"{paths[0]}: holds more than one layer, and watching needs a file for each"
                    )
                placed = replace(key, value=round(table[column][0], 5), is_height=column == "z")
            layer = self.how.of_samples(lambda: as_samples(table), str(paths[0]))
        note.unlink(missing_ok=True)
        kept = Kept.of(layer, values)
        facts = kept and [kept.corner.tolist(), kept.shape, kept.level]
        write_file(
            note, json.dumps({"stamp": self.stamps[key], "key": asdict(placed), "kept": facts}).encode()
        )
        return placed, kept
