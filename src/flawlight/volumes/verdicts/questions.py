"""What an inspector is asked, so that a review ends in accept or reject.

Each rule in review has a question about a defect, about a gap, or else about the rule itself. Each answer is
a decision after which that question is no longer asked.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from flawlight.volumes.explain.kinds import CLOUD, POWDER, VOIDS
from flawlight.volumes.verdicts.coverage import Coverage
from flawlight.volumes.verdicts.judging import Verdict
from flawlight.volumes.verdicts.outcomes import Check
from flawlight.volumes.verdicts.readings import HARSH, LENIENT, SIZES, SURE, kinds_in
from flawlight.volumes.verdicts.reviewed import Reviewed
from flawlight.volumes.verdicts.rulings import BY_DEFECT
from flawlight.volumes.verdicts.shape import AS_DESIGNED
from flawlight.volumes.verdicts.words import key_words, kind_words, kinds_listed
from flawlight.volumes.verdicts.zones import WHOLE_PART
from flawlight.wording import Entry, Numbers, chance

MOST_ASKED = 200
"""Of the questions that are listed at one time."""

_OF_A_TOTAL = 5  # defects that are asked about: the many others each add too little to matter
_TOTALS = ("max_porosity", "max_count")
_SHOWS_A_SHAPE = 8  # voxels of length

_TOO_MUCH = {
    "max_diameter": "Is this {kind} more than {limit} across",
    "max_equivalent_diameter": "Has this {kind} more volume than a ball {limit} across",
    "max_sqrt_area": "Is the √area of this {kind} above {limit}",
    "min_surface_distance": "Does this {kind} lie less than {limit} below the surface",
    "min_fatigue_limit": "Is the fatigue limit at this {kind} below {limit}",
    "max_stress_intensity": "Is the stress intensity at this {kind} above {limit}",
    "forbidden": "Is this {kind} of a forbidden kind",
}
_RULE_NAMES = {"forbidden": "rule on forbidden kinds", AS_DESIGNED: "rule on faults of shape"}
# The gaps that a look at the slices can settle. Yes always means that the part is sound.
_IN_SIGHT = {
    "crack-like opening": "Is this opening meant to be there, and not a crack?",
    "void-like opening": "Is this opening meant to be there, and not a void?",
    "dark region": "Is this a shadow, and not a void?",
    "second body": "Is the part whole, and the further body something else?",
    "not in the part": "Is this something other than the part, such as a fixture?",
    "second material": "Is the denser material meant to be there?",
    "missing cavity": "Is the part as it should be here?",
    "hole in the mask": "Is this hole meant to be there?",
}
_UNSEEN = "Nothing on the screen can settle this. It takes a better scan, or another test of the part."
_TOO_NEAR = "If the slices cannot settle this, a scan with smaller voxels or another measurement would."


@dataclass(frozen=True)
class Answer:
    """One answer to a `Question`."""

    text: str
    decision: dict[str, Any]
    """The arguments of `Inspection.decide` that record it, besides the name and the reason."""


@dataclass(frozen=True)
class Question:
    """One thing that an inspector is asked."""

    about: Literal["defect", "gap", "rule", "part"]
    number: int
    """That of the defect, the gap, the check or the part, each counted from 1."""
    text: str
    doubt: str
    """Why it is asked."""
    answers: tuple[Answer, ...]
    check: Check | None = field(repr=False)
    """The rule that it bears on."""
    remedy: str = ""
    """What would settle it, if the scan cannot."""

    @property
    def key(self) -> str:
        """Tells it from the other questions, in this revision and in later ones."""
        return f"{self.about} {self.number}: {self.text}"


def questions_of(
    verdict: Verdict, found: Reviewed, coverage: Coverage, if_real: Callable[[list[int]], Verdict], lacks: str
) -> list[Question]:
    """Return the first few open questions: about certain failures, then about gaps, and then about doubts.

    Args:
        verdict: The one in force.
        found: The rows, after any decisions.
        coverage: What was not inspected.
        if_real: Gives the verdict that would follow if the rows with some numbers were confirmed.
        lacks: Why the result can never be accepted, if it is too old to.
    """
    is_open = found.table["decision"].is_null().to_list()
    asking = [
        (at, one) for at, one in enumerate(verdict.checks, 1) if one.outcome != "accept" and not one.ruled
    ]
    suspects = {at: one.suspects[: _most(one)] * (one.outcome == "review") for at, one in asking}
    unconfirmed = sorted({number for own in suspects.values() for number in own if is_open[number - 1]})
    confirmed = (if_real(unconfirmed) if unconfirmed else verdict).checks
    ranked: list[tuple[tuple[int, ...], Question]] = []
    for at, check in asking:
        asker = _Asker(found, coverage, check, at, can_pass=not lacks)
        stay, own = set(confirmed[at - 1].suspects), []
        if check.outcome == "reject":
            sure = (one for one in check.numbers[: _most(check)] if is_open[one - 1])
            own = [(0, asker.is_real(one)) for one in sure if one not in check.suspects]
        own += [(1, one) for one in asker.of_gaps(_failed_gaps(found, verdict, check.part))]
        for number in suspects[at]:
            if check.rule in BY_DEFECT and (number in stay or not is_open[number - 1]):
                own.append((2, asker.of_kind(number) or asker.of_measure(number)))
            elif is_open[number - 1] and (number not in stay or asker.is_unsure(number)):
                own.append((2, asker.is_real(number)))
        if check.outcome == "review" and not (own or check.gaps):  # a gap that has failed has settled it
            own.append((3, asker.of_rule()))
        ranked += [((stage, check.rule in _TOTALS, rank), one) for rank, (stage, one) in enumerate(own)]
    ordered = [one for _, one in sorted(ranked, key=lambda pair: pair[0])] + list(_unruled(verdict))
    first: dict[str, Question] = {}
    for question in ordered:
        first.setdefault(question.key, question)
    return list(first.values())[:MOST_ASKED]


def _failed_gaps(found: Reviewed, verdict: Verdict, part: int | None) -> set[int]:
    """Return the gaps for which an inspector has failed a `part`, under a rule that is still in force."""
    broken = [check for check in verdict.checks if check.outcome == "reject" and check.part == part]
    return {gap for one in found.rulings if one.rule and any(map(one.rule.is_of, broken)) for gap in one.gaps}


def _most(check: Check) -> int:
    return (
        _OF_A_TOTAL
        if check.rule == "max_porosity" or (check.rule in _TOTALS and check.outcome == "reject")
        else MOST_ASKED
    )


def _unruled(verdict: Verdict) -> Iterator[Question]:
    """Ask about each part that no rule covers. Only new rules can answer that."""
    for part in verdict.parts:
        if (doubt := f"No rule covers part {part['part']}.") in verdict.doubts:
            remedy = "Nothing on the screen can settle this. Give a rule for the whole part, or a zone in it."
            yield Question(
                "part", part["part"], f"Which rules hold for part {part['part']}?", doubt, (), None, remedy
            )


@dataclass(frozen=True)
class _Asker:
    """Puts the questions of one check into words."""

    found: Reviewed
    coverage: Coverage
    check: Check
    at: int
    """The check's number."""
    can_pass: bool

    @property
    def numbers(self) -> Numbers:
        return Numbers.for_voxels(self.coverage.scan.volume.spacing)

    def row(self, number: int) -> Entry:
        return self.found.table.row(number - 1, named=True)

    def is_unsure(self, number: int) -> bool:
        return bool(self.row(number)["probability"] < SURE)

    def is_real(self, number: int) -> Question:
        row, settings = self.row(number), self.check.settings
        doubts = ["It breaks the rule, unless it is an artefact."]
        if self.check.rule == AS_DESIGNED:
            deviation = self.numbers.size(row["deviation"], signed=True)
            doubts = [f"It deviates from the nominal shape by {deviation}, and no tolerance covers that."]
        elif self.check.rule not in BY_DEFECT:
            doubts = ["It adds to the rule's figure." if row["deviation"] is None else doubts[0]]
        elif number in self.check.suspects and not self.is_unsure(number) and "ignore_below" in settings:
            doubts = [f"It may be under {settings['ignore_below']} across, but counts if it is confirmed."]
        yes = Answer("Yes, it is real", {"action": "confirm", "defects": [number]})
        return self._of_defect(number, f"Is this {kind_words(row['kind'])} real?", doubts, [yes])

    def of_kind(self, number: int) -> Question | None:
        """Return the question of what a defect is, if that decides whether it is forbidden."""
        if self.check.rule != "forbidden":
            return None
        row, forbidden = self.row(number), self.check.limit.split(", ")
        ways = (kinds_in(way).alias(str(way)) for way in (LENIENT, HARSH))
        sure, possible = self.found.table[number - 1].select(ways).row(0)
        banned = [kind for kind in forbidden if kind in possible]
        if not banned or {*sure, row["effect"]}.intersection(forbidden):
            return None
        length = round(row["diameter"] / self.numbers.voxel)
        doubt = "Its shape lies between those of the kinds of void."
        if row["kind"] == POWDER:
            doubt = "It is as bright as loose powder, but scatter can leave a closed void as bright."
        elif length < _SHOWS_A_SHAPE:
            doubt = f"It is {max(length, 2)} voxels long, which is too small to tell its shape."
        others = [kind for kind in dict.fromkeys([row["kind"], *VOIDS]) if kind not in forbidden]
        answers = [
            Answer(
                f"{'Yes' if kind in banned else 'No'}, it is {kinds_listed([kind])}",
                {"action": "reclassify", "defects": [number], "kind": kind},
            )
            for kind in banned + others
        ]
        return self._of_defect(number, f"Is this {kinds_listed(banned, 'or')}?", [doubt], answers, _TOO_NEAR)

    def of_measure(self, number: int) -> Question:
        row, check, measure = self.row(number), self.check, self.check.rule[4:]
        text = _TOO_MUCH[check.rule].format(kind=kind_words(row["kind"]), limit=check.limit)
        doubts = ["Its size and its depth are uncertain enough to put it on either side of the limit."]
        if row["kind"] == CLOUD:
            doubts = ["The limit is for one void, and these pores may be joined into one."]
        elif measure in SIZES:
            low, high = self.numbers.length(row[f"{measure}_low"]), self.numbers.size(row[f"{measure}_high"])
            doubts = [f"That measures {self.numbers.size(row[measure])}, and could be {low} to {high}."]
        if "merge_within" in check.settings:
            doubts.append(f"It is taken with any defect within {check.settings['merge_within']} of it.")
        if check.zone != WHOLE_PART:
            text += f", and in the zone “{check.zone}”"
            doubts = ["It lies at the zone's edge."] if check.rule == "forbidden" else doubts
        answers = self._rulings("Yes, it breaks the rule", "No, it meets the rule", [number])
        return self._of_defect(number, f"{text}?", doubts, answers, _TOO_NEAR)

    def of_gaps(self, failed: set[int]) -> Iterator[Question]:
        for number in [one for one in self.check.gaps if one not in failed][:MOST_ASKED]:
            gap = self.coverage.gaps[number - 1]
            text = _IN_SIGHT.get(gap.reason)
            yes = "Yes, it is sound" if text else "Yes, it is known by other means to be sound"
            answers = (
                Answer(yes, {"action": "clear", "gaps": [number]}),
                Answer("No, or that cannot be shown", {"action": "fail", "check": self.at, "gaps": [number]}),
            )
            unseen = f"Is the part sound{' here' * gap.is_local}, where the scan cannot show it?"
            doubt = self.coverage.describe([gap])[gap.reason]
            yield Question("gap", number, text or unseen, doubt, answers, self.check, "" if text else _UNSEEN)

    def of_rule(self) -> Question:
        check = self.check
        name = _RULE_NAMES.get(check.rule) or key_words(check.rule)
        if feature := check.settings.get("feature"):
            name = f"limits on the {name} of “{feature}”"
        passing = "Yes, it is known by other means to be met" if check.doubt else "Yes, it is met"
        answers = self._rulings("No, or that cannot be shown", passing)[::-1]
        remedy = _UNSEEN if check.doubt else _TOO_NEAR
        return Question(
            "rule", self.at, f"Does the part meet the {name}?", check.finding, tuple(answers), check, remedy
        )

    def _rulings(self, failing: str, passing: str, defects: Sequence[int] = ()) -> list[Answer]:
        subject = {"check": self.at, "defects": list(defects)}
        answers = [
            Answer(failing, {"action": "fail"} | subject),
            Answer(passing, {"action": "pass"} | subject),
        ]
        return answers[: 1 + self.can_pass]

    def _of_defect(
        self, number: int, text: str, doubts: list[str], answers: list[Answer], remedy: str = ""
    ) -> Question:
        if self.is_unsure(number):
            doubts = [f"The chance that it is real is {chance(self.row(number)['probability'])}.", *doubts]
        no = Answer("No, it is not real", {"action": "dismiss", "defects": [number]})
        return Question("defect", number, text, " ".join(doubts), (*answers, no), self.check, remedy)
