"""A saved result is loaded, judged again and reviewed, with neither its scan nor its model."""

import io
import json
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import polars as pl
import pytest
import safetensors.numpy
import trimesh
from documents import undrawn
from hypothesis import given, settings
from hypothesis import strategies as st
from phantoms import scanned
from records import reseal

import flawlight
from flawlight import InputError, Inspection, Rules, Verdict, Volume, VolumeDetector, open_volume
from flawlight.arrays.boxes import whole
from flawlight.report import inspection as result_module
from flawlight.results import closeups, revisions

DATA = Path(__file__).parents[1] / "data"
SHAPE, VOXEL = (48, 56, 140), 0.1
RULES = {"max_diameter": "1 mm", "max_porosity": "1 %", "ignore_below": "0.3 mm", "part": "<i>7</i>"}
WHO = ("A. Inspector", "Seen in three slices")


@pytest.fixture(scope="module", autouse=True)
def _no_pictures():
    """Drawing them is most of what saving takes. The tests of the report draw them from a loaded result."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            result_module,
            "inspection_page",
            undrawn("verdict"),
        )
        yield


def bar():
    """Voids, as (z, y, x) cubes: 1 is 8 voxels wide, 2 is 5 and lies across two tiles, and 3 is 4 wide."""
    density = np.zeros(SHAPE)
    density[6:42, 6:50, 4:137] = 1
    density[20:28, 20:28, 30:38] = density[20:25, 30:35, 125:130] = density[20:24, 30:34, 117:121] = 0
    return density


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("saved")


@pytest.fixture(scope="module")
def fresh(home):
    """The bar, with a block of its voxels lost."""
    grey = scanned(bar(), 0.01, 0.5).astype(np.float32)
    grey[30:32, 12:14, 80:82] = np.nan
    np.save(home / "bar.npy", grey)
    result = VolumeDetector(detector="contrast").inspect(open_volume(home / "bar.npy", VOXEL), rules=RULES)
    result.save(home / "result")
    return result


@pytest.fixture
def folder(fresh, home, tmp_path):
    return Path(shutil.copytree(home / "result", tmp_path / "moved"))


@pytest.fixture(scope="module")
def loaded(fresh, home):
    return Inspection.load(home / "result")


def shown(folder):
    return json.loads((folder / "summary.json").read_text())


def test_the_public_names():
    assert flawlight.__version__[0].isdigit()
    assert Rules(max_porosity="0,7 %", forbidden="Cracks").as_given() == {
        "max_porosity": "0.7 %",
        "forbidden": ["crack"],
    }


def test_a_loaded_result_is_the_fresh_one(fresh, loaded, home):
    assert loaded.summary == shown(home / "result") == json.loads(json.dumps(fresh.summary))
    assert (loaded.verdict, loaded.judgement) == ("reject", fresh.judgement)
    assert loaded.defects.equals(fresh.defects)
    for name in ("part", "labels", "probability", "uncertainty", "block_probability"):
        np.testing.assert_array_equal(getattr(loaded, name), getattr(fresh, name))
    masks = [result.coverage.of("no data")[0].mask[whole(SHAPE)] for result in (loaded, fresh)]
    assert masks[0].sum() == (masks[0] & masks[1]).sum() == 8
    assert loaded.summary["rules"][0]["settings"] == {"ignore_below": "0.3 mm"}
    assert loaded.summary["rules_as_given"] == RULES


LENGTHS = st.sampled_from(["0.4 mm", "0.75 mm", "1.3 mm", "25 voxels"])
LIMITS = st.one_of(
    *(
        st.fixed_dictionaries({name: LENGTHS})
        for name in ("max_diameter", "max_equivalent_diameter", "max_sqrt_area", "min_surface_distance")
    ),
    st.fixed_dictionaries({"max_porosity": st.sampled_from(["0.1 %", "0.3 %", "2 %"])}),
    st.just({"max_local_porosity": "20 %", "window": "1.2 mm"}),
    st.fixed_dictionaries({"max_count": st.integers(0, 3), "count_above": LENGTHS}),
    st.fixed_dictionaries({"forbidden": st.sampled_from(["pore", "crack"])}),
)
PLACES = st.sampled_from(
    [{"depth": "1.6 mm"}, {"box": {"x": ["10 mm", "14 mm"]}}, {"box": {"z": ["0 mm", "1 mm"]}}]
)


@settings(max_examples=25)
@given(LIMITS, LIMITS, PLACES, st.sampled_from([{}, {"merge_within": "0.5 mm"}]))
def test_fresh_and_loaded_results_give_the_same_verdict(fresh, loaded, limits, in_zone, place, merging):
    rules = limits | merging | {"zones": {"it": in_zone | place}}
    assert isinstance(verdict := loaded.judge(rules), Verdict)
    assert verdict == fresh.judge(rules)


def test_judge_makes_a_revision_and_keeps_its_zones_files(folder, run):
    mask = np.zeros(SHAPE, bool)
    mask[:, :, 100:] = True
    np.save("end.npy", mask)
    trimesh.creation.box(bounds=[[2, 0, 0], [5, 5.6, 4.8]]).export("middle.stl")
    Path("rules.toml").write_text(
        '[zones.end]\nmask = "end.npy"\nmax_count = 1\ncount_above = "0.4 mm"\n'
        '[zones.middle]\nmesh = "middle.stl"\nframe = "scan"\nmax_diameter = "2 mm"'
    )
    first = {name: (folder / name).read_bytes() for name in ("summary.json", "defects.csv", "report.html")}
    code, output, _ = run("judge", folder, "--rules", "rules.toml")
    assert (code, "Revision 2" in output, shown(folder)["revision"]) == (3, True, 2)
    assert first == {name: (folder / "revisions/1" / name).read_bytes() for name in first}
    for name in ("end.npy", "middle.stl", "rules.toml"):
        Path(name).unlink()
    moved = folder.rename("elsewhere")
    result = Inspection.load(moved)
    assert result.defects["zones"].to_list() == ["middle", "end", "end"]
    result = result.decide("dismiss", *WHO, defects=[3])
    assert result.verdict == shown(moved)["verdict"] == "accept"
    assert "Accept, at revision 3" in (moved / "report.html").read_text()
    assert result.write_report().read_text() == "full accept"
    assert (moved / "revisions/2/report.html").read_text() == "full reject"
    again = result.decide("add", *WHO, kind="crack", place=(11, 1.5, 2), size=0.5)
    assert (again.verdict, again.defects["zones"][-1]) == ("reject", "end")


def test_rules_that_need_other_measures_say_so(loaded):
    check = loaded.judge({"max_sqrt_area": "5 mm", "load_axis": "x"}).checks[0]
    assert (check.outcome, check.value, "load_axis = z" in check.reason) == ("review", None, True)


def test_dismissing_clearing_and_undoing_move_the_verdict(folder):
    untouched = (folder / "evidence.zip").read_bytes()
    result = Inspection.load(folder).revise({"forbidden": "crack", "max_diameter": "1.1 mm"})
    assert result.judgement.checks[0].numbers == [1]
    result = result.decide("dismiss", *WHO, defects=[1])
    assert (result.verdict, result.defects["id"].to_list(), result.labels[24, 24, 34]) == (
        "review",
        [2, 3],
        0,
    )
    assert result.summary["porosity_percent"] == pytest.approx(100 * (125 + 64) / (36 * 44 * 133), rel=0.1)
    result = result.decide("clear", *WHO, gaps=result.judgement.checks[1].gaps)
    assert (result.verdict, result.warnings) == ("accept", [])
    result = result.decide("sign", WHO[0])
    assert [one.verdict for one in Inspection.load(folder).signatures] == ["accept"]
    with pytest.warns(UserWarning, match="ends the signature of A. Inspector"):
        result = result.decide("reclassify", *WHO, defects=[3], kind="crack")
    assert (result.verdict, result.signatures) == ("reject", ())
    result = result.decide("undo", *WHO, undoes=result.revision).decide("undo", *WHO, undoes=3)
    assert (result.judgement.checks[0].numbers, len(result.decisions)) == ([1], 1)
    assert Inspection.load(folder).summary == shown(folder)
    assert pl.read_csv(folder / "defects.csv")["id"].to_list() == [1, 2, 3]
    assert (folder / "evidence.zip").read_bytes() == untouched
    assert len(list(folder.glob("revisions/*/summary.json"))) == result.revision - 1


@pytest.mark.parametrize(
    ("rules", "value"),
    [
        ({"max_diameter": "1.45 mm"}, 1.5),
        ({"max_equivalent_diameter": "1.1 mm"}, 1.8 ** (1 / 3)),
        ({"max_sqrt_area": "1 mm"}, (np.pi / 4 * 1.5 * 1.2) ** 0.5),
        ({"min_surface_distance": "0.65 mm"}, 0.5),
        ({"max_count": 3}, 4),
        ({"forbidden": "crack"}, 1),
        ({"max_porosity": "0.5 %"}, 100 * (701 + np.pi / 6 * 1800) / (36 * 44 * 133)),
        ({"max_local_porosity": "30 %", "window": "1.4 mm"}, 100 * np.pi / 6 * 1800 / 14**3),
        ({"max_diameter": "2 mm", "merge_within": "0.4 mm"}, 3.1),
    ],
)
def test_an_added_defect_counts_in_every_rule(added, rules, value):
    before, after = (result.judge(rules).checks[0] for result in added)
    assert (before.outcome != "reject", after.outcome, 4 in after.numbers) == (True, "reject", True)
    assert after.value == pytest.approx(value, rel=0.12)


@pytest.fixture(scope="module")
def added(loaded, home):
    """Before and after an ellipsoid is added at a depth of 0.5 mm, and 0.3 mm from defect 1."""
    before = Inspection.load(shutil.copytree(home / "result", home / "added"))
    return before, before.decide("add", *WHO, kind="crack", place=(4.8, 2.4, 1.6), size=(1.5, 1.2, 1))


def test_a_forbidden_kind_that_an_inspector_vouches_for_counts_however_small(folder):
    def outcomes(result, kind):
        rules = {"forbidden": kind, "max_count": 2, "ignore_below": "0.75 mm"}
        return [(check.outcome == "reject", check.defects) for check in result.judge(rules).checks]

    result, met = Inspection.load(folder), (False, [])
    result = result.decide("add", *WHO, kind="crack", place=(8, 3, 2), size=0.2)
    assert outcomes(result, "crack") == [met, (True, [4])]
    assert 3 not in outcomes(result, "pore")[1][1]
    result = result.decide("undo", *WHO, undoes=2).decide("confirm", *WHO, defects=[3])
    assert outcomes(result, "crack") == [met, met]
    assert outcomes(result, "pore")[1] == (True, [1, 2, 3])


def test_a_size_that_the_inspector_measured_settles_a_doubt(folder):
    result = Inspection.load(folder)
    result = result.revise({"max_diameter": f"{result.defects['diameter'][0]:.4f} mm"})
    assert result.decide("confirm", *WHO, defects=[1]).verdict == "review"
    assert result.decide("confirm", *WHO, defects=[1], size=1).verdict == "accept"


@pytest.mark.parametrize(
    ("arguments", "details", "cause"),
    [
        (("dismiss", " ", "why"), {"defects": [1]}, "name"),
        (("dismiss", "\u200b", "why"), {"defects": [1]}, "name has no letter"),
        (("dismiss", "who", "\u3164\u2060"), {"defects": [1]}, "reason has no letter"),
        (("confirm", *WHO), {"defects": [1], "size": 280}, "280 mm is too large"),
        (("confirm", *WHO), {"defects": [1], "size": 0.0009}, "too small"),
        (("dismiss", "who", ""), {"defects": [1]}, "reason"),
        (("dismiss", *WHO), {"defects": [99]}, "no defect 99"),
        (("dismiss", *WHO), {}, "needs defects"),
        (("clear", *WHO), {"gaps": [99]}, "no gap 99"),
        (("reclassify", *WHO), {"defects": [1], "kind": "rust"}, "kind"),
        (("undo", *WHO), {"undoes": 1}, "no decision"),
        (("judge", *WHO), {}, "needs rules"),
        (("add", *WHO), {"kind": "pore", "place": (99, 1, 1), "size": 1}, "outside"),
        (("add", *WHO), {"kind": "pore", "place": (5, 0, 0), "size": 0.1}, "not on the part"),
        (("add", *WHO), {"kind": "pore", "place": (5, 2, 2), "size": 1e9}, "too large"),
        (("add", *WHO), {"kind": "pore", "place": (5, 2, np.nan), "size": 1}, "finite"),
    ],
)
def test_a_bad_decision_is_refused_and_leaves_no_trace(loaded, arguments, details, cause):
    with pytest.raises(InputError, match=cause):
        loaded.decide(*arguments, **details)
    assert not (loaded.folder / "decisions.jsonl").exists()


def test_two_writers_lose_nothing_and_a_signature_is_only_for_what_was_seen(folder):
    tabs = [Inspection.load(folder) for _ in range(2)]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda k: tabs[k % 2].decide("confirm", f"tab {k}", "<u>", defects=[1]), range(4)))
    assert sorted(one["name"] for one in shown(folder)["decisions"]) == [f"tab {k}" for k in range(4)]
    page = (folder / "report.html").read_text()
    assert ("<u>" in page, "&lt;u&gt;" in page) == (False, True)
    with pytest.raises(InputError, match="has changed"):
        tabs[0].decide("sign", "tab 0")
    assert tabs[0].latest().decide("sign", "tab 0").revision == 6


def test_a_decision_that_fails_half_way_leaves_no_trace(folder, monkeypatch):
    result = Inspection.load(folder).decide("confirm", *WHO, defects=[2])
    for failure in (InputError("a spreadsheet has the table open"), KeyboardInterrupt()):
        with monkeypatch.context() as patch, pytest.raises(type(failure)):
            patch.setattr(revisions, "write_current", Mock(side_effect=failure))
            result.decide("dismiss", *WHO, defects=[1])
        assert (Inspection.load(folder).record, shown(folder)["revision"]) == (result.record, 2)


def test_a_stale_result_cannot_overrule_a_newer_decision(folder):
    stale = Inspection.load(folder)
    stale.decide("reclassify", "Other", "It is flat", defects=[1], kind="crack")
    with pytest.raises(InputError, match=r"has changed since revision 1 \(Other: Reclassified"):
        stale.decide("dismiss", *WHO, defects=[1])
    assert stale.decide("dismiss", *WHO, defects=[2]).revision == 3


def test_an_undone_addition_leaves_all_as_it_was(folder):
    before = Inspection.load(folder).revise({"max_local_porosity": "9 %", "window": "1.4 mm"})
    place = before.defects.select("x", "y", "z").row(0)
    over = before.decide("add", *WHO, kind="crack", place=place, size=1.6)
    assert over.judgement.checks[0].value >= before.judgement.checks[0].value  # it hides no void
    over.decide("undo", *WHO, undoes=over.revision)
    after = Inspection.load(folder)
    np.testing.assert_array_equal(after.found.numbers[whole(SHAPE)], before.found.numbers[whole(SHAPE)])
    assert after.summary | {"revision": 2} == before.summary
    assert (after.indications.equals(before.indications), after.defects.equals(before.defects)) == (True,) * 2


def test_an_added_defect_has_the_volume_of_its_kind(folder):
    result = Inspection.load(folder).decide("add", *WHO, kind="crack", place=(8, 3, 2), size=2)
    volumes = [result.defects["volume"][-1]]
    assert result.defects["sqrt_area"][-1] == pytest.approx(np.pi**0.5, 1e-5)  # face on, which is the worst
    for kind in ("lack of fusion", "pore"):
        result = result.decide("reclassify", *WHO, defects=[4], kind=kind)
        volumes.append(result.defects["volume"][-1])
    assert volumes == pytest.approx([4 / 3 * np.pi * thickness / 2 for thickness in (VOXEL, 0.5, 2)], 1e-5)


def test_a_change_of_rules_says_what_changed_and_who_changed_it(folder, monkeypatch):
    monkeypatch.setenv("LOGNAME", "ngoc")
    Inspection.load(folder).revise({"max_diameter": "2 mm", "max_porosity": "1 %", "part": "<i>7</i>"})
    line = json.loads((folder / "decisions.jsonl").read_text())
    assert (line["name"], line["earlier_rules"], line["earlier_verdict"]) == ("ngoc", RULES, "reject")
    assert Inspection.load(folder).record[0].describe() == (
        "Changed the limit on diameter from 1 mm to 2 mm; "
        "removed the size below which defects are left out, which was 0.3 mm"
    )
    with pytest.raises(InputError, match="name has no letter"):
        Inspection.load(folder).revise(RULES, "\u200b")


def test_force_replaces_revisions_but_never_decisions(fresh, folder):
    result = Inspection.load(folder).revise({"max_count": 9})
    fresh.save(folder, force=True)
    assert (Inspection.load(folder).revision, (folder / "revisions/2").exists()) == (1, False)
    with pytest.raises(InputError, match="replaced"):
        result.decide("dismiss", *WHO, defects=[1])
    Inspection.load(folder).decide("dismiss", *WHO, defects=[1])
    with pytest.raises(InputError, match="decisions"):
        fresh.save(folder, force=True)
    (folder / "decisions.jsonl").unlink()
    fresh.save(folder, force=True)


def test_close_ups_serve_until_the_scan_is_back(fresh, loaded, folder, tmp_path):
    for cut in (cut for number in (1, 2, 3) for cut in loaded.cuts(number)):
        for box in (cut, tuple(slice(span.start, span.stop, 3) for span in cut)):
            assert loaded.shows(box)
            np.testing.assert_array_equal(loaded.scan.voxels[box], fresh.scan.voxels[box])
    assert not loaded.shows(whole(SHAPE))
    assert np.corrcoef(*(one.scan.voxels[whole(SHAPE)].ravel() for one in (loaded, fresh)))[0, 1] > 0.8
    result = Inspection.load(folder)
    with pytest.raises(InputError, match="checksum"):
        result.with_scan(Volume(scanned(bar(), 0.01, 0.5)))
    result.with_scan().decide("add", *WHO, kind="pore", place=(8, 3, 2), size=0.4)
    result = Inspection.load(folder)
    np.testing.assert_array_equal(result.scan.voxels[result.cuts(4)[1]], fresh.scan.voxels[result.cuts(4)[1]])


def test_close_ups_are_bounded_and_those_that_a_rule_names_come_first(fresh, tmp_path, monkeypatch):
    monkeypatch.setattr(closeups, "MOST_BYTES", 3 * 25**2 * 4)
    (scan, found), place = (fresh.scan, fresh.found), tmp_path / "revisions/1"
    place.mkdir(parents=True)
    (place / "closeups.zip").write_bytes(closeups.pack_close_ups(scan, found, [3, 1, 2]))
    kept = closeups.CloseUps(SHAPE, closeups.coarse_copy(scan), scan.checksum, tmp_path)
    assert [kept.shows(fresh.cuts(number)[2]) for number in (1, 2, 3)] == [False, False, True]


def repacked(folder, name, change):
    """Change the arrays of one entry in the evidence, as no accident could."""
    with zipfile.ZipFile(io.BytesIO((folder / "evidence.zip").read_bytes())) as old:
        entries = {one: old.read(one) for one in old.namelist()}
    arrays = safetensors.numpy.load(entries[name])
    entries[name] = safetensors.numpy.save(
        {key: np.ascontiguousarray(change(one)) for key, one in arrays.items()}
    )
    entries["evidence.json"] = json.dumps(json.loads(entries["evidence.json"]) | {"rules": None})
    with zipfile.ZipFile(folder / "evidence.zip", "w") as new:
        for one, content in entries.items():
            new.writestr(one, content)


def linked_out(folder, name):
    (folder / name).rename(folder.parent / "outside")
    (folder / name).symlink_to(folder.parent / "outside")


def with_text(path, old, new):
    path.write_text(path.read_text().replace(old, new))


DAMAGE = {
    "no evidence": lambda folder: (folder / "evidence.zip").unlink(),
    "no rules": lambda folder: (folder / "revisions/1/rules.zip").unlink(),
    "cut short": lambda folder: (folder / "evidence.zip").write_bytes(
        (folder / "evidence.zip").read_bytes()[:-99]
    ),
    "no summary": lambda folder: (folder / "summary.json").write_text("[1]"),
    "newer": lambda folder: with_text(folder / "summary.json", '"format_version": 4', '"format_version": 9'),
    "melt pool": lambda folder: with_text(folder / "summary.json", '"ct"', '"meltpool"'),
    "record": lambda folder: (folder / "decisions.jsonl").write_text('"x"\n'),
    "runs": lambda folder: repacked(folder, "runs/0/0", lambda array: -array),
    "outlines": lambda folder: repacked(folder, "boundaries", lambda array: array * 999),
    "codec": lambda folder: with_text(folder / "probability.ome.zarr/0/.zarray", '"blosc"', '"pickle"'),
    "linked file": lambda folder: linked_out(folder, "evidence.zip"),
    "linked revisions": lambda folder: linked_out(folder, "revisions"),
    "linked chunk": lambda folder: linked_out(folder, "probability.ome.zarr/0/0"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_folder_is_an_error(folder, damage):
    """Even one whose checksums have been made anew."""
    DAMAGE[damage](folder)
    reseal(folder)
    with pytest.raises(InputError):
        result = Inspection.load(folder)
        assert result.part.any() and result.probability.any()


@pytest.mark.parametrize("version", [1, 2])
def test_an_older_result_can_reject_but_never_accept(version, run):
    folder = Path(shutil.copytree(DATA / f"inspection-{version}", "old"))
    result, table = Inspection.load(folder), pl.read_csv(folder / "defects.csv")
    assert (result.verdict, result.labels[20, 30, 50]) == ([None, "reject"][version - 1], 1)
    assert result.defects["volume"].to_list() == table["volume"].to_list()
    for stored, reason in zip(shown(folder).get("rules", ()), result.summary["reasons"], strict=True):
        assert reason.startswith(
            "No defect may be more than 0.12 mm across. The largest void or inclusion is 0.182 mm across."
        )
        assert stored["reason"] in reason
    corner = {"box": {"x": ["0.95 mm", "2 mm"], "z": ["0 mm", "0.6 mm"]}}
    for rules, outcome, cause in (
        ({"max_diameter": "0.12 mm"}, "reject", "defect 1"),
        ({"max_porosity": "0.05 %"}, "reject", "0.14"),
        ({"max_diameter": "0.4 mm", "merge_within": "1 mm"}, "reject", "defect 1+2"),
        ({"zones": {"it": corner | {"max_count": 0}}}, "reject", "voids and inclusions is 1 (defect 1)"),
        ({"max_diameter": "1 mm"}, "review", "holds neither the gaps"),
        ({"zones": {"it": corner | {"max_porosity": "0.01 %"}}}, "review", "where the part's material lies"),
        ({"min_surface_distance": "1 mm"}, ["review", "reject"][version - 1], ["depths", "0.2"][version - 1]),
    ):
        verdict = result.judge(rules)
        assert (verdict.outcome, cause in verdict.reasons[0]) == (outcome, True), verdict.reasons
    Path("rules.toml").write_text('max_diameter = "0.12 mm"')
    assert run("judge", folder, "--rules", "rules.toml")[0] == 3
    assert Inspection.load(folder).decide("dismiss", *WHO, defects=[1]).verdict == "review"
    assert (Inspection.load(folder).summary, shown(folder)["defects"]) == (shown(folder), 2)
    assert pl.read_csv(folder / "revisions/1/defects.csv").equals(table)


def test_a_shape_is_judged_after_loading_and_its_findings_can_be_dismissed(tmp_path):
    """A stepped plate with a lump 4 voxels high on it, and a pit as deep in its thin end."""
    solid = [np.s_[8:36, 8:24, 8:56], np.s_[8:20, 24:52, 8:56], np.s_[20:27, 24:32, 8:22]]
    density, boxes = np.zeros((44, 60, 64)), []
    for box in solid:
        density[box] = 1
        boxes.append(
            trimesh.creation.box(bounds=VOXEL * (np.array([[s.start, s.stop] for s in box]).T[:, ::-1] - 0.5))
        )
    trimesh.boolean.union(boxes).export(tmp_path / "plate.stl")
    density[36:40, 12:20, 40:48], density[16:20, 36:46, 34:44] = 1, 0
    zone = {"frame": "part", "box": {"y": ["3 mm", "6 mm"], "z": ["0 mm", "3 mm"]}, "min_wall": "1 mm"}
    rules = {"max_deviation": "0.2 mm", "zones": {"thin": zone}}
    scan = Volume(scanned(density, 0.01), (VOXEL,) * 3)
    fresh = VolumeDetector(detector="contrast").inspect(scan, cad=tmp_path / "plate.stl", rules=rules)
    (tmp_path / "plate.stl").unlink()
    result = Inspection.load(fresh.save(tmp_path / "out").parent)
    assert result.judgement == fresh.judgement == result.judge(rules)
    wall = result.judge({"min_wall": "1.5 mm"})
    assert (wall.outcome, wall) == ("reject", fresh.judge({"min_wall": "1.5 mm"}))
    assert [check.outcome for check in result.judgement.checks[:2]] == ["reject", "reject"]
    lump, pit = (result.defects.filter(side)["id"].to_list() for side in (pl.col("z") > 3, pl.col("z") < 3))
    result = result.decide("dismiss", *WHO, defects=lump)
    assert [check.outcome for check in result.judgement.checks[:2]] == ["reject", "reject"]
    assert result.decide("dismiss", *WHO, defects=pit).verdict == "accept"
    assert result.judge({"max_diameter": "5 mm"}).outcome == "review"
    assert result.decide("confirm", *WHO, defects=lump).judge({"max_diameter": "5 mm"}).outcome == "reject"
