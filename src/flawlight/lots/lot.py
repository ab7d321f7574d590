"""A lot of photographs at one revision, and the way from there to the next."""

import hashlib
import json
import os
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

import polars as pl

from flawlight.errors import InputError
from flawlight.io.failures import expecting
from flawlight.io.tables import path_cell, write_csv
from flawlight.lots.document import lot_document
from flawlight.lots.evidence import Evidence
from flawlight.lots.files import EVIDENCE, PICTURES, SCORES, ZONES, lot_folder
from flawlight.lots.gallery import gallery_page
from flawlight.lots.judging import Finding, findings
from flawlight.lots.zones import Placing, placing_of
from flawlight.report.document import Document
from flawlight.results import issued
from flawlight.results.folder import PATIENCE, RECORD, SUMMARY, in_revision, read_file, read_pack, steadily
from flawlight.results.history import login_name
from flawlight.results.integrity import check_files
from flawlight.results.record import Record
from flawlight.results.revisions import write_in_revision, write_page
from flawlight.settings import checked
from flawlight.tiles.packs import Pack
from flawlight.volumes.verdicts import decisions
from flawlight.volumes.verdicts.decisions import RECORD_VERSION, Decision
from flawlight.volumes.verdicts.outcomes import Outcome
from flawlight.volumes.verdicts.rules import GivenRules, Rules, as_rules, checked_rules
from flawlight.wording import SEVERITY

FORMAT_VERSION = 2

_ANSWERS = {
    "dismiss": Finding("accept", "An inspector found it sound."),
    "clear": Finding("accept", "An inspector accepted it as it is."),
    "confirm": Finding("reject", "An inspector found it flawed."),
}


@dataclass(frozen=True)
class Lot:
    """A folder of scored photographs, with each one's verdict and an inspector's decisions.

    It needs neither the model nor the images. Each change is written at once, and returns the new revision.

    Examples:
        >>> lot = Lot.load("result")  # doctest: +SKIP
        >>> lot.decide("dismiss", "A. Inspector", "Dust on the lens", images=[3]).verdict  # doctest: +SKIP
        'accept'
    """

    evidence: Evidence
    rules: Rules | None
    placing: Placing
    record: tuple[Decision, ...] = ()
    pictures: Pack | None = None
    folder: Path | None = None

    @staticmethod
    def load(folder: str | os.PathLike[str]) -> "Lot":
        """Read the latest revision of the `folder` that `images score` or `ImageScores.save` wrote.

        Raises:
            InputError: If it holds no lot, has been changed, or was written by release 0.3 or before.
        """
        return steadily(path := Path(folder), lambda: _read(path))

    @property
    def revision(self) -> int:
        """Its number, which is 1 until something is decided."""
        return len(self.record) + 1

    @cached_property
    def answers(self) -> dict[int, Decision]:
        """By an image's number, the decision on it that stands. Accepting as it is ends with the rules."""
        since = max((one.revision for one in self.record if one.rules), default=0)
        standing = (one for one in decisions.in_force(self.record) if not one.gaps or one.revision > since)
        return {number: one for one in standing for number in (*one.defects, *one.gaps)}

    @cached_property
    def table(self) -> pl.DataFrame:
        """A row for each image, with its score, its `verdict` and the `reason` for that."""
        found = findings(self.evidence, self.rules, self.placing)
        for number, entry in self.answers.items():
            found[number - 1] = _ANSWERS[entry.action]
        columns = {"verdict": [one.verdict for one in found], "reason": [one.reason or None for one in found]}
        return self.evidence.table.hstack(pl.DataFrame(columns, dict.fromkeys(columns, pl.String)))

    @property
    def verdict(self) -> Outcome:
        """The worst of its images' verdicts: accept, review or reject."""
        return min(self.table["verdict"].unique(), key=SEVERITY.index, default="accept")

    @property
    def signatures(self) -> tuple[Decision, ...]:
        """Those that still hold."""
        return decisions.signatures(self.record)

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The contents of summary.json."""
        tally = Counter(self.table["verdict"])
        return {
            "format_version": FORMAT_VERSION,
            "flawlight": version("flawlight"),
            **self.evidence.facts,
            "pixel_size": self.evidence.pixel_size,
            "rules_as_given": self.rules and self.rules.as_given(),
            "verdict": self.verdict,
            "verdicts": {name: tally[name] for name in ("accept", "review", "reject")},
            "revision": self.revision,
            "decisions": [one.summary("") | {"description": self.describe(one)} for one in self.record],
        }

    def describe(self, entry: Decision) -> str:
        """Return what an `entry` of the record decided, as a phrase."""
        verbs = {"dismiss": "Found sound", "confirm": "Found flawed", "clear": "Accepted as it is"}
        if entry.action not in verbs:
            return entry.describe()
        names = (self.evidence.names[number - 1] for number in (*entry.defects, *entry.gaps))
        return f"{verbs[entry.action]}: {', '.join(names)}"

    def decide(
        self,
        action: Literal["dismiss", "confirm", "clear", "undo", "sign"],
        name: str,
        reason: str = "",
        *,
        images: Iterable[int] = (),
        undoes: int | None = None,
        part: str = "",
        serial: str = "",
    ) -> "Lot":
        """Record an inspector's decision, and return the revision that it makes.

        Args:
            action: "dismiss" finds some images sound, and "confirm" finds them flawed. "clear" accepts them
                as they are, until the rules change. "undo" takes a decision back, and "sign" signs the lot.
            name: The inspector's.
            reason: Why. A signature needs none.
            images: Their numbers, which count the rows of `table` from 1.
            undoes: The revision that the decision to undo made.
            part: The part's name, for a signature.
            serial: The lot's number, for a signature.

        Raises:
            InputError: If the decision is incomplete, or the lot has changed since it was loaded.
        """
        if action not in (*_ANSWERS, "undo", "sign"):
            raise InputError(f"the decision is dismiss, confirm, clear, undo or sign, not {action!r}")
        numbers, total = tuple(images), len(self.table)
        if action in _ANSWERS and not (numbers and all(1 <= one <= total for one in numbers)):
            raise InputError(f"{action} needs the numbers of some images, from 1 to {total}")
        part, serial = self.signed_for(part, serial) if action == "sign" else (part, serial)
        details = {"gaps" if action == "clear" else "defects": numbers, "part": part, "serial": serial}
        return self._extended(self, action=action, name=name, reason=reason, undoes=undoes, **details)

    def revise(self, rules: GivenRules, name: str = "", reason: str = "") -> "Lot":
        """Judge the lot by other rules from now on, and return the revision that they make.

        Args:
            rules: A TOML file's path, its contents as a dict, or `Rules`.
            name: Who changed them. By default, the login name.
            reason: Why.

        Raises:
            InputError: If the rules cannot be used, or the lot has changed since it was loaded.
        """
        new = as_rules(rules)
        after = replace(self, rules=new, placing=placing_of(self.evidence, new))
        both = {"rules": new.as_given(), "earlier_rules": self.summary["rules_as_given"]}
        if both["rules"] == both["earlier_rules"] and after.placing == self.placing:
            return self
        return self._extended(after, action="judge", name=name or login_name(), reason=reason, **both)

    def signed_for(self, part: str = "", serial: str = "") -> tuple[str, str]:
        """Return the `part` and the `serial` number for a PDF: those that are given, or were signed for."""
        named = (self.rules and self.rules.part) or ""
        return decisions.identity(self.signatures, named, part.strip(), serial.strip())

    def fingerprint_at(self, revision: int) -> str:
        """Return one SHA-256 of the evidence, the rules and the record up to a `revision`."""
        chain = Record.read(self._home, self.evidence).checksums[revision - 1]
        files = (_zones_file(self.record[: revision - 1]), PICTURES)
        return hashlib.sha256(
            b"".join([chain.encode(), *(read_file(self._home, one) for one in files)])
        ).hexdigest()

    @cached_property
    def fingerprint(self) -> str:
        """That of this revision, which its PDF gives."""
        return self.fingerprint_at(self.revision)

    def check(self) -> None:
        """Check that its files are as Flawlight wrote them, or raise an `InputError`."""
        check_files(self._home)

    def on_paper(self, details: Mapping[str, str], proof: str) -> Document:
        """Return the content of its PDF, with some `details` of the part and a line on its `proof`."""
        return lot_document(self, "paper", details, proof)

    def register(self, pdf: bytes, *, keep: bool = False) -> None:
        """Note that it has issued a `pdf`, for `flawlight verify`, and `keep` a copy if asked."""
        with self._writing():
            issued.register(lot_folder(self._home), self.revision, pdf, keep)

    def write_report(self) -> Path:
        """Draw its report.html again, and return that path."""
        with self._writing(), lot_folder(self._home).amending() as staging:
            write_page(staging, gallery_page(self))
        return self._home / "report.html"

    def write(self, staging: Path) -> None:
        """Write the files that show this revision into a `staging` folder."""
        write_csv(staging / SCORES, for_spreadsheet(self.table))
        write_page(staging, gallery_page(self))
        (staging / SUMMARY).write_text(json.dumps(self.summary, indent=2) + "\n", encoding="utf-8")
        if not self.record or self.record[-1].rules:
            write_in_revision(staging, self.revision, {ZONES: self.placing.model_dump_json().encode()})

    @property
    def _home(self) -> Path:
        assert self.folder
        return self.folder

    @contextmanager
    def _writing(self) -> Iterator[Record]:
        with lot_folder(self._home).settled(PATIENCE):
            self.check()
            is_same = read_file(self._home, EVIDENCE) == self.evidence.content
            if not is_same or (record := Record.read(self._home, self.evidence)).entries != self.record:
                raise InputError(
                    f"{self.folder}: has changed since revision {self.revision}, so nothing was recorded; "
                    "look at it again"
                )
            yield record

    def _extended(self, after: "Lot", **details: Any) -> "Lot":
        details |= {"revision": self.revision + 1, "time": datetime.now(UTC).replace(microsecond=0)}
        entry = checked(Decision, format_version=RECORD_VERSION, earlier_verdict=self.verdict, **details)
        decisions.check_entries((*self.record, entry), len(self.table), len(self.table))
        entry = entry.model_copy(update={"verdict": replace(after, record=(*self.record, entry)).verdict})
        after = replace(after, record=(*self.record, entry))
        with self._writing() as record:
            signed = issued.signed_pdfs(self._home).items()
            lapsed = [name for name, at in signed if decisions.has_changed(after.record, at)]
            with lot_folder(self._home).amending(lapsed) as staging:
                issued.set_aside(self._home, lapsed, staging)
                (staging / RECORD).write_bytes(record.followed_by(entry))
                write_in_revision(staging, self.revision, {SUMMARY: read_file(self._home, SUMMARY)})
                after.write(staging)
        if names := [one.name for one in self.signatures if one not in after.signatures]:
            warnings.warn(
                f"{self.folder}: revision {after.revision} ends the signature of {' and '.join(names)}",
                stacklevel=3,
            )
        return after


def for_spreadsheet(table: pl.DataFrame) -> pl.DataFrame:
    """Return a `table` with paths that a spreadsheet will not take for formulas."""
    return table.with_columns(path=pl.Series([path_cell(one) for one in table["path"]], dtype=pl.String))


def _zones_file(record: Iterable[Decision]) -> str:
    return in_revision(max((one.revision for one in record if one.rules), default=1), ZONES)


def _read(folder: Path) -> Lot:
    if not (folder / SUMMARY).is_file():
        raise InputError(f"{folder}: holds no finished scores of images ({SUMMARY} is missing)")
    with expecting(folder, "the scores"):
        if (stated := json.loads(read_file(folder, SUMMARY))["format_version"]) != FORMAT_VERSION:
            raise InputError(
                f"{folder}: was written by a newer Flawlight; upgrade Flawlight"
                if stated > FORMAT_VERSION
                else f"{folder}: is from release 0.3 or before, which gave no verdicts. Its report and "
                "tables open as they are; score the images again to review or sign them"
            )
        check_files(folder)
        evidence = Evidence.of(read_file(folder, EVIDENCE))
        record = Record.read(folder, evidence).entries
        decisions.check_entries(record, len(evidence.table), len(evidence.table))
        given = [evidence.rules, *(one.rules for one in record if one.rules)][-1]
        rules = checked_rules(given, str(folder)) if given else None
        placing = Placing.model_validate_json(read_file(folder, _zones_file(record)))
        return Lot(evidence, rules, placing, record, read_pack(folder, PICTURES), folder)
