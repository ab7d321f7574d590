"""A table's cells as numbers, whether a point or a comma marks their decimals."""

import re

import polars as pl

from flawlight.meltpool.read.columns import Roles

_OTHER = {".": ",", ",": "."}
_SWITCH = {"true": "1", "false": "0", "on": "1", "off": "0", "yes": "1", "no": "0"}
_EITHER = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"  # 1.020 is about one, or about a thousand
_SPACES = " \xa0\u202f\u2009'\u2019"  # and apostrophes, all of which can only group thousands
_PREVIEW = 16  # cells, which usually show a column's decimal mark


class AmbiguousNumberError(ValueError):
    """Nothing in a table shows whether the mark in this cell is for decimals or thousands."""

    def __init__(self, cell: str, role: str, line: int) -> None:
        mark = "point" if "." in cell else "comma"
        other = "comma" if mark == "point" else "point"
        super().__init__(
            f"its {role}, {cell}, could have decimals or thousands; give --decimal {mark} if the {mark} "
            f"marks decimals, or --decimal {other} if it means {re.sub('[.,]', '', cell)}"
        )
        self.line = line


class NumberReader:
    """Reads one file's batches in order, and remembers which decimal marks its columns have shown.

    A number shows its mark when the mark cannot group thousands, as in 0.125, 1,5 or 1.020,5. A column that
    shows none follows the other columns.

    Args:
        roles: The table's columns.
        decimal: The decimal mark that the user gave, if any.
        separator: What stands between the cells. If it is a comma, a point usually marks decimals.
    """

    def __init__(self, roles: Roles, decimal: str | None, separator: str = "") -> None:
        self.factors = {role: factor for role, (_, factor) in roles.items()}
        self.given = decimal
        self.usual = {"."} if separator == "," else set()
        self.shown: dict[str, set[str]] = {role: {decimal} if decimal else set() for role in roles}

    def plain_types(self, mark: str) -> dict[str, type[pl.DataType]]:
        """Return the type in which each column's cells are safe to convert as they stand, given the mark."""
        return {
            role: _type_of(role) if shown else pl.Int32
            for role, shown in self.shown.items()
            if shown <= {mark}
        }

    def read(self, cells: pl.DataFrame) -> pl.DataFrame:
        """Return `line` and a column for each role, in millimetres. A cell that is no number becomes null.

        Raises:
            AmbiguousNumberError: If nothing shows whether a cell's mark is for decimals or thousands.
        """
        numbers = {role: self._plain(cells[role], role) for role in self.factors}
        untidy = {
            role: _tidied(cells[role])
            for role, column in numbers.items()
            if column.null_count() > cells[role].null_count()
        }
        for role, text in untidy.items():
            self._learn(text, role)
        for role, text in untidy.items():
            numbers[role] = self._marked(text, role, cells["line"])
        scaled = {
            role: numbers[role] if factor == 1 else numbers[role] * factor
            for role, factor in self.factors.items()
        }
        return pl.DataFrame({"line": cells["line"], **scaled})

    def _plain(self, text: pl.Series, role: str) -> pl.Series:
        """Convert the cells that hold only digits and the column's own mark. The others become null."""
        if text.dtype != pl.String:
            return text.cast(_type_of(role)) if text.dtype == pl.Int32 else text
        preview = text.head(_PREVIEW).drop_nulls().to_list()
        if any(cell != cell.strip() for cell in preview):
            text = text.str.strip_chars()
        if not self.shown[role]:
            self.shown[role] = {mark for cell in preview for mark in _OTHER if _shows(cell.strip(), mark)}
        if self.shown[role] == {"."}:
            return text.cast(_type_of(role), strict=False)
        if self.shown[role] == {","} and not text.str.contains(".", literal=True).any():
            return text.str.replace(",", ".", literal=True).cast(_type_of(role), strict=False)
        return text.cast(pl.Int32, strict=False).cast(_type_of(role))

    def _learn(self, text: pl.Series, role: str) -> None:
        if self.given:
            return
        # No build measures thousands of millimetres, though a table may be in a smaller unit than it says.
        if role in "xyz" and self.factors[role] >= 1 and not _has_hundreds(text):
            telling = text
        else:
            telling = text.filter(~text.str.contains(_EITHER))
        self.shown[role] |= {mark for mark in _OTHER if telling.str.contains(_written_with(mark)).any()}

    def _marked(self, text: pl.Series, role: str, lines: pl.Series) -> pl.Series:
        marks = self.shown[role] or set().union(*self.shown.values()) or self.usual
        either = text.str.contains(_EITHER).fill_null(False)
        if len(marks) == 1:
            # Another column's mark does not settle 1.020 beside 950, which is how thousands look.
            is_doubted = not self.shown[role] and _has_hundreds(text)
            either &= text.str.contains(min(marks), literal=True).fill_null(False) & is_doubted
        if either.any():
            raise AmbiguousNumberError(text.filter(either)[0], role, lines.filter(either)[0])
        cell = pl.first()
        readings = [
            pl.when(cell.str.contains(_written_with(mark)) | cell.str.contains(_grouped_by(_OTHER[mark])))
            .then(cell.str.replace_all(_OTHER[mark], "", literal=True).str.replace(",", ".", literal=True))
            .cast(pl.Float64, strict=False)
            for mark in sorted(marks or _OTHER)
        ]
        readings.append(pl.when(~cell.str.contains("[.,]")).then(cell).cast(pl.Float64, strict=False))
        if role == "on":
            readings.append(cell.str.to_lowercase().replace_strict(_SWITCH, default=None).cast(pl.Float64))
        if role == "laser":  # which may have a name
            readings.append(pl.when(cell != "").then(cell.hash(0) % 1_000_000).cast(pl.Float64))
        return text.to_frame().select(pl.coalesce(readings).cast(_type_of(role))).to_series()


def _type_of(role: str) -> type[pl.DataType]:
    return pl.Float64 if role in ("z", "layer") else pl.Float32


def _tidied(cells: pl.Series) -> pl.Series:
    """Return the cells without padding, typographic minus signs, or spaces between thousands."""
    text = cells.cast(pl.String).str.strip_chars(f"{_SPACES}\t,;").str.replace("\u2212", "-", literal=True)
    return text.str.replace_all(rf"[{_SPACES}](\d{{3}})\b", "$1")


def _has_hundreds(text: pl.Series) -> bool:
    """Return whether a cell is a whole number just below those whose thousands would be marked."""
    return bool(text.str.contains(r"^[-+]?\d{3}$").any())


def _shows(cell: str, mark: str) -> bool:
    return mark in cell and bool(re.match(_written_with(mark), cell)) and not re.match(_EITHER, cell)


def _written_with(mark: str) -> str:
    """Return the pattern of a number with this decimal mark, and perhaps the other between thousands."""
    return rf"^[-+]?(\d*|[1-9]\d{{0,2}}([{_OTHER[mark]}]\d{{3}})+)[{mark}]\d*([eE][-+]?\d+)?$"


def _grouped_by(mark: str) -> str:
    """Return the pattern of a whole number with this mark between thousands."""
    return rf"^[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+$"
