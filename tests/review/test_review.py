"""The workbench: its guards, its slices, and a review in a real browser."""

import base64
import json
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import dask.array as da
import numpy as np
import polars as pl
import pytest
import safetensors.numpy
import tifffile
from bracket import SIDE, VOXEL, drawing, pose
from documents import pages_of, undrawn
from finned import finned_block
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect
from records import certificate, reseal
from workbench import DESIGN, PORES, ROI, RULES, WHO, Client, copied, decide, in_scan, porous_bracket, serving

from flawlight import InputError, Inspection, Volume, open_volume
from flawlight.report import inspection as result_module
from flawlight.results.verification import verify
from flawlight.review.copies import ScanCopies
from flawlight.review.guards import MOST_BYTES
from flawlight.review.recurring import recurring_places

UNSEEN = "Is the part sound here, where the scan cannot show it?"
NAME = "Zoë <img src=x onerror=alert(1)>"


@pytest.fixture(scope="module", autouse=True)
def _no_pictures():
    """The offline report's pictures are most of what a revision takes, and have tests of their own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(result_module, "inspection_page", undrawn("revision"))
        yield


@pytest.fixture(scope="module")
def inspected(tmp_path_factory):
    return porous_bracket(tmp_path_factory.getbasetemp())


@pytest.fixture
def folder(inspected, tmp_path):
    return copied(inspected, tmp_path)


@pytest.fixture(scope="module")
def reader(inspected, tmp_path_factory):
    """A server for the tests that change nothing."""
    home = tmp_path_factory.mktemp("reader")
    (home / "secret.txt").write_text("secret")
    with serving(copied(inspected, home)) as client:
        client.settled()
        yield client
        assert client.json("status")["revision"] == 1


DISMISSAL = json.dumps({"action": "dismiss", "defects": [1], **WHO})


def test_only_the_loopback_address_is_listened_on(reader):
    assert reader.server.listener.getsockname()[0] == "127.0.0.1"


@pytest.mark.parametrize("path", ["", "parts/0/", "parts/0/review", "parts/0/grid", "static/workbench.js"])
def test_nothing_is_served_without_the_token(reader, path):
    assert reader.send(f"/{reader.token}/{path}").status in (200, 307)
    for wrong in ("", "x/", f"{reader.token[:-1]}/", f"{reader.token}x/", "None/", "%C3%A9/"):
        response = reader.send(f"/{wrong}{path}")
        assert response.status == 403
        assert reader.token.encode() not in response.body
    assert reader.send("/parts/0/decide", DISMISSAL, {"Origin": reader.origin}).status == 403


def test_the_address_that_starts_the_browser_works_once(reader):
    path = reader.server.guarded.single_use_address.removeprefix(reader.origin)
    assert reader.token not in path
    assert reader.send(path).headers["location"] == f"/{reader.token}/"
    assert reader.send(path).status == 403


def test_another_host_is_refused(reader):
    path = f"/{reader.token}/parts/0/grid"
    assert reader.send(path, headers={"Host": f"localhost:{reader.port}"}).status == 200
    for host in (f"other.invalid:{reader.port}", f"127.0.0.1.invalid:{reader.port}", "127.0.0.1", ""):
        assert reader.send(path, headers={"Host": host}).status == 403


def test_another_origin_is_refused(reader):
    path = f"/{reader.token}/parts/0/"
    assert reader.send(f"{path}decide", DISMISSAL).status == 403
    for origin in ("http://other.invalid", "null", "http://127.0.0.1", f"{reader.origin}0"):
        assert reader.send(f"{path}decide", DISMISSAL, {"Origin": origin}).status == 403
        assert reader.send(f"{path}review", headers={"Origin": origin}).status == 403
    assert reader.get("decide", action="dismiss", defects=1, **WHO).status == 404


@pytest.mark.parametrize(
    "path",
    [
        *("static/../app.py", "static/%2e%2e/app.py", "static/", "parts/1/grid", "parts/-1/grid", "batch"),
        *("parts/0/summary.json", "parts/0/../../secret.txt", "parts/0/..%2fsecret.txt", "../secret.txt"),
    ],
)
def test_no_file_is_served_by_its_path(reader, path):
    assert reader.send(f"/{reader.token}/{path}").status == 404


def test_the_page_may_load_nothing_from_elsewhere(reader):
    policy = reader.send(f"/{reader.token}/parts/0/").headers["content-security-policy"]
    sources = dict(part.split(" ", 1) for part in policy.split("; "))
    assert sources["default-src"] == sources["frame-ancestors"] == "'none'"
    assert {source for name, source in sources.items() if name.endswith("-src")} == {"'none'", "'self'"}


def test_bad_requests_are_refused_with_a_reason(reader):
    path, origin = f"/{reader.token}/parts/0/decide", {"Origin": reader.origin}
    assert reader.send(path, "", origin | {"Content-Length": str(MOST_BYTES + 1)}).status == 413
    assert reader.send(path, "", origin | {"Transfer-Encoding": "chunked"}).status == 413
    rules = {"name": "rules.toml", "content": base64.b64encode(b"max_diameter = 3").decode()}
    zone = {"zones": {"a": {"mask": "../scan.tif", "max_count": 0}}}
    whole = {"row": 0, "row_end": SIDE, "column": 0, "column_end": SIDE}
    for response, reason in [
        (reader.send(path, "[1]", origin), "JSON object"),
        (reader.send(path, "{", origin), "JSON object"),
        (reader.post("decide", action="dismiss", defects=[1], name=" ", reason="Seen"), "name"),
        (reader.post("decide", action="dismiss", defects=[999], **WHO), "no defect 999"),
        (reader.post("decide", action="sign", **WHO), "action"),
        (reader.post("pdf", revision=1, sign=True, name="A", logo=rules), "logo"),
        (reader.post("pdf", revision=7, sign=True, name="A"), "has changed"),
        (reader.post("pdf", revision=1, sign=True, name="A", certificate=rules), "no .p12"),
        (reader.post("apply-rules", rules=RULES, revision=1, **WHO), "the rules in force"),
        (reader.post("read-rules", **rules), "rules.toml: max_diameter"),
        (reader.post("try-rules", rules=zone), "flawlight judge"),
        (reader.post("apply-rules", rules=zone, revision=1, **WHO), "flawlight judge"),
        (reader.get("plane", axis=0, index=SIDE, **whole), "not in the scan"),
        (reader.get("plane", axis=3, index=0, **whole), "axis"),
        (reader.get("shape", number=999), "no defect 999"),
        (reader.get("gap", number=0), "number"),
        (reader.get("table", sort="x"), "sort"),
    ]:
        assert (response.status, reason in response.body.decode()) == (400, True), response.body


@given(axis=st.integers(0, 2), at=st.integers(-3, 3), step=st.integers(1, 3), row=st.integers(0, 20))
def test_a_slice_has_the_scans_own_values_under_the_results_layers(reader, inspected, axis, at, step, row):
    index = round(in_scan(PORES[0][0])[axis]) + at
    plane = reader.plane(axis, index, step=step, row=row, column=1, layers="outlines,probability,gaps")

    def cut_of(values, within=np.s_[:]):
        whole = np.zeros((SIDE,) * 3)
        whole[within] = values
        return whole.take(index, axis)[row::step, 1::step]

    labels = np.zeros(plane["grey"].shape)
    labels.flat[plane["indices"]] = plane["numbers"]
    np.testing.assert_array_equal(plane["grey"], cut_of(inspected.grey))
    np.testing.assert_array_equal(labels * (labels <= 2), cut_of(inspected.result.labels, ROI))
    np.testing.assert_allclose(
        plane["probability"] / 255, cut_of(inspected.result.probability, ROI), atol=0.002
    )


def test_the_gaps_and_the_nominal_outline_lie_where_they_should(reader, inspected):
    index = round(in_scan((-9, -15, 8))[1])
    plane = reader.plane(1, index, layers="gaps,nominal")
    assert plane["gaps"][np.isnan(inspected.grey[:, index])].all()
    assert plane["gaps"].sum() < 0.02 * SIDE**2
    turn, middle = pose(0)
    on_drawing = (np.insert(plane["nominal"], 1, index, axis=1) - middle) @ turn
    assert len(on_drawing) > 100
    assert np.abs(DESIGN(on_drawing.T)).max() < 1  # voxels


def test_a_defects_shape_encloses_its_voxels(reader, inspected):
    mesh = safetensors.numpy.load(reader.get("shape", number=1).body)
    first, second, third = (mesh["vertices"][corner].astype(float) for corner in mesh["faces"].T)
    volume = np.einsum("na,na", first, np.cross(second, third)) / 6
    voxels = (inspected.result.labels == 1).sum()
    assert volume / VOXEL**3 == pytest.approx(voxels, rel=0.4)  # smoothing rounds it off
    centre = mesh["vertices"].mean(axis=0)[::-1] / VOXEL + (SIDE - 1) / 2  # places are from the scan's middle
    np.testing.assert_allclose(centre, in_scan(PORES[0][0]), atol=0.5)


@pytest.mark.parametrize("kind", ["raw", "lazy", "no room"])
def test_the_copies_give_every_slice_and_nothing_that_they_lack_yet(kind, tmp_path, monkeypatch):
    monkeypatch.setattr("flawlight.io.volume._SLAB", 3 * 40 * 35)
    grey = np.random.default_rng(0).integers(1, 9999, (11, 40, 35)).astype(">u2")
    np.save(tmp_path / "scan.npy", grey)
    lazy = Volume(da.from_array(grey, 5))
    if kind == "no room":
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
        with pytest.raises(InputError, match="no room to unpack"):
            ScanCopies(lazy)
    copies = ScanCopies(lazy if kind == "lazy" else open_volume(tmp_path / "scan.npy"))

    def check(*_):
        for cut in (
            np.s_[9:10:2, 1:40:2, 0:35:2],
            np.s_[1:11:2, 7:8:2, 3:30:2],
            np.s_[2:11:1, 0:40:1, 34:35:1],
        ):
            values = copies[cut]
            np.testing.assert_array_equal(values, grey[cut][: len(values)])
            assert values.shape == grey[cut].shape or (copies.done < len(grey) and len(grey[cut]) > 1)

    check()
    copies.make(check)
    np.testing.assert_array_equal(copies.unpacked.read(), grey)


def test_another_scan_in_its_place_is_withdrawn_before_any_decision(folder, inspected):
    other = inspected.grey.copy()
    other[0, 0, 0] += 1
    tifffile.imwrite(folder.parent / "scan.tif", other)
    with serving(folder) as client:
        response = client.post("decide", action="dismiss", defects=[1], **WHO)
        assert (response.status, b"checksum differs" in response.body) == (400, True)
        assert "checksum differs" in client.json("status")["problem"]
        assert "coarse" in client.plane(0, 0)
        assert client.post("locate", path=str(folder.parent / "scan.tif")).status == 400
        assert "coarse" in client.plane(0, 0)
    assert not (folder / "decisions.jsonl").exists()


@pytest.mark.parametrize("name", ["inspection-1", "inspection-2", "inspection-3"])
def test_a_result_of_an_earlier_release_opens(name, tmp_path):
    with serving(shutil.copytree(Path(__file__).parents[1] / "data" / name, tmp_path / name)) as client:
        review = client.json("review")
        assert ("inspect the scan again" in review["sections"][0]["blocks"][0]["note"]) == (
            name != "inspection-3"
        )
        assert not review["bars"]
        place = client.json("defect", number=1)["place"]
        _, rows, columns = client.json("grid")["shape"]
        assert (
            1
            in client.plane(0, place[0], row_end=rows, column_end=columns, layers="outlines,gaps,pore")[
                "numbers"
            ]
        )
        assert {client.get(one).status for one in ("surface", "shapes", "marks", "table")} == {200}


def test_the_command_shows_a_slice_and_leaves_nothing_behind(folder, inspected, tmp_path, monkeypatch, run):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    command = [sys.executable, "-X", "importtime", "-m", "flawlight", "review", folder, "--no-browser"]
    with tempfile.TemporaryFile("w+") as log:
        server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True)
        *_, port, token, _ = server.stdout.readline().replace(":", "/").split("/")
        assert Client(int(port), token).json("grid")["shape"] == [SIDE] * 3
        assert list(temporary.iterdir())
        code, _, error = run("review", folder, "--port", port, "--no-browser")
        assert (code, "cannot listen on port" in error) == (2, True)
        server.send_signal(signal.SIGHUP)
        assert server.wait() == 0
        log.seek(0)
        assert " torch" not in log.read()
    assert not list(temporary.iterdir())
    assert run("review", temporary)[::2] == (
        2,
        f"error: {temporary}: holds no result; give the folder that flawlight inspect wrote\n",
    )


@given(seed=st.integers(0, 10**6), parts=st.integers(4, 12))
def test_a_place_recurs_only_where_one_was_planted(seed, parts):
    rng = np.random.default_rng(seed)
    points, owners = rng.uniform(0, 100, (parts * 30, 3)), np.arange(parts).repeat(30)
    points[:5] = rng.normal(20, 0.5, (5, 3))  # a cluster in one part is no recurrence
    points[29::30] = rng.normal(60, 0.3, (parts, 3))
    first, *others = recurring_places(points, owners, 100**3, 3)
    assert owners[first].tolist() == list(range(parts))
    assert np.abs(points[first] - 60).max() < 4
    assert len(others) <= 1  # one in twenty batches may have a place by chance


def test_a_clicked_face_gets_limits_and_the_other_rules_stay(folder, tabs):
    kept = {
        "hardness": "350 HV",
        "datums": ["base"],
        "features": {"base": {"at": ["0 mm", "0 mm", "-1.6 mm"]}},
    }
    kept["zones"] = {"plate": {"box": {"z": ["-9 mm", "-8 mm"]}, "ignore": True}}
    drawing(DESIGN).export(finished := folder.parent / "finished.stl")
    before = Inspection.load(folder).revise(RULES | kept | {"machined": finished}).rules.as_given()
    with serving(folder) as client:
        assert b"surface" in client.post("face", place=(VOXEL * in_scan((-5, 5, 5))[::-1] + 9).tolist()).body
        assert b"needs the file" in client.post("try-rules", rules=RULES | {"machined": "other.stl"}).body
        page = tabs(client)
        expect(page.locator("#details h2")).not_to_be_empty()
        for axis, index in zip("zyx", in_scan((0, 0, 16)).round(), strict=True):
            page.fill(f"#view-{axis} input", f"{index:.0f}")
        page.get_by_role("button", name="Feature").click()
        added = page.get_by_role("group", name="New feature: a plane")
        added.get_by_label("name").fill("side")
        added.get_by_label("flatness").fill("0.2 mm")
        page.fill("#rules [name=name]", "A. Inspector")
        page.fill("#rules [name=reason]", "First article")
        page.keyboard.press("Enter")
        expect(page.locator("dialog[open]")).to_have_count(0)
    result = Inspection.load(folder)
    after = result.rules.as_given()
    assert after["features"].pop("side")["at"][0] == "1.6000 mm"
    assert after == before
    assert result.features.select("name", "characteristic", "outcome").rows() == [
        ("side", "flatness", "accept")
    ]


def test_a_review_by_keyboard_ends_in_a_signed_pdf_and_survives_a_restart(folder, tabs):
    with serving(folder) as first:
        page = tabs(first)
        verdict, chosen = page.locator("#outcome"), page.locator("#details h2")
        expect(page.locator("h1")).to_have_text("<b>Bracket</b>: scan.tif")
        expect(verdict).to_have_text("reject")
        expect(page.locator("#queue b")).to_have_text([*["Is this pore real?"] * 2, UNSEEN])
        expect(page.locator("#queue small")).to_contain_text(["1. Pore", "2. Pore", "Gap 1: no data"])
        expect(chosen).to_have_text("1. Pore")
        decide(page, "d", NAME, "A ring, <script>not</script> a pore")
        expect(chosen).to_have_text("2. Pore")
        decide(page, "c", "Seen")
        expect(chosen).to_have_text("Gap 1: no data")
        decide(page, "x", "Scanned again")
        expect(page.locator("#queue")).to_contain_text("No question is open. The verdict is reject")
        for key in "tj":
            page.keyboard.press(key)
            expect(page.locator("#defects tbody tr")).to_have_count(1)
        expect(chosen).to_have_text("2. Pore, confirmed")
        decide(page, "r", "crack", "Thin")
        expect(chosen).to_have_text("2. Crack, reclassified")

        page.keyboard.press("l")
        page.keyboard.insert_text("0.5")
        page.fill("#rules [name=reason]", "Concession 12")
        page.keyboard.press("Enter")
        expect(page.locator("#rules .problem")).to_contain_text("unit")
        page.get_by_label("limit on diameter").fill("0.5 mm")
        page.press("#rules [name=reason]", "Enter")
        expect(verdict).to_have_text("accept")
        expect(page.locator("dialog[open]")).to_have_count(0)

        for key in ["m", *["Shift+ArrowRight"] * 6]:  # the ruler gives an added defect its size
            page.keyboard.press(key)
        decide(page, "a", "", "", "Missed")
        expect(page.locator("#details")).to_contain_text("0.600 mm")
        expect(verdict).to_have_text("reject")
        decide(page, "z", "It was the other pore")
        expect(verdict).to_have_text("accept")

        with page.expect_download() as download:
            decide(page, "s", "", "", "", "SN #0042")
        expect(verdict).to_have_text(f"acceptsigned by {NAME}")
        record, pdf = page.locator("#record").text_content(), download.value.path().read_bytes()
        page.close()

    text = " ".join(pages_of(pdf))
    for words in (f"Signed by {NAME}", "SN #0042", "A ring, <script>not</script> a pore", "Concession 12"):
        assert words in text
    assert (folder / "signed-revision-9.pdf").read_bytes() == pdf
    assert (folder / "report.html").read_text() == "full 9"
    actions = ["dismiss", "confirm", "clear", "reclassify", "judge", "add", "undo", "sign"]
    assert [(one.action, one.name) for one in Inspection.load(folder).record] == [
        (one, NAME) for one in actions
    ]

    with serving(folder) as second:
        assert second.send(f"/{first.token}/parts/0/review").status == 403
        page = tabs(second)
        expect(page.locator("#outcome")).to_have_text(f"acceptsigned by {NAME}")
        expect(page.locator("#record li")).to_have_count(len(actions))
        assert page.locator("#record").text_content() == record
        page.close()


def test_nothing_is_recorded_from_a_stale_dialog_a_refused_file_or_a_dead_server(folder, tabs):
    (folder.parent / "key.p12").write_bytes(certificate("Ngọc", " pass word")[0])
    with serving(folder) as client:
        page = tabs(client)
        problem = page.locator("dialog[open] .problem")
        expect(page.locator("#details h2")).to_have_text("1. Pore")
        page.keyboard.press("d")
        Inspection.load(folder).decide("reclassify", "Another tab", "Flat", defects=[1], kind="crack")
        expect(page.locator("#details h2")).to_have_text("1. Crack, reclassified")
        for name, text in WHO.items():
            page.fill(f"#decision [name={name}]", text)
        page.keyboard.press("Enter")
        expect(problem).to_contain_text("This has changed")
        page.keyboard.press("Escape")

        page.keyboard.press("s")
        page.set_input_files("[name=certificate]", folder.parent / "key.p12")
        page.fill("#signing [name=name]", "Ngọc")
        page.fill("[name=password]", " pass word")
        with page.expect_download():
            page.keyboard.press("Enter")
        expect(page.locator("dialog[open]")).to_have_count(0)

        page.keyboard.press("l")
        expect(page.locator("#rules .lapse")).to_contain_text("Ngọc signed this result")
        page.get_by_label("limit on diameter").fill("9 mm")
        page.set_input_files("#rules [name=file]", {"name": "b.toml", "mimeType": "", "buffer": b"max = 3"})
        expect(problem).to_contain_text("b.toml: max")
        page.fill("#rules [name=reason]", "Issue B")
        page.keyboard.press("Enter")
        expect(problem).to_contain_text("b.toml was refused")
        page.keyboard.press("Escape")
    page.keyboard.press("c")
    page.fill("#decision [name=reason]", "Seen")
    page.keyboard.press("Enter")
    expect(problem).to_contain_text("This decision was not recorded")
    page.close()
    assert [one.action for one in Inspection.load(folder).record] == ["reclassify", "sign"]
    found = verify(folder)
    assert (found.problems, "intact digital signature by Ngọc" in " ".join(found.checked)) == ([], True)


def test_an_excused_indication_and_the_sensitivity_show_only_when_asked_for(tmp_path, tabs):
    result = finned_block(tmp_path)
    with serving(result.folder) as client:
        level, whole = client.json("defect", number=2)["place"][0], {"row_end": 48, "column_end": 48}
        assert 2 not in client.plane(0, level, layers="outlines", **whole)["numbers"]
        assert set(safetensors.numpy.load(client.get("shapes").body)["numbers"]) == {1}
        bands = client.plane(2, 24, layers="crack", **whole)["bands"]
        assert bands[0, 0] == 0 < bands[12, 24] < bands[42, 24]  # air, the block and the fin

        page = tabs(client)
        page.get_by_role("tab", name="Defects").click()
        kinds = page.locator("#defects td:nth-child(2)")
        expect(kinds).to_have_text(["pore"])
        page.select_option("#show", label="Designed spaces (1)")
        expect(kinds).to_have_text(["designed space"])
        with page.expect_response(lambda one: "axis=0" in one.url and "chosen=2" in one.url) as plane:
            kinds.click()
        assert 2 in safetensors.numpy.load(plane.value.body())["numbers"]
        expect(page.locator("#details")).to_contain_text(result.indications["reason"][1])
        decide(page, "c", "A. Inspector", "", "It is larger than was drawn")
        expect(page.locator("#show option").first).to_have_text("Defects (2)")

        page.get_by_label("Sensitivity").select_option("crack")
        expect(page.locator("#bar span").first).to_have_text(f"{np.nanmin(result.sensitivity.crack):.3f} mm")
        page.keyboard.press("e")
        expect(page.locator("#bar")).to_contain_text("Faintest cloud")
        page.keyboard.press("p")
        expect(page.locator("#bar")).to_be_hidden()
        page.close()


def test_a_batch_leads_to_a_part_whose_views_are_linked(folder, inspected, tabs):
    batch = folder.parent / "batch"
    for number in range(1, 6):
        part = Path(shutil.copytree(folder, batch / f"part {number}"))
        if number == 4:
            summary = json.loads((part / "summary.json").read_text())
            (part / "summary.json").write_text(json.dumps(summary | {"porosity_percent": 9.0}))
        table = pl.read_csv(part / "defects.csv")  # only the second pore keeps its place on the drawing
        moved = table.with_columns(pl.col("cad_x") + number * (pl.col("id") != 2), x=pl.col("x") + number)
        moved.write_csv(part / "defects.csv")
        reseal(part)
    (batch / "link").symlink_to(folder)
    with serving(batch) as client:
        page = tabs(client)
        expect(page.locator("tbody a")).to_have_text([f"part {number}" for number in range(1, 6)])
        expect(page.locator("tr:has(.outlier) a")).to_have_text(["part 4"])
        expect(page.locator("#places li")).to_contain_text(["In 5 of 5 parts at x -0.7, y 1.4, z -0.9"])
        page.locator("#places").get_by_text("part 3").click()
        chosen, top = page.locator("#details h2"), page.locator("#view-z")
        expect(chosen).to_have_text("2. Pore")

        page.get_by_text("Find the scan").click()  # this copy of the result has none beside it
        page.keyboard.insert_text(f'"{inspected.scan}"')
        page.keyboard.press("Enter")
        expect(page.locator("#lost")).to_be_hidden()
        page.get_by_role("tab", name="Defects").click()
        page.locator("#defects tbody tr").first.click()
        expect(page.locator("#view-3d")).to_have_attribute("data-selected", "1")
        z, y, x = (int(page.locator(f"#view-{axis} input").input_value()) for axis in "zyx")
        np.testing.assert_allclose([z, y, x], in_scan(PORES[0][0]), atol=1)
        expect(top.locator("output")).to_have_text(f"slice {z} · grey {inspected.grey[z, y, x]:.0f}")
        top.hover()
        page.mouse.wheel(0, -100)
        expect(top.locator("b")).to_have_text(f"z = {(z + 1) * VOXEL:.1f} mm")

        # With the whole scan in view, x runs to the right and y upwards from the middle.
        page.keyboard.press("0")
        z, y, x = in_scan(PORES[1][0])
        top.locator("input").fill(str(round(z)))
        expect(top).to_have_attribute("data-slice", str(round(z)))
        area = top.locator("canvas").bounding_box()
        right, up = (np.array([x, y]) - (SIDE - 1) / 2) * min(area["width"], area["height"]) / SIDE
        page.mouse.click(area["x"] + area["width"] / 2 + right, area["y"] + area["height"] / 2 - up)
        expect(page.locator("#defects [aria-current=true] td").first).to_have_text("2")
        expect(page.locator("#view-3d")).to_have_attribute("data-selected", "2")

        # Magnified, the 3D view has the cursor in its middle.
        for axis, at in zip("zyx", in_scan(PORES[0][0]), strict=True):
            page.locator(f"#view-{axis} input").fill(str(round(at)))
        for key in "4+++++":
            page.keyboard.press(key)
        page.evaluate("new Promise(done => setTimeout(done, 300))")  # it follows once the slices rest
        page.locator("#view-3d canvas + canvas").click()
        expect(chosen).to_have_text("1. Pore")

        Inspection.load(batch / "part 3").decide("dismiss", "Another tab", "Seen", defects=[1])
        expect(chosen).to_have_text("1. Pore, dismissed")
        page.close()
