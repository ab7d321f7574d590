"""Everything that takes a GPU, against the same on the CPU. Without a GPU these are skipped."""

import copy
import itertools
from functools import partial
from typing import get_args
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from random_circuits import random_circuit

from flawlight import ImageDetector, InputError, VolumeDetector
from flawlight.circuits.ansatz import AnsatzName
from flawlight.learn import Method
from flawlight.nn import (
    CompoundLinear,
    OrthoConv2d,
    OrthoConv3d,
    OrthoLinear,
    VariationalCircuit,
    gpu_circuit,
    operators,
)
from flawlight.simulate import simulate_scan
from flawlight.stats.matching import score_defects

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

LAYERS = {
    "pyramid": (lambda: OrthoLinear(24, 10, "pyramid", bias=True), (7, 24)),
    "butterfly": (lambda: OrthoLinear(512, 512), (300, 512)),
    "conv2d": (lambda: OrthoConv2d(2, 6, 3), (2, 2, 9, 9)),
    "conv3d": (lambda: OrthoConv3d(1, 8, 2, stride=2), (2, 1, 8, 8, 8)),
    "compound": (lambda: CompoundLinear(6, 2), (5, 15)),
    "small circuit": (lambda: VariationalCircuit(4, 3), (5, 4)),
    "large circuit": (lambda: VariationalCircuit(14, 2), (9, 14)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_has_the_values_and_gradients_that_it_has_on_the_cpu(name):
    build, shape = LAYERS[name]
    layer, x = build().double(), torch.randn(shape, dtype=torch.float64)

    def figures(layer, x):
        y = layer(x.requires_grad_())
        first = torch.autograd.grad(y.sin().sum(), [x, layer.angles], create_graph=True)
        return y, *first, *torch.autograd.grad(first[1].square().sum(), layer.angles)

    on_gpu = figures(copy.deepcopy(layer).cuda(), x.cuda())
    assert all(one.is_cuda for one in on_gpu)
    torch.testing.assert_close(on_gpu, figures(layer, x), check_device=False)


@pytest.fixture
def fused(monkeypatch):
    """Gives even the smallest batch to the GPU's kernel, and checks afterwards that the kernel ran."""
    if not gpu_circuit.can_run():
        pytest.skip("needs Triton")
    monkeypatch.setattr(operators, "_WORTH_A_GPU", 0)
    monkeypatch.setattr(gpu_circuit, "expectations", spy := Mock(wraps=gpu_circuit.expectations))
    yield
    assert spy.called


def assert_as_on_the_cpu(layer, batch, tolerance=1e-10, wrapped=lambda layer: layer):
    """Compare the values, and the gradients for the inputs and the angles, with the CPU's in 64 bits."""
    layer.angles.data.normal_()
    x = torch.randn(batch, layer.in_features, dtype=layer.angles.dtype)
    weights = torch.randn(batch, layer.out_features) / max(batch, 1) ** 0.5

    def figures(call, layer):
        inputs = x.to(layer.angles, copy=True).requires_grad_()
        y = call(inputs)
        return y, *torch.autograd.grad(y, [inputs, layer.angles], weights.to(y), materialize_grads=True)

    on_gpu, on_cpu = copy.deepcopy(layer).cuda(), copy.deepcopy(layer).double()
    found = figures(wrapped(on_gpu), on_gpu)
    assert all(one.is_cuda and one.dtype == x.dtype for one in found)
    torch.testing.assert_close(
        found, figures(on_cpu, on_cpu), rtol=0, atol=tolerance, check_device=False, check_dtype=False
    )


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.float64, 1e-10)])
@pytest.mark.parametrize("seed", range(48))
def test_a_random_circuit_has_the_values_and_gradients_of_the_cpu(fused, seed, dtype, tolerance):
    qubits = 1 + seed % 16
    encoding, gates, observables = random_circuit(seed, qubits)
    layer = VariationalCircuit(qubits, 1 + seed % 3, gates, encoding=encoding, observables=observables)
    assert_as_on_the_cpu(layer.to(dtype), (1, 7, 32, 130, 3)[seed % 5], tolerance)


@pytest.mark.parametrize("qubits", [1, 2, 5, 6, 11, 16])
@pytest.mark.parametrize("name", get_args(AnsatzName))
def test_the_papers_circuits_have_the_values_and_gradients_of_the_cpu(fused, name, qubits):
    assert_as_on_the_cpu(VariationalCircuit(qubits, 3, name).double(), 5)
    assert_as_on_the_cpu(VariationalCircuit(qubits, 3, name), 33, 1e-5)


@pytest.mark.parametrize("batch", [0, 1, 300])
@pytest.mark.parametrize("depth", [0, 2])
def test_the_kernel_takes_any_batch_and_depth_and_many_observables(fused, batch, depth):
    observables = ["".join(letters) for letters in itertools.product("IXYZ", repeat=3)]
    layer = VariationalCircuit(3, depth, [("crx", 0, 2), ("ry", 1)], encoding="rx", observables=observables)
    assert_as_on_the_cpu(layer.double(), batch)


def test_a_circuit_can_be_compiled():
    assert_as_on_the_cpu(VariationalCircuit(6, 2), 5, 1e-5, partial(torch.compile, fullgraph=True))


def test_a_second_backward_pass_gives_the_same_gradient(fused):
    layer = VariationalCircuit(6, 2).cuda()
    loss = layer(torch.randn(1, 6, device="cuda")).square().sum()
    torch.testing.assert_close(*(torch.autograd.grad(loss, layer.angles, retain_graph=True) for _ in "ab"))


def test_a_circuit_runs_without_triton(monkeypatch):
    monkeypatch.setattr(operators, "_HAS_TRITON", False)
    monkeypatch.setattr(gpu_circuit, "expectations", None)
    assert_as_on_the_cpu(VariationalCircuit(14, 2).double(), 70)


def test_states_that_outgrow_the_gpu_are_refused():
    with pytest.raises(InputError, match="30 qubits need"):
        VariationalCircuit(30, 1).cuda()(torch.zeros(256, 30, device="cuda"))


@pytest.mark.parametrize("least", [0, operators._WORTH_A_GPU])
def test_per_sample_gradients_are_those_of_the_cpu(monkeypatch, least):
    monkeypatch.setattr(operators, "_WORTH_A_GPU", least)
    layer, x = VariationalCircuit(3, 2).double(), torch.randn(6, 3, dtype=torch.float64)

    def per_sample(layer, x):
        def loss(angles, row):
            return torch.func.functional_call(layer, {"angles": angles}, row).sum()

        return torch.func.vmap(torch.func.grad(loss), (None, 0))(layer.angles, x)

    on_gpu = per_sample(copy.deepcopy(layer).cuda(), x.cuda())
    torch.testing.assert_close(on_gpu, per_sample(layer, x), check_device=False)


def test_a_model_makes_the_same_calls_as_on_the_cpu(detector):
    scan = simulate_scan(seed=3).scan
    on_gpu, on_cpu = (detector.inspect(scan, device=device) for device in ("cuda", "cpu"))
    assert len(on_gpu.defects) == len(on_cpu.defects) > 10
    # A GPU's convolutions keep 10 bits of each factor, so a voxel at an outline can fall on either side.
    assert np.count_nonzero((on_gpu.labels > 0) != (on_cpu.labels > 0)) < 0.01 * np.count_nonzero(
        on_cpu.labels
    )


def test_a_model_that_learnt_on_the_gpu_finds_defects_on_the_cpu(tmp_path):
    VolumeDetector(steps=400).fit(simulate_scan(seed=0, defects=0).scan, device="cuda").save(
        tmp_path / "model"
    )
    part = simulate_scan(seed=1)
    result = VolumeDetector.load(tmp_path / "model").inspect(part.scan)
    assert (
        score_defects(result.labels > 0, part.mask).f1 > 0.85
    )  # a network that learnt nothing has under 0.5


@pytest.mark.parametrize("method", get_args(Method))
def test_every_method_learns_on_the_gpu(method):
    scan = np.random.default_rng(0).normal(100, 2, (40, 40, 40))
    scan[18:23, 8:13, 28:33] -= 50
    assert VolumeDetector(method=method, steps=60).inspect(scan, device="cuda").labels[20, 10, 30]


def test_photographs_score_as_on_the_cpu(tmp_path):
    import transformers

    config = transformers.Dinov2Config(hidden_size=32, num_hidden_layers=4, num_attention_heads=2)
    transformers.Dinov2Model(config).save_pretrained(tmp_path)
    images = np.random.default_rng(0).integers(100, 150, (14, 56, 56), np.uint8)
    images[-1, 20:30, 20:30] = 0
    on_gpu, on_cpu = (
        ImageDetector(backbone=tmp_path, size=84).fit(images[:10], device=device).score(images[10:]).scores
        for device in ("cuda", "cpu")
    )
    assert on_gpu.argmax() == 3
    assert on_gpu == pytest.approx(on_cpu, abs=0.05 * np.ptp(on_cpu))
