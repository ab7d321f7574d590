"""Qiskit's devices by name."""

from typing import Any

from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, ReadoutError, thermal_relaxation_error
from qiskit_ibm_runtime import QiskitRuntimeService, fake_provider

from flawlight.errors import InputError

# pyQuil's defaults for its decoherence model. The second paper gives no figures for its QVM.
_T1 = _T2 = 30e-6
_ONE_QUBIT_GATE, _TWO_QUBIT_GATE = 50e-9, 150e-9
_READOUT_FIDELITY = 0.95

_QUICK = {"precision": "single", "fusion_threshold": 1, "fusion_max_qubit": 2, "max_parallel_experiments": 0}


def named_device(name: str) -> Any:
    if name == "noisy":
        return AerSimulator(noise_model=rigetti_like_noise(), **_QUICK)
    if name.startswith("fake_"):
        kind = f"Fake{name.removeprefix('fake_').capitalize()}"
        if not (fake := getattr(fake_provider, kind, None) or getattr(fake_provider, f"{kind}V2", None)):
            raise InputError(f"Qiskit has no fake device {name}; try fake_brisbane")
        return AerSimulator.from_backend(fake(), **_QUICK)
    try:
        return QiskitRuntimeService().backend(name)
    except Exception as error:  # its text may quote the account, so only its type is passed on
        raise InputError(
            f"cannot reach {name} ({type(error).__name__}): check its name, and save your account with "
            "qiskit_ibm_runtime.QiskitRuntimeService.save_account"
        ) from None


def rigetti_like_noise() -> NoiseModel:
    """Relaxation and dephasing during each gate, and readout error. Z rotations are free."""
    model = NoiseModel(basis_gates=["rz", "sx", "x", "cz"])
    short, long = (thermal_relaxation_error(_T1, _T2, time) for time in (_ONE_QUBIT_GATE, _TWO_QUBIT_GATE))
    model.add_all_qubit_quantum_error(short, ["sx", "x"])
    model.add_all_qubit_quantum_error(long.tensor(long), ["cz"])
    right, wrong = _READOUT_FIDELITY, 1 - _READOUT_FIDELITY
    model.add_all_qubit_readout_error(ReadoutError([[right, wrong], [wrong, right]]))
    return model
