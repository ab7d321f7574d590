"""The protocol, and the two back ends that need no other package."""

from typing import Protocol

import numpy as np

from flawlight.backends.tasks import Task
from flawlight.errors import InputError


class Backend(Protocol):
    """Anything that runs circuits. `shots` is None if its outcomes are exact."""

    name: str
    shots: int | None
    qubits: int | None
    """The widest circuit that it takes, if it has a limit of its own."""

    def cost(self, circuits: int, tasks: int) -> int:
        """Return the most circuits that this work takes, with any that the back end adds to calibrate."""

    def expect(self, circuits: int, tasks: int) -> None:
        """Announce the work to come, so that a paid device asks for leave once."""

    def run(self, task: Task) -> np.ndarray:
        """Return the answer to a `task`."""


class Exact:
    """The back end that gives each circuit's exact outcome, with no shots and no noise."""

    name = "exact"
    shots: int | None = None
    qubits: int | None = None

    def cost(self, circuits: int, tasks: int) -> int:
        """Return the number of `circuits`, since none is added."""
        return circuits

    def expect(self, circuits: int, tasks: int) -> None:
        """It costs nothing."""

    def run(self, task: Task) -> np.ndarray:
        """Return the exact outcomes of a task's circuits."""
        return task.ideal()


class Shots(Exact):
    """A perfect device: each circuit's outcomes are one multinomial draw."""

    name = "shots"

    def __init__(self, shots: int, seed: int = 0) -> None:
        self.shots, self._rng = checked_shots(shots), np.random.default_rng(seed)

    def run(self, task: Task) -> np.ndarray:
        """Return the outcomes of a task's circuits, sampled with the back end's shots."""
        assert self.shots
        return task.sampled(self.shots, self._rng)


def checked_shots(shots: int) -> int:
    """Return a number of shots as an integer.

    Raises:
        InputError: If it is not from 1 to 10^12.
    """
    if not 1 <= shots <= 10**12:
        raise InputError(f"shots must be from 1 to 10^12, not {shots}")
    return int(shots)


def check_width(backend: Backend, qubits: int, what: str) -> None:
    """Check that a circuit of so many `qubits` fits on the `backend`.

    Raises:
        InputError: If it does not. The message calls the circuit `what`.
    """
    if backend.qubits is not None and qubits > backend.qubits:
        raise InputError(f"{what} needs {qubits} qubits, and {backend.name} takes at most {backend.qubits}")
