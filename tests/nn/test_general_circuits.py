"""Circuits with any gates, data gates and observables, against PennyLane, Qiskit and pyQuil."""

import math

import pennylane as qml
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import GATES, ROTATIONS, listed_gates
from qiskit import qasm3
from qiskit.quantum_info import Pauli, Statevector
from random_circuits import ON_TWO, random_circuit
from test_variational import with_gradients
from torch.testing import assert_close

from flawlight import InputError
from flawlight.kernels import variational
from flawlight.nn import VariationalCircuit, export, on_backend, simulated_noise
from flawlight.nn.torch_circuit import expectations_torch

EVERY_GATE = [
    *(
        (name, *([at % 3, (at + 1) % 3][: 1 + (name in ON_TWO)]))
        for at, name in enumerate([*ROTATIONS, *GATES])
    ),
    ("data", "rx", 0, 3),
    ("data", "cry", 2, 1, 0),
    ("data", "rz", 1, 3),
]
OBSERVABLES = ["ZIZ", "XYI", "IYX", "YYY", "IZI"]


def called(layer):
    return lambda x, angles: torch.func.functional_call(layer, {"angles": angles}, x)


@pytest.fixture
def layer():
    layer = VariationalCircuit(3, 2, EVERY_GATE, observables=OBSERVABLES).double()
    layer.angles.data.normal_()
    return layer


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.integers(1, 8), st.integers(1, 3))
def test_values_and_gradients_equal_pennylane_in_single_precision(seed, qubits, depth):
    encoding, gates, observables = circuit = random_circuit(seed, qubits)
    layer, generator = (
        VariationalCircuit(qubits, depth, gates, encoding=encoding, observables=observables),
        torch.Generator().manual_seed(seed),
    )
    shapes = (2, layer.in_features), layer.angles.shape, (2, 4)
    values = [torch.randn(shape, generator=generator) for shape in shapes]
    node = qml.QNode(listed_gates, qml.device("default.qubit", wires=qubits), diff_method="backprop")
    theirs = with_gradients(
        lambda *both: torch.stack(node(*circuit, *both), dim=1), *(one.double() for one in values)
    )
    by_torch = with_gradients(lambda x, a: expectations_torch(layer.circuit, layer.loaded(x), a), *values)
    for ours in (with_gradients(called(layer), *values), by_torch):
        assert_close(ours, theirs, atol=1e-5, rtol=0, check_dtype=False)


def test_a_wide_circuit_equals_plain_torch_on_any_number_of_threads():
    turns = [gate for w in range(14) for gate in (("data", "rx", w, w), ("rz", w), ("rx", w))]
    layer = VariationalCircuit(14, 3, turns + [("cx", w, (w + 1) % 14) for w in range(14)], encoding=None)
    angles, x, weights = torch.randn(3, 28), torch.randn(8, 14), torch.randn(8, 14)
    inputs = layer.loaded(x)
    slow = with_gradients(lambda *both: expectations_torch(layer.circuit, *both), inputs, angles, weights)
    results = []
    for threads in (1, 2):
        both = inputs.numpy(), angles.numpy()
        z, states = variational.expectations(layer.circuit, *both, threads, keep_states=True)
        results.append([z, *variational.gradients(layer.circuit, *both, states, weights.numpy(), threads)])
    assert all((one == other).all() for one, other in zip(*results, strict=True))
    assert_close(tuple(map(torch.from_numpy, results[0])), slow, atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    "gates",
    [
        [("ry", 0), ("ry", 1), ("ry", 2), ("cx", 2, 0), ("cx", 1, 0)],
        [("h", 0), ("ry", 0), ("ry", 1), ("ry", 2), ("cx", 2, 1)],
        [("cx", 0, 1), ("ry", 0), ("ry", 1), ("ry", 2), ("cx", 2, 1)],
        [("ry", 0), ("ry", 1), ("ry", 2)],
    ],
)
def test_lists_like_the_papers_are_right_whichever_kernel_takes_them(gates):
    x, angles, weights = torch.randn(3, 3, 3, dtype=torch.float64)
    node = qml.QNode(listed_gates, qml.device("default.qubit"))
    theirs = with_gradients(
        lambda *both: torch.stack(node("paper", gates, ["ZII", "IZI", "IIZ"], *both), 1), x, angles, weights
    )
    assert_close(with_gradients(called(VariationalCircuit(3, 3, gates)), x, angles, weights), theirs)


def test_named_encodings_and_observables_in_every_form():
    layer = VariationalCircuit(2, 0, encoding="rx", observables=["Y0", {1: "z"}, "y1 @ Z0", "II"])
    x, y = torch.tensor([0.3, 1.1])
    assert_close(layer(torch.stack([x, y])), torch.stack([-x.sin(), y.cos(), -y.sin() * x.cos(), x**0]))
    constant = VariationalCircuit(1, 1, [("rx", 0)], encoding=None)
    assert_close(constant(torch.ones(2, 3, 0)), constant.angles.cos().expand(2, 3, 1))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ansatz": [("data", "h", 0, 0)]}, "data gate"),
        ({"ansatz": [("data", "rx", 0)]}, "data gate"),
        ({"ansatz": [("data", "rx", 0, -1)]}, "data gate"),
        ({"ansatz": [("data", "crx", 0, 1)]}, "two different wires"),
        ({"encoding": "amplitude"}, "unknown encoding"),
        ({"encoding": [("rx", 0)]}, "learns no angles"),
        ({"observables": "Z0"}, "must be a list"),
        ({"observables": []}, "must be a list"),
        ({"observables": ["Z2"]}, "not an observable"),
        ({"observables": ["X0 Y0"]}, "not an observable"),
        ({"observables": ["ZZZ"]}, "not an observable"),
    ],
)
def test_what_is_no_circuit_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        VariationalCircuit(2, 1, **options)


def test_parameter_shift_on_a_back_end_gives_the_exact_gradients(layer):
    values = torch.randn(2, 4).double(), layer.angles.detach(), torch.randn(2, 5).double()
    exact = with_gradients(called(layer), *values)
    with on_backend(layer, "exact") as binding:
        assert_close(with_gradients(called(layer), *values), exact)
    assert binding.run == 2


@pytest.mark.parametrize("backend", ["shots", "aer"])
def test_every_observable_is_measured_in_its_own_basis(layer, backend):
    from qiskit_aer import AerSimulator

    x = torch.randn(2, 4).double()
    exact = layer(x)
    with on_backend(layer, AerSimulator() if backend == "aer" else backend, shots=20_000, seed=0):
        measured = layer(x)
    assert not torch.equal(measured, exact)
    assert_close(measured, exact, atol=4.5 / math.sqrt(20_000), rtol=0)


def test_native_noise_takes_complex_gates_and_refuses_what_it_cannot_do(layer):
    early = VariationalCircuit(2, 2, [("rx", 0), ("crz", 0, 1), ("rx", 1)], encoding="rx")
    early.angles.data.normal_()
    x = torch.randn(2, 2)
    with simulated_noise(early):
        native = early(x)
    with on_backend(early, "noisy", shots=40_000, seed=0):
        assert_close(early(x), native, atol=0.025, rtol=0)
    with simulated_noise(layer), pytest.raises(InputError, match="on_backend"):
        layer(torch.ones(1, 4))


def test_an_export_has_free_parameters(layer):
    from pyquil import Program
    from pyquil.simulation.tools import program_unitary

    x, free = torch.randn(4).double(), export(layer)
    values, expected = free.values(x), layer(x).tolist()
    assert {name: len(one) for name, one in values.items()} == {"load": 3, "x": 4, "angles": 16}
    own, read = free.qiskit(measure=False), qasm3.loads(free.qasm(measure=False))
    by_name = {f"{name}_{at}": value for name, one in values.items() for at, value in enumerate(one)}
    assert set(Program(free.quil()).declarations) == {"ro", *values}
    states = [
        Statevector(
            own.assign_parameters({one: values[one.vector.name][one.index] for one in own.parameters})
        ),
        Statevector(read.assign_parameters({one: by_name[one.name] for one in read.parameters})),
        Statevector(qasm3.loads(export(layer, x).qasm(measure=False))),
        Statevector(program_unitary(Program(export(layer, x).quil(measure=False)), 3)[:, 0].copy()),
    ]
    for state in states:
        assert [state.expectation_value(Pauli(one[::-1])).real for one in OBSERVABLES] == pytest.approx(
            expected, abs=1e-9
        )
