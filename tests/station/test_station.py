"""The station: from an empty folder to a signed PDF in a real browser, and what it refuses."""

import json
import re
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from contextlib import contextmanager

import h5py
import numpy as np
import psutil
import pytest
import tifffile
import trimesh
from documents import pages_of
from phantoms import ball, scanned
from playwright.sync_api import expect

from flawlight import InputError, Inspection, VolumeDetector, open_volume
from flawlight.io.confinement import confined
from flawlight.results.batch import Batch
from flawlight.results.members import Member
from flawlight.results.verification import verify
from flawlight.review.serving import Server
from flawlight.station.app import Station

JOB = "Träger #7 & Co"
RULES = {"max_diameter": "0.4 mm"}


def write_block(path, seed, radius=0):
    density = np.zeros((40, 44, 48))
    density[6:34, 7:37, 6:42] = 1
    density[ball(density.shape, (20, 22, 24), radius) & (radius > 0)] = 0
    noise = np.random.default_rng(seed).normal(0, 0.02, density.shape)
    path.parent.mkdir(exist_ok=True)
    tifffile.imwrite(path, (scanned(density, 0) + noise).astype(np.float32))
    return path


@contextmanager
def killed(folder):
    """Start the command and give its address. Then kill it outright, and see that its workers follow."""
    command = [sys.executable, "-m", "flawlight", "serve", folder, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            workers = psutil.Process(server.pid).children()
            server.kill()
    deadline = time.monotonic() + 30
    while any(one.is_running() and one.status() != "zombie" for one in workers):
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_from_an_empty_folder_to_a_signed_pdf_with_two_kills(browser, tmp_path):
    folder, desk, page, problems = tmp_path / "station", tmp_path / "desk", browser.new_page(), []
    references = [write_block(desk / f"sound {seed}.tif", seed) for seed in range(3)]
    trimesh.creation.box((3.6, 3.0, 2.8)).export(desk / "block.stl")
    page.set_default_timeout(240_000)
    expect.set_options(240_000)
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda one: "Content Security" in one.text and problems.append(one.text))
    doing, rows = page.locator(".job output"), page.locator(".job tbody tr")

    with killed(folder) as address:
        page.goto(address)
        page.get_by_role("button", name="New job").click()
        page.get_by_label("Name of the job").fill(JOB)
        page.get_by_label("Drawing, as").set_input_files(desk / "block.stl")
        page.get_by_label("Reference scans").set_input_files(references)
        page.get_by_label("limit on diameter").fill("0.4")
        page.get_by_label("Numbers in a scan's name").fill("{build}_{serial}")
        page.get_by_label("Seconds for which").fill("0.3")
        for label, text, cause in (
            ("limit on diameter", "0.4 mm", "unit"),
            ("Voxel size", "0.1 mm", "voxel size"),
        ):
            page.get_by_role("button", name="Save and start").click()
            expect(page.locator("dialog .problem")).to_contain_text(cause)
            page.get_by_label(label).fill(text)
        page.get_by_role("button", name="Save and start").click()
        expect(doing).to_contain_text("Learning from the reference scans")
        expect(page.locator(".job progress")).to_be_visible()
    assert not (folder / JOB / "model.safetensors").exists()

    with killed(folder) as address:
        page.goto(address)
        write_block(folder / JOB / "inbox" / "B7_001.tif", 4)
        page.locator(".job input").first.set_input_files(write_block(desk / "B7_002.tif", 5, 3.2))
        expect(doing).to_contain_text("Watching the inbox")
        while not list(folder.glob("*/results/*/.flawlight-work")):
            page.wait_for_timeout(20)
    assert len(list(folder.glob("*/results/*/summary.json"))) < 2

    with killed(folder) as address:
        page.goto(address)
        expect(rows.locator(".pill")).to_have_text(["reject", "accept"])
        expect(rows.locator("td:nth-child(2)")).to_have_text(["002", "001"])
        rows.get_by_role("link", name="B7_002.tif").click()
        page.get_by_role("button", name="Yes, it is real").click()
        page.locator("#decision [name=name]").fill("A. Inspector")
        page.locator("#decision [name=reason]").fill("Seen in all three slices")
        page.keyboard.press("Enter")
        expect(page.locator("#queue")).to_contain_text("No question is open")
        page.get_by_role("button", name="Sign and PDF").click()
        expect(page.get_by_label("Serial number")).to_have_value("002")
        expect(page.get_by_label("Build")).to_have_value("B7")
        with page.expect_download() as download:
            page.get_by_role("button", name="Sign and download").click()
        text = " ".join(pages_of(download.value.path().read_bytes()))
        page.get_by_role("link", name="Batch").click()
        page.get_by_role("link", name="Station").click()
        expect(rows.first).to_contain_text("signed by A. Inspector")
    page.close()
    assert re.search(
        "Serial number 002 Build B7 .* Reject .* Signed by A. Inspector .* serial number 002", text
    )
    assert not problems
    assert not verify(folder / JOB / "results" / "B7_002", model=folder / JOB / "model.safetensors").problems
    assert Inspection.load(folder / JOB / "results" / "B7_001").summary["nominal"]["name"] == "block.stl"


@pytest.fixture
def ask(tmp_path, monkeypatch):
    """Send requests to a station that was started with one further folder, and that starts no work."""
    monkeypatch.setattr("flawlight.station.workers.Worker.run", lambda _: None)
    for name in ("station", "scanner", "private"):
        (tmp_path / name).mkdir()
    with confined([tmp_path / "station", tmp_path / "scanner"]):
        server = Server(Station(tmp_path / "station", [tmp_path / "scanner"]))
        (thread := threading.Thread(target=server.run)).start()
        origin = f"http://127.0.0.1:{server.guarded.port}"

        def ask(path, body=None, origin=origin, address=server.guarded.address):
            content = json.dumps(body).encode() if isinstance(body, dict) else body
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            try:
                with opener.open(
                    urllib.request.Request(address + path, content, {"Origin": origin})
                ) as answer:
                    return answer.status, answer.read().decode()
            except urllib.error.HTTPError as error:
                return error.code, error.read().decode()

        ask.origin = origin
        yield ask
        server.should_exit = True
        thread.join()


def test_it_has_the_workbenchs_guards_and_keeps_to_its_folders(ask, tmp_path):
    secret, job = (
        write_block(tmp_path / "private" / "secret.tif", 0),
        {"name": "a", "rules": RULES, "voxel_size": "1mm"},
    )
    (tmp_path / "scanner" / "link.tif").symlink_to(secret)
    assert ask("state", address=f"{ask.origin}/wrong/")[0] == ask("save", job, origin="null")[0] == 403
    zone = {"zones": {"a": {"mask": str(secret), "max_count": 0}}}
    for values in (
        {"references": [str(secret)]},
        {"references": [str(tmp_path / "scanner" / "link.tif")]},
        {"drawing": "../../private/secret.stl"},
        {"inbox": str(secret.parent)},
        {"rules": zone},
    ):
        status, text = ask("save", job | values)
        assert (status, "outside the folders" in text) == (400, True)
    for name in ("..", "../a", "a/b", ".a", ""):
        assert ask("save", job | {"name": name})[0] == 400
    for query in (
        "upload=12345678&name=../a&offset=0",
        "upload=..&name=a&offset=0",
        "upload=12345678&name=a&offset=9",
    ):
        assert ask(f"upload?{query}", b"x")[0] == 400
    assert not list((tmp_path / "station").rglob("*"))
    assert "private" not in ask("choices")[1]
    assert ask("jobs/a/")[0] == ask("jobs/..%2Fprivate/")[0] == 404


def test_a_job_is_plain_files_that_can_be_changed_and_shares_no_inbox(ask, tmp_path):
    inbox = str(tmp_path / "scanner")
    assert ask("save", {"name": "a", "rules": RULES, "inbox": inbox})[0] == 200
    assert "No limit is given" in ask("save", {"name": "b", "rules": {}})[1]
    assert "is taken" in ask("save", {"name": "A", "rules": RULES})[1]
    assert "watches that folder already" in ask("save", {"name": "b", "rules": RULES, "inbox": inbox})[1]
    assert "needs the part's drawing" in ask("save", {"name": "b", "rules": {"forbidden": ["leak"]}})[1]
    for end in (b"c", b"d", b"c", b"d"):  # a scan that is sent again is not inspected again
        ask("upload?upload=12345678&name=part.tif&offset=0", b"ab")
        ask("upload?upload=12345678&name=part.tif&offset=2", end)
        ask("drop", {"name": "a", "upload": "12345678"})
    assert sorted(file.read_bytes() for file in (tmp_path / "scanner").rglob("part.tif")) == [b"abc", b"abd"]
    (tmp_path / "station" / "a" / "rules.toml").write_text("max_count = 3")
    ask("pause", {"name": "a"})
    (job,) = json.loads(ask("state")[1])["jobs"]
    assert (job["state"], job["rules"]) == ("paused", {"max_count": 3})
    (tmp_path / "station" / "a" / "job.toml").write_text("format_version = 2")
    assert "newer Flawlight" in json.loads(ask("state")[1])["problems"][0]


def test_a_jobs_batch_has_its_name_and_tells_waiting_and_earlier_scans(ask, tmp_path):
    ask("save", {"name": "a", "rules": RULES})
    results, scan = tmp_path / "station" / "a" / "results", write_block(tmp_path / "scanner" / "one.tif", 0)
    VolumeDetector(detector="contrast").inspect(open_volume(scan, 0.1)).save(results / "one")
    batch = Batch(results)
    batch.members = [Member("one.tif", "replaced", "one"), Member("one.tif", "waiting", "one-2")]
    batch.write(Inspection.index_page)
    shown = json.loads(ask("jobs/a/batch")[1])
    assert (shown["name"], shown["failures"][0][2]) == ("a", "waiting")
    assert shown["parts"][0]["name"] == "one (an earlier scan of this name)"
    write_block(scan, 1)
    assert not verify(results / "one").problems
    assert verify(results / "one", scan=scan).problems


def test_no_header_or_link_leads_a_confined_reader_elsewhere(tmp_path):
    (inbox := tmp_path / "inbox").mkdir()
    (voxels := np.ones((4, 4, 4), np.uint8)).tofile(tmp_path / "secret.raw")
    header = "NDims = 3\nDimSize = 4 4 4\nElementType = MET_UCHAR\nElementDataFile = ../secret.raw\n"
    (inbox / "a.mhd").write_text(header)
    with h5py.File(tmp_path / "secret.h5", "w") as secret, h5py.File(inbox / "b.h5", "w") as file:
        secret["data"], file["data"] = voxels, h5py.ExternalLink("../secret.h5", "data")
    (inbox / "c").mkdir()
    for level in range(3):
        tifffile.imwrite(tmp_path / f"{level}.tif", voxels[0], photometric="minisblack")
        (inbox / "c" / f"{level}.tif").symlink_to(tmp_path / f"{level}.tif")
    for scan in inbox.iterdir():
        assert open_volume(scan).read().all()
        with confined([inbox]), pytest.raises(InputError, match="outside the folders"):
            open_volume(scan)
