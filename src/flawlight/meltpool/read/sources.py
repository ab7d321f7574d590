"""A build's files, as layers of samples."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from flawlight.errors import InputError
from flawlight.io.outputs import writing
from flawlight.meltpool.read.columns import Reading
from flawlight.meltpool.read.naming import LASER, Key, named_layers
from flawlight.meltpool.read.tables import place_in, read_samples

_SAME = 0.002  # millimetres between readings of one layer's height
MOST_LAYERS = 100_000
"""That is 2 m of the thinnest layers that printers make."""

_SORTED_ROWS = 1 << 20
_FIELDS = ("x", "y", "signal", "laser", "on")

Samples = dict[str, np.ndarray]
"""x, y and signal in the order in which they were taken, and perhaps laser and on."""


def read_layer(paths: Iterable[Path], how: Reading) -> pl.DataFrame:
    """Return the samples in one layer's files as one table, with columns named by their roles.

    Raises:
        InputError: If a file lacks a column, or has a bad row.
    """
    batches = [batch for path in paths for batch in _with_laser(path, how)]
    if not batches:
        return pl.DataFrame(schema=dict.fromkeys(_FIELDS[:3], pl.Float64))
    if all(batch.schema == batches[0].schema for batch in batches):
        return pl.concat(batches, rechunk=False)
    return pl.concat(batches, how="diagonal_relaxed").fill_null(1)


def as_samples(table: pl.DataFrame) -> Samples:
    """Return a table's columns of samples as single-precision arrays."""
    return {name: table[name].cast(pl.Float32).to_numpy() for name in _FIELDS if name in table.columns}


def key_column(table: pl.DataFrame) -> str | None:
    """Return the column that says which layer a row is in: "z", "layer", or None if it has neither."""
    return next((name for name in ("z", "layer") if name in table.columns), None)


def sample_layers(
    paths: list[Path], how: Reading, folder: Path, tell: Callable[[int], None], warn: Callable[[str], None]
) -> dict[Key, Callable[[], Samples]]:
    """Return a reader for each layer's samples, from the bottom up.

    Args:
        paths: The build's tables.
        how: What the user said about them.
        folder: Where tables with a z or layer column are first sorted into files for each layer.
        tell: Told how many tables have been sorted.
        warn: Told of any table that holds no samples.

    Raises:
        InputError: If there are no samples or too many layers, or a table cannot be read.
    """
    first = next((batch for path in paths for batch in read_samples(path, how) if len(batch)), None)
    if first is None:
        raise InputError(f"{paths[0]}: holds no samples")
    if not (column := key_column(first)):
        return {key: partial(_read, files, how) for key, files in named_layers(paths).items()}
    spilled: dict[Key, list[Path]] = defaultdict(list)
    nearby: dict[int, Key] = {}
    for done, path in enumerate(paths):
        tell(done)
        count = 0
        for batch in _gathered(_with_laser(path, how)):
            if column not in batch.columns:
                raise InputError(f"{path}: has no {column} column, though {paths[0].name} has one")
            for value, rows in by_layer(batch, column, path):
                slot, count = round(value / _SAME), count + len(rows)
                known = (nearby[one] for one in (slot, slot - 1, slot + 1) if one in nearby)
                key = next(known, None) or nearby.setdefault(
                    slot, Key(value, column == "z", place=place_in(path, rows["line"][0]))
                )
                files = spilled[key]
                files.append(folder / f"samples-{key.value}-{len(files)}")
                with writing(folder):
                    rows.select(
                        pl.col(name).cast(pl.Float32) for name in _FIELDS if name in rows.columns
                    ).write_ipc(files[-1])
            if len(spilled) > MOST_LAYERS:
                raise _too_many_layers(path, column)
        if not count:
            warn(f"{path.name} holds no samples.")
    return {key: partial(_unspill, spilled[key]) for key in sorted(spilled, key=lambda key: key.value)}


def by_layer(batch: pl.DataFrame, column: str, path: Path) -> list[tuple[float, pl.DataFrame]]:
    """Split rows into their layers. Heights that jitter take their median.

    Args:
        batch: The rows. If they come layer by layer, as is usual, they are only sliced.
        column: "z" or "layer".
        path: Their file, for a message.

    Returns:
        Pairs of a layer's height or number, and its rows.

    Raises:
        InputError: If the values do not fall into layers, or there are too many.
    """
    runs = batch[column].rle()
    values = runs.struct.field("value").unique().sort().to_numpy()
    starts = values[np.diff(values, prepend=-np.inf) > _SAME]
    if len(starts) > MOST_LAYERS:
        raise _too_many_layers(path, column)
    if len(runs) > 1000 or len(starts) < len(values):
        if (values - starts[np.searchsorted(starts, values, "right") - 1]).max() > 10 * _SAME:
            raise InputError(
                f"{path}: its {column} values do not fall into layers; check --unit, or give a layer column"
            )
        group = pl.Series(np.searchsorted(starts, batch[column].to_numpy(), "right"))
        heights = pl.DataFrame({"value": batch[column], "group": group}).select(
            pl.col("value").median().over("group").round(4).alias(column)
        )
        batch = batch.with_columns(heights).sort(column, maintain_order=True)
        runs = batch[column].rle()
    lengths, levels = runs.struct.unnest().get_columns()
    return [
        (round(value, 5), batch.slice(end - length, length))
        for value, length, end in zip(levels, lengths, lengths.cum_sum(), strict=True)
    ]


def _gathered(batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Join one file's batches into larger ones, since each leaves a file for every layer that it holds."""
    held: list[pl.DataFrame] = []
    for batch in batches:
        held.append(batch)
        if sum(map(len, held)) >= _SORTED_ROWS:
            yield pl.concat(held)
            held = []
    if held:
        yield pl.concat(held)


def _too_many_layers(path: Path, column: str) -> InputError:
    return InputError(
        f"{path}: its {column} column gives over {MOST_LAYERS:,} layers; check --unit and --column"
    )


def _with_laser(path: Path, how: Reading) -> Iterable[pl.DataFrame]:
    laser = LASER.search(path.stem)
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
