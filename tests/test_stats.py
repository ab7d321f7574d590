import numpy as np
import pytest

from flawlight.stats.calls import CallMap
from flawlight.stats.matching import score_defects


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
    calls = CallMap.fit(scores, voxels, known=rng.uniform(0, 12, 2000))
    grid = np.array([3.0, 4, 5, 6, 7, 9])
    expected = (real / 12) / (real / 12 + 20_000 * 1.3 * np.exp(-1.3 * grid))
    assert calls.for_scan(scores, voxels)(grid) == pytest.approx(expected, abs=0.15)


def test_a_flood_of_weak_candidates_is_not_taken_for_defects():
    calls = CallMap.fit(np.array([0.1, 0.4]), 10**6, known=np.linspace(0, 12, 200))
    flood = np.random.default_rng(0).uniform(0, 0.7, 5000)
    assert calls.for_scan(flood, 10**6)(flood).max() < 0.3
