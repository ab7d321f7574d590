"""A model of every released format must keep giving the table that it gave."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from phantoms import ball, rough_cylinder, scanned

from flawlight import VolumeDetector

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
