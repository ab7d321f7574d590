"""A build's files, as layers of samples or of pixels."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from natsort import natsorted

from flawlight.errors import InputError
from flawlight.io.masks import visible
from flawlight.io.outputs import writing
from flawlight.io.slices import SLICE_SUFFIXES
from flawlight.meltpool.columns import Reading
from flawlight.meltpool.tables import read_samples

_TABLES = (".csv", ".tsv", ".txt", ".dat", ".parquet", ".pq", ".pcd")
_LAYER, _LASER = (re.compile(rf"{word}[-_ ]*(\d+)", re.IGNORECASE) for word in ("layer", "laser"))
_MOST_LAYERS = 100_000
_FIELDS = ("x", "y", "signal", "laser", "on")

Samples = dict[str, np.ndarray]
"""x, y and signal in the order in which they were taken, and perhaps laser and on."""


@dataclass(frozen=True)
class Key:
    value: float
    is_height: bool
    """Millimetres, or else the layer's number."""


def layer_files(source: Path) -> list[Path]:
    """Of a folder's tables or images, the largest family that is named alike. Logs and notes are left out."""
    if not source.exists():
        raise InputError(f"{source}: no such file or folder")
    if not source.is_dir():
        return [source]
    families = defaultdict(list)
    for path in natsorted(visible(source), key=lambda path: path.name.lower()):
        if path.suffix.lower() in _TABLES + SLICE_SUFFIXES and path.is_file():
            families[re.sub(r"\d+(\.\d+)?", "#", path.name.lower())].append(path)
    series = [paths for name, paths in families.items() if "#" in name and len(paths) > 1]
    if len(series) > 1:
        raise InputError(
            f"{source}: holds more than one series ({series[0][0].name} "
            f"and {series[1][0].name}); give each its own folder"
        )
    return (
        series[0]
        if series
        else [path for name, paths in families.items() for path in paths if "#" in name]
        or [*(path for paths in families.values() for path in paths)]
    )


def named_layers(paths: list[Path]) -> dict[Key, list[Path]]:
    """By the files' names, in order: Aconity's give the height, and others the number."""
    numbers = [re.findall(r"\d+", _LASER.sub("", path.stem)) for path in paths]
    varying = [index for index, field in enumerate(zip(*numbers, strict=False)) if len(set(field)) > 1] or [
        -1
    ]
    layers = defaultdict(list)
    for path, fields in zip(paths, numbers, strict=True):
        if re.fullmatch(r"\d+\.\d+" if path.suffix.lower() != ".pcd" else r"\d+(\.\d+)?", path.stem):
            layers[Key(float(path.stem), True)].append(path)
        elif (layer := _LAYER.search(path.stem)) or (fields and len(varying) == 1):
            layers[Key(int(layer[1] if layer else fields[varying[0]]), False)].append(path)
        else:
            raise InputError(
                f"{path}: has no z or layer column, and its name does "
                "not tell its layer; name it like layer_12"
            )
    return dict(sorted(layers.items(), key=lambda item: item[0].value))


def read_layer(paths: Iterable[Path], how: Reading) -> pl.DataFrame:
    batches = [batch for path in paths for batch in _with_laser(path, how)]
    if len(batches) == 1:
        return batches[0]
    return (
        pl.concat(batches, how="diagonal_relaxed").fill_null(1)
        if batches
        else pl.DataFrame(schema=dict.fromkeys(_FIELDS[:3], pl.Float64))
    )


def as_samples(table: pl.DataFrame) -> Samples:
    return {name: table[name].cast(pl.Float32).to_numpy() for name in _FIELDS if name in table.columns}


def key_column(table: pl.DataFrame) -> str | None:
    return next((name for name in ("z", "layer") if name in table.columns), None)


def sample_layers(
    paths: list[Path], how: Reading, folder: Path, tell: Callable[[int], None]
) -> dict[Key, Callable[[], Samples]]:
    """A reader for each layer.

    Tables with a z or layer column are first sorted into a file for each layer.
    """
    first = next((batch for path in paths for batch in read_samples(path, how) if len(batch)), None)
    if first is None:
        raise InputError(f"{paths[0]}: holds no samples")
    if not (column := key_column(first)):
        return {key: partial(_read, files, how) for key, files in named_layers(paths).items()}
    spilled: dict[Key, list[Path]] = defaultdict(list)
    for done, path in enumerate(paths):
        tell(done)
        for batch in _with_laser(path, how):
            if column not in batch.columns:
                raise InputError(f"{path}: has no {column} column, though {paths[0].name} has one")
            for value, rows in _by_value(batch, column):
                files = spilled[Key(value, column == "z")]
                files.append(folder / f"samples-{value}-{len(files)}")
                with writing(folder):
                    rows.select(
                        pl.col(name).cast(pl.Float32) for name in _FIELDS if name in rows.columns
                    ).write_ipc(files[-1])
    return {key: partial(_unspill, files) for key, files in spilled.items()}


def _by_value(batch: pl.DataFrame, column: str) -> list[tuple[float, pl.DataFrame]]:
    """Rows usually come layer by layer, and are then only sliced."""
    if (runs := batch[column].rle()).len() > 1000:
        if batch[column].round(5).n_unique() > _MOST_LAYERS // 5:
            raise InputError(
                f"the {column} column has too many different values to "
                "be layers; round it, or give a layer column"
            )
        batch = batch.with_columns(pl.col(column).round(5)).sort(column, maintain_order=True)
        runs = batch[column].rle()
    lengths, values = runs.struct.unnest().get_columns()
    return [
        (round(value, 5), batch.slice(end - length, length))
        for value, length, end in zip(values, lengths, lengths.cum_sum(), strict=True)
    ]


def _with_laser(path: Path, how: Reading) -> Iterable[pl.DataFrame]:
    laser = _LASER.search(path.stem)
    for batch in read_samples(path, how):
        yield (
            batch.with_columns(laser=pl.lit(float(laser[1])))
            if laser and "laser" not in batch.columns
            else batch
        )


def _read(paths: list[Path], how: Reading) -> Samples:
    return as_samples(read_layer(paths, how))


def _unspill(files: list[Path]) -> Samples:
    table = pl.concat([pl.read_ipc(file.read_bytes()) for file in files], how="diagonal")
    for file in files:
        file.unlink()
    return as_samples(table.fill_null(1))
