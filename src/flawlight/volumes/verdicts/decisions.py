"""What an inspector has decided about a result, and which of those decisions still hold."""

import unicodedata
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import AwareDatetime, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from flawlight.errors import InputError, readable
from flawlight.volumes.verdicts.outcomes import Check, Outcome
from flawlight.volumes.verdicts.rule_changes import rule_changes
from flawlight.volumes.verdicts.rules import Kind
from flawlight.volumes.verdicts.words import scoped_requirement
from flawlight.wording import moment

Action = Literal["confirm", "dismiss", "reclassify", "add", "clear", "pass", "fail", "undo", "sign", "judge"]

RECORD_VERSION = 2
"""That of the entries which are written today."""

_NEEDS: dict[Action, set[str]] = {
    "confirm": {"defects"},
    "dismiss": {"defects"},
    "reclassify": {"defects", "kind"},
    "add": {"defects", "kind", "place", "size"},
    "clear": {"gaps"},
    "pass": {"rule"},
    "fail": {"rule"},
    "undo": {"undoes"},
    "sign": set(),
    "judge": {"rules"},
}
_MAY_HAVE = {"pass": {"defects"}, "fail": {"defects", "gaps"}}
_LONGEST_TEXT = 2000  # letters, which is half a page of the report
_FILLERS = "\u115f\u1160\u2800\u3164\uffa0"  # Unicode counts these as letters or symbols, but they are blank


def _tidy(text: Any) -> Any:
    return readable(text.strip()) if isinstance(text, str) else text


def _is_visible(text: str) -> bool:
    return any(unicodedata.category(one)[0] in "LNPS" and one not in _FILLERS for one in text)


Text = Annotated[str, Field(max_length=_LONGEST_TEXT), BeforeValidator(_tidy)]
Number = Annotated[int, Field(ge=1)]
Extent = Annotated[float, Field(gt=0)]


class Ruled(BaseModel):
    """The rule that an inspector has passed or failed. The ruling holds only while it stays just as it is."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    rule: str
    zone: str
    part: int | None
    limit: str
    settings: dict[str, Any]
    worst: float | None
    """The harshest figure that the scan then gave."""

    @staticmethod
    def of(check: Check) -> "Ruled":
        """Return what tells a `check` from any other."""
        values = {name: getattr(check, name) for name in ("rule", "zone", "part", "limit", "settings")}
        return Ruled(**values, worst=check.low if check.rule.startswith("min") else check.high)

    def is_of(self, check: Check) -> bool:
        """Return whether a `check` is of this very rule."""
        return all(value == getattr(check, name) for name, value in self if name != "worst")


class Decision(BaseModel):
    """One entry in a result's record. Places and sizes are in the coordinates and the unit of the table."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    format_version: int
    """That of its line in the record."""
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
    rule: Ruled | None = None
    """The one that is passed or failed: for the `defects`, for the `gaps`, or else as a whole."""
    undoes: Number | None = None
    rules: dict[str, Any] | None = None
    earlier_rules: dict[str, Any] | None = None
    """Those that new rules replaced."""
    redrawn: tuple[str, ...] = ()
    """The zones whose mask or mesh they replaced with another."""
    serial: Text = ""
    """The serial number of the part that a signature is for."""
    part: Text = ""
    """Likewise its name. A signature of format 1 is for the name in the rules."""
    earlier_verdict: Outcome | None = None
    """The verdict just before it."""
    verdict: Outcome | None = None
    """The verdict just after it."""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        given = {name for name in set().union(*_NEEDS.values()) if getattr(self, name)}
        if self.action == "confirm" and isinstance(self.size, float):
            given.remove("size")
        if self.action != "sign":
            given.update(name for name in ("serial", "part") if getattr(self, name))
        if lacking := _NEEDS[self.action] - given:
            raise ValueError(f"{self.action} needs {' and '.join(sorted(lacking))}")
        if spare := given - _NEEDS[self.action] - _MAY_HAVE.get(self.action, set()):
            raise ValueError(f"{self.action} takes no {' or '.join(sorted(spare))}")
        if not self.name and self.action != "judge":
            raise ValueError("a decision needs the inspector's name")
        if not self.reason and self.action not in ("judge", "sign"):
            raise ValueError("a decision needs a reason")
        for name in ("name", "reason", "serial", "part") if self.format_version > 1 else ():
            if (text := getattr(self, name)) and not _is_visible(text):
                raise ValueError(f"the {name} has no letter that can be seen")
        return self

    def describe(self, unit: str = "") -> str:
        """Return what was decided, as a phrase such as "Dismissed defects 3, 17". Sizes have this `unit`."""
        defects = _listed("defect", self.defects)
        if self.rule:
            subject = defects if self.defects else _listed("gap", self.gaps) if self.gaps else "the part"
            verb = "Passed" if self.action == "pass" else "Failed"
            return f"{verb} {subject} under this rule: {scoped_requirement(vars(self.rule)).rstrip('.')}"
        return {
            "confirm": f"Confirmed {defects}"
            + (f", with a diameter of {self.size} {unit}".rstrip() if self.size else ""),
            "dismiss": f"Dismissed {defects}",
            "reclassify": f"Reclassified {defects} as {self.kind}",
            "add": f"Added {defects} ({self.kind})",
            "clear": f"Cleared {_listed('gap', self.gaps)} in the coverage",
            "undo": f"Undid revision {self.undoes}",
            "sign": "Signed the result"
            + f" for {self.subject}" * bool(self.subject)
            + (f", whose verdict is {self.verdict}" if self.verdict else ""),
            "judge": rule_changes(self.earlier_rules, self.rules or {}, self.redrawn),
        }[self.action]

    @property
    def subject(self) -> str:
        """The part's name and the serial number that a signature is for, in words."""
        return ", ".join(filter(None, (self.part, self.serial and f"serial number {self.serial}")))

    def describe_signature(self) -> str:
        """Return a sentence on who gave a signature, when, for which part, and with what remark."""
        subjects = ((self.part, "the part"), (self.serial, "serial number"))
        return (
            f"Signed by {self.name} on {moment(self.time)}, at revision {self.revision}"
            + "".join(f", for {noun} {text}" for text, noun in subjects if text)
            + (f": {self.reason}" if self.reason else ".")
        )

    def describe_effect(self) -> str:
        """Return a sentence on what it did to the verdict. An entry of format 1 may not know."""
        if not self.earlier_verdict:
            return f"The verdict was then {self.verdict}." if self.rules else ""
        if self.earlier_verdict == self.verdict:
            return f"The verdict stayed {self.verdict}." if self.rules else ""
        return f"The verdict went from {self.earlier_verdict} to {self.verdict}."

    def summary(self, unit: str) -> dict[str, Any]:
        """Return its entry in `summary.json`. Sizes are in this `unit`."""
        values = self.model_dump(mode="json", exclude={"format_version"}, exclude_defaults=True)
        return values | {"description": self.describe(unit)}


def _listed(noun: str, numbers: Sequence[int]) -> str:
    return f"{noun}{'s' if len(numbers) > 1 else ''} {', '.join(map(str, numbers))}"


def _not_undone(record: Sequence[Decision]) -> list[Decision]:
    undone = {entry.undoes for entry in record}
    return [entry for entry in record if entry.revision not in undone and entry.action != "undo"]


def in_force(record: Sequence[Decision]) -> tuple[Decision, ...]:
    """Return the decisions that have not been undone. A ruling also ends if its zone is redrawn."""
    redrawn = {zone: entry.revision for entry in record for zone in entry.redrawn}
    return tuple(
        entry
        for entry in _not_undone(record)
        if entry.action not in ("sign", "judge")
        and not (entry.rule and redrawn.get(entry.rule.zone, 0) > entry.revision)
    )


def signatures(record: Sequence[Decision]) -> tuple[Decision, ...]:
    """Return the signatures that have not been undone, and after which the result has not changed."""
    signed = {entry.revision for entry in record if entry.action == "sign"}
    changes = (one.revision for one in record if one.action != "sign" and one.undoes not in signed)
    last = max(changes, default=0)
    return tuple(entry for entry in _not_undone(record) if entry.revision > last)


def has_changed(record: Sequence[Decision], revision: int) -> bool:
    """Return whether a `record` holds anything but signatures after a `revision`."""
    return any(entry.action != "sign" for entry in record[max(revision - 1, 0) :])


def identity(signed: Sequence[Decision], named: str, part: str, serial: str) -> tuple[str, str]:
    """Return the part's name and serial number, so that no signature ever stands under others than its own.

    Args:
        signed: The signatures in force.
        named: The part's name in the rules.
        part: The name that is asked for, if any is.
        serial: Likewise the serial number.

    Raises:
        InputError: If one of the signatures is for another name or number, or for none.
    """
    if signed:
        part, serial = part or signed[-1].part, serial or signed[-1].serial
    part = part or named
    for one in signed:
        for noun, own, asked in (
            ("serial number", one.serial, serial),
            ("part name", one.part or named, part),
        ):
            if own != asked:
                raise InputError(
                    f"{one.name} signed this result for {f'{noun} {own}' if own else f'no {noun}'}, not "
                    f"{asked or 'for none'}; to change that, undo revision {one.revision} and sign again"
                )
    return part, serial


def check_after(record: Sequence[Decision], seen: int, new: Decision, unit: str) -> None:
    """Refuse a `new` entry that would sign or overrule what a `record` has gained since the revision `seen`.

    Sizes in the message are in this `unit`.

    Raises:
        InputError: If it would.
    """
    for unseen in record[seen - 1 :]:
        is_alike = (unseen.action, unseen.kind, unseen.size or new.size) == (new.action, new.kind, new.size)
        overrules = not is_alike and set(unseen.defects) & set(new.defects)
        if overrules or (new.action == "sign" and unseen.action != "sign"):
            raise InputError(
                f"this has changed since revision {seen} ({unseen.name}: {unseen.describe(unit)}), so "
                "nothing was recorded; look at it again"
            )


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
