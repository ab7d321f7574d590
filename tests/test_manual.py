"""The manual: both tutorials run as their pages give them, apart from size, and its options are current."""

import re
import runpy
import shlex
import signal
import urllib.request
import webbrowser
from http.cookiejar import CookieJar
from pathlib import Path

import pytest
import torch

from flawlight import Inspection

DOCS = Path(__file__).parents[1] / "docs"
LARGEST = {"--size": 32, "--steps": 8, "--defects": 2}
VERDICT_CODES = (0, 3, 4)  # a model that is barely trained may give any verdict


def blocks(page):
    """Return the language and the text of each block of code in a tutorial."""
    return re.findall(r"(?ms)^```(\w*)\n(.*?)^```$", (DOCS / "tutorials" / page).read_text(encoding="utf-8"))


def made_small(command):
    """Return a command with each option that sets the size of its work held to `LARGEST`."""
    sizes = rf"({'|'.join(LARGEST)}) (\d+)"
    return re.sub(sizes, lambda match: f"{match[1]} {min(int(match[2]), LARGEST[match[1]])}", command)


@pytest.fixture
def pages_seen(monkeypatch):
    """Stand in for the browser that `review` opens: fetch the page, and then press Ctrl-C."""
    pages = []

    def browse(address):
        handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor(CookieJar())
        try:
            pages.append(urllib.request.build_opener(*handlers).open(address, timeout=60).read().decode())
        finally:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(webbrowser, "open", browse)
    return pages


def test_from_a_scan_to_a_signed_report(run, pages_seen):
    commands = []
    for language, text in blocks("scan-to-report.md"):
        if language == "toml":
            Path("rules.toml").write_text(text, encoding="utf-8")
        elif language != "text":  # which is what a command prints
            for line in text.splitlines():
                program, command, *arguments = shlex.split(made_small(line))
                code, _, errors = run(command, *arguments)
                assert program == "flawlight"
                assert code in (VERDICT_CODES if command == "inspect" else (0,)), (line, errors)
                commands.append(command)
    assert commands == ["simulate", "simulate", "info", "fit", "inspect", "review", "report"]
    assert Inspection.load("result").rules.part == "Manifold 7"
    assert len(pages_seen) == 1
    assert Path("manifold-7.pdf").read_bytes().startswith(b"%PDF")


def test_from_a_layer_to_a_device(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, text in blocks("layer-to-device.md"):
        assert language in ("python", "text")
        if language == "python":
            exec(text, names)
    assert torch.allclose(names["layer"](names["x"]), names["x"].flip(0), atol=0.01)
    assert names["ran"].account()["name"] == "fake_manila"


def test_the_page_of_options_is_current():
    script = runpy.run_path(str(DOCS / "list_options.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "run `make docs`"
