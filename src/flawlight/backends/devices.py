"""Qiskit's devices by name."""

from typing import Any

from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, QuantumError, ReadoutError, thermal_relaxation_error
from qiskit_ibm_runtime import QiskitRuntimeService, fake_provider

from flawlight.backends.providers import safe_cause
from flawlight.errors import InputError

# pyQuil's defaults for its decoherence model. The second paper gives no figures for its QVM.
_T1 = _T2 = 30e-6
_ONE_QUBIT_GATE, _TWO_QUBIT_GATE = 50e-9, 150e-9
_READOUT_FIDELITY = 0.95

_QUICK = {"precision": "single", "fusion_threshold": 1, "fusion_max_qubit": 2, "max_parallel_experiments": 0}


def named_device(name: str) -> Any:
    """Return the Qiskit back end for noisy, fake_NAME or ibm_NAME.

    Raises:
        InputError: If there is no such fake device, or the real one cannot be reached.
    """
    if name == "noisy":
        return AerSimulator(noise_model=rigetti_like_noise(), **_QUICK)
    if name.startswith("fake_"):
        kind = f"Fake{name.removeprefix('fake_').capitalize()}"
        if not (fake := getattr(fake_provider, kind, None) or getattr(fake_provider, f"{kind}V2", None)):
            raise InputError(f"Qiskit has no fake device {name}; try fake_brisbane")
        return AerSimulator.from_backend(fake(), **_QUICK)
    try:
        return QiskitRuntimeService().backend(name)
    except Exception as error:
        raise InputError(
            f"cannot reach {name} ({safe_cause(error)}): check its name, and save your account with "
            "qiskit_ibm_runtime.QiskitRuntimeService.save_account"
        ) from None


def relaxation() -> list[QuantumError]:
    """Return what the `noisy` preset does to a wire during a one-qubit gate, and during a CZ."""
    return [thermal_relaxation_error(_T1, _T2, time) for time in (_ONE_QUBIT_GATE, _TWO_QUBIT_GATE)]


def rigetti_like_noise() -> NoiseModel:
    """Return the `noisy` preset: relaxation during each gate but a Z rotation, and readout error."""
    model = NoiseModel(basis_gates=["rz", "sx", "x", "cz"])
    short, long = relaxation()
    model.add_all_qubit_quantum_error(short, ["sx", "x"])
    model.add_all_qubit_quantum_error(long.tensor(long), ["cz"])
    right, wrong = _READOUT_FIDELITY, 1 - _READOUT_FIDELITY
    model.add_all_qubit_readout_error(ReadoutError([[right, wrong], [wrong, right]]))
    return model
