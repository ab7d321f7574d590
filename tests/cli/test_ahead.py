"""A batch's small scans are inspected side by side, and come out as they would one at a time."""

import json
import os
import threading
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from records import cube

from flawlight.api.inspector import Inspector
from flawlight.cli.ahead import begun_ahead


@pytest.fixture(autouse=True)
def _two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def test_two_small_items_run_at_once_on_one_thread_each():
    together = threading.Barrier(2, timeout=60)

    def meet(_):
        together.wait()
        return torch.get_num_threads()

    assert [one.result() for one in begun_ahead(meet, "ab", str.islower)] == [1, 1]
    assert torch.get_num_threads() == 2


def test_nothing_runs_beside_a_large_item_and_little_is_held():
    items, started = "abcdefGhi", []
    for index, future in enumerate(begun_ahead(started.append, items, str.islower)):
        assert (future is None) == (items[index] == "G")
        assert future.result() is None if future else sorted(started) == list("abcdef")
        assert len(started) <= index + 3


def test_a_batch_gives_what_each_scan_gives_alone(run, monkeypatch):
    for name, kind in zip("abcd", ("flawed", "sound", "sound", "sound"), strict=True):
        np.save(name, cube(kind))
    os.truncate("c.npy", 999)
    Path("rules.toml").write_text('max_diameter = "0.12 mm"')
    assert run("fit", "b.npy", "--detector", "contrast", "--voxel-size", "20um", "--out", "model")[0] == 0
    options = "--model", "model", "--voxel-size", "20um", "--rules", "rules.toml"
    assert run("inspect", "a.npy", *options, "--out", "alone")[0] == 3
    inspect, threads = Inspector.inspect, set()

    def noted(*arguments, **settings):
        threads.add(threading.current_thread())
        return inspect(*arguments, **settings)

    monkeypatch.setattr(Inspector, "inspect", noted)
    assert run("inspect", *(f"{name}.npy" for name in "abcd"), *options, "--out", "out")[0] == 2
    assert threads and threading.main_thread() not in threads
    assert pl.read_csv("out/index.csv")["verdict"].to_list() == ["reject", "accept", "error", "accept"]
    alone, ahead = (json.loads(Path(one, "summary.json").read_bytes()) for one in ("alone", "out/a"))
    assert alone | {"inspected_at": ""} == ahead | {"inspected_at": ""}
    assert run("verify", "out/a")[0] == 0
