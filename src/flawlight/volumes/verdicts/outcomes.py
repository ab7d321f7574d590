"""The outcome of one rule in one zone, with what breaks the rule or puts it in doubt."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import polars as pl

Outcome = Literal["accept", "review", "reject"]

Point = tuple[float, ...]
"""A (z, y, x) place in the table's coordinates."""

HIDDEN = "a defect that breaks it could lie where the part was not inspected"
"""The doubt of a check that only a gap keeps from accepting."""

_NAMED = 5  # of the defects that break a rule: more would not fit in a sentence
_STANDINGS: tuple[Literal["certain", "uncertain", "possible"], ...] = ("certain", "uncertain", "possible")
_NOT_IN_SUMMARY = ("numbers", "suspects", "gaps", "breach", "doubt", "is_measured")


@dataclass(frozen=True)
class Culprit:
    """A defect that breaks a rule, or several that are judged as one."""

    ids: tuple[int, ...]
    """An uncalled candidate has none."""
    place: Point


@dataclass(frozen=True)
class Breach:
    """How a rule is broken in at least one of the three readings."""

    standing: Literal["certain", "uncertain", "possible"]
    """Whether the first reading to break it is the lenient, the measured or the harsh one."""
    lenient: float | None
    harsh: float | None
    """The rule's figure in those two readings, if they have one."""
    culprits: tuple[Culprit, ...]
    """The worst of those that are to blame."""
    unnamed: int
    """How many more there are."""
    place: Point | None = None
    """Where it is broken, if no defect's own place says so."""
    kind: str = ""
    """That of the worst culprit, if the rule does not imply it. With effects, it lists every culprit's."""

    @staticmethod
    def of(
        breaks: list[bool],
        values: Sequence[float | None],
        blamed: pl.DataFrame,
        place: np.ndarray | None = None,
        kind: str = "",
    ) -> "Breach":
        """Return the breach of a rule.

        Args:
            breaks: Whether the lenient, the measured and the harsh reading each break the rule.
            values: The rule's figure in each.
            blamed: The rows that are to blame, worst first.
            place: As the attribute.
            kind: As the attribute.
        """
        culprits = tuple(
            Culprit(tuple(one for one in ids[:_NAMED] if one is not None), tuple(centre))
            for ids, *centre in blamed.head(_NAMED).select("ids", "z", "y", "x").iter_rows()
        )
        standing, unnamed = _STANDINGS[breaks.index(True)], len(blamed) - len(culprits)
        point = None if place is None else tuple(place.tolist())
        return Breach(standing, values[0], values[2], culprits, unnamed, point, kind)


@dataclass(frozen=True)
class Check:
    """The outcome of one rule in one zone."""

    zone: str
    rule: str
    limit: str
    outcome: Outcome
    value: float | None
    low: float | None
    high: float | None
    unit: str
    defects: list[int]
    """The ids of the worst that break the rule, or may."""
    part: int | None = None
    """Which part it was checked for, in a scan of several."""
    settings: dict[str, Any] = field(default_factory=dict)
    """The other keys that shape the rule, as they were given."""
    numbers: list[int] = field(default_factory=list, repr=False)
    """The numbers of all that break the rule or may, worst first. Uncalled candidates are among them."""
    suspects: list[int] = field(default_factory=list, repr=False)
    """The numbers of those that may break it, but do not in the lenient reading, likeliest first."""
    gaps: list[int] = field(default_factory=list, repr=False)
    """The numbers of the gaps that could hide a breach."""
    breach: Breach | None = field(default=None, repr=False)
    """How the rule is broken, if any reading breaks it."""
    doubt: str = field(default="", repr=False)
    """A clause that says why the scan cannot settle the rule, if it cannot."""
    is_measured: bool = field(default=True, repr=False)
    """False if the rule's figure could not be worked out at all."""
    bound: float | None = None
    """The `limit` as a number in the `unit`. That of a feature is in its `settings`."""
    ruled: Literal["met", "not met"] | None = None
    """What an inspector has ruled, if that gave the outcome."""
    finding: str = ""
    """All of this as a sentence."""

    @property
    def reason(self) -> str:
        """The `finding` of a rule that is not met. One that accepts has none."""
        return "" if self.outcome == "accept" else self.finding

    @property
    def count(self) -> int:
        """How many break the rule, or may."""
        return len(self.numbers)

    def summary(self) -> dict[str, Any]:
        """Return its entry under `rules` in `summary.json`."""
        shown = {name: value for name, value in vars(self).items() if name not in _NOT_IN_SUMMARY}
        return shown | {"reason": self.reason, "count": self.count}


def named(blamed: pl.DataFrame | None) -> dict[str, Any]:
    """Return a check's `defects` and `numbers`, from the rows that are to blame."""
    if blamed is None:
        return {"defects": []}
    ids, numbers = (blamed[name].explode().drop_nulls() for name in ("ids", "numbers"))
    return {"defects": ids.head(_NAMED).to_list(), "numbers": numbers.to_list()}


def suspects(lenient: pl.DataFrame, *harsher: pl.DataFrame) -> list[int]:
    """Return the numbers of the rows that a `harsher` reading blames, and the `lenient` one does not."""
    sure, *others = (one["numbers"].explode().drop_nulls().cast(int) for one in (lenient, *harsher))
    numbers = pl.concat(others).unique(maintain_order=True)
    return numbers.filter(~numbers.is_in(sure.implode())).to_list()
