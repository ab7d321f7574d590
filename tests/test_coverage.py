"""A part is not accepted for defects that the inspection could not have seen."""

import os
from pathlib import Path

import numpy as np
import pytest
import tifffile
from phantoms import ball, from_axis, scanned

from flawlight import InputError, VolumeDetector, open_volume
from flawlight.io.scans.tiff import write_tiff

SHAPE = (48, 56, 56)
ROD = from_axis(SHAPE) < 22
RULES = {"max_diameter": "8 voxels"}


@pytest.fixture(scope="module")
def fitted():
    return VolumeDetector(detector="contrast").fit([scanned(ROD, seed=1)])


@pytest.mark.parametrize(("blank", "named"), [(slice(30, 48), "30 to 47"), (slice(16, 26), "16 to 25")])
def test_blank_slices_through_the_part_need_review(fitted, blank, named):
    grey = scanned(ROD)
    assert fitted.inspect(grey, rules=RULES).verdict == "accept"
    grey[blank] = 0
    result = fitted.inspect(grey, rules=RULES)
    assert result.verdict == "review"
    assert f"blank in slices {named}" in result.summary["reasons"][0]


def test_air_of_one_value_is_not_blank(fitted):
    part = ROD & (np.indices(SHAPE)[0] < 36)
    assert not fitted.inspect(scanned(part) * part).unseen


def test_a_mask_that_leaves_out_the_voids_needs_review(fitted):
    flawed = ROD & ~ball(SHAPE, (24, 28, 28), 7)
    verdicts = [fitted.inspect(scanned(flawed), rules=RULES, mask=mask).verdict for mask in (ROD, flawed)]
    assert verdicts == ["reject", "review"]


def test_the_share_that_a_mask_leaves_out_is_stated(fitted):
    result = fitted.inspect(scanned(ROD), mask=ROD & (np.indices(SHAPE)[0] < 16))
    assert result.unmasked_share == pytest.approx(2 / 3, abs=0.08)
    assert "The mask leaves out" in result.warnings[0]


def test_a_scan_of_air_is_not_accepted(fitted):
    result = fitted.inspect(scanned(np.zeros(SHAPE)), rules=RULES)
    assert result.verdict == "review"
    assert "may hold no part" in result.summary["reasons"][0]


def test_ignoring_more_than_the_limit_is_refused(fitted):
    with pytest.raises(InputError, match="would hide defects"):
        fitted.inspect(scanned(ROD), rules=RULES | {"ignore_below": "50 voxels"})


def test_names_that_are_not_utf8(run, detector):
    detector.save("model.safetensors")
    name = os.fsdecode(b"caf\xe9.tif")
    for path in (name, "b.tif"):
        write_tiff(path, scanned(ROD), (0.02,) * 3)
    out = os.fsdecode(b"Pr\xfcfung")
    assert run("inspect", name, "b.tif", "--model", "model.safetensors", "--out", out)[0] == 0
    assert {"b", name[:-4], "index.html"} <= {path.name for path in Path(out).iterdir()}


@pytest.mark.parametrize("stray", ["s11 (1).tif", "s.tif"])
def test_an_oddly_named_slice_is_not_dropped(tmp_path, stray):
    for name in [*(f"s{number}.tif" for number in range(11)), "p_1.tif", "p_2.tif"]:
        tifffile.imwrite(tmp_path / name, np.zeros((8, 8), np.uint8))
    assert open_volume(tmp_path).shape == (11, 8, 8)
    tifffile.imwrite(tmp_path / stray, np.zeros((8, 8), np.uint8))
    with pytest.raises(InputError, match="looks like a slice"):
        open_volume(tmp_path)


@pytest.mark.parametrize(("pixel", "spacing"), [(0.5, (1, 0.5, 0.5)), (0.02, None)])
def test_imagej_without_a_slice_spacing(tmp_path, pixel, spacing):
    metadata = {"unit": "mm", "axes": "ZYX"}
    grey = np.zeros((5, 8, 8), np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", grey, imagej=True, resolution=(1 / pixel,) * 2, metadata=metadata)
    assert open_volume(tmp_path / "a.tif").spacing == spacing
