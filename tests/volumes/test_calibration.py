"""Recipes, calibration with and without labels, and scans unlike the reference scans."""

import itertools
import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from phantoms import ball, scanned
from polars.testing import assert_frame_equal

from flawlight import InputError, Volume, VolumeDetector
from flawlight.arrays.blocks import block_counts
from flawlight.io.scans.tiff import write_tiff
from flawlight.nn import OrthoConv3d, OrthoLinear
from flawlight.nn.autoencoders import convolutional, feed_forward
from flawlight.nn.layers import Layers
from flawlight.simulate import Scanner, simulate_scan
from flawlight.stats.metrics import block_metrics
from flawlight.volumes.propose.block_map import BlockMap


@pytest.mark.parametrize(
    "recipe",
    [
        {"detector": "fnn", "method": "dropout", "score": "error"},
        {"detector": "QFNN", "method": "point", "variational": True},
        {"detector": "3d-cnn", "method": "ensemble"},
        {"detector": "3d-qcnn", "method": "bayesian", "variational": True, "score": "error"},
        {"detector": "3d-qcnn", "method": "laplace", "layers": "pyramid"},
        {"method": "dropout", "layers": "plain"},
        {"method": "langevin", "layers": "butterfly"},
    ],
    ids=str,
)
def test_any_recipe_survives_its_file_and_any_tile_size(recipe, tmp_path):
    scan = simulate_scan("block", size=40, defects=3).scan
    detector = VolumeDetector(steps=12, draws=2, **recipe).fit(scan)
    detector.save(tmp_path / "model")
    loaded = VolumeDetector.load(tmp_path / "model")
    assert all(
        str(getattr(loaded.recipe, name)).lower() == str(value).lower() for name, value in recipe.items()
    )
    first, second = detector.inspect(scan), loaded.inspect(scan, tile=20)
    assert_frame_equal(first.defects, second.defects)
    np.testing.assert_allclose(first.found.block_scores, second.found.block_scores, atol=1e-3)
    assert first.block_probability.shape == (3, 3, 3)
    assert np.ptp(first.found.block_scores) > 0


@pytest.mark.parametrize(
    "recipe",
    [{"score": "error"}, {"variational": True}, {"detector": "fnn", "layers": "x"}, {"method": "guess"}],
)
def test_choices_that_do_not_fit_are_refused(recipe):
    with pytest.raises(InputError, match=list(recipe)[-1]):
        VolumeDetector(**recipe)


def test_the_autoencoders_have_the_papers_shapes():
    layers = Layers("butterfly", torch.Generator())
    dense, conv = feed_forward(layers), convolutional(layers)
    assert [tuple(m.weight.shape) for m in dense.modules() if isinstance(m, OrthoLinear)] == [
        (64, 128),
        (128, 64),
    ]
    first = next(module for module in conv.modules() if isinstance(module, OrthoConv3d))
    assert (first.kernel_size, first.circuit.wires, first.layout) == ((2, 2, 2), 8, "butterfly")
    for network in (dense, conv):
        assert network(torch.ones(2, 1, 16, 16, 16)).mean.shape == (2, 1, 16, 16, 16)


def test_a_variational_latent_is_drawn_only_from_the_generator_given():
    network, x = (
        convolutional(Layers("plain", torch.Generator()), variational=True),
        torch.randn(2, 1, 16, 16, 16),
    )
    assert torch.equal(network(x).mean, network(x).mean)
    assert not torch.equal(network(x).mean, network(x, torch.Generator()).mean)
    assert (network(x).latent_kl > 0).all()


def test_the_peak_score_of_a_quantum_autoencoder_finds_defects():
    sound = [simulate_scan(size=64, defects=0, seed=seed).scan for seed in range(4)]
    labelled = [simulate_scan(size=64, defects=10, seed=seed) for seed in range(10, 14)]
    detector = VolumeDetector(detector="3d-qcnn", steps=300, draws=2)
    detector.fit(sound + [part.scan for part in labelled], [None] * 4 + [part.mask for part in labelled])
    parts = [simulate_scan(size=64, defects=10, seed=seed) for seed in range(20, 28)]
    probability = np.concatenate([detector.inspect(part.scan).block_probability for part in parts])
    metrics = block_metrics(probability, np.concatenate([block_counts(part.mask) for part in parts]))
    assert metrics["auroc"] > 0.8
    assert metrics["ece"] < 0.07


def test_fit_takes_masks_by_folder_or_in_order(run):
    run("simulate", "--out", "data", "--count", 2, "--size", 64, "--defects", 12)
    scans, masks = (sorted(Path("data", name).iterdir()) for name in ("scans", "masks"))
    fit = ("fit", *scans, "--detector", "contrast", "--out")
    assert "calibrated on the labels of 2" in run(*fit, "a", "--truth", "data/masks")[1]
    assert run(*fit, "b", "--truth", masks[0], "--truth", masks[1])[0] == 0
    assert Path("a").read_bytes() == Path("b").read_bytes()
    assert "cannot match 1 --truth to 2 scans" in run(*fit, "c", "--truth", masks[0])[2]
    np.save("none.npy", np.zeros((64, 64, 64), bool))
    assert "only 0 held-out blocks" in run(*fit, "c", "--truth", "none.npy", "--truth", "none.npy")[2]

    run("inspect", scans[0], "--model", "a", "--out", "out")
    assert json.loads(Path("out/summary.json").read_text())["calibration"]["source"] == "labels"
    blocks = json.loads(run("evaluate", "out", "--truth", masks[0], "--json")[1])["blocks"]
    truth = simulate_scan(size=64, defects=12).mask.reshape(4, 16, 4, 16, 4, 16).any(axis=(1, 3, 5))
    probability = np.load("out/block_probability.npy")
    assert blocks["recall"] == pytest.approx((probability[truth] >= 0.5).mean())
    assert blocks["brier"] == pytest.approx(((probability - truth) ** 2).mean(), rel=1e-4)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({}, None),
        ({"scanner": Scanner(photons=3000)}, "contrast-to-noise"),
        ({"scanner": Scanner(blur=1.8), "voxel_size": 0.05}, "voxel size is 0.05 mm.*blur"),
    ],
)
def test_an_unlike_scan_is_flagged_everywhere(detector, run, changes, cause):
    scan = simulate_scan(defects=0, seed=50, **changes).scan
    write_tiff(Path("scan.tif"), scan.data, scan.spacing)
    detector.save("model")
    output = run("inspect", "scan.tif", "--model", "model", "--out", "out")[1]
    summary = json.loads(Path("out/summary.json").read_text())
    assert summary["unlike_training"] == bool(cause)
    assert summary["defects"] <= 1
    for text in (output, " ".join(summary["warnings"]), Path("out/report.html").read_text(encoding="utf-8")):
        assert ("unlike the reference scans" in text) == bool(cause)
        assert re.search(cause or "", text, re.DOTALL)


def test_another_grey_scale_is_not_unlike(detector):
    scan = simulate_scan(defects=0, seed=50).scan
    assert not detector.inspect(Volume(scan.data / 9 - 100)).warnings


def test_calls_from_the_grey_values_count_as_false_calls_too():
    bar = np.pad(np.ones((48, 40, 64), bool), [(0, 0), (12, 12), (0, 0)])
    places = itertools.product((8, 24, 40), (24, 40), (8, 24, 40, 56))
    sound, porous = scanned(bar), scanned(bar & ~np.any([ball(bar.shape, at, 3) for at in places], axis=0))
    # One step of training teaches the network nothing, so only the grey values can call these.
    detectors = [VolumeDetector(steps=1).fit(scan) for scan in (sound, porous)]
    defects = detectors[1].inspect(porous).defects
    assert (defects["source"].to_list(), defects["probability"].min() > 0.9) == (["void"] * 24, True)
    counts = [detector.model.false_calls.calls for detector in detectors]
    assert counts[0] == 0 < counts[1] <= 12  # a fifth of the material is held out


def test_a_score_that_tells_nothing_is_warned_of(recwarn):
    rng = np.random.default_rng(0)
    truth, noise = rng.random(2000) < 0.1, rng.normal(size=2000)
    BlockMap.fit(noise + 2 * truth, truth, "implants")
    assert not recwarn
    with pytest.warns(UserWarning, match="tells nothing"):
        BlockMap.fit(noise, truth, "implants")
