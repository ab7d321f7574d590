"""Scoring photographs as they arrive."""

import io
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image
from test_images import shapes

from flawlight import ImageDetector


def png(ring=False):
    content = io.BytesIO()
    Image.fromarray(shapes(1, 1, ring)[0]).save(content, "PNG")
    return content.getvalue()


@pytest.fixture
def camera(run, monkeypatch):
    """A model, and an empty folder. Each step that is given runs at one of the watch's pauses."""
    ImageDetector(detector="edges").fit(shapes(20, 0)).save("model")
    Path("line").mkdir()

    def script(*steps):
        waiting = list(steps)
        monkeypatch.setattr("flawlight.images.watching.time.sleep", lambda _: waiting and waiting.pop(0)())

    return script


def write(name, content):
    return lambda: Path("line", name).write_bytes(content)


def idle():
    pass


def test_a_half_written_file_is_waited_for_and_a_reused_name_is_scored_again(camera):
    camera(
        write("a.png", png()[:200]), idle, idle, write("a.png", png()), idle, write("a.png", png(ring=True))
    )
    watch = ImageDetector.load("model").watch("line")
    first, second = next(watch), next(watch)
    assert first.unreadable == second.unreadable == []
    assert [result.table["is_anomaly"].item() for result in (first, second)] == [False, True]
    Path("line/a.png").unlink()
    both = first.followed_by([second])
    assert "moved or replaced" not in both.save("out").read_text()
    for row, ring in enumerate((False, True)):
        kept = np.array(Image.open(io.BytesIO(both.pictures[row][0])).convert("L"))
        assert np.corrcoef(kept.ravel(), shapes(1, 1, ring)[0].ravel())[0, 1] > 0.95
    del both.pictures[1]
    both.readings[0] = replace(both.readings[0], heat=np.zeros((4, 4)))
    assert 'class="scale"' in both.save("out", force=True).read_text()


def test_the_command_keeps_the_pictures_of_the_worst_images_only(camera, run, monkeypatch):
    monkeypatch.setattr("flawlight.lots.gathering.KEPT", 1)
    monkeypatch.setattr("flawlight.cli.images._print_decisions", (results := []).append)
    sound, flawed = write("a.png", png()), write("a.png", png(ring=True))
    camera(sound, idle, flawed, idle, sound, idle, lambda: signal.raise_signal(signal.SIGTERM))
    run("images", "score", "line", "--model", "model", "--out", "out", "--watch")
    assert [len(result.pictures) for result in results] == [0, 1, 0]
    assert 'id="photo-1-0.jpg"' in Path("out/report.html").read_text()


def test_the_command_keeps_each_score_at_once_and_reports_at_ctrl_c(camera, run, monkeypatch):
    def interrupt():
        seen.append(pl.read_csv("out/scores.csv"))
        raise KeyboardInterrupt

    seen = []
    monkeypatch.setattr("flawlight.images.watching._GRACE", 0)
    write("old.png", png())()
    camera(
        idle,
        write("new.png", png(ring=True)),
        write("notes.txt", b""),
        write("cut.png", b"x"),
        idle,
        interrupt,
    )
    code, output, errors = run("images", "score", "line", "--model", "model", "--out", "out", "--watch")
    assert (code, "cut.png" in errors) == (2, True)
    assert "old.png: not flagged" in output
    assert "new.png: flagged" in output
    assert seen[0]["is_anomaly"].to_list() == [False, True, True]
    assert pl.read_csv("out/scores.csv").equals(seen[0])
    assert Path("out/report.html").is_file()


def test_patience_ends_a_watch_and_a_killed_one_is_not_overwritten(camera, run):
    command = ("images", "score", "line", "--model", "model", "--out", "out", "--patience", "0")
    assert "needs --watch" in run(*command)[2]
    assert "No image arrived" in run(*command, "--watch")[1]
    write("a.png", png())()
    assert "Flagged 0 of 1 image" in run(*command, "--watch")[1]
    Path("out/summary.json").unlink()
    assert "an earlier watch" in run(*command, "--watch")[2]
