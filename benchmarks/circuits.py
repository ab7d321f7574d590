"""Forward plus backward time of VariationalCircuit beside the fastest peers, on the same threads.

Needs `pip install tensorcircuit-ng jax`. Each peer's values and gradients are checked against ours.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from timing import median_seconds

from flawlight.nn import VariationalCircuit

Step = Callable[[], list[np.ndarray]]


def ours(layer: VariationalCircuit, x: torch.Tensor) -> Step:
    return lambda: [grad.numpy() for grad in torch.autograd.grad(layer(x).square().sum(), (x, layer.angles))]


def lightning(layer: VariationalCircuit, x: torch.Tensor) -> Step:
    """Its fastest way: one batched call in single precision, with the device's own adjoint product."""
    import pennylane as qml

    wires = range(layer.qubits)

    @qml.qnode(
        qml.device("lightning.qubit", wires=wires, c_dtype=np.complex64),
        diff_method="adjoint",
        device_vjp=True,
    )
    def circuit(inputs: torch.Tensor, angles: torch.Tensor) -> list:
        for wire in wires:
            qml.Hadamard(wire)
            qml.RY(inputs[:, wire], wire)
        for row in angles:
            for pair in layer.circuit.before:
                qml.CNOT(pair)
            for wire in wires:
                qml.RY(row[wire], wire)
        return [qml.expval(qml.PauliZ(wire)) for wire in wires]

    def step() -> list[np.ndarray]:
        loss = torch.stack(circuit(math.pi / 2 * x.tanh(), layer.angles)).square().sum()
        return [grad.numpy() for grad in torch.autograd.grad(loss, (x, layer.angles))]

    return step


def tensorcircuit(layer: VariationalCircuit, x: torch.Tensor) -> Step:
    import jax
    import tensorcircuit as tc

    tc.set_backend("jax")
    wires = range(layer.qubits)

    def circuit(inputs: jax.Array, angles: jax.Array) -> jax.Array:
        gates = tc.Circuit(layer.qubits)
        for wire in wires:
            gates.h(wire)
            gates.ry(wire, theta=math.pi / 2 * jax.numpy.tanh(inputs[wire]))
        for row in angles:
            for pair in layer.circuit.before:
                gates.cnot(*pair)
            for wire in wires:
                gates.ry(wire, theta=row[wire])
        return sum(gates.expectation_ps(z=[wire]).real ** 2 for wire in wires)

    step = jax.jit(jax.grad(lambda *both: jax.vmap(circuit, (0, None))(*both).sum(), (0, 1)))
    both = [jax.numpy.asarray(value.detach().numpy()) for value in (x, layer.angles)]
    return lambda: [np.asarray(grad) for grad in step(*both)]


def main() -> None:
    print(f"{torch.get_num_threads()} threads, median of 5 interleaved rounds")
    for size, batch, peer in ((16, 16, lightning), (8, 64, tensorcircuit)):
        layer, x = VariationalCircuit(size, size), torch.randn(batch, size, requires_grad=True)
        layer.angles.data.normal_(std=0.3)
        steps = ours(layer, x), peer(layer, x)
        for one, other in zip(*(step() for step in steps), strict=True):
            np.testing.assert_allclose(one, other, atol=2e-3)
        times = median_seconds({"ours": steps[0], "peer": steps[1]}, rounds=5, least=0.3)
        mine, theirs = (1e3 * seconds / batch for seconds in times.values())
        print(f"{size}x{size}, {peer.__name__}: {mine:.4f} ms each, {theirs:.3f}: {theirs / mine:.0f}x")


if __name__ == "__main__":
    main()
