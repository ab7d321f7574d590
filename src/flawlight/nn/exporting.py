"""A layer with one input as a circuit for other software."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from flawlight.backends import ExpectationTask, UnaryTask
from flawlight.backends.choosing import require_qiskit
from flawlight.circuits.loaders import LoaderKind
from flawlight.circuits.programs import Program, Step, fbs_steps
from flawlight.circuits.text import qasm_text, quil_text
from flawlight.nn.compound import CompoundLinear
from flawlight.nn.orthogonal import OrthoLayer
from flawlight.nn.variational import VariationalCircuit


@dataclass(frozen=True)
class Exported:
    """One circuit with all its angles filled in, which `export` returns. Wire k is measured into bit k."""

    program: Program

    def qasm(self, measure: bool = True) -> str:
        """Return it as OpenQASM 3, by default with every wire measured."""
        return qasm_text(self.program, measure)

    def quil(self, measure: bool = True) -> str:
        """Return it as Quil, by default with every wire measured."""
        return quil_text(self.program, measure)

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

        return qiskit_circuit(self.program, measure, named_rbs)

    def draw(self, output: str = "text", **options: Any) -> Any:
        """Draw it as Qiskit does. ``draw("mpl", filename="circuit.png")`` saves a picture."""
        return self.qiskit(measure=False, named_rbs=True).draw(output, **options)


def export(layer: nn.Module, x: Any, *, loader: LoaderKind = "parallel", signed: bool = False) -> Exported:
    """Return the circuit that a layer runs for one input, for OpenQASM, Quil or Qiskit.

    An orthogonal layer's circuit leaves W x / |x| on the wires `layer.circuit.outputs`, with no bias.

    Args:
        layer: Any circuit layer.
        x: One input: a vector, one patch of a convolution, or the set wires for a `CompoundLinear`.
        loader: How an orthogonal layer's input is loaded: "parallel", "diagonal" or "semi-diagonal".
        signed: Whether to add the ancilla that reads an orthogonal layer's signs.

    Raises:
        ValueError: If the layer has no circuit, or the input has the wrong size, is zero or is not finite.

    Examples:
        >>> print(export(VariationalCircuit(1, 0), [0.0]).quil(measure=False))
        H 0
        RY(0.0) 0
        <BLANKLINE>
    """
    if not isinstance(layer, OrthoLayer | VariationalCircuit):
        raise ValueError(f"{type(layer).__name__} is not a circuit layer")
    values = torch.as_tensor(x, dtype=torch.float64).detach().cpu().numpy().ravel()
    angles = layer.angles.detach().cpu().double().numpy()
    if not (np.isfinite(values).all() and np.isfinite(angles).all()):
        raise ValueError("the input or the layer's angles hold NaN or infinite values")
    if isinstance(layer, CompoundLinear):
        if tuple(sorted(values)) not in layer.subsets:
            raise ValueError(
                f"give {layer.hamming_weight} different wires to set, such as {layer.subsets[0]}"
            )
        steps = tuple(Step("x", (int(wire),)) for wire in values) + fbs_steps(layer.circuit.gates)
        return Exported(Program(layer.circuit.wires, steps).filled(angles))
    width = len(layer.circuit.inputs) if isinstance(layer, OrthoLayer) else layer.qubits
    if values.size != width:
        raise ValueError(f"one input of this layer has {width} values, not {values.size}")
    task: UnaryTask | ExpectationTask
    if isinstance(layer, VariationalCircuit):
        task = ExpectationTask(layer.circuit, math.pi / 2 * np.tanh(values)[None], angles[None])
    else:
        padded = np.zeros((1, layer.circuit.wires))
        padded[0, layer.circuit.inputs] = values
        task = UnaryTask(layer.circuit, padded, angles[None], loader, signed)
    return Exported(task.program.filled(task.rows[0]))
