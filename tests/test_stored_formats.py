"""A model of every released format must keep giving the table that it gave."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from phantoms import ball, rough_cylinder, scanned
from test_images import shapes

from flawlight import ImageDetector, VolumeDetector

DATA = Path(__file__).parent / "data"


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
