import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit
from sklearn.calibration import calibration_curve

from flawlight.stats.matching import score_defects
from flawlight.stats.metrics import balanced_calibration_error, block_metrics, calibration_error
from flawlight.volumes.propose.block_map import BlockMap
from flawlight.volumes.propose.call_map import UNDER_THE_SKIN, CallMap


def test_per_defect_score_on_a_worked_example():
    truth, called = np.zeros((2, 5, 5, 60), bool)
    truth[:3, :3, 0:3] = truth[:3, :3, 10:13] = truth[:3, :3, 20:23] = truth[0, 0, 30] = True
    called[0, 0, 2] = True  # finds the first
    called[0, 0, 14] = True  # 2 voxels from the second: not a find, but not false
    called[0, 0, 25] = True  # 3 voxels from the third: false
    called[0, 0, 30] = True  # a defect too small to be wanted: not false
    score = score_defects(called, truth)
    assert (score.found, score.wanted, score.calls, score.false) == (1, 3, 4, 1)
    assert (score.f1, score.volume_ratio) == pytest.approx((6 / 13, 4 / 82))


@pytest.mark.parametrize("real", [60, 600])
def test_call_probabilities_match_a_known_mixture(real):
    rng, voxels = np.random.default_rng(0), 10**8
    scores = np.r_[rng.exponential(1 / 1.3, 20_000), rng.uniform(0, 12, real)]
    calls = CallMap.fit(scores, voxels, known=rng.uniform(0, 12, 2000), tail=UNDER_THE_SKIN)
    grid = np.array([3.0, 4, 5, 6, 7, 9])
    expected = (real / 12) / (real / 12 + 20_000 * 1.3 * np.exp(-1.3 * grid))
    assert calls.for_scan(scores, voxels)(grid) == pytest.approx(expected, abs=0.15)


def test_a_flood_of_weak_candidates_is_not_taken_for_defects():
    calls = CallMap.fit(np.array([0.1, 0.4]), 10**6, known=np.linspace(0, 12, 200), tail=UNDER_THE_SKIN)
    flood = np.random.default_rng(0).uniform(0, 0.7, 5000)
    assert calls.for_scan(flood, 10**6)(flood).max() < 0.3


def test_block_metrics_on_a_worked_example():
    probability = np.array([0.05, 0.05, 0.05, 0.05, 0.32, 0.38, 0.62, 0.95, 0.95, 0.95])
    sizes = np.array([0, 0, 0, 3, 0, 9, 0, 5, 40, 12])
    assert block_metrics(probability, sizes) == pytest.approx(
        {
            "precision": 3 / 4,
            "recall": 3 / 5,
            "f1": 2 / 3,
            "ece": 0.4 * 0.2 + 0.2 * 0.15 + 0.1 * 0.62 + 0.3 * 0.05,
            "ece_top_label": 0.7 * (0.95 - 6 / 7) + 0.3 * (0.64 - 1 / 3),
            "sda": 5,
            "luda": 9,
            "auroc": (15 + 4 + 1.5) / 25,
            "average_precision": 0.6 * 1 + 0.2 * 4 / 5 + 0.2 * 5 / 10,
            "brier": (6 * 0.05**2 + 0.95**2 + 0.32**2 + 2 * 0.62**2) / 10,
            "anomalous_share": 0.5,
            "count": 10,
        }
    )


def test_metrics_that_need_a_defect_are_empty_for_a_sound_part():
    metrics = block_metrics(np.full(8, 0.02), np.zeros(8, int))
    assert [metrics[name] for name in ("precision", "recall", "f1", "sda", "auroc")] == [None] * 5
    assert (metrics["luda"], metrics["ece"]) == (0, pytest.approx(0.02))


@given(st.integers(0, 999), st.integers(20, 500))
def test_ece_equals_one_from_scikit_learns_curve(seed, count):
    rng = np.random.default_rng(seed)
    probability, truth = rng.beta(0.4, 1, count), rng.random(count) < 0.3
    seen, stated = calibration_curve(truth, probability, n_bins=10)
    shares = np.histogram(probability, 10, (0, 1))[0] / count
    assert calibration_error(probability, truth) == pytest.approx(shares[shares > 0] @ np.abs(seen - stated))


def two_normals(prevalence, count=20_000, seed=0):
    """Scores of N(0, 1) and N(3, 1), whose log likelihood ratio is 3 s - 4.5."""
    rng = np.random.default_rng(seed)
    truth = rng.random(count) < prevalence
    return rng.standard_normal(count) + 3 * truth, truth


def test_block_probabilities_follow_bayes_rule_at_any_prevalence():
    curve, grid = BlockMap.fit(*two_normals(0.3), "implants"), np.linspace(-2, 6, 30)
    assert curve.probability(grid) == pytest.approx(expit(3 * grid - 4.5 + logit(0.3)), abs=0.03)
    scores, truth = two_normals(0.02, seed=1)
    assert curve.prevalence_in(scores) == pytest.approx(0.02, abs=0.004)
    moved = curve.probability(scores, curve.prevalence_in(scores))
    assert (
        calibration_error(moved, truth) < 0.005 < 0.03 < calibration_error(curve.probability(scores), truth)
    )
    assert BlockMap.fit(*two_normals(0.3), "labels").prevalence_in(scores) == pytest.approx(0.3, abs=0.01)


def test_balanced_ece_sees_what_easy_blocks_hide():
    scores, truth = two_normals(0.01, 100_000)
    assert balanced_calibration_error(expit(3 * scores - 4.5 + logit(0.01)), truth, 0.01) < 0.02
    timid = expit(3 * scores - 9 + logit(0.01))
    assert calibration_error(timid, truth) < 0.01 < 0.2 < balanced_calibration_error(timid, truth, 0.01)
