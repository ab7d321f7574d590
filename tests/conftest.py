import locale
import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from hypothesis import settings
from playwright.sync_api import expect, sync_playwright

from flawlight import VolumeDetector
from flawlight.cli import main
from flawlight.volumes.nominal.references import References

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def _own_locale():
    """SimpleITK leaves the process in the C locale once it has read DICOM."""
    before = locale.setlocale(locale.LC_ALL)
    yield
    locale.setlocale(locale.LC_ALL, before)


@pytest.fixture(scope="session")
def detector():
    """The default detector as fitted on 8 sound simulated parts. Tests of learning itself fit their own."""
    return VolumeDetector.load(Path(__file__).parent / "data" / "model-4.safetensors")


@pytest.fixture(scope="session")
def lenient(detector):
    """The same network, which finds no scan unlike its references and so spends no time calibrating anew."""
    made = VolumeDetector()
    made.model = replace(detector.model, references=References(), file_checksum=None)
    return made


@pytest.fixture(scope="module")
def browser():
    if not (shutil.which("chromium") or os.environ.get("CI")):
        pytest.skip("needs chromium on the PATH")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)


@pytest.fixture
def tabs(browser):
    """Opens tabs. Afterwards, checks that none had an error or asked any other server for anything."""
    context, problems = browser.new_context(viewport={"width": 1000, "height": 640}), []
    context.set_default_timeout(60_000)
    expect.set_options(60_000)

    def opened(client):
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda one: "Content Security" in one.text and problems.append(one.text))
        page.on("request", lambda one: one.url.startswith(client.address) or problems.append(one.url))
        page.on("response", lambda one: one.status >= 500 and problems.append(one.url))
        page.goto(client.address)
        return page

    yield opened
    context.close()
    assert not problems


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
