"""The model and the reviewed result that version 0.3.0 wrote must keep opening."""

import json
import shutil
from pathlib import Path

import bracket
import numpy as np
import polars as pl
import pytest

from flawlight import Inspection, VolumeDetector

DATA = Path(__file__).parents[1] / "data"


def pores(p):
    balls = ((-9, 3, -8), 3), ((-9, 13, -9), 2.2), ((-9, 0, 8), 1.8)
    return np.min([bracket.ball(p, centre, radius) for centre, radius in balls], 0)


def test_a_model_of_format_3_keeps_its_drawing_and_finds_the_pores_that_it_found():
    result = VolumeDetector.load(DATA / "model-3.safetensors").inspect(bracket.scan(bracket.cut(pores), 4))
    stored = pl.read_csv(DATA / "model-3.csv")
    assert result.summary["nominal"]["name"] == "bracket.stl"
    assert result.defects["kind"].to_list() == stored["kind"].to_list() == ["pore"] * 3
    columns = ["x", "y", "z", "cad_x", "cad_y", "cad_z", "diameter"]
    np.testing.assert_allclose(result.defects[columns], stored[columns], atol=bracket.VOXEL)


def test_a_result_of_format_3_has_its_verdict_decisions_and_signature(tmp_path):
    result = Inspection.load(shutil.copytree(DATA / "inspection-3", tmp_path / "result"))
    stored = json.loads((DATA / "inspection-3" / "summary.json").read_text(encoding="utf-8"))
    assert result.verdict == stored["verdict"] == "accept"
    actions = ["confirm", "dismiss", "undo", "reclassify", "dismiss", "add", "clear", "judge", "sign"]
    assert [entry.action for entry in result.record] == actions
    stored["decisions"][0]["description"] += " mm"
    assert all(result.summary[key] == stored[key] for key in ("decisions", "signatures", "rules_as_given"))
    assert [entry.serial for entry in result.signatures] == ["B-0042"]
    assert result.defects.select("id", "kind", "decision").rows() == [
        (1, "pore", "confirmed"),
        (2, "lack of fusion", "reclassified"),
        (4, "pore", "added"),
    ]
    assert result.coverage.cleared == {1}
    assert "limit on diameter in zone “base” from 0.5 mm to 0.7 mm" in result.record[-2].describe()
    assert result.record[-2].describe_effect() == "The verdict went from reject to accept."


def test_a_crash_of_that_release_loses_no_decision_and_a_torn_line_is_none(tmp_path):
    folder = shutil.copytree(DATA / "inspection-3", tmp_path / "result")
    shutil.copy(folder / "revisions/9/summary.json", folder)
    lines = (folder / "decisions.jsonl").read_bytes().replace(b"\n", b"\r\n")
    (folder / "decisions.jsonl").write_bytes(b"\xef\xbb\xbf" + lines + b'{"format_version": 1, "re')
    assert Inspection.load(folder).decide("sign", "B. Inspector").revision == 11
    assert [one.name for one in Inspection.load(folder).signatures] == ["A. Inspector", "B. Inspector"]


def test_a_result_of_format_3_takes_a_further_decision(tmp_path):
    folder = shutil.copytree(DATA / "inspection-3", tmp_path / "result")
    with pytest.warns(UserWarning, match="ends the signature"):
        Inspection.load(folder).decide("confirm", "B. Inspector", "Measured again", defects=[1], size=0.9)
    result = Inspection.load(folder)
    assert (result.revision, result.verdict, result.signatures) == (11, "reject", ())
    assert "B. Inspector" in result.write_report().read_text(encoding="utf-8")
