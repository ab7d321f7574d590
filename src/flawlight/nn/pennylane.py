"""A circuit layer as a trainable PennyLane circuit."""

import copy
import math
from typing import Any

import torch
from torch import Tensor, nn

from flawlight.circuits import Ansatz
from flawlight.circuits.compound import fbs_steps
from flawlight.circuits.programs import variational_program
from flawlight.circuits.steps import Step
from flawlight.errors import InputError
from flawlight.nn.base import CircuitLayer
from flawlight.nn.compound import CompoundLinear
from flawlight.nn.orthogonal import OrthoConv
from flawlight.nn.variational import VariationalCircuit

_MOST_WIRES = 30  # PennyLane is handed all 2^wires amplitudes of an orthogonal layer's input
_GATES = {"h": "Hadamard", "cx": "CNOT", "rzz": "IsingZZ", "rbs": "SingleExcitation"}  # the rest are capitals


def to_pennylane(layer: nn.Module, device: Any = "default.qubit", **options: Any) -> "PennyLaneLayer":
    """Return a module that computes what a circuit layer does, on a PennyLane device.

    Args:
        layer: Any of Flawlight's circuit layers. It is copied, so training the result leaves it as it is.
        device: A PennyLane device, or the name of one.
        **options: For `pennylane.QNode`, such as `diff_method`.

    Raises:
        ValueError: If the layer is not a circuit layer, or is too wide for a state vector.
        InputError: If PennyLane is not installed.

    Examples:
        >>> layer, x = VariationalCircuit(3, 2), torch.ones(5, 3)
        >>> twin = to_pennylane(layer)
        >>> twin.angles.shape, torch.allclose(twin(x), layer(x), atol=1e-5)
        (torch.Size([2, 3]), True)
    """
    if not isinstance(layer, CircuitLayer):
        raise ValueError(f"{type(layer).__name__} is not a circuit layer")
    return PennyLaneLayer(layer, device, options)


class PennyLaneLayer(nn.Module):
    """What `to_pennylane` returns. `angles` is its trainable parameter, and `qnode` takes (inputs, angles).

    For a variational circuit the node's inputs are the data gates' angles. For the other layers they are a
    state vector, in equal superposition with the all-zero state. RBS gates leave that alone, so <X> on a wire
    is an orthogonal layer's output, sign included.
    """

    def __init__(self, layer: CircuitLayer, device: Any, options: dict[str, Any]) -> None:
        super().__init__()
        try:
            import pennylane  # type: ignore[import-untyped, unused-ignore]
        except ImportError as error:
            raise InputError("to_pennylane needs PennyLane: run pip install pennylane") from error
        self.layer: Any = copy.deepcopy(layer)
        circuit = layer.circuit
        self.wires = circuit.qubits if isinstance(circuit, Ansatz) else circuit.wires
        if self.wires > _MOST_WIRES:
            raise ValueError(
                f"the layer has {self.wires} wires, and a state vector holds {_MOST_WIRES} at most"
            )
        device = pennylane.device(device, wires=self.wires) if isinstance(device, str) else device
        self.qnode = pennylane.QNode(self._circuit, device, **{"interface": "torch"} | options)

    @property
    def angles(self) -> nn.Parameter:
        """The angles, in the layer's own order and convention."""
        return self.layer.angles

    def forward(self, x: Tensor) -> Tensor:
        """Take and return what the layer does."""
        layer = self.layer
        if isinstance(layer, VariationalCircuit):
            z = self.qnode(inputs := layer.loaded(x), self.angles)
            return torch.stack(z, dim=-1).expand(len(inputs), -1).to(x).reshape(*x.shape[:-1], -1)
        y = self._outputs(layer.patches(x) if isinstance(layer, OrthoConv) else x)
        y = y if layer.bias is None else y + layer.bias
        return y.movedim(-1, -1 - layer.axes) if isinstance(layer, OrthoConv) else y

    def _outputs(self, x: Tensor) -> Tensor:
        is_compound = isinstance(self.layer, CompoundLinear)
        set_wires = self.layer.subsets if is_compound else [(wire,) for wire in self.layer.circuit.inputs]
        places = [sum(1 << (self.wires - 1 - wire) for wire in wires) for wires in set_wires]
        rows = x.reshape(-1, len(places)).double()
        lengths = rows.norm(dim=1, keepdim=True)
        state = rows.new_zeros(len(rows), 1 << self.wires)
        state[:, places] = nn.functional.normalize(
            rows.where(lengths > 0, 1), eps=0
        )  # any state serves for 0
        state[:, 0] = 1
        found = self.qnode(state / math.sqrt(2), self.angles)
        if not is_compound:
            y = torch.stack(found, dim=-1)
        elif found.dim() == 3:  # a density matrix, whose first column is the state over the root of 2
            y = 2 * found[:, places, 0].real
        else:
            y = math.sqrt(2) * found[:, places].real
        return (y * lengths).to(x).reshape(*x.shape[:-1], -1)

    def _circuit(self, inputs: Tensor, angles: Tensor) -> Any:
        import pennylane as qml

        circuit, values = self.layer.circuit, list(angles.flatten())
        if isinstance(self.layer, VariationalCircuit):
            _apply(variational_program(circuit).steps, [*inputs.unbind(-1), *values])
            return [qml.expval(qml.pauli.string_to_pauli_word(one)) for one in circuit.observables]
        qml.StatePrep(inputs, wires=range(self.wires))
        if isinstance(self.layer, CompoundLinear):
            _apply(fbs_steps(circuit.gates), values)
            return qml.state()
        _apply(tuple(Step("rbs", gate, 1, slot) for slot, gate in enumerate(circuit.gates)), values)
        return [qml.expval(qml.X(wire)) for wire in circuit.outputs]


def _apply(steps: tuple[Step, ...], values: list[Tensor]) -> None:
    import pennylane as qml

    for name, wires, _, slot in steps:
        angles = () if slot is None else ((2 if name == "rbs" else 1) * values[slot],)
        getattr(qml, _GATES.get(name, name.upper()))(*angles, wires=wires)
