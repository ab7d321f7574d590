"""The first paper's 256 circuits at 5,000 shots: native sampling beside Aer, and the time on FakeBrisbane."""

import time
from collections.abc import Callable

import numpy as np
from qiskit import transpile
from qiskit_aer import AerSimulator
from qiskit_aer.primitives import SamplerV2

from flawlight.backends import ExpectationTask, Shots, UnaryTask, get_backend
from flawlight.backends.translation import qiskit_circuit
from flawlight.circuits import Ansatz, orthogonal_circuit

CIRCUITS, SHOTS = 256, 5000


def seconds(work: Callable[[], object], rounds: int) -> float:
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def compare(name: str, task: UnaryTask | ExpectationTask) -> None:
    """Aer gets a transpiled template and no noise, and its bits are not even counted."""
    template, rows = transpile(qiskit_circuit(task.program, True), AerSimulator()), task.rows
    aer = seconds(lambda: SamplerV2().run([(template, rows)], shots=SHOTS).result(), 2)
    ours = seconds(lambda: Shots(SHOTS).run(task), 5)
    print(f"{name}: native {1e3 * ours:.1f} ms, Aer {aer:.2f} s: {aer / ours:.0f}x")


def main() -> None:
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(CIRCUITS, 8))
    unary = UnaryTask(orthogonal_circuit(8, 8, "butterfly"), inputs, rng.normal(size=(1, 12)))
    compare("2x2x2 kernel with signs", unary)
    compare("dressed 8x8", ExpectationTask(Ansatz("dressed", 8, 8), inputs, rng.normal(size=(1, 8, 8))))
    print(f"FakeBrisbane: {seconds(lambda: get_backend('fake_brisbane', SHOTS).run(unary), 1):.0f} s")


if __name__ == "__main__":
    main()
