"""A back end from its name."""

import os
import re
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from flawlight.backends.native import Backend, Exact, Shots
from flawlight.errors import InputError

SHOTS = 5000

Confirm = Callable[[str, int, int], bool]
"""Given a paid device's name, a number of circuits and the shots for each, says whether to go on."""


def get_backend(
    which: Any,
    shots: int | None = None,
    *,
    seed: int = 0,
    confirm: Confirm | bool = False,
    jobs: str | os.PathLike[str] | None = None,
) -> Backend:
    """Return a back end, which `on_backend` and the detectors can run circuits on.

    Args:
        which: "exact", "shots", "noisy", "fake_NAME", "ibm_NAME", or any Qiskit `BackendV2`.
        shots: For each circuit. By default 5,000.
        seed: Fixes a simulator's shots.
        confirm: A paid device runs nothing unless this is True, or is a function that agrees when it is
            given the device's name, the number of circuits and the shots.
        jobs: The folder that keeps a paid device's job ids and results, so that a repeated run does not pay
            again. By default it is in the user's cache.

    Raises:
        InputError: If the name is unknown, the device cannot be reached, or Qiskit is needed and missing.

    Examples:
        >>> get_backend("shots", 1000).shots
        1000
    """
    name = which.strip().lower().replace("-", "_") if isinstance(which, str) else None
    name = name and re.sub(r"^fake_?(.*?)(_?v2)?$", r"fake_\1", name)  # as Qiskit names its classes
    if hasattr(which, "expect"):
        if shots not in (None, which.shots):
            raise InputError(f"the back end {which.name} is already made, so its shots cannot be set")
        return which
    if name == "exact":
        return Exact()
    shots = SHOTS if shots is None else shots
    if name == "shots":
        return Shots(shots, seed)
    if name is not None and name != "noisy" and not name.startswith(("fake_", "ibm_")):
        raise InputError(f"unknown back end {which!r}: choose exact, shots, noisy, fake_brisbane or ibm_NAME")
    require_qiskit(f"the back end {name or which}")

    from flawlight.backends.devices import named_device
    from flawlight.backends.on_qiskit import QiskitBackend

    device = named_device(name) if name else which
    return QiskitBackend(
        device, shots, name=name, seed=seed, confirm=confirm, jobs=Path(jobs) if jobs else None
    )


def require_qiskit(what: str) -> None:
    """Raise InputError, naming `what` needs it, if Qiskit is not installed."""
    if not all(map(find_spec, ("qiskit", "qiskit_aer", "qiskit_ibm_runtime", "mthree"))):
        raise InputError(f'{what} needs Qiskit: in Flawlight\'s clone, run pip install ".[qiskit]"')
