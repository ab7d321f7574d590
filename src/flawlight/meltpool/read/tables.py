"""Samples from CSV, TSV, Parquet and the printers' own text files, a batch at a time."""

import csv
import io
import itertools
import mmap
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import polars as pl
from bs4.dammit import UnicodeDammit

from flawlight.errors import InputError
from flawlight.io.failures import reading
from flawlight.io.units import millimetres_in
from flawlight.meltpool.read.columns import Reading

_HEAD = 1 << 16  # bytes in which the header must lie
_BATCH = 1 << 20  # rows
_PARQUET = (".parquet", ".pq")
_WORDS = {"true": "1", "false": "0", "on": "1", "off": "0"}


@dataclass(frozen=True)
class _Layout:
    encoding: str
    separator: str
    skipped: int
    """Lines before the first row."""
    width: int
    roles: dict[str, tuple[int, float]]
    decimal_comma: bool


def read_samples(path: Path, how: Reading) -> Iterator[pl.DataFrame]:
    """Columns named by their roles, in millimetres. A bad row stops it, with its line."""
    with reading(path, "the samples"):
        if not path.stat().st_size:
            return
        if path.suffix.lower() in _PARQUET:
            yield from _parquet(path, how)
            return
        layout, done = _find_layout(path, how), 0
        try:
            for rows, batch in _quickly(path, layout):
                yield batch
                done += rows
        except (
            pl.exceptions.PolarsError
        ):  # something in it is untidy or wrong, and the careful way tells which
            yield from _carefully(path, layout, done)


def has_columns(path: Path, how: Reading) -> bool:
    """By its head alone, which tells samples from a log."""
    if path.suffix.lower() in (".pcd", *_PARQUET):
        return True
    try:
        with reading(path, "the samples"):
            return bool(path.stat().st_size and _find_layout(path, how))
    except InputError:
        return False


def _parquet(path: Path, how: Reading) -> Iterator[pl.DataFrame]:
    table, done = pl.scan_parquet(path, glob=False), 0
    names, types = (schema := table.collect_schema()).names(), schema.dtypes()
    if lacking := how.lacks(roles := how.roles(names, path)):
        raise _no_columns(path, lacking, names)
    chosen = table.select(
        **{
            role: pl.nth(index).cast(pl.Float64) * factor
            if types[index].is_numeric()
            else _number(pl.nth(index).cast(pl.String), role, False) * factor
            for role, (index, factor) in roles.items()
        }
    )
    for batch in chosen.collect_batches(chunk_size=_BATCH):
        if (bad := _bad(batch)).any():
            raise InputError(
                f"{path}, row {done + (bad.arg_max() or 0) + 1}: holds "
                "an empty value, or one that is not a number"
            )
        done += len(batch)
        yield batch


def _find_layout(path: Path, how: Reading) -> _Layout:
    with path.open("rb") as file:
        head = file.read(_HEAD)
    text = UnicodeDammit(head, user_encodings=["utf-8", "windows-1252"])
    lines = io.StringIO(text.unicode_markup, newline=None).read().split("\n")
    encoding = text.original_encoding or "utf-8"
    if path.suffix.lower() == ".pcd":  # Aconity's
        if not how.unit:
            raise InputError(
                f"{path}: Aconity files are in the machine's own units; give --unit, such as 0.01mm"
            )
        return _Layout(encoding, " ", 0, 4, how.roles(["x", "y", "signal", "pyrometer 2"], path), False)
    nearest: tuple[list[str], list[str]] = (how.lacks({}), lines[:1])
    for (number, line), separator in itertools.product(enumerate(lines[:200], 1), "\t;, "):
        header = line.split() if separator == " " else next(csv.reader([line], delimiter=separator))
        if not (lacking := how.lacks(roles := how.roles(header, path))):
            units = "".join(lines[number : number + 1]).split(None if separator == " " else separator)
            if len(units) == len(header) and all(_is_unit(units[roles[axis][0]]) for axis in "xy"):
                named = [
                    f"{name} [{unit.strip(' []()')}]" if millimetres_in(unit.strip(" []()")) else name
                    for name, unit in zip(header, units, strict=True)
                ]
                number, roles = number + 1, how.roles(named, path)
            body = "\n".join(lines[number:])
            comma = bool(
                re.search(r'"-?\d+,(\d{1,2}|\d{4,})"|"-?0,\d' if separator == "," else r"\d,\d", body)
            )
            if (
                comma
                and re.search(r"\d\.\d+(?:[\t; ]|$)", body, re.MULTILINE)
                and not re.search(r"\d,(\d{1,2}|\d{4,})\b", body)
            ):
                raise InputError(
                    f"{path}: has both points and commas in its numbers; save it without thousands separators"
                )
            return _Layout(encoding, separator, number, len(header), roles, comma)
        nearest = min(nearest, (lacking, header), key=lambda one: len(one[0]))
    raise _no_columns(path, *nearest)


def _is_unit(text: str) -> bool:
    return text.strip(" []()") == "-" or bool(millimetres_in(text.strip(" []()")))


def _no_columns(path: Path, lacking: list[str], names: list[str]) -> InputError:
    seen = ", ".join(name.strip()[:30] for name in names[:12])
    return InputError(
        f"{path}: has no column for {' or '.join(lacking)} among "
        f"({seen}); name it with --column {lacking[0]}=NAME"
    )


def _quickly(path: Path, layout: _Layout) -> Iterator[tuple[int, pl.DataFrame]]:
    if layout.encoding.startswith(("utf-16", "utf-32")):
        raise pl.exceptions.ComputeError("Polars reads only encodings that are like ASCII")
    if layout.decimal_comma and _has_points(path, layout):
        raise pl.exceptions.ComputeError("Polars would take a point that groups thousands as a decimal mark")
    used = {
        index: pl.Float64 if role in ("z", "layer") else pl.Float32
        for role, (index, _) in layout.roles.items()
    }
    schema = {str(index): used.get(index, pl.String) for index in range(layout.width)}
    table = pl.scan_csv(
        path,
        has_header=False,
        separator=layout.separator,
        skip_lines=layout.skipped,
        schema=schema,
        decimal_comma=layout.decimal_comma and layout.separator != ",",
        encoding="utf8-lossy",
        glob=False,
        raise_if_empty=True,
    )
    small, rows = path.stat().st_size < 64 * _BATCH, 0
    for batch in [table.collect()] if small else table.collect_batches(chunk_size=_BATCH):
        chosen = batch.select(
            **{
                role: pl.nth(index) * factor if factor != 1 else pl.nth(index)
                for role, (index, factor) in layout.roles.items()
            }
        )
        if any(chosen.null_count().row(0)) or not all(
            abs(total) < float("inf") for total in chosen.sum().row(0)
        ):
            raise pl.exceptions.ComputeError("a value is empty or not finite")
        if 0 < batch[:, -1].null_count() <= len(batch) // 100 + 1:
            raise pl.exceptions.ComputeError("a row may be cut short")
        rows += len(batch)
        yield len(batch), chosen
    if not rows:
        raise pl.exceptions.NoDataError("its lines may end in carriage returns alone")


def _has_points(path: Path, layout: _Layout) -> bool:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        for _ in range(layout.skipped):
            text.readline()
        return text.find(b".") >= 0


def _carefully(path: Path, layout: _Layout, done: int) -> Iterator[pl.DataFrame]:
    """Allows spaces, quotes and empty rows. `done` rows were read already."""
    with path.open(encoding=layout.encoding, errors="replace") as file:
        lines = itertools.islice(file, first := layout.skipped + done, None)
        while batch := list(itertools.islice(lines, _BATCH // 4)):
            table = (
                pl.DataFrame({"text": batch})
                .with_row_index("line", first + 1)
                .with_columns(pl.col("text").str.strip_chars("\n\ufeff"))
            )
            first, text = first + len(batch), pl.col("text")
            table = table.filter(text.str.contains(r'[^\s;,"]'))
            if layout.separator == " ":
                fields = text.str.extract_all(r"\S+")
            else:  # each with its separator, which may also stand within quotes
                fields = (text + layout.separator).str.extract_all(
                    f'(?:"[^"]*"|[^{layout.separator}])*{layout.separator}'
                )
            table, parts = table.with_columns(fields=fields), pl.col("fields").list
            chosen = table.select(
                **{
                    role: _number(parts.get(index, null_on_oob=True), role, layout.decimal_comma) * factor
                    for role, (index, factor) in layout.roles.items()
                }
            )
            extra = table["fields"].list.slice(layout.width).list.join("").str.contains(r'[^\s;,"]')
            short = table.select(parts.len() < parts.len().median().clip(0, layout.width)).to_series()
            if (bad := _bad(chosen) | extra | short).any():
                row = table.row(bad.arg_max() or 0, named=True)
                raise InputError(
                    f"{path}, line {row['line']}: {row['text'][:60]!r} is not a row of "
                    f"{layout.width} columns with numbers for {', '.join(layout.roles)}"
                )
            yield chosen


def _number(field: pl.Expr, role: str, decimal_comma: bool) -> pl.Expr:
    """Of a point and a comma, the one that is not the file's decimal mark groups thousands.

    But 1.329 keeps its point in a column that also has numbers such as 0.329 or 1.3.
    """
    text = field.str.strip_chars(' \t",;').str.replace("−", "-")
    if decimal_comma:
        grouped = text.str.contains(r"^[-+]?[1-9]\d{0,2}([. \xa0]\d{3})+(,\d+)?$")
        grouped &= text.str.contains(",") | ~(text.str.contains(".", literal=True) & ~grouped).any()
    else:
        grouped = text.str.contains(r"^[-+]?\d{1,3}([, \xa0]\d{3})+(\.\d+)?$")
    plain = text.str.replace_all(r"[. \xa0]" if decimal_comma else r"[, \xa0]", "")
    text = pl.when(grouped).then(plain).otherwise(text).str.replace(",", ".")
    if role == "laser":  # which may have a name
        named = pl.when(text != "").then(text.hash(0) % 1_000_000).cast(pl.Float64)
        return pl.coalesce(text.cast(pl.Float64, strict=False), named)
    return (text.str.to_lowercase().replace(_WORDS) if role == "on" else text).cast(pl.Float64, strict=False)


def _bad(batch: pl.DataFrame) -> pl.Series:
    return batch.select(~pl.all_horizontal(pl.all().is_finite().fill_null(False))).to_series()
