"""From one revision of a loaded result to the next."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flawlight.errors import InputError
from flawlight.io.failures import expecting
from flawlight.io.outputs import own_path, write_file
from flawlight.results import revisions
from flawlight.results.closeups import pack_close_ups
from flawlight.results.evidence import Evidence, pack_evidence
from flawlight.results.folder import (
    CLOSE_UPS,
    EVIDENCE,
    PATIENCE,
    RECORD,
    RULES,
    in_revision,
    inspection_folder,
)
from flawlight.results.older import issued_verdict
from flawlight.results.record import Record
from flawlight.results.rules import pack_rules
from flawlight.results.scans import whereabouts_of
from flawlight.results.source import Source
from flawlight.settings import checked
from flawlight.volumes.verdicts.decisions import Decision
from flawlight.volumes.verdicts.judging import judge
from flawlight.volumes.verdicts.zones import PlacedRules

if TYPE_CHECKING:
    from flawlight.results.inspection import Inspection

_PICTURED = 20  # of the rows that one rule blames, whose close-ups come before all others


def source_of(result: "Inspection") -> Source:
    """Return the folder that a result was loaded from, or refuse a fresh one."""
    if not result.source:
        raise InputError("this inspection has no folder yet: save it, and open that with Inspection.load")
    return result.source


def write_first(result: "Inspection", facts: dict[str, Any], staging: Path, folder: Path) -> None:
    """Write what it takes to load a fresh result, which is on its way from `staging` to `folder`."""
    evidence = Evidence(
        *(result.scan, result.model, result.found, result.coverage, result.design, result.comparison),
        basis=result.basis,
        facts=facts,
        rules=result.rules.as_given() if result.rules else None,
        whereabouts=whereabouts_of(result.scan.uncropped, folder),
    )
    (staging / EVIDENCE).write_bytes(content := pack_evidence(evidence))
    numbers = [*_blamed(result), *range(1, len(result.found.table) + 1)]
    files = {CLOSE_UPS: pack_close_ups(result.scan, result.found, numbers)}
    if result.placed:
        files[RULES] = pack_rules(result.placed, hashlib.sha256(content).hexdigest())
    revisions.write_in_revision(staging, 1, files)


def opened(unjudged: "Inspection") -> "Inspection":
    """Return the latest revision of a result that has only its detector's output so far."""
    source = source_of(unjudged)
    shown, record = revisions.shown_revision(source.folder), _record_of(source).entries
    result = _at(unjudged, record, source.rules_of(record))
    _check_shown(result, shown)
    if shown < result.revision:  # a crash came between an entry and its files
        with suppress(InputError), writing(result) as mended:
            return mended
    return result


def latest(result: "Inspection") -> "Inspection":
    """Return the latest revision, which is the one given unless another has been written."""
    (source := source_of(result)).check_current()
    record = _record_of(source).entries
    if record == result.record:
        return result
    has_same_rules = [one for one in record if one.rules] == [one for one in result.record if one.rules]
    with expecting(source.folder, "the inspection"):
        return _at(result, record, result.placed if has_same_rules else source.rules_of(record))


@contextmanager
def writing(result: "Inspection") -> Iterator["Inspection"]:
    """Lock a result's folder, and give its latest revision once the folder's files show that."""
    (source := source_of(result)).check_current()
    with inspection_folder(source.folder, False).settled(PATIENCE):
        current, shown = latest(result), revisions.shown_revision(source.folder)
        _check_shown(current, shown)
        if shown < current.revision:
            revisions.show(source.folder, current.summary, (current.defects, current.indications), {})
        yield current


def extended(current: "Inspection", placed: PlacedRules | None, **details: Any) -> "Inspection":
    """Record a `Decision` with these details after the revision that `writing` gave, and return the next."""
    source, now = source_of(current), datetime.now(UTC).replace(microsecond=0)
    entry = checked(Decision, revision=current.revision + 1, time=now, **details)
    result = _at(current, (*current.record, entry), placed)
    entry = entry.model_copy(update={"verdict": result.verdict})
    result = replace(result, record=(*current.record, entry))
    files = _new_close_ups(result, [*entry.defects[:_PICTURED], *_blamed(result)])
    if placed and entry.rules:  # before the entry, which must never be without them
        files[RULES] = pack_rules(placed, source.evidence.checksum)
        write_file(own_path(source.folder, in_revision(entry.revision, RULES)), files[RULES])
    summary = result.summary
    with _record_of(source).adding(source.folder, entry):
        revisions.show(source.folder, summary, (result.defects, result.indications), files)
    return result


def _record_of(source: Source) -> Record:
    return Record.read(source.folder, source.evidence.checksum)


def _at(result: "Inspection", record: tuple[Decision, ...], placed: PlacedRules | None) -> "Inspection":
    """Return the revision that a record makes, whose rules are these."""
    source = source_of(result)
    found, coverage = source.after(record)
    verdict = (
        judge(found, coverage, placed, result.comparison, result.basis)
        if placed
        else issued_verdict(source.evidence)
    )
    return replace(result, found=found, coverage=coverage, judgement=verdict, placed=placed, record=record)


def _check_shown(result: "Inspection", shown: int) -> None:
    if shown > result.revision:
        raise InputError(
            f"{result.folder}: is at revision {shown}, but {RECORD} ends at revision {result.revision}; "
            "restore that file from a copy, or inspect the scan again"
        )


def _blamed(result: "Inspection") -> list[int]:
    checks = result.judgement.checks if result.judgement else ()
    return [number for check in checks for number in check.numbers[:_PICTURED]]


def _new_close_ups(result: "Inspection", numbers: list[int]) -> dict[str, bytes]:
    """Return a file of the slices through those of some rows that have none, if the scan is at hand."""
    kept = replace(result, scan=source_of(result).evidence.scan)
    lacking = [one for one in numbers if result.has_scan and not all(map(kept.shows, result.cuts(one)))]
    return {CLOSE_UPS: pack_close_ups(result.scan, result.found, lacking)} if lacking else {}
