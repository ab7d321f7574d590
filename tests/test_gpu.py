"""Everything that takes a GPU, against the same on the CPU. Without a GPU these are skipped."""

import copy
from typing import get_args

import numpy as np
import pytest
import torch

from flawlight import ImageDetector, VolumeDetector
from flawlight.learn import Method
from flawlight.nn import CompoundLinear, OrthoConv2d, OrthoConv3d, OrthoLinear, VariationalCircuit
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


def test_per_sample_gradients_are_those_of_the_cpu():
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
