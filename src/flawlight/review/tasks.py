"""The queue: just the defects and the gaps that decide a verdict, most important first."""

from dataclasses import dataclass
from typing import Literal

from flawlight.results.inspection import Inspection
from flawlight.volumes.verdicts.outcomes import Check

_TOTALS = ("max_porosity", "max_count")  # the rules that many defects break together


@dataclass(frozen=True)
class Task:
    """One item in the inspector's queue: a defect or a gap that bears on the verdict."""

    type: Literal["defect", "gap"]
    number: int
    check: Check
    """The most serious of those that it bears on."""


def tasks_of(result: Inspection) -> list[Task]:
    """Return the certain failures, then the gaps that could hide one, and then the failures in doubt.

    A defect that breaks a rule by itself comes before those that only add to a total. Within that order each
    rule gives its worst defect, then each its second worst, and so on.
    """
    checks = [one for one in (result.judgement.checks if result.judgement else ()) if one.outcome != "accept"]
    ranked = []
    for check in checks:
        stage, is_total = 0 if check.outcome == "reject" else 2, check.rule in _TOTALS
        ranked += [
            ((stage, is_total, rank), Task("defect", one, check)) for rank, one in enumerate(check.numbers)
        ]
        ranked += [((1, False, one), Task("gap", one, check)) for one in check.gaps]
    first: dict[tuple[str, int], Task] = {}
    for _, task in sorted(ranked, key=lambda pair: pair[0]):
        first.setdefault((task.type, task.number), task)
    return list(first.values())
