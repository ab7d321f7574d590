"""How a text table is written: its encoding, its separator, and where its rows begin."""

import csv
import io
import itertools
import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from flawlight.errors import InputError
from flawlight.io.headers import detected
from flawlight.io.units import millimetres_in
from flawlight.meltpool.read.columns import Reading, Roles, no_columns

_HEAD_BYTES, _HEAD_LINES = 1 << 16, 200  # within which the headings must lie
_SEPARATORS = "\t;,| "  # the earlier wins, since a heading may hold the later ones
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # how .xlsx or .ods, and .xls, begin
_ACONITY = ("x", "y", "signal", "pyrometer 2")


@dataclass(frozen=True)
class Layout:
    """How one text table is written. `width` is its number of columns."""

    encoding: str
    separator: str
    skipped: int
    """Lines before the first row."""
    width: int
    roles: Roles
    is_utf8: bool
    """Whether its bytes can be parsed as they are, which needs UTF-8 and line feeds."""


def find_layout(path: Path, how: Reading) -> Layout:
    """Return the layout that goes with the first line whose headings name every needed column.

    Args:
        path: The table's file.
        how: What the user said about its columns and units.

    Raises:
        InputError: If no line names them all, or the file is a workbook.
    """
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
        while not head[-1:].isascii() and (more := file.read(4)):  # so as to end on a whole character
            head += more
    if head.startswith(_WORKBOOKS):
        raise InputError(f"{path}: is a workbook or an archive; save its table as CSV")
    text, encoding = detected(head)
    is_utf8 = encoding == "utf_8" and not re.search("\r[^\n]", text)
    if path.suffix.lower() == ".pcd":
        if not how.unit:
            raise InputError(
                f"{path}: Aconity files are in the machine's own units; give --unit, such as 0.01mm"
            )
        return Layout(encoding, " ", 0, len(_ACONITY), how.roles(_ACONITY, path), is_utf8)
    lines = [line.rstrip("\n") for line in itertools.islice(io.StringIO(text, newline=None), _HEAD_LINES)]
    nearest: tuple[list[str], list[str]] = (how.lacks({}), lines[:1])
    for number, line in enumerate(lines, 1):
        line = re.sub(r"^# +", "", line)  # NumPy writes the headings as a comment
        separator = _separator(line)
        header = _split(line, separator)
        if lacking := how.lacks(roles := how.roles(header, path)):
            nearest = min(nearest, (lacking, header), key=lambda one: len(one[0]))
            continue
        below = next((row for row in lines[number:] if row.strip() and not row.startswith("# ")), line)
        if len(_split(below, separator)) < len(header):  # NumPy lets headings and rows differ in this
            separator = _row_separator(below, len(header)) or separator
        units = [cell.strip(" #[]()") for cell in _split("".join(lines[number : number + 1]), separator)]
        if len(units) == len(header) and all(_is_unit(units[roles[axis][0]]) for axis in "xy"):
            number, roles = number + 1, how.roles(header, path, units)
        return Layout(encoding, separator, number, len(header), roles, is_utf8)
    raise no_columns(path, *nearest)


@lru_cache(maxsize=256)  # every layer's file has the same headings
def _separator(line: str) -> str:
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    try:
        return sniffer.sniff(re.sub(r'"[^"]*"', "name", line), _SEPARATORS).delimiter
    except csv.Error:  # the line has one cell
        return ","


def _row_separator(row: str, width: int) -> str | None:
    separator = _separator(row)
    return separator if len(_split(row, separator)) == width else None


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":  # a unit in brackets belongs to the name before it
        line = re.sub(r"(?<=\w) +(?=[(\[])", "", line.strip())
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))


def _is_unit(text: str) -> bool:
    return text == "-" or bool(millimetres_in(text))
