"""A model of every released format must keep giving the table that it gave."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from phantoms import ball, rough_cylinder, scanned
from polars.testing import assert_frame_equal
from test_images import shapes

from flawlight import ImageDetector, VolumeDetector
from flawlight.io import Volume

DATA = Path(__file__).parents[1] / "data"


def flawed_cylinder():
    part = rough_cylinder()
    pores = ball(part.shape, (20, 30, 50), 4) | ball(part.shape, (40, 55, 45), 2)
    return scanned(part & ~pores) + 2e4 * ball(part.shape, (50, 20, 40), 1)


@pytest.mark.parametrize("version", [1])
def test_a_stored_model_gives_its_table(version):
    table = VolumeDetector.load(DATA / f"model-{version}.safetensors").inspect(flawed_cylinder()).defects
    stored = pl.read_csv(DATA / f"model-{version}.csv")
    assert table["kind"].to_list() == stored["kind"].to_list() == ["pore", "pore", "inclusion"]
    np.testing.assert_allclose(table.select("x", "y", "z"), stored.select("x", "y", "z"), atol=0.3)
    np.testing.assert_allclose(table["probability"], stored["probability"], atol=0.02)


def test_format_2_keeps_a_scan_model_whole_and_an_image_models_scores():
    detector = VolumeDetector.load(DATA / "model-2.safetensors")
    assert detector.model.checksum in (DATA / "model-2.safetensors").read_text("latin-1")
    assert detector.model.false_calls.target == 0.1
    assert detector.inspect(flawed_cylinder()).defects["kind"].to_list() == ["pore", "pore", "inclusion"]
    stored = pl.read_csv(DATA / "images-2.csv")
    for name in ("edges", "svdd"):
        scores = ImageDetector.load(DATA / f"images-2-{name}.safetensors").score(shapes(3, 9)).scores
        np.testing.assert_allclose(scores, stored[name], rtol=1e-3, atol=1e-4)


def test_a_default_network_model_of_format_2_gives_the_table_and_verdict_that_it_gave(tmp_path):
    detector, folder = VolumeDetector.load(DATA / "model-2-network.safetensors"), DATA / "inspection-2"
    scan, rules = Volume(flawed_cylinder(), (0.02,) * 3), {"max_diameter": "0.12 mm"}
    result, stored = detector.inspect(scan, rules=rules), json.loads((folder / "summary.json").read_text())
    assert (result.verdict, result.summary["model"]) == (stored["verdict"], stored["model"])
    table, columns = pl.read_csv(folder / "defects.csv"), ["id", "kind", "x", "y", "z"]
    assert_frame_equal(result.defects[columns], table[columns], rel_tol=0.03)
    # An older model is calibrated anew, and a speck of 7 voxels is now sized by the ball that fits it.
    columns = ["equivalent_diameter", "volume", "probability"]
    assert_frame_equal(result.defects[:2, columns], table[:2, columns], rel_tol=0.03)
    assert result.defects["equivalent_diameter"][2] == pytest.approx(
        table["equivalent_diameter"][2], abs=0.01
    )
    # The stored diameters reach to the voxels' corners. The pores were drawn 8 and 4 voxels wide.
    assert (result.defects["diameter"][:2] / 0.02).to_list() == pytest.approx([8, 4], abs=0.4)
    detector.save(tmp_path / "again")  # in the newest format, and so with another checksum
    assert_frame_equal(
        VolumeDetector.load(tmp_path / "again").inspect(scan, rules=rules).defects, result.defects
    )


def test_a_result_of_format_2_is_evaluated_and_replaced(run):
    shutil.copytree(DATA / "inspection-2", "result")
    np.save("scan.npy", flawed_cylinder())
    np.save("truth.npy", ball((64, 80, 80), (20, 30, 50), 4) | ball((64, 80, 80), (10, 50, 50), 2))
    scores = json.loads(run("evaluate", "result", "--truth", "truth.npy", "--json")[1])["defects"]
    assert (scores["wanted"], scores["found"], scores["false"]) == (2, 1, 2)
    assert run("inspect", "scan.npy", "--detector", "contrast", "--out", "result", "--force")[0] == 0


def test_an_older_model_of_one_reference_no_longer_excuses_its_cavity():
    scans = [
        scanned(rough_cylinder(seed=seed) & ~ball((64, 80, 80), (30, 40, 55), 6), seed=seed)
        for seed in (1, 2)
    ]
    detector = VolumeDetector(detector="contrast").fit(scans, any_shape=True)
    assert detector.inspect(scans[0]).defects.is_empty()
    references = detector.model.references
    single = references.model_copy(update={"names": references.names[:1], "traits": references.traits[:1]})
    detector.model = replace(detector.model, references=single)
    assert len(detector.inspect(scans[0]).defects) == 1
