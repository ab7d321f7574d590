import copy
import math
import pickle

import pennylane as qml
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from oracles import variational_gates

from flawlight import InputError
from flawlight.circuits import Ansatz
from flawlight.kernels import variational
from flawlight.nn import VariationalCircuit
from flawlight.nn.expectation import expectations
from flawlight.nn.torch_circuit import expectations_torch

V6 = {
    "dressed": [-0.579789, -0.222910, -0.547657, -0.505961],
    "real-amplitude": [-0.457550, -0.492724, -0.755270, -0.631549],
    "bellman": [-0.433160, 0.248946, 0.148676, 0.651363],
    "ladder": [-0.614525, -0.274857, -0.576403, -0.549673],
}


def with_gradients(function, x, angles, weights):
    x, angles = x.clone().requires_grad_(), angles.clone().requires_grad_()
    z = function(x, angles)
    return z, *torch.autograd.grad((z * weights).sum(), (x, angles), materialize_grads=True)


@pytest.mark.parametrize("name", V6)
def test_v6(name):
    layer = VariationalCircuit(4, 2, name)
    layer.angles.data = torch.arange(1, 9.0).view(2, 4) / 10
    x = (torch.tensor([0.1, -0.2, 0.3, -0.4]) * 2 / math.pi).atanh()
    assert layer(x).tolist() == pytest.approx(V6[name], abs=2e-6)


@pytest.mark.parametrize("qubits", [1, 3, 6, 9])
@pytest.mark.parametrize("name", V6)
def test_values_and_gradients_equal_pennylane(name, qubits):
    x, angles, weights = torch.randn(3, 3, qubits, dtype=torch.float64)
    node = qml.QNode(variational_gates, qml.device("default.qubit"), diff_method="backprop")
    layer = VariationalCircuit(qubits, 3, name, dtype=torch.float64)
    ours = with_gradients(
        lambda x, a: torch.func.functional_call(layer, {"angles": a}, x), x, angles, weights
    )
    theirs = with_gradients(
        lambda x, a: torch.stack(node(name, math.pi / 2 * x.tanh(), a), 1), x, angles, weights
    )
    torch.testing.assert_close(ours, theirs, atol=1e-10, rtol=0)


@given(st.sampled_from(list(V6)), st.integers(1, 13), st.integers(0, 4), st.booleans(), st.integers(0, 999))
def test_the_kernel_equals_plain_torch_even_where_tangents_blow_up(name, qubits, depth, right_angles, seed):
    generator = torch.Generator().manual_seed(seed)
    x, weights, angles = (3 * torch.randn(rows, qubits, generator=generator) for rows in (2, 2, depth))
    if right_angles:
        x, angles = x.sign() * math.pi / 2, (2 * angles.round() + 1) * math.pi
    ansatz = Ansatz(name, qubits, depth)
    fast = with_gradients(lambda *both: expectations(ansatz, *both), x, angles, weights)
    slow = with_gradients(lambda *both: expectations_torch(ansatz, *both), x, angles, weights)
    torch.testing.assert_close(fast, slow, atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize(("qubits", "depth"), [(8, 8), (16, 16), (20, 0)])
def test_the_dressed_circuit_starts_as_a_squashing(qubits, depth):
    layer, x = VariationalCircuit(qubits, depth), torch.randn(2, qubits)
    layer.angles.data.zero_()
    torch.testing.assert_close(layer(x), -(math.pi / 2 * x.tanh()).sin(), atol=2e-5, rtol=0)


def test_a_named_ansatz_written_out_is_the_same_circuit_and_no_other_takes_its_angles():
    named, x = VariationalCircuit(4, 3, "ladder").double(), torch.randn(5, 4).double()
    own = VariationalCircuit(
        4, 3, [("CX", k, k + 1) for k in range(3)] + [["ry", k] for k in range(4)]
    ).double()
    named.angles.data.normal_()
    own.load_state_dict(named.state_dict())
    assert own.circuit.is_chain
    torch.testing.assert_close(own(x), named(x))
    assert own(x[:0]).shape == (0, 4)
    with pytest.raises(RuntimeError, match="another circuit"):
        VariationalCircuit(4, 3, "dressed").load_state_dict(named.state_dict())


@pytest.mark.parametrize("gates", [[], [("u3", 0)], ["ry"], [("cx", 1, 1)], [("ry", 2)], [("ry", 0, 0.5)]])
def test_impossible_gates_are_refused(gates):
    with pytest.raises(ValueError, match="gate"):
        VariationalCircuit(2, 1, gates)


def test_threads_do_not_change_a_bit():
    ansatz, x, angles = Ansatz("ladder", 15, 12), torch.randn(7, 15).numpy(), torch.randn(12, 15).numpy()
    results = []
    for threads in (1, 3):
        z, states = variational.expectations(ansatz, x, angles, threads, keep_states=True)
        results.append([z, *variational.gradients(ansatz, x, angles, states, x, threads)])
    assert all((one == other).all() for one, other in zip(*results, strict=True))


def test_it_is_an_ordinary_module():
    layer, x = VariationalCircuit(5, 2, "bellman"), torch.randn(2, 3, 5)
    for twin in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert torch.equal(twin(x)[1, 2], layer(x[1, 2]))
    assert layer(x.double()).dtype == torch.float64
    assert layer(x[:0]).shape == (0, 3, 5)
    assert layer(x * torch.nan).isnan().all()
    assert copy.deepcopy(layer).bfloat16()(x.bfloat16()).float().allclose(layer(x), atol=0.1)
    assert torch.autograd.gradgradcheck(layer.double(), x[0].double().requires_grad_())


def test_what_cannot_run_is_refused_at_once():
    with pytest.raises(InputError, match="40 qubits"):
        VariationalCircuit(40, 2)
    with pytest.raises(InputError, match="smaller batch"):
        VariationalCircuit(30, 2)(torch.ones(4096, 30))
    with pytest.raises(ValueError, match="takes 4 features"):
        VariationalCircuit(4, 2)(torch.ones(3, 8))
    with pytest.raises(ValueError, match="choose from dressed"):
        VariationalCircuit(4, 2, "other")
