import copy
import pickle
from typing import get_args

import numpy as np
import pennylane as qml
import pytest
import safetensors.torch
import torch
from hypothesis import assume, given
from hypothesis import strategies as st

from flawlight.circuits import Circuit, Layout, orthogonal_circuit
from flawlight.kernels import givens
from flawlight.nn import OrthoConv2d, OrthoConv3d, OrthoLinear
from flawlight.nn.matrix import apply_circuit, circuit_matrix, circuit_matrix_torch

LAYOUTS = get_args(Layout)
SHAPES = [(6, 6), (8, 3), (3, 8), (6, 5), (1, 4)]


@pytest.mark.parametrize(
    ("layout", "outputs", "expected"),
    [
        ("pyramid", 4, [-0.100584, -0.243352, 0.284359, -0.921847]),
        ("pyramid", 2, [0.284359, -0.921847]),
        ("butterfly", 4, [0.065442, -0.596964, 0.073815, -0.796180]),
        ("x", 4, [0.017840, -0.366278, -0.110176, -0.923787]),
    ],
)
def test_known_outputs(layout, outputs, expected):
    layer = OrthoLinear(4, outputs, layout)
    layer.angles.data = 0.1 * torch.arange(1, len(layer.angles) + 1)
    assert layer(torch.tensor([1.0, -2, 2, -4]) / 5).tolist() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("inputs", "outputs", "layout", "angles", "depth"),
    [
        (8, 8, "pyramid", 28, 13),
        (128, 64, "pyramid", 6112, 190),
        (8, 8, "brick", 28, 8),
        (8, 8, "x", 13, 7),
        (128, 64, "butterfly", 448, 7),
        (27, 27, "butterfly", 60, 5),
    ],
)
def test_gate_counts(inputs, outputs, layout, angles, depth):
    circuit = orthogonal_circuit(inputs, outputs, layout)
    assert (len(circuit.gates), circuit.depth) == (angles, depth)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("inputs", "outputs"), SHAPES)
def test_equals_pennylane(layout, inputs, outputs):
    layer = OrthoLinear(inputs, outputs, layout, dtype=torch.float64)
    circuit, n = layer.circuit, layer.circuit.wires
    x = torch.nn.functional.normalize(torch.randn(inputs, dtype=torch.float64), dim=0)
    unary = 1 << (n - 1 - np.arange(n))
    start = np.zeros(2**n)
    start[unary[list(circuit.inputs)]] = x.numpy()

    @qml.qnode(qml.device("default.qubit", wires=n))
    def run():
        qml.StatePrep(start, wires=range(n))
        for gate, angle in zip(circuit.gates, layer.angles.tolist(), strict=True):
            qml.SingleExcitation(2 * angle, wires=gate)
        return qml.state()

    np.testing.assert_allclose(layer(x).detach(), run()[unary[list(circuit.outputs)]], atol=1e-12)


@given(st.integers(1, 80), st.integers(1, 80), st.sampled_from(LAYOUTS))
def test_any_shape_is_orthogonal_with_every_angle_and_input_alive(inputs, outputs, layout):
    assume(layout != "x" or max(inputs, outputs) % 2 == 0)
    layer = OrthoLinear(inputs, outputs, layout)
    weight = layer.weight
    gram = weight @ weight.T if outputs <= inputs else weight.T @ weight
    assert weight.shape == (outputs, inputs)
    assert (gram - torch.eye(len(gram))).abs().max() < 1e-5
    assert (weight.abs().amax(0) > 0).all()
    assert (weight.abs().amax(1) > 0).all()
    (weight * torch.randn_like(weight)).sum().backward()
    assert (layer.angles.grad != 0).all()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_wide_layers_are_orthogonal_in_float32(layout):
    weight = OrthoLinear(512, 512, layout).weight
    assert (weight @ weight.T - torch.eye(512)).abs().max() < 1e-5


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_narrowing_layer_starts_out_hearing_the_far_half_of_its_input(layout):
    weight = OrthoLinear(128, 16, layout).weight
    assert weight[:, :64].square().sum() > 0.01 * weight.square().sum()


@given(st.integers(2, 100), st.integers(1, 100), st.sampled_from(LAYOUTS))
def test_kernel_equals_its_torch_twin(inputs, outputs, layout):
    assume(layout != "x" or max(inputs, outputs) % 2 == 0)
    layer = OrthoLinear(inputs, outputs, layout, dtype=torch.float64)
    grad = torch.randn(outputs, inputs, dtype=torch.float64)
    fast, slow = (build(layer.circuit, layer.angles) for build in (circuit_matrix, circuit_matrix_torch))
    torch.testing.assert_close(fast, slow)
    torch.testing.assert_close(*(torch.autograd.grad(one, layer.angles, grad) for one in (fast, slow)))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("inputs", "outputs"), SHAPES)
def test_gradcheck(layout, inputs, outputs):
    layer = OrthoLinear(inputs, outputs, layout, dtype=torch.float64)

    def apply(angles, x):
        return torch.func.functional_call(layer, {"angles": angles}, x)

    arguments = (layer.angles, torch.randn(2, inputs, dtype=torch.float64, requires_grad=True))
    assert torch.autograd.gradcheck(apply, arguments)
    assert torch.autograd.gradgradcheck(apply, arguments)


def test_convolution_applies_the_circuit_to_each_patch():
    conv = OrthoConv3d(2, 5, (2, 3, 2), stride=2, padding=1, bias=True)
    linear = OrthoLinear(24, 5, bias=True)
    torch.nn.init.normal_(conv.bias)
    linear.load_state_dict(conv.state_dict())
    x = torch.randn(3, 2, 6, 7, 8)
    patches = torch.nn.functional.pad(x, [1] * 6).unfold(2, 2, 2).unfold(3, 3, 2).unfold(4, 2, 2)
    torch.testing.assert_close(conv(x), linear(patches.movedim(1, 4).flatten(4)).movedim(4, 1))


@pytest.mark.parametrize("batch", [(), (0,), (3,), (2, 3)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_any_batch_shape_and_type(batch, dtype):
    assert OrthoLinear(6, 4).to(dtype)(torch.ones(*batch, 6, dtype=dtype)).shape == (*batch, 4)
    output = OrthoConv3d(1, 8, 2, 2).to(dtype)(torch.ones(*batch, 1, 4, 4, 4, dtype=dtype))
    assert (output.shape, output.dtype) == ((*batch, 8, 2, 2, 2), dtype)


@given(st.data(), st.integers(2, 70), st.integers(1, 70))
def test_any_circuit_is_its_gates_in_order(data, wires, vectors):
    rng = np.random.default_rng(data.draw(st.integers(0, 999)))
    gates = [rng.permutation(wires)[:2] for _ in range(data.draw(st.integers(0, 200)))]
    side = {data.draw(st.sampled_from(["inputs", "outputs"])): np.unique(rng.integers(wires, size=wires))}
    circuit = Circuit(wires, gates, **side)
    layer = OrthoLinear(len(circuit.inputs), len(circuit.outputs), circuit).double()
    matrix = np.eye(wires)
    for (i, j), t in zip(gates, layer.angles.tolist(), strict=True):
        matrix[[i, j]] = np.array([[np.cos(t), np.sin(t)], [-np.sin(t), np.cos(t)]]) @ matrix[[i, j]]
    matrix = torch.tensor(matrix[np.ix_(circuit.outputs, circuit.inputs)])
    x = torch.randn(vectors, layer.in_features).double()
    found = layer.weight, circuit_matrix_torch(circuit, layer.angles), apply_circuit(circuit, layer.angles, x)
    torch.testing.assert_close(found, (matrix, matrix, x @ matrix.T))


def test_threads_share_a_wide_layers_batch():
    circuit, rng = orthogonal_circuit(512, 512, "pyramid"), np.random.default_rng(0)
    angles, (x, grad) = rng.normal(size=len(circuit.gates)), rng.normal(size=(2, 100, 512))
    results = []
    for threads in (1, 3):
        y = givens.rotated(circuit.code, x, angles, threads)
        results.append([y, *givens.gradients(circuit.code, y, angles, grad, threads)])
    torch.testing.assert_close(*results)


def test_a_bfloat16_pyramid_is_the_float32_matrix_rounded():
    layer = OrthoLinear(256, 256, "pyramid").bfloat16()
    weight = layer.weight
    assert weight.equal(copy.deepcopy(layer).float().weight.bfloat16())
    assert (weight.float() @ weight.float().T - torch.eye(256)).abs().max() < 0.002


def test_angles_are_not_loaded_into_another_layout():
    pyramid, brick = OrthoLinear(8, 8, "pyramid"), OrthoLinear(8, 8, "brick")
    before = brick.angles.clone()
    with pytest.raises(RuntimeError, match="saved from another circuit"):
        brick.load_state_dict(safetensors.torch.load(safetensors.torch.save(pyramid.state_dict())))
    assert brick.angles.equal(before)
    brick.load_state_dict({"angles": pyramid.angles})  # as release 0.2 saved them
    assert brick.angles.equal(pyramid.angles)


@given(st.integers(1, 12), st.integers(1, 12), st.sampled_from(LAYOUTS), st.booleans())
def test_any_matrix_that_a_layout_reaches_can_be_assigned(inputs, outputs, layout, right_angles):
    assume(layout != "x" or max(inputs, outputs) % 2 == 0)
    source, layer = (OrthoLinear(inputs, outputs, layout).double() for _ in range(2))
    if right_angles:  # a signed permutation, whose zeros leave many angles open
        source.angles.data = source.angles.round() * np.pi / 2
    layer.weight = source.weight
    torch.testing.assert_close(layer.weight, source.weight, atol=1e-4, rtol=0)


def test_torchs_orthogonal_matrices_are_assigned_to_convolutions_and_own_circuits():
    conv, filters = OrthoConv2d(4, 40, 3, layout="brick"), torch.nn.init.orthogonal_(torch.empty(40, 4, 3, 3))
    conv.weight, x = torch.nn.Parameter(filters), torch.randn(2, 4, 5, 5)
    torch.testing.assert_close(conv(x), torch.nn.functional.conv2d(x, filters))
    round_robin = Circuit(4, [(0, 1), (2, 3), (0, 2), (1, 3), (0, 3), (1, 2)])
    layer, skew = OrthoLinear(4, 4, round_robin), torch.randn(4, 4)
    layer.weight = rotation = (skew - skew.T).matrix_exp()
    torch.testing.assert_close(layer.weight, rotation, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("layout", "matrix", "message"),
    [
        ("pyramid", torch.eye(3), "has shape"),
        ("pyramid", 2 * torch.eye(4), "not orthogonal"),
        ("pyramid", torch.eye(4) * torch.nan, "not orthogonal"),
        ("brick", torch.eye(4)[[1, 0, 2, 3]], "determinant -1"),
        (
            "butterfly",
            (torch.ones(4, 4).triu() - torch.ones(4, 4).tril()).matrix_exp(),
            "4 angles, and it takes 6",
        ),
        (Circuit(4, [(0, 1)] * 6), torch.eye(4).flip(0), "a search did not find them"),
    ],
)
def test_a_matrix_out_of_reach_is_refused_with_the_reason(layout, matrix, message):
    layer = OrthoLinear(4, 4, layout)
    before = layer.angles.clone()
    with pytest.raises(ValueError, match=message):
        layer.weight = matrix
    assert layer.angles.equal(before)


def test_every_tensor_follows_the_device():
    assert OrthoLinear(6, 4).to("meta")(torch.ones(2, 6, device="meta")).device.type == "meta"


def test_pickle_copy_and_state_dict():
    layer, restored, x = OrthoConv3d(2, 4, 3), OrthoConv3d(2, 4, 3), torch.randn(1, 2, 4, 4, 4)
    assert not torch.equal(restored(x), layer(x))
    restored.load_state_dict(layer.state_dict())
    for twin in (restored, copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert torch.equal(twin(x), layer(x))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: OrthoLinear(5, 5, "x"), "even number"),
        (lambda: OrthoLinear(4, 4, "spiral"), "unknown layout"),
        (lambda: OrthoLinear(0, 4), "at least one"),
        (lambda: Circuit(2, ((0, 2),), (0, 1), (0, 1)), "two different wires"),
        (lambda: OrthoLinear(3, 2, Circuit(3, [(0, 1)])), "3 inputs and 2 outputs"),
        (lambda: apply_circuit(Circuit(4, [(0, 3)]), torch.zeros(1), torch.ones(1, 2)), "4 wires"),
        (lambda: circuit_matrix(orthogonal_circuit(4, 4, "x"), torch.zeros(3)), "5 angles"),
    ],
)
def test_impossible_layers_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()
