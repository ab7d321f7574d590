"""The quick arithmetic for photographs, against plain versions of it, and across processors."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from test_images import cloth

from flawlight import ImageDetector, InputError
from flawlight.images.backbone import Backbone
from flawlight.images.bank import Bank
from flawlight.images.products import attention, quickest_type

DATA = Path(__file__).parents[1] / "data"
needs_bfloat16 = pytest.mark.skipif(quickest_type("cpu") != torch.bfloat16, reason="no bfloat16 here")


@pytest.mark.parametrize(("kind", "gated"), [("Dinov2", False), ("Dinov2WithRegisters", True)])
def test_the_transformer_equals_that_of_the_transformers_library(tmp_path, kind, gated):
    import transformers

    sizes = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 70}
    config = getattr(transformers, f"{kind}Config")(**sizes, patch_size=14, use_swiglu_ffn=gated)
    oracle, image = getattr(transformers, f"{kind}Model")(config).eval(), torch.randn(1, 3, 42, 56)
    for parameter in oracle.requires_grad_(False).parameters():
        parameter.normal_(0, 0.3)
    oracle.save_pretrained(tmp_path)
    network = Backbone(str(tmp_path), 56).network
    last = network.normalised(list(network.states(image[0], torch.float32))[-1])
    torch.testing.assert_close(last, oracle(image).last_hidden_state[0], atol=1e-4, rtol=1e-4)


def test_another_kind_of_backbone_and_an_absent_device_are_refused(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "vit"}')
    with pytest.raises(InputError, match="is not a DINOv2"):
        Backbone(str(tmp_path), 56)
    with pytest.raises(InputError, match="device 'abacus' cannot be used"):
        ImageDetector.load(DATA / "images-2-edges.safetensors", device="abacus")


@needs_bfloat16
@pytest.mark.parametrize("scale", [0.01, 1, 20])  # the last gives logits that are too large for the sigmoid
def test_attention_in_bfloat16_is_a_softmax(scale):
    queries, keys, values = (
        (scale * torch.randn(30, 8)).bfloat16(),
        torch.randn(50, 8),
        torch.randn(8, 50).bfloat16(),
    )
    keys = (keys - keys.mean(dim=0)).bfloat16()
    plain = (queries.float() @ keys.float().T).softmax(dim=1) @ values.float().T
    assert (attention(queries, keys, values) - plain).norm() < 0.05 * plain.norm()


@given(st.integers(4, 700), st.integers(0, 1000))
def test_the_search_finds_what_sorting_every_distance_finds(size, seed):
    torch.manual_seed(seed)
    bank, queries = Bank(torch.randn(size, 6) + 3, torch.arange(size) % 4), torch.randn(9, 6)
    usable = torch.tensor([True, False, True, True])
    vectors = bank.vectors[usable[bank.owners]]
    nearest = torch.cdist(queries, vectors).argsort(dim=1)[:, : min(max(size // 16, 1), 8)]
    plain = (queries - vectors[nearest].mean(dim=1)).norm(dim=1)
    torch.testing.assert_close(bank.distances(queries, usable), plain)
    torch.testing.assert_close(bank.distances_within(queries, usable[None], torch.float32)[0], plain)


def test_a_screened_search_is_exact_for_the_furthest_and_unbiased_for_the_rest():
    bank, queries = Bank(torch.randn(5000, 16), torch.arange(5000) // 100), torch.randn(600, 16)
    queries[:10] *= 3
    screened, exact = bank.screened_distances(queries, None, torch.float32), bank.distances(queries)
    torch.testing.assert_close(screened.topk(10).values, exact.topk(10).values)
    assert screened.mean().item() == pytest.approx(exact.mean().item(), rel=0.06)


@needs_bfloat16
def test_a_threshold_between_two_processors_scores_gives_one_decision(monkeypatch):
    model = ImageDetector(size=56).fit([cloth(seed) for seed in range(8)]).model
    image = torch.tensor(cloth(50, spot=True) / 255).float()[None, None]
    rounded = model.detector.read(image, threshold=-100).score
    with monkeypatch.context() as patch:
        patch.setattr("flawlight.images.nearest.quickest_type", lambda _: torch.float32)
        exact = model.detector.read(image, threshold=-100).score
    assert rounded != exact
    assert model.detector.read(image, threshold=(rounded + exact) / 2).score == exact
    assert replace(model.detector, quick=False).read(image, threshold=-100).score == exact


def test_a_default_model_from_release_0_2_gives_the_scores_that_it_gave(tmp_path):
    images = [cloth(50, spot=True), cloth(51), cloth(52)]
    result = ImageDetector.load(DATA / "images-2-nearest.safetensors").score(images)
    stored = pl.read_csv(DATA / "images-2-nearest.csv")
    assert result.table["is_anomaly"].to_list() == stored["is_anomaly"].to_list()
    for column in ("score", "uncertainty"):
        np.testing.assert_allclose(result.table[column], stored[column], atol=2e-3)
    assert "most similar sound image" not in result.save(tmp_path).read_text()
