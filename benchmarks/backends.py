"""The native noisy simulator and native sampling beside Aer, and 256 circuits on FakeBrisbane."""

import numpy as np
import torch
from qiskit import transpile
from qiskit.result import Result
from qiskit_aer import AerSimulator
from qiskit_aer.primitives import SamplerV2
from timing import median_seconds

from flawlight.backends import ExpectationTask, Shots, UnaryTask, get_backend
from flawlight.backends.translation import qiskit_circuit
from flawlight.circuits import Ansatz, orthogonal_circuit
from flawlight.nn.noise import noisy_density_matrices, noisy_expectations

CIRCUITS, SHOTS = 256, 5000


def compare(name: str, task: UnaryTask | ExpectationTask) -> None:
    """Aer gets a transpiled template and no noise, and its bits are not even counted."""
    template, rows = transpile(qiskit_circuit(task.program, True), AerSimulator()), task.rows
    calls = {
        "aer": lambda: SamplerV2().run([(template, rows)], shots=SHOTS).result(),
        "ours": lambda: Shots(SHOTS).run(task),
    }
    Shots(SHOTS).run(task)
    report(name, *median_seconds(calls, rounds=3).values())


def compare_noise(samples: int) -> None:
    """Aer binds the parameters itself, in single precision and with gates fused, and draws no shots."""
    ansatz, backend = Ansatz("dressed", 8, 8), get_backend("noisy")
    inputs, angles = torch.randn(samples, 8), torch.randn(8, 8)
    task = ExpectationTask(ansatz, inputs.numpy(), angles.numpy()[None])
    circuit = backend.template(task.program)[0].remove_final_measurements(inplace=False)
    circuit.save_density_matrix()
    binds = [{one: task.rows[:, one.index] for one in circuit.parameters}]

    def aer() -> Result:
        return backend.device.run(circuit, parameter_binds=binds, method="density_matrix", shots=1).result()

    def matrices() -> torch.Tensor:  # a few at a time stay in cache
        return torch.cat([noisy_density_matrices(ansatz, few, angles) for few in inputs.split(16)])

    error = abs(aer().data(0)["density_matrix"].reverse_qargs().data - matrices()[0].numpy()).max()
    calls = {"aer": aer, "z": lambda: noisy_expectations(ansatz, inputs, angles), "matrices": matrices}
    times = median_seconds(calls, rounds=3, least=0.2)
    report(f"noisy 8x8, <Z> of {samples} inputs", times["aer"], times["z"])
    report(f"noisy 8x8, their density matrices (equal to {error:.0e})", times["aer"], times["matrices"])


def report(name: str, aer: float, ours: float) -> None:
    print(f"{name}: native {1e3 * ours:.1f} ms, Aer {aer:.2f} s: {aer / ours:.0f}x", flush=True)


def main() -> None:
    compare_noise(32)
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(CIRCUITS, 8))
    unary = UnaryTask(orthogonal_circuit(8, 8, "butterfly"), inputs, rng.normal(size=(1, 12)))
    compare("2x2x2 kernel with signs", unary)
    compare("dressed 8x8", ExpectationTask(Ansatz("dressed", 8, 8), inputs, rng.normal(size=(1, 8, 8))))
    (seconds,) = median_seconds({"fake": lambda: get_backend("fake_brisbane", SHOTS).run(unary)}, 1).values()
    print(f"FakeBrisbane: {seconds:.0f} s")


if __name__ == "__main__":
    main()
