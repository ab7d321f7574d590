"""An opening or a cavity must earn its place as the part's shape."""

from dataclasses import replace

import numpy as np
import pytest
from documents import picture_from
from phantoms import (
    BAR,
    PORE,
    RULES,
    VOXEL,
    X,
    Y,
    Z,
    brick,
    centres,
    filled,
    gaps,
    lies_in,
    post,
    projected,
    sized,
    sphere,
)

from flawlight import VolumeDetector

ALL = (-9, 99)
CHANNEL = post(34, 50, 5)
TURN = (Z / 8 - np.arctan2(Y - 40, X - 48) / (2 * np.pi)) % 1
CAVITY = brick((28, 52), (32, 48), (26, 40))


def without(void, seed=0):
    return sized(projected(BAR * (1 - np.clip(void, 0, 1)), seed))


def taught(detector, *scans):
    """The fitted network, with the references' features from these scans. They need no network."""
    references = VolumeDetector(detector="contrast").fit(scans, any_shape=True).model.references
    combined = VolumeDetector()
    combined.model = replace(detector.model, references=references)
    return combined


@pytest.mark.parametrize(
    "shape",
    [
        CHANNEL,
        post(39.5, 39.5, 14),
        post(40, 48, 8, (52, 99)),
        post(40, 48, 6, (60, 99)),
        filled(np.hypot(Y - 40, X - 48) - 6 - 3 * np.abs(2 * TURN - 1)) * (Z > 45),
        brick((62, 99), (26, 54), (26, 54)),
        brick(ALL, (33, 47), (55, 99)),
        post(40, 39.5, 5, (60, 99)) + post(40, 39.5, 3.5),
    ],
    ids=["channel", "bushing", "bore", "short bore", "thread", "pocket", "keyway", "counterbore"],
)
def test_plain_features_are_shape(detector, shape):
    result = detector.inspect(without(shape), rules={"max_diameter": "0.3 mm"})
    assert (result.verdict, result.summary["warnings"]) == ("accept", [])


@pytest.mark.parametrize(
    ("void", "place"),
    [
        (brick((36.5, 42.5), ALL, (42, 99)), (40, 40, 55)),
        (filled(np.abs(Z + Y - 80) / 2**0.5 - 3) * (X > 45), (40, 40, 55)),
        (filled(np.abs(Z - 40) - 0.2 * (X - 45)) * (X > 45), (40, 40, 52)),
        (brick((38.5, 41.5), ALL, (66.5, 99)), (40, 40, 68)),
        (CHANNEL + sphere(40, 34, 44, 13), (40, 34, 44)),
        (CHANNEL + sphere(40, 34, 50, 8), (40, 34, 50)),
        (sphere(40, 40, 45, 15) + filled(np.hypot(Z - 40, Y - 40) - 4), (40, 40, 45)),
        (post(40, 30, 11) + sphere(40, 40, 44, 10), (40, 40, 48)),
        (filled(np.abs(Y - 40 - 4 * np.sin(X / 4) - 3 * np.sin(Z / 5)) - 5.5) * (X > 22), (40, 40, 45)),
        (sphere(40, 40, 68, 16), (40, 40, 60)),
        (sphere(40, 40, 71, 10), (40, 40, 67)),
        (sphere(40, 61, 61, 11), (40, 58, 58)),
    ],
    ids=[
        "gaping",
        "oblique",
        "wedge",
        "shallow crack",
        "void on channel",
        "bulge",
        "vented void",
        "void on a bore",
        "wide and jagged",
        "crater",
        "pit",
        "oblique pit",
    ],
)
def test_a_doubtful_opening_is_called_or_needs_review_at_its_place(detector, void, place):
    result = detector.inspect(without(void), rules=RULES)
    doubted = any(
        lies_in(place, gap) for kind in ("crack", "void") for gap in gaps(result, f"{kind}-like opening")
    )
    assert result.verdict != "accept"
    assert doubted or result.labels[place]


def test_a_surface_pore_that_the_scans_face_cuts_is_called(detector):
    result = detector.inspect(projected(BAR * (1 - sphere(40, 40, 61, 12)))[38:66])
    assert (result.labels[2, 40, 60], result.defects["exposure"][0]) == (1, "cut")


@pytest.mark.parametrize(("x", "radius"), [(56.5, 1), (39.5, 2)], ids=["beside the axis", "on the axis"])
def test_a_pipe_along_z_is_one_defect_and_no_ring(detector, x, radius):
    result = detector.inspect(without(post(39.5, x, radius, (15, 65)) > 0.5), rules=RULES)
    assert result.verdict == "reject"
    assert result.defects["diameter"].to_list() == [pytest.approx(50 * VOXEL, rel=0.1)]


@pytest.mark.parametrize("copies", [1, 2])
def test_one_reference_proves_no_design(detector, copies):
    scan = without(PORE)
    assert taught(detector, *[scan] * copies).inspect(scan, rules=RULES).verdict == "reject"


def test_a_designed_cavity_excuses_itself_but_not_a_pore_on_it_or_its_own_absence(detector):
    knowing, rules = taught(detector, without(CAVITY, 1), without(CAVITY, 2)), {"max_diameter": "0.1 mm"}
    turned = np.swapaxes(CAVITY, 0, 1)
    assert knowing.inspect(without(turned), rules=rules).verdict == "accept"
    touched = knowing.inspect(without(turned + sphere(40, 40, 43, 4)), rules=rules)
    assert (touched.verdict, len(touched.summary["designed_cavities"])) == ("reject", 1)
    np.testing.assert_allclose(centres(touched)[0] / VOXEL, (40, 40, 44), atol=2)
    absent = knowing.inspect(without(0), rules=rules)
    assert (absent.verdict, "is absent" in absent.summary["reasons"][0]) == ("review", True)


def test_a_narrow_slot_that_the_references_share_is_shape(detector, browser):
    slot = brick(ALL, (36.5, 42.5), (48, 99))
    knowing, rules = taught(detector, without(slot, 1), without(slot, 2)), {"max_porosity": "1 %"}
    assert [one.inspect(without(slot), rules=rules).verdict for one in (detector, knowing)] == [
        "review",
        "accept",
    ]
    result = knowing.inspect(without(slot + slot[..., ::-1]), rules=rules)
    assert result.verdict == "review"
    with browser.new_page() as page:  # the report's map paints the new slot on the left, and not the other
        page.set_content(result.page(result.summary))
        layers = page.locator("#gaps figure").first.locator("image").all()
        painted = picture_from(layers[-1].get_attribute("href"))[..., 3].any(axis=0)
    assert painted[: len(painted) // 2].sum() > 10 and not painted[len(painted) // 2 :].any()
