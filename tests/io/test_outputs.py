"""An output folder has one writer, and holds one whole result whatever fails."""

import errno
import io
import itertools
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
import zarr
from distributed import Client, get_worker
from phantoms import ball, scanned

from flawlight import InputError, VolumeDetector, open_volume
from flawlight.api.inspector import Inspector
from flawlight.io.outputs import OutputFolder, locked

DATA = Path(__file__).parents[1] / "data"
SCAN = scanned(~ball((32, 32, 32), (10, 16, 20), 3))
QUICK = ("--detector", "contrast")
BUSY = "another Flawlight run is writing this folder"
USERS = {"notes.txt": "mine", "data/notes.txt": "mine"}


def folder_of(path):
    return OutputFolder(path, "test", ("data", "table.csv", "done.txt"), force=True)


def files_of(age):
    return dict.fromkeys(("data/both", f"data/{age}/only", "table.csv", "done.txt"), age)


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


def write_result(path, age):
    with folder_of(path).writing() as staging:
        put(staging, files_of(age))


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_text(encoding="utf-8")
        for path in folder.rglob("*")
        if path.is_file()
    }


def visible(folder):
    return {name: text for name, text in contents(folder).items() if name[0] != "."}


@contextmanager
def before_each_file_operation(act):
    """Call `act` with the number of each operation that makes, renames or deletes a file or folder."""
    numbers, acting = itertools.count(), []

    def watched(operation):
        def call(*arguments, **options):
            if not acting:
                acting.append(True)
                try:
                    act(next(numbers))
                finally:
                    acting.clear()
            return operation(*arguments, **options)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in ("mkdir", "rename", "replace", "unlink", "rmdir"):
            patch.setattr(os, name, watched(getattr(os, name)))
        patch.setattr(io, "open", watched(io.open))
        yield


@pytest.fixture(params=["replacing", "first"])
def start(request, tmp_path):
    """Give a folder with a user's files, and all that it holds before and after a new result is written."""
    folder = tmp_path / "start"
    if request.param == "replacing":
        write_result(folder, "old")
    put(folder, USERS if request.param == "replacing" else {"notes.txt": "mine"})
    write_result(finished := shutil.copytree(folder, tmp_path / "finished"), "new")
    assert visible(finished) == files_of("new") | {k: v for k, v in visible(folder).items() if v == "mine"}
    return folder, [contents(folder), contents(finished)]


def recovered(folder, wholes):
    """Return which whole result the next run finds. Until then, the last file must mark only a whole one."""
    seen = visible(folder)
    folder_of(folder).check()
    assert "done.txt" not in seen or seen == visible(folder)
    return wholes.index(contents(folder))


@pytest.mark.parametrize("lasting", [False, True])
@pytest.mark.parametrize("stop", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
def test_a_failure_at_any_file_operation_leaves_one_whole_result(start, tmp_path, stop, lasting):
    (original, wholes), outcomes, failed = start, [], [True]
    while failed:
        folder, failed = shutil.copytree(original, tmp_path / str(len(outcomes))), []

        def fail(number, failed=failed):
            if number == len(outcomes) or (lasting and failed):
                failed.append(number)
                raise stop

        with before_each_file_operation(fail), suppress(InputError, KeyboardInterrupt):
            write_result(folder, "new")
        at_once = visible(folder)
        outcomes.append(recovered(folder, wholes))
        assert lasting or at_once == visible(folder)
    assert (set(outcomes), outcomes[-1]) == ({0, 1}, 1)
    assert not (folder / "data" / "old").exists()


def test_a_kill_at_any_step_even_of_the_recovery_leaves_one_whole_result(start, tmp_path):
    original, wholes = start

    def states_during(action, folder):
        """A kill leaves the folder just as it is, so a copy stands for it."""
        states = []
        with before_each_file_operation(
            lambda number: states.append(shutil.copytree(folder, tmp_path / f"{folder.name}-{number}"))
        ):
            action(folder)
        return states

    killed = states_during(lambda folder: write_result(folder, "new"), original)
    worst = [state for state in killed if not (state / "done.txt").exists()][-1]
    assert "new" in visible(worst).values()
    killed += states_during(lambda folder: folder_of(folder).check(), worst)
    assert {recovered(state, wholes) for state in killed} == {0, 1}


def test_a_journal_cannot_move_files_outside_its_folder(tmp_path):
    journal = '[["stolen", "../notes.txt"], ["here", "there"]]'
    put(tmp_path, {"notes.txt": "mine", "out/here": "x", "out/.flawlight-partial-1/journal.json": journal})
    write_result(tmp_path / "out", "new")
    assert (tmp_path / "notes.txt").exists()


def test_a_folder_of_release_0_2_is_replaced(run):
    put(shutil.copytree(DATA / "inspection-2", Path("out")), {"labels.ome.zarr/notes.txt": "mine"})
    np.save("out/scan.npy", SCAN)
    assert run("inspect", "out/scan.npy", "--out", "out", "--force", *QUICK)[0] == 0
    listed = Path("out/.flawlight-inspection").read_text(encoding="utf-8").split()
    present = {path.relative_to("out").as_posix() for path in Path("out").rglob("*") if path.is_file()}
    assert present == {*listed, ".flawlight-inspection", "labels.ome.zarr/notes.txt", "scan.npy"}
    assert "scan.npy" in Path("out/summary.json").read_text(encoding="utf-8")


@contextmanager
def held_by_another_run(folder):
    script = "import sys, pathlib, flawlight.io.locking as io\nwith io.locked(pathlib.Path(sys.argv[1])):"
    command = [sys.executable, "-c", f"{script} print(flush=True); input()", folder]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=DATA.parents[1]
    ) as other:
        try:
            assert other.stdout.readline()
            yield
        finally:
            other.kill()


def test_a_second_run_is_refused_until_the_first_is_killed(run, tmp_path):
    np.save("scan.npy", SCAN)
    detector, out = VolumeDetector(detector="contrast"), tmp_path / "out"
    result = detector.inspect(SCAN)
    commands = [
        "inspect scan.npy",
        "inspect scan.npy scan.npy",
        "pod scan.npy --model unread",
        "images score scan.npy --model unread",
        "demo",
        "simulate",
        "simulate --meltpool",
        "study deep-svdd --data unread",
        "meltpool unread",
    ]
    with held_by_another_run(out):
        for command in commands:
            code, _, errors = run(*command.split(), "--out", "out", "--force")
            assert (code, BUSY in errors) == (2, True), command
        with pytest.raises(InputError, match=BUSY):
            result.save(out, force=True)
        assert [path.name for path in out.iterdir()] == [".flawlight-lock"]
    write_result(out, "new")
    assert [path.name for path in out.glob(".*")] == [".flawlight-test"]


def is_locked(folder):
    def enter():
        with locked(folder):
            pass

    with ThreadPoolExecutor(1) as other:
        return BUSY in str(other.submit(enter).exception())


def test_a_command_holds_its_folder_while_it_works(run, monkeypatch):
    np.save("scan.npy", SCAN)
    seen = []

    def inspect(*_, **__):
        seen.extend(is_locked(Path(name)) for name in ("a/b", "a/b/scan", "a"))
        raise InputError("stopped")

    monkeypatch.setattr(Inspector, "inspect", inspect)
    assert run("inspect", "scan.npy", "--out", "a/b")[0] == 2
    assert not Path("a").exists()
    assert run("inspect", "scan.npy", "missing.npy", "--out", "a/b")[0] == 2
    assert seen == [True, False, False, True, True, False]


def test_a_disk_without_locks_is_still_written(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    write_result(tmp_path, "new")
    assert contents(tmp_path).keys() == {*files_of("new"), ".flawlight-test"}


def test_force_does_not_replace_an_input(run):
    np.save("scan.npy", SCAN)
    shutil.copytree(DATA / "inspection-2", "all/scan")
    before = {path: path.read_bytes() for path in Path("all/scan").rglob("*") if path.is_file()}
    put(Path(), {"rules.toml": '[zones.a]\nmask = "all/scan/labels.ome.zarr"\nmax_count = 1'})
    for arguments in (
        "all/scan/block_probability.npy --out all/scan",
        "all/../all/scan/probability.ome.zarr --out all/scan",
        "scan.npy --mask all/scan/labels.ome.zarr --out all/scan",
        "scan.npy --rules rules.toml --out all/scan",
        "scan.npy all/scan/block_probability.npy --out all",
    ):
        code, _, errors = run("inspect", *arguments.split(), "--force", *QUICK)
        assert (code, "is an input of this run" in errors) == (2, True), arguments
        assert before == {path: path.read_bytes() for path in Path("all/scan").rglob("*") if path.is_file()}


def test_save_does_not_replace_the_scan(tmp_path):
    out = shutil.copytree(DATA / "inspection-2", tmp_path / "out")
    np.save(out / "block_probability.npy", SCAN)
    result = VolumeDetector(detector="contrast").inspect(out / "block_probability.npy")
    with pytest.raises(InputError, match="is an input of this run"):
        result.save(out, force=True)
    np.testing.assert_array_equal(np.load(out / "block_probability.npy"), SCAN)


def test_python_holds_its_work_folder(tmp_path):
    seen = set()
    VolumeDetector(detector="contrast").inspect(
        SCAN, work=tmp_path, progress=lambda *_: seen.add(is_locked(tmp_path))
    )
    assert (seen, is_locked(tmp_path)) == ({True}, False)


def test_volumes_are_whole_in_a_folder_that_the_workers_do_not_share(tmp_path, monkeypatch):
    store = zarr.Array.__setitem__

    def store_unless_on_a_worker(*arguments):
        try:
            get_worker()
        except ValueError:
            store(*arguments)

    monkeypatch.setattr(zarr.Array, "__setitem__", store_unless_on_a_worker)
    here = {"processes": False, "n_workers": 1, "host": "127.0.0.1", "protocol": "tcp"}
    with Client(**here, dashboard_address=None, set_as_default=False) as client:
        result = VolumeDetector(detector="contrast").inspect(SCAN, work=tmp_path / "work", scheduler=client)
        result.save(tmp_path / "out")
    assert result.labels.any()
    for name in ("labels", "probability"):
        saved = open_volume(tmp_path / "out" / f"{name}.ome.zarr").read()
        np.testing.assert_array_equal(saved, getattr(result, name))


def test_a_work_folder_is_refused_if_the_workers_have_only_a_copy_of_it(tmp_path):
    class OtherDisk:
        """A worker whose disk was copied from this one when it was first asked."""

        def run(self, function, path=None):
            if path is None:
                return {}
            if not (tmp_path / "copy").exists():
                shutil.copytree(tmp_path / "work", tmp_path / "copy")
            return {"worker": function(tmp_path / "copy" / path.relative_to(tmp_path / "work"))}

    def stop(*_):
        raise KeyboardInterrupt

    detector, where = VolumeDetector(detector="contrast"), {"work": tmp_path / "work", "progress": stop}
    with pytest.raises(KeyboardInterrupt):
        detector.inspect(SCAN, scheduler=OtherDisk(), **where)
    with pytest.raises(InputError, match="not every worker sees this folder"):
        detector.inspect(SCAN, scheduler=OtherDisk(), **where)
