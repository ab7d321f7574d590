"""Samples from CSV, TSV, Parquet and the printers' own text files, a batch at a time."""

import itertools
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import polars as pl

from flawlight.errors import InputError
from flawlight.io.failures import reading
from flawlight.meltpool.read.columns import Reading, no_columns
from flawlight.meltpool.read.layout import Layout, find_layout
from flawlight.meltpool.read.numbers import AmbiguousNumberError, NumberReader

_FIRST_CHARACTERS = 1 << 16  # a short first batch shows how each column is written
_BATCH_CHARACTERS = 1 << 22
_BATCH_ROWS = 1 << 20
_PARQUET = (".parquet", ".pq")
_LARGEST = 1e30  # a larger value is a placeholder, and would overflow in single precision
_NO_ROW = r'^[\s;,"|\x1a]*$|^#(\s|$)'  # an empty row, or a comment


def read_samples(path: Path, how: Reading) -> Iterator[pl.DataFrame]:
    """Yield columns named by their roles, in millimetres, and each sample's `line` in the file.

    A bad row stops the reading, and the error names its line.
    """
    with reading(path, "the samples"):
        if not path.stat().st_size:
            return
        try:
            yield from _parquet(path, how) if _is_parquet(path) else _text(path, how)
        except AmbiguousNumberError as error:
            raise InputError(f"{place_in(path, error.line)}: {error}") from error


def place_in(path: Path, line: int) -> str:
    """Return the words that name a line of a text file, or a row of a Parquet file."""
    return f"{path}, {'row' if _is_parquet(path) else 'line'} {line}"


def has_columns(path: Path, how: Reading) -> bool:
    """Return whether the file begins as a table of samples does, which tells it from a log."""
    if path.suffix.lower() in (".pcd", *_PARQUET):
        return True
    try:
        with reading(path, "the samples"):
            return bool(path.stat().st_size and find_layout(path, how))
    except InputError:
        return False


def _is_parquet(path: Path) -> bool:
    return path.suffix.lower() in _PARQUET


def _parquet(path: Path, how: Reading) -> Iterator[pl.DataFrame]:
    table = pl.scan_parquet(path, glob=False)
    schema = table.collect_schema()
    if lacking := how.lacks(roles := how.roles(schema.names(), path)):
        raise no_columns(path, lacking, schema.names())
    numbers, types = NumberReader(roles, how.decimal), schema.dtypes()
    chosen = table.select(
        pl.nth(index).cast(pl.Float64 if types[index].is_numeric() else pl.String).alias(role)
        for role, (index, _) in roles.items()
    )
    for cells in chosen.with_row_index("line", 1).collect_batches(chunk_size=_BATCH_ROWS):
        batch = numbers.read(cells)
        if len(bad := _without_number(batch)):
            raise InputError(f"{place_in(path, bad[0])}: holds an empty value, or one that is not a number")
        yield batch


def _text(path: Path, how: Reading) -> Iterator[pl.DataFrame]:
    layout = find_layout(path, how)
    numbers, line = NumberReader(layout.roles, how.decimal, layout.separator), layout.skipped + 1
    with path.open(encoding=layout.encoding, errors="replace") as file:
        list(itertools.islice(file, layout.skipped))
        size = min(_FIRST_CHARACTERS, _BATCH_CHARACTERS)
        while text := (file.read(size) + file.readline()).removeprefix("\ufeff"):
            cells, size = _cells(text, layout, line, numbers), _BATCH_CHARACTERS
            chosen = {role: cells.to_series(index) for role, (index, _) in layout.roles.items()}
            batch = numbers.read(pl.DataFrame({"line": cells["line"], **chosen}))
            doubtful = _without_number(batch)
            if len(doubtful) or _may_be_ragged(cells, layout):
                lines = pl.Series(text.split("\n"))
                rows = lines.gather(cells["line"] - line)
                is_row = ~rows.str.contains(_NO_ROW)
                bad = is_row & (cells["line"].is_in(doubtful.implode()) | _ragged(cells, rows, layout))
                if (first := bad.arg_max()) is not None and bad[first]:
                    raise InputError(
                        f"{place_in(path, cells['line'][first])}: {rows[first][:60]!r} is not a row of "
                        f"{layout.width} columns with numbers for {', '.join(layout.roles)}"
                    )
                batch = batch.filter(is_row)
            line += text.count("\n") if '"' in text else len(cells)
            yield batch


def _cells(text: str, layout: Layout, first_line: int, numbers: NumberReader) -> pl.DataFrame:
    """Return the table's columns, one more for what lies beyond them, and `line`.

    Columns of plain numbers are converted on the way, which takes half the time. The others stay text.
    """
    separator, quoted = layout.separator, '"' in text
    if separator == " ":  # columns may be aligned with any number of spaces
        text = pl.Series([text]).str.replace_all(r"(?m)^[ \t]+|( )[ \t]+", "$1").item()
    if quoted:  # drop the spaces around quoted cells, and stray quotes such as an inch mark
        quoted_cell = rf'(?m)(^|[{separator}]) *("(?:[^"]|"")*"){"" if separator == " " else " *"}|"'
        text = pl.Series([text]).str.replace_all(quoted_cell, "$1$2").item()
    mark = "." if separator == "," or "." in text else ","
    as_text = dict.fromkeys(map(str, range(layout.width + 1)), pl.String)
    plain = {str(layout.roles[role][0]): kind for role, kind in numbers.plain_types(mark).items()}
    parse = partial(
        pl.read_csv,
        f"{separator.join(as_text)}\n{text}".encode(),
        separator=separator,
        decimal_comma=mark == ",",
        truncate_ragged_lines=True,
        ignore_errors=True,
    )
    cells = parse(schema=as_text | plain)
    if any(cells[name].has_nulls() for name in plain):
        cells = parse(schema=as_text)
    line = pl.int_range(first_line, first_line + len(cells), dtype=pl.UInt32, eager=True)
    if quoted:  # a quoted cell may run over several lines
        breaks = cells.select(pl.sum_horizontal(pl.col(pl.String).str.count_matches("\n"))).to_series()
        line += breaks.cum_sum() - breaks
    return cells.with_columns(line=line)


def _may_be_ragged(cells: pl.DataFrame, layout: Layout) -> bool:
    last, beyond = cells.to_series(layout.width - 1), cells.to_series(layout.width)
    return 0 < last.null_count() < len(cells) or beyond.null_count() < len(cells)


def _ragged(cells: pl.DataFrame, rows: pl.Series, layout: Layout) -> pl.Series:
    """Return which rows have a value beyond the last column, or end sooner than most rows do."""
    last, beyond = cells.to_series(layout.width - 1), cells.to_series(layout.width)
    separators = rows.str.count_matches(layout.separator, literal=True)
    short = last.is_null() & (separators < layout.width - 1) & (separators < separators.median())
    return short | beyond.str.contains(r"[^\s;,]").fill_null(False)


def _without_number(batch: pl.DataFrame) -> pl.Series:
    """Return the lines in which a value is missing or absurd."""
    columns = (column.to_numpy() for column in batch.iter_columns() if column.name != "line")
    if all(-_LARGEST < one.min(initial=0) and one.max(initial=0) < _LARGEST for one in columns):
        return batch["line"].clear()
    return batch.filter(~pl.all_horizontal((pl.all().abs() < _LARGEST).fill_null(False)))["line"]
