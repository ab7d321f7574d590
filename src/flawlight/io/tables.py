"""Names in a CSV file."""

from flawlight.errors import readable


def path_cell(path: str) -> str:
    """A path that a spreadsheet will not take for a formula, and that still leads to the same file.

    >>> path_cell("=1+1.png"), path_cell("photos/a.png")
    ('./=1+1.png', 'photos/a.png')
    """
    return readable(f"./{path}" if path.lstrip()[:1] in "=+-@" else path)
