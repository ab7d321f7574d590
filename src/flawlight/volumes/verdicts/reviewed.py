"""The detector's candidates as the inspector's decisions leave them.

Row k of the table has the number k + 1 for good, and no decision changes a row's outline. So whatever was
worked out from the outlines holds after any decision.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from flawlight.arrays.boxes import corner, sides
from flawlight.tiles.regions import Painter
from flawlight.volumes.expected.findings import MISSING
from flawlight.volumes.explain.defects import Indications
from flawlight.volumes.explain.kinds import SHAPE_KINDS
from flawlight.volumes.explain.neighbours import Boundaries
from flawlight.volumes.verdicts.added import Added, WithAdded, flat_volumes
from flawlight.volumes.verdicts.decisions import Decision, in_force

IS_VOUCHED_FOR = pl.col("decision").is_not_null() & pl.col("called")
"""Whether an inspector has said that a row is a real defect."""

_DIAMETERS = ("diameter", "diameter_low", "diameter_high")
_OTHER_SIZES = (
    ("equivalent_diameter", 1, 1.0),
    ("sqrt_area", 1, np.sqrt(np.pi) / 2),
    ("volume", 3, np.pi / 6),
)
"""Each with the power of the diameter that it goes by, and its value for a ball of diameter 1."""
_NOT_REAL = {"decision": "dismissed", "called": False, "probability": 0.0, "uncertainty": 0.0}
_REAL: dict[str, Any] = {"called": True, "probability": 1.0, "uncertainty": 0.0}


@dataclass(frozen=True, kw_only=True)
class Reviewed(Indications):
    """The table has the detector's rows, and then those that were added.

    It gains `decision`, and `kind_is_stated` for a row whose kind the inspector gave.
    """

    added: tuple[Added, ...] = ()
    withdrawn: frozenset[int] = frozenset()
    """The numbers of the additions that were undone. Their rows only keep the later numbers in place."""
    rulings: tuple[Decision, ...] = ()
    """The decisions in force that pass or fail a rule."""

    @staticmethod
    def of(found: Indications) -> "Reviewed":
        """Return the candidates with no decision made, unless they have been reviewed already."""
        if isinstance(found, Reviewed):
            return found
        table = found.table.with_columns(decision=pl.lit(None, pl.String), kind_is_stated=False)
        return replace(Reviewed(**{one.name: getattr(found, one.name) for one in fields(found)}), table=table)

    @property
    def detected_count(self) -> int:
        """How many of the rows are the detector's."""
        return len(self.table) - len(self.added)

    @property
    def rows(self) -> pl.DataFrame:
        """The table as it is shown: with each row's `number`, and without the additions that were undone."""
        return self.table.with_row_index("number", 1).filter(~pl.col("number").is_in(list(self.withdrawn)))

    @cached_property
    def ids(self) -> Painter:
        """Gives 0, or the `id` of the defect that holds each voxel."""
        return self.painted(self._numbered * self.table["called"].to_numpy())

    @cached_property
    def numbers(self) -> Painter:
        """Gives 0, or the number of the row that holds each voxel, whether it is called or not."""
        return self.painted(self._numbered)

    @property
    def boxes(self) -> np.ndarray:
        """The low corner and the high one of the box around each row, as six numbers."""
        rows = self.table["row"].to_numpy()[: self.detected_count]
        added = [np.r_[corner(one.box), corner(one.box) + sides(one.box)] for one in self.added]
        return np.vstack([np.c_[self.regions.low[rows], self.regions.high[rows]], *added])

    def painted(self, values: np.ndarray) -> Painter:
        """Return a volume in which each row, detected or added, has its own of `values`."""
        painter, own = super().painted(values[: self.detected_count]), values[self.detected_count :]
        numbered = enumerate(zip(self.added, own, strict=False), self.detected_count + 1)
        added = tuple(pair for number, pair in numbered if pair[1] and number not in self.withdrawn)
        return WithAdded(painter.store, painter.starts, painter.values, added) if added else painter

    @property
    def _numbered(self) -> np.ndarray:
        return np.arange(1, len(self.table) + 1, dtype=np.uint32)

    def after(self, record: Sequence[Decision], added: Sequence[Added]) -> "Reviewed":
        """Return the detector's own candidates as a record leaves them. `added` has one for each addition."""
        found = self._with(added) if added else self
        changes: dict[int, dict[str, Any]] = defaultdict(dict)
        standing = in_force(record)
        for decision in standing:
            for number in decision.defects if decision.action != "pass" else ():
                changes[number] |= _change(decision, number, changes[number])
        withdrawn = set()
        for addition in (one for one in record if one.action == "add"):
            number, voxel = addition.defects[0], self.boundaries.spacing.min()
            if addition not in standing:
                withdrawn.add(number)
                changes[number] = _NOT_REAL | {"kind": addition.kind, "decision": None}
            elif isinstance(addition.size, float) and addition.format_version > 1:  # format 1 meant a ball
                changes[number] |= flat_volumes(changes[number]["kind"], addition.size, voxel)
        table = found.table
        for name in {name for change in changes.values() for name in change}:
            values = {number - 1: change[name] for number, change in changes.items() if name in change}
            rows = sorted(values)
            column = pl.Series([values[row] for row in rows], dtype=table[name].dtype)
            table = table.with_columns(table[name].clone().scatter(rows, column))
        detected = found.table["diameter"].fill_null(found.table["equivalent_diameter"])
        table = _with_stated_shapes(_with_stated_sizes(table, detected))
        rulings = tuple(one for one in standing if one.rule)
        return replace(found, table=table, withdrawn=frozenset(withdrawn), rulings=rulings)

    def _with(self, added: Sequence[Added]) -> "Reviewed":
        old, first = self.boundaries, len(self.regions)
        rows = [one.row | {"row": first + index} for index, one in enumerate(added)]
        boundaries = Boundaries(
            np.concatenate([old.points, *(one.points for one in added)]),
            np.r_[old.starts, old.starts[-1] + np.cumsum([len(one.points) for one in added])],
            np.vstack([old.centres, *(one.centre * old.spacing for one in added)]),
            np.r_[old.radii, [one.row["diameter"] / 2 for one in added]],
            old.spacing,
        )
        table = pl.concat([self.table, pl.DataFrame(rows, self.table.schema)], rechunk=True)
        return replace(self, table=table, boundaries=boundaries, added=tuple(added))


def _change(decision: Decision, number: int, earlier: dict[str, Any]) -> dict[str, Any]:
    """Return the cells that a decision sets in a row."""
    if decision.action == "dismiss":
        return _NOT_REAL
    change = _REAL | {"id": number, "decision": "reclassified" if "kind" in earlier else "confirmed"}
    if decision.kind:
        change |= {"kind": decision.kind, "kind_is_stated": True, "decision": "reclassified"}
    if decision.action == "add" or earlier.get("source"):
        change |= {"decision": "added", "source": "inspector"}
    if decision.action == "confirm" and decision.size:
        change |= dict.fromkeys(_DIAMETERS, decision.size)
    return change


def _with_stated_sizes(table: pl.DataFrame, detected: pl.Series) -> pl.DataFrame:
    """Widen the intervals of a defect's other sizes, where an inspector has measured its diameter.

    It may differ only in length, or in every direction alike. No size exceeds that of a ball.
    """
    diameter = pl.col("diameter")
    ratio, columns = diameter / detected, []
    for name, power, of_ball in _OTHER_SIZES:
        for end, factor in (("", pl.lit(1)), ("_low", ratio.clip(None, 1)), ("_high", ratio.clip(1))):
            scaled = (pl.col(name + end) * factor**power).clip(None, of_ball * diameter**power)
            columns.append(pl.when(diameter != detected).then(scaled).otherwise(name + end))
    return table.with_columns(columns)


def _with_stated_shapes(table: pl.DataFrame) -> pl.DataFrame:
    """Make a finding of shape of what an inspector calls missing or extra material.

    If no deviation was measured there, it is taken to be as deep as it is wide.
    """
    is_stated, is_shape = pl.col("kind_is_stated"), pl.col("kind").is_in(SHAPE_KINDS)
    sign = pl.when(kind=MISSING).then(-1).otherwise(1)
    deviation = sign * pl.col("deviation").abs().fill_null(pl.col("diameter"))
    return table.with_columns(
        shape_kind=pl.when(is_stated).then(pl.when(is_shape).then("kind")).otherwise("shape_kind"),
        deviation=pl.when(IS_VOUCHED_FOR & is_shape).then(deviation).otherwise("deviation"),
    )
