"""CSV files, and names in them."""

from pathlib import Path
from typing import Any

import polars as pl

from flawlight.errors import readable


def write_csv(path: Path, table: pl.DataFrame, **options: Any) -> None:
    with path.open("wb") as file:  # Polars takes only paths that are valid UTF-8
        table.write_csv(file, **options)


def path_cell(path: str) -> str:
    """A path that a spreadsheet will not take for a formula, and that still leads to the same file.

    >>> path_cell("=1+1.png"), path_cell("photos/a.png")
    ('./=1+1.png', 'photos/a.png')
    """
    return readable(f"./{path}" if path.lstrip()[:1] in "=+-@" else path)


def text_cell(text: str) -> str:
    """Text that a spreadsheet will not take for a formula.

    >>> text_cell("=1+1"), text_cell("bore")
    ("'=1+1", 'bore')
    """
    return readable(f"'{text}" if text.lstrip().startswith(tuple("=+-@")) else text)
