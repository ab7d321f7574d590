"""What a document is made of. The page, the PDF and the workbench each know how to draw these."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, is_dataclass
from typing import Any, Literal

from flawlight.report.plots import Drawing

Prose = Literal["text", "note", "strong"]
Pairs = Literal["figures", "facts", "checksums"]


@dataclass(frozen=True)
class Cell:
    """One cell of a table, or one value among some facts."""

    text: str = ""
    note: str = ""
    """It stands below, in smaller letters."""
    outcome: str | None = None
    """It stands before the text, with its sign and its colour."""
    defects: Sequence[int] = ()
    """The numbers of those that it links to."""


@dataclass(frozen=True)
class Block:
    """One piece of a section. Its `kind` says what its `items` are.

    | Kind | Items |
    |---|---|
    | text, note, strong | Sentences |
    | verdict | Its reasons. The `heading` is the outcome. |
    | figures, facts, checksums | Pairs of a name and a value |
    | table | Rows of `Cell`s, under the `columns` |
    | key | A symbol, a colour and a name for each entry |
    | bar | Rows of a name and a value for each colour. The `columns` are the colours. |
    | pictures, card | Pairs of a `Drawing` and its caption. A card is for the defect with this `number`. |
    """

    kind: Literal[Prose, Pairs, "verdict", "table", "key", "bar", "pictures", "card"]
    items: Sequence[Any]
    heading: str = ""
    note: str = ""
    columns: Sequence[str] = ()
    number: int = 0


@dataclass(frozen=True)
class Section:
    """Some blocks under a `heading`. Its `name` is its anchor in a page."""

    name: str
    heading: str
    blocks: Sequence[Block]


def section(name: str, heading: str, *blocks: Block) -> Section:
    """Return a section with those of the `blocks` that hold anything."""
    return Section(name, heading, [one for one in blocks if one.items or one.kind == "card"])


def prose(kind: Prose, *sentences: str | None) -> Block:
    """Return a paragraph of those `sentences` that are not empty."""
    return Block(kind, list(filter(None, sentences)))


def table(columns: Sequence[str], rows: Sequence[Sequence[Any]], heading: str = "", note: str = "") -> Block:
    """Return a table, in whose `rows` plain text stands for a cell."""
    cells = [[one if isinstance(one, Cell) else Cell(one) for one in row] for row in rows]
    return Block("table", cells, heading, note, columns)


def as_data(value: Any, shown: Callable[[str], Any] = str) -> Any:
    """Return some of a document as JSON can hold it. Drawings are SVG, and text is as it is to be `shown`."""
    if isinstance(value, Drawing):
        return str(value.svg())
    if isinstance(value, dict) or is_dataclass(value):
        entries = value if isinstance(value, dict) else vars(value)
        return {name: as_data(one, shown) for name, one in entries.items()}
    if isinstance(value, list | tuple):
        return [as_data(one, shown) for one in value]
    return shown(value) if isinstance(value, str) else value
