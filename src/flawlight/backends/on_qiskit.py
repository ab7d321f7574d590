"""Run tasks on any Qiskit `BackendV2`."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import mthree
import numpy as np
import pooch
from qiskit import QuantumCircuit, transpile
from qiskit.providers.basic_provider import BasicSimulator
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime import IBMBackend
from qiskit_ibm_runtime.fake_provider.fake_backend import FakeBackendV2

from flawlight.backends.choosing import Confirm
from flawlight.backends.jobs import Ledger
from flawlight.backends.native import check_width, checked_shots
from flawlight.backends.providers import IbmProvider, Provider, key_bits
from flawlight.backends.tasks import Outcomes, Task
from flawlight.backends.translation import qiskit_circuit
from flawlight.circuits.programs import Program
from flawlight.circuits.steps import Step
from flawlight.errors import InputError

JOB_SHOTS = 10_000_000
"""Circuits times shots in one job: IBM's limit."""

_JOB_CIRCUITS = 2000
_ROUTINGS = 6  # routing is random, and each extra two-qubit gate loses shots
_SIMULATED_QUBITS = 11  # noise needs a density matrix, and one of 12 qubits takes about a minute a circuit
_CALIBRATION = np.array([[0.0], [math.pi]])  # every job also prepares all zeros and all ones


class QiskitBackend:
    """Each program is transpiled once, at level 3, and its inputs and angles go as rows of parameters.

    Args:
        device: Any Qiskit `BackendV2`.
        shots: For each circuit.
        name: What messages call it. By default, the device's own name.
        seed: Fixes a simulator's shots.
        confirm: For a paid device, True, or a function that is asked before any job is sent.
        jobs: The folder for a paid device's job ids and results. By default it is in the user's cache.
        mitigate: Whether to correct readout error.
        paid: Whether jobs cost money. By default they do unless the device is one of Qiskit's simulators.

    Raises:
        InputError: If one job cannot hold a circuit and its two calibration circuits.
    """

    def __init__(
        self,
        device: Any,
        shots: int,
        *,
        name: str | None = None,
        seed: int = 0,
        confirm: Confirm | bool = False,
        jobs: Path | None = None,
        mitigate: bool = True,
        paid: bool | None = None,
    ) -> None:
        simulated = isinstance(device, AerSimulator | FakeBackendV2 | GenericBackendV2 | BasicSimulator)
        self.device, self.name, self.mitigate = device, name or device.name, mitigate
        self.shots: int | None = checked_shots(shots)
        noiseless = isinstance(device, AerSimulator) and device.options.noise_model is None
        limited = simulated and not noiseless
        self.qubits = min(device.num_qubits or 99, _SIMULATED_QUBITS) if limited else device.num_qubits
        is_ibm = isinstance(device, IBMBackend | FakeBackendV2)
        self._provider = IbmProvider(device) if is_ibm else Provider(device)
        most = _JOB_CIRCUITS if is_ibm else min(device.max_circuits or _JOB_CIRCUITS, _JOB_CIRCUITS)
        if most <= len(_CALIBRATION):
            raise InputError(
                f"{self.name} takes {most} circuits in a job, and calibrating its readout needs 3"
            )
        self._per_job = min(JOB_SHOTS // shots, most) - len(_CALIBRATION)
        if self._per_job < 1:
            raise InputError(f"{self.name} takes at most {JOB_SHOTS // 3:,} shots for a circuit")
        folder = jobs or pooch.os_cache("flawlight") / "jobs"
        is_paid = not simulated if paid is None else paid
        self._ledger = Ledger(folder, self.name, shots, confirm, self._provider) if is_paid else None
        self._rng = np.random.default_rng(seed)
        self._templates: dict[Program, tuple[QuantumCircuit, QuantumCircuit]] = {}

    def cost(self, circuits: int, tasks: int) -> int:
        """Return the most circuits that this work takes, with each job's calibration circuits."""
        return circuits + len(_CALIBRATION) * (tasks + circuits // self._per_job)

    def expect(self, circuits: int, tasks: int) -> None:
        """Announce the work to come, so that a paid device asks once for all of it."""
        if self._ledger:
            self._ledger.expect(self.cost(circuits, tasks))

    def run(self, task: Task) -> np.ndarray:
        """Run the task's circuits, in as many jobs as they need, and return its answer."""
        check_width(self, task.qubits, "the circuit")
        program, rows = task.program, task.rows
        self.expect(len(rows), 1)
        jobs = (rows[start : start + self._per_job] for start in range(0, len(rows), self._per_job))
        return task.measured(one for job in jobs for one in self._outcomes(self._bits(program, job)))

    def template(self, program: Program) -> tuple[QuantumCircuit, QuantumCircuit]:
        """Return the program for this device, and a circuit that calibrates the same qubits' readout."""
        if program not in self._templates:
            circuit, seeds = (
                qiskit_circuit(program, True),
                range(_ROUTINGS if self.device.coupling_map else 1),
            )
            routed = (
                transpile(circuit, self.device, optimization_level=3, seed_transpiler=seed) for seed in seeds
            )
            main = min(routed, key=lambda one: (_active_qubits(one), one.num_nonlocal_gates()))
            flips = Program(program.wires, tuple(Step("ry", (wire,), 1, 0) for wire in range(program.wires)))
            layout = main.layout.final_index_layout() if main.layout and self.device.coupling_map else None
            calibration = transpile(
                qiskit_circuit(flips, True), self.device, initial_layout=layout, optimization_level=1
            )
            self._templates[program] = main, calibration
        return self._templates[program]

    def _bits(self, program: Program, rows: np.ndarray) -> np.ndarray:
        """(circuit, shot, wire), with the two calibration circuits last."""
        seed = int(self._rng.integers(2**31))  # equal seeds would give equal jobs the very same shots

        def send() -> Any:
            main, calibration = self.template(program)
            pubs = [(main, rows[:, [one.index for one in main.parameters]]), (calibration, _CALIBRATION)]
            assert self.shots
            return self._provider.send(pubs, self.shots, seed)

        if not self._ledger:
            return self._provider.read(send())
        contents = repr(program).encode() + rows.astype("<f4").tobytes()
        return self._ledger.bits(contents, len(rows) + len(_CALIBRATION), send)

    def _outcomes(self, bits: np.ndarray) -> Iterator[Outcomes]:
        *circuits, zeros, ones = bits
        wires = bits.shape[2]
        wrong = np.minimum([zeros.mean(axis=0), 1 - ones.mean(axis=0)], 0.4).T  # keeps each matrix invertible
        mitigation = mthree.M3Mitigation()
        mitigation.cals_from_matrices(
            [np.array([[1 - up, down], [up, 1 - down]], "f4") for up, down in wrong]
        )
        for shots in circuits:
            keys, counts = np.unique((shots[:, ::-1] + np.uint8(48)).view(f"S{wires}"), return_counts=True)
            found = dict(zip(keys.astype(str).tolist(), counts.tolist(), strict=True))
            if self.mitigate and wrong.any():
                found = mitigation.apply_correction(found, list(range(wires)))
            weights = np.array(list(found.values()), float)
            yield key_bits(list(found)), weights / weights.sum()


def _active_qubits(circuit: QuantumCircuit) -> int:
    return len({qubit for gate in circuit.data for qubit in gate.qubits})
