"""What Windows does differently, as far as another system can act it out."""

import errno
import io
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from phantoms import ball, scanned

import flawlight
from flawlight.cli.batch import folder_names

SCAN = scanned(~ball((32, 32, 32), (10, 16, 20), 3))
OLD_RESULT = Path(__file__).parents[1] / "data" / "inspection-2"
QUICK = ("--detector", "contrast")


def test_a_rejected_part_exits_3_under_cp1252_and_every_text_file_has_an_encoding(tmp_path):
    np.save(tmp_path / "20 μm.npy", SCAN)
    (tmp_path / "rules.toml").write_text('part = "Ω 7"\nmax_count = 0', encoding="utf-8")
    arguments = "--rules rules.toml --voxel-size 20um --out Δ --export nrrd --detector contrast"
    command = [sys.executable, "-X", "warn_default_encoding", "-m", "flawlight", "inspect", "20 μm.npy"]
    package = Path(flawlight.__file__).parent
    done = subprocess.run(
        [*command, *arguments.split()],
        cwd=tmp_path,
        env=os.environ | {"PYTHONIOENCODING": "cp1252", "PYTHONPATH": str(package.parent)},
        capture_output=True,
        encoding="cp1252",
    )
    assert (done.returncode, done.stdout.split(":")[0]) == (3, r"20 \u03bcm.npy")
    assert str(package) not in done.stderr
    assert json.loads((tmp_path / "Δ" / "summary.json").read_bytes())["part"] == "Ω 7"


@pytest.mark.parametrize("page", ["cp1252", "cp437", "cp932", "ascii"])
def test_help_errors_and_json_in_any_code_page(run, monkeypatch, page):
    def redirected(*arguments):
        stream = io.TextIOWrapper(io.BytesIO(), page, write_through=True)
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", stream)
            patch.setattr(sys, "stderr", stream)
            return run(*arguments)[0], stream.buffer.getvalue().decode(page)

    for arguments, code, text in (
        (("inspect", "--help"), 0, "--voxel-size"),
        (("inspect", "--ő"), 2, r"\u0151"),
        (("inspect", "ő.tif", "--out", "out"), 2, r"\u0151.tif: no such file"),
        (("simulate", "--size", 32, "--defects", 0, "--out", "ő"), 0, r"to \u0151"),
    ):
        found, output = redirected(*arguments)
        assert (found, text in output) == (code, True), output
    code, output = redirected("evaluate", OLD_RESULT, "--truth", OLD_RESULT / "labels.ome.zarr", "--json")
    assert (code, json.loads(output)["defects"]["f1"]) == (0, 1)


def test_a_table_that_a_spreadsheet_holds_is_named_and_the_old_result_stays(run, monkeypatch):
    np.save("scan.npy", SCAN)
    shutil.copytree(OLD_RESULT, "out")
    before, rename = {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}, os.rename

    def refusing(source, target):
        if Path("out/defects.csv") in (Path(source), Path(target)):
            raise PermissionError(errno.EACCES, "The file is being used by another process")
        rename(source, target)

    command = ("inspect", "scan.npy", "--out", "out", "--force", "--voxel-size", "20um", *QUICK)
    with monkeypatch.context() as patch:
        patch.setattr(os, "rename", refusing)
        code, _, errors = run(*command)
    assert (code, bool(re.search(r"defects.csv: .*has it open, close it", errors))) == (2, True)
    assert before == {path: path.read_bytes() for path in before}
    assert Path("out/.flawlight-work").is_dir()


@pytest.mark.skipif(not hasattr(psutil.Process, "memory_maps"), reason="This system does not list them.")
def test_nothing_is_open_or_mapped_when_it_is_removed_or_replaced(run, monkeypatch, tmp_path):
    removed, held = [], set()

    def watch(module, name, count):
        operation = getattr(module, name)

        def call(*paths, **options):
            wanted = [Path(path).resolve() for path in paths[:count]]
            if not any(".flawlight-work" in one.parts[:-1] or ".zarr" in str(one) for one in wanted):
                removed.extend(one.name for one in wanted)
                files = [*psutil.Process().memory_maps(), *psutil.Process().open_files()]
                starts = tuple(map(str, wanted))
                held.update(file.path for file in files if file.path.startswith(starts))
            return operation(*paths, **options)

        monkeypatch.setattr(module, name, call)

    np.save("scan.npy", SCAN.astype(">u2"))
    run("fit", "scan.npy", "--out", "fit", *QUICK)
    shutil.copytree(OLD_RESULT, "inspect")
    watch(shutil, "rmtree", 1)
    watch(os, "rename", 1)
    watch(os, "replace", 2)
    assert run("inspect", "scan.npy", "--model", "fit", "--out", "inspect", "--force")[0] == 0
    flawlight.VolumeDetector.load("fit").save("fit", force=True)
    assert ({".flawlight-work", "defects.csv", "fit"} - set(removed), held) == (set(), set())


def test_a_batch_names_no_folder_that_windows_forbids():
    scans = ["aux.tif", "COM1.raw.gz", "12:30?.tif", "part .tif", "part..tif", "Part_.tif", "console.tif"]
    expected = ["_aux", "_COM1.raw", "12_30_", "part_", "part_-2", "Part_-3", "console"]
    assert folder_names([Path(scan) for scan in scans]) == expected
