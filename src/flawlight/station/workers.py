"""Run a job's commands in a process of their own, so that the page stays quick and outlives a crash."""

import json
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from flawlight.station.job import LOG, Job

PROGRESS = "\x1e"
"""Begins a line in which the process tells of its progress."""

_RETRY = 5.0  # seconds after which a watch that has stopped is started again, as when a share has come back


class Worker(threading.Thread):
    """Fits a job's model if it needs one, and then watches its inbox, until it is stopped.

    Args:
        job: The job.
        roots: The folders that its process may read.
    """

    def __init__(self, job: Job, roots: Sequence[Path]) -> None:
        super().__init__(daemon=True)
        self.job, self.roots = job, roots
        self.state, self.stage, self.share, self.problem = "starting", "", 0.0, ""
        self._process: subprocess.Popen[str] | None = None
        self._stopped, self._starting = threading.Event(), threading.Lock()

    def run(self) -> None:
        """Do the job's work. A fit that fails is not tried again, since it would fail alike."""
        if self.job.needs_a_fit:
            self._run("fitting", self.job.fit_command)
        while not (self.job.needs_a_fit or self._stopped.is_set()):
            self._run("watching", self.job.watch_command)
            self._stopped.wait(_RETRY)

    def stop(self) -> None:
        """End the process and wait for that. Whatever it had not finished is taken up at the next start."""
        with self._starting:
            self._stopped.set()
            if self._process and self._process.stdin:
                self._process.stdin.close()
        self.join()

    def _run(self, state: str, arguments: list[str]) -> None:
        """The process ends once its input is closed, which the system does too if the station is killed."""
        command = [
            sys.executable,
            "-Pu",
            "-X",
            "utf8",
            "-m",
            "flawlight.cli.worker",
            json.dumps(list(map(str, self.roots))),
        ]
        with self._starting:
            if self._stopped.is_set():
                return
            self._process = process = subprocess.Popen(
                command + arguments,
                cwd=self.job.folder,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="backslashreplace",
                start_new_session=True,  # Ctrl-C is for the station, which then stops it
            )
        self.state, self.stage, self.share, last = state, "Starting", 0.0, ""
        with process:
            for line in process.stdout or ():
                if line.startswith(PROGRESS):
                    self.stage, self.share = json.loads(line[1:])
                    self.problem = ""
                    continue
                last = line
                with suppress(OSError), (self.job.folder / LOG).open("a", encoding="utf-8") as log:
                    log.write(line)
        if state == "watching" or self.job.needs_a_fit:
            cause = last.removeprefix("error: ").strip() if process.returncode == 2 else ""
            self.state, self.stage = "stopped", ""
            self.problem = cause or f"Its process ended with the code {process.returncode}. See {LOG}."
