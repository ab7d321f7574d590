"""A command imports only what it needs."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from records import cube

DATA = Path(__file__).parents[1] / "data"
NEVER = {"torch", "sklearn", "trimesh", "pyhanko", "dask.array", "scipy.stats", "matplotlib.figure"}


def imported(folder, *arguments):
    """Run the command on two threads, and return the modules that it imported."""
    command = [sys.executable, "-X", "importtime", "-m", "flawlight", *arguments]
    settings = os.environ | {"OMP_NUM_THREADS": "2"}
    done = subprocess.run(command, cwd=folder, env=settings, capture_output=True, text=True)
    assert done.returncode in (0, 3, 4), done.stderr[-2000:]
    modules = set(re.findall(r"(?m)^import time:.*\| +(\S+)$", done.stderr))
    assert "flawlight.cli" in modules
    return modules | {name.rpartition(".")[0] for name in modules}  # SciPy's own loader is not listed


@pytest.mark.parametrize(
    "command", ["judge out --rules zoned.toml", "verify out", "report out --pdf out.pdf"]
)
def test_a_saved_result_needs_no_slow_library_of_the_inspection(tmp_path, command):
    shutil.copytree(DATA / "inspection-3", tmp_path / "out")
    (tmp_path / "zoned.toml").write_text('max_count = 1\n[zones.skin]\ndepth = "0.3 mm"\nmax_count = 0\n')
    assert not NEVER & imported(tmp_path, *command.split())


def test_an_inspection_needs_no_library_of_other_commands_or_formats(tmp_path):
    np.save(tmp_path / "scan.npy", cube("flawed"))
    modules = imported(tmp_path, "inspect", "scan.npy", "--detector", "contrast", "--out", "out")
    assert not {"sklearn", "trimesh", "pyhanko", "dask", "matplotlib.figure"} & modules


def test_info_needs_nothing_that_inspects_or_draws(tmp_path):
    np.save(tmp_path / "scan.npy", np.zeros((4, 4, 4), np.uint16))
    modules = imported(tmp_path, "info", "scan.npy")
    assert not (NEVER | {"numba", "dask", "zarr", "polars", "matplotlib"}) & modules
