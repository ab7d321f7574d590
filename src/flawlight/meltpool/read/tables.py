"""Samples from CSV, TSV, Parquet and the printers' own text files, a batch at a time."""

import codecs
import itertools
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from flawlight.errors import InputError
from flawlight.io.failures import reading
from flawlight.meltpool.read.columns import Reading, no_columns
from flawlight.meltpool.read.layout import Layout, find_layout
from flawlight.meltpool.read.numbers import AmbiguousNumberError, NumberReader

_FIRST_BYTES = 1 << 16  # a short first block shows how each column is written
_BLOCK_BYTES = 1 << 24
_BATCH_ROWS = 1 << 20
_PARQUET = (".parquet", ".pq")
_LARGEST = 1e30  # a larger value is a placeholder, and would overflow in single precision
_NO_ROW = r'^[\s;,"|\x1a]*$|^#(\s|$)'  # an empty row, or a comment


def read_samples(path: Path, how: Reading) -> Iterator[pl.DataFrame]:
    """Read a table of samples, a batch at a time.

    Args:
        path: A text or Parquet file.
        how: What the user said about it.

    Yields:
        Columns named by their roles, with lengths in millimetres, and each sample's `line` in the file.

    Raises:
        InputError: If a column is missing or a row is bad. The message names the row's line.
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
    for block in _blocks(path, layout):
        cells = _cells(block, layout, line, numbers)
        chosen = {role: cells.to_series(index) for role, (index, _) in layout.roles.items()}
        batch = numbers.read(pl.DataFrame({"line": cells["line"], **chosen}))
        doubtful = _without_number(batch)
        if len(doubtful) or _may_be_ragged(cells, layout):
            rows = pl.Series(block.decode(errors="replace").split("\n")).gather(cells["line"] - line)
            is_row = ~rows.str.contains(_NO_ROW)
            bad = is_row & (cells["line"].is_in(doubtful.implode()) | _ragged(cells, rows, layout))
            if bad.any():
                raise InputError(
                    f"{place_in(path, cells['line'].filter(bad)[0])}: {rows.filter(bad)[0].strip()[:60]!r} "
                    f"is not a row of {layout.width} columns with numbers for {', '.join(layout.roles)}; "
                    "correct the row or delete it"
                )
            batch = batch.filter(is_row)
        line += block.count(b"\n") if b'"' in block else len(cells)
        yield batch


def _blocks(path: Path, layout: Layout) -> Iterator[bytes]:
    """Yield the lines below the headings in blocks of UTF-8."""
    sizes = itertools.chain([min(_FIRST_BYTES, _BLOCK_BYTES)], itertools.repeat(_BLOCK_BYTES))
    if not layout.is_utf8:
        with path.open(encoding=layout.encoding, errors="replace") as lines:
            list(itertools.islice(lines, layout.skipped))
            while text := lines.read(next(sizes)) + lines.readline():
                yield text.encode()
        return
    with path.open("rb") as file:
        start, end = sum(map(len, itertools.islice(file, layout.skipped))), path.stat().st_size
        while start < end:  # each block's end is found first, so that its bytes are copied only once
            stop = min(file.seek(start + next(sizes)) + len(file.readline()), end)
            file.seek(start)
            yield file.read(stop - start).removeprefix(codecs.BOM_UTF8)
            start = stop


def _cells(block: bytes, layout: Layout, first_line: int, numbers: NumberReader) -> pl.DataFrame:
    """Return the table's columns and `line`.

    Plain numbers are converted on the way, which takes half the time. If a cell is not plain or a row is too
    long, all cells stay text, and one more column holds what lies beyond the last.
    """
    separator, quoted = layout.separator, b'"' in block
    if quoted:  # drop the spaces around quoted cells, and stray quotes such as an inch mark
        after = "" if separator == " " else " *"
        block = _replaced(block, rf'(?m)(^|[{separator}]) *("(?:[^"]|"")*"){after}|"', "$1$2")
    mark = "." if separator == "," or b"." in block else ","

    def parse(block: bytes, width: int, types: dict[int, type[pl.DataType]]) -> pl.DataFrame:
        schema = {str(index): types.get(index, pl.String) for index in range(width)}
        is_headed = width > layout.width or block[:1].isspace()  # Polars sizes a table by its first line
        return pl.read_csv(
            f"{separator.join(schema)}\n".encode() + block if is_headed else block,
            has_header=is_headed,
            separator=separator,
            schema=schema,
            quote_char='"' if quoted else None,
            decimal_comma=mark == ",",
            truncate_ragged_lines=width > layout.width,
            encoding="utf8-lossy",
        )

    try:
        plain = {layout.roles[role][0]: kind for role, kind in numbers.plain_types(mark).items()}
        cells = parse(block, layout.width, plain)
    except pl.exceptions.PolarsError:
        if separator == " ":  # columns may be aligned with any number of spaces
            block = _replaced(block, r"(?m)^[ \t]+|( )[ \t]+", "$1")
        cells = parse(block, layout.width + 1, {})
    line = pl.int_range(first_line, first_line + len(cells), dtype=pl.UInt32, eager=True)
    if quoted:  # a quoted cell may run over several lines
        counts = pl.sum_horizontal(pl.col(pl.String).str.count_matches("\n"), pl.repeat(0, pl.len()))
        breaks = cells.select(counts.cast(pl.UInt32)).to_series()
        line += breaks.cum_sum() - breaks
    return cells.with_columns(line=line)


def _replaced(block: bytes, pattern: str, replacement: str) -> bytes:
    """Substitute with Polars, whose patterns run many times faster than Python's."""
    return pl.Series([block.decode(errors="replace")]).str.replace_all(pattern, replacement).item().encode()


def _may_be_ragged(cells: pl.DataFrame, layout: Layout) -> bool:
    return 0 < cells.to_series(layout.width - 1).null_count() < len(cells) or str(layout.width) in cells


def _ragged(cells: pl.DataFrame, rows: pl.Series, layout: Layout) -> pl.Series:
    """Return which rows end sooner than most rows do, or have a value beyond the last column."""
    separators = rows.str.count_matches(layout.separator, literal=True)
    ragged = (separators < layout.width - 1) & (separators < separators.median())
    ragged &= cells.to_series(layout.width - 1).is_null()
    if str(layout.width) in cells:
        ragged |= cells[str(layout.width)].str.contains(r"[^\s;,]").fill_null(False)
    return ragged


def _without_number(batch: pl.DataFrame) -> pl.Series:
    """Return the lines in which a value is missing or absurd."""
    if all(not column.has_nulls() and abs(float(column.sum())) < _LARGEST for column in batch.drop("line")):
        return batch["line"].clear()
    return batch.filter(~pl.all_horizontal((pl.all().abs() < _LARGEST).fill_null(False)))["line"]
