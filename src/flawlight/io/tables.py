"""Names in a CSV file."""

from flawlight.errors import readable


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
