"""Compound layers on back ends, and their loader, against Qiskit's state vector."""

import itertools

import numpy as np
import pytest
import torch
from qiskit.quantum_info import Statevector
from qiskit_aer import AerSimulator
from torch.testing import assert_close

from flawlight.nn import CompoundLinear, export, on_backend, to_pennylane


@pytest.mark.parametrize(("wires", "weight"), [(3, 1), (4, 2), (5, 2), (6, 3), (5, 4), (7, 3)])
def test_the_circuit_loads_any_vector_and_applies_the_minors(wires, weight):
    layer = CompoundLinear(wires, weight).double()
    x = torch.randn(len(layer.subsets)).double() * (torch.arange(len(layer.subsets)) % 5 != 1)
    single = CompoundLinear(wires, 1).double()
    single.load_state_dict(layer.state_dict())
    matrix, subsets = single.weight.detach().numpy(), list(itertools.combinations(range(wires), weight))
    minors = np.array([[np.linalg.det(matrix[np.ix_(a, b)]) for b in subsets] for a in subsets])
    state = Statevector(export(layer, x).qiskit(measure=False)).data
    found = state[[sum(1 << wire for wire in one) for one in subsets]]
    assert found == pytest.approx(minors @ x.numpy() / float(x.norm()), abs=1e-9)


@pytest.mark.parametrize("backend", ["shots", AerSimulator()])
def test_a_back_end_gives_the_outputs_with_their_signs(backend):
    layer, x = CompoundLinear(5, 2), torch.nn.functional.normalize(torch.randn(2, 10))
    exact = layer(x)
    with on_backend(layer, backend, shots=40_000, seed=0) as binding:
        measured = layer(x)
    assert binding.account()["shots_kept"] == pytest.approx(1)
    assert not torch.equal(measured, exact)
    assert_close(measured, exact, atol=0.025, rtol=0)


def test_parameter_shift_gives_the_exact_gradients():
    layer, x = CompoundLinear(5, 3).double(), torch.randn(2, 10).double().requires_grad_()
    exact = torch.autograd.grad(layer(x).sin().sum(), (x, layer.angles))
    with on_backend(layer, "exact") as binding:
        assert_close(torch.autograd.grad(layer(x).sin().sum(), (x, layer.angles)), exact)
    assert binding.run == 2


@pytest.mark.parametrize("rows", [1, 3])
def test_pennylanes_density_matrices_give_the_same_outputs(rows):
    layer, x = CompoundLinear(4, 2), torch.randn(rows, 6)
    assert_close(to_pennylane(layer, "default.mixed")(x), layer(x))
