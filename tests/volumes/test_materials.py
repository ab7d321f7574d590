"""No material is lost, whatever the grey scale, the cupping, the other materials or the fixture."""

import numpy as np
import pytest
from phantoms import BAR, PORE, RULES, VOXEL, X, Y, centres, gaps, lies_in, post, projected, sized, sphere
from scipy import ndimage as ndi

from flawlight import VolumeDetector

FLAWED = projected(BAR * (1 - PORE))
CORE = ndi.minimum_filter(BAR > 0.5, 3)


def cupped_and_clipped():
    """Like coarse concrete: the middle is under half as bright as the rim, and the air is below zero."""
    rng, cupping = np.random.default_rng(0), 0.45 + 0.55 * (np.hypot(Y - 39.5, X - 39.5) / 33) ** 2
    grains = np.sign(ndi.gaussian_filter(rng.standard_normal(BAR.shape), 3))
    grey = ndi.gaussian_filter(BAR * (1 - PORE) * cupping * (1 + 0.06 * grains), 0.9) + rng.normal(
        0, 0.02, BAR.shape
    )
    return (240 * grey - 25).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize(
    "grey",
    [
        cupped_and_clipped(),
        (32768 + (FLAWED - 8000) / 8).astype(np.uint16),
        (FLAWED * (post(39.5, 39.5, 39) > 0.5)).astype(np.uint16),
        (65535 - FLAWED).astype(np.uint16),
        -FLAWED[:, :55],
        (255 * (BAR * (1 - PORE) > 0.5)).astype(np.uint8),
        BAR * (1 - PORE) > 0.5,
    ],
    ids=["cupped and clipped", "offset", "padded", "inverted", "inverted and cut", "segmented", "boolean"],
)
def test_the_whole_part_and_its_pore_are_found(detector, grey):
    result, rows = detector.inspect(sized(grey), rules=RULES), grey.shape[1]
    assert result.part[CORE[:, :rows]].all()
    assert not result.part[~ndi.maximum_filter(BAR > 0.5, 5)[:, :rows]].any()
    pore = result.defects.filter(kind="pore")["z", "y", "x"].row(0)
    np.testing.assert_allclose(np.divide(pore, VOXEL), (30, 28, 52), atol=0.5)
    assert result.verdict == "reject"


def test_a_segmented_scan_can_be_learnt_from():
    result = VolumeDetector(steps=20).inspect((255 * (BAR * (1 - PORE) > 0.5)).astype(np.uint8))
    np.testing.assert_allclose(centres(result)[0], (30, 28, 52), atol=0.5)


def test_inverted_grey_values_are_never_accepted(detector):
    result = detector.inspect(sized(-projected(BAR)), rules=RULES)
    assert (result.verdict, "may be inverted" in result.summary["reasons"][0]) == ("review", True)


@pytest.mark.parametrize("housing", [0.15, 0.6])
def test_an_insert_and_its_housing_are_both_the_part_and_both_are_inspected(detector, housing):
    density = BAR * (housing + (1 - housing) * post(48, 32, 13))
    sound = detector.inspect(sized(projected(density)), rules=RULES)
    assert sound.part[CORE].all()
    assert (sound.verdict, lies_in((40, 48, 32), gaps(sound, "second material")[0])) == ("review", True)
    flawed = detector.inspect(sized(projected(density * (1 - PORE - sphere(50, 48, 32, 5)))))
    np.testing.assert_allclose(centres(flawed)[:2] / VOXEL, [(30, 28, 52), (50, 48, 32)], atol=1)


def test_an_inclusion_at_the_surface_needs_review(detector):
    result = detector.inspect(sized(projected(BAR * (1 + sphere(40, 40, 68, 12)))), rules=RULES)
    assert result.verdict != "accept"
    assert lies_in((40, 40, 66), gaps(result, "second material")[0])


@pytest.mark.parametrize(("fixture", "verdict"), [(0.02, "accept"), (0.2, "review")], ids=["foam", "plastic"])
def test_a_fixture_loses_no_material_and_a_mask_sets_it_aside(detector, fixture, verdict):
    part = post(39.5, 39.5, 22, (22, 72))
    density = np.maximum(part, fixture * post(39.5, 39.5, 34) * (Y < 40))
    scan = sized(projected(density))
    result = detector.inspect(scan, rules=RULES)
    assert result.part[ndi.minimum_filter(part > 0.5, 3)].all()
    assert result.verdict == verdict
    assert detector.inspect(scan, rules=RULES, mask=part > 0.5).verdict == "accept"
    assert (
        detector.inspect(sized(projected(density * (1 - sphere(55, 40, 45, 7)))), rules=RULES).verdict
        == "reject"
    )
