"""A batch knows what belongs in it, whatever fails, changes or is killed."""

import hashlib
import itertools
import json
import os
import shutil
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import tifffile
import trimesh
from documents import undrawn
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test
from records import cube

from flawlight import InputError, Inspection
from flawlight.api.inspector import Inspector
from flawlight.report import inspection
from flawlight.results.batch import Batch
from flawlight.review.batch import overview

DATA = Path(__file__).parents[1] / "data"
LIMITS = {"strict": "0.12 mm", "loose": "0.3 mm"}
OPTIONS = ("--out", "out", "--detector", "contrast", "--voxel-size", "20um", "--rules", "strict.toml")


@pytest.fixture(scope="module", autouse=True)
def _quick():
    """Each scan is searched only once, and no report has pictures."""
    inspect, known = Inspector.inspect, {}

    def remembered(detector, volume, *, rules, **_):
        volume = replace(volume, data=np.array(volume.read()))
        if (key := (volume.data.tobytes(), repr(rules))) not in known:
            known[key] = inspect(detector, volume, rules=rules)
        return replace(known[key], scan=replace(known[key].scan, volume=volume))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Inspector, "inspect", remembered)
        patch.setattr(inspection, "inspection_page", undrawn("verdict"))
        yield


def put(name, kind):
    np.save(name, cube(kind.replace("cut", "sound")))
    if kind == "cut":
        os.truncate(f"{name}.npy", 999)


@pytest.fixture
def inspect(run):
    write_rules()
    return lambda *arguments: run("inspect", *OPTIONS, *arguments)


def write_rules():
    for name, limit in LIMITS.items():
        Path(f"{name}.toml").write_text(f'max_diameter = "{limit}"')


def index():
    return dict(pl.read_csv("out/index.csv").select("scan", "verdict").rows())


class Killed(BaseException):
    pass


def killed(action, renames):
    """Leave `out` as it is just before one of an action's renames, and return whether it got that far."""
    count = itertools.count()

    def watched(operation):
        def call(*arguments, **options):
            if next(count) == renames:
                shutil.copytree("out", "killed")
                raise Killed
            return operation(*arguments, **options)

        return call

    with pytest.MonkeyPatch.context() as patch, suppress(Killed):
        for name in ("rename", "replace"):
            patch.setattr(os, name, watched(getattr(os, name)))
        action()
    if was_killed := Path("killed").exists():
        shutil.rmtree("out")
        Path("killed").rename("out")
    return was_killed


def test_a_half_copied_scan_keeps_its_row_until_the_batch_is_carried_on(run, inspect):
    put("a", "sound"), put("b", "cut"), put("c", "flawed")
    assert inspect("a.npy", "b.npy")[0] == 2
    code, _, errors = run("judge", "out", "--rules", "loose.toml")
    assert (code, "b.npy" in errors, index()) == (2, True, {"a.npy": "accept", "b.npy": "error"})
    assert run("verify", "out")[0] == 2
    assert [scan for scan, *_ in overview(Batch.read(Path("out")), [Path("out/a")])["failures"]] == ["b.npy"]
    put("b", "sound")
    assert inspect("a.npy", "b.npy")[0] == run("verify", "out")[0] == 0
    assert Inspection.load("out/a").revision == 2
    assert inspect("c.npy")[0] == inspect("b.npy", "--force")[0] == 3
    assert index() == {"a.npy": "accept", "b.npy": "accept", "c.npy": "reject"}
    code, _, errors = inspect("a.npy", "c.npy", "--rules", "loose.toml")
    assert (code, errors.endswith("or use --force\n"), index()["c.npy"]) == (2, True, "reject")
    Path("out/index.csv").write_text(Path("out/index.csv").read_text().replace("reject", "accept"))
    assert "index.csv" in run("verify", "out")[2]


@pytest.mark.parametrize("again", [["--force"], [], None])
def test_a_scan_that_has_changed_never_shows_its_earlier_verdict(run, inspect, again):
    put("a", "sound"), put("b", "sound")
    assert inspect("a.npy", "b.npy")[0] == 0
    put("a", "sound")  # the same voxels at a later time are no change
    put("b", "cut")
    assert again is None or inspect("a.npy", "b.npy", *again)[0] == 2
    for command in ("judge out/b --rules loose.toml", "report out/b --pdf b.pdf", "verify out/b"):
        assert "out of date in its batch" in run(*command.split())[2]
    assert run("judge", "out", "--rules", "loose.toml")[0] == 2
    Path("a.npy").unlink(), Path("b.npy").unlink()
    assert run("judge", "out", "--rules", "loose.toml")[0] == 2
    assert index() == {"a.npy": "accept", "b.npy": "error"}


def test_a_change_to_a_slice_or_to_the_voxels_behind_a_header_counts(run, inspect):
    Path("slices").mkdir()
    for number, plane in enumerate(cube("sound")):
        tifffile.imwrite(f"slices/{number:02}.tif", plane)
    cube("sound").astype("<u2").tofile("voxels.raw")
    Path("a.mhd").write_text(
        "NDims = 3\nDimSize = 32 32 32\nElementType = MET_USHORT\nElementDataFile = voxels.raw\n"
    )
    assert inspect("slices", "a.mhd")[0] == 0
    Path("a.pdf").touch(), Path("slices/Thumbs.db").touch(), Path("slices/._00.tif").touch()
    assert run("judge", "out", "--rules", "strict.toml")[0] == 0
    tifffile.imwrite("slices/16.tif", cube("flawed")[16])
    cube("flawed").astype("<u2").tofile("voxels.raw")
    assert (run("judge", "out", "--rules", "strict.toml")[0], set(index().values())) == (2, {"error"})


def test_a_rejected_part_is_recovered_after_a_kill_in_its_swap(run, inspect):
    put("a", "flawed"), put("b", "sound")
    assert inspect("a.npy", "b.npy")[0] == 3
    assert killed(lambda: Inspection.load("out/a").revise("strict.toml"), 4)
    assert not Path("out/a/summary.json").exists()
    assert (run("judge", "out", "--rules", "strict.toml")[0], run("verify", "out")[0]) == (3, 0)


def test_a_batch_of_release_0_3_keeps_its_errors_and_its_signatures(run, inspect):
    shutil.copytree(DATA / "inspection-3", "out/bracket")
    shutil.copytree(DATA / "inspection-3", "out/b")
    Path("out/.flawlight-index").write_text("index.csv\nindex.html\n")
    Path("out/index.csv").write_text(
        "scan,verdict,defects,largest_diameter,porosity_percent,unit,reason,folder\n"
        'bracket.tif,accept,3,0.58,0.63,mm,"",bracket\n'
        "b.npy,error,,,,,b.npy: is truncated. The folder b holds an earlier run's result.,\n"
        "c.npy,error,,,,,c.npy: is truncated,\n"
    )
    put("c", "sound")
    assert inspect("c.npy")[0] == 2
    assert index() == {"bracket.tif": "accept", "b.npy": "error", "c.npy": "accept"}
    assert len(Inspection.load("out/bracket").signatures) == 1


NAMES, KINDS = st.sampled_from("ba"), st.sampled_from(["sound", "flawed", "flawed", "cut"])
CHECKSUMS = {kind: hashlib.sha256(cube(kind).tobytes()).hexdigest() for kind in ("sound", "flawed")}


class Shop(RuleBasedStateMachine):
    """What each scan holds, and each decision that was acknowledged, are kept here apart from the product."""

    def __init__(self, run):
        super().__init__()
        os.chdir(tempfile.mkdtemp(dir=self.home))
        write_rules()
        self.run, self.kinds, self.decided = run, {}, {}

    @initialize(first=KINDS, decisions=st.sampled_from([2, 1]))
    def start(self, first, decisions):
        for name, kind in zip("ab", (first, "flawed"), strict=True):
            self.copy(name, kind)
        self.inspect(force=False)
        for _ in range(decisions):
            self.decide_or_undo("b", carries_on=False)

    def copy(self, name, kind):
        put(name, kind)
        self.kinds[name] = kind

    def inspecting(self, force):
        return self.run("inspect", *OPTIONS, *(f"{name}.npy" for name in self.kinds), *["--force"] * force)[0]

    def judging(self, limit):
        return self.run("judge", "out", "--rules", f"{limit}.toml")[0]

    def deciding(self, name):
        """Dismiss the pore, or undo its dismissal. Return whether that was recorded."""
        with suppress(InputError):
            result = Inspection.load(f"out/{name}")
            details = {"undoes": result.decisions[0].revision} if result.decisions else {"defects": [1]}
            result = result.decide("undo" if result.decisions else "dismiss", "Ngọc", "Seen", **details)
            self.decided.setdefault(name, []).append(result.record[-1])
            self.happened.add(result.record[-1].action)
            return True
        return False

    @rule(force=st.booleans())
    def inspect(self, force):
        self.agree(self.inspecting(force))
        for name, kind in self.kinds.items():
            record = Path(f"out/{name}/decisions.jsonl")
            if not (record.exists() and b"dismiss" in record.read_bytes()):
                assert (index()[f"{name}.npy"] == "error") == (kind == "cut")

    @rule(name=st.sampled_from("abc"), kind=KINDS, is_inspected=st.booleans())
    def bring_a_scan(self, name, kind, is_inspected):
        is_new = name not in self.kinds
        self.copy(name, kind)
        self.inspect(force=False) if is_inspected or is_new else self.judge("strict")

    @rule(limit=st.sampled_from(sorted(LIMITS)))
    def judge(self, limit):
        self.agree(self.judging(limit), limit)

    @rule(name=NAMES, carries_on=st.booleans())
    def decide_or_undo(self, name, carries_on):
        if carries_on:
            self.inspect(force=False)
        may = index()[f"{name}.npy"] != "error" and self.kinds[name] == "flawed"
        assert self.deciding(name) == may
        self.agree()

    @rule(action=st.sampled_from(["inspect", "judge", "decide"]), renames=st.integers(0, 90))
    def kill(self, action, renames):
        if action == "inspect":
            was_killed = killed(lambda: self.inspecting(force=True), renames)
        else:
            was_killed = killed(
                lambda: self.judging("loose") if action == "judge" else self.deciding("b"), renames // 3
            )
        self.happened |= {"kill"} if was_killed else set()
        self.judge("strict")

    def agree(self, code=None, limit=None):
        verdicts = index()
        self.happened.update(verdicts.values())
        assert list(verdicts) == [f"{name}.npy" for name in self.kinds]
        worst = next((own for one, own in (("error", 2), ("reject", 3)) if one in verdicts.values()), 0)
        assert code in (None, worst)
        for name, kind in self.kinds.items():
            if verdicts[f"{name}.npy"] != "error":
                summary = json.loads(Path(f"out/{name}/summary.json").read_bytes())
                own = summary["rules_as_given"]["max_diameter"]
                fails = kind == "flawed" and own == LIMITS["strict"] and not summary["decisions"]
                assert summary["scan_sha256"] == CHECKSUMS[kind]
                assert summary["verdict"] == verdicts[f"{name}.npy"] == ("reject" if fails else "accept")
                assert own == LIMITS.get(limit, own)
        for name, entries in self.decided.items():
            record = Inspection.load(f"out/{name}").record
            assert all(entry in record for entry in entries)


def test_the_exit_code_the_index_and_the_results_agree_and_no_decision_is_lost(run, tmp_path):
    Shop.home, Shop.happened = tmp_path, set()
    chosen = settings(max_examples=6, stateful_step_count=8, derandomize=True)
    run_state_machine_as_test(lambda: Shop(run), settings=chosen)
    assert Shop.happened == {"accept", "reject", "error", "dismiss", "undo", "kill"}


@pytest.mark.parametrize("is_listed", [True, False])
def test_an_index_that_was_sorted_saved_and_copied_still_counts(run, inspect, is_listed):
    put("a", "flawed"), put("b", "sound"), put("c", "cut")
    assert inspect("a.npy", "b.npy")[0] == 3
    assert is_listed or inspect("c.npy")[0] == 2
    pl.read_csv("out/index.csv").reverse().write_csv("out/index.csv", separator=";", include_bom=True)
    for name in [".flawlight-index", *["batch.jsonl"] * (not is_listed)]:
        Path("out", name).unlink()
    assert run("verify", "out")[0] == run("judge", "out", "--rules", "loose.toml")[0] == 2 * (not is_listed)
    assert index()["a.npy"] == "accept"


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [("index.csv", "a.npy,reject", "b.npy,reject"), ("index.html", "Reject", "Accept")],
)
def test_an_edited_index_is_noticed_and_is_written_again(run, inspect, name, old, new):
    put("a", "flawed"), put("b", "sound")
    inspect("a.npy", "b.npy")
    (file := Path("out", name)).write_bytes(file.read_bytes().replace(old.encode(), new.encode()))
    assert f"{name}: does not give" in run("verify", "out")[2]
    assert run("report", "out")[0] == run("verify", "out")[0] == 0


def test_an_index_of_release_0_2_names_no_folders(run, inspect):
    shutil.copytree(DATA / "inspection-3", "out/bracket")
    Path("out/index.csv").write_text("scan,verdict,defects,largest_diameter\nbracket.tif,accept,3,0.58\n")
    assert run("judge", "out", "--rules", "strict.toml")[0] == 3


def test_a_restored_copy_of_an_earlier_parts_result_is_no_verdict(run, inspect):
    put("a", "sound"), put("b", "sound")
    inspect("a.npy", "b.npy")
    shutil.copytree("out/a", "copy")
    put("a", "flawed")
    assert inspect("a.npy")[0] == 3
    shutil.rmtree("out/a"), shutil.move("copy", "out/a")
    assert (run("judge", "out", "--rules", "strict.toml")[0], index()["a.npy"]) == (2, "error")
    assert "is of another scan" in run("report", "out/a", "--pdf", "a.pdf")[2]
    assert inspect("a.npy")[0] == 3


def test_a_linked_result_is_not_passed_over_in_silence(run, inspect):
    put("a", "sound"), put("b", "sound")
    inspect("a.npy", "b.npy")
    Path("out/latest").symlink_to("b")
    Path("out/c").symlink_to(DATA / "inspection-3")
    assert (run("judge", "out", "--rules", "strict.toml")[0], index()["c"]) == (2, "error")
    Path("out/c").unlink()
    assert run("judge", "out", "--rules", "strict.toml")[0] == 0


def test_force_leaves_a_reviewed_result_in_good_standing(run, inspect):
    put("a", "flawed"), put("b", "sound")
    inspect("a.npy", "b.npy")
    Inspection.load("out/a").decide("sign", "Ngọc")
    assert inspect("a.npy", "b.npy", "--force")[0] == 3
    code, _, errors = inspect("a.npy", "b.npy", "--force", "--rules", "loose.toml")
    assert (code, "holds an inspector's decisions" in errors) == (2, True)
    assert (run("verify", "out")[0], index()["a.npy"]) == (0, "reject")


def test_a_skipped_scan_is_not_taken_for_one_that_met_the_given_options(run, inspect):
    put("a", "flawed"), put("b", "sound")
    inspect("a.npy", "b.npy")
    shutil.copytree("out", "older", ignore=shutil.ignore_patterns("batch.jsonl"))
    trimesh.creation.box().export("cube.stl")
    assert "other settings" in inspect("a.npy", "b.npy", "--out", "older", "--cad", "cube.stl")[2]
    run("judge", "out", "--rules", "loose.toml")
    assert "has been judged by other rules since" in inspect("a.npy", "b.npy")[2]
