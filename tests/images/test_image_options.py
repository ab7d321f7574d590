"""The image detector as an estimator, with the user's own modules, and with the geometric objective."""

import inspect

import numpy as np
import pytest
import torch
from sklearn.base import clone, is_outlier_detector
from sklearn.metrics import roc_auc_score
from test_images import shapes
from torch import nn

from flawlight import ImageDetector, InputError
from flawlight.images.recipe import ImageRecipe
from flawlight.nn import OrthoConv2d, VariationalCircuit
from flawlight.nn.geometric import TRANSFORMATIONS, transformed

pytestmark = pytest.mark.filterwarnings("ignore:the sound images")

IMAGES, IS_RING = np.concatenate([shapes(4, 1), shapes(4, 2, ring=True)]), np.arange(8) >= 4


@pytest.mark.parametrize("option", [{"method": "point"}, {"epochs": 3}, {"draws": 2}, {"rate": 0.1}])
def test_a_general_option_does_not_choose_deep_svdd(option):
    with pytest.raises(InputError, match="is an option of Deep SVDD, and the detector is nearest"):
        ImageDetector(**option)


def test_the_signature_shows_every_option_with_the_recipes_default():
    assert inspect.signature(ImageDetector).parameters.keys() == ImageRecipe.model_fields.keys() - {"modules"}
    assert ImageDetector().recipe == ImageRecipe()


def test_it_is_a_scikit_learn_outlier_detector(tmp_path):
    detector = ImageDetector(qubits=3).set_params(qubits=None, detector="edges").fit(shapes(20, 0), None)
    assert (repr(clone(detector)), clone(detector).model) == ("ImageDetector(detector='edges')", None)
    assert is_outlier_detector(detector)
    (tmp_path / "broken.png").write_text("not a picture")
    images = [shapes(20, 0)[0], IMAGES[-1], tmp_path / "broken.png"]
    assert (
        detector.predict(images).tolist()
        == np.sign(detector.decision_function(images)).tolist()
        == [1, -1, -1]
    )


def own_parts():
    network = nn.Sequential(OrthoConv2d(1, 4, 4, stride=4), nn.BatchNorm2d(4), nn.ReLU())
    network[0].requires_grad_(False)
    head = nn.Sequential(VariationalCircuit(3, 2, [("rbs", 0, 2), ("ry", 1)]), nn.Linear(3, 2, bias=False))
    return {"network": network, "head": head}


def test_own_modules_are_learnt_stored_without_code_and_run_on_a_back_end(tmp_path):
    parts, path = own_parts(), tmp_path / "model"
    before = parts["head"][1].weight.clone()
    detector = ImageDetector(**parts, qubits=3, pretraining=1, epochs=4, draws=2).fit(shapes(32, 0))
    scores = detector.score(IMAGES).scores
    assert roc_auc_score(IS_RING, scores) > 0.9
    assert parts["head"][1].weight.equal(before)
    assert detector.model.detector.networks[0].features[0][0].angles.equal(parts["network"][0].angles)
    detector.save(path)
    loaded = ImageDetector.load(path, **own_parts())
    assert (loaded.score(IMAGES).scores == scores).all()
    assert loaded.score(IMAGES, shots=10**9).scores == pytest.approx(scores, abs=1e-3)
    with pytest.raises(InputError, match=r"ImageDetector.load\(path, head=module\)"):
        ImageDetector.load(path)
    with pytest.raises(InputError, match="do not fit the modules"):
        ImageDetector.load(path, **own_parts() | {"head": nn.Identity()})
    with pytest.raises(InputError, match=r"your head must take a batch of shape \(batch, 8\)"):
        ImageDetector(head=nn.Linear(3, 3)).fit(shapes(8, 0))


def test_an_own_ansatz_is_stored_as_data(tmp_path):
    gates = [("ry", 0), ("cz", 1, 0)]
    detector = ImageDetector(ansatz=gates, qubits=2, method="point", pretraining=0, epochs=1).fit(
        shapes(8, 0)
    )
    detector.save(tmp_path / "model")
    assert (
        ImageDetector.load(tmp_path / "model").score(IMAGES).scores == detector.score(IMAGES).scores
    ).all()
    with pytest.raises(InputError, match="needs one wire from 0 to 1"):
        ImageDetector(ansatz=[("ry", 2)], qubits=2)


def test_the_transformations_are_every_flip_shift_and_turn():
    image = np.random.default_rng(0).random((2, 28, 28))
    padded = np.pad(image, [(0, 0), (7, 7), (7, 7)], "reflect")
    shifted = [padded[:, y : y + 28, x : x + 28] for y in (0, 7, 14) for x in (0, 7, 14)]
    views = [
        np.rot90(view, turns, (1, 2))
        for one in shifted
        for view in (one, one[..., ::-1])
        for turns in range(4)
    ]
    ours = transformed(torch.tensor(image)[None], torch.arange(TRANSFORMATIONS)[None]).numpy()
    assert sorted(one.tobytes() for one in ours) == sorted(one.tobytes() for one in views)
    assert (ours[0] == image).all()


@pytest.mark.parametrize("head", ["circuit", "linear", "orthogonal", "none"])
def test_the_geometric_objective_tells_rings_from_bars_with_every_head(head, tmp_path):
    detector = ImageDetector(objective="geometric", head=head, epochs=5, draws=2).fit(shapes(16, 0))
    scores = detector.score(IMAGES).scores
    assert roc_auc_score(IS_RING, scores) > 0.9
    detector.save(tmp_path / "model")
    backend = "exact" if head in ("circuit", "orthogonal") else None
    again = ImageDetector.load(tmp_path / "model").score(IMAGES[:2], backend=backend)
    assert again.scores == pytest.approx(scores[:2], abs=1e-4)


def test_an_own_backbone_describes_the_images_and_is_known_again(tmp_path):
    def backbone():
        return nn.Sequential(nn.Conv2d(3, 32, 8, stride=8), nn.ReLU())

    module, path = backbone(), tmp_path / "model"
    detector = ImageDetector(backbone=module, size=56).fit(shapes(16, 0))
    scores = detector.score(IMAGES).scores
    assert roc_auc_score(IS_RING, scores) > 0.9
    detector.save(path)
    assert ImageDetector.load(path, backbone=module).score(IMAGES).scores == pytest.approx(scores, rel=1e-3)
    for other, message in ((None, "backbone=module"), (backbone(), "is not the backbone")):
        with pytest.raises(InputError, match=message):
            ImageDetector.load(path, backbone=other)
