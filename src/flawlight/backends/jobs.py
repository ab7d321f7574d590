"""Paid jobs: the user is asked before any is sent, and none is sent twice."""

import hashlib
import io
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from flawlight.backends.choosing import Confirm
from flawlight.backends.providers import JobLost, Provider, safe_cause
from flawlight.errors import InputError
from flawlight.io.outputs import check_writable, write_file

_log = logging.getLogger(__name__)


class Ledger:
    """Keeps a job's id on disk from when it is sent, and its bits from when they arrive.

    A job is known by its contents and by how many equal ones this run sent before it.
    """

    def __init__(
        self, folder: Path, device: str, shots: int, confirm: Confirm | bool, provider: Provider
    ) -> None:
        self.folder, self.device, self.shots, self.confirm = folder, device, shots, confirm
        self.provider = provider
        self._expected = self._allowed = 0
        self._seen: list[str] = []

    def expect(self, circuits: int) -> None:
        """Announce the circuits to come, so that the user is asked once for all of them."""
        self._expected = max(self._expected, circuits)

    def bits(self, contents: bytes, circuits: int, send: Callable[[], Any]) -> np.ndarray:
        """Return a job's bits: from disk, from the job that an earlier run sent, or from a new one.

        Raises:
            InputError: If the job was not confirmed, was refused or failed. The message says how to go on.
        """
        digest = hashlib.sha256(f"{self.device} {self.shots} ".encode() + contents).hexdigest()[:24]
        stem = self.folder / f"1-{digest}-{self._seen.count(digest)}"  # 1 is the version of these files
        result, ticket = stem.with_suffix(".npy"), stem.with_suffix(".id")
        if not result.exists():
            if ticket.exists() and not self.provider.can_find:
                _log.warning(
                    f"{self.device} cannot fetch the interrupted job {ticket.read_text(encoding='utf-8')} "
                    "by its id, so its circuits must be sent again."
                )
                ticket.unlink()
            job = None if ticket.exists() else self._send(circuits, send, ticket)
            buffer = io.BytesIO()
            np.save(buffer, self._collect(job, ticket))
            write_file(result, buffer.getvalue())
        self._seen.append(digest)
        self._expected = max(self._expected - circuits, 0)
        return np.load(result)

    def _send(self, circuits: int, send: Callable[[], Any], ticket: Path) -> Any:
        self._ask(circuits)
        try:
            job = send()
        except Exception as error:
            raise InputError(
                f"{self.device} did not take the job ({safe_cause(error)}); once that is put right, "
                "run the command again, which keeps the jobs that have finished"
            ) from None
        write_file(ticket, job.job_id().encode())
        return job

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

    def _collect(self, job: Any, ticket: Path) -> np.ndarray:
        job_id = ticket.read_text(encoding="utf-8").strip()
        name = f"job {job_id} on {self.device}"
        try:
            return self.provider.read(job or self.provider.find(job_id))
        except KeyboardInterrupt:
            rerun = "collect it without paying twice" if self.provider.can_find else "send it again"
            _log.warning(
                f"The {name} was not cancelled, and may still be queued and paid for. Run the same command "
                f"to {rerun}. To stop it, cancel it in your account with the provider."
            )
            raise
        except JobLost as loss:
            ticket.unlink()
            raise InputError(f"the {name} {loss}; run the command again to send it anew") from None
        except Exception as error:
            raise InputError(
                f"the {name} could not be collected ({safe_cause(error)}); run the command again to "
                f"carry on, or first delete {ticket} to give that job up and send it anew"
            ) from None
