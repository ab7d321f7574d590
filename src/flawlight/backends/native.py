"""The protocol, and the two back ends that need no other package."""

from typing import Protocol

import numpy as np

from flawlight.backends.tasks import Task
from flawlight.errors import InputError


class Backend(Protocol):
    name: str
    shots: int | None
    qubits: int | None
    """The widest circuit that it takes, if it has a limit of its own."""

    def cost(self, circuits: int, tasks: int) -> int:
        """The most circuits that this work takes, with any that the back end adds to calibrate itself."""

    def expect(self, circuits: int, tasks: int) -> None:
        """Announce the work to come, so that a paid device asks for leave once."""

    def run(self, task: Task) -> np.ndarray:
        """x"""


class Exact:
    name = "exact"
    shots: int | None = None
    qubits: int | None = None

    def cost(self, circuits: int, tasks: int) -> int:
        return circuits

    def expect(self, circuits: int, tasks: int) -> None:
        """It costs nothing."""

    def run(self, task: Task) -> np.ndarray:
        return task.ideal()


class Shots(Exact):
    """A perfect device: each circuit's outcomes are one multinomial draw."""

    name = "shots"

    def __init__(self, shots: int, seed: int = 0) -> None:
        self.shots, self._rng = checked_shots(shots), np.random.default_rng(seed)

    def run(self, task: Task) -> np.ndarray:
        assert self.shots
        return task.sampled(self.shots, self._rng)


def checked_shots(shots: int) -> int:
    if not 1 <= shots <= 10**12:
        raise InputError(f"shots must be from 1 to 10^12, not {shots}")
    return int(shots)


def check_width(backend: Backend, qubits: int, what: str) -> None:
    if backend.qubits is not None and qubits > backend.qubits:
        raise InputError(f"{what} needs {qubits} qubits, and {backend.name} takes at most {backend.qubits}")
