"""What every circuit layer shares."""

import hashlib
from typing import Any

import torch
from torch import Tensor, nn

from flawlight.circuits import Ansatz, Circuit
from flawlight.nn.running import Binding

_FINGERPRINT = "_extra_state"  # torch's name for the entry that `get_extra_state` adds to a state dict


class CircuitLayer(nn.Module):
    """A layer with a `circuit` and its `angles`.

    Angles mean nothing in another circuit, so the state dict also holds a fingerprint of the circuit, and
    `load_state_dict` refuses one that differs. A state dict without that entry is taken on trust.
    """

    circuit: Circuit | Ansatz
    angles: nn.Parameter
    binding: Binding | None = None
    """The back end that the layer is on, inside an `on_backend` block."""

    def get_extra_state(self) -> Tensor:
        """Return the circuit's fingerprint. It is bytes as floats, which no cast or average changes."""
        return torch.tensor(list(_fingerprint(self.circuit)), dtype=torch.float32, device="cpu")

    def set_extra_state(self, state: Tensor) -> None:
        """Do nothing, since the fingerprint was checked before the angles were loaded."""

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        *_, errors = rest
        own = self.get_extra_state()
        if state.setdefault(prefix + _FINGERPRINT, own).double().round().tolist() == own.tolist():
            super()._load_from_state_dict(state, prefix, *rest)
        else:
            errors.append(
                f"{prefix}angles were saved from another circuit than that of {self!r}; build the layer with "
                "the layout or ansatz, and the size, that it was saved with"
            )


def _fingerprint(circuit: Circuit | Ansatz) -> bytes:
    if isinstance(circuit, Ansatz):
        return hashlib.sha256(repr((circuit.qubits, circuit.gates)).encode()).digest()[:8]
    sides = repr((circuit.inputs, circuit.outputs)).encode()
    return hashlib.sha256(sides + circuit.pairs.astype("<i4").tobytes()).digest()[:8]
