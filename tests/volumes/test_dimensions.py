"""Datums and dimensions, on a plate whose true sizes are known. Sizes are in voxels of 0.1 mm."""

import json
from functools import cache

import numpy as np
import polars as pl
import pytest
import trimesh
from bracket import as_scan, ball, box, places
from documents import pages_of
from manifold3d import Manifold
from phantoms import filled

from flawlight import InputError, Inspection, Rules, VolumeDetector
from flawlight.report.pdf import pdf_bytes
from flawlight.results.verification import verify


def at(x, y, z):
    return {"at": [f"{one / 10} mm" for one in (x, y, z)]}


BORE, BASE, SIDE, END, TOP = at(11, 4, 0), at(-12, -12, -10), at(-18, 0, 0), at(0, -21, 0), at(-12, -12, 10)
RULES = {
    "datums": ["base", "side", "end"],
    "features": {
        "base": BASE | {"flatness": "0.05 mm"},
        "side": SIDE,
        "end": END,
        "top": TOP | {"distance": ["1.95 mm", "2.05 mm"], "to": "base"},
        "=bore": BORE | {"diameter": ["1.35 mm", "1.45 mm"], "roundness": "0.05 mm", "position": "0.1 mm"},
    },
}


def write_drawing(path, scale=0.1):
    plate = Manifold.cube((36, 42, 20), True) - Manifold.cylinder(30, 7, 7, 48, True).translate((4, 4, 0))
    plate -= Manifold.cube((12, 16, 16), True).translate((18, -21, 10))
    mesh = plate.to_mesh()
    trimesh.Trimesh(scale * mesh.vert_properties, mesh.tri_verts).export(path)
    return path


def plate(bore=(4, 4), radii=(7, 7), side=-18, notched=True, tool=None):
    _, y, x = p = places(1)
    hole = min(radii) * (np.hypot((x - bore[0]) / radii[0], (y - bore[1]) / radii[1]) - 1)
    cuts = [hole, *[box(p, 2, 30, -40, -13, 12, 30)] * notched, *([tool(p)] if tool else [])]
    return as_scan(filled(np.max([box(p, -10, 10, -21, 21, side, 18), *(-one for one in cuts)], axis=0)))


@pytest.fixture(scope="module")
def cad(tmp_path_factory):
    return write_drawing(tmp_path_factory.mktemp("drawing") / "plate.stl")


@cache
def inspected(cad, **changes):
    return VolumeDetector(detector="contrast").inspect(plate(**changes), cad=cad, rules=RULES)


def figures(result):
    return {row["characteristic"]: row for row in result.features.iter_rows(named=True)}


def outcomes(verdict):
    return {check.rule: check.outcome for check in verdict.checks}


def test_a_part_as_drawn_is_accepted_with_its_true_sizes(cad):
    result = inspected(cad)
    assert result.verdict == "accept"
    true = {"diameter": 1.4, "distance": 2.0, "position": 0, "flatness": 0, "roundness": 0}
    for name, row in figures(result).items():
        assert row["value"] == pytest.approx(true[name], abs=0.01 if true[name] else 0.02)
        assert row["low"] <= true[name] <= row["high"]


def test_only_a_whole_interval_accepts_or_rejects(cad):
    result = inspected(cad)
    value, low, high = (figures(result)["diameter"][end] for end in ("value", "low", "high"))

    def outcome(least, most):
        return result.judge({"features": {"a": BORE | {"diameter": [f"{least} mm", f"{most} mm"]}}}).outcome

    assert [outcome(1, most) for most in (low - 1e-5, value, high - 1e-5, high)] == [
        "reject",
        "review",
        "review",
        "accept",
    ]
    assert [outcome(least, 2) for least in (high + 1e-5, value, low)] == ["reject", "review", "accept"]


def test_an_oval_and_displaced_bore_is_rejected_for_just_that(cad):
    result = inspected(cad, bore=(5.2, 3.1), radii=(7.5, 6.5))
    found = figures(result)
    assert found["position"]["value"] == pytest.approx(0.3, abs=0.015)
    assert found["roundness"]["value"] == pytest.approx(0.1, abs=0.015)
    assert {name for name, row in found.items() if row["outcome"] != "accept"} == {"position", "roundness"}
    assert result.verdict == "reject"


@pytest.mark.parametrize("bore", [(99, 99), (-1, 0)], ids=["missing", "far off"])
def test_a_bore_that_is_not_there_is_never_accepted_and_gives_no_frame(cad, bore):
    features = {"=bore": RULES["features"]["=bore"], "end": END | {"position": "5 mm"}}
    rules = {"datums": ["=bore"], "max_deviation": "5 mm", "features": features}
    result = VolumeDetector(detector="contrast").inspect(plate(bore), cad=cad, rules=rules)
    assert result.features["outcome"].to_list() == ["review"] * 4
    assert result.features["doubt"].str.contains("% of “=bore” where it is drawn").all()
    assert outcomes(result.judgement)["max_deviation"] == "review"
    assert not result.summary["alignment"]["on_datums"]


def test_a_pit_counts_in_the_flatness_but_does_not_move_its_face(tmp_path):
    """The drawing is in inches, and does not say so."""
    cad = write_drawing(tmp_path / "inches.stl", scale=0.1 / 25.4)
    found = figures(inspected(cad, tool=lambda p: ball(p, (-13, -9, -7), 5)))
    assert found["distance"]["value"] == pytest.approx(2, abs=0.006)
    assert found["diameter"]["nominal"] == pytest.approx(1.4, abs=1e-4)
    assert found["flatness"]["outcome"] == "reject"


def test_the_datums_settle_the_frame_and_other_datums_cannot_misjudge_it(cad):
    """The side is 0.1 mm too far out, so from it everything else is 0.1 mm too far along x."""
    result = inspected(cad, side=-19, tool=lambda p: ball(p, (0, -10, -8), 2.5))
    assert figures(result)["position"]["value"] == pytest.approx(0.2, abs=0.015)
    pore = result.defects.filter(kind="pore").select("cad_x", "cad_y", "cad_z").row(0)
    assert pore == pytest.approx((-0.7, -1, 0), abs=0.02)
    skin, matrix = result.comparison.skin, np.array(result.summary["alignment"]["matrix"])
    x = skin.mesh.vertices[:, ::-1] @ matrix[0, :3] + matrix[0, 3]
    assert np.median(skin.deviation[x < -1.79]) == pytest.approx(0, abs=0.01)
    assert np.median(skin.deviation[x > 1.88]) == pytest.approx(0.1, abs=0.01)

    zone = {"frame": "part", "box": {"x": ["0 mm", "2 mm"]}, "min_wall": "0.1 mm"}
    same = RULES | {"max_deviation": "1 mm", "zones": {"far": zone}}
    other = same | {"features": RULES["features"] | {"side": at(18, 5, 0)}}
    wanted = {"max_deviation": "accept", "min_wall": "accept", "position": "reject"}
    assert wanted.items() <= outcomes(result.judge(same)).items()
    wanted = {"max_deviation": "review", "min_wall": "review", "position": "accept"}
    assert wanted.items() <= outcomes(result.judge(other)).items()


def test_a_later_datum_locks_only_what_is_left(cad):
    """The bore is 0.12 mm out along x. As the second datum it moves the frame, but not as the third."""
    result = inspected(cad, bore=(5.2, 3.1), radii=(7.5, 6.5))
    features = {"base": BASE, "bore": BORE | {"position": "1 mm"}, "side": SIDE | {"position": "1 mm"}}

    def positions(*datums):
        checks = result.judge({"datums": datums, "features": features}).checks
        return [check.value for check in checks if check.rule == "position"]

    assert positions("base", "bore", "side")[0] == pytest.approx(0, abs=0.01)
    assert positions("base", "side", "bore") == pytest.approx([0.24, 0], abs=0.015)


def test_a_feature_of_a_symmetric_part_needs_a_pose(tmp_path):
    cad = tmp_path / "block.stl"
    mesh = Manifold.cube((3.6, 4.2, 2), True).to_mesh()
    trimesh.Trimesh(mesh.vert_properties, mesh.tri_verts).export(cad)
    rules = {"features": {"base": BASE | {"flatness": "1 mm"}}}
    result = VolumeDetector(detector="contrast").inspect(plate((99, 99), notched=False), cad=cad, rules=rules)
    assert result.verdict == "review"
    assert "give --pose" in result.features["doubt"].item()


def test_a_saved_result_lists_its_features_and_takes_new_ones(cad, tmp_path):
    result = inspected(cad)
    page = result.save(tmp_path).read_text()
    table = pl.read_csv(tmp_path / "features.csv")
    assert table.columns[:6] == ["name", "characteristic", "value", "low", "high", "outcome"]
    assert table["name"].to_list() == ["base", "top", "'=bore", "'=bore", "'=bore"]
    assert json.loads((tmp_path / "summary.json").read_text())["features"] == result.features.to_dicts()
    loaded = Inspection.load(tmp_path)
    assert loaded.features.equals(result.features)
    assert loaded.summary["alignment"] == result.summary["alignment"]
    for text in (page, " ".join(pages_of(pdf_bytes(loaded)))):
        assert "1.35 to 1.45" in text
    revised = loaded.revise(
        {"features": {"side": SIDE, "a": BORE | {"distance": ["2 mm", "2.1 mm"], "to": "side"}}}
    )
    assert revised.verdict == "reject"
    assert pl.read_csv(tmp_path / "features.csv")["value"].item() == pytest.approx(2.2, abs=0.01)
    assert not verify(tmp_path).problems


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({"a": at(0, -10, 5) | {"flatness": "1 mm"}}, "not on the drawing's surface"),
        ({"a": BORE | {"flatness": "1 mm"}}, "is a cylinder, which has no flatness"),
        ({"a": BASE | {"distance": ["1 mm", "2 mm"], "to": "b"}, "b": SIDE}, "not parallel"),
        ({"a": BASE | {"distance": ["1 mm", "2 mm"], "to": "c"}}, "not among the features"),
        ({"a": BASE | {"distance": ["1 mm", "2 mm"]}}, "go together"),
        ({"a": BORE | {"diameter": ["2 mm", "1 mm"]}}, "from a lower limit"),
        ({"a": BORE | {"diameter": "2 mm"}}, "its least and its most"),
        ({"a": BASE | {"flatness": "2 voxels"}}, "cannot be in voxels"),
        ({"a": BASE | {"flatnes": "1 mm"}}, "did you mean flatness"),
        ({"a": BASE}, "has no limit"),
    ],
)
def test_a_feature_that_cannot_be_checked_is_refused_before_any_work(cad, features, message):
    stages = []
    with pytest.raises(InputError, match=message):
        VolumeDetector().inspect(
            as_scan(np.ones((8, 8, 8))),
            cad=cad,
            rules={"features": features},
            progress=lambda *one: stages.append(one),
        )
    assert not stages


def test_features_need_a_drawing_and_datums_need_features():
    with pytest.raises(InputError, match="needs the part's drawing"):
        VolumeDetector().inspect(as_scan(np.ones((8, 8, 8))), rules=RULES)
    with pytest.raises(ValueError, match="not among the features"):
        Rules(max_count=0, datums=["base"])
    assert Rules(**RULES).as_given() == RULES
