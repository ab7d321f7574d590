"""Scans that arrive in a folder, as scanners and networks really deliver them."""

import threading
import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import SimpleITK as sitk
import tifffile
from records import cube

from flawlight import Inspection
from flawlight.api.inspector import Inspector
from flawlight.io.scans.listing import scans_in

WATCH = "inspect", "inbox", "--watch", "--out", "out", "--detector", "contrast", "--voxel-size", "20um"
QUICK = "--rules", "rules.toml", "--settle", "0.3", "--patience"


@pytest.fixture
def inspections(run, monkeypatch):
    """The name and the depth of each scan whose inspection has ended."""
    Path("inbox").mkdir()
    Path("rules.toml").write_text('max_diameter = "0.1 mm"')
    names, inspect = [], Inspector.inspect

    def counted(self, scan, **options):
        result = inspect(self, scan, **options)
        names.append((scan.name.removeprefix("inbox/"), scan.shape[0]))
        return result

    monkeypatch.setattr(Inspector, "inspect", counted)
    return names


def index():
    rows = pl.read_csv("out/index.csv", infer_schema=False).select("scan", "verdict").rows()
    return {scan.removeprefix("inbox/"): verdict for scan, verdict in rows}


def tiff_bytes(kind):
    tifffile.imwrite("whole.tif", cube(kind))
    return Path("whole.tif").read_bytes()


def write_slices(name, levels, kind="flawed", pause=0):
    Path("inbox", name).mkdir(exist_ok=True)
    for level in levels:
        tifffile.imwrite(f"inbox/{name}/slice{level:03}.tif", cube(kind)[level])
        time.sleep(pause)


def test_each_scan_is_inspected_once_it_is_whole_and_each_bad_one_says_why(run, inspections):
    sound, flawed = tiff_bytes("sound"), tiff_bytes("flawed")
    sitk.WriteImage(sitk.GetImageFromArray(cube("flawed")), "pair.mhd")
    Path("inbox/cut.tif").write_bytes(sound[: len(sound) // 2])
    Path("inbox/odd.xyz").write_bytes(b"?")
    for name in ("notes.txt", "Thumbs.db", "copy.tif.part"):
        Path("inbox", name).write_bytes(sound)

    def scanner():
        Path("pair.raw").rename("inbox/pair.raw")
        with Path("inbox/slow.tif").open("wb", buffering=0) as file:
            for piece in np.array_split(np.frombuffer(flawed, np.uint8), 3):
                file.write(piece)
                time.sleep(0.8)  # a stall that is longer than the watch waits
        Path("pair.mhd").rename("inbox/pair.mhd")
        write_slices("stack", range(32), pause=0.03)
        for day in ("monday", "tuesday"):
            Path("inbox", day).mkdir()
            Path("inbox", day, "part.tif").write_bytes(sound if day == "monday" else flawed)

    (thread := threading.Thread(target=scanner)).start()
    code, _, errors = run(*WATCH, *QUICK, 2)
    thread.join()
    whole = {"slow.tif": "reject", "pair.mhd": "reject", "stack": "reject"}
    whole |= {"monday/part.tif": "accept", "tuesday/part.tif": "reject"}
    assert (code, index()) == (2, whole | {"cut.tif": "error", "odd.xyz": "error"})
    assert sorted(inspections) == sorted((name, 32) for name in whole)
    assert "odd.xyz: unknown format" in errors
    assert "cut.tif" in errors

    Path("inbox/cut.tif").write_bytes(sound)
    Path("inbox/odd.xyz").unlink()
    Path("inbox/slow.tif").write_bytes(flawed)  # the same scan, copied again
    run(*WATCH, *QUICK, 0)
    assert (inspections[len(whole) :], index()["cut.tif"]) == ([("cut.tif", 32)], "accept")


def test_a_name_that_is_used_again_loses_no_result_and_a_stalled_stack_leaves_none(run, inspections):
    Path("inbox/part.tif").write_bytes(tiff_bytes("sound"))
    write_slices("stack", range(10))
    write_slices("again", range(32), "sound")
    run(*WATCH, *QUICK, 0)
    Inspection.load("out/part").decide("sign", "A. Inspector")
    Path("inbox/part.tif").write_bytes(tiff_bytes("flawed"))
    write_slices("stack", range(10, 32))
    write_slices("again", range(32))
    assert run(*WATCH, *QUICK, 0)[0] == 3
    earlier = {f"{name} (an earlier scan of this name)": "accept" for name in ("part.tif", "again")}
    assert index() == earlier | dict.fromkeys(("part.tif", "stack", "again"), "reject")
    assert (Inspection.load("out/part").signatures[0].name, Inspection.load("out/part-2").verdict) == (
        "A. Inspector",
        "reject",
    )
    assert run("verify", "out/part")[0] == 0


def test_neither_a_fault_of_the_program_nor_a_scan_that_kills_it_stops_the_line(
    run, inspections, monkeypatch
):
    for name in "abc":
        Path(f"inbox/{name}.tif").write_bytes(tiff_bytes("sound"))
    inspect = Inspector.inspect

    def faulty(self, scan, **options):
        if fault := {"inbox/a.tif": SystemExit(137), "inbox/b.tif": ZeroDivisionError()}.get(scan.name):
            raise fault
        return inspect(self, scan, **options)

    monkeypatch.setattr(Inspector, "inspect", faulty)
    assert [run(*WATCH, *QUICK, 0)[0] for _ in range(4)] == [137, 137, 137, 2]
    assert index() == {"a.tif": "error", "b.tif": "error", "c.tif": "accept"}
    assert "cut short three times" in Path("out/index.csv").read_text()


def test_a_watch_that_cannot_work_is_refused_at_once(run, inspections):
    Path("leaks.toml").write_text('forbidden = ["leak"]')
    for arguments, cause in (
        ((*WATCH, "--rules", "leaks.toml"), "needs the part's drawing"),
        ((*WATCH, "--serial", "1"), "--pattern"),
        ((*WATCH, "--out", "inbox"), "choose another folder"),
        (("inspect", "nowhere", *WATCH[2:]), "is not a folder"),
    ):
        code, _, error = run(*arguments, "--patience", 0)
        assert (code, cause in error) == (2, True)


def test_a_vendors_folder_and_a_header_that_names_its_voxels_are_one_scan_each(tmp_path):
    names = [
        "job/scan.vgi",
        "job/scan.vol",
        "job/proj_0001.tif",
        "job/scan.xtekct",
        "a.nii.gz",
        "a.hdr",
        "a.img",
    ]
    for name in [
        *names,
        "b.mhd",
        "data.raw",
        "a.raw.part",
        "more data.raw",
        "z.zarr/zarr.json",
        "z.zarr/c/0",
    ]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("ElementDataFile = data.raw" * (name == "b.mhd"))
    found = {scan.name: sorted(file.name for file in files) for scan, files in scans_in(tmp_path).items()}
    assert found == {
        "scan.vgi": ["scan.vgi", "scan.vol"],
        "a.nii.gz": ["a.nii.gz"],
        "a.hdr": ["a.hdr", "a.img"],
        "b.mhd": ["b.mhd", "data.raw"],
        "more data.raw": ["more data.raw"],
        "z.zarr": ["0", "zarr.json"],
    }
