"""An inspection: all that it found, its verdict, and its folder."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from flawlight.arrays.boxes import Box, whole
from flawlight.errors import InputError
from flawlight.io import Volume
from flawlight.io.failures import expecting
from flawlight.io.volume import check_fits
from flawlight.progress import Progress, silent
from flawlight.results import history, issued, revisions
from flawlight.results.batch import follow, is_listed
from flawlight.results.closeups import CloseUps, cuts_through
from flawlight.results.features import feature_table
from flawlight.results.folder import INDICATIONS, REPORT, SUPERSEDED, TABLE, inspection_folder
from flawlight.results.index import Row
from flawlight.results.scans import attached, paths_to
from flawlight.results.shape import SURFACE, write_surface
from flawlight.results.source import Source
from flawlight.results.summary import facts_of, figures_of
from flawlight.results.tables import further_tables
from flawlight.results.whereabouts import FOUND, GivenScan, found_note
from flawlight.results.writing import write_volumes
from flawlight.tiles.store import Store
from flawlight.tiles.windows import absolute
from flawlight.volumes.explain.defects import COLUMNS
from flawlight.volumes.explain.depths import surface_points
from flawlight.volumes.explain.indications import status_and_reason
from flawlight.volumes.inspected import Inspected
from flawlight.volumes.sensitivity.limits import Sensitivity
from flawlight.volumes.verdicts.decisions import (
    Action,
    Decision,
    Ruled,
    has_changed,
    identity,
    in_force,
    signatures,
)
from flawlight.volumes.verdicts.fatigue import FATIGUE_COLUMNS
from flawlight.volumes.verdicts.judging import Verdict, judge
from flawlight.volumes.verdicts.questions import Answer, Question, questions_of
from flawlight.volumes.verdicts.reviewed import Reviewed
from flawlight.volumes.verdicts.rules import GivenRules, Rules, as_rules
from flawlight.volumes.verdicts.zones import PlacedRules, place_rules


@dataclass(frozen=True, repr=False, eq=False)
class Result(Inspected):
    """An inspection with its folder and its record. `Inspection` adds the pages that are written there."""

    record: tuple[Decision, ...] = ()
    """What made each revision after the first."""
    source: Source | None = None
    files: dict[str, str] = field(default_factory=dict)
    """The SHA-256 of the files that the command was given as `model` and as `drawing`."""
    serial: str = ""
    """The part's serial number, if one was given."""
    build: str = ""
    """Likewise the build that it came from."""
    inspected_at: str | None = field(
        default_factory=lambda: datetime.now(UTC).isoformat(timespec="milliseconds")
    )
    """When it was inspected, in ISO 8601. A result of format 3 or older does not know."""

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        """Open the latest revision of a saved result. It needs neither the scan nor the model.

        Raises:
            InputError: If the folder holds no inspection of a scan, or has been damaged or changed.
        """
        # All of this has been judged once already, so what fails now is the fault of the files.
        with expecting(folder, "the inspection"):
            source = Source.open(Path(folder).absolute())
            kept = source.evidence
            first = cls(
                *(kept.scan, kept.model, kept.found, kept.coverage, None, kept.basis, kept.facts["backend"]),
                design=kept.design,
                comparison=kept.comparison,
                artefacts=kept.facts.get("artefacts", ()),
                source=source,
                serial=kept.facts.get("serial") or "",
                build=kept.facts.get("build") or "",
                inspected_at=kept.facts.get("inspected_at"),
            )
            return history.opened(first)

    @property
    def folder(self) -> Path | None:
        """Where it was loaded from."""
        return self.source.folder if self.source else None

    @property
    def revision(self) -> int:
        """1 as it was inspected, and one more for each entry in the record."""
        return 1 + len(self.record)

    @property
    def rules(self) -> Rules | None:
        """The rules in force."""
        return self.placed.rules if self.placed else None

    @property
    def decisions(self) -> tuple[Decision, ...]:
        """The decisions about defects, gaps and rules that have not been undone."""
        return in_force(self.record)

    @property
    def signatures(self) -> tuple[Decision, ...]:
        """Those after which the result has not changed."""
        return signatures(self.record)

    @property
    def detected(self) -> Reviewed:
        """The detector's own output, before any decision."""
        return self.source.evidence.found if self.source else self.found

    @property
    def lacks(self) -> str:
        """What a result of an older format is missing, if it is one."""
        return self.basis.lacks

    @property
    def build_axis(self) -> int:
        """The array's axis along which the part was printed."""
        return self.basis.build_axis

    @property
    def verdict(self) -> str | None:
        """accept, reject or review, if there were rules."""
        return self.judgement.outcome if self.judgement else None

    @property
    def defects(self) -> pl.DataFrame:
        """A row for each defect, largest first. Those that an inspector has brought in come last."""
        table, zones = self.found.defects, self.judgement.zones if self.judgement else None
        fatigue = self.judgement and self.judgement.fatigue
        table = table.with_columns(
            pl.Series(name, fatigue[name] if fatigue else [None] * len(table), pl.Float64)
            for name in FATIGUE_COLUMNS
        )
        if zones is not None:
            table = table.with_columns(zones=pl.Series(zones, dtype=pl.String))
        if self.decisions:
            table = table.with_columns(self.found.table.filter("called")["decision"])
        return table

    @property
    def indications(self) -> pl.DataFrame:
        """A row for all that stood out, defects first, with its `number`, its `status` and the `reason`."""
        return self.found.rows.select("number", *status_and_reason(), *COLUMNS).with_columns(
            pl.col(pl.Float64).round_sig_figs(6)
        )

    @property
    def features(self) -> pl.DataFrame:
        """A row for each characteristic of each feature in the rules, with its interval and its outcome."""
        return feature_table(self.judgement)

    @property
    def tables(self) -> dict[str, pl.DataFrame]:
        """Every table that is saved as a CSV file, by that file's name."""
        return {TABLE: self.defects, INDICATIONS: self.indications} | further_tables(self)

    @property
    def sensitivity(self) -> Sensitivity | None:
        """Maps of the least that would be called at each place. A result of format 3 or older has none."""
        return self.coverage.sensitivity

    @property
    def warnings(self) -> list[str]:
        """A sentence for each kind of gap, besides those that every scan has."""
        if self.lacks:
            return history.source_of(self).evidence.facts["warnings"]
        return list(self.coverage.describe(self.coverage.unusual).values())

    @cached_property
    def part(self) -> np.ndarray:
        """True in the part, its defects included. This and the next three are whole volumes in memory."""
        return self.scan[self._whole].part

    @cached_property
    def labels(self) -> np.ndarray:
        """0, or the `id` of the defect that holds the voxel."""
        return self.found.ids[self._whole]

    @cached_property
    def probability(self) -> np.ndarray:
        """The probability that each voxel is in a defect."""
        return self.found.probabilities[self._whole][0]

    @cached_property
    def uncertainty(self) -> np.ndarray:
        """The standard deviation of the probability between posterior draws."""
        return self.found.probabilities[self._whole][1]

    @cached_property
    def block_prevalence(self) -> float:
        """The share of anomalous blocks, among those in the part, that `block_probability` assumes."""
        if self.lacks:
            raise InputError(
                f"{self.folder}: is too old to hold its blocks' scores; read block_probability.npy"
            )
        return self.model.calibration.blocks.prevalence_in(
            self.found.block_scores[self.scan.extent.blocks > 0]
        )

    @cached_property
    def block_probability(self) -> np.ndarray:
        """That a block of 16x16x16 voxels holds any of a defect. It is 0 outside the part."""
        prevalence = self.block_prevalence
        probability = self.model.calibration.blocks.probability(self.found.block_scores, prevalence)
        return (probability * (self.scan.extent.blocks > 0)).astype(np.float32)

    @property
    def surface(self) -> Store:
        """The part's outermost voxels, tile by tile. A loaded result has only a sample of them."""
        return (self.source and self.source.evidence.surface) or surface_points(self.scan)

    @property
    def unit(self) -> str:
        """The unit of lengths: "mm", or "voxel" if the voxel size is unknown."""
        return "mm" if self.scan.volume.spacing else "voxel"

    @property
    def summary(self) -> dict[str, Any]:
        """What `summary.json` holds."""
        return self._facts | figures_of(self)

    def page(self, summary: dict[str, Any], *, is_short: bool = False, in_batch: bool = False) -> str:
        """Return the report, which only an `Inspection` can draw. Reading and verifying need none."""
        raise NotImplementedError

    @staticmethod
    def index_page(rows: list[Row]) -> str:
        """Return the index of the result's batch as HTML, from the batch's `rows`."""
        raise NotImplementedError

    def judge(self, rules: GivenRules) -> Verdict:
        """Return the verdict by other rules, with the decisions so far. Nothing is written.

        Args:
            rules: A TOML file, its contents as a dict, or `Rules`.

        Raises:
            InputError: If the rules cannot be read, or cannot be checked in this scan.
        """
        return self._judged(self._place(rules, False))

    def judge_in_kept_zones(self, rules: GivenRules) -> Verdict:
        """Return what `judge` does, but with the result's own copy of each mask or mesh that it has."""
        return self._judged(self._place(rules, True))

    def revise(
        self, rules: GivenRules, name: str = "", reason: str = "", *, kept_zones: bool = False
    ) -> Self:
        """Put other rules in force in a loaded result, as a new revision with its full report.

        If they are the very rules by which the result was signed, nothing is recorded and it stays signed.

        Args:
            rules: As for `judge`. The masks and meshes of their zones are kept with the result.
            name: Who changed the rules. By default it is the login name.
            reason: Why.
            kept_zones: Whether to use the masks and meshes that the result has, in place of their files.

        Raises:
            InputError: If the rules cannot be used, or the folder has been changed or cannot be written.
        """
        placed, name = self._place(rules, kept_zones), name.strip() or history.login_name()
        self._judged(placed)  # new zones take time, during which the folder need not be locked
        with history.writing(self) as latest:
            new, old = placed.rules.as_given(), latest.rules and latest.rules.as_given()
            redrawn = placed.redrawn(latest.placed)
            is_same = new == old and not redrawn and latest._judged(placed) == latest.judgement
            if is_same and latest.signatures and latest.verdict == latest.record[-1].verdict:
                return latest
            details = {"name": name, "reason": reason, "rules": new, "earlier_rules": old, "redrawn": redrawn}
            result = history.extended(latest, self.revision, placed, action="judge", **details)
        result.write_report()
        return result

    def decide(
        self,
        action: Action,
        name: str,
        reason: str = "",
        *,
        defects: Sequence[int] = (),
        gaps: Sequence[int] = (),
        kind: str | None = None,
        place: Sequence[float] | None = None,
        size: float | Sequence[float] | None = None,
        check: int | None = None,
        undoes: int | None = None,
        serial: str = "",
        part: str = "",
    ) -> Self:
        """Record an inspector's decision in a loaded result, and return the revision that follows from it.

        The summary and the table are rewritten at once. The report has no pictures until `write_report`.

        Args:
            action: confirm, dismiss or reclassify `defects`; add one; clear `gaps`; pass or fail a `check`;
                undo; or sign. Each answer to one of the `questions` has these arguments ready.
            name: The inspector's.
            reason: Why. Only a signature needs none.
            defects: The numbers of rows of `found.table`, from 1. A defect's number is its `id`.
            gaps: The numbers of `coverage.gaps`, from 1.
            kind: That of a reclassified or added defect.
            place: The (x, y, z) of an added defect, in the table's coordinates.
            size: The diameter of an added or confirmed defect, or an added one's extents along x, y and z.
                A crack or a lack of fusion that is added with only a diameter is flat.
            check: The number of one of `judgement.checks`, from 1. It is passed or failed for the `defects`
                if any are given, and can be passed only for what the scan leaves in doubt.
            undoes: The revision that an earlier decision or signature made.
            serial: The serial number of the part that is signed for. Every later PDF then has that one.
            part: Likewise its name, in place of the one in the rules.

        Raises:
            InputError: If the decision is incomplete or names what is not there, if it would sign or overrule
                what was decided after this revision, or if the folder has been changed or cannot be written.
                Nothing is then recorded.
        """
        with history.writing(self) as latest:
            if latest.lacks and not latest.placed:
                raise InputError(
                    f"{self.folder}: is too old to hold its rules; give them to `flawlight judge` first"
                )
            numbers = [len(latest.found.table) + 1] if action == "add" else defects
            if action == "sign":
                part, serial = latest.signed_for(part, serial)
            details: dict[str, Any] = {
                "defects": numbers,
                "gaps": gaps,
                "kind": kind,
                "place": place,
                "size": size,
            }
            details |= {"undoes": undoes, "serial": serial, "part": part, "name": name, "reason": reason}
            details |= {"action": action, "rule": self._ruled(check)}
            return history.extended(latest, self.revision, latest.placed, **details)

    @cached_property
    def questions(self) -> list[Question]:
        """What an inspector is asked about a loaded result, most important first, and at most 200 at a time.

        Once there is none, the verdict is accept or reject. Record an answer with
        `decide(name=..., reason=..., **answer.decision)`.
        """
        if not self.judgement:
            return []

        def if_real(numbers: list[int]) -> Verdict:
            return self.supposing(Answer("", {"action": "confirm", "defects": numbers}))

        return questions_of(self.judgement, self.found, self.coverage, if_real, self.lacks)

    def supposing(self, answer: Answer) -> Verdict:
        """Return the verdict that an `answer` to one of the `questions` would give. Nothing is written."""
        details = dict(answer.decision)
        verdict = history.supposed(self, rule=self._ruled(details.pop("check", None)), **details).judgement
        assert verdict
        return verdict

    def at(self, revision: int) -> Self:
        """Return a loaded result as it was at an earlier `revision`, with that time's rules and decisions.

        Raises:
            InputError: If there has been no such revision.
        """
        return self if revision == self.revision else history.earlier(self, revision)

    def signed_for(self, part: str = "", serial: str = "") -> tuple[str, str]:
        """Return the part's name and serial number for a PDF or a further signature.

        Args:
            part: The name that is asked for. By default, the one that was signed for or else the rules' one.
            serial: The serial number that is asked for. By default, the one that was inspected or signed for.

        Raises:
            InputError: If the scan was inspected under another number, or a signature in force was given
                for another name or number, or for none.
        """
        named = (self.judgement and self.judgement.part) or ""
        if self.serial and serial.strip() not in ("", self.serial):
            raise InputError(f"this scan was inspected as serial number {self.serial}, not {serial.strip()}")
        return identity(self.signatures, named, part.strip(), serial.strip() or self.serial)

    @property
    def fingerprint(self) -> str:
        """One SHA-256 of a loaded result's evidence, rules and record at this revision. Its PDF gives it."""
        return history.source_of(self).fingerprint(self.revision)

    def check(self) -> None:
        """Check a loaded result's files and its verdict, as is done before any PDF or report is written.

        Raises:
            InputError: If a file has been changed, or the result is out of date in its batch.
        """
        if self.source:
            history.check(self)

    def register(self, pdf: bytes, *, keep: bool = False) -> None:
        """Note in a loaded result that it has issued a PDF, so that `flawlight verify` knows that PDF.

        A folder that is read-only gives only a warning.

        Args:
            pdf: What `pdf_bytes` gave for this revision.
            keep: Whether the folder keeps it too, as `signed-revision-N.pdf`.

        Raises:
            InputError: If the result has changed since this revision, or the folder cannot be written.
        """
        if not os.access(folder := history.source_of(self).folder, os.W_OK):
            warnings.warn(f"{folder}: is read-only, so flawlight verify will not know this PDF", stacklevel=2)
            return
        with history.writing(self) as latest:
            if has_changed(latest.record, self.revision):
                raise InputError(f"{self.folder}: has changed since revision {self.revision}; load it again")
            issued.register(inspection_folder(folder, False), self.revision, pdf, keep)

    def latest(self) -> Self:
        """Return a loaded result's latest revision, which is this one unless another has been written."""
        return history.latest(self)

    def write_report(self) -> Path:
        """Draw the full report of a loaded result's latest revision, and return its path.

        The tables are written again too if one has been taken away.
        """
        drawn, folder = self.latest(), history.source_of(self).folder
        drawn.check()
        if drawn.lacks and not drawn.record:  # its own report has pictures that could not be drawn again
            return folder / REPORT
        page = drawn.page(drawn.summary, in_batch=is_listed(folder))
        with history.writing(drawn) as latest:
            if latest is drawn:
                with inspection_folder(folder, False).amending() as staging:
                    revisions.write_page(staging, page)
                    if not all((folder / name).exists() for name in drawn.tables):
                        revisions.write_tables(staging, drawn.tables, drawn.unit)
                return folder / REPORT
        return latest.write_report()

    def cuts(self, number: int) -> list[Box]:
        """Return three boxes through a row of `found.table`, one voxel thick along z, y and x."""
        own = cuts_through(self.found, number, self.scan)
        if all(map(self.shows, own)):
            return own
        older = cuts_through(self.found, number, self.scan, as_in_format_3=True)
        return older if all(map(self.shows, older)) else own

    @property
    def has_scan(self) -> bool:
        """Whether `scan.voxels` gives the scan's own grey values everywhere."""
        return not isinstance(self.scan.uncropped.voxels, CloseUps)

    def shows(self, box: Box) -> bool:
        """Return whether `scan.voxels` gives a box as it was scanned, and none of it from a coarse copy."""
        return self.has_scan or self.scan.uncropped.voxels.shows(absolute(box, self.scan.roi))

    @property
    def scan_path(self) -> Path | None:
        """Where the scan of a loaded result lay when it was inspected."""
        paths = self.source.evidence.whereabouts.paths if self.source else ()
        return Path(paths[0]) if paths else None

    def open_scan(self, scan: GivenScan | None = None) -> Volume:
        """Open the scan of a loaded result as `with_scan` does, but check only its shape."""
        source = history.source_of(self)
        return source.evidence.whereabouts.opened(scan, source.folder, self.scan.uncropped.volume)

    def with_scan(self, scan: GivenScan | None = None, progress: Progress = silent) -> Self:
        """Return a loaded result with its scan's grey values, which are read once for their checksum.

        Args:
            scan: Its path, or a `Volume`. By default it is sought where it was.
            progress: Told how much of it has been read.

        Raises:
            InputError: If the scan is not found, or is not the one that was inspected.
        """
        if not self.scan.checksum:
            raise InputError(f"{self.folder}: is too old to hold its scan's checksum; inspect the scan again")
        is_inverted = history.source_of(self).evidence.whereabouts.is_inverted
        return replace(self, scan=attached(self.scan, self.open_scan(scan), is_inverted, progress))

    def without_scan(self) -> Self:
        """Return a loaded result with only the grey values that it keeps itself."""
        return replace(self, scan=history.source_of(self).evidence.scan)

    def remember_scan(self, path: str | os.PathLike[str]) -> None:
        """Note in a loaded result that its scan is now at this `path`, unless the folder is read-only."""
        if os.access(folder := history.source_of(self).folder, os.W_OK):
            with history.writing(self), inspection_folder(folder, False).amending() as staging:
                (staging / FOUND).write_text(found_note(paths_to(Path(path), folder)), encoding="utf-8")

    def save(
        self, folder: str | os.PathLike[str], *, force: bool = False, export: str | Sequence[str] = ()
    ) -> Path:
        """Write the report, the table, the summary and the volumes.

        Args:
            folder: Where to write them.
            force: Whether to replace an earlier result there. One that holds the scan is never replaced.
            export: tiff, nrrd or both, for the volumes in those formats too.

        Returns:
            The report's path.

        Raises:
            InputError: If the folder cannot be written, or holds an inspector's decisions. A loaded result is
                saved already: to move it, copy its folder.
        """
        if self.source:
            raise InputError(f"{self.folder}: is saved already; to have it elsewhere too, copy that folder")
        exports, summary = [export] if isinstance(export, str) else list(export), self.summary
        signed = list(issued.signed_pdfs(Path(folder)))
        with inspection_folder(folder, force, exports).writing([self.scan.volume.name], signed) as staging:
            if signed:
                message = f"{folder}: the signed PDF of the result that is replaced moves to {SUPERSEDED}/."
                warnings.warn(message, stacklevel=2)
                issued.set_aside(Path(folder), signed, staging)
            write_volumes(staging, self.scan, self.found, exports)
            if self.comparison:
                write_surface(staging / SURFACE, self.comparison.skin)
            np.save(staging / "block_probability.npy", self.block_probability)
            self._keep_evidence(staging, Path(folder))
            page = self.page(summary, in_batch=is_listed(Path(folder)))
            revisions.write_current(staging, summary, self.tables, page)
        follow(Path(folder), self.index_page, is_new=True)
        return Path(folder) / REPORT

    @property
    def _facts(self) -> dict[str, Any]:
        marks = {
            "serial": self.serial or None,
            "build": self.build or None,
            "inspected_at": self.inspected_at,
        }
        return (self.source.evidence.facts if self.source else facts_of(self)) | marks

    def _keep_evidence(self, staging: Path, folder: Path) -> None:
        """Write what `load` reads."""
        history.write_first(self, self._facts, staging, folder)

    def _ruled(self, check: int | None) -> Ruled | None:
        checks = self.judgement.checks if self.judgement else []
        if check is not None and not 1 <= check <= len(checks):
            raise InputError(f"there is no check {check}")
        return None if check is None else Ruled.of(checks[check - 1])

    def _place(self, rules: GivenRules, kept_zones: bool) -> PlacedRules:
        scan, memory = self.scan, self.placed.memory if self.placed else None
        roi = scan.roi if scan.source else None
        kept = self.placed.zones if self.placed and kept_zones else ()
        return place_rules(
            replace(scan.work, client=None), as_rules(rules), scan.uncropped.volume, roi, memory, kept
        )

    def _judged(self, placed: PlacedRules) -> Verdict:
        return judge(self.found, self.coverage, placed, self.comparison, self.basis)

    @property
    def _whole(self) -> Box:
        check_fits(self.scan.volume.name, self.scan.shape)
        return whole(self.scan.shape)

    def __repr__(self) -> str:
        return f"<Inspection of {self.scan.volume.name}: {len(self.defects)} defects>"
