"""Inspect each scan that arrives in a folder into a batch, once it is whole."""

import math
import time
import traceback
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from flawlight.cli.batch import PATIENCE, Run, enlist, inspected
from flawlight.cli.terminal import print_error, printable, tell_listeners
from flawlight.errors import InputError
from flawlight.io.arrivals import Arrival, Arrivals
from flawlight.io.locking import locked
from flawlight.io.scans.listing import scans_in
from flawlight.report.inspection import Inspection
from flawlight.results.batch import Batch, index_folder
from flawlight.results.folder import SUMMARY, holds_decisions, holds_result, read_summary
from flawlight.results.stamps import files_of
from flawlight.wording import count

_PAUSE = 0.25  # seconds between looks at the folder, or four times as long as a look takes
_OF_FOLDER = 3  # times the wait for a file: half of a stack of slices can be read, and half a file cannot
_STALLS = 2  # times the longest that a copy has stalled so far, for which it may stall again
_WATCH = ".flawlight-watching"
# A scan that ends the process, as for lack of memory, must not hold up the others at each restart.
_BEGUN, _AFTER = "begun", {"begun": "begun twice", "begun twice": "begun thrice", "begun thrice": ""}
_FATAL = "its inspection was cut short three times, perhaps for lack of memory; inspect it by itself"


def watch_scans(inbox: Path, out: Path, run: Run, settle: float, patience: float | None) -> list[str | None]:
    """Inspect what is in a folder and what arrives there, and return the verdicts of the whole batch.

    Args:
        inbox: The folder.
        out: The batch. Its results can be reviewed meanwhile.
        run: How each scan is inspected.
        settle: The seconds for which a scan's files must have stood still.
        patience: Stop after this many seconds with nothing new. With None, only Ctrl-C stops it.

    Raises:
        InputError: If `inbox` is no folder or goes away, or `out` cannot take the batch.
    """
    arrivals = Arrivals(inbox, scans_in)
    if holds_result(out) or out.resolve() == inbox.resolve():
        raise InputError(f"{out}: holds the scans or the result of one; choose another folder for the batch")
    with locked(out / _WATCH, settle), suppress(KeyboardInterrupt):
        with locked(out, PATIENCE):
            index_folder(out).check()
            Batch.read(out).survey().write(Inspection.index_page)
        print(f"Watching {printable(inbox)}. Press Ctrl-C to stop.", flush=True)
        while True:
            start, ready = time.monotonic(), arrivals.look()
            now = time.monotonic()
            if arrival := next((one for one in ready if start - one.seen >= _wait(one, settle)), None):
                _take(arrival.path, out, run)
                arrivals.finish(arrival)
                arrivals.changed = time.monotonic()
            elif not arrivals.waiting and now - arrivals.changed > (
                math.inf if patience is None else patience
            ):
                break
            else:
                coming = len(arrivals.waiting)
                tell_listeners(f"Waiting for {count(coming, 'scan')} to be whole" if coming else "", 0, 0)
                time.sleep(max(_PAUSE, 4 * (now - start)))
    print(f"Index: {printable(out / 'index.html')}")
    return [row["verdict"] for row in Batch.read(out).rows()]


def _wait(arrival: Arrival, settle: float) -> float:
    """A stall is seen late if an inspection ran meanwhile, so it counts only up to ten usual waits."""
    usual = settle * (_OF_FOLDER if arrival.path.is_dir() else 1)
    return max(usual, min(_STALLS * arrival.stall, 10 * usual))


def _take(scan: Path, out: Path, run: Run) -> None:
    """Inspect a scan unless its result is there. The batch is locked only while its list is written."""
    with locked(out, PATIENCE):
        batch = Batch.read(out)
        _forget_halves(batch, scan)
        member = batch.members[at := enlist(batch, scan)]
        if (out / member.folder / SUMMARY).exists() and member.state in ("inspected", "changed"):
            if member.is_made_from(scan):
                return
            if holds_decisions(out / member.folder) or not _has_only_grown(scan, out / member.folder):
                batch.members[at] = member.but(state="replaced")
                member = batch.members[at := enlist(batch, scan)]
        reason = _AFTER.get(member.reason, _BEGUN) if member.state == "waiting" else _BEGUN
        member = member.but(state="waiting", reason=reason)
        batch.members[at] = member if reason else member.but(state="failed", reason=f"{scan}: {_FATAL}")
        batch.write(Inspection.index_page)
    if not reason:
        return
    tell_listeners(f"Inspecting {scan.name}", 0, 0)
    try:
        member = inspected(member, scan, out, run)
    except Exception as error:  # one scan must not stop the line
        traceback.print_exc()
        member = member.but(
            state="failed", reason=f"{scan}: an internal error ended its inspection: {error!r}"
        )
    if member.problem:
        print_error(member.problem)
    with locked(out, PATIENCE):
        batch = Batch.read(out)
        batch.members = [member if one.folder == member.folder else one for one in batch.members]
        batch.write(Inspection.index_page)
    print(end="", flush=True)


def _forget_halves(batch: Batch, scan: Path) -> None:
    """Take out the rows of files that failed by themselves, and have turned out to belong to a scan."""
    if any(one.state == "failed" for one in batch.members):
        own = {file.resolve() for file in scans_in(scan.parent).get(scan, ())} - {scan.resolve()}
        batch.members = [
            one for one in batch.members if one.state != "failed" or own.isdisjoint(one.places(batch.folder))
        ]


def _has_only_grown(scan: Path, result: Path) -> bool:
    """Return whether a folder still has the slices that were inspected, so that its copy had only stalled."""
    summary = read_summary(result)
    if not (scan.is_dir() and summary.get("inspected_at")):
        return False
    then = datetime.fromisoformat(summary["inspected_at"]).timestamp()
    with suppress(InputError, OSError):
        return sum(file.stat().st_ctime < then for file in files_of(scan)) >= summary["scan_shape"][0]
    return False
