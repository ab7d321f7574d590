"""Write CSV files whose text a spreadsheet shows as text."""

from pathlib import Path
from typing import Any

import polars as pl

from flawlight.errors import readable


def write_csv(path: Path, table: pl.DataFrame, **options: Any) -> None:
    """Write `table` to a CSV file of any name. `options` are those of Polars' `write_csv`."""
    with path.open("wb") as file:  # Polars takes only paths that are valid UTF-8
        table.write_csv(file, **options)


def path_cell(path: str) -> str:
    """Return a path that a spreadsheet will not take for a formula, and that leads to the same file.

    Examples:
        >>> path_cell("=1+1.png"), path_cell("photos/a.png")
        ('./=1+1.png', 'photos/a.png')
    """
    return readable(f"./{path}" if path.lstrip()[:1] in "=+-@" else path)


def text_cell(text: str) -> str:
    """Return text that a spreadsheet will not take for a formula.

    Examples:
        >>> text_cell("=1+1"), text_cell("bore")
        ("'=1+1", 'bore')
    """
    return readable(f"'{text}" if text.lstrip().startswith(tuple("=+-@")) else text)
