"""What must hold of a verdict whatever the part: harm never helps it, and the pose does not matter."""

from dataclasses import replace

import numpy as np
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from phantoms import BAR, RULES, X, Y, Z, filled, projected, sized, sphere

from flawlight import Volume

RANK = {"accept": 0, "review": 1, "reject": 2}
FEW = settings(max_examples=4, phases=[Phase.generate])  # each is several inspections, too slow to shrink

places = st.tuples(st.integers(24, 56), st.integers(26, 54), st.integers(26, 54))
# The limit is a diameter of 10 voxels. These sizes are clearly within it or clearly beyond it.
radii = st.sampled_from([0, 2, 3, 7, 9])
boxes = st.tuples(*[st.tuples(st.integers(10, 50), st.integers(1, 30))] * 3)


def rank(detector, scan, **options):
    return RANK[
        detector.inspect(scan if isinstance(scan, Volume) else sized(scan), rules=RULES, **options).verdict
    ]


def with_pores(*pores):
    return projected(
        BAR * np.prod([1 - sphere(*place, radius - 0.5 * (not radius)) for place, radius in pores], 0)
    )


@FEW
@given(places, radii, places, radii, st.integers(1, 4))
def test_adding_or_enlarging_a_pore_never_improves_the_verdict(detector, place, radius, other, size, growth):
    before = rank(detector, with_pores((place, radius)))
    assert rank(detector, with_pores((place, radius), (other, size))) >= before
    assert rank(detector, with_pores((place, radius + growth))) >= before


@FEW
@given(st.floats(0, 2 * np.pi), st.floats(-0.5, 0.5), st.integers(16, 30))
def test_a_crack_is_not_accepted_however_far_it_opens(detector, angle, tilt, depth):
    outward = (X - 39.5) * np.cos(angle) + (Y - 39.5) * np.sin(angle)
    for width in (2, 4.5, 6.5):
        crack = filled(np.abs(Z - 40 + tilt * (outward - 20)) / np.hypot(1, tilt) - width / 2) * (
            outward > 33 - depth
        )
        assert rank(detector, projected(BAR * (1 - crack))) > RANK["accept"]


@FEW
@given(places, st.sampled_from([7, 9]), boxes)
def test_removing_data_never_gets_a_bad_part_accepted(detector, place, radius, box):
    grey = with_pores((place, radius))
    kept = np.ones(grey.shape, bool)
    kept[tuple(slice(start, start + side) for start, side in box)] = False
    kept[tuple(slice(at - 12, at + 12) for at in place)] = False
    assert rank(detector, replace(sized(grey), valid=kept)) > RANK["accept"]
    assert rank(detector, grey, mask=kept & (BAR > 0.5)) > RANK["accept"]
    assert rank(detector, np.where(kept, grey, 0)) > RANK["accept"]
    assert rank(detector, grey, roi=(slice(0, place[0] - 12), slice(None), slice(None))) > RANK["accept"]


@FEW
@given(places, radii, st.integers(0, 2), st.integers(1, 3), st.integers(-40_000, 40_000))
def test_mirroring_turning_and_shifting_grey_values_keep_a_clear_verdict(
    detector, place, radius, axis, turns, shift
):
    grey = with_pores((place, radius))
    scans = (grey, np.flip(grey, axis), np.rot90(grey, turns, (1, 2)), grey + shift)
    assert {rank(detector, scan) for scan in scans} == {RANK["reject" if radius > 5 else "accept"]}
