import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from test_images import shapes
from test_photos import write_idx

from flawlight import ImageDetector, InputError, VolumeDetector
from flawlight.simulate import simulate_scan


@pytest.fixture(scope="module")
def scan():
    return simulate_scan("block", size=48, defects=3, seed=5).scan


def test_every_layer_by_exact_tomography_changes_nothing(detector, scan):
    plain, mixed = detector.inspect(scan), detector.inspect(scan, backend="exact", circuits=500)
    account = mixed.summary["backend"]
    assert (account["circuits"], len(account["layers"]), account["changed"]) == (500, 6, 0)
    assert np.abs(mixed.probability - plain.probability).max() < 0.002
    assert plain.summary["backend"] is None


def test_shots_reach_the_result_and_the_summary_names_them(run, detector, scan):
    np.save("scan.npy", scan.data)
    detector.save("model")
    options = "--shots", 20, "--fraction", "50%", "--on-layer", "first"
    code, output, _ = run("inspect", "scan.npy", "--model", "model", "--out", "out", *options)
    account = json.loads(Path("out/summary.json").read_text())["backend"]
    assert (code, account["layers"], account["circuits"]) == (0, ["first"], account["of_circuits"] // 2)
    assert f"On shots: {account['circuits']:,} of" in output
    assert (
        np.abs(
            detector.inspect(scan, shots=20, on_layers=["first"]).probability
            - detector.inspect(scan).probability
        ).max()
        > 0.05
    )


@pytest.mark.parametrize("recipe", [{"detector": "contrast"}, {"layers": "plain"}, {"detector": "fnn"}])
def test_a_model_with_no_circuit_is_refused_before_it_learns(recipe, scan):
    with pytest.raises(InputError, match="no circuit layer"):
        VolumeDetector(**recipe).inspect(scan, shots=100, progress=lambda *_: pytest.fail("it started"))


def test_images_nearest_the_threshold_run_there():
    detector = ImageDetector(qubits=3, shots=200, pretraining=1, epochs=2, draws=2).fit(shapes(16, 0))
    images = np.concatenate([shapes(6, 1), shapes(6, 2, ring=True)])
    exact, mixed = detector.score(images), detector.score(images, backend="shots", fraction=0.25)
    nearest = np.abs(exact.scores - exact.summary["threshold"]).argsort()[:3]
    assert set(np.flatnonzero(mixed.scores != exact.scores)) == set(nearest)
    assert mixed.scores == pytest.approx(exact.scores, abs=0.05)
    assert (mixed.summary["backend"]["circuits"], mixed.summary["backend"]["of_circuits"]) == (6, 24)
    assert exact.scores[6:].mean() > exact.scores[:6].mean()
    with pytest.raises(InputError, match="no circuit layer"):
        ImageDetector(detector="edges").fit(images).score(images, shots=10)


@pytest.mark.parametrize("placement", ["last", "features"])
@pytest.mark.parametrize("head", ["circuit", "orthogonal"])
def test_shots_leave_scores_unbiased_and_the_rate_unstated(head, placement):
    recipe = {"head": head, "placement": placement, "qubits": 4, "method": "point"}
    detector = ImageDetector(**recipe, pretraining=0, epochs=1).fit(shapes(16, 0))
    images = shapes(1, 1).repeat(400, axis=0)
    exact, noisy = detector.score(images[0]), detector.score(images, shots=100)
    assert noisy.scores.mean() == pytest.approx(exact.scores[0], abs=3.5 * noisy.scores.std() / 20)
    assert (exact.summary["false_alarm_rate"], noisy.summary["false_alarm_rate"]) == (1 / 9, None)


def test_a_back_end_runs_something_and_never_more_than_the_cap(run):
    detector = ImageDetector(qubits=2, pretraining=0, epochs=1, draws=2).fit(shapes(16, 0))
    images = shapes(8, 1)
    with pytest.raises(InputError, match=r"nothing would run on shots; give --fraction 12\.5%"):
        detector.score(images, shots=100, fraction=0.1)
    with pytest.raises(
        InputError, match="give --circuits 10 or more"
    ):  # 2 references and 2 calibrations a draw
        detector.score(images, backend="noisy", circuits=9)
    detector.save("model")
    np.save("images.npy", images)
    options = "--model", "model", "--out", "out", "--backend", "noisy", "--circuits", 13
    output = run("images", "score", "images.npy", *options)[1]
    assert ("for 2 images" in output, "rate is not known" in output, "%" in output) == (True, True, False)
    assert "<dd>Not known" in Path("out/report.html").read_text()


def test_the_device_studies(run):
    Path("shapes").mkdir()
    for name in ("train", "t10k"):
        write_idx(
            Path(f"shapes/{name}-images-idx3-ubyte"), np.concatenate([shapes(8, 0), shapes(8, 0, True)])
        )
        write_idx(Path(f"shapes/{name}-labels-idx1-ubyte"), np.uint8([0, 1]).repeat(8))
    tables = {}
    for name, *more in (("fidelity",), ("hardware-fraction",), ("noisy-svdd", "--data", "shapes")):
        assert run("study", name, "--quick", "--backend", "shots", "--out", name, *more)[0] == 0
        tables[name] = pl.read_csv(f"{name}/results.csv")
    assert tables["fidelity"]["fidelity"].min() > 0.99 > tables["fidelity"]["noise_floor"].max()
    assert "there was no call to change" in Path("hardware-fraction/report.html").read_text()
    errors = tables["hardware-fraction"]["mse_layer"].to_numpy()
    assert errors[0] == 0
    assert (np.diff(errors) > 0).all()
    assert tables["noisy-svdd"]["auc_backend"][0] == pytest.approx(
        tables["noisy-svdd"]["auc_exact"][0], abs=15
    )
