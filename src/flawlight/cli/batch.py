"""Inspect several scans into a batch, which may have been begun already."""

import math
import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from rich.markup import escape

from flawlight.cli.ahead import SMALL, begun_ahead
from flawlight.cli.terminal import print_error, printable, progress_bars
from flawlight.errors import InputError, OutputExistsError
from flawlight.io import Volume
from flawlight.report.inspection import Inspection
from flawlight.results.batch import LIST, Batch, index_folder
from flawlight.results.folder import SUMMARY, holds_decisions, holds_result, inspection_folder, read_summary
from flawlight.results.index import NAMES
from flawlight.results.members import Member, voxels_of
from flawlight.results.scans import paths_to
from flawlight.results.stamps import checksum_of, files_of, stamp_of, voxels_file
from flawlight.results.verification import was_used

PATIENCE = 600.0
"""The seconds for which a watch waits for another command to let go of its batch."""

# Windows forbids these characters, a dot or space at the end, and the names of its devices.
_FORBIDDEN = re.compile(r'[<>:"/\\|?*\x00-\x1f]|[. ]$')
_DEVICE = re.compile(
    r"^(?=(con|conin\$|conout\$|prn|aux|nul|com[0-9¹²³]|lpt[0-9¹²³]) *(\.|$))", re.IGNORECASE
)


def folder_names(scans: Sequence[Path], used: Iterable[str] = ()) -> list[str]:
    """Return each scan's own name, made fit for Windows, with a number if it is shared or already `used`."""
    taken, names = {*NAMES, LIST, *map(str.lower, used)}, []
    for scan in (path.resolve() for path in scans):
        own = scan.name.removesuffix(".ome.zarr") if scan.is_dir() else scan.stem
        name = stem = _DEVICE.sub("_", _FORBIDDEN.sub("_", own.lstrip("."))) or "scan"
        for number in range(2, len(taken) + 3):
            if name.lower() not in taken:
                break
            name = f"{stem}-{number}"
        taken.add(name.lower())
        names.append(name)
    return names


@dataclass(frozen=True)
class Run:
    """One command's way of inspecting each of its scans."""

    force: bool
    settings: str
    """A checksum of all the options that shape a result."""
    rules: dict[str, Any] | None
    model: Path | None
    cad: Path | None
    open: Callable[[Path], Volume]
    inspect: Callable[[Volume, Path, Inspection | None], object]
    """It takes a scan, its folder and any result from `search`, and replaces what is in the folder."""
    search: Callable[[Volume], Inspection] | None
    """Inspects a scan without touching the batch's folder, if threads may do that side by side."""


class _Taken(NamedTuple):
    """A scan that has been opened, and perhaps inspected."""

    volume: Volume
    marks: dict[str, str]
    """The fields of its `Member` that tell its files."""
    result: Inspection | None


def inspect_all(scans: Sequence[Path], out: Path, run: Run) -> list[str | None]:
    """Inspect each scan into its own folder, and return the verdicts of the whole batch. Lock `out` first.

    A scan is skipped if its result was made from the same files with the same settings. With `force` that
    holds only if the last run was interrupted, or the result holds an inspector's decisions.

    Raises:
        InputError: If a result is in the way. Nothing is then changed.
    """
    if holds_result(out):
        raise InputError(f"{out}: holds the result of one scan; choose another folder for several")
    index_folder(out).check()
    batch = Batch.read(out).survey()
    members, listed = batch.members, len(batch.members)
    places = {enlist(batch, scan): scan for scan in scans}
    may_skip = not run.force or any(members[at].state == "waiting" for at in places if at < listed)
    for at, scan in places.items():
        member, folder = members[at], out / members[at].folder
        is_done = (may_skip or holds_decisions(folder)) and _is_done(member, scan, out, run)
        if member.state == "inspected" and not is_done:  # a refusal later would put a sound result in doubt
            inspection_folder(folder, True).check()
        members[at] = members[at].but(state="inspected" if is_done else "waiting", reason="")
        if is_done:
            print(f"{printable(scan)}: is inspected already")
            if read_summary(folder).get("rules_as_given") != run.rules:
                message = f"{folder}: has been judged by other rules since, and its verdict is by those."
                warnings.warn(message, stacklevel=1)
    batch.write(Inspection.index_page)
    waiting = {at: scan for at, scan in places.items() if members[at].state == "waiting"}
    search, is_small = partial(_taken, run=run, search=run.search), partial(_may_go_ahead, run)
    with closing(begun_ahead(search, list(waiting.values()), is_small)) as begun:
        for at, scan in waiting.items():
            members[at] = inspected(members[at], scan, out, run, next(begun))
            batch.write(Inspection.index_page)
    rows = batch.rows()
    for row in (row for row in rows if row["verdict"] == "error"):
        print_error(row["reason"])
    print(f"Index: {printable(out / NAMES[1])}")
    return [row["verdict"] for row in rows]


def enlist(batch: Batch, scan: Path) -> int:
    """Return a `scan`'s place in the list of a `batch`. A new one is added, and a moved one keeps its own."""
    members, out, (own,) = batch.members, batch.folder, folder_names([scan])

    def has_moved(one: Member) -> bool:
        if one.state == "replaced":
            return False
        if not one.paths:  # an error in the index of release 0.3.0, or a result that cannot be read
            return Path(one.scan) == scan or one.folder == own
        is_alike = one.is_made_from(scan) if one.sha256 else one.state == "inspected"
        return one.folder == own and not one.located(out) and is_alike

    found = [
        at for at, one in enumerate(members) if scan.resolve() in one.places(out) and one.state != "replaced"
    ]
    if not (found := found or [at for at, one in enumerate(members) if has_moved(one)]):
        members.append(Member(scan=str(scan)))
    member = members[at := found[0] if found else len(members) - 1]
    name = member.folder or folder_names([scan], (one.folder for one in members))[0]
    members[at] = member.but(scan=str(scan), folder=name, paths=paths_to(scan, out / name))
    return at


def _is_done(member: Member, scan: Path, out: Path, run: Run) -> bool:
    """Return whether a scan's result can stand. It is replaced unasked only if it is out of date anyway."""
    folder = out / member.folder
    if not ((folder / SUMMARY).exists() and member.is_own(folder)):
        return False
    is_gone = member.state == "inspected" and not scan.exists()
    if is_gone or (member.state != "waiting" and member.is_made_from(scan)):
        if member.settings == run.settings:
            return True
        if not (member.settings or run.force) and _is_alike(folder, run):
            return True
    if member.state == "inspected" and not run.force:
        raise OutputExistsError(f"{folder}: already holds a result by other settings; choose another folder")
    return False


def _is_alike(folder: Path, run: Run) -> bool:
    """Compare what a result tells of its options, for one that no run on this batch has made."""
    given = {"model": run.model, "cad": run.cad}
    return read_summary(folder).get("rules_as_given") == run.rules and all(
        was_used(Inspection.load(folder), option, path) for option, path in given.items() if path
    )


def _may_go_ahead(run: Run, scan: Path) -> bool:
    try:
        return bool(run.search) and math.prod(run.open(scan).shape) <= SMALL
    except InputError:  # which is reported in its turn
        return False


def _taken(scan: Path, run: Run, search: Callable[[Volume], Inspection] | None = None) -> _Taken:
    """Open a scan. Its files are stamped first, so that a change during the inspection shows."""
    before, volume = stamp_of(files_of(scan)), run.open(scan)
    files = files_of(scan, voxels := voxels_file(scan, volume))
    marks = {"voxels": voxels, "stamp": stamp_of(files), "sha256": checksum_of(files)}
    if stamp_of(files_of(scan)) != before:
        raise InputError(f"{scan}: is still being written; inspect it again once it is whole")
    return _Taken(volume, marks, search(volume) if search else None)


def inspected(member: Member, scan: Path, out: Path, run: Run, begun: Future[_Taken] | None = None) -> Member:
    """Inspect a `member`'s scan, or wait for the inspection that has `begun`, and save that in the batch."""
    try:
        if begun:
            with progress_bars() as progress:
                progress(f"Inspecting {escape(printable(scan.name))}", 0, 1)
                volume, marks, result = begun.result()
        else:
            volume, marks, result = _taken(scan, run)
        run.inspect(volume, out / member.folder, result)
        marks["result"] = voxels_of(out / member.folder)
    except InputError as error:
        return member.but(state="failed", reason=error.for_command())
    return member.but(state="inspected", settings=run.settings, **marks).surveyed(out)
