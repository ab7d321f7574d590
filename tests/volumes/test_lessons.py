"""`fit` learns from an inspector's decisions."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from phantoms import ball, scanned

from flawlight import InputError, Inspection, VolumeDetector
from flawlight.arrays.boxes import whole
from flawlight.report import inspection as result_module
from flawlight.volumes import fit as fitting
from flawlight.volumes.lessons import Lesson
from flawlight.volumes.propose import artefacts
from flawlight.volumes.propose.looks import look_of
from flawlight.volumes.recipe import NetworkDesign
from flawlight.volumes.training.batches import Batches
from flawlight.volumes.training.crops import DEFECT, INSIDE

SHAPE, MARK = (40, 48, 64), (12, 14, 20)


def solid(seed, streak, pore, mark=3):
    """A void at one place, a bright and dark streak at another, and a real pore just like the void."""
    density = 1.0 - ball(SHAPE, MARK, mark) - ball(SHAPE, pore, 3)
    z, y, x = streak
    density[z - 1 : z + 1, y - 1 : y + 1, x - 4 : x + 4] += 0.8
    density[z - 1 : z + 1, y + 1 : y + 3, x - 4 : x + 4] -= 0.4
    return scanned(density, seed=seed)


def dismissed_but(result, pore):
    real = int(result.labels[pore])
    others = [one for one in result.defects["id"] if one != real]
    return result.decide("dismiss", "who", "why", defects=others).decide(
        "confirm", "who", "why", defects=[real]
    )


@pytest.fixture(scope="module")
def reviewed(tmp_path_factory):
    """Two results, which have moved together with their scans."""
    home, pores = tmp_path_factory.mktemp("reviewed") / "first", [(28, 34, 14), (28, 12, 48)]
    home.mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(result_module, "inspection_page", lambda *_: "")
        for seed, (streak, pore) in enumerate(zip([(28, 30, 44), (10, 36, 40)], pores, strict=True)):
            np.save(home / f"{seed}.npy", solid(seed, streak, pore))
            report = VolumeDetector(detector="contrast").inspect(home / f"{seed}.npy").save(home / str(seed))
            dismissed_but(Inspection.load(report.parent), pore)
    home = home.rename(home.with_name("moved"))
    return [home / "0", home / "1"]


def test_what_was_dismissed_in_two_parts_is_not_called_but_a_pore_like_it_is(reviewed, run, monkeypatch):
    monkeypatch.setattr(artefacts, "_IMPLANTS", 300)
    assert run("fit", *reviewed, "--detector", "contrast", "--out", "model")[0] == 0
    detector, pore = VolumeDetector.load("model"), (26, 24, 32)
    result = detector.inspect(scan := solid(7, (14, 28, 52), pore))
    assert (len(result.defects), result.labels[pore]) == (1, 1)
    assert min(np.hypot(one["x"] - MARK[2], one["y"] - MARK[1]) for one in result.summary["artefacts"]) < 3
    assert detector.inspect(solid(7, (14, 28, 52), pore, mark=5)).labels[MARK]
    detector.model = replace(detector.model, artefacts=())
    assert len(detector.inspect(scan).defects) >= 3


def test_one_result_teaches_the_network_but_excuses_nothing(reviewed):
    result = Inspection.load(reviewed[0]).with_scan()
    scan = VolumeDetector(detector="contrast").inspect(result.scan.volume).scan
    lesson, rng = Lesson(result.found), np.random.default_rng(0)
    crops = fitting._cut(scan, None, None, (99, 0), rng, lesson)[0]
    confirmed = lesson.confirmed(scan[whole(SHAPE)])
    assert confirmed[28, 34, 14] and not confirmed[MARK]
    assert any((crop.residual[crop.zones == INSIDE] > 10).any() for crop in crops)  # the streak
    batch = Batches([crop for crop in crops if (crop.zones == DEFECT).any()], 4, NetworkDesign())
    for crop in batch.crops:
        crop.zones[crop.zones == INSIDE] = INSIDE + 1  # leaves no room for implants
    taught = batch(rng)
    assert taught.inputs[:, :1][taught.target * taught.weight > 0].max() < -1
    assert not fitting.artefacts_in([(scan, lesson)] * 2, crops, result.model.recipe)


def test_results_that_cannot_teach_are_refused(reviewed):
    with pytest.raises(InputError, match="decisions are their labels"):
        VolumeDetector().fit(reviewed, [None, None])
    with pytest.raises(InputError, match="too old"):
        VolumeDetector().fit(Path(__file__).parents[1] / "data" / "inspection-2")


def test_a_look_does_not_change_when_it_is_turned():
    values = np.random.default_rng(0).normal(0, 1, (25,) * 3).astype(np.float32)
    values[11:14, 10:16, 12:14] -= 20
    mask, part = values < -10, np.ones(values.shape, bool)
    turned = (np.ascontiguousarray(one.transpose(2, 0, 1)[::-1]) for one in (values, part, mask))
    np.testing.assert_allclose(look_of(values, part, mask)[0], look_of(*turned)[0], atol=1e-4)
    assert np.linalg.norm(look_of(values, part, mask)[0] - look_of(-values, part, mask)[0]) > 1
