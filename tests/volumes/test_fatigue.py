"""Murakami's figures against values worked out by hand, and the fit of extreme values against known ones."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from phantoms import filled, scanned
from scipy.spatial.transform import Rotation

from flawlight import Volume, VolumeDetector
from flawlight.errors import InputError
from flawlight.volumes.verdicts.fatigue import extreme_value, least_breach, with_fatigue
from flawlight.volumes.verdicts.rules import as_rules

STEEL = {"hardness": "350 HV", "stress_range": "300 MPa", "min_fatigue_limit": "250 MPa"}


def figures(sqrt_area, depth, **rules):
    row = {"sqrt_area": sqrt_area, "surface_distance": depth, "stress": 300.0, "is_open": depth == 0}
    return with_fatigue(pl.DataFrame(row), as_rules(STEEL | rules)).row(0, named=True)


def with_a_pore(seed):
    """A block with a ball of 0.6 mm inside it, in voxels of 50 µm."""
    turn = Rotation.random(rng=np.random.default_rng(seed)).as_matrix()
    p = np.einsum("ba,bzyx->azyx", turn, np.indices((64,) * 3) - 31.6)
    distance = np.maximum(np.abs(p).max(axis=0) - 17, 6 - np.linalg.norm(p, axis=0))
    return Volume(scanned(filled(distance), noise=0.02, seed=seed), (0.05,) * 3)


@pytest.fixture(scope="module")
def result():
    return VolumeDetector(detector="contrast").inspect(with_a_pore(0), rules=STEEL)


@pytest.mark.parametrize("seed", [1, 2])
def test_an_inner_ball_has_the_textbook_figures_in_any_pose(seed):
    (row,) = VolumeDetector(detector="contrast").inspect(with_a_pore(seed), rules=STEEL).defects.to_dicts()
    assert row["fatigue_limit"] == pytest.approx(257.6, rel=0.005)
    assert row["stress_intensity"] == pytest.approx(0.5 * 300 * np.sqrt(np.pi * 531.7e-6), rel=0.015)
    assert row["fatigue_limit_low"] <= row["fatigue_limit"] <= row["fatigue_limit_high"]


def test_a_limit_on_fatigue_accepts_and_rejects_and_a_zone_has_its_own_stress(result):
    assert result.verdict == "accept"
    assert [row["id"] for row in result.summary["fatigue"]] == [1]
    verdict = result.judge(STEEL | {"min_fatigue_limit": "39 ksi"})
    assert verdict.outcome == "reject" and "The lowest is 258 MPa" in verdict.reasons[0]
    rules = {"stress_range": "300 MPa", "max_stress_intensity": "8 MPa m^0.5"}
    for low, outcome in (("1 mm", "reject"), ("2.5 mm", "accept")):
        zone = {"box": {"x": [low, "3 mm"]}, "stress_range": "0.6 GPa"}
        assert result.judge(rules | {"zones": {"hot": zone}}).outcome == outcome


@pytest.mark.parametrize(("low", "outcome"), [("1 mm", "accept"), ("1.7 mm", "reject")])
def test_a_zone_lowers_the_stress_only_of_a_defect_that_lies_wholly_in_it(result, low, outcome):
    zones = {"calm": {"box": {"x": [low, "3 mm"]}, "stress_range": "100 MPa"}}
    rules = {"stress_range": "300 MPa", "max_stress_intensity": "6 MPa√m", "zones": zones}
    assert result.judge(rules).outcome == outcome


@pytest.mark.parametrize(("frame", "cause"), [("scan", "no material in the zone"), ("part", "everywhere")])
def test_a_stress_whose_place_is_off_the_part_or_unknown_asks_for_review(result, frame, cause):
    zones = {"hot": {"frame": frame, "box": {"x": ["20 mm", "30 mm"]}, "stress_range": "400 MPa"}}
    verdict = result.judge({"stress_range": "300 MPa", "max_stress_intensity": "8 MPa√m", "zones": zones})
    assert verdict.outcome == "review" and cause in verdict.reasons[0]


def test_no_figure_of_fatigue_is_given_for_a_load_along_which_nothing_was_measured(result):
    assert result.judge(STEEL | {"load_axis": "x"}).fatigue is None


def test_the_surface_the_ligament_and_the_stress_ratio():
    assert figures(0.1, 0.0)["fatigue_limit"] == pytest.approx(1.43 * 470 / 100 ** (1 / 6))
    assert figures(0.1, 0.0)["stress_intensity"] == pytest.approx(0.65 * 300 * np.sqrt(np.pi * 1e-4))
    area = np.pi * 100**2 / 2 + 200 * 120  # a half disc of radius 100 µm, and a strip from it to the surface
    assert figures(np.sqrt(np.pi) / 10, 0.02)["fatigue_limit"] == pytest.approx(1.43 * 470 / area ** (1 / 12))
    ratio = figures(0.1, 1.0, stress_ratio=0)["fatigue_limit"] / figures(0.1, 1.0)["fatigue_limit"]
    assert ratio == pytest.approx(0.5**0.261)


@given(st.floats(0.001, 0.999), st.floats(0, 2))
def test_no_pore_under_the_least_breach_breaks_the_rule(share, depth):
    diameter = share * least_breach("min_fatigue_limit", 250, as_rules(STEEL), 300)
    assert figures(np.sqrt(np.pi) / 2 * diameter, depth * diameter)["fatigue_limit"] > 250


def test_the_interval_of_the_largest_defect_covers_the_true_quantile():
    rng, true = np.random.default_rng(0), 0.1 - 0.02 * np.log(-np.log(1 - 1 / 2400))
    fits = [
        extreme_value(np.arange(24.0), rng.gumbel(0.1, 0.02, 24), np.ones(24), 0.01, [100.0])["expected"][0]
        for _ in range(100)
    ]
    assert 0.8 <= np.mean([one["low"] < true < one["high"] for one in fits]) <= 0.97
    assert extreme_value(np.arange(5.0), rng.random(5), np.ones(24), 0.01, [1.0]) is None


def test_the_tables_add_up_to_the_defects(result, tmp_path):
    result.save(tmp_path / "result")
    sizes, heights = (
        pl.read_csv(tmp_path / "result" / f"{name}.csv")
        for name in ("size_distribution", "porosity_by_height")
    )
    (row,) = sizes.to_dicts()
    assert row["from"] < 0.6 < row["to"] and row["count"] == 1
    assert row["volume"] == pytest.approx(np.pi / 6 * 0.6**3, rel=0.03)
    porous = heights.filter(pl.col("porosity_percent") > 0)
    assert (porous["from"].min(), porous["to"].max()) == pytest.approx((1.28, 1.88), abs=0.15)


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ({"min_fatigue_limit": "250 MPa"}, "needs the material's hardness"),
        ({"max_stress_intensity": "4 MPa√m"}, "needs a stress"),
        (STEEL | {"hardness": "36 HRC"}, "Vickers"),
        (STEEL | {"stress_range": 300}, "300 MPa"),
        (STEEL | {"stress_range": "1,200 MPa"}, "cannot be read"),
        (STEEL | {"stress_ratio": 1}, "out of range"),
        (STEEL | {"stress": "300 MPa"}, "did you mean stress_range"),
        (STEEL | {"zones": {"skin": {"depth": "1 mm", "hardness": "350 HV"}}}, "above the first"),
        (STEEL | {"features": {"bore": {"roundness": "1 mm"}}}, "bore.at: is missing"),
        (STEEL | {"machined": True}, "needs a file's name"),
        ({"hardness": "350 HV"}, "holds no rule"),
    ],
)
def test_what_is_missing_or_unclear_is_refused(rules, cause):
    with pytest.raises(InputError, match=cause):
        as_rules(rules)
