import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import safetensors
import safetensors.numpy
import tifffile
from phantoms import ball, rough_cylinder, scanned
from PIL import Image

from flawlight import Volume, open_volume
from flawlight.io.scans.tiff import write_tiff

PORE = ball((32, 32, 32), (10, 16, 20), 3)
QUICK = ("--detector", "contrast")


def test_from_simulation_to_score(run):
    assert run("simulate", "--out", "sound", "--count", 2, "--defects", 0, "--size", 64)[0] == 0
    assert run("simulate", "--out", "test", "--defects", 12, "--size", 64, "--seed", 9)[0] == 0
    assert run("fit", *Path("sound/scans").iterdir(), "--out", "model", *QUICK)[0] == 0
    code, output, _ = run("inspect", "test/scans/part-001.tif", "--model", "model", "--out", "out")
    assert code == 0
    assert "report.html" in output

    table, labels = pl.read_csv("out/defects.csv"), open_volume("out/labels.ome.zarr")
    required = "id kind x y z voxels volume equivalent_diameter probability uncertainty"
    assert set(required.split()) <= set(table.columns)
    assert np.bincount(labels.read().ravel())[1:].tolist() == table["voxels"].to_list()
    assert (labels.spacing, table["unit"][0]) == ((0.02,) * 3, "mm")
    for name in ("probability", "uncertainty"):
        values = open_volume(f"out/{name}.ome.zarr").read()
        assert values.shape == (64,) * 3
        assert 0 <= values.min() <= values.max() <= 1
    assert json.loads(Path("out/summary.json").read_text())["defects"] == len(table)

    score = json.loads(run("evaluate", "out", "--truth", "test/masks/part-001.tif", "--json")[1])["defects"]
    assert (score["wanted"], score["calls"]) == (12, len(table))
    assert score["found"] >= 3


@pytest.mark.parametrize(("material", "pore"), [(0, 1), (0, 255), (0, 7), (1, 2)])
def test_evaluate_reads_each_kind_of_mask(run, material, pore):
    np.save("scan.npy", scanned(~PORE))
    np.save("mask.npy", np.where(PORE, pore, material).astype(np.uint8))
    assert "lengths are in voxels" in run("inspect", "scan.npy", "--out", "out", *QUICK)[1]
    assert (
        "Found 1 of 1 labelled defect with 0 false calls" in run("evaluate", "out", "--truth", "mask.npy")[1]
    )


def cut(path, share=0.6):
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("missing.tif", lambda path: None, "no such file"),
        ("empty.tif", Path.touch, "empty"),
        ("folder", Path.mkdir, "no TIFF or PNG"),
        ("cut.tif", lambda path: (tifffile.imwrite(path, scanned(~PORE)), cut(path)), "truncated"),
        ("cut.npy", lambda path: (np.save(path, scanned(~PORE)), cut(path)), "truncated"),
        ("text.tif", lambda path: path.write_text("not an image"), "damaged"),
        ("flat.npy", lambda path: np.save(path, np.full((9, 9, 9), 7)), "constant"),
        ("nan.npy", lambda path: np.save(path, np.full((9, 9, 9), np.nan)), "NaN"),
        ("none.npy", lambda path: np.save(path, np.zeros((0, 9, 9))), "empty"),
        ("slice.tif", lambda path: tifffile.imwrite(path, scanned(~PORE)[10]), "2D"),
        ("slice.png", lambda path: Image.fromarray(scanned(~PORE)[10]).save(path), "2D"),
        ("colour.tif", lambda path: Image.new("RGB", (30, 30), "red").save(path), "colour"),
        ("objects.npy", lambda path: np.save(path, np.array([{}])), "objects"),
        ("[b]\nscan.stl", lambda path: path.write_text("solid"), "unknown format"),
    ],
)
@pytest.mark.parametrize("command", ["inspect", "fit"])
def test_a_bad_scan_gets_one_line_and_nothing_is_written(run, command, name, make, cause):
    make(Path(name))
    code, output, errors = run(command, name, "--out", "out")
    assert (code, output, errors.count("\n")) == (2, "", 1)
    assert name.replace("\n", "\\n") in errors
    assert cause in errors
    assert not Path("out").exists()


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[-2] ^= 1
    path.write_bytes(content)


def make_newer(path):
    with safetensors.safe_open(path, "numpy") as file:
        header = json.loads(file.metadata()["flawlight"]) | {"format_version": 99}
    safetensors.numpy.save_file(safetensors.numpy.load_file(path), path, {"flawlight": json.dumps(header)})


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (cut, "damaged"),
        (flip_a_bit, "damaged"),
        (make_newer, "newer Flawlight"),
        (Path.unlink, "no such model"),
        (lambda path: safetensors.numpy.save_file({"a": np.zeros(1)}, path), "not a Flawlight model"),
    ],
)
def test_a_bad_model_gets_one_line(run, spoil, cause):
    np.save("scan.npy", scanned(~PORE))
    run("fit", "scan.npy", "--out", "model.safetensors", *QUICK)
    spoil(Path("model.safetensors"))
    code, _, errors = run("inspect", "scan.npy", "--model", "model.safetensors", "--out", "out")
    assert (code, errors.count("\n")) == (2, 1)
    assert re.search(f"model.safetensors: .*{cause}", errors)


@pytest.mark.parametrize("command", ["inspect", "fit"])
def test_results_are_replaced_only_by_force_and_scans_never(run, command):
    np.save("scan.npy", scanned(~PORE))
    runs = [run(command, "scan.npy", "--out", "out", *QUICK, *force) for force in ([], [], ["--force"])]
    assert [code for code, _, _ in runs] == [0, 2, 0]
    assert runs[1][2].endswith(" or use --force\n")
    assert run(command, "scan.npy", "--out", "scan.npy", *QUICK, "--force")[0] == 2
    np.testing.assert_array_equal(np.load("scan.npy"), scanned(~PORE))


@pytest.mark.parametrize(
    "option", [("--detector", "magic"), ("--steps", 0), ("--voxel-size", 20), ("--tile", 1)]
)
def test_a_bad_option_is_named(run, option):
    np.save("scan.npy", scanned(~PORE))
    code, _, errors = run("inspect", "scan.npy", "--out", "out", *option)
    assert code == 2
    assert option[0][2:].replace("-", " ") in errors


@pytest.mark.parametrize(
    "command",
    [
        "simulate --size",
        "simulate --count",
        "simulate --defects",
        "simulate --photons",
        "simulate --meltpool --size",
        "simulate --meltpool --defects",
        *(f"inspect scan.npy --{name}" for name in ("tile", "parts", "steps", "seed", "shots", "circuits")),
        *(f"images fit scan.npy --{name}" for name in ("size", "qubits", "depth", "epochs", "shots")),
        "study autoencoders --seeds",
    ],
)
def test_an_absurd_count_is_refused(run, command):
    np.save("scan.npy", scanned(~PORE))
    code, _, errors = run(*command.split(), 10**30, "--out", "out")
    assert (code, command.split("--")[-1] in errors, Path("out").exists()) == (2, True, False)


def test_the_report_is_offline_and_keeps_names_as_text(detector, tmp_path):
    result = detector.inspect(Volume(scanned(~PORE), name="<img src=x onerror=alert(1)>.tif"))
    page = result.save(tmp_path).read_text(encoding="utf-8")
    assert "&lt;img src=x onerror=alert(1)&gt;.tif" in page
    assert 'id="defect-1"' in page
    assert "every length is in voxels" in page
    assert all(target.startswith(("data:", "#")) for target in re.findall(r'(?:src|href)="([^"]*)"', page))


def test_a_sound_part_gets_a_whole_result(detector, tmp_path):
    page = detector.inspect(scanned(np.ones((32, 32, 32)))).save(tmp_path).read_text(encoding="utf-8")
    assert "Defects <b>0</b>" in page
    assert pl.read_csv(tmp_path / "defects.csv").shape == (0, 52)


def test_help_loads_neither_torch_nor_numba():
    command = [sys.executable, "-X", "importtime", "-m", "flawlight", "inspect", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "flawlight.cli" in done.stderr
    assert not re.search(r"\b(torch|numba)\b", done.stderr)


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems allow no such names.")
def test_names_that_are_not_utf8(run, detector):
    detector.save("model.safetensors")
    name = os.fsdecode(b"caf\xe9.tif")
    for path in (name, "b.tif"):
        write_tiff(path, scanned(rough_cylinder()), (0.02,) * 3)
    out = os.fsdecode(b"Pr\xfcfung")
    assert run("inspect", name, "b.tif", "--model", "model.safetensors", "--out", out)[0] == 0
    assert {"b", name[:-4], "index.html"} <= {path.name for path in Path(out).iterdir()}
