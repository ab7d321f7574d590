import sys

import pytest
import torch
from hypothesis import settings

from flawlight import VolumeDetector
from flawlight.cli import main
from flawlight.simulate import simulate_scan

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def detector():
    """A briefly trained default detector, shared by every test that needs some model."""
    return VolumeDetector(steps=900).fit(
        [simulate_scan(size=64, defects=0, seed=seed).scan for seed in range(5)]
    )


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Run the command in an empty folder. Gives its exit code, output and errors."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["flawlight", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run
