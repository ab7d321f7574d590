"""An exported image model, in onnxruntime."""

from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import torch
from scipy import ndimage as ndi

from flawlight import ImageDetector
from flawlight.errors import InputError
from flawlight.images import exporting, nearest
from flawlight.images.exporting import write_onnx
from flawlight.images.tones import resized_map
from flawlight.simulate.boards import FAULTS, simulate_board

SIDE = 112
SOUND = [simulate_board(seed, side=SIDE).image for seed in range(19)]
NEW = simulate_board(50, side=SIDE).image
WRONG = [simulate_board(100 + seed, fault, side=SIDE).image for seed, fault in enumerate(FAULTS)]

pytestmark = pytest.mark.filterwarnings("ignore:left out")


@pytest.fixture(autouse=True)
def _in_float32(monkeypatch):
    """Otherwise the model rounds the scores that are far from its threshold, on some processors."""
    monkeypatch.setattr(nearest, "quickest_type", lambda _: torch.float32)


def exported(detector, folder):
    write_onnx(detector.model, folder / "model.onnx", False)
    return onnxruntime.InferenceSession(folder / "model.onnx")


def assert_alike(detector, session, images):
    """Return the model's own readings, once the file has given the same."""
    result, names = detector.score(images), [output.name for output in session.get_outputs()]
    for image, reading, flagged in zip(images, result.readings, result.table["is_anomaly"], strict=True):
        pixels = np.float32(image / 255 if image.dtype == np.uint8 else image)
        found = dict(zip(names, session.run(None, {"pixels": pixels}), strict=True))
        assert found["score"] == pytest.approx(reading.score, rel=1e-3, abs=1e-3)
        assert (found["is_anomaly"], found["badly_taken"]) == (flagged, bool(reading.doubt))
        assert ("map" in found) == (reading.patches is not None)
        if "map" in found:
            apart = abs(found["map"] - resized_map(reading.patches, *image.shape[:2]))
            assert np.quantile(apart, 0.95) < 0.02  # A near tie can change which patches are sought in full.
    return result.readings


def test_the_default_detector_reads_images_of_any_shape_alike(tmp_path):
    """At this size the search is screened, except in the slender image, which has under 512 patches."""
    detector = ImageDetector(size=320).fit(SOUND[:9])
    assert detector.model.detector.layout
    images = [NEW, SOUND[0], *WRONG, np.rot90(NEW), NEW[:70], NEW[40:44, :, :1]]
    readings = assert_alike(detector, exported(detector, tmp_path), images)
    assert {reading.score > detector.model.rule.threshold for reading in readings} == {False, True}
    assert {reading.patches.size < 512 for reading in readings} == {False, True}


def test_light_and_focus_are_judged_alike_and_the_limits_are_stored(tmp_path):
    def large(image):
        return np.kron(image / 255, np.ones((6, 5, 1))) * 0.6 + rng.normal(0.05, 0.01, (672, 560, 1))

    rng = np.random.default_rng(0)
    detector = ImageDetector(detector="edges", false_alarms=0.2).fit(list(map(large, SOUND)))
    session, new = exported(detector, tmp_path), large(NEW)
    lit = [new * gain for gain in (0.1, 0.5, 0.8, 1.2, 2.5)]
    blurred = [ndi.gaussian_filter(new, sigma) for sigma in ((0.3, 0.3, 0), (0, 3, 0), (3, 3, 0))]
    readings = assert_alike(detector, session, [new, *lit, *blurred, new[:40, :30], new[:5, :9]])
    assert len({reading.doubt for reading in readings}) >= 4
    stored = {name: float(value) for name, value in session.get_modelmeta().custom_metadata_map.items()}
    rule = detector.model.rule
    assert (stored["threshold"], stored["false_alarms"]) == (rule.threshold, 0.2)
    assert (stored["review_low"], stored["review_high"]) == rule.band
    assert exporting.__file__.encode() not in (tmp_path / "model.onnx").read_bytes()
    assert session.run(["is_anomaly"], {"pixels": np.full((40, 40, 3), np.nan, "f")})[0]


@pytest.mark.parametrize(
    "options", [{"qubits": 3}, {"head": "orthogonal", "objective": "geometric"}], ids=["circuit", "geometric"]
)
def test_deep_svdd_scores_alike(tmp_path, options):
    detector = ImageDetector(epochs=1, pretraining=0, draws=2, **options).fit(SOUND)
    assert_alike(detector, exported(detector, tmp_path), [NEW, WRONG[0], NEW[:50, :, :1]])


class Branching(torch.nn.Module):
    def forward(self, image):
        return torch.nn.functional.avg_pool2d(image if image.mean() > 0.5 else 1 - image, 4)


def test_a_backbone_of_your_own_is_exported_or_refused(tmp_path):
    detector = ImageDetector(backbone=Branching(), size=32).fit([image[::4, ::4] for image in SOUND])
    with pytest.raises(InputError, match="cannot express your backbone"):
        exported(detector, tmp_path)
    assert not list(tmp_path.iterdir())
    plain = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 4, 4), torch.nn.Tanh())
    detector = ImageDetector(backbone=plain, size=32).fit([image[::4, ::4] for image in SOUND])
    assert_alike(detector, exported(detector, tmp_path), [NEW, NEW[:50]])


def test_only_an_onnx_file_is_replaced_and_only_by_force(tmp_path):
    model = replace(ImageDetector(detector="edges").fit(SOUND).model, conditions=None)
    for name, force, problem in (("a.onnx", False, "already exists"), ("a.safetensors", True, "ends in")):
        (tmp_path / name).write_text("earlier")
        with pytest.raises(InputError, match=problem):
            write_onnx(model, tmp_path / name, force)
        assert (tmp_path / name).read_text() == "earlier"
    write_onnx(model, tmp_path / "a.onnx", True)
    assert onnxruntime.InferenceSession(tmp_path / "a.onnx").get_inputs()[0].name == "pixels"
