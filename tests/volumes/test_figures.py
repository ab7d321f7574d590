"""Figures that must follow from others, or not be given: stated sizes, ligaments and the porosity."""

from pathlib import Path

import numpy as np
import pytest
from phantoms import ball, scanned
from scipy import ndimage as ndi

from flawlight import Inspection, Volume, VolumeDetector
from flawlight.volumes.explain.neighbours import Boundaries


def bars(*pores):
    """Two bars side by side, with pores."""
    density = np.zeros((40, 40, 76))
    density[4:36, 4:36, 4:34] = density[4:36, 4:36, 42:72] = 1
    for centre, radius in pores:
        density[ball(density.shape, centre, radius)] = 0
    return Volume(scanned(density, 0.02), (0.03,) * 3)


def test_a_measured_diameter_counts_for_every_rule_of_size(tmp_path):
    scan = Volume(bars(((20, 20, 20), 2)).data[..., :40], (0.03,) * 3)
    VolumeDetector(detector="contrast").inspect(scan).save(tmp_path / "result")
    before = Inspection.load(tmp_path / "result")
    after = before.decide("confirm", "Ann", "Measured", defects=[1], size=0.9)
    for rules in (
        {"max_sqrt_area": "0.2 mm"},
        {"max_equivalent_diameter": "0.2 mm"},
        {"max_porosity": "0.5 %"},
    ):
        assert (before.judge(rules).outcome, after.judge(rules).outcome) == ("accept", "review")
    assert after.defects["equivalent_diameter_high"][0] <= 0.9
    assert after.decide("undo", "Ann", "Wrong ruler", undoes=2).defects.equals(before.defects)


def test_a_ligament_is_found_although_the_outlines_are_larger_than_the_defects():
    centres = np.array([[5.0, 5, 5], [14, 14, 14]])
    voxels = [np.argwhere(ball((20,) * 3, centre, 2)) for centre in centres]
    pair = Boundaries(np.concatenate(voxels), np.arange(3) * len(voxels[0]), centres, np.ones(2), np.ones(3))
    assert pair.nearest()[0] == pytest.approx([6 * np.sqrt(3)] * 2)


def test_a_ligament_lies_within_one_part():
    scan = bars(((12, 12, 12), 3), ((21, 21, 21), 2), ((20, 20, 50), 2.5))
    defects = VolumeDetector(detector="contrast").inspect(scan, parts=2).defects.sort("x")
    assert defects["ligament"][:2].to_list() == pytest.approx([0.03 * (9 * np.sqrt(3) - 5)] * 2, abs=0.06)
    assert defects.select("ligament", "gap").row(2) == (None, None)


def test_a_scan_in_which_nothing_was_inspected_has_no_porosity(run):
    grains = ndi.gaussian_filter(np.random.default_rng(0).standard_normal((48,) * 3), 1)
    np.save("powder.npy", scanned(grains > np.quantile(grains, 0.38), 0.1, 1))
    Path("rules.toml").write_text('max_porosity = "1 %"\nignore_below = "3 voxels"')
    code, printed, _ = run(
        "inspect", "powder.npy", "--detector", "contrast", "--rules", "rules.toml", "--out", "out"
    )
    result = Inspection.load("out")
    summary = result.summary
    assert code == 4
    assert summary["porosity_percent"] is summary["porosity_interval"] is None
    assert summary["parts"][0]["porosity_percent"] is None
    assert "Porosity: could not be measured" in printed
    assert "Porosity <b>could not be measured" in result.page(summary)
    assert "e+02" not in str(summary["coverage"])
    assert run("report", "out", "--pdf", "out.pdf")[0] == 0
