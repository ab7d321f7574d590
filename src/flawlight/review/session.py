"""One result while it is under review: its latest revision, and its scan."""

import threading
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from flawlight.errors import InputError
from flawlight.review.copies import ScanCopies
from flawlight.review.glance import Glance

if TYPE_CHECKING:
    from flawlight.report.inspection import Inspection
    from flawlight.review.overlays import Overlays

Value = TypeVar("Value")

_WITHOUT_SCAN = "The slices show only the close-ups that the result keeps, over a coarse copy of the scan."


class Session:
    """Shows a result's scan at once, and meanwhile loads the result and checks the scan. It is thread-safe.

    Args:
        folder: The result's.

    Raises:
        InputError: If the folder holds no inspection of a scan.
    """

    overlays: "Overlays"
    """It is there once the result is."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.glance = folder, Glance.at(folder)
        self.copies: ScanCopies | None = None
        """The scan that is shown."""
        self._result: Inspection
        self._earlier: Inspection | None = None
        self._loading: Future[None] | None = None
        self._checking: Future[None] | None = None
        self._background, self._starting = ThreadPoolExecutor(2), threading.Lock()
        self._changing = threading.Lock()
        self._reading = threading.Lock()
        """The copying pauses while the result is read, since that is when most memory is in use."""
        self._stage, self._share, self._problem = "", 0.0, ""
        self._memory: dict[Hashable, Any] = {}
        self._is_closed = self._owes_report = False
        self._is_misled = False
        """Whether a scan was shown that has failed its check, and the page has not been told yet."""
        with suppress(InputError):  # it is tried again once the result is loaded, and then reported
            self.copies = ScanCopies(scan) if (scan := self.glance.scan(folder)) else None
        if not self.copies:
            self.start()

    def start(self) -> Future[None]:
        """Begin the slow work, if it has not begun. The first slice is quicker if it is sent before this."""
        with self._starting:
            if not self._loading:
                self._loading = self._background.submit(self._load)
                self._checking = self._background.submit(self._check_first_scan)
        return self._loading

    @property
    def is_loaded(self) -> bool:
        """Whether the loading of the result has finished."""
        return bool(self._loading and self._loading.done())

    @property
    def result(self) -> "Inspection":
        """The latest revision that has been seen. This waits until the result is loaded."""
        self.start().result()
        return self._result

    def shown(self, query: Mapping[str, Any]) -> "Inspection":
        """Return the revision that a request's `query` asks for as `earlier`, or else the latest."""
        latest, wanted = self.result, str(query.get("earlier") or "")
        if not wanted:
            return latest
        if not wanted.isdecimal():
            raise InputError(f"there is no revision {wanted[:20]}")
        earlier = self._earlier
        if not (earlier and earlier.revision == int(wanted) and earlier.scan is latest.scan):
            self._earlier = earlier = latest.at(int(wanted))
        return earlier

    def notice_move(self) -> None:
        """Stop showing a scan that is no longer where it was opened, unless all of it has been copied."""
        copies = self.copies
        if copies and copies.is_lost:
            self.copies = None
            self._problem = f"{copies.volume.name}: has been replaced or moved; say where it is now"
            if self.is_loaded:
                with self._changing:
                    self._result = self._result.without_scan()

    def remembered(self, key: Hashable, make: Callable[[], Value]) -> Value:
        """Return what `make` gave the first time that a key was asked for."""
        if key not in self._memory:
            self._memory[key] = make()
        return self._memory[key]

    def status(self) -> dict[str, Any]:
        """Catch up with any other writer of the folder, and return what the page must know to follow."""
        if self._checking and self._checking.done():
            self._checking.result()  # so that a fault of the program is not lost
        if self.is_loaded and self.result and self._changing.acquire(blocking=False):
            try:
                self._result = self._result.latest()
            finally:
                self._changing.release()
        copies, self._is_misled = self.copies, False
        return {
            "revision": self.result.revision if self.is_loaded else None,
            "stage": self._stage or ("" if self.is_loaded else "Loading the result"),
            "share": self._share,
            "problem": self._problem and f"{self._problem}. {_WITHOUT_SCAN}",
            "scan": {"copy": copies and copies.scratch.path.name, "prepared": copies and copies.done},
        }

    def change(self, make: "Callable[[Inspection], Inspection]", seen: int | None = None) -> "Inspection":
        """Make a new revision from the latest, once the scan on the screen is known to be the right one.

        Args:
            make: Writes the revision, and returns it.
            seen: The revision that the inspector had before them, if the change holds for that one only.

        Raises:
            InputError: If the scan turns out to be another, the result has changed, or `make` refuses.
        """
        self.start().result()
        shown = self.copies
        if self._checking:
            self._checking.result()
        self.notice_move()
        if self._is_misled or (shown and not self.copies):
            raise InputError(f"{self._problem}, so nothing was recorded")
        with self._changing:
            self._result = latest = self._result.latest()
            if seen not in (None, latest.revision):
                raise InputError(
                    "This has changed since the dialog was opened, so nothing was recorded. Cancel, and look "
                    "at it again."
                )
            self._result = made = make(latest)
            if made is not latest:  # new rules come with their report
                self._owes_report = made.record[-1].action != "judge"
        return made

    def locate(self, path: Path) -> None:
        """Show the scan at a path from now on, if it is the one that was inspected.

        Raises:
            InputError: If it cannot be opened, or is another scan. None of its voxels is then shown.
        """
        self.start().result()
        if self.copies:
            raise InputError("The scan is open already.")
        self._check(ScanCopies(self.result.open_scan(path)))
        self.result.remember_scan(path)

    def write_report(self) -> None:
        """Draw the result's full report.html, if a decision has left it without pictures."""
        if self._owes_report:
            self._owes_report = False
            self.result.write_report()

    def close(self) -> None:
        """Stop the slow work, finish the report, and let the copies of the scan go."""
        self._is_closed = True
        self._background.shutdown()
        with suppress(InputError):  # the short report that it would replace is right too
            self.write_report()
        self.copies = None

    def _load(self) -> None:
        from flawlight.report.inspection import Inspection
        from flawlight.results.batch import check_member
        from flawlight.review.overlays import Overlays

        with self._reading:
            check_member(self.folder)
            self._result = Inspection.load(self.folder)
        self.overlays = Overlays(self.folder, self._result)

    def _check_first_scan(self) -> None:
        shown = self.copies
        try:
            with suppress(CancelledError):
                self._check(shown or ScanCopies(self.result.open_scan()))
        except InputError as error:
            if not (shown and shown.is_lost):  # which is noticed at the next request
                self.copies, self._problem, self._is_misled = None, str(error), bool(shown)

    def _check(self, copies: ScanCopies) -> None:
        try:
            copies.make(self._show_progress)
            checked = self.result.with_scan(
                copies.unpacked, lambda _, done, total: self._show_progress("Checking the scan", done, total)
            )
            with self._changing:
                self._result, self.copies, self._problem = checked.latest(), copies, ""
        finally:
            self._stage = ""

    def _show_progress(self, stage: str, done: int, total: int) -> None:
        if self._is_closed:
            raise CancelledError
        with self._reading:
            self._stage, self._share = stage, done / total
