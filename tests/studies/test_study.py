from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import stats

from flawlight import InputError
from flawlight.simulate import simulate_scan
from flawlight.simulate.dataset import write_dataset
from flawlight.studies import autoencoders
from flawlight.studies.autoencoder_page import claims
from flawlight.studies.claims import Claim
from flawlight.studies.measures import interior_blocks, measure
from flawlight.studies.splits import folder_split, labelled_files


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    write_dataset((simulate_scan(size=48, defects=5, seed=seed) for seed in range(4)), folder, force=False)
    return folder


def test_a_quick_study_on_a_users_folder_resumes_and_covers_everything(run, data, tmp_path):
    def interrupt(stage, done, total):
        if (stage, done) == ("Models", 3):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        autoencoders.run_study(Path("out"), data=data, seeds=1, quick=True, progress=interrupt)
    finished = {path: path.stat().st_mtime_ns for path in Path("out").rglob("*.npz")}
    assert len(finished) == 3
    assert not Path("out/results.csv").exists()

    assert run("study", "autoencoders", "--quick", "--data", data, "--out", "out")[0] == 0
    assert all(path.stat().st_mtime_ns == time for path, time in finished.items())
    table = pl.read_csv("out/results.csv")
    assert ",".join(table.columns).startswith(
        "model,method,score,seed,precision,recall,f1,ece,ece_raw,sda,luda"
    )
    assert table.select("model", "method", "score", "calibration").n_unique() == len(table)
    assert table["score"].value_counts().sort("score").rows() == [
        ("error", 24),
        ("peak", 28),
        ("residual error", 8),
    ]
    assert table["ece"].is_between(0, 1).all()
    ours, theirs = (np.load(next(Path("out").rglob(f"{name}-*.npz"))) for name in ("default", "contrast"))
    assert not np.array_equal(ours["test/peak"], theirs["test/peak"])
    counts = dict(table.select("model", "parameters").iter_rows())
    assert counts["FNN"] - counts["QFNN"] == 2 * (128 * 64 - 448)
    assert "quick run" in Path("out/report.html").read_text(encoding="utf-8")
    assert len(list(Path("out").glob("*.png"))) == 4
    assert "--force" in run("study", "autoencoders", "--quick", "--data", data, "--out", "out")[2]


def test_each_scan_is_in_exactly_one_group(data):
    split = folder_split(labelled_files(data), seed=1)
    names = [one.volume.name for group in (split.training, split.calibration, split.test) for one in group]
    assert sorted(names) == sorted(map(str, (data / "scans").iterdir()))
    with pytest.raises(InputError, match="needs a folder scans"):
        labelled_files(data / "scans")


def test_the_test_labels_change_neither_probabilities_nor_threshold():
    rng = np.random.default_rng(0)
    run = {name: np.array(0) for name in ("parameters", "pruned_share", "training_seconds")}
    for group in ("training", "calibration", "test"):
        sizes = rng.integers(0, 2, 300)
        run |= {f"{group}/sizes": sizes, f"{group}/in_part": np.ones(300, bool)}
        run[f"{group}/peak"] = rng.normal(3 * sizes)
    names = {"model": "FNN", "method": "point", "seed": 0}
    first = measure(run, "peak", True, **names)
    second = measure(run | {"test/sizes": 1 - run["test/sizes"]}, "peak", True, **names)
    assert first.row["threshold"] == second.row["threshold"]
    np.testing.assert_array_equal(first.calibrated, second.calibrated)
    assert first.row["f1"] > 0.85 > 0.15 > second.row["f1"]


def test_interior_blocks_are_calibrated_and_scored_without_the_edges():
    rng = np.random.default_rng(0)
    run = {name: np.array(0) for name in ("parameters", "pruned_share", "training_seconds")}
    for group in ("training", "calibration", "test"):
        sizes, interior = rng.integers(0, 2, (2, 400))
        scores = rng.normal(3 * sizes + 50 * (1 - interior))
        run |= {f"{group}/sizes": sizes, f"{group}/in_part": sizes >= 0, f"{group}/interior": interior > 0}
        run |= {f"{group}/error": scores, f"{group}/input": rng.normal(size=400)}
    everywhere, inside = (
        measure(one, "error", True, model="FNN", method="point", seed=0).row
        for one in (run, interior_blocks(run))
    )
    assert everywhere["auroc"] < 0.8 < 0.95 < inside["auroc"] and inside["f1"] > 0.88
    assert inside["auroc_of_input"] == pytest.approx(0.5, abs=0.1)


def test_a_claim_is_settled_only_by_its_interval():
    f1 = {"FNN": 0.6, "QFNN": 0.5, "3D-CNN": 0.8, "3D-QCNN": 0.8}
    rows = [
        {"model": model, "method": method, "score": "peak", "seed": seed, "f1": f1[model]}
        | {"auroc": 0.9, "auroc_of_input": 0.899 + seed / 1000, "ece_raw": 0.2 - 0.1 * (method == "bayesian")}
        | {"ece": 0.2 + (method == "point") * (0.1 - 0.04 * seed)}
        for model in f1
        for method in ("point", "bayesian")
        for seed in range(3)
    ]
    outcomes = [claim["peak"].outcome for claim in claims(pl.DataFrame(rows)).values()]
    assert outcomes == ["held", "no difference that matters", "held", "not settled", "reversed", "held"]


def test_the_interval_is_students_and_one_seed_settles_nothing():
    rng = np.random.default_rng(0)
    gains = rng.normal(size=6)
    claim = Claim.of(gains, 0.1)
    assert (claim.low, claim.high) == pytest.approx(stats.ttest_1samp(gains, 0).confidence_interval())
    assert Claim.of(gains[:1] + 99, 0.1).outcome == "not settled"
    by_class = [Claim.of(rng.normal(np.arange(-4.5, 5), size=(3, 10)), 0.1) for _ in range(400)]
    assert np.mean([one.low < 0 < one.high for one in by_class]) == pytest.approx(0.95, abs=0.03)
