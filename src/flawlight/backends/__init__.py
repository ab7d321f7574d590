"""Run circuits: exactly, with shots, with noise, or on any Qiskit back end."""

from flawlight.backends.choosing import get_backend
from flawlight.backends.native import Backend, Exact, Shots
from flawlight.backends.tasks import ExpectationTask, UnaryTask

__all__ = ["Backend", "Exact", "ExpectationTask", "Shots", "UnaryTask", "get_backend"]
