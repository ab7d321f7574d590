"""What must hold of a verdict wherever the defect lies, and however the part is turned."""

import numpy as np
import pytest
from bracket import added, ball, box, bracket, drawing, scan
from hypothesis import given, settings
from hypothesis import strategies as st

RULES = {"max_diameter": "0.4 mm", "ignore_below": "0.3 mm"}
SEEDS = st.integers(0, 999)
few = settings(max_examples=3, phases=["generate"])


@pytest.fixture(scope="module")
def cad(tmp_path_factory):
    drawing().export(path := tmp_path_factory.mktemp("drawing") / "bracket.stl")
    return path


def with_pore(design, centre):
    return lambda p: np.maximum(design(p), -ball(p, centre, 3))


def in_the_base(seed):
    return np.random.default_rng(seed).uniform((-10, 2, -10), (-8, 14, -6))


@few
@given(SEEDS)
def test_a_drawing_never_hides_a_defect(lenient, cad, seed):
    volume = scan(with_pore(bracket, in_the_base(seed)), seed)
    assert [lenient.inspect(volume, rules=RULES, cad=one).verdict for one in (None, cad)] == ["reject"] * 2


@few
@given(SEEDS)
def test_tolerated_material_never_hides_a_defect(lenient, cad, seed):
    padded = added(lambda p: box(p, -24, -15, 0, 16, -12, 4))
    centre = np.random.default_rng(seed).uniform((-19, 6, -6), (-14, 10, -2))
    result = lenient.inspect(
        scan(with_pore(padded, centre), seed), rules=RULES | {"max_deviation": "2 mm"}, cad=cad
    )
    assert (result.verdict, result.summary["kinds"]["pore"]) == ("reject", 1)


@few
@given(SEEDS)
def test_turning_the_part_never_changes_a_clear_verdict(lenient, cad, seed):
    designs = (bracket, with_pore(bracket, in_the_base(0)))
    assert [lenient.inspect(scan(one, seed), rules=RULES, cad=cad).verdict for one in designs] == [
        "accept",
        "reject",
    ]
