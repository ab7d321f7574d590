"""Which defects a report pictures, and what it and the workbench say of each."""

import itertools

import polars as pl

from flawlight.report.blocks import Block, Section, prose, section
from flawlight.report.slices import defect_slices, slice_key
from flawlight.results.result import Result
from flawlight.volumes.verdicts.words import kind_words
from flawlight.wording import Entry, Numbers, chance, count, figure

IS_EXCUSED = pl.col("excuse").is_not_null() & pl.col("decision").is_null()
"""Whether the detector has excused a row of `found.table`, and no inspector has decided on it since."""

_ON_A_PAGE = 40  # cards, which come to about half a megabyte
_ON_PAPER, _LARGEST = 8, 2  # the deciding defects, or the largest ones if none decides
_EFFECTS = {
    "leak": "It joins two spaces that the design keeps apart.",
    "blockage": "It closes or narrows a channel.",
    "cut": "It parts a strut or a wall.",
    "layer shift": "All that was built above this height lies to one side.",
}


def deciding(result: Result) -> list[int]:
    """Return the numbers of all that break a rule or may: the worst for each rule, then the next, and so on.

    Those that reject the part come before those that only ask for review.
    """
    checks, numbers = result.judgement.checks if result.judgement else [], []
    for outcome in ("reject", "review"):
        blamed = (check.numbers or check.defects for check in checks if check.outcome == outcome)
        numbers += [number for turn in itertools.zip_longest(*blamed) for number in turn if number]
    return list(dict.fromkeys(numbers))


def pictured(result: Result, is_on_paper: bool) -> list[int]:
    """Return the numbers that get a card: those that decide or were decided on, and then the largest."""
    decided = (number for entry in result.decisions for number in entry.defects)
    numbers = list(dict.fromkeys([*deciding(result)[:_ON_A_PAGE], *decided]))
    largest = result.defects["id"].head(_ON_A_PAGE).to_list()
    if is_on_paper:
        return numbers[:_ON_PAPER] or largest[:_LARGEST]
    return list(dict.fromkeys(numbers + largest))[:_ON_A_PAGE]


def card_section(result: Result, shown: list[int]) -> Section:
    """Return a card for each row whose number is `shown`."""
    numbers, cards = Numbers.for_voxels(result.scan.volume.spacing), []
    for number in shown:
        row = result.found.table.row(number - 1, named=True)
        facts = " · ".join(f"{name}: {value}" for name, value in defect_facts(row, numbers))
        note = " ".join(filter(None, (defect_note(row), facts)))
        cards.append(
            Block(
                "card",
                defect_slices(result, number, numbers),
                defect_heading(row, number),
                note,
                number=number,
            )
        )
    left = len(set(result.defects["id"]).difference(shown))
    first = "one that matters most is" if len(shown) == 1 else f"{len(shown)} that matter most are"
    more = f"The {first} pictured, and defects.csv also lists {count(left, 'other')}."
    more = more if left else "Every defect is pictured."
    return section("defects", "The defects", prose("note", *[more, slice_key(result)] * bool(cards)), *cards)


def kind_of(row: Entry) -> str:
    """Return what a `row` of `found.table` is taken for."""
    return "designed space" if row["excuse"] == "designed" and not row["called"] else row["kind"]


def defect_heading(row: Entry, number: int) -> str:
    """Return the `number` and the kind of a `row` of `found.table`, and any special standing."""
    standing = row["decision"] or ("" if row["called"] else "excused" if row["excuse"] else "doubtful")
    effect = f" ({row['effect']})" if row["effect"] and not row["excuse"] else ""
    return f"{number}. {kind_words(kind_of(row)).capitalize()}{effect}" + f", {standing}" * bool(standing)


def defect_note(row: Entry) -> str:
    """Return what the defect in a `row` does to the part, if that is known."""
    opened = "Machining will open it." * (row["exposure"] == "opened by machining")
    return "" if row["excuse"] else f"{_EFFECTS.get(row['effect'], '')} {opened}".strip()


def defect_facts(row: Entry, numbers: Numbers) -> list[tuple[str, str]]:
    """Return the figures of a `row` of `found.table` that it has, each after its name."""
    low, high = (numbers.length(row[f"diameter_{end}"]) for end in ("low", "high"))
    is_open, depth = row["exposure"] == "open", row["surface_distance"]
    facts = {
        "Diameter": numbers.size(row["diameter"]) + f" ({low} to {high})" * (low != high),
        "Depth": "open to the surface" if is_open else depth is not None and numbers.size(depth),
        "Void in it" if row["kind"] == "cloud" else "Volume": f"{figure(row['volume'])} {numbers.cubic}",
        "Deviation": row["deviation"] is not None and numbers.size(row["deviation"], signed=True),
        "Throat": row["throat"] and not row["excuse"] and numbers.size(row["throat"]),
        "Probability": not (row["decision"] or row["excuse"]) and chance(row["probability"]),
        "Place": numbers.point(row),
        "On the nominal shape": row["cad_x"] is not None and numbers.point(row, "cad_"),
    }
    return [(name, value) for name, value in facts.items() if value]
