"""Flaws at the surface and in thin walls are learnt, and a wall is vouched for only if cracks show."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from phantoms import RULES, X, Y, Z, brick, centres, filled, gaps, lies_in, projected, sized, sphere

from flawlight import VolumeDetector
from flawlight.volumes.training.implants import along_wall

BASE = brick((8, 32), (12, 68), (12, 68))
BRACKET = np.max([BASE, brick((30, 72), (14, 66), (20.3, 25.3)), brick((30, 72), (14, 66), (50.6, 57.6))], 0)


def scan(density, seed=9):
    return sized(projected(density, seed))


@pytest.fixture(scope="module")
def fitted():
    return VolumeDetector(steps=700).fit([scan(BRACKET, seed) for seed in (1, 2)], any_shape=True)


def test_a_sound_part_with_thin_walls_is_accepted(fitted):
    result = fitted.inspect(scan(BRACKET), rules=RULES)
    assert (result.verdict, len(result.defects), gaps(result, "thin wall")) == ("accept", 0, [])


@pytest.mark.parametrize(
    ("flaw", "place"),
    [
        (filled(np.abs(Z - 52 - np.sin(Y / 3)) - 0.6) * brick((0, 80), (0, 42), (15, 30)), (52, 28, 23)),
        (filled(np.abs(X - 38.3) - 0.5) * sphere(20, 68, 38, 11), (20, 63, 38)),
        (sphere(55, 40, 54, 2), (55, 40, 54)),
    ],
    ids=["split wall", "surface crack", "pore in a wall"],
)
def test_a_flaw_in_a_wall_or_at_the_surface_is_called_at_its_place(fitted, flaw, place):
    result = fitted.inspect(scan(BRACKET * (1 - flaw)), rules=RULES | {"max_count": 0})
    assert result.verdict != "accept"
    np.testing.assert_allclose(centres(result)[0] / 0.02, place, atol=3)


def test_walls_stay_a_gap_for_a_model_that_missed_the_trial_cracks(fitted):
    dull = VolumeDetector()
    dull.model = replace(fitted.model, sigmas=(fitted.model.sigmas[0], 99.0))
    result = dull.inspect(scan(BRACKET), rules=RULES)
    assert result.verdict == "review"
    assert any(lies_in((60, 40, 23), gap) for gap in gaps(result, "thin wall"))


def test_a_wall_that_is_all_blur_stays_a_gap(fitted):
    result = fitted.inspect(scan(np.maximum(BRACKET, brick((30, 72), (14, 66), (37.5, 39.5)))), rules=RULES)
    assert result.verdict != "accept"
    (gap,) = gaps(result, "thin wall")
    assert gap["x"] / 0.02 == pytest.approx(38.5, abs=2)  # the sensitivity has cells of 4 voxels


@given(st.tuples(*[st.floats(-1, 1)] * 3).filter(lambda way: np.linalg.norm(way) > 0.3))
def test_a_crack_across_a_strut_is_square_to_it(way):
    way, offsets = np.divide(way, np.linalg.norm(way)), np.moveaxis(np.indices((25,) * 3), 0, -1) - 12
    strut = np.linalg.norm(np.cross(offsets, way), axis=-1) < 2.5
    normal = along_wall(strut, np.full(3, 12))
    assert abs(normal @ way) > np.cos(np.radians(12))  # a thin strut's voxels show its way no better
