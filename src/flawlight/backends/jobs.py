"""Paid jobs: leave is asked before any is sent, and none is sent twice."""

import hashlib
import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from flawlight.backends.choosing import Confirm
from flawlight.errors import InputError
from flawlight.io.outputs import check_writable, write_file


class Ledger:
    """A job's id is on disk from when it is sent, and its bits from when they arrive.

    A job is known by its contents and by how many equal ones this run sent before it.
    """

    def __init__(self, folder: Path, device: str, shots: int, confirm: Confirm | bool) -> None:
        self.folder, self.device, self.shots, self.confirm = folder, device, shots, confirm
        self._expected = self._allowed = 0
        self._seen: list[str] = []

    def expect(self, circuits: int) -> None:
        self._expected = max(self._expected, circuits)

    def bits(
        self,
        contents: bytes,
        circuits: int,
        send: Callable[[], Any],
        find: Callable[[str], Any],
        read: Callable[[Any], np.ndarray],
    ) -> np.ndarray:
        digest = hashlib.sha256(f"{self.device} {self.shots} ".encode() + contents).hexdigest()[:24]
        stem = self.folder / f"1-{digest}-{self._seen.count(digest)}"  # 1 is the version of these files
        result, ticket = stem.with_suffix(".npy"), stem.with_suffix(".id")
        if not result.exists():
            if ticket.exists():
                job = find(ticket.read_text(encoding="utf-8"))
            else:
                self._ask(circuits)
                job = send()
                write_file(ticket, job.job_id().encode())
            buffer = io.BytesIO()
            np.save(buffer, self._wait(job, ticket, read))
            write_file(result, buffer.getvalue())
        self._seen.append(digest)
        self._expected = max(self._expected - circuits, 0)
        return np.load(result)

    def _ask(self, circuits: int) -> None:
        if self._allowed < circuits:
            check_writable(self.folder)
            total = max(circuits, self._expected)
            if not (self.confirm(self.device, total, self.shots) if callable(self.confirm) else self.confirm):
                raise InputError(
                    f"{total:,} circuits of {self.shots:,} shots were not sent to {self.device}, because "
                    "that was not confirmed; give --yes, or confirm=True in Python"
                )
            self._allowed = total
        self._allowed -= circuits

    @staticmethod
    def _wait(job: Any, ticket: Path, read: Callable[[Any], np.ndarray]) -> np.ndarray:
        try:
            return read(job)
        except Exception:
            status = job.status()
            if getattr(status, "name", status) in ("ERROR", "CANCELLED"):  # else it may still finish
                ticket.unlink()
            raise
