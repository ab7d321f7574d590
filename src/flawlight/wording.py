"""The number formats and the small words that the command, the report, the PDF and the workbench share."""

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Self

Entry = Mapping[str, Any]

BLANK = "–"
"""Stands for a figure that does not exist."""

SEVERITY = ("error", "reject", "review", "accept")
"""The outcomes, worst first."""

SIGNS = {"accept": "✓", "reject": "✕", "review": "?", "error": "!"}


@dataclass(frozen=True)
class Numbers:
    """Writes places to the voxel, and lengths to a tenth of a voxel or to the micrometre, if that is finer.

    >>> numbers = Numbers("mm", 0.02)
    >>> numbers.place(-210.137), numbers.size(0.41234), numbers.length(None)
    ('-210.14', '0.412 mm', '–')
    """

    unit: str
    """mm, or voxels if their size is unknown."""
    voxel: float
    """The shortest side of a voxel, in that unit."""

    @classmethod
    def of(cls, summary: Entry) -> Self:
        """Return the formats that suit a result's voxel size."""
        return cls.for_voxels(summary["spacing"])

    @classmethod
    def for_voxels(cls, spacing: Sequence[float] | None) -> Self:
        """Return the formats that suit a voxel size in millimetres, which may be unknown."""
        return cls("mm", min(spacing)) if spacing else cls("voxels", 1)

    @property
    def cubic(self) -> str:
        """The unit of volumes."""
        return "mm³" if self.unit == "mm" else "voxels"

    @property
    def digits(self) -> int:
        """The decimals that tell one voxel's place from the next."""
        return max(-math.floor(math.log10(self.voxel) + 1e-6), 0)

    def place(self, value: float | None) -> str:
        """Return a coordinate to the voxel, without its unit."""
        return BLANK if value is None else f"{value:z.{self.digits}f}"

    def point(self, row: Entry, prefix: str = "") -> str:
        """Return the place in a row's x, y and z, or in its columns with a `prefix` such as "cad_"."""
        return ", ".join(f"{axis}\xa0{self.place(row[prefix + axis])}" for axis in "xyz")

    def length(self, value: float | None, signed: bool = False) -> str:
        """Return a length without its unit. One that is `signed` shows a plus sign too."""
        digits = max(self.digits + 1, 3 * (self.unit == "mm"))
        return BLANK if value is None else f"{value:{'+' if signed else ''}z.{digits}f}"

    def size(self, value: float | None, signed: bool = False) -> str:
        """Return a length with its unit."""
        return BLANK if value is None else f"{self.length(value, signed)} {self.unit}"

    def measured(self, value: float | None, unit: str) -> str:
        """Return a check's figure, whose unit is a length, a percentage, a stress, or none for a count."""
        if value is None:
            return BLANK
        if unit.startswith("MPa"):
            return f"{figure(value)} {unit}"
        return percent(value) if unit == "%" else self.size(value) if unit else f"{value:,.0f}"


def figure(value: float | None) -> str:
    """Return a number to three significant digits, or whole if it is larger, and never with an exponent."""
    if value is None:
        return BLANK
    digits = max(2 - math.floor(math.log10(abs(value))), 0) if value else 0
    return f"{value:,.{digits}f}"


def percent(value: float | None) -> str:
    """Return a percentage with its sign."""
    return BLANK if value is None else f"{figure(value)} %"


def chance(probability: float) -> str:
    """Return a probability as a percentage, which never claims certainty."""
    return f"{min(100 * probability, 99.9):.1f} %"


def share(fraction: float) -> str:
    """Return a share of the material as a percentage, rounded down so that it never claims too much."""
    return f"{int(100 * fraction)} %"


def count(number: int, noun: str) -> str:
    """Return a `number` with its `noun`, which takes an s unless the number is 1."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def moment(time: datetime) -> str:
    """Return a time to the minute, in UTC."""
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def listed(items: Sequence[str], last: str = "and") -> str:
    """Return words as a list in a sentence.

    >>> listed(["pore", "crack", "inclusion"], "or")
    'pore, crack or inclusion'
    """
    return f" {last} ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def isolated(text: str) -> str:
    """Return a user's `text` so that it keeps its own direction of writing within an English sentence."""
    text = re.sub("[\u2066-\u2069]", lambda mark: f"[U+{ord(mark[0]):04X}]", text)
    return f"\u2068{text}\u2069" if {"R", "AL"} & set(map(unicodedata.bidirectional, text)) else text
