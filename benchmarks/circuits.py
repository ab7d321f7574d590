"""Forward plus backward time of VariationalCircuit beside the fastest peers, on the same threads.

Needs `pip install tensorcircuit-ng jax`. Each peer's gradients are checked against ours.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from timing import median_seconds

from flawlight.nn import VariationalCircuit

Step = Callable[[], list[np.ndarray]]
Gates = Iterator[tuple[str, list[int], Any]]


class Case(NamedTuple):
    """A layer of ours, and the same circuit for a peer: its gates' names, wires and angles."""

    layer: VariationalCircuit
    gates: Callable[[Any, Any, Callable], Gates]


def paper(size: int) -> Case:
    layer = VariationalCircuit(size, size)

    def gates(x: Any, angles: Any, tanh: Callable) -> Gates:
        for wire in range(size):
            yield from (("h", [wire], None), ("ry", [wire], math.pi / 2 * tanh(x[..., wire])))
        for row in angles:
            yield from (("cnot", list(pair), None) for pair in layer.circuit.before)
            yield from (("ry", [wire], row[wire]) for wire in range(size))

    return Case(layer, gates)


def general(size: int, depth: int = 4) -> Case:
    """Each layer loads the input again, turns each wire about Z and X, and ends in a ring of CNOTs."""
    wires, ring = range(size), [(wire, (wire + 1) % size) for wire in range(size)]
    turns = [gate for wire in wires for gate in (("data", "ry", wire, wire), ("rz", wire), ("rx", wire))]

    def gates(x: Any, angles: Any, _: Callable) -> Gates:
        for row in angles:
            for wire in wires:
                yield "ry", [wire], x[..., wire]
                yield from (("rz", [wire], row[2 * wire]), ("rx", [wire], row[2 * wire + 1]))
            yield from (("cnot", list(pair), None) for pair in ring)

    ansatz = turns + [("cx", *pair) for pair in ring]
    return Case(VariationalCircuit(size, depth, ansatz, encoding=None), gates)


def ours(layer: VariationalCircuit, x: torch.Tensor) -> Step:
    return lambda: [grad.numpy() for grad in torch.autograd.grad(layer(x).square().sum(), (x, layer.angles))]


def listed(case: Case, x: torch.Tensor) -> Step:
    """The paper's circuit as a list of gates, where the layer has it by name."""
    named = case.layer
    gates = [("cx", *pair) for pair in named.circuit.before] + [("ry", wire) for wire in range(named.qubits)]
    layer = VariationalCircuit(named.qubits, named.depth, gates)
    layer.angles = named.angles
    return ours(layer, x)


def lightning(case: Case, x: torch.Tensor) -> Step:
    """Its fastest way: one batched call in single precision, with the device's own adjoint product."""
    import pennylane as qml

    wires = range(case.layer.qubits)

    @qml.qnode(
        qml.device("lightning.qubit", wires=wires, c_dtype=np.complex64),
        diff_method="adjoint",
        device_vjp=True,
    )
    def circuit(inputs: torch.Tensor, angles: torch.Tensor) -> list:
        for name, on, angle in case.gates(inputs, angles, torch.tanh):
            getattr(qml, name.upper())(*([] if angle is None else [angle]), wires=on)
        return [qml.expval(qml.PauliZ(wire)) for wire in wires]

    def step() -> list[np.ndarray]:
        loss = torch.stack(circuit(x, case.layer.angles)).square().sum()
        return [grad.numpy() for grad in torch.autograd.grad(loss, (x, case.layer.angles))]

    return step


def tensorcircuit(case: Case, x: torch.Tensor) -> Step:
    import jax
    import tensorcircuit as tc

    tc.set_backend("jax")

    def circuit(inputs: jax.Array, angles: jax.Array) -> jax.Array:
        gates = tc.Circuit(case.layer.qubits)
        for name, on, angle in case.gates(inputs, angles, jax.numpy.tanh):
            getattr(gates, name)(*on, **({} if angle is None else {"theta": angle}))
        return sum(gates.expectation_ps(z=[wire]).real ** 2 for wire in range(case.layer.qubits))

    step = jax.jit(jax.grad(lambda *both: jax.vmap(circuit, (0, None))(*both).sum(), (0, 1)))
    both = [jax.numpy.asarray(value.detach().numpy()) for value in (x, case.layer.angles)]
    return lambda: [np.asarray(grad) for grad in step(*both)]


RUNS = (
    (paper, 16, 16, lightning),
    (paper, 16, 16, listed),
    (general, 14, 16, lightning),
    (general, 18, 8, lightning),
    (paper, 8, 64, tensorcircuit),
    (general, 8, 64, tensorcircuit),
)


def main() -> None:
    print(f"{torch.get_num_threads()} threads, median of 5 interleaved rounds")
    for kind, size, batch, peer in RUNS:
        case, x = kind(size), torch.randn(batch, size, requires_grad=True)
        case.layer.angles.data.normal_(std=0.3)
        steps = ours(case.layer, x), peer(case, x)
        for one, other in zip(*(step() for step in steps), strict=True):
            np.testing.assert_allclose(one, other, atol=2e-3)
        times = median_seconds({"ours": steps[0], "peer": steps[1]}, rounds=5, least=0.3)
        mine, theirs = (1e3 * seconds / batch for seconds in times.values())
        name = f"{kind.__name__}, {size} qubits, batch {batch}"
        print(f"{name}: {mine:.4f} ms each; {peer.__name__} {theirs:.3f}: {theirs / mine:.1f}x")


if __name__ == "__main__":
    main()
