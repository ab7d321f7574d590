"""What an inspector has decided about a result, and which of those decisions still hold."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import AwareDatetime, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from flawlight.errors import InputError, readable
from flawlight.volumes.verdicts.rules import Kind

Action = Literal["confirm", "dismiss", "reclassify", "add", "clear", "undo", "sign", "judge"]

_NEEDS: dict[Action, set[str]] = {
    "confirm": {"defects"},
    "dismiss": {"defects"},
    "reclassify": {"defects", "kind"},
    "add": {"defects", "kind", "place", "size"},
    "clear": {"gaps"},
    "undo": {"undoes"},
    "sign": set(),
    "judge": {"rules"},
}
_LONGEST_TEXT = 2000  # letters, which is half a page of the report


def _tidy(text: Any) -> Any:
    return readable(text.strip()) if isinstance(text, str) else text


Text = Annotated[str, Field(max_length=_LONGEST_TEXT), BeforeValidator(_tidy)]
Number = Annotated[int, Field(ge=1)]
Extent = Annotated[float, Field(gt=0)]


class Decision(BaseModel):
    """One entry in a result's record. Places and sizes are in the coordinates and the unit of the table."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    revision: int
    """The revision of the result that it made."""
    action: Action
    """What was decided. An entry that brings new rules is a `judge`."""
    name: Text
    reason: Text
    time: AwareDatetime
    defects: tuple[Number, ...] = ()
    """The numbers of the defects or uncalled candidates that it concerns."""
    gaps: tuple[Number, ...] = ()
    kind: Kind | None = None
    place: tuple[float, float, float] | None = None
    """The (x, y, z) of an added defect."""
    size: Extent | tuple[Extent, Extent, Extent] | None = None
    """A diameter that the inspector measured, or the extents of an added defect along x, y and z."""
    undoes: Number | None = None
    rules: dict[str, Any] | None = None
    serial: Text = ""
    """The serial number of the part that a signature is for."""
    verdict: Literal["accept", "review", "reject"] | None = None
    """The verdict just after it."""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        given = {name for name in set().union(*_NEEDS.values()) if getattr(self, name)}
        if self.action == "confirm" and isinstance(self.size, float):
            given.remove("size")
        if self.serial and self.action != "sign":
            given.add("serial")
        if lacking := _NEEDS[self.action] - given:
            raise ValueError(f"{self.action} needs {' and '.join(sorted(lacking))}")
        if spare := given - _NEEDS[self.action]:
            raise ValueError(f"{self.action} takes no {' or '.join(sorted(spare))}")
        if not self.name and self.action != "judge":
            raise ValueError("a decision needs the inspector's name")
        if not self.reason and self.action not in ("judge", "sign"):
            raise ValueError("a decision needs a reason")
        return self

    def describe(self) -> str:
        """Return what was decided, as a phrase such as "Dismissed defects 3, 17"."""
        defects = _listed("defect", self.defects)
        return {
            "confirm": f"Confirmed {defects}" + (f", with a diameter of {self.size}" if self.size else ""),
            "dismiss": f"Dismissed {defects}",
            "reclassify": f"Reclassified {defects} as {self.kind}",
            "add": f"Added {defects} ({self.kind})",
            "clear": f"Cleared {_listed('gap', self.gaps)} in the coverage",
            "undo": f"Undid revision {self.undoes}",
            "sign": "Signed the result"
            + f" for serial number {self.serial}" * bool(self.serial)
            + (f", whose verdict is {self.verdict}" if self.verdict else ""),
            "judge": "Judged by new rules",
        }[self.action]

    def summary(self) -> dict[str, Any]:
        """Return its entry in `summary.json`."""
        return self.model_dump(mode="json", exclude_defaults=True) | {"description": self.describe()}


def _listed(noun: str, numbers: Sequence[int]) -> str:
    return f"{noun}{'s' if len(numbers) > 1 else ''} {', '.join(map(str, numbers))}"


def _not_undone(record: Sequence[Decision]) -> list[Decision]:
    undone = {entry.undoes for entry in record}
    return [entry for entry in record if entry.revision not in undone and entry.action != "undo"]


def in_force(record: Sequence[Decision]) -> tuple[Decision, ...]:
    """Return the decisions about defects and gaps that have not been undone."""
    return tuple(entry for entry in _not_undone(record) if entry.action not in ("sign", "judge"))


def signatures(record: Sequence[Decision]) -> tuple[Decision, ...]:
    """Return the signatures that have not been undone, and after which the result has not changed."""
    signed = {entry.revision for entry in record if entry.action == "sign"}
    changes = (one.revision for one in record if one.action != "sign" and one.undoes not in signed)
    last = max(changes, default=0)
    return tuple(entry for entry in _not_undone(record) if entry.revision > last)


def check_entries(record: Sequence[Decision], defects: int, gaps: int) -> None:
    """Refuse an entry that names what was not there, in a result that began with so many of each.

    Raises:
        InputError: If an entry names a defect, a gap or a decision that did not exist then.
    """
    standing: dict[int, Decision] = {}
    withdrawn: set[int] = set()
    for entry in record:
        if entry.action == "add":
            defects += 1
            if entry.defects != (defects,):
                raise InputError(f"the added defect must have the number {defects}")
        for number in entry.defects:
            if number > defects or number in withdrawn:
                raise InputError(f"there is no defect {number}")
        if (number := max(entry.gaps, default=0)) > gaps:
            raise InputError(f"there is no gap {number}")
        if entry.undoes:
            if not (undone := standing.pop(entry.undoes, None)):
                raise InputError(f"revision {entry.undoes} is no decision that still stands")
            withdrawn.update(undone.defects if undone.action == "add" else ())
        elif entry.action != "judge":
            standing[entry.revision] = entry
