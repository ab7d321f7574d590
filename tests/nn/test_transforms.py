"""Every layer under torch's transforms, against plain autograd."""

import io

import pytest
import torch
from torch import func
from torch.testing import assert_close

from flawlight.circuits import Ansatz, Circuit, orthogonal_circuit
from flawlight.nn import (
    CompoundLinear,
    OrthoConv2d,
    OrthoConv3d,
    OrthoLinear,
    VariationalCircuit,
    to_pennylane,
)

OWN_GATES = [("ry", 2), ("h", 0), ("cx", 2, 0), ("rbs", 2, 1), ("x", 1), ("cz", 0, 1), ("ry", 0)]
DATA_GATES = [("rx", 0), ("data", "ry", 1, 3), ("crz", 0, 1), ("cx", 1, 2), ("rx", 2)]
LAYERS = {
    "square": (lambda: OrthoLinear(4, 4, "pyramid", bias=True), (4,)),
    "narrowing": (lambda: OrthoLinear(5, 3), (5,)),
    "widening": (lambda: OrthoLinear(2, 4, Circuit(4, [(3, 0), (1, 2), (0, 1)], inputs=[1, 3])), (2,)),
    "conv2d": (lambda: OrthoConv2d(1, 3, 2, bias=True), (1, 3, 2)),
    "conv3d": (lambda: OrthoConv3d(1, 3, (1, 2, 1)), (1, 2, 2, 1)),
    "compound": (lambda: CompoundLinear(4, 2), (6,)),
    "bellman": (lambda: VariationalCircuit(3, 2, "bellman"), (3,)),
    "own ansatz": (lambda: VariationalCircuit(3, 2, OWN_GATES), (3,)),
    "general": (lambda: VariationalCircuit(3, 2, DATA_GATES, encoding="rx", observables=["Y0", "XZY"]), (4,)),
}


@pytest.fixture(params=LAYERS)
def case(request):
    build, shape = LAYERS[request.param]
    layer = build().double()
    layer.angles.data.normal_()
    return layer, torch.randn(3, *shape, dtype=torch.float64, requires_grad=True)


def with_gradients(module, x):
    y = module(x)
    return y, torch.autograd.grad(y.sin().sum(), (x, *module.parameters()))


@pytest.mark.filterwarnings("error:.*performance drop")
def test_torch_func_equals_plain_autograd(case):
    layer, x = case
    both = layer.angles.detach(), x.detach()

    def call(angles, x):
        return func.functional_call(layer, {"angles": angles}, x)

    def loss(angles, x):
        return call(angles, x).sin().sum()

    jacobians = torch.autograd.functional.jacobian(call, both)
    assert_close(func.jacrev(call, (0, 1))(*both), jacobians)
    assert_close(func.jacfwd(call, (0, 1))(*both), jacobians)
    tangents = tuple(map(torch.randn_like, both))
    pushed = sum(
        torch.tensordot(one, tangent, tangent.dim()) for one, tangent in zip(jacobians, tangents, strict=True)
    )
    assert_close(func.jvp(call, both, tangents), (layer(x), pushed))
    each = torch.stack([torch.autograd.grad(layer(one).sin().sum(), layer.angles)[0] for one in x])
    assert_close(func.vmap(func.grad(loss), (None, 0))(*both), each)
    assert_close(torch.autograd.grad(func.vmap(layer)(x).sin().sum(), layer.angles)[0], each.sum(dim=0))
    members = torch.stack([both[0], -both[0]], dim=-1)
    assert_close(func.vmap(call, (-1, None))(members, x), torch.stack([layer(x), call(-both[0], x)]))
    hessian = torch.autograd.functional.hessian(lambda angles: loss(angles, both[1]), both[0])
    for outer, inner in ((func.jacfwd, func.jacrev), (func.jacrev, func.jacrev), (func.jacfwd, func.jacfwd)):
        assert_close(outer(inner(loss))(*both), hessian)


def test_a_whole_graph_compiles_and_exports(case):
    layer, x = case
    torch.compiler.reset()
    expected = with_gradients(layer, x)
    assert_close(with_gradients(torch.compile(layer, fullgraph=True, backend="aot_eager"), x), expected)
    file = io.BytesIO()
    torch.export.save(
        torch.export.export(layer, (x,), dynamic_shapes=({0: torch.export.Dim("batch")},)), file
    )
    loaded = torch.export.load(file).module()
    assert_close(with_gradients(loaded, x), expected)
    assert_close(loaded(x[:2]), expected[0][:2])

    def call(angles, x):
        return func.functional_call(loaded, {"angles": angles}, x)

    both = layer.angles.detach(), x.detach()
    for jacobian in (func.jacfwd, func.jacrev):
        assert_close(jacobian(call, (0, 1))(*both), torch.autograd.functional.jacobian(call, both))


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning")
def test_a_trace_follows_its_input(case):
    layer, x = case
    with torch.no_grad():
        other = torch.randn(5, *x.shape[1:], dtype=x.dtype)
        assert_close(torch.jit.trace(layer, x)(other), layer(other))


def test_an_onnx_file_gives_the_same_outputs_for_any_batch(tmp_path):
    import onnxruntime

    general = VariationalCircuit(3, 1, DATA_GATES, encoding="rx", observables=["Y0", "XZY", "Z1"])
    network = torch.nn.Sequential(
        OrthoConv2d(1, 3, 2, bias=True),
        torch.nn.Flatten(),
        CompoundLinear(4, 2),
        OrthoLinear(6, 4),
        general,
        VariationalCircuit(3, 1, "bellman"),
    ).eval()
    general.angles.data.normal_()
    example, x, path = torch.randn(2, 1, 3, 2), torch.randn(5, 1, 3, 2), tmp_path / "network.onnx"
    torch.onnx.export(network, (example,), path, input_names=["x"], dynamic_shapes=({0: "batch"},))
    (found,) = onnxruntime.InferenceSession(path).run(None, {"x": x.numpy()})
    assert_close(torch.from_numpy(found), network(x))


def test_the_mean_of_state_dicts_loads(case):
    layer, _ = case
    first = {name: value.clone() for name, value in layer.state_dict().items()}
    layer.angles.data += 1
    layer.load_state_dict({name: (first[name] + value) / 2 for name, value in layer.state_dict().items()})
    assert_close(layer.angles.data, first["angles"] + 0.5)


def test_per_sample_gradients_compile():
    network, x = torch.nn.Sequential(OrthoLinear(3, 2), VariationalCircuit(2, 1)), torch.randn(2, 3)
    each = func.vmap(func.grad(lambda *both: func.functional_call(network, *both).sum()), (None, 0))
    compiled, parameters = (
        torch.compile(each, fullgraph=True, backend="aot_eager"),
        dict(network.named_parameters()),
    )
    with torch.no_grad():
        assert_close(compiled(parameters, x), each(parameters, x))


@pytest.mark.parametrize(
    ("name", "code", "shape"),
    [
        ("rotate", orthogonal_circuit(3, 3, "pyramid").code, (3,)),
        ("z_expectations", Ansatz("real-amplitude", 3, 2).code, (2, 3)),
        ("z_expectations", Ansatz.of(OWN_GATES, 3, 2).code, (2, 3)),
    ],
)
def test_opcheck(name, code, shape):
    operator, adjoint = getattr(torch.ops.flawlight, name), getattr(torch.ops.flawlight, f"{name}_adjoint")
    x, grad, angles = (torch.randn(size, requires_grad=True) for size in ((2, 3), (2, 3), shape))
    torch.library.opcheck(operator, (code, x, angles, True))
    arguments = code, x, angles, operator(code, x, angles, True)[1], grad
    torch.library.opcheck(adjoint, arguments)


def test_the_pennylane_twin_has_the_same_values_and_gradients(case):
    layer, x = case
    twin = to_pennylane(layer)
    assert_close(with_gradients(twin, x), with_gradients(layer, x))
    assert_close(twin(0 * x), layer(0 * x))
    assert twin.angles is not layer.angles


def test_the_pennylane_twin_trains_by_parameter_shift():
    layer, x = OrthoLinear(3, 2, "pyramid"), torch.randn(2, 3)
    twin = to_pennylane(layer, diff_method="parameter-shift")
    assert_close(*(torch.autograd.grad(one(x).sum(), one.angles) for one in (twin, layer)))


def test_an_output_can_be_changed_in_place_and_follows_autocast():
    layer, x = OrthoLinear(4, 4), torch.randn(2, 4)
    assert_close(*(torch.autograd.grad(y.sum(), layer.angles) for y in (layer(x).relu_(), layer(x).relu())))
    with torch.autocast("cpu"):
        assert layer(x).dtype == torch.bfloat16


def test_a_wrong_width_or_an_empty_ansatz_is_named(case):
    layer, x = case
    with pytest.raises(ValueError, match=r"takes \d.*not shape \(3, 7"):
        layer(x.new_ones(3, 7, *x.shape[2:]))
    with pytest.raises(ValueError, match="ansatz is empty"):
        VariationalCircuit(2, 1, [])
