"""One scan of a batch: where it lies, what its files held, and how far its inspection has come."""

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from flawlight.errors import InputError
from flawlight.progress import silent
from flawlight.results.folder import read_summary
from flawlight.results.scans import attached
from flawlight.results.source import Source
from flawlight.results.stamps import checksum_of, files_of, stamp_of, voxels_file

State = Literal["waiting", "inspected", "failed", "changed", "replaced"]

_REASONS = {
    "waiting": "has not been inspected yet; if no run is going on, run flawlight inspect again",
    "changed": "has changed since it was inspected; inspect it again",
}


def voxels_of(folder: Path) -> str:
    """Return the checksum of the voxels that the result in `folder` was made from, if it kept one."""
    return str(read_summary(folder).get("scan_sha256") or "")


@dataclass(frozen=True)
class Member:
    """A line of a batch's list."""

    scan: str
    """Its path as it was given."""
    state: State = "waiting"
    folder: str = ""
    """The name of its result's folder. A result there holds only if the state is `inspected`, or is
    `replaced`, which means that a watch has since seen another scan come under the same name."""
    reason: str = ""
    """Why it failed."""
    paths: tuple[str, ...] = ()
    """Its absolute path, and its path from its result's folder."""
    voxels: str = ""
    stamp: str = ""
    sha256: str = ""
    """These three tell the files from which the result in its folder was made."""
    settings: str = ""
    """A checksum of the options that made that result, if a run on the batch did."""
    result: str = ""
    """The checksum of the voxels that were inspected, by which that result is told from another."""

    @staticmethod
    def of_result(folder: Path) -> "Member":
        """Return the member for a result in `folder` that no run on its batch has made.

        Its scan is read, if it is still there, to see that it is the one that was inspected.
        """
        member = Member(scan=folder.name, folder=folder.name, state="inspected")
        with suppress(InputError):  # the batch's row for the result says what is wrong with it
            kept = Source.open(folder).evidence
            member = member.but(
                scan=kept.facts["scan"], paths=kept.whereabouts.paths, result=voxels_of(folder)
            )
            if kept.scan.checksum and (scan := member.located(folder.parent)):
                member = member.but(state="changed")
                volume = kept.whereabouts.opened(scan, folder, kept.scan.uncropped.volume)
                files = files_of(scan, voxels := voxels_file(scan, volume))
                marks = {"voxels": voxels, "stamp": stamp_of(files), "sha256": checksum_of(files)}
                attached(kept.scan, volume, kept.whereabouts.is_inverted, silent)
                member = member.but(state="inspected", **marks)
        return member

    def but(self, **changes: Any) -> "Member":
        """Return a copy with these `changes`."""
        return replace(self, **changes)

    @property
    def title(self) -> str:
        """What the index calls it."""
        return self.scan + " (an earlier scan of this name)" * (self.state == "replaced")

    @property
    def problem(self) -> str:
        """Why the scan has no verdict, if it has none."""
        if self.state == "failed":
            return self.reason or f"{self.scan}: could not be inspected"
        return "" if self.state in ("inspected", "replaced") else f"{self.scan}: {_REASONS[self.state]}"

    def is_own(self, folder: Path) -> bool:
        """Return whether the result in `folder` is of its scan, unlike a copy of an earlier part's."""
        return not self.result or self.result == voxels_of(folder)

    def check(self, batch: Path) -> None:
        """Check that the result in its folder of the `batch` holds for it.

        Raises:
            InputError: If it has no result, or one that is out of date or is another scan's.
        """
        if self.problem:
            raise InputError(self.problem)
        if not self.is_own(batch / self.folder):
            raise InputError(
                f"{self.scan}: the result in the folder {self.folder} is of another scan; put its own back, "
                "or inspect it again"
            )

    def places(self, batch: Path) -> list[Path]:
        """Return where the scan may lie, nearest first, if the batch is now in the folder `batch`."""
        return [Path(os.path.normpath(batch.resolve() / self.folder / one)) for one in reversed(self.paths)]

    def located(self, batch: Path) -> Path | None:
        """Return the first of `places` at which there is anything."""
        return next(filter(os.path.exists, self.places(batch)), None)

    def is_made_from(self, scan: Path) -> bool:
        """Return whether the files of a `scan` are those from which the result was made."""
        with suppress(InputError):
            files = files_of(scan, self.voxels)
            return bool(self.sha256) and (stamp_of(files) == self.stamp or checksum_of(files) == self.sha256)
        return False

    def surveyed(self, batch: Path) -> "Member":
        """Return it in the state that its files now give it. A scan that has been taken away is no change."""
        if self.state not in ("inspected", "changed") or not (scan := self.located(batch)):
            return self
        if not self.sha256:  # the scan that was inspected may have come back
            return (
                self
                if self.state == "inspected"
                else Member.of_result(batch / self.folder).but(scan=self.scan)
            )
        if not self.is_made_from(scan):
            return self.but(state="changed")
        return self.but(state="inspected", stamp=stamp_of(files_of(scan, self.voxels)))
