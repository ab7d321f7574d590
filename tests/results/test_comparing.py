"""Batches side by side."""

import itertools
import json
import shutil
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from phantoms import ball, scanned

from flawlight import BatchComparison, InputError, Volume, VolumeDetector, compare_batches
from flawlight.report import inspection as result_module
from flawlight.stats.batches import adjusted, p_value

SHAPE = (32, 32, 32)
CENTRES = [(9, 9, 9), (22, 22, 10), (10, 22, 22)]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Two batches of five, with one pore in each part and with three, and one scan at a finer voxel size."""
    home, detector = tmp_path_factory.mktemp("batches"), VolumeDetector(detector="contrast")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(result_module, "inspection_page", lambda *_: "")
        for name, pores, parts, voxel in (("old", 1, 5, 0.1), ("=new", 3, 5, 0.1), ("fine", 1, 1, 0.05)):
            for seed in range(parts):
                holes = np.any([ball(SHAPE, centre, 2.3 + seed / 5) for centre in CENTRES[:pores]], axis=0)
                volume = Volume(scanned(~holes, seed=seed + 9 * pores + parts), (voxel,) * 3)
                rules = {"max_count": 2} if parts > 1 else None
                detector.inspect(volume, rules=rules).save(home / name / str(seed))
    return home


def test_the_command_sets_real_results_side_by_side_without_torch(home, tmp_path):
    code = "import atexit, sys; atexit.register(lambda: print('torch' in sys.modules)); "
    code += "from flawlight.cli import main; main()"
    command = [sys.executable, "-c", code, "compare", home / "old", home / "=new", "--out", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, encoding="utf-8", check=True)
    assert done.stdout.endswith("False\n")
    assert "porosity" in done.stdout and "higher than old" in done.stdout
    batches = pl.read_csv(tmp_path / "batches.csv")
    assert batches.filter(measure="defects")["batch"].to_list() == ["old", "'=new"]
    assert batches.filter(measure="defects")["median"].to_list() == pytest.approx(
        [1000 / 3.2**3, 3000 / 3.2**3], rel=1e-4
    )
    assert batches.filter(measure="verdict: reject")["mean"].to_list() == [0, 1]
    true = 100 * ball(SHAPE, CENTRES[0], 2.7).mean()
    assert batches.filter(measure="porosity")["median"].to_list() == pytest.approx([true, 3 * true], rel=0.15)
    summary = json.loads((tmp_path / "comparison.json").read_text())
    differing = [one["measure"] for one in summary["differences"]]
    assert "porosity" in differing and "largest diameter" not in differing
    assert summary["warnings"] == []
    assert "<svg" in (tmp_path / "comparison.html").read_text()


def test_unlike_inspections_are_warned_of_and_a_comparison_is_replaced_only_by_force(home, tmp_path):
    comparison = compare_batches(home / "old", home / "fine")
    for words in (
        "voxel size is 0.1 mm in old and 0.05 mm in fine",
        "visible pore",
        "same rules",
        "fine has 1 part",
    ):
        assert any(words in one for one in comparison.warnings)
    comparison.save(tmp_path)
    with pytest.raises(InputError, match="already holds a result"):
        comparison.save(tmp_path)
    assert comparison.save(tmp_path, force=True).is_file()


def test_what_is_no_pair_of_batches_is_refused(home):
    for folders in (["old"], ["old", "old"], ["old", "=new/0"], ["old", "absent"]):
        with pytest.raises(InputError, match=r"two or more batches|is not a batch"):
            compare_batches(*(home / one for one in folders))


def test_an_edited_result_is_left_out_and_named(home, tmp_path):
    copy = shutil.copytree(home / "old", tmp_path / "old")
    (copy / "2" / "defects.csv").write_text("id\n")
    comparison = compare_batches(copy, home / "=new")
    assert comparison.batches.filter(measure="porosity")["parts"].to_list() == [4, 5]
    assert "has been changed" in comparison.warnings[0]


def test_the_p_values_are_those_of_all_splits_and_of_the_closed_test():
    rng = np.random.default_rng(0)
    ranks = rng.permutation(9)
    sums = np.array([sum(one) for one in itertools.combinations(range(9), 4)])
    assert p_value(ranks[:4], ranks[4:]) == pytest.approx(
        np.mean(abs(sums - 16) >= abs(ranks[:4].sum() - 16))
    )
    p_values, weights = rng.uniform(0, 0.1, 5), rng.dirichlet([1] * 5)
    sets = [list(one) for size in range(1, 6) for one in itertools.combinations(range(5), size)]
    closed = [
        max((p_values / weights)[one].min() * weights[one].sum() for one in sets if k in one)
        for k in range(5)
    ]
    assert adjusted(p_values, weights) == pytest.approx(closed)


@pytest.mark.parametrize(("ratio", "allowed"), [(1, range(3)), (1.5, range(18, 21))])
def test_twenty_trials_find_a_change_in_porosity_and_little_else(ratio, allowed):
    rng, found = np.random.default_rng(0), 0
    for _ in range(20):
        rows = [
            (batch, measure, "%", rng.lognormal(0, 0.3) * (factor if measure == "porosity" else 1))
            for batch, factor in (("a", 1), ("b", ratio))
            for measure in ("porosity", *"abcdefghij")
            for _ in range(20)
        ]
        parts = pl.DataFrame(rows, ["batch", "measure", "unit", "value"], orient="row")
        found += BatchComparison(parts).differences["beyond_chance"].any()
    assert found in allowed
