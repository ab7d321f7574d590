"""Send jobs to a Qiskit device, find them again, and say why one failed."""

import re
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit_ibm_runtime import IBMBackend, Sampler
from qiskit_ibm_runtime.exceptions import RuntimeJobNotFound

Pubs = list[tuple[QuantumCircuit, np.ndarray]]
"""Circuits, each with a row of parameter values for every time that it is to run."""

_SECRETS = re.compile(
    r"(?:(?<=token)|(?<=key)|(?<=bearer)|(?<=password)|(?<=secret))(?:[\"']?\s*[=:]\s*\S+|\s+(?-i:\S*[\dA-Z]\S*))"
    r"|crn(?::|%3A)\S+|(?<=://)[^\s/]+@|[\w-]{40,}",
    re.IGNORECASE,
)
_LONGEST_CAUSE = 400  # characters; a service may send a whole page


class JobLost(Exception):
    """A job will never give its results. The message completes the words "the job ..."."""


def safe_cause(error: BaseException | str) -> str:
    """Return a service's error as one line, without anything that looks like a key or an account's name.

    A connection's error quotes whole addresses and says little else, so only its type is given.

    >>> safe_cause(ValueError("token=abc123 has expired"))
    'ValueError: token [hidden] has expired'
    """
    if isinstance(error, OSError):
        return type(error).__name__
    text = " ".join(_SECRETS.sub(" [hidden]", str(getattr(error, "message", error))).split())[:_LONGEST_CAUSE]
    return text if isinstance(error, str) else f"{type(error).__name__}: {text}"


class Provider:
    """Any `BackendV2`, by its own `run`, so that a job's id is the provider's and not a local wrapper's."""

    def __init__(self, device: Any) -> None:
        self.device = device

    @property
    def can_find(self) -> bool:
        """Whether the device has `retrieve_job`, the method by which most providers fetch a job."""
        return hasattr(self.device, "retrieve_job")

    def send(self, pubs: Pubs, shots: int, seed: int) -> Any:
        """Start one job and return it. Only a simulator uses the seed."""
        circuits = [circuit.assign_parameters(row) for circuit, rows in pubs for row in rows]
        options = {"seed_simulator": seed} if "seed_simulator" in self.device.options else {}
        return self.device.run(circuits, shots=shots, **options)

    def find(self, job_id: str) -> Any:
        """Return the job with this id."""
        if (job := self.device.retrieve_job(job_id)) is None:
            raise JobLost("was not found")
        return job

    def read(self, job: Any) -> np.ndarray:
        """Wait for the job, and return its bits with shape (circuit, shot, wire)."""
        try:
            result = job.result()
        except Exception as error:
            status = job.status()
            if (status := getattr(status, "name", status)) not in ("ERROR", "CANCELLED"):
                raise  # it may still finish
            outcome = "failed" if status == "ERROR" else "was cancelled"
            raise JobLost(f"{outcome} ({safe_cause(error)})") from None
        if result is None:
            raise JobLost("finished, but the service has no results for it")
        return self._bits(result)

    def _bits(self, result: Any) -> np.ndarray:
        if not result.success:
            raise JobLost(f"failed ({safe_cause(str(result.status))})")
        each = (result.get_counts(index) for index in range(len(result.results)))
        return np.array([key_bits(list(counts)).repeat(list(counts.values()), axis=0) for counts in each])


class IbmProvider(Provider):
    """An IBM device or one of its fakes, by the runtime's `Sampler`."""

    @property
    def can_find(self) -> bool:
        """Whether the device is a real one, whose service keeps its jobs."""
        return isinstance(self.device, IBMBackend)

    def send(self, pubs: Pubs, shots: int, seed: int) -> Any:
        """Start one job and return it. Only a fake device uses the seed."""
        options = None if isinstance(self.device, IBMBackend) else {"simulator": {"seed_simulator": seed}}
        return Sampler(mode=self.device, options=options).run(pubs, shots=shots)

    def find(self, job_id: str) -> Any:
        """Return the job with this id."""
        try:
            return self.device.service.job(job_id)
        except RuntimeJobNotFound:
            raise JobLost("was not found: it was deleted, or belongs to another account") from None

    def _bits(self, result: Any) -> np.ndarray:
        return np.concatenate([pub.data.meas.to_bool_array(order="little") for pub in result])


def key_bits(keys: list[str]) -> np.ndarray:
    """Return Qiskit's bit strings, whose last character is wire 0, with shape (outcome, wire)."""
    return np.array(keys, "S").view(np.uint8).reshape(len(keys), -1)[:, ::-1] == ord("1")
