"""A layer as a circuit for other software."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from flawlight.backends.choosing import require_qiskit
from flawlight.circuits.compound import fbs_steps
from flawlight.circuits.loaders import Loader, LoaderKind
from flawlight.circuits.programs import Program, unary_program, variational_program
from flawlight.circuits.steps import Step
from flawlight.circuits.text import Names, qasm_text, quil_text, vector_sizes
from flawlight.nn.compound import CompoundLinear
from flawlight.nn.orthogonal import OrthoLayer
from flawlight.nn.variational import VariationalCircuit

Layer = OrthoLayer | VariationalCircuit


@dataclass(frozen=True)
class Exported:
    """A layer's circuit, which `export` returns. Wire k is measured into bit k."""

    program: Program
    layer: Layer
    loader: Loader | None
    """What loads an orthogonal or a compound layer's input."""
    names: Names = ()
    """The free parameter in each of the program's slots."""

    def values(self, x: Any) -> dict[str, list[float]]:
        """Return each vector of free parameters for one input `x`, with the layer's present angles.

        `angles` is the layer's own, flattened. `x` is the features that data gates take as they are. `load`
        is the angles of a loader, or the pi/2 tanh x of the paper's encoding.

        Raises:
            ValueError: If the input has the wrong size, is zero or is not finite.
        """
        layer, values = self.layer, _numbers(x)
        if isinstance(layer, VariationalCircuit):
            _check_size(values, layer.in_features)
            found = {"x": values, "load": np.pi / 2 * np.tanh(values[: layer.qubits])}
        else:
            assert self.loader
            inputs = layer.circuit.inputs if self.loader.weight == 1 else range(self.loader.states)
            padded = np.zeros(self.loader.states)
            padded[list(inputs)] = _check_size(values, len(inputs))
            found = {"load": self.loader.angles(padded)[0]}
        found["angles"] = _numbers(layer.angles)
        return {name: found[name][:size].tolist() for name, size in vector_sizes(self.names).items()}

    def qasm(self, measure: bool = True) -> str:
        """Return it as OpenQASM 3, by default with every wire measured. `angles[3]` is named `angles_3`."""
        return qasm_text(self.program, measure, self.names)

    def quil(self, measure: bool = True) -> str:
        """Return it as Quil, by default with every wire measured."""
        return quil_text(self.program, measure, self.names)

    def qiskit(self, measure: bool = True, named_rbs: bool = False) -> Any:
        """Return it as a Qiskit `QuantumCircuit`.

        Args:
            measure: Whether to measure every wire.
            named_rbs: Whether to keep each RBS gate as one box, and not as CNOTs and rotations.

        Raises:
            InputError: If Qiskit is not installed.
        """
        require_qiskit("a Qiskit circuit")
        from flawlight.backends.translation import qiskit_circuit

        return qiskit_circuit(self.program, measure, named_rbs, self.names)

    def draw(self, output: str = "text", **options: Any) -> Any:
        """Draw it as Qiskit does. ``draw("mpl", filename="circuit.png")`` saves a picture."""
        return self.qiskit(measure=False, named_rbs=True).draw(output, **options)


def export(
    layer: nn.Module, x: Any = None, *, loader: LoaderKind = "parallel", signed: bool = False
) -> Exported:
    """Return the circuit that a layer runs, for OpenQASM, Quil or Qiskit.

    An orthogonal layer's circuit leaves W x / |x| on the wires `layer.circuit.outputs`, with no bias. A
    variational circuit ends before any change of basis that its observables need.

    Args:
        layer: Any circuit layer.
        x: One input: a vector, or one patch of a convolution. For a `CompoundLinear` it can also be the wires
            to set. Without it, the input and the angles are free parameters, for which
            `Exported.values` gives numbers.
        loader: How an orthogonal layer's input is loaded: "parallel", "diagonal" or "semi-diagonal".
        signed: Whether to add the ancilla that reads an orthogonal or a compound layer's signs.

    Raises:
        ValueError: If the layer has no circuit, or the input has the wrong size, is zero or is not finite.

    Examples:
        >>> print(export(VariationalCircuit(1, 0), [0.0]).quil(measure=False))
        H 0
        RY(0.0) 0
        <BLANKLINE>
        >>> print(export(VariationalCircuit(1, 1, [("rz", 0)], encoding="rx")).quil(measure=False))
        DECLARE x REAL[1]
        DECLARE angles REAL[1]
        RX(x[0]) 0
        RZ(angles[0]) 0
        <BLANKLINE>
    """
    if not isinstance(layer, Layer):
        raise ValueError(f"{type(layer).__name__} is not a circuit layer")
    if isinstance(layer, CompoundLinear) and x is not None and len(_numbers(x)) != len(layer.subsets):
        return _from_set_wires(layer, _numbers(x))
    angles = [("angles", at) for at in range(layer.angles.numel())]
    if isinstance(layer, VariationalCircuit):
        ansatz = layer.circuit
        loads = [
            ("load" if at < ansatz.squashed else "x", feature) for at, feature in enumerate(ansatz.loads)
        ]
        free = Exported(variational_program(ansatz), layer, None, loads + angles)
    else:
        loading = Loader(loader, layer.circuit.wires, getattr(layer, "hamming_weight", 1))
        loads = [("load", at) for at in range(loading.states - 1)]
        free = Exported(unary_program(layer.circuit, loading, signed), layer, loading, loads + angles)
    if x is None:
        return free
    values = free.values(x)
    return Exported(
        free.program.filled(np.array([values[name][at] for name, at in free.names])), layer, free.loader
    )


def _from_set_wires(layer: CompoundLinear, wires: np.ndarray) -> Exported:
    if tuple(sorted(wires)) not in layer.subsets:
        raise ValueError(
            f"give {len(layer.subsets)} amplitudes, or {layer.hamming_weight} different wires to set, "
            f"such as {layer.subsets[0]}"
        )
    steps = tuple(Step("x", (int(wire),)) for wire in wires) + fbs_steps(layer.circuit.gates)
    return Exported(Program(layer.circuit.wires, steps).filled(_numbers(layer.angles)), layer, None)


def _numbers(values: Any) -> np.ndarray:
    array = torch.as_tensor(values, dtype=torch.float64).detach().cpu().numpy().ravel()
    if not np.isfinite(array).all():
        raise ValueError("the input or the layer's angles hold NaN or infinite values")
    return array


def _check_size(values: np.ndarray, size: int) -> np.ndarray:
    if values.size != size:
        raise ValueError(f"one input of this layer has {size} values, not {values.size}")
    return values
