import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
import torch
from PIL import Image
from scipy import ndimage as ndi
from sklearn.metrics import roc_auc_score
from test_photos import write_idx

from flawlight import ImageDetector, InputError
from flawlight.nn.svdd import DeepSVDD, start


def cloth(seed, spot=False):
    """A weave with noise, and perhaps a dark spot near (row 20, column 60)."""
    rng, (y, x) = np.random.default_rng(seed), np.mgrid[:84, :84]
    image = (
        140 + 25 * np.sin(x * 0.9 + rng.uniform(0, 6)) + 20 * ndi.gaussian_filter(rng.normal(size=x.shape), 1)
    )
    return (image - 70 * spot * (np.hypot(y - 20, x - 60) < 5)).astype(np.uint8)


def shapes(count, seed, ring=False):
    """Upright bars, or rings."""
    rng, (y, x) = np.random.default_rng(seed), np.mgrid[-14:14, -14:14]
    shift, size = rng.normal(0, 0.7, (count, 1, 1)), rng.uniform(7, 10, (count, 1, 1))
    inside = abs(np.hypot(y, x - shift) - size) < 2 if ring else (abs(x - shift) < 3) & (abs(y) < size)
    return (200 * inside + rng.uniform(0, 20, inside.shape)).astype(np.uint8)


@pytest.fixture(scope="module")
def default():
    return ImageDetector(size=126).fit([cloth(seed) for seed in range(24)])


def test_the_default_finds_a_spot_and_an_image_of_the_wrong_kind(default):
    result = default.score([cloth(50, spot=True), shapes(1, 0)[0], *(cloth(seed) for seed in range(60, 140))])
    flags = result.table["is_anomaly"].to_list()
    assert flags[:2] == [True, True]
    assert sum(flags[2:]) <= 10  # a threshold from 24 images flags 4 % on average, and seldom over 12 %
    heat = result.heat_maps[0]
    assert heat.shape == (84, 84)
    assert np.unravel_index(heat.argmax(), heat.shape) == pytest.approx((20, 60), abs=8)
    assert result.regions.select("y", "x").row(0) == pytest.approx((20, 60), abs=8)
    assert (result.table["uncertainty"] > 0).all()


def test_company_order_and_file_type_do_not_change_a_score(default):
    images = [cloth(50, spot=True), cloth(51), cloth(52)[:60]]
    scores = default.score(images).scores
    assert default.score(images[::-1]).scores[::-1].tolist() == scores.tolist()
    same = [images[0], images[0].astype(np.uint16) * 257, images[0] / 255, np.dstack([images[0]] * 3)]
    assert default.score(same).scores == pytest.approx(scores[0], abs=1e-3)
    assert "floats from 0 to 1" in default.score(images[0].astype(float)).unreadable[0]


def test_scores_rise_with_the_defect_and_five_bordered_images_are_enough():
    images = np.zeros((9, 56, 56))
    images[:, 6:-6, 6:-6] = np.random.default_rng(0).normal(0, 1, (9, 44, 44))
    images[5:] = images[5]
    images[5:, 24:30, 24:30] += np.array([10, 20, 40, 1e6])[:, None, None]
    result = ImageDetector(size=84).fit(images[:5]).score(images[5:])
    assert np.isfinite(result.scores).all()
    assert (np.diff(result.scores) > 0).all()
    assert result.table["is_anomaly"].all()


def test_a_saved_model_gives_the_same_in_a_new_process(default, tmp_path):
    default.save(tmp_path / "model")
    np.save(tmp_path / "images.npy", [cloth(50, spot=True), cloth(51)])
    code = "import torch, flawlight; torch.manual_seed(9); d = flawlight.ImageDetector.load('model'); "
    subprocess.run(
        [sys.executable, "-c", code + "d.score('images.npy').save('out')"], cwd=tmp_path, check=True
    )
    here = default.score(tmp_path / "images.npy")
    assert pl.read_csv(tmp_path / "out" / "scores.csv").drop("path").equals(here.table.drop("path"))
    assert (
        json.loads((tmp_path / "out" / "summary.json").read_text())["threshold"] == here.summary["threshold"]
    )


def repeated(lengths, count=260):
    """Shots of the first items, with sensor noise alone between them, and all the other items."""
    rng = np.random.default_rng(3)
    items = ndi.gaussian_filter(rng.normal(size=(count, 28, 28)), (0, 1, 1))
    shots = items[: len(lengths)].repeat(lengths, axis=0)
    return shots + rng.normal(0, 0.005, shots.shape), items[len(lengths) :]


@pytest.mark.parametrize(
    ("lengths", "recipe", "rate"),
    [
        ([3] * 60, {"detector": "edges"}, 0.05),
        ([7] * 40, {"detector": "edges"}, 0.05),
        ([60, *range(2, 20)], {"detector": "edges"}, 0.05),
        ([40] * 9, {"detector": "edges"}, 0.1),
        ([8] * 40, {"head": "linear", "method": "point", "pretraining": 0}, 0.05),
    ],
)
def test_repeated_shots_of_an_item_count_once(lengths, recipe, rate):
    shots, new = repeated(lengths)
    with pytest.warns(UserWarning, match=f"shots of {len(lengths)} items"):
        result = ImageDetector(**recipe).fit(shots).score(new)
    assert result.summary["false_alarm_rate"] == rate
    assert result.table["is_anomaly"].mean() < 3 * rate


def test_a_few_large_groups_are_kinds_of_product():
    shots, new = repeated([20, 30], count=12)
    with pytest.warns(UserWarning, match="2 tight groups"):
        assert ImageDetector(detector="edges").fit(shots).score(new).table["is_anomaly"].all()
    with pytest.raises(InputError, match=r"needs 19.*shots of 9 items"):
        ImageDetector(detector="edges", false_alarms=0.05).fit(repeated([5] * 9)[0])


def test_a_failed_lamp_is_flagged_and_ordinary_light_is_not():
    def lit(seed, exposure):
        return (np.pad(cloth(seed), 4) * exposure).astype(np.uint8)

    detector = ImageDetector(size=56).fit([lit(seed, 0.6 + seed / 50) for seed in range(20)])
    result = detector.score([lit(30, exposure) for exposure in (1, 0.5, 1 / 8, 1 / 16, 0)])
    assert result.table["is_anomaly"].to_list() == [False, False, True, True, True]
    assert all(reading.whole for reading in result.readings[2:])


def test_a_circuit_too_wide_for_memory_is_refused_before_any_learning(monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=16e9))
    monkeypatch.setattr("flawlight.images.svdd.Pretraining", lambda *_: pytest.fail("it started"))
    with pytest.raises(InputError, match="30 qubits need"):
        ImageDetector(qubits=30).fit(shapes(16, 0))


@pytest.mark.parametrize(
    "recipe",
    [
        *(
            {"method": method}
            for method in ("point", "bayesian", "dropout", "ensemble", "langevin", "laplace")
        ),
        *({"head": head} for head in ("linear", "orthogonal", "none")),
        {"objective": "soft-boundary", "ansatz": "ladder", "depth": 2},
        {"placement": "features", "qubits": 4},
        {"detector": "pretrained-svdd", "size": 42},
    ],
    ids=str,
)
def test_deep_svdd_tells_rings_from_bars_and_reloads(recipe, tmp_path):
    detector = ImageDetector(**{"detector": "svdd", "pretraining": 1, "epochs": 4} | recipe).fit(
        shapes(32, 0)
    )
    images = np.concatenate([shapes(6, 1), shapes(6, 2, ring=True)])
    table = detector.score(images).table
    assert roc_auc_score(np.arange(12) >= 6, table["score"]) > 0.9
    assert (table["uncertainty"] > 0).all() == (recipe.get("method") != "point")
    detector.save(tmp_path / "model")
    assert ImageDetector.load(tmp_path / "model").score(images[:2]).table.equals(table[:2])


def test_the_objectives_are_the_papers():
    x, networks = torch.randn(200, 6), {}
    for outside in (None, 0.2):
        networks[outside] = start(
            DeepSVDD(torch.nn.Identity(), 6, torch.nn.Identity(), 3, outside), torch.Generator()
        )
    squared = (x @ networks[None].narrow.weight.T).square().sum(dim=1)
    assert networks[None](x).item() == pytest.approx(squared.mean().item(), abs=1e-5)
    best = min((radius + (squared - radius).clamp(min=0).sum() / (0.2 * 200)).item() for radius in squared)
    assert networks[0.2](x).item() == pytest.approx(best, abs=1e-4)


def test_collapse_stops_the_fit():
    with pytest.raises(InputError, match="collapsed"):  # every input of the circuit saturates
        ImageDetector(qubits=1, start_scale=1e4, pretraining=0, epochs=1).fit(shapes(8, 0))
    blanks = np.arange(8.0)[:, None, None] * np.ones((28, 28))
    with pytest.raises(InputError, match="collapsed"):
        ImageDetector(detector="svdd", pretraining=0, epochs=1).fit(blanks)


def test_from_folders_to_a_gallery(run):
    hostile = "=SUM(1)<b>"
    for folder, images in (
        ("sound", shapes(20, 0)),
        (hostile, [shapes(1, 1)[0], shapes(1, 1, ring=True)[0]]),
    ):
        Path(folder).mkdir()
        (Path(folder) / "broken<i>.png").write_text("not a picture")
        for index, image in enumerate(images):
            Image.fromarray(image).save(Path(folder) / f"{index}.png")
    code, _, errors = run(
        "images", "fit", "sound", "--out", "model", "--detector", "edges", "--false-alarms", "1%"
    )
    assert (code, "20 held-out sound images are too few" in errors) == (2, True)
    code, output, _ = run("images", "fit", "sound", "--out", "model", "--detector", "edges")
    assert (code, "left out sound/broken<i>.png" in output) == (0, True)
    (Path(hostile) / "IMG_001").touch()
    code, output, errors = run("images", "score", hostile, "--model", "model", "--out", "out")
    assert (code, "Flagged 1 of 3" in output, "broken<i>.png" in errors) == (2, True, True)
    assert "passed over 1 hidden or not named as images: IMG_001" in output
    table = pl.read_csv("out/scores.csv")
    assert table.columns == ["path", "score", "p_value", "uncertainty", "is_anomaly", "verdict", "reason"]
    assert table["is_anomaly"].to_list() == [False, True, True]
    assert all(path.startswith("./=") and Path(path).exists() for path in table["path"])
    page = Path("out/report.html").read_text()
    assert page.index("· 1.png") < page.index("· 0.png")
    assert "<i>" not in page
    assert hostile not in page
    assert "already holds" in run("images", "score", "sound", "--model", "model", "--out", "out")[2]
    np.save("scan.npy", np.zeros((20, 20, 20)))
    assert "images score" in run("inspect", "scan.npy", "--model", "model", "--out", "other")[2]


def test_heat_maps_share_one_scale_tied_to_the_threshold(default):
    from flawlight.lots.gallery import heat_colours

    result = default.score([cloth(50, spot=True), cloth(61)])
    flawed, sound = (heat_colours(heat - result.summary["threshold"])[..., 3] for heat in result.heat_maps)
    assert flawed.max() > heat_colours(np.array([-0.01]))[0, 3] > sound.max()
    assert heat_colours(np.array([100.0]))[0, 3] < 0.5  # the image outweighs the hottest colour


def test_the_study_runs_on_any_idx_data(run, monkeypatch):
    from flawlight.studies import svdd_runs

    train = svdd_runs.train_svdd
    monkeypatch.setattr(
        svdd_runs,
        "train_svdd",
        lambda x, recipe, seed: train(x[:8], recipe.model_copy(update={"epochs": 1, "pretraining": 0}), seed),
    )
    Path("shapes").mkdir()
    for name, seed in (("train", 0), ("t10k", 1)):
        write_idx(
            Path(f"shapes/{name}-images-idx3-ubyte"),
            np.concatenate([shapes(20, seed), shapes(20, seed, True)]),
        )
        write_idx(Path(f"shapes/{name}-labels-idx1-ubyte"), np.uint8([0, 1]).repeat(20))
    assert run("study", "deep-svdd", "--quick", "--data", "shapes", "--out", "out")[0] == 0
    table = pl.read_csv("out/results.csv")
    assert set(table["experiment"]) == {
        "table-1",
        "ansatz",
        "depth",
        "training_images",
        "epochs",
        "placement",
        "objective",
    }
    assert table.filter(network="nearest edges")["auc"].to_list() == [100, 100]
    assert "<b>not settled</b>" in Path("out/report.html").read_text()
    assert "chosen on test data" in Path("out/report.html").read_text()
