"""What an auditor can check: a result's files, its record, its signatures and its PDFs."""

import hashlib
import json
import re
import shutil
import subprocess
import warnings
from pathlib import Path

import numpy as np
import pytest
import trimesh
from documents import pages_of, undrawn
from records import certificate, cube, reseal

from flawlight import InputError, Inspection, VolumeDetector, open_volume
from flawlight.io.certificates import Certificate
from flawlight.io.meshes.files import write_mesh
from flawlight.io.meshes.mesh import Mesh
from flawlight.report import inspection
from flawlight.report.document import document
from flawlight.report.pdf import pdf_bytes, write_pdf
from flawlight.results.verification import verify
from flawlight.review import changes
from flawlight.review.session import Session

DATA = Path(__file__).parents[1] / "data"
SIGNED = "signed-revision-4.pdf"


@pytest.fixture(scope="module", autouse=True)
def _no_pictures():
    """They are most of what a report takes, and have tests of their own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(inspection, "inspection_page", undrawn("verdict"))
        yield


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("signed")


@pytest.fixture(scope="module")
def fresh(home):
    """It is saved, has its pore confirmed and its limit loosened, and is signed with a certificate."""
    np.save(home / "cube.npy", cube("flawed"))
    rules = {"part": "Cube", "max_diameter": "0.12 mm"}
    fresh = VolumeDetector(detector="contrast").inspect(open_volume(home / "cube.npy", 0.02), rules=rules)
    result = Inspection.load(fresh.save(home / "result", export="tiff").parent)
    result = result.decide("confirm", "Ngọc", "Seen", defects=[1])
    result = result.revise(rules | {"max_diameter": "0.3 mm"}, "Ngọc", "Concession 12")
    result = result.decide("sign", "Ngọc", serial="0042")
    for name, content in zip(("key.p12", "own.pem"), certificate("Ngọc Trần", "secret"), strict=True):
        (home / name).write_bytes(content)
    result.register(pdf_bytes(result, certificate=Certificate(home / "key.p12", "secret")), keep=True)
    return fresh


@pytest.fixture
def folder(fresh, home, tmp_path):
    return Path(shutil.copytree(home / "result", tmp_path / "result"))


def edit(path, old, new):
    start, found, end = path.read_text(encoding="utf-8").rpartition(old)
    assert found
    path.write_text(start + new + end, encoding="utf-8")


def test_an_unchanged_result_passes_and_says_what_is_proved(run, folder, home):
    code, output, errors = run("verify", folder, "--pdf", folder / SIGNED)
    checked, unproved = output.split("Not proved:")
    assert (code, errors) == (0, "")
    for words in (
        "made again, and is accept",
        "cube.npy have the checksum",
        "digital signature by Ngọc Trần",
    ):
        assert words in checked
    assert "That the certificate really is" in unproved
    assert "vouches for that certificate" in run("verify", folder, "--trust", home / "own.pem")[1]
    Path("other.pem").write_bytes(certificate("Ngọc Trần", "x")[1])
    assert run("verify", folder, "--trust", "other.pem")[0] == 2
    np.save("other.npy", cube("sound"))
    assert "is not the scan that was inspected" in run("verify", folder, "--scan", "other.npy")[2]


@pytest.mark.skipif(not (shutil.which("sha256sum") and shutil.which("pdfsig")), reason="needs both tools")
def test_other_tools_agree_with_the_checksums_and_the_signature(folder):
    subprocess.run(["sha256sum", "--check", "--strict", "flawlight.sha256"], cwd=folder, check=True)
    command = ["pdfsig", "-nocert", "-no-ocsp", SIGNED]
    said = subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout
    assert ("Signature is Valid" in said, "Total document signed" in said) == (True, True)


def test_a_change_to_any_one_file_fails_and_names_it(folder):
    files = [file for file in folder.rglob("*") if file.is_file()]
    assert {SIGNED, "labels.tif", "decisions.jsonl", ".zarray", "rules.zip"} < {file.name for file in files}
    for file in files:
        content = file.read_bytes()
        middle = len(content) // 2
        flipped = content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]
        for changed in (flipped, content + b"\n", None):
            file.unlink() if changed is None else file.write_bytes(changed)
            assert [one.partition(": ")[0] for one in verify(folder).problems] == [str(file)]
        file.write_bytes(content)
    shutil.copy(folder / "revisions/1/closeups.zip", folder / "revisions/2")
    assert "closeups.zip: was not written by Flawlight" in verify(folder).problems[0]


EDITS = [
    ("decisions.jsonl", r'"name": "Ng\u1ecdc"', '"name": "Someone else"'),
    ("decisions.jsonl", '"0042"', '"0043"'),
    ("decisions.jsonl", '"confirm"', '"dismiss"'),
    ("summary.json", '\n  "verdict": "accept"', '\n  "verdict": "reject"'),
    ("defects.csv", "pore", "crack"),
]


@pytest.mark.parametrize(("name", "old", "new"), EDITS)
def test_nothing_is_written_from_an_edited_result(run, folder, name, old, new):
    loaded = Inspection.load(folder)
    edit(folder / name, old, new)
    Path("rules.toml").write_text('max_diameter = "1 mm"')
    for command in ("report --pdf out.pdf", "report", "judge --rules rules.toml", "verify"):
        code, _, errors = run(*command.split(), folder)
        assert (code, f"{name}: has been changed" in errors, Path("out.pdf").exists()) == (2, True, False)
    for write in (pdf_bytes, lambda result: result.decide("sign", "Another")):
        with pytest.raises(InputError, match=name):
            write(loaded)
    reseal(folder)
    assert verify(folder).problems


def test_a_whole_forgery_is_shown_by_the_signed_pdf(folder):
    for name in ("decisions.jsonl", "summary.json"):
        (folder / name).write_bytes(re.sub(rb"\b0042\b", b"0043", (folder / name).read_bytes()))
    reseal(folder)
    (problem,) = verify(folder).problems
    assert f"{SIGNED}: has another fingerprint" in problem


def test_a_table_that_was_taken_away_is_written_again(run, folder):
    table = (folder / "defects.csv").read_bytes()
    (folder / "defects.csv").unlink()
    assert [run(command, folder)[0] for command in ("verify", "report", "verify")] == [2, 0, 0]
    assert (folder / "defects.csv").read_bytes() == table


def test_a_pdf_belongs_only_as_it_was_issued_and_only_until_the_result_changes(run, folder):
    assert run("report", folder, "--pdf", "out.pdf")[0] == run("verify", folder, "--pdf", "out.pdf")[0] == 0
    text = " ".join(pages_of(content := Path("out.pdf").read_bytes()))
    for words in (
        "Changed the limit on diameter from 0.12 mm to 0.3 mm",
        "The verdict went from reject to accept",
        "at revision 4, for the part Cube, for serial number 0042",
        "has no digital signature",
        Inspection.load(folder).fingerprint,
    ):
        assert words in text
    for other in (content.replace(b"0042", b"0043"), content + b"\n", content[:999], b""):
        Path("other.pdf").write_bytes(other)
        code, _, errors = run("verify", folder, "--pdf", "other.pdf")
        assert (code, errors.startswith("error: other.pdf")) == (2, True)
    Path("rules.toml").write_text('part = "Cube"\nmax_diameter = "0.3 mm"')
    assert run("judge", folder, "--rules", "rules.toml")[::2] == (0, "")  # the same rules change nothing
    Path("rules.toml").write_text('max_diameter = "0.1 mm"')
    stale = Inspection.load(folder)
    assert "ends the signature of Ngọc" in run("judge", folder, "--rules", "rules.toml")[2]
    assert "out.pdf: no longer holds" in run("verify", folder, "--pdf", "out.pdf")[2]
    assert "since no digital signature was checked" in run("verify", folder)[1]
    with pytest.raises(InputError, match="has changed since revision 4"):
        write_pdf(stale, "stale.pdf")


@pytest.mark.parametrize("change", ["undo", "decide", "inspect"])
def test_a_signed_pdf_that_no_longer_holds_is_set_aside(fresh, folder, change):
    content, result = (folder / SIGNED).read_bytes(), Inspection.load(folder)
    with pytest.warns(UserWarning, match="superseded"):
        if change == "inspect":
            (folder / "decisions.jsonl").unlink()
            fresh.save(folder, force=True)
        else:
            details = {"undoes": 4} if change == "undo" else {"defects": [1]}
            result.decide(change.replace("decide", "dismiss"), "Ngọc", "A mistake", **details)
    (moved,) = folder.rglob("*.pdf")
    assert (moved.parent.name, moved.read_bytes()) == ("superseded", content)
    assert (verify(folder).problems, bool(verify(folder, moved).problems)) == ([], True)


def test_a_signature_holds_only_for_its_part_and_serial_number(folder):
    result = Inspection.load(folder)
    for details, cause in (({"serial": "9"}, "number 0042, not 9"), ({"part": "Lid"}, "name Cube, not Lid")):
        with pytest.raises(InputError, match=cause):
            pdf_bytes(result, **details)
        with pytest.raises(InputError, match=cause):
            result.decide("sign", "Another", **details)
    with pytest.warns(UserWarning, match="ends the signature"):
        result = result.decide("undo", "Ngọc", "Wrong part", undoes=4).decide("sign", "Ngọc", part="Lid")
    with pytest.raises(InputError, match="for no serial number, not 7"):
        pdf_bytes(result, serial="7")
    assert "This report is about Lid: cube.npy" in pages_of(pdf_bytes(result))[-1]


def test_the_command_signs_with_a_certificate_that_it_can_open(run, folder, home, monkeypatch):
    Path("old.p12").write_bytes(certificate("Ngọc Trần", "secret", days=-1)[0])
    for file, password, cause in (
        (home / "key.p12", "wrong", "password is wrong"),
        (home / "own.pem", "secret", "no .p12"),
        ("old.p12", "secret", "is valid only"),
        (home / "key.p12", "secret", ""),
    ):
        monkeypatch.setenv("FLAWLIGHT_CERTIFICATE_PASSWORD", password)
        code, _, errors = run("report", folder, "--pdf", "out.pdf", "--certificate", file)
        assert (code, cause in errors, Path("out.pdf").exists()) == (2 * bool(cause), True, not cause)
    assert run("verify", folder, "--pdf", "out.pdf", "--trust", home / "own.pem")[0] == 0


def test_the_reports_give_the_checksums_of_the_model_and_the_drawing_as_files(run):
    np.save("cube.npy", cube("sound"))
    trimesh.creation.box([0.48] * 3).export("cube.stl")
    trimesh.creation.box([0.5] * 3).export("other.stl")
    VolumeDetector(detector="contrast").fit([open_volume("cube.npy", 0.02)]).save("model")
    inputs = "--model", "model", "--cad", "cube.stl"
    assert run("inspect", "cube.npy", "--voxel-size", "20um", "--out", "out", *inputs)[0] == 0
    result = Inspection.load("out")
    sums = dict(document(result, result.summary, "words").sections[-1].blocks[1].items)
    for name, file in (("Model file", "model"), ("Drawing file", "cube.stl")):
        assert sums[f"{name}, SHA-256"] == hashlib.sha256(Path(file).read_bytes()).hexdigest()
    assert run("verify", "out", *inputs)[0] == 0
    code, _, errors = run("verify", "out", "--model", DATA / "model-4.safetensors", "--cad", "other.stl")
    assert (code, re.findall(r"is not the (\w+)", errors)) == (2, ["model", "drawing"])


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_released_result_is_checked_as_far_as_it_can_be(version, run):
    folder = Path(shutil.copytree(DATA / f"inspection-{version}", "old"))
    code, output, _ = run("verify", folder)
    assert (code, "kept no checksums" in output, "made again" in output) == (0, True, version == 3)
    assert {file.name for file in folder.iterdir()} == {
        file.name for file in (DATA / f"inspection-{version}").iterdir()
    }
    (folder / "defects.csv").write_bytes((folder / "defects.csv").read_bytes()[:-9])
    assert "defects.csv" in run("verify", folder)[2]


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("decisions.jsonl", "A. Inspector", "Someone else"),
        ("decisions.jsonl", "B-0042", "B-0043"),
        ("summary.json", '\n  "verdict": "accept"', '\n  "verdict": "review"'),
    ],
)
def test_an_edit_to_a_result_of_format_3_is_noticed(run, name, old, new):
    edit(Path(shutil.copytree(DATA / "inspection-3", "old"), name), old, new)
    for command in ("verify old", "report old --pdf out.pdf"):
        code, _, errors = run(*command.split())
        assert (code, name in errors) == (2, True)


def test_a_result_of_format_3_is_sealed_by_its_next_write(run):
    folder = Path(shutil.copytree(DATA / "inspection-3", "old"))
    assert run("report", folder, "--pdf", "out.pdf")[0] == 0
    code, output, _ = run("verify", folder, "--pdf", "out.pdf")
    assert (code, "What the files held before revision 11" in output) == (0, True)
    assert json.loads((folder / "summary.json").read_bytes())["revision"] == 10
    edit(folder / "revisions/2/summary.json", "reject", "accept")
    assert "revisions/2/summary.json" in run("verify", folder)[2]


def test_trust_is_in_the_pdf_that_was_named_and_not_in_a_later_one(folder, home):
    result = Inspection.load(folder).decide("sign", "Ann")
    result.register(pdf_bytes(result), keep=True)
    result = result.decide("sign", "Ngọc")
    result.register(pdf_bytes(result, certificate=Certificate(home / "key.p12", "secret")), keep=True)
    (problem,) = verify(folder, folder / "signed-revision-5.pdf", trust=home / "own.pem").problems
    assert "has no digital signature" in problem


def test_what_a_file_manager_leaves_is_no_change(folder):
    for name in (".DS_Store", "._1", "Desktop.ini", ".directory", "@eaDir/1"):
        for inner in ("revisions", "labels.ome.zarr/0"):
            (file := folder / inner / name).parent.mkdir(exist_ok=True)
            file.touch()
    assert verify(folder).problems == []


@pytest.mark.parametrize("is_older", [False, True])
def test_a_copy_that_lacks_its_hidden_manifest_opens_and_is_mended(run, folder, is_older):
    folder = shutil.copytree(DATA / "inspection-3", Path("older")) if is_older else folder
    (folder / ".flawlight-inspection").unlink()
    assert run("report", folder)[0] == run("verify", folder)[0] == 0


def zoned(folder, side):
    """Judge by a zone that is a cube of this `side`, at the scan's corner. The pore is at 0.32 mm."""
    trimesh.creation.box(bounds=[[0] * 3, [side] * 3]).export(mesh := folder.parent / "zone.stl")
    zone = {"mesh": str(mesh), "frame": "scan", "max_diameter": "0.12 mm"}
    with warnings.catch_warnings(action="ignore"):
        return Inspection.load(folder).revise({"zones": {"core": zone}})


def test_a_limit_that_is_changed_in_the_workbench_keeps_the_zones_of_the_result(folder):
    rules = zoned(folder, 0.6).rules.as_given() | {"max_count": 9}
    (folder.parent / "zone.stl").unlink()
    session = Session(folder)
    assert changes.try_rules(session, changes.Trial(rules=rules))["verdict"] == "reject"
    new = changes.NewRules(rules=rules, name="Ngọc", reason="Issue B", revision=5)
    assert changes.apply_rules(session, new) == {"verdict": "reject"}
    session.close()


def test_the_record_says_that_a_zone_was_redrawn_under_the_same_name(folder):
    zoned(folder, 0.6)
    assert zoned(folder, 0.6).record[-1].describe() == "Judged again by the same limits"
    assert zoned(folder, 0.2).record[-1].describe() == "Changed the shape of zone “core”"


def test_no_pdf_is_written_over_the_signed_one(run, folder):
    assert run("report", folder, "--pdf", folder / SIGNED, "--force")[0] == 2
    assert verify(folder).problems == []


def test_the_drawing_of_a_result_of_format_3_is_known_by_its_surface(tmp_path):
    kept = Inspection.load(DATA / "inspection-3").design.nominal
    for scale, problems in ((1, 0), (1.001, 1)):
        mesh = Mesh.of(scale * (kept.unit or 1) * kept.mesh.vertices, kept.mesh.faces[::-1])
        write_mesh(tmp_path / "part.stl", mesh)
        assert len(verify(DATA / "inspection-3", cad=tmp_path / "part.stl").problems) == problems
