"""Grid a finished build's melt-pool data, or watch a running build for indications."""

import json
import os
import shutil
import tempfile
import time
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from flawlight.errors import InputError
from flawlight.io import Volume, open_volume
from flawlight.io.outputs import OutputFolder, check_writable, locked, write_file
from flawlight.io.scans.cropping import cropped
from flawlight.io.units import parse_length, parse_unit, parse_voxel_size
from flawlight.meltpool.grid.building import Gridding, grid_build
from flawlight.meltpool.grid.doubts import doubts
from flawlight.meltpool.grid.following import Follower
from flawlight.meltpool.grid.stacking import write_build
from flawlight.meltpool.read.columns import Reading
from flawlight.progress import Progress, silent

if TYPE_CHECKING:
    from flawlight.api.detector import VolumeDetector

_WINDOW = 32  # the newest layers, which each look inspects
_FEWEST = 6  # layers before the first look
_SURE = 0.9  # a less likely one waits for the final report, which sees the whole build
_SAME = 4  # cells and layers within which a later sighting is the same indication
_DECIMAL_MARKS = {"point": ".", ".": ".", "comma": ",", ",": ","}


def gridding(
    voxel_size: str | None = None,
    layer_thickness: str | None = None,
    unit: str | None = None,
    columns: Mapping[str, str] | None = None,
    decimal: str | None = None,
) -> Gridding:
    """Return the settings for gridding, from a user's options. `grid_meltpool` describes each of them.

    Layers that have no heights are `layer_thickness` apart, or else the z of `voxel_size`.

    Raises:
        InputError: If an option cannot be read.
    """
    z, y, x = parse_voxel_size(voxel_size) if voxel_size else (None, 0, 0)
    thickness = parse_length(layer_thickness, "the layer thickness") if layer_thickness else z
    factor = parse_unit(unit, "the unit") if unit else None
    if decimal and decimal.lower() not in _DECIMAL_MARKS:
        raise InputError(f"--decimal takes point or comma, not {decimal!r}")
    reading = Reading(dict(columns or {}), factor, decimal and _DECIMAL_MARKS[decimal.lower()])
    return Gridding(reading, (y, x) if voxel_size else None, thickness)


def build_folder(out: Path, force: bool) -> OutputFolder:
    """Return the output folder for a gridded build. `force` allows an earlier one to be replaced."""
    return OutputFolder(out, "build", ("0", "labels", ".zattrs", ".zgroup"), force)


def grid_meltpool(
    samples: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    voxel_size: str | None = None,
    layer_thickness: str | None = None,
    unit: str | None = None,
    columns: Mapping[str, str] | None = None,
    decimal: str | None = None,
    force: bool = False,
    progress: Progress = silent,
    warn: Callable[[str], None] = warnings.warn,
) -> tuple[Volume, list[int]]:
    """Turn a build's melt-pool samples into an OME-Zarr volume that can be inspected.

    Args:
        samples: A table, a multi-page TIFF, or a folder of tables or layer images.
        out: The folder to write, such as build.ome.zarr.
        voxel_size: The size of a cell (100 µm by default), or of an image's pixel.
        layer_thickness: The step between layers, where the files give numbers and not heights.
        unit: The unit of x, y and z where their headings give none (millimetres by default).
        columns: Headings by their roles, such as {"signal": "Photodiode"}.
        decimal: "point" or "comma", where a table's numbers do not show which marks the decimals.
        force: Whether to replace an earlier build in `out`.
        progress: Told each stage's name, and how much of it is done.
        warn: Told of whatever was left out or could not be judged. The volume records it too.

    Returns:
        The volume, and the numbers of any layers that are missing.

    Raises:
        InputError: If a file or an option cannot be used, or `out` may not be replaced.
    """
    how = gridding(voxel_size, layer_thickness, unit, columns, decimal)
    folder = build_folder(Path(out), force)
    beside = next(
        path for path in Path(out).absolute().parents if path.exists()
    )  # the temporary disk may be small
    said: list[str] = []
    with locked(Path(out)), tempfile.TemporaryDirectory(prefix=".flawlight-", dir=beside) as scratch:
        folder.check([samples])
        volume, missing = grid_build(Path(samples), how, Path(scratch), progress, _once(warn, said))
        with folder.writing() as staging:
            write_build(staging, volume, said)
    return open_volume(out), missing


def watch_meltpool(
    source: Path,
    out: Path,
    how: Gridding,
    detector: "VolumeDetector",
    tell: Callable[[dict[str, Any]], None],
    *,
    layers: int | None = None,
    patience: float = 1800,
    every: float = 2,
    warn: Callable[[str], None] = warnings.warn,
) -> Volume:
    """Inspect a build's layers as their files appear, and write its volume when it ends.

    The build ends after `layers` layers, after `patience` seconds with no change, or at Ctrl-C. The last of
    `layers` must be as large as those before it, and unchanged for as long as two of them took.

    Args:
        source: The folder that the layer files appear in.
        out: The volume to write. It also holds the work so far, from which a later call carries on.
        how: The settings for gridding.
        detector: A detector that was fitted on an earlier build.
        tell: Gets each indication's row once, a few layers after its cause.
        layers: How many layers the build will have, if that is known.
        patience: The seconds with no change after which the build is taken to have ended.
        every: The seconds between looks at the folder.
        warn: Told of whatever was left out or could not be judged.

    Returns:
        The whole build.

    Raises:
        InputError: If `source` is not a folder, or a file in it cannot be used.
    """
    if not source.is_dir():
        raise InputError(
            f"{source}: is not a folder, and watching needs the one that the layer files appear in"
        )
    state = out / ".flawlight-watch"
    check_writable(state)
    state.mkdir(parents=True, exist_ok=True)
    said: list[str] = []
    raised: dict[str, str] = {}
    follower, record = Follower(source, how, state, _once(warn, said)), state / "told.json"
    told = json.loads(record.read_bytes()) if record.is_file() else {"layers": 0, "places": []}
    changed, finished, waiting = time.monotonic(), False, _once(warn, [])
    with suppress(KeyboardInterrupt):
        while not finished:
            before, wait = follower.stamps, patience
            if layers and len(before) >= layers:
                if not follower.last_is_short:
                    wait = min(max(3 * every, 2 * follower.pace), patience)
                elif time.monotonic() - changed > 3 * every:
                    waiting(f"The last layer looks unfinished. Waiting up to {patience:g} s, or for Ctrl-C.")
            over = bool(before) and time.monotonic() - changed > wait
            fresh = follower.look(over)
            finished = over and follower.stamps == before
            if (fresh or finished) and len(follower.layers) >= _FEWEST:
                volume, numbered = follower.stacked()
                for cause, doubt in doubts(numbered).items():
                    if cause not in raised:
                        warn(raised.setdefault(cause, doubt))
                _look(volume, detector, told, tell, finished)
                write_file(record, json.dumps(told).encode())
            changed = changed if follower.stamps == before else time.monotonic()
            time.sleep(0 if finished else every)
    if not finished and time.monotonic() - changed > 2 * every:  # Ctrl-C after the build's end
        follower.look(finished=True)
    volume, numbered = follower.stacked()
    for doubt in (final := doubts(numbered).values()):
        if doubt not in raised.values():
            warn(doubt)
    with build_folder(out, True).writing() as staging:
        write_build(staging, volume, [*said, *final])
    if finished:
        shutil.rmtree(state)
    return open_volume(out)


def _once(warn: Callable[[str], None], said: list[str]) -> Callable[[str], None]:
    def say(text: str) -> None:
        if text not in said:
            said.append(text)
            warn(text)

    return say


def _look(
    volume: Volume,
    detector: "VolumeDetector",
    told: dict[str, Any],
    tell: Callable[[dict[str, Any]], None],
    last: bool,
) -> None:
    """One that reaches the newest layer waits for the next, which shows where it ends."""
    count, spacing = volume.shape[0], np.array(volume.spacing)
    start = max(min(told["layers"] - _WINDOW // 2, count - _WINDOW), 0) // 16 * 16
    found = detector.inspect(
        cropped(volume, (slice(start, count), *(slice(0, side) for side in volume.shape[1:])))
    ).defects
    for row in found.filter(found["probability"] >= _SURE).to_dicts():
        place, reach = (
            np.array([row[axis] for axis in "zyx"]),
            np.array([row[f"extent_{axis}"] for axis in "zyx"]) / 2 + _SAME * spacing,
        )
        height = (place[0] - volume.origin[0]) / spacing[0]
        settled = (last or height < count - 1.5) and (not start or height > start + _SAME)
        if settled and not any((np.abs(place - other) <= reach).all() for other in told["places"]):
            told["places"].append(place.tolist())
            tell(row)
    told["layers"] = count
