"""Which defects a report pictures, and what it says of each and of the inspector's decisions."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import polars as pl

from flawlight.report import result_words, wording
from flawlight.report.slices import Slice, defect_slices
from flawlight.report.wording import Numbers

if TYPE_CHECKING:
    from flawlight.results.inspection import Inspection

_DESCRIBED = 3  # of the defects that one decision names

IS_EXCUSED = pl.col("excuse").is_not_null() & pl.col("decision").is_null()
"""Whether the detector has excused a row of `found.table`, and no inspector has decided on it since."""


@dataclass(frozen=True)
class Card:
    """One defect, or one candidate that is not called, as a report pictures it."""

    number: int
    heading: str
    facts: str
    slices: list[Slice]
    is_called: bool
    has_doubt: bool
    """Whether the model's draws disagree about it at all."""

    @staticmethod
    def of(result: "Inspection", number: int, numbers: Numbers) -> "Card":
        """Return the card for the row with this `number` in a `result`, with figures written by `numbers`."""
        row = result.found.table.row(number - 1, named=True)
        facts = " ".join(result_words.defect_facts(row, numbers))
        slices = [] if result.lacks else defect_slices(result, number, numbers)
        heading = result_words.defect_heading(row, number)
        return Card(number, heading, facts, slices, row["called"], bool(row["uncertainty"]))


def deciding(result: "Inspection") -> list[int]:
    """Return the numbers of all that break a rule or may: the worst for each rule, then the next, and so on.

    Those that reject the part come before those that only ask for review.
    """
    checks, numbers = result.judgement.checks if result.judgement else [], []
    for outcome in ("reject", "review"):
        blamed = (check.numbers or check.defects for check in checks if check.outcome == outcome)
        numbers += [number for turn in itertools.zip_longest(*blamed) for number in turn if number]
    return list(dict.fromkeys(numbers))


def excused_sentence(result: "Inspection") -> str:
    """Return how many indications were excused, by status, or nothing if none was."""
    statuses = result.indications["status"].filter(result.found.rows.select(IS_EXCUSED).to_series())
    counts = [f"{status} {count:,}" for status, count in sorted(statuses.value_counts().rows())]
    excused = wording.count(len(statuses), "indication")
    return f"The detector excused {excused} ({', '.join(counts)}), which no rule counts." if counts else ""


def overrulings(result: "Inspection", numbers: Numbers) -> list[dict[str, Any]]:
    """Return the decisions in force and the changes of rules, in words and in their order."""
    return [
        {
            "what": entry.describe(),
            "detail": " ".join(
                filter(
                    None, (_concerned(result, entry.defects, entry.gaps, numbers), entry.describe_effect())
                )
            ),
            "name": entry.name or "No name was given",
            "time": wording.moment(entry.time),
            "reason": entry.reason,
        }
        for entry in sorted(
            (*result.decisions, *(one for one in result.record if one.rules)), key=lambda one: one.revision
        )
    ]


def _concerned(result: "Inspection", defects: Sequence[int], gaps: Sequence[int], numbers: Numbers) -> str:
    """Return what the detector had found where an inspector has decided."""
    sentences = list(result.coverage.describe([result.coverage.gaps[number - 1] for number in gaps]).values())
    for number in defects[:_DESCRIBED]:
        is_detected = number <= len(result.detected.table)
        row = (result.detected if is_detected else result.found).table.row(number - 1, named=True)
        verb = f"excused number {number} as" if row["excuse"] else f"took number {number} for"
        start = f"The detector {verb} “{result_words.kind_of(row)}”," if is_detected else "It is"
        sentences.append(f"{start} {numbers.size(row['diameter'])} across, at {numbers.point(row)}.")
    return " ".join(sentences)
