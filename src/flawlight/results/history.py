"""From one revision of a loaded result to the next."""

import getpass
import hashlib
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from flawlight.errors import InputError
from flawlight.io.failures import expecting
from flawlight.results import revisions
from flawlight.results.batch import check_member
from flawlight.results.closeups import pack_close_ups
from flawlight.results.evidence import Evidence, pack_evidence
from flawlight.results.folder import (
    CLOSE_UPS,
    EVIDENCE,
    PATIENCE,
    RECORD,
    RULES,
    SUPERSEDED,
    inspection_folder,
    steadily,
)
from flawlight.results.integrity import check_agreement, check_files, check_verdict, seal_of
from flawlight.results.older import issued_verdict
from flawlight.results.record import Record
from flawlight.results.rules import pack_rules
from flawlight.results.scans import whereabouts_of
from flawlight.results.source import Source
from flawlight.settings import checked
from flawlight.volumes.verdicts.added import check_size
from flawlight.volumes.verdicts.decisions import RECORD_VERSION, Decision, check_after
from flawlight.volumes.verdicts.judging import judge
from flawlight.volumes.verdicts.rulings import check_ruling
from flawlight.volumes.verdicts.zones import PlacedRules

if TYPE_CHECKING:
    from flawlight.results.result import Result

Own = TypeVar("Own", bound="Result")

_PICTURED = 20  # of the rows that one rule blames, whose close-ups come before all others


def source_of(result: "Result") -> Source:
    """Return the folder that a result was loaded from, or refuse a fresh one."""
    if not result.source:
        raise InputError("this inspection has no folder yet: save it, and open that with Inspection.load")
    return result.source


def write_first(result: "Result", facts: dict[str, Any], staging: Path, folder: Path) -> None:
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


def opened(unjudged: Own) -> Own:
    """Return the latest revision of a result that has only its detector's output so far."""
    source = source_of(unjudged)
    shown, record = revisions.shown_revision(source.folder), _record_of(source).entries
    result = _at(unjudged, record, source.rules_of(record))
    _check_shown(result, shown)
    if shown < result.revision and not seal_of(source.folder):  # release 0.3.0 crashed before its files
        with suppress(InputError), writing(result) as mended:
            return mended
    return result


def latest(result: Own) -> Own:
    """Return the latest revision, which is the one given unless another has been written."""
    steadily((source := source_of(result)).folder, source.check_current)
    record = _record_of(source).entries
    if record == result.record:
        return result
    has_same_rules = [one for one in record if one.rules] == [one for one in result.record if one.rules]
    with expecting(source.folder, "the inspection"):
        return _at(result, record, result.placed if has_same_rules else source.rules_of(record))


@contextmanager
def writing(result: Own) -> Iterator[Own]:
    """Lock a result's folder, and give its latest revision once that has been checked."""
    steadily((source := source_of(result)).folder, source.check_current)
    with inspection_folder(source.folder, False).settled(PATIENCE):
        current, shown = latest(result), revisions.shown_revision(source.folder)
        if shown < current.revision and not seal_of(source.folder):
            revisions.show(source.folder, current, _record_of(source).content, {})
        _check(current)
        yield current


def check(result: "Result") -> None:
    """Check that a loaded result's folder is unchanged and up to date, and gives its true verdict."""
    folder = source_of(result).folder

    def check_latest() -> None:
        _check(current := latest(result))
        check_verdict(folder, current.verdict)

    steadily(folder, check_latest)


def _check(current: "Result") -> None:
    check_files(folder := source_of(current).folder)
    check_member(folder)
    if not seal_of(folder):
        check_agreement(folder, current)


def extended(current: Own, seen: int, placed: PlacedRules | None, **details: Any) -> Own:
    """Record a `Decision`, and return the revision that it makes.

    Args:
        current: The revision that `writing` gave.
        seen: The revision that the inspector had before them.
        placed: The rules that are in force afterwards.
        **details: The decision's own fields.
    """
    source, now = source_of(current), datetime.now(UTC).replace(microsecond=0)
    details |= {"revision": current.revision + 1, "time": now, "earlier_verdict": current.verdict}
    entry = checked(Decision, format_version=RECORD_VERSION, **details)
    check_after(current.record, seen, entry, current.scan.volume.units)
    if entry.rule:
        check_ruling(entry, current.judgement.checks if current.judgement else [], current.lacks)
    check_size(entry, current.scan)
    if entry.action == "sign":
        check_verdict(source.folder, current.verdict)
    result = _at(current, (*current.record, entry), placed)
    entry = entry.model_copy(update={"verdict": result.verdict})
    result = replace(result, record=(*current.record, entry))
    files = _new_close_ups(result, [*entry.defects[:_PICTURED], *_blamed(result)])
    if placed and entry.rules:
        files[RULES] = pack_rules(placed, source.evidence.checksum)
    if lapsing := [one.name for one in current.signatures if one not in result.signatures]:
        warnings.warn(
            f"{source.folder}: revision {entry.revision} ends the signature of {' and '.join(lapsing)}. A "
            f"signed PDF no longer holds, and the folder's own copy moves to {SUPERSEDED}/.",
            stacklevel=3,
        )
    revisions.show(source.folder, result, _record_of(source).followed_by(entry), files)
    return result


def supposed(result: Own, **details: Any) -> Own:
    """Return the revision that a decision with these `details` would make, and record nothing."""
    details |= {"revision": result.revision + 1, "time": datetime.now(UTC), "name": "?", "reason": "?"}
    entry = checked(Decision, format_version=RECORD_VERSION, **details)
    return _at(result, (*result.record, entry), result.placed)


def earlier(result: Own, revision: int) -> Own:
    """Return a result as it was at a `revision`, which is its own or an earlier one."""
    if not 1 <= revision <= result.revision:
        raise InputError(f"there is no revision {revision}; the latest is {result.revision}")
    record = result.record[: revision - 1]
    with expecting(source_of(result).folder, "the inspection"):
        return _at(result, record, source_of(result).rules_of(record))


def login_name() -> str:
    """Return the name under which the user is logged in.

    Raises:
        InputError: If the system has none.
    """
    try:
        return getpass.getuser()
    except (OSError, KeyError, ImportError) as error:
        raise InputError("a change of the rules needs a name, and there is no login name") from error


def _record_of(source: Source) -> Record:
    return Record.read(source.folder, source.evidence)


def _at(result: Own, record: tuple[Decision, ...], placed: PlacedRules | None) -> Own:
    """Return the revision that a record makes, whose rules are these."""
    source = source_of(result)
    found, coverage = source.after(record)
    verdict = (
        judge(found, coverage, placed, result.comparison, result.basis)
        if placed
        else issued_verdict(source.evidence)
    )
    return replace(result, found=found, coverage=coverage, judgement=verdict, placed=placed, record=record)


def _check_shown(result: "Result", shown: int) -> None:
    if shown > result.revision:
        raise InputError(
            f"{result.folder}: is at revision {shown}, but {RECORD} ends at revision {result.revision}; "
            "restore that file from a copy, or inspect the scan again"
        )


def _blamed(result: "Result") -> list[int]:
    checks = result.judgement.checks if result.judgement else ()
    return [number for check in checks for number in check.numbers[:_PICTURED]]


def _new_close_ups(result: "Result", numbers: list[int]) -> dict[str, bytes]:
    """Return a file of the slices through those of some rows that have none, if the scan is at hand."""
    kept = result.without_scan()
    lacking = [one for one in numbers if result.has_scan and not all(map(kept.shows, result.cuts(one)))]
    return {CLOSE_UPS: pack_close_ups(result.scan, result.found, lacking)} if lacking else {}
