import copy
import itertools
import math

import numpy as np
import pennylane as qml
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from test_transforms import OWN_GATES
from test_variational import with_gradients

from flawlight import InputError
from flawlight.backends import Exact, ExpectationTask, Shots, UnaryTask, get_backend
from flawlight.circuits import Ansatz, orthogonal_circuit
from flawlight.circuits.loaders import Loader
from flawlight.nn import (
    CompoundLinear,
    OrthoConv2d,
    OrthoConv3d,
    OrthoLinear,
    VariationalCircuit,
    export,
    on_backend,
)

X = np.array([1.0, -2, 2, -4])
LOADERS = ("parallel", "diagonal", "semi-diagonal")


def counted(layer):
    """Angles 0.1, 0.2, ... in gate order, as the test vectors have them."""
    layer.double().angles.data = (
        torch.arange(1.0, layer.angles.numel() + 1).double().view_as(layer.angles) / 10
    )
    return layer


def pyramid_task(signed=True):
    return UnaryTask(orthogonal_circuit(4, 4, "pyramid"), X[None], np.arange(1, 7)[None] / 10, signed=signed)


@pytest.mark.parametrize(
    ("kind", "start", "gates", "angles"),
    [
        ("parallel", 0, ((0, 2), (0, 1), (2, 3)), (-1.107149, 1.107149, 1.107149)),
        ("diagonal", 0, ((0, 1), (1, 2), (2, 3)), (-1.369438, -1.991331, 1.107149)),
        ("semi-diagonal", 1, ((1, 2), (1, 0), (2, 3)), (-1.107149, -2.677945, 1.107149)),
    ],
)
def test_v1(kind, start, gates, angles):
    loader = Loader(kind, 4)
    assert (loader.start, loader.gates) == (start, gates)
    assert loader.angles(X)[0] == pytest.approx(angles, abs=1e-6)


@given(st.sampled_from(LOADERS), st.lists(st.integers(-3, 3), min_size=1, max_size=19).filter(any))
def test_loaders_take_any_length_and_signs(kind, values):
    loader = Loader(kind, len(values))
    angles, length = loader.angles(np.array(values))
    state = np.eye(len(values))[loader.start]
    for (i, j), t in zip(loader.gates, angles, strict=True):
        state[[i, j]] = np.array([[np.cos(t), np.sin(t)], [-np.sin(t), np.cos(t)]]) @ state[[i, j]]
    assert state * length == pytest.approx(values, abs=1e-12)


@pytest.mark.parametrize(
    ("outputs", "layout", "y"),
    [
        (4, "pyramid", (-0.100584, -0.243352, 0.284359, -0.921847)),
        (2, "pyramid", (0.284359, -0.921847)),
        (4, "butterfly", (0.065442, -0.596964, 0.073815, -0.796180)),
        (4, "x", (0.017840, -0.366278, -0.110176, -0.923787)),
    ],
)
def test_v2_by_tomography(outputs, layout, y):
    with on_backend(layer := counted(OrthoLinear(4, outputs, layout)), "exact") as binding:
        assert (layer(torch.tensor(X)) / 5).tolist() == pytest.approx(y, abs=1e-6)
    assert (binding.run, layer.binding) == (1, None)


def test_v3():
    assert counted(CompoundLinear(4, 2, "pyramid")).weight[0, 0].item() == pytest.approx(0.776279, abs=1e-6)


def test_v4():
    with on_backend(layer := counted(OrthoLinear(4, 4, "pyramid")), "exact"):
        layer(torch.tensor(X / 5))[1].square().backward()
    assert layer.angles.grad[2].item() == pytest.approx(-0.080427, abs=1e-6)


def test_v5():
    v5 = [[0.039883, 0.016467, 0.153805, 0.044489], [0.090175, 0.138143, 0.011625, 0.505413]]
    np.testing.assert_allclose(Exact().run(pyramid_task())[0, 0], v5, atol=1e-6)


def test_tomography_error_falls_as_the_root_of_the_shots():
    rng, circuit = np.random.default_rng(0), orthogonal_circuit(8, 8, "butterfly")
    task = UnaryTask(circuit, rng.normal(size=(300, 8)), rng.uniform(-3, 3, (1, 12)))
    shots = [10**2, 10**3, 10**4, 10**5, 10**6]
    errors = [np.std(task.vectors(Shots(n).run(task)) - task.vectors(task.ideal())) for n in shots]
    assert np.polyfit(np.log(shots), np.log(errors), 1)[0] == pytest.approx(-0.5, abs=0.01)


@pytest.mark.parametrize("name", ["dressed", "real-amplitude", OWN_GATES])
def test_sampled_expectations_have_the_binomial_mean_and_spread(name):
    rng = np.random.default_rng(0)
    task = ExpectationTask(
        Ansatz.of(name, 3, 2), rng.normal(size=(1, 3)).repeat(4000, 0), rng.normal(size=(1, 2, 3))
    )
    z, sampled = task.ideal()[0, 0], Shots(50).run(task)[0]
    assert sampled.mean(axis=0) == pytest.approx(z, abs=0.01)
    assert sampled.var(axis=0) == pytest.approx((1 - z**2) / 50, rel=0.1)


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (OrthoLinear(5, 3, "pyramid", bias=True), (2, 4, 5)),
        (OrthoLinear(3, 6), (4, 3)),
        (OrthoLinear(1, 1), (4, 1)),
        (OrthoConv3d(2, 3, (1, 2, 2), stride=(1, 2, 1), padding=(0, 1, 0), bias=True), (2, 2, 2, 3, 3)),
        (OrthoConv3d(1, 3, (1, 3, 1), padding="same"), (1, 2, 3, 3)),
        (VariationalCircuit(3, 2, "bellman"), (2, 2, 3)),
        (VariationalCircuit(3, 2, OWN_GATES), (2, 3)),
        (OrthoConv2d(2, 3, (2, 1), padding=(1, 0)), (2, 2, 2, 3)),
    ],
)
@pytest.mark.parametrize("fraction", [1, 0.5])
def test_parameter_shift_equals_backpropagation(layer, shape, fraction):
    x = torch.randn(shape, dtype=torch.float64)
    x[0] *= len(shape) == 4  # zero vectors skip the circuit
    angles, weights = torch.randn_like(layer.double().angles), torch.randn_like(layer(x))

    def call(x, angles):
        return torch.func.functional_call(layer, {"angles": angles}, x)

    exact = with_gradients(call, x, angles, weights)
    with on_backend(layer, "exact", fraction=fraction) as binding:
        torch.testing.assert_close(with_gradients(call, x, angles, weights), exact)
    assert 0 < binding.run == math.floor(fraction * binding.seen)


def test_only_the_fraction_feels_the_shots_and_zero_stays_zero():
    layer, x = OrthoLinear(8, 8), torch.cat([torch.randn(20, 8), torch.zeros(5, 8)])
    exact = layer(x)
    with on_backend(layer, "shots", shots=1000, fraction=0.25):
        mixed = layer(x)
    assert ((mixed - exact).abs() > 1e-5).any(dim=1).sum() == 5
    assert not mixed[20:].any()
    torch.testing.assert_close(mixed.norm(dim=1), x.norm(dim=1))


def test_no_shots_kept_is_an_error_and_never_a_zero():
    task = pyramid_task()
    with pytest.raises(InputError, match="no shot was kept"):
        task.vectors(
            task.measured([(np.array([[1, 1, 0, 0, 0], [0, 0, 0, 0, 1]], bool), np.array([0.5, 0.5]))])
        )


def test_what_makes_no_sense_is_refused(monkeypatch):
    with pytest.raises(InputError, match="no circuit layer"), on_backend(torch.nn.Linear(2, 2), "shots"):
        pass
    with pytest.raises(InputError, match="unknown back end"):
        get_backend("quantum")
    with pytest.raises(InputError, match="shots must be"):
        get_backend("shots", 0)
    monkeypatch.setattr("flawlight.backends.choosing.find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install .*\[qiskit\]"):
        get_backend("fake_brisbane")


@pytest.mark.parametrize(
    ("wires", "k", "layout"), [(4, 2, "butterfly"), (6, 3, "butterfly"), (5, 2, "pyramid")]
)
def test_the_compound_layer_equals_pennylane_and_the_minors(wires, k, layout):
    layer = CompoundLinear(wires, k, layout, dtype=torch.float64)
    indices = [sum(1 << (wires - 1 - wire) for wire in subset) for subset in layer.subsets]
    x, weights = torch.nn.functional.normalize(torch.randn(2, len(indices), dtype=torch.float64))

    @qml.qnode(qml.device("default.qubit", wires=wires))
    def circuit(angles):
        qml.StatePrep(torch.zeros(1 << wires).double().index_put((torch.tensor(indices),), x), range(wires))
        for (i, j), t in zip(layer.circuit.gates, angles, strict=True):
            qml.FermionicSingleExcitation(-2 * t, wires=list(range(i, j + 1)))
        return qml.state()

    results = [layer(x), circuit(layer.angles)[indices].real]
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(y @ weights, layer.angles) for y in results))
    unary = OrthoLinear(wires, wires, layout, dtype=torch.float64)
    unary.load_state_dict(layer.state_dict())
    minors = [
        unary.weight[list(rows)][:, list(columns)].det()
        for rows, columns in itertools.product(layer.subsets, repeat=2)
    ]
    torch.testing.assert_close(layer.weight.flatten(), torch.stack(minors))


def test_shots_follow_the_global_seed_and_a_copy_is_exact():
    layer, x, found = VariationalCircuit(4, 2), torch.full((3, 4), 0.3), []
    for seed in (0, 1, 0):
        torch.manual_seed(seed)
        with on_backend(layer, "shots", shots=50):
            found.append(layer(x))
            twin = copy.deepcopy(layer)
    assert (found[0].equal(found[1]), found[0].equal(found[2])) == (False, True)
    assert twin(x).equal(layer(x))


def test_a_compound_layer_promotes_its_input_and_nan_is_not_exported():
    layer, x = CompoundLinear(4, 2).double(), torch.ones(2, 6)
    assert layer(x).equal(layer(x.double()))
    with pytest.raises(ValueError, match="NaN"):
        export(VariationalCircuit(2, 1), [0, math.nan])


@pytest.mark.parametrize("build", [lambda: OrthoLinear(3, 3, "pyramid"), lambda: VariationalCircuit(3, 1)])
@pytest.mark.parametrize("loss", [torch.sum, torch.linalg.norm])
def test_a_second_derivative_on_a_back_end_is_refused(build, loss):
    layer, x = build(), torch.randn(2, 3, requires_grad=True)
    exact = torch.autograd.grad(loss(layer(x)), (x, layer.angles))
    with on_backend(layer, "exact"):
        value = loss(layer(x))
    first = torch.autograd.grad(value, (x, layer.angles), create_graph=True)
    torch.testing.assert_close(first, exact)
    for gradient, source in itertools.product(first, (x, layer.angles)):
        with pytest.raises(NotImplementedError, match="first derivatives only"):
            torch.autograd.grad(value + gradient.square().sum(), source, retain_graph=True)
